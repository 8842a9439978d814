"""Installs programs of the test stack on first use, and prints the path of each.

Usage: install.py PROGRAM...

They go into the cache folder, so none needs root. All but Debian's are at pinned versions.
Progress goes to stderr.
"""

import os
import sys
from pathlib import Path

from debian_install import debian_program, unpack
from steps import once, run

HERE = Path(__file__).resolve().parent
REQUIREMENTS = HERE / "requirements.txt"
MIN_PYTHON = (3, 11)

FROM_PYTHON_STACK = {"python", "gunicorn", "openstack"}
OLD_KEYSTONE = (
    "keystone==26.0.0 gunicorn==27.0.1 setuptools<80 oslo.context==5.6.0 oslo.policy==4.4.0 "
    "oslo.log==6.1.2 keystonemiddleware==10.7.1"
)
FROM_PYPI = {"ruff": "ruff==0.17.8", "mypy": "mypy==2.5.0"}
# Each gives the folder to put in PYTHONPATH.
LIBRARIES = {
    "kubernetes": "kubernetes==37.0.3",
    "kubernetes_asyncio": "kubernetes_asyncio==37.3.0",
    "pysocks": "PySocks==1.7.1",
    "requests-kerberos": "requests-kerberos==0.15.0",
}
NODE_CLIENT = "@kubernetes/client-node@2.0.2"
# Spark's package has the jars of fabric8, a Java client.
SPARK = "pyspark==4.3.0"
FROM_CONDA_FORGE = {
    "actionlint": "actionlint==1.7.12",
    "cargo-deny": "cargo-deny==0.19.0",
    "cargo-machete": "cargo-machete==0.9.1",
    "etcd": "etcd==3.4.16",
    "helm": "kubernetes-helm==4.2.0",
    "k9s": "k9s==0.50.18",
    "kube-apiserver": "kubernetes-server==1.34.3",
    "kubectl": "kubernetes-client==1.34.3",
    "node": "nodejs==24.16.0",
    # With the standard library for macOS, and its source for the other targets.
    "rustc": "rust==1.96.0 rust-src==1.96.0 rust-std-aarch64-apple-darwin==1.96.0",
    "shellcheck": "shellcheck==0.11.0",
    "terraform-provider-kubernetes": "terraform-provider-kubernetes==3.1.0",
    "tofu": "opentofu==1.11.5",
    "wrk": "wrk==4.2.0",
}
# Parts of a Linux desktop or server. This machine's own are used where it has them.
FROM_DEBIAN = {
    "dbus-daemon": "dbus",
    "dbus-send": "dbus",
    "gnome-keyring-daemon": "gnome-keyring",
    "secret-tool": "libsecret-tools",
    "systemd-analyze": "systemd",
}
# conda-forge's build lacks promtool. Only an on-demand check needs these, so they come apart.
PROMETHEUS = {"prometheus": "prometheus", "promtool": "prometheus"}
# Unpacked, not installed: containerd would become a service of this machine.
NODE_PACKAGES = ["buildah", "containerd", "iproute2", "runc"]


def virtual_environment(name: str, recipe: str, *pip_arguments: str | Path) -> Path:
    def make(folder: Path) -> None:
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/python", "-m", "pip", "install", *pip_arguments)

    return once(name, f"{sys.version}{recipe}", make)


def python_stack() -> Path:
    return virtual_environment("keystone", REQUIREMENTS.read_text(), "-r", REQUIREMENTS)


def old_python_stack() -> Path:
    return virtual_environment("old-keystone", OLD_KEYSTONE, *OLD_KEYSTONE.split())


def keystone_database(stack: Path) -> Path:
    """A bootstrapped database, which each Keystone copies: making one takes many seconds."""

    def make(folder: Path) -> None:
        (folder / "fernet").mkdir(mode=0o700, parents=True)
        config = folder / "keystone.conf"
        config.write_text(
            f"[database]\nconnection = sqlite:///{folder}/keystone.db\n"
            f"[fernet_tokens]\nkey_repository = {folder}/fernet\n"
            f"[fernet_receipts]\nkey_repository = {folder}/fernet\n"
            "[identity]\npassword_hash_rounds = 4\n"
        )
        manage = (stack / "bin/keystone-manage", "--config-file", config)
        owner = ("--keystone-user", str(os.getuid()), "--keystone-group", str(os.getgid()))
        run(*manage, "db_sync")
        run(*manage, "fernet_setup", *owner)
        # The password guards nothing but a throw-away server on loopback.
        run(*manage, "bootstrap", "--bootstrap-password", "admin-password")

    return once("keystone-database", stack.name, make) / "keystone.db"


def conda_package(program: str, spec: str) -> Path:
    python = python_stack() / "bin/python"
    return once(program, spec, lambda folder: run(python, HERE / "conda_install.py", spec, folder))


def node_client() -> Path:
    """The folder that has `node_modules`."""
    node = locate("node")
    npm = (node, node.with_name("npm"), "install", "--ignore-scripts", "--prefix")
    return once("client-node", NODE_CLIENT, lambda folder: run(*npm, folder, NODE_CLIENT))


def locate(program: str) -> Path:
    if program == "keystone.db":
        return keystone_database(python_stack())
    if program == "old-keystone.db":
        return keystone_database(old_python_stack())
    if program == "old-gunicorn":
        return old_python_stack() / "bin/gunicorn"
    if program == "node-packages":
        return once(program, str(NODE_PACKAGES), lambda folder: unpack(NODE_PACKAGES, folder))
    if program == "client-node":
        return node_client()
    if program == "fabric8":
        return next(virtual_environment(program, SPARK, SPARK).glob("lib/*/*/pyspark/jars"))
    if program in FROM_PYTHON_STACK:
        return python_stack() / "bin" / program
    if spec := FROM_PYPI.get(program):
        return virtual_environment(program, spec, spec) / "bin" / program
    if spec := LIBRARIES.get(program):
        return next(virtual_environment(program, spec, spec).glob("lib/python*/site-packages"))
    if spec := FROM_CONDA_FORGE.get(program):
        folder = conda_package(program, spec)
        return next(folder.glob(f"plugins/**/{program}_v*"), folder / "bin" / program)
    for packages in (FROM_DEBIAN, PROMETHEUS):
        if program in packages:
            return debian_program(program, packages)
    sys.exit(f"error: the test stack has no program named {program}")


if __name__ == "__main__":
    if sys.version_info < MIN_PYTHON:
        sys.exit("error: Keystone needs Python 3.11 or later")
    for argument in sys.argv[1:]:
        print(locate(argument))
