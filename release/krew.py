"""The manifest by which krew, kubectl's plugin manager, installs the plugin."""

import json

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
SYSTEMS = ("linux", "darwin", "windows")


def platform(target: str, url: str, sha256: str) -> dict[str, object]:
    parts = target.split("-")
    system = next(name for name in SYSTEMS if name in parts)
    binary = "kubectl-keystone.exe" if system == "windows" else "kubectl-keystone"
    return {
        "selector": {"matchLabels": {"os": system, "arch": ARCHITECTURES.get(parts[0], parts[0])}},
        "uri": url,
        "sha256": sha256,
        "files": [{"from": f"*/bin/{binary}", "to": "."}, {"from": "*/LICENSE", "to": "."}],
        "bin": binary,
    }


def manifest(version: str, platforms: list[dict[str, object]]) -> str:
    """As JSON, which is YAML too."""
    plugin = {
        "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
        "kind": "Plugin",
        "metadata": {"name": "keystone"},
        "spec": {
            "version": f"v{version}",
            "shortDescription": "Log in with an OpenStack account",
            "description": (
                "Gets a Keystone token from OS_* variables or clouds.yaml, caches it and renews "
                "it. The cluster must accept Keystone tokens."
            ),
            "caveats": "Run `kubectl keystone kubeconfig --help` to set up a context.",
            "platforms": platforms,
        },
    }
    return json.dumps(plugin, indent=2) + "\n"
