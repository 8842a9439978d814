"""Calls the cluster for each line of stdin, and prints the status.

Usage: python_async.py PACKAGE [refresh]
"""

import asyncio
import sys
from importlib import import_module


async def main(package: str, refreshes: bool) -> None:
    client, config = import_module(f"{package}.client"), import_module(f"{package}.config")
    settings = client.Configuration()
    loader = await config.load_kube_config(client_configuration=settings)
    async with asyncio.TaskGroup() as tasks, client.ApiClient(settings) as connection:
        if refreshes:
            tasks.create_task(config.refresh_token(loader, connection.configuration, interval=1))
        while await asyncio.to_thread(sys.stdin.readline):
            try:
                await client.CoreV1Api(connection).list_namespace()
                print(200, flush=True)
            except client.ApiException as error:
                print(error.status, flush=True)


asyncio.run(main(sys.argv[1], "refresh" in sys.argv))
