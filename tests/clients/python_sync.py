"""Calls the cluster for each line of stdin, and prints the status."""

import sys

from kubernetes import client, config

config.load_kube_config()
api = client.CoreV1Api()
for _ in sys.stdin:
    try:
        api.list_namespace()
        print(200, flush=True)
    except client.ApiException as error:
        print(error.status, flush=True)
