"""Keystone as a WSGI application, with a log of requests that tests can count.

It is served at the root and, as DevStack does, under `/identity`. Any `/identity-NAME` works
too, so that tests which share one Keystone can tell their requests apart.
"""

import io
import json
import os
import re
import sqlite3
import sys
import threading
from collections.abc import Iterable
from contextlib import closing
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

MOUNT = re.compile(r"/identity(-\w+)?(?=/|$)")
# SQLite fails at once when two transactions both want to write.
ONE_AT_A_TIME = threading.Lock()


def load_keystone() -> WSGIApplication:
    # Keystone parses the command line on import.
    del sys.argv[1:]
    from keystone.server.wsgi import initialize_public_application

    keystone: WSGIApplication = initialize_public_application()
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


KEYSTONE = load_keystone()


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    if environ["PATH_INFO"] == "/stack/sql":
        run_sql(environ)
        start_response("204 No Content", [])
        return []
    if mount := MOUNT.match(environ["PATH_INFO"]):
        environ["SCRIPT_NAME"] = mount.group()
        environ["PATH_INFO"] = environ["PATH_INFO"][mount.end() :] or "/"
    record(environ)
    with ONE_AT_A_TIME:
        return KEYSTONE(environ, start_response)
