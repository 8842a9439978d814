//! The files for a control plane node: the systemd unit and the image.

use std::fs;
use std::process::Command;

use keystone_stack::{
    Account, Authority, Keystone, Run, Scratch, Webhook, free_port, tool, wait_until,
    webhook_binary,
};
use serde_json::{Value, json};

use super::pod::image;
use super::read_source;

/// The root folder of a node as kubeadm leaves it.
pub fn node() -> Scratch {
    let node = Scratch::new("node");
    let pair = Authority::shared().issue_for("kube-apiserver", &["kubernetes", "127.0.0.1"]);
    for (name, from) in [
        ("ca.crt", Authority::shared().file()),
        ("apiserver.crt", pair.cert),
        ("apiserver.key", pair.key),
    ] {
        node.write(
            &format!("etc/kubernetes/pki/{name}"),
            fs::read(from).expect("the file is there"),
        );
    }
    node
}

/// An example with the edits that it asks for, and a free port.
pub fn filled_in(example: &str, account: &Account, port: u16) -> String {
    example
        .replace("https://keystone.example.com/v3", &Keystone::shared().url())
        .replace("PROJECT_ID", &account.project.id)
        .replace("8443", &port.to_string())
}

/// With a deployment's own flags, a review can time out at a Keystone that other tests keep busy.
fn verdict(webhook: &Webhook, token: &str) -> Value {
    let mut status = Value::Null;
    wait_until("Keystone answers in time", || {
        status = webhook.review(token);
        status["error"].is_null()
    });
    status
}

#[test]
fn the_systemd_unit_is_valid_and_its_command_serves() {
    let (node, port) = (node(), free_port());
    let admin = Keystone::shared().admin();
    let account = admin.account("unit");
    let unit = filled_in(&read_source("deploy/systemd/keystone-webhook.service"), &account, port)
        .replace("/usr/local/bin/keystone-webhook", &webhook_binary().display().to_string());
    let path = node.write("keystone-webhook.service", &unit);
    let verified = Run::of(Command::new(tool("systemd-analyze")).args(["verify", &path])).success();
    assert!(!verified.stderr.contains("keystone-webhook.service"), "{}", verified.stderr);

    let unit = unit.replace("\\\n", "");
    let setting = |name: &'static str| unit.lines().filter_map(move |line| line.strip_prefix(name));
    let credentials = Scratch::new("credentials");
    for (name, file) in setting("LoadCredential=").filter_map(|value| value.split_once(":/")) {
        credentials.write(name, node.read(file));
    }
    let line = format!("exec {}", setting("ExecStart=").next().unwrap());
    let mut command = Command::new("/bin/sh");
    let webhook = Webhook::run(
        command.env_clear().env("CREDENTIALS_DIRECTORY", credentials.root()).args(["-c", &line]),
        port,
    );
    assert_eq!(verdict(&webhook, &admin.token(&account))["authenticated"], true);
    assert_eq!(verdict(&webhook, &admin.token(&admin.account("other")))["authenticated"], false);
}

#[test]
fn the_image_fits_a_manifest_of_the_incumbent() {
    let containerfile = read_source("deploy/Containerfile");
    assert!(!containerfile.contains("\nENTRYPOINT") && !containerfile.contains("\nUSER"));
    let (root, port, keystone) = (image(), free_port(), Keystone::shared());
    assert!(root.read("etc/ssl/certs/ca-certificates.crt").contains("BEGIN CERTIFICATE"));

    let mut command = Webhook::command("./bin/k8s-keystone-auth".as_ref(), port, &keystone.url());
    let webhook = Webhook::run(command.current_dir(root.root()), port);
    let account = keystone.admin().account("magnum");
    assert_eq!(
        verdict(&webhook, &keystone.admin().token(&account))["user"]["groups"],
        json!([account.project.id])
    );
}
