//! Runs a pod's container as a process, since the stack has no kubelet.

use std::process::Command;

use keystone_stack::{Cluster, Run, Scratch, Webhook, bin_dir, wait_until};
use serde_json::Value;

use super::source;

/// The files of the image.
pub fn image() -> Scratch {
    let root = Scratch::new("image");
    Run::of(Command::new(source("deploy/image-root.sh")).arg(bin_dir()).arg(root.root())).success();
    root
}

/// Starts the container of `spec` on `port`, and checks its probes.
///
/// Its volumes are filled from the cluster, and from `node`, which stands for the node's root.
pub fn run(
    spec: &Value,
    port: u16,
    cluster: &Cluster,
    node: &Scratch,
    more_flags: &[&str],
) -> Webhook {
    let mut command = command(spec, cluster, node);
    // The last --listen wins, and keeps the test on loopback.
    command.arg(format!("--listen=127.0.0.1:{port}")).args(more_flags);
    let webhook = Webhook::run(&mut command, port);
    for probe in ["livenessProbe", "readinessProbe"] {
        let probe = &spec["containers"][0][probe]["httpGet"];
        assert_eq!(probe["scheme"], if probe["port"] == "metrics" { "HTTP" } else { "HTTPS" });
        wait_until("the probe passes", || webhook.serves(text(&probe["path"])));
    }
    webhook
}

/// The container's command, with its volumes in place.
pub fn command(spec: &Value, cluster: &Cluster, node: &Scratch) -> Command {
    let (root, container) = (image(), &spec["containers"][0]);
    for mount in list(&container["volumeMounts"]) {
        let volume = list(&spec["volumes"]).iter().find(|volume| volume["name"] == mount["name"]);
        fill(
            &root,
            &text(&mount["mountPath"])[1..],
            volume.expect("the mount has a volume"),
            cluster,
            node,
        );
    }
    let in_image =
        |argument: &Value| text(argument).replace("=/etc/", &format!("={}", root.path("etc/")));
    let mut command = Command::new(root.path(&text(&container["command"][0])[1..]));
    command
        .env_clear()
        .current_dir(root.root())
        .args(list(&container["args"]).iter().map(in_image));
    command
}

fn fill(root: &Scratch, path: &str, volume: &Value, cluster: &Cluster, node: &Scratch) {
    if let Some(file) = volume["hostPath"]["path"].as_str() {
        root.write(path, node.read(&file[1..]));
        return;
    }
    let (kind, name, decode) = match volume["secret"]["secretName"].as_str() {
        Some(name) => ("secret", name, "| base64decode"),
        None => ("configmap", text(&volume["configMap"]["name"]), ""),
    };
    let template = format!(
        "go-template={{{{range $key, $value := .data}}}}{{{{$key}}}}={{{{$value {decode}}}}};{{{{end}}}}"
    );
    let files = cluster
        .kubectl(&["get", kind, name, "-n", "kube-system", "-o", &template])
        .success()
        .stdout;
    for (key, content) in files.split(';').filter_map(|file| file.split_once('=')) {
        root.write(&format!("{path}/{key}"), content);
    }
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().expect("the field is a list")
}

pub fn text(value: &Value) -> &str {
    value.as_str().expect("the field is text")
}
