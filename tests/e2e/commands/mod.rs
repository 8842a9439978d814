//! Federated logins, and the plugin's commands for contexts: from `clusters` to `doctor`.

mod browser_logins;
mod changes;
mod conversion;
mod copies;
mod doctor;
mod federation;
mod horizon;
mod kubeconfig;
mod magnum;
mod magnum_faults;
mod preservation;
mod refresh;
mod set_ups;

use keystone_stack::{Account, Authority, Cluster, Home, Keystone, Run};
use serde_json::{Value, json};

/// A new account, and its owner's machine with the openrc sourced.
fn sourced(stem: &str) -> (Account, Home) {
    let keystone = Keystone::shared();
    let (account, mut home) = (keystone.admin().account(stem), Home::new());
    home.set_all(account.openrc(&keystone.url()));
    (account, home)
}

/// Runs `kubectl keystone kubeconfig` for the shared cluster.
fn add_cluster(home: &Home, more: &[&str]) -> Run {
    let (server, authority) = (Cluster::shared().url(), Authority::shared().file());
    let arguments =
        ["keystone", "kubeconfig", "--server", &server, "--certificate-authority", &authority];
    home.kubectl(&[&arguments, more].concat())
}

/// Writes a kubeconfig for the shared cluster with this user.
fn use_user(home: &Home, user: Value) {
    home.files.write(".kube/config", Cluster::shared().kubeconfig(user).to_string());
}

fn exec(command: &str, args: &[String]) -> Value {
    let version = "client.authentication.k8s.io/v1beta1";
    json!({ "exec": { "apiVersion": version, "command": command, "args": args } })
}

/// The merged kubeconfig as kubectl reads it.
#[track_caller]
fn view(home: &Home, more: &[&str]) -> Value {
    home.kubectl(&[&["config", "view", "--raw", "--output=json"], more].concat()).success().json()
}

/// The user of the current context.
#[track_caller]
fn current_user(home: &Home) -> Value {
    view(home, &["--minify"])["users"][0].take()
}
