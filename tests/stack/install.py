"""Installs programs of the test stack on first use, and prints the path of each.

Usage: install.py PROGRAM...

All but Debian's packages go into the cache folder, at pinned versions. Progress goes to stderr.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

HERE = Path(__file__).resolve().parent
REQUIREMENTS = HERE / "requirements.txt"
MIN_PYTHON = (3, 11)
STEP_DEADLINE_S = 1800

FROM_PYTHON_STACK = {"python", "gunicorn", "openstack"}
FROM_PYPI = {"ruff": "ruff==0.17.8", "mypy": "mypy==2.5.0"}
FROM_CONDA_FORGE = {
    "actionlint": "actionlint==1.7.12",
    "cargo-deny": "cargo-deny==0.19.0",
    "cargo-machete": "cargo-machete==0.9.1",
    "etcd": "etcd==3.4.16",
    "helm": "kubernetes-helm==4.2.0",
    "kube-apiserver": "kubernetes-server==1.34.3",
    "kubectl": "kubernetes-client==1.34.3",
    "shellcheck": "shellcheck==0.11.0",
    "wrk": "wrk==4.2.0",
}
# Neither PyPI nor conda-forge has these.
FROM_DEBIAN = {
    "dbus-daemon": "dbus",
    "gnome-keyring-daemon": "gnome-keyring",
    "secret-tool": "libsecret-tools",
    "systemd-analyze": "systemd",
}


def cache_folder() -> Path:
    if chosen := os.environ.get("KEYSTONE_STACK_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "keystone-stack"


def run(*command: str | Path) -> None:
    """Runs one step, with a dot each second, and shows its output only if it fails."""
    give_up = time.monotonic() + STEP_DEADLINE_S
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    ) as step:
        while True:
            try:
                output = step.communicate(timeout=1)[0]
                break
            except subprocess.TimeoutExpired:
                print(".", end="", file=sys.stderr, flush=True)
                if time.monotonic() > give_up:
                    step.kill()
    if step.returncode != 0:
        tail = output.decode(errors="replace")[-4000:]
        sys.exit(f"\n{tail}\nerror: this step failed: {' '.join(map(str, command))}")


def once(name: str, recipe: str, make: Callable[[Path], None]) -> Path:
    """The folder that `make` fills. A changed recipe gets a new one; a broken one is redone."""
    folder = cache_folder() / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"
    done = folder / ".complete"
    if done.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{folder}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not done.exists():
            print(f"Installing {name} (first use only) ", end="", file=sys.stderr, flush=True)
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            done.touch()
            print(" done", file=sys.stderr)
    return folder


def virtual_environment(name: str, recipe: str, *pip_arguments: str | Path) -> Path:
    def make(folder: Path) -> None:
        run(sys.executable, "-m", "venv", folder)
        run(folder / "bin/python", "-m", "pip", "install", *pip_arguments)

    return once(name, f"{sys.version}{recipe}", make)


def python_stack() -> Path:
    return virtual_environment("keystone", REQUIREMENTS.read_text(), "-r", REQUIREMENTS)


def keystone_database() -> Path:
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

    stack = python_stack()
    return once("keystone-database", stack.name, make) / "keystone.db"


def conda_package(program: str, spec: str) -> Path:
    python = python_stack() / "bin/python"
    return once(program, spec, lambda folder: run(python, HERE / "conda_install.py", spec, folder))


def debian_program(program: str, package: str) -> Path:
    if not shutil.which(program) and os.geteuid() == 0 and shutil.which("apt-get"):
        with open(cache_folder() / "apt.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            print(f"Installing Debian's {package} ", end="", file=sys.stderr, flush=True)
            os.environ["DEBIAN_FRONTEND"] = "noninteractive"
            run("apt-get", "update")
            run("apt-get", "install", "--yes", "--no-install-recommends", package)
            print(" done", file=sys.stderr)
    if found := shutil.which(program):
        return Path(found)
    sys.exit(f"error: {program} is not installed\nhint: sudo apt-get install {package}")


def locate(program: str) -> Path:
    if program == "keystone.db":
        return keystone_database()
    if program in FROM_PYTHON_STACK:
        return python_stack() / "bin" / program
    if spec := FROM_PYPI.get(program):
        return virtual_environment(program, spec, spec) / "bin" / program
    if spec := FROM_CONDA_FORGE.get(program):
        return conda_package(program, spec) / "bin" / program
    if package := FROM_DEBIAN.get(program):
        return debian_program(program, package)
    sys.exit(f"error: the test stack has no program named {program}")


if __name__ == "__main__":
    if sys.version_info < MIN_PYTHON:
        sys.exit("error: Keystone needs Python 3.11 or later")
    cache_folder().mkdir(parents=True, exist_ok=True)
    for argument in sys.argv[1:]:
        print(locate(argument))
