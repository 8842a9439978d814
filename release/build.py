#!/usr/bin/env python3
"""Builds the binaries that a release ships for this machine, and prints their folder."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
PLUGIN = "kubectl-keystone"
WEBHOOK = "keystone-webhook"


def output(*command: str) -> str:
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout


def host_target() -> str:
    return output("rustc", "--print", "host-tuple").strip()


def workspace() -> Any:
    return json.loads(output("cargo", "metadata", "--no-deps", "--format-version=1"))


def programs(target: str) -> list[str]:
    return [PLUGIN] if "windows" in target else [PLUGIN, WEBHOOK]


def compiler_flags(target: str, target_folder: Path) -> list[str]:
    if "apple" in target:
        return []
    flags = ["-Ctarget-feature=+crt-static"]
    if target.endswith("linux-gnu"):
        nss = target_folder / "static_nss.o"
        target_folder.mkdir(parents=True, exist_ok=True)
        output("cc", "-O2", "-fPIC", "-c", "release/static_nss.c", "-o", str(nss))
        flags.append(f"-Clink-arg={nss}")
    return flags


def build(target: str, packages: list[str]) -> Path:
    target_folder = Path(workspace()["target_directory"])
    flags = "\x1f".join(compiler_flags(target, target_folder))
    # With --target, the flags do not reach procedural macros, which cannot be static.
    command = ["cargo", "build", "--release", "--locked", f"--target={target}"]
    command += [f"--package={package}" for package in packages]
    environment = os.environ | {"CARGO_ENCODED_RUSTFLAGS": flags}
    if subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode != 0:
        sys.exit("error: the build failed")
    return target_folder / target / "release"


if __name__ == "__main__":
    print(build(host_target(), sys.argv[1:] or programs(host_target())))
