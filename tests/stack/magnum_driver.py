"""Prints, as JSON, what a Magnum driver would put on a control plane node for Keystone logins.

Usage: magnum_driver.py AUTH_URL PROJECT_ID CA_FILE RECIPE CHECKOUT...

RECIPE is the manual's label or values for that driver. A driver cannot be imported without all of
Magnum, so the pieces that matter are taken out of its source. It needs helm on the PATH.
"""

import ast
import json
import re
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import yaml

Object = dict[str, Any]
RELEASE = "k8s-keystone-auth"


def render(chart: Path, *layers: Object) -> list[Object]:
    command = ["helm", "template", RELEASE, str(chart), "--namespace=kube-system", "--no-hooks"]
    with tempfile.TemporaryDirectory() as folder:
        for number, values in enumerate(layers):
            (file := Path(folder, str(number))).write_text(json.dumps(values))
            command.append(f"--values={file}")
        text = subprocess.check_output(command, text=True)
    return [it for it in yaml.safe_load_all(text) if it]


def assigned(source: Path, name: str, **scope: Any) -> Any:
    """The value that `source` gives the variable `name`."""
    nodes = [it for it in ast.walk(ast.parse(source.read_text())) if isinstance(it, ast.Assign)]
    [value] = [it.value for it in nodes if ast.unparse(it.targets[0]) == name]
    return eval(ast.unparse(value), scope)


def only(objects: list[Object], kind: str, ending: str = "") -> Object:
    [found] = [
        it for it in objects if it["kind"] == kind and it["metadata"]["name"].endswith(ending)
    ]
    return found


def container_of(objects: list[Object]) -> Any:
    return only(objects, "DaemonSet")["spec"]["template"]["spec"]["containers"][0]


def cluster_api(cloud: SimpleNamespace, label: str, driver: Path) -> Object:
    package = driver / "magnum_cluster_api"
    policy = assigned(package / "utils.py", "default_policy", cluster=cloud)
    conf = {"auth_url": cloud.auth_url, "ca_cert": cloud.ca, "policy": policy}
    objects = render(package / "charts" / RELEASE, {"conf": conf})
    get_image = runpy.run_path(str(package / "image_utils.py"))["get_image"]
    container = container_of(objects)
    prefix = label.strip().removeprefix("container_infra_prefix=")
    container["image"] = get_image(container["image"], prefix)

    # The driver builds its patch for the API server in Rust, so only the strings can be read.
    feature = (driver / "src/features/keystone_auth.rs").read_text().split("#[cfg(test)]")[0]
    flags = re.findall(r'value: "(--auth[^"]+)"', feature)
    patch = [{"op": "add", "path": "/spec/containers/0/command/-", "value": it} for it in flags]
    patches = [{"target": {"kind": "Pod"}, "patch": json.dumps(patch)}]
    [kustomization] = re.findall(r'path: "(/etc/[^"]+)"', feature)
    files = {
        kustomization: json.dumps({"resources": ["kube-apiserver.yaml"], "patches": patches}),
        flags[0].split("=")[1]: (driver / "data/keystone-auth/webhook.yaml").read_text(),
    }
    # What the driver's cluster class gives each control plane node besides.
    folder = str(Path(flags[0].split("=")[1]).parent)
    api_server = {"extraVolumes": [{"name": "webhooks", "hostPath": folder, "mountPath": folder}]}
    commands = re.findall(r'value: Some\("([^"]+)"', feature)
    return {"objects": objects, "files": files, "apiServer": api_server, "commands": commands}


def capi_helm(
    cloud: SimpleNamespace, values: str, driver: Path, charts: Path, add_ons: Path
) -> Object:
    source = driver / "magnum_capi_helm/driver.py"
    of_driver = assigned(source, "k8s_keystone_auth_config", context=cloud)
    # The chart requires these, and they have no bearing on logins.
    machines = {"machineFlavor": "a", "machineCount": 1}
    required = {
        "kubernetesVersion": "1.34.0",
        "machineImageId": "a",
        "cloudCredentialsSecretName": "a",
        "controlPlane": machines,
        "nodeGroups": [{"name": "workers", **machines}],
    }
    with tempfile.TemporaryDirectory() as folder:
        chart = Path(shutil.copytree(charts / "charts/openstack-cluster", Path(folder, "chart")))
        shutil.copytree(charts / "charts/cluster-addons", chart / "charts/cluster-addons")
        cluster = render(chart, yaml.safe_load(values), required, of_driver)

    wanted = only(cluster, "HelmRelease", RELEASE)["spec"]["chart"]["version"]
    add_on = add_ons / "charts" / RELEASE
    if yaml.safe_load((add_on / "Chart.yaml").read_text())["version"] != wanted:
        sys.exit(f"error: these charts install {RELEASE} {wanted}; check that out in {add_ons}")
    overrides = only(cluster, "Secret", f"{RELEASE}-config")["stringData"]["overrides"]
    node = only(cluster, "KubeadmControlPlane")["spec"]["kubeadmConfigSpec"]
    files = {it["path"]: it["content"] for it in node["files"] if "content" in it}
    flags = node["clusterConfiguration"]["apiServer"]["extraArgs"].items()
    auth_flags = [
        {"name": name, "value": value} for name, value in flags if name.startswith("auth")
    ]
    return {
        "objects": render(add_on, yaml.safe_load(overrides)),
        "files": {
            path: text for path, text in files.items() if path.startswith("/etc/kubernetes/")
        },
        "apiServer": {"extraArgs": auth_flags},
        "commands": [it for it in node.get("postKubeadmCommands", []) if "keystone" in it],
    }


if __name__ == "__main__":
    auth_url, project_id, ca_file, recipe, *folders = sys.argv[1:]
    cloud = SimpleNamespace(auth_url=auth_url, project_id=project_id, ca=Path(ca_file).read_text())
    checkouts = [Path(it) for it in folders]
    if len(checkouts) == 1:
        node = cluster_api(cloud, recipe, *checkouts)
    else:
        node = capi_helm(cloud, recipe, *checkouts)
    json.dump({**node, "image": container_of(node["objects"])["image"]}, sys.stdout)
