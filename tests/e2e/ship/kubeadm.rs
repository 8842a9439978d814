//! Feeds the recipes of docs/deploying.md to a dry run of the real kubeadm.

use std::process::Command;

use keystone_stack::{Run, Scratch, tool};
use serde_json::{Value, json};

use super::pod::{list, text};
use super::{blocks, cluster};

const PAGE: &str = "docs/deploying.md";
const FOLDER: &str = "/etc/kubernetes/keystone";

/// Without these, kubeadm would look for a route, a container runtime and the newest version.
/// It refuses a loopback address. This one is reserved for examples, and only goes into the manifest.
const THIS_NODE: &str = "apiVersion: kubeadm.k8s.io/v1beta4\n\
                         kind: InitConfiguration\n\
                         localAPIEndpoint: {advertiseAddress: 192.0.2.1}\n\
                         nodeRegistration: {name: node, criSocket: 'unix:///absent'}\n";
const VERSION: &str = "kubernetesVersion: v1.34.3\n";

#[derive(Clone, Copy)]
enum Recipe {
    Authentication,
    Policy,
}

/// The API server's pod spec, as the page's command writes it and a real API server accepts it.
///
/// Only the `ClusterConfiguration` comes from the page, because an upgrade or a join gets no more.
fn api_server_by_kubeadm(recipe: Recipe) -> Value {
    let mut recipes = blocks(PAGE, "yaml");
    recipes.retain(|recipe| recipe.contains("kind: ClusterConfiguration"));
    let [authentication, policy] = &recipes[..] else {
        panic!("{PAGE} does not have two recipes");
    };
    let recipe = match recipe {
        Recipe::Authentication => authentication,
        Recipe::Policy => policy,
    };
    assert!(!recipe.contains("---"));
    let node = Scratch::new("kubeadm");
    node.write("kubeadm.yaml", format!("{THIS_NODE}---\n{recipe}{VERSION}"));

    let commands = blocks(PAGE, "sh");
    let command = commands
        .iter()
        .find(|line| line.starts_with("kubeadm init phase control-plane"))
        .expect("the page runs kubeadm");
    assert!(!command.contains("--patches"));
    let run = Run::of(
        Command::new(tool("kube-apiserver").with_file_name("kubeadm"))
            .env_clear()
            .env("KUBEADM_INIT_DRYRUN_DIR", node.root())
            .current_dir(node.root())
            .args(command.split_whitespace().skip(1))
            .arg("--dry-run"),
    )
    .success();
    // A misspelt key is only a warning.
    assert!(!run.stderr.contains("unknown field"), "{}", run.stderr);

    let manifest = node.path("kube-apiserver.yaml");
    let accepted = cluster().kubectl(&["create", "--dry-run=server", "-o=json", "-f", &manifest]);
    accepted.success().json()["spec"].take()
}

/// Asserts that the node's folder is mounted, and gives the flags for authentication and authorization.
fn flags_with_mount(recipe: Recipe) -> Vec<String> {
    let pod = api_server_by_kubeadm(recipe);
    let container = &pod["containers"][0];
    let mount = json!({ "name": "keystone", "mountPath": FOLDER, "readOnly": true });
    let volume = json!({ "name": "keystone", "hostPath": { "path": FOLDER, "type": "Directory" } });
    assert!(list(&container["volumeMounts"]).contains(&mount), "{pod}");
    assert!(list(&pod["volumes"]).contains(&volume), "{pod}");

    let flags = list(&container["command"]).iter().map(text);
    let mut flags: Vec<_> = flags.filter(|flag| flag.starts_with("--auth")).collect();
    flags.sort_unstable();
    flags.into_iter().map(str::to_owned).collect()
}

fn authentication_flags_and(last: &str) -> [String; 4] {
    [
        "--authentication-token-webhook-cache-ttl=30s".to_owned(),
        format!("--authentication-token-webhook-config-file={FOLDER}/webhook.kubeconfig"),
        "--authentication-token-webhook-version=v1".to_owned(),
        last.to_owned(),
    ]
}

#[test]
fn the_authentication_recipe_gives_flags_and_mount_with_no_patch() {
    assert_eq!(
        flags_with_mount(Recipe::Authentication),
        authentication_flags_and("--authorization-mode=Node,RBAC")
    );
}

/// An API server with both `--authorization-config` and `--authorization-mode` would not start.
#[test]
fn the_policy_recipe_gives_flags_and_mount_with_no_patch() {
    let authorization = format!("--authorization-config={FOLDER}/authorization.yaml");
    assert_eq!(flags_with_mount(Recipe::Policy), authentication_flags_and(&authorization));
}
