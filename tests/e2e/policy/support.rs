//! What the tests of this suite share.

use std::process::Command;
use std::sync::LazyLock;

use keystone_stack::{
    Cluster, Keystone, Run, Webhook, free_port, repository, unique, wait_until, webhook_binary,
};
use serde_json::{Value, json};

/// For tests that only authorize, which never asks Keystone.
static NO_KEYSTONE: LazyLock<String> =
    LazyLock::new(|| format!("http://127.0.0.1:{}/v3", free_port()));

pub fn authorizer(flags: &[&str]) -> Webhook {
    Webhook::start(&NO_KEYSTONE, &[&["--allow-all"], flags].concat())
}

pub fn authorizer_command(port: u16) -> Command {
    let mut command = Webhook::command(&webhook_binary(), port, &NO_KEYSTONE);
    command.arg("--allow-all");
    command
}

/// Runs a server that is expected to stop by itself.
pub fn failed_start(flags: &[&str]) -> Run {
    Run::of(authorizer_command(free_port()).args(flags))
}

/// A webhook that asks the shared Keystone about every token.
pub fn authenticator(flags: &[&str]) -> Webhook {
    Webhook::start(&Keystone::shared().url(), &[&["--allow-all", "--cache-ttl=0s"], flags].concat())
}

/// A policy of one rule, by which every Keystone user may get `resource`.
pub fn granting(resource: &str) -> String {
    format!("[\n  {{\"resource_permissions\": {{\"*/{resource}\": [\"get\"]}}}}\n]\n")
}

/// A review in which alice, a member of `demo`, asks to get `resource`.
pub fn access_review(resource: &str) -> Value {
    json!({
        "apiVersion": "authorization.k8s.io/v1",
        "kind": "SubjectAccessReview",
        "spec": {
            "user": "alice",
            "extra": {
                "alpha.kubernetes.io/identity/roles": ["member"],
                "alpha.kubernetes.io/identity/project/id": ["0123456789abcdef0123456789abcdef"],
                "alpha.kubernetes.io/identity/project/name": ["demo"],
            },
            "resourceAttributes": {"verb": "get", "namespace": "web", "resource": resource},
        },
    })
}

pub fn allows(webhook: &Webhook, resource: &str) -> bool {
    webhook.post(&access_review(resource))["status"]["allowed"] == true
}

#[track_caller]
pub fn wait_for_state(webhook: &Webhook, config: &str, state: &str) {
    let series = format!("config_state{{config=\"{config}\",state=\"{state}\"}}");
    wait_until(&series, || webhook.metric(&series) == 1.0);
}

pub fn syncs(webhook: &Webhook, result: &str) -> f64 {
    webhook.metric(&format!("syncs_total{{result=\"{result}\"}}"))
}

/// Logs in, and waits until one more sync has ended with `result`.
#[track_caller]
pub fn log_in_and_sync(webhook: &Webhook, token: &str, result: &str) {
    let before = syncs(webhook, result);
    assert_eq!(webhook.review(token)["authenticated"], true, "{}", webhook.log());
    wait_until(&format!("a sync is {result}"), || syncs(webhook, result) > before);
}

pub fn delete_config_map(cluster: &Cluster, name: &str) {
    cluster.kubectl(&["delete", "configmap", name, "-n", "kube-system"]).success();
}

/// Each RoleBinding of a namespace as `name: role -> subject`, sorted by name.
pub fn bindings(cluster: &Cluster, namespace: &str) -> Vec<String> {
    let format = r#"-o=jsonpath={range .items[*]}{.metadata.name}: {.roleRef.name} -> {.subjects[*].name}{"\n"}{end}"#;
    let listing = cluster.kubectl(&["get", "rolebindings", "-n", namespace, format]).success();
    listing.stdout.lines().map(str::to_owned).collect()
}

/// Makes the ClusterRoles `member`, which may create secrets, and `reader`, which may list pods.
pub fn define_roles(cluster: &Cluster) {
    for (name, verb, resource) in [("member", "create", "secrets"), ("reader", "list", "pods")] {
        let role = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRole",
            "metadata": {"name": name},
            "rules": [{"apiGroups": [""], "resources": [resource], "verbs": [verb]}],
        });
        cluster.apply(&role.to_string());
    }
}

/// The HTTP status of an attempt.
pub fn create_secret(cluster: &Cluster, token: &str, namespace: &str) -> u16 {
    let path = format!("/api/v1/namespaces/{namespace}/secrets");
    let secret = json!({"metadata": {"name": unique("secret")}});
    cluster.post(token, &path, &secret).0
}

/// The kubeconfig of a new service account that holds just this Role or ClusterRole, given as YAML.
pub fn service_account(cluster: &Cluster, role: &str) -> String {
    let name = unique("webhook");
    let kind = if role.contains("kind: ClusterRole") { "ClusterRole" } else { "Role" };
    let role = role.replace("name: keystone-webhook", &format!("name: {name}"));
    let metadata = json!({"name": name, "namespace": "kube-system"});
    let account = json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata});
    let binding = json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": format!("{kind}Binding"),
        "metadata": metadata,
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": "kube-system"}],
    });
    cluster.apply(&format!("{role}\n---\n{account}\n---\n{binding}"));
    let token = cluster.kubectl(&["create", "token", &name, "-n", "kube-system"]).success().stdout;
    // RBAC reads its rules from a cache, which follows a moment later.
    wait_until("the role is in force", || {
        let rules = cluster
            .kubectl_as(token.trim(), &["auth", "can-i", "--list", "-n", "kube-system"])
            .stdout;
        rules.contains("configmaps") || rules.contains("namespaces")
    });
    cluster.files.write(&name, cluster.kubeconfig(json!({"token": token.trim()})).to_string())
}

/// The first code block of a page under docs/ that holds `marker`.
pub fn documented(page: &str, marker: &str) -> String {
    let text =
        std::fs::read_to_string(repository().join("docs").join(page)).expect("the page exists");
    let mut blocks = text.split("```").skip(1).step_by(2);
    let block = blocks.find(|block| block.contains(marker)).expect("the page has such a block");
    block.split_once('\n').expect("a block has lines").1.to_owned()
}

pub fn utf16(text: &str) -> Vec<u8> {
    format!("\u{FEFF}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}
