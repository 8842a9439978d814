"""Magnum's API and the conductor's part for CAs, as one WSGI application with no broker or driver.

`/stack/clusters` stores clusters as a driver would have left them.
"""

import gc
import json
import os
import sys
import threading
import uuid
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

# SQLite fails at once when two transactions both want to write.
ONE_WRITER = threading.Lock()


def load_magnum() -> WSGIApplication:
    gc.disable()
    from oslo_service import backend

    backend.init_backend(backend.BackendType.THREADING)
    from magnum.api import app
    from magnum.common import rpc_service, service
    from magnum.conductor.handlers import ca_conductor
    from magnum.conf import CONF
    from magnum.db.sqlalchemy import models
    from oslo_db.sqlalchemy import enginefacade

    service.prepare_service(["magnum", "--config-file", os.path.abspath("magnum.conf")])
    paste = Path(sys.prefix) / "etc/magnum/api-paste.ini"
    CONF.set_override("api_paste_config", str(paste), group="api")
    models.Base.metadata.create_all(enginefacade.writer.get_engine())
    handlers = [ca_conductor.Handler()]
    rpc_service.Service.create(CONF.conductor.topic, "stack", handlers, "conductor").start()
    magnum: WSGIApplication = app.load_app()
    gc.freeze()
    gc.enable()
    return magnum


def add_cluster(fields: dict[str, Any]) -> str:
    from magnum.db.sqlalchemy.api import Connection

    database = Connection()
    owner = {key: fields[key] for key in ("project_id", "user_id")}
    template, authority, cluster = (str(uuid.uuid4()) for _ in range(3))
    database.create_cluster_template(
        {"uuid": template, "coe": "kubernetes", "labels": fields.pop("template_labels", {})} | owner
    )
    database.create_x509keypair({"uuid": authority, "certificate": fields.pop("ca")} | owner)
    links = {"uuid": cluster, "cluster_template_id": template, "ca_cert_ref": authority}
    database.create_cluster(links | fields)
    for role in ("master", "worker"):
        group = {"name": role, "role": role, "is_default": True, "node_count": 1}
        database.create_nodegroup(
            group | {"cluster_id": cluster, "project_id": fields["project_id"]}
        )
    return cluster


MAGNUM = load_magnum()


def application(environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
    if environ["PATH_INFO"] != "/stack/clusters":
        return MAGNUM(environ, start_response)
    with ONE_WRITER:
        made = [add_cluster(fields) for fields in json.load(environ["wsgi.input"])]
    start_response("201 Created", [])
    return [json.dumps(made).encode()]
