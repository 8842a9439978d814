"""Keystone as a WSGI application, with a log of requests that tests can count.

It is served at the root and, as DevStack does, under `/identity`. Any `/identity-NAME` works
too, so that tests which share one Keystone can tell their requests apart.
"""

import gc
import io
import json
import os
import re
import sqlite3
import sys
import threading
import uuid
from collections.abc import Iterable
from contextlib import closing, nullcontext
from importlib.metadata import version
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

MOUNT = re.compile(r"/identity(-\w+)?(?=/|$)")
# SQLite fails at once when two transactions both want to write.
ONE_AT_A_TIME = threading.Lock()
QUEUE = threading.Lock()
# Each holds a lock on the database until it is collected.
LEAKS_CURSORS = version("keystone").startswith("26.")


def keep_database_connections() -> None:
    """For SQLite, oslo.db connects afresh and gives up the CPU at each of a request's queries."""
    from oslo_db.sqlalchemy import engines
    from sqlalchemy import pool

    vars(pool)["NullPool"] = pool.QueuePool
    vars(engines)["_thread_yield"] = lambda *_: None


def load_keystone() -> WSGIApplication:
    # Keystone parses the command line on import.
    del sys.argv[1:]
    # What is loaded stays, and looking for garbage in it takes a third of the start.
    gc.disable()
    keep_database_connections()
    from keystone.server.wsgi import initialize_public_application

    keystone: WSGIApplication = initialize_public_application()
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    if "FRONT_PROVIDER" in os.environ:
        from federation_front import wrap

        return wrap(keystone)
    return keystone


def login_methods(body: bytes) -> list[str]:
    try:
        return [str(method) for method in json.loads(body)["auth"]["identity"]["methods"]]
    except (ValueError, KeyError, TypeError):
        return []


def record(environ: WSGIEnvironment) -> None:
    """Logs the request before it is answered, so that a client never outruns the log."""
    body = environ["wsgi.input"].read()
    environ["wsgi.input"] = io.BytesIO(body)
    entry = {
        "mount": environ["SCRIPT_NAME"],
        "method": environ["REQUEST_METHOD"],
        "path": environ["PATH_INFO"],
        "user_agent": environ.get("HTTP_USER_AGENT", ""),
        "login_methods": login_methods(body),
        "is_for_trust": b"OS-TRUST:trust" in body,
    }
    with open(os.environ["KEYSTONE_STACK_REQUEST_LOG"], "a") as log:
        log.write(json.dumps(entry) + "\n")


def run_sql(environ: WSGIEnvironment) -> None:
    """Changes the database for a test, between two of Keystone's requests."""
    request = json.load(environ["wsgi.input"])
    with ONE_AT_A_TIME, closing(sqlite3.connect("keystone.db")) as database, database:
        database.executemany(request["statement"], request["rows"])


def add_account(environ: WSGIEnvironment) -> bytes:
    """Stores a new user as a member of a new project, with Keystone's own drivers.

    Through the API it takes ten times as long, and empties the cache that all tests share.
    """
    from keystone.common.provider_api import ProviderAPIs as apis

    request = json.load(environ["wsgi.input"])
    user, project = uuid.uuid4().hex, uuid.uuid4().hex
    common = {"domain_id": "default", "enabled": True}
    place = {"parent_id": "default", "is_domain": False, "description": ""}
    with ONE_AT_A_TIME:
        apis.resource_api.driver.create_project(
            project, {"id": project, **request["project"], **place, **common}
        )
        apis.identity_api.driver.create_user(user, {"id": user, **request["user"], **common})
        apis.assignment_api.driver.add_role_to_user_and_project(user, project, request["role_id"])
    return json.dumps({"user_id": user, "project_id": project}).encode()


KEYSTONE = load_keystone()


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    if environ["PATH_INFO"] == "/stack/sql":
        run_sql(environ)
        start_response("204 No Content", [])
        return []
    if mount := MOUNT.match(environ["PATH_INFO"]):
        environ["SCRIPT_NAME"] = mount.group()
        environ["PATH_INFO"] = environ["PATH_INFO"][mount.end() :] or "/"
    if environ["PATH_INFO"] == "/v3/stack/account":
        start_response("201 Created", [])
        return [add_account(environ)]
    record(environ)
    # The plugin waits only briefly for a recheck, so that must not queue behind other tests.
    is_urgent = "HTTP_X_SUBJECT_TOKEN" in environ and "kubectl" in environ.get(
        "HTTP_USER_AGENT", ""
    )
    with nullcontext() if is_urgent else QUEUE, ONE_AT_A_TIME:
        try:
            return KEYSTONE(environ, start_response)
        finally:
            if LEAKS_CURSORS:
                gc.collect()
