#!/usr/bin/env python3
"""Builds this machine's release archive with its checksum, and the krew manifest.

The manifest lists every archive of this version in the output folder, so gather those of other
platforms there and run again with --manifest-only.
"""

import argparse
import hashlib
import shutil
import tarfile
import tempfile
from pathlib import Path

import krew
from build import PLUGIN, ROOT, build, host_target, programs, workspace


def sha256(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def write_checksums(listing: Path, files: list[Path]) -> None:
    """In the format of `sha256sum --check`."""
    lines = [f"{sha256(file)}  {file.relative_to(listing.parent).as_posix()}\n" for file in files]
    listing.write_text("".join(lines), newline="\n")


def anonymous(entry: tarfile.TarInfo) -> tarfile.TarInfo:
    """Drops the builder's user and umask."""
    runs = entry.isdir() or "/bin/" in entry.name or entry.name.endswith(".sh")
    entry.mode = 0o755 if runs else 0o644
    entry.uid = entry.gid = 0
    entry.uname = entry.gname = ""
    return entry


def write_archive(binaries: Path, target: str, archive: Path) -> None:
    suffix = ".exe" if "windows" in target else ""
    with tempfile.TemporaryDirectory() as temporary:
        content = Path(temporary)
        (content / "bin").mkdir()
        for program in programs(target):
            shutil.copy(binaries / f"{program}{suffix}", content / "bin")
        write_checksums(content / "SHA256SUMS", sorted((content / "bin").iterdir()))
        for file in ("install.sh", "LICENSE", "README.md", "CHANGELOG.md"):
            shutil.copy(ROOT / file, content)
        for folder in ("deploy", "docs"):
            shutil.copytree(ROOT / folder, content / folder)
        with tarfile.open(archive, "w:gz", compresslevel=6) as tar:
            tar.add(content, archive.name.removesuffix(".tar.gz"), filter=anonymous)
    write_checksums(archive.with_name(f"{archive.name}.sha256"), [archive])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=ROOT / "dist", help="default: dist")
    parser.add_argument("--base-url", help="where the archives will be (default: the folder)")
    parser.add_argument("--bin-dir", type=Path, help="pack these binaries instead of building")
    parser.add_argument("--manifest-only", action="store_true", help="make no archive")
    options = parser.parse_args()

    folder: Path = options.output.resolve()
    folder.mkdir(parents=True, exist_ok=True)
    version = next(p["version"] for p in workspace()["packages"] if p["name"] == PLUGIN)
    stem = f"{PLUGIN}-{version}-"
    if not options.manifest_only:
        target = host_target()
        archive = folder / f"{stem}{target}.tar.gz"
        write_archive(options.bin_dir or build(target, programs(target)), target, archive)
        print(archive)

    base_url = (options.base_url or folder.as_uri()).rstrip("/")
    platforms = [
        krew.platform(
            target=archive.name.removeprefix(stem).removesuffix(".tar.gz"),
            url=f"{base_url}/{archive.name}",
            sha256=sha256(archive),
        )
        for archive in sorted(folder.glob(f"{stem}*.tar.gz"))
    ]
    if not platforms:
        parser.error(f"{folder} holds no archive of version {version}")
    (folder / "keystone.yaml").write_text(krew.manifest(version, platforms))
    print(folder / "keystone.yaml")


if __name__ == "__main__":
    main()
