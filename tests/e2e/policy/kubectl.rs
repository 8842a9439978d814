//! The whole chain, as in a Magnum cluster: kubectl, an API server with `RBAC,Webhook`, ConfigMaps.

use std::process::Command;

use keystone_stack::{Cluster, Keystone, Named, Run, Webhook, unique, wait_until, webhook_binary};
use serde_json::json;

use super::support::{delete_config_map, wait_for_state};

/// A rule for each role, as Magnum's sample has, and some in the other ways to write one.
fn policy(project: &Named, viewers_may_read: &[&str]) -> String {
    let rules = json!([
        {
            "users": {"projects": [project.id], "roles": ["k8s_admin"]},
            "resource_permissions": {"*/*": ["*"]},
            "nonresource_permissions": {"/metrics": ["get"]},
        },
        {
            "users": {"projects": [project.name], "roles": ["k8s_developer"]},
            "resource_permissions": {"!kube-system/!['roles', 'roleBindings']": ["*"], "*/namespaces": ["list"]},
        },
        {
            "match": [{"type": "project", "values": [project.id]}, {"type": "role", "values": ["k8s_viewer"]}],
            "resource": {"verbs": ["get", "list"], "resources": viewers_may_read, "version": "", "namespace": "default"},
        },
        {
            "match": [{"type": "group", "values": ["auditors"]}],
            "resource": {"verbs": ["list"], "resources": ["events"], "version": "*", "namespace": "*"},
        },
        {
            "users": {"projects": [project.id], "roles": ["k8s_watcher"]},
            "resource_permissions": {"!kube-system/['pods', 'services']": ["get", "list", "watch"], "*/nodes": ["get"]},
        },
        {
            "users": {"projects": [project.id]},
            "match": [{"type": "role", "values": ["k8s_watcher"]}],
            "resource_permissions": {"*/limitRanges": ["list"]},
            "nonresource_permissions": {"/metrics": ["get"]},
        },
    ]);
    format!("{rules:#}")
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_a_policy_in_a_config_map_governs_kubectl() {
    let admin = Keystone::shared().admin();
    let domain = admin.domain(&unique("customer"));
    let [project, elsewhere] = [(); 2].map(|()| admin.project(&unique("project"), &domain));
    let token = |project: &Named, role: &str| {
        let account = admin.account_in(&unique("user"), project, &domain);
        admin.grant(&account.user, project, role);
        admin.token(&account)
    };
    let [boss, developer, viewer, watcher] =
        ["k8s_admin", "k8s_developer", "k8s_viewer", "k8s_watcher"]
            .map(|role| token(&project, role));
    let outsider = token(&elsewhere, "k8s_admin");

    let cluster = Cluster::prepare();
    let webhook = Webhook::stand_in(
        &Keystone::shared().url(),
        &[
            "--cache-ttl=10m",
            "--policy-configmap-name=policy",
            "--sync-configmap-name=sync",
            "--kubeconfig",
            &cluster.admin_kubeconfig(),
        ],
    );
    let start_api_server = |version: &str| {
        let mut flags = webhook.authentication_flags(version);
        flags.extend([
            "--authorization-mode=RBAC,Webhook".to_owned(),
            format!("--authorization-webhook-config-file={}", webhook.kubeconfig()),
            format!("--authorization-webhook-version={version}"),
            "--authorization-webhook-cache-authorized-ttl=1ms".to_owned(),
            "--authorization-webhook-cache-unauthorized-ttl=1ms".to_owned(),
        ]);
        cluster.start_api_server(&flags);
    };
    let run =
        |token: &str, line: &str| cluster.kubectl_as(token, &line.split(' ').collect::<Vec<_>>());
    let forbidden = |token: &str, line: &str| {
        run(token, line).failure(1, &["no rule of the Keystone policy allows this"])
    };

    start_api_server("v1beta1");
    cluster.put_config_map("policy", "policies", &policy(&project, &["pods", "pods/log"]));
    cluster.put_config_map(
        "sync",
        "syncConfig",
        "role-mappings: [{keystone-role: k8s_viewer, groups: [auditors]}]",
    );
    wait_for_state(&webhook, "policy", "current");
    wait_for_state(&webhook, "sync", "current");
    run(&viewer, "get events --all-namespaces").success();
    forbidden(&developer, "get events --all-namespaces");

    start_api_server("v1");
    run(&viewer, "get events --all-namespaces").success();
    run(&boss, "get secrets -n kube-system").success();
    run(&boss, "get --raw /metrics").success();
    forbidden(&outsider, "get pods");
    run(&developer, "run web --image=web").success();
    run(&developer, "get namespaces").success();
    forbidden(&developer, "get pods -n kube-system");
    forbidden(&developer, "get rolebindings");
    forbidden(&developer, "get --raw /metrics");
    run(&viewer, "get pod web").success();
    forbidden(&viewer, "delete pod web");
    forbidden(&viewer, "get --raw /api/v1/namespaces/default/pods/web/exec");
    forbidden(&viewer, "get configmaps");

    let name =
        |token| run(token, "auth whoami -o=jsonpath={.status.userInfo.username}").success().stdout;
    assert!(name(&watcher).starts_with("user") && name(&outsider).starts_with(&domain.id));

    let file = cluster.files.write("policy.json", policy(&project, &[]));
    let (pod, service) = ("namespaces/default/pods/web", "namespaces/default/services/absent");
    for (path, request, allowed) in [
        (pod.to_owned(), "-n default get pods", [true, true]),
        (format!("{pod}/log"), "-n default get pods/log", [true, true]),
        (format!("{pod}/exec"), "-n default get pods/exec", [false, true]),
        (format!("{pod}/attach"), "-n default get pods/attach", [false, true]),
        (format!("{pod}/portforward"), "-n default get pods/portforward", [false, true]),
        (format!("{pod}/proxy"), "-n default get pods/proxy", [false, true]),
        (format!("{service}/proxy"), "-n default get services/proxy", [false, true]),
        ("nodes/absent".to_owned(), "get nodes", [true, false]),
        ("nodes/absent/proxy".to_owned(), "get nodes/proxy", [false, false]),
        // The developer is a member of the project, and fails only the `match`.
        ("limitranges".to_owned(), "list limitranges", [true, false]),
    ] {
        let users = [(&watcher, "k8s_watcher"), (&developer, "k8s_developer")];
        for ((token, role), allowed) in users.into_iter().zip(allowed) {
            let answer = run(token, &format!("get --raw /api/v1/{path}")).stderr;
            assert_eq!(!answer.contains("Forbidden"), allowed, "{role}: {path}: {answer}");
            let explained = Run::of(
                Command::new(webhook_binary())
                    .args(["policy", "explain", &file, "--role", role])
                    .args(["--project", &project.id, "--project", &project.name])
                    .args(request.split(' ')),
            );
            assert_eq!(explained.code, Some(i32::from(!allowed)), "{role}: {request}");
        }
    }
    run(&watcher, "get --raw /metrics").success();

    // The viewer's rule is for the core group, which has no deployments.
    let listed = policy(&project, &["pods", "deployments", "secrets"]);
    cluster.put_config_map("policy", "policies", &listed);
    wait_until("the edit applies", || run(&viewer, "get secrets").code == Some(0));
    let file = cluster.files.write("policy.json", listed);
    for (resource, code) in [("deployments", 1), ("po", 0)] {
        let explained = Run::of(
            Command::new(webhook_binary())
                .args(["policy", "explain", &file, "--role=k8s_viewer", "--project", &project.id])
                .args(["-n=default", "get", resource]),
        );
        let asked = run(&viewer, &format!("auth can-i get {resource}"));
        assert_eq!([explained.code, asked.code], [Some(code); 2], "{explained:?} {asked:?}");
    }

    cluster.put_config_map("policy", "policies", &policy(&project, &["configmaps"]));
    wait_until("the edit applies", || run(&viewer, "get configmaps").code == Some(0));
    forbidden(&viewer, "get pods");

    cluster.put_config_map("policy", "policies", "[{\"users\": ");
    wait_for_state(&webhook, "policy", "broken");
    run(&viewer, "get configmaps").success();

    delete_config_map(&cluster, "policy");
    wait_for_state(&webhook, "policy", "deleted");
    forbidden(&boss, "get pods");
    // RBAC still has its say.
    run(&boss, "auth whoami").success();
}
