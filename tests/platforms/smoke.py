"""Logs in, hits the cache, writes a kubeconfig and runs a secret command, on any system.

Usage: smoke.py [RUNNER...] PLUGIN

On macOS it also upgrades a copy of the plugin, and needs an unlocked Keychain.

With OS_AUTH_URL, the variables name a real login. Without, a stand-in answers, since Keystone runs
only on Linux.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

PASSWORD = "smoke-password"


class StandIn(BaseHTTPRequestHandler):
    def reply(self, status: int, body: object) -> None:
        self.send_response(status)
        self.send_header("X-Subject-Token", uuid.uuid4().hex)
        self.end_headers()
        self.wfile.write(b"" if body is None else json.dumps(body).encode())

    def do_POST(self) -> None:
        if PASSWORD.encode() not in self.rfile.read(int(self.headers["Content-Length"])):
            return self.reply(401, {"error": {"code": 401, "message": "Wrong password."}})
        named = {"id": "1", "name": "smoke", "domain": {"id": "default", "name": "Default"}}
        token = {"user": named, "project": named, "expires_at": "2999-01-01T00:00:00Z"}
        self.reply(201, {"token": token})

    def do_GET(self) -> None:
        self.reply(200, {"version": {"id": "v3.14"}})

    def do_DELETE(self) -> None:
        self.reply(204, None)


def login_at_stand_in() -> dict[str, str]:
    server = HTTPServer(("127.0.0.1", 0), StandIn)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v3"
    login = {"OS_AUTH_URL": url, "OS_USER_ID": "1", "OS_PROJECT_ID": "1", "OS_PASSWORD": PASSWORD}
    # The stand-in has no trusts.
    return login | {"KUBECTL_KEYSTONE_UNCONFINED": "1"}


def check(is_true: bool, what: str) -> None:
    if not is_true:
        sys.exit(f"error: it is not so that {what}")
    print(f"ok: {what}")


def check_upgrade(plugin: str, folder: Path, variables: dict[str, str]) -> None:
    """The Keychain takes a program with another signature for another program."""
    copy = folder / "kubectl-keystone"

    def install(build: str) -> None:
        copy.unlink(missing_ok=True)
        shutil.copy(plugin, copy)
        subprocess.check_call(["codesign", "--force", "--sign", "-", "--identifier", build, copy])

    def run(*arguments: str) -> str:
        command = [str(copy), *arguments]
        return subprocess.check_output(command, cwd=folder, env=variables, text=True, timeout=120)

    def stores() -> list[str]:
        return [row["cache"]["store"] for row in json.loads(run("status", "--output=json"))]

    for build in ("old", "new"):
        install(build)
        token = run("token")
        check(run("token") == token, f"the {build} build finds its token")
        check(stores() == ["keyring"], f"the {build} build uses the Keychain")
    run("logout")
    check(stores() == [], "it logs out after an upgrade")
    run("login")
    install("newer")
    run("logout")
    check(stores() == [], "it logs out of an earlier build's login")


def main(plugin: list[str], folder: Path) -> None:
    variables = dict(os.environ) | ({} if "OS_AUTH_URL" in os.environ else login_at_stand_in())
    variables |= {"KUBECONFIG": "config", "KUBECTL_KEYSTONE_CACHE_DIR": "cache"}
    if sys.platform == "darwin":
        check_upgrade(plugin[-1], folder, variables)

    def run(*arguments: str) -> str:
        command = [*plugin, *arguments]
        return subprocess.check_output(command, cwd=folder, env=variables, text=True, timeout=120)

    check(json.loads(run())["status"]["token"] != "", "kubectl gets a token")
    token = run("token").strip()
    (folder / "vault").write_text(variables.pop("OS_PASSWORD") + "\n", encoding="utf-8")
    check(run("token").strip() == token, "the token comes from the cache, with no password")
    print("the cache is in:", json.loads(run("whoami", "--output=json"))["cache"]["store"])

    reader = "cmd /c type vault" if plugin[-1].endswith(".exe") else "cat vault"
    run("kubeconfig", "--server=https://cluster.test", f"--os-password-command={reader}")
    check("--pinned" in (folder / "config").read_text(), "the kubeconfig has a pinned context")
    variables = {name: value for name, value in variables.items() if not name.startswith("OS_")}
    run("logout")
    check(run("token").strip() != token, "the context logs in again with its command")
    run("logout")
    check(json.loads(run("status", "--output=json")) == [], "nothing is left after logout")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main([*sys.argv[1:-1], os.path.abspath(sys.argv[-1])], Path(temporary))
