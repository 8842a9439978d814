//! From the per-user bindings of older webhooks to group bindings, with no gap.
//!
//! A conversion covers a whole cluster, so this has one of its own.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use keystone_stack::{Cluster, Keystone, Scratch, Webhook, free_port, wait_until, webhook_binary};
use serde_json::{Value, json};

use super::support::{bindings, create_secret, define_roles, service_account};
use super::sync::{EVERYTHING, documented_role, group_binding};

/// With the others, more than one page of a listing.
const GONE_USERS: usize = 510;
const DORMANT_PROJECT: &str = "0123456789abcdef0123456789abcdef";
const SKIPPED_PROJECT: &str = "ffffffffffffffffffffffffffffffff";

fn bind(cluster: &Cluster, namespace: &str, user_id: &str, role: &str, user: &str, labels: &Value) {
    let binding = json!({
        "metadata": {"name": format!("{user_id}_{role}"), "labels": labels},
        "roleRef": {"kind": "ClusterRole", "name": role},
        "subjects": [{"kind": "User", "name": user}],
    });
    let path = format!("/apis/rbac.authorization.k8s.io/v1/namespaces/{namespace}/rolebindings");
    let writer = if user == "bob" { "kubectl-create" } else { "k8s-keystone-auth" };
    cluster.create(&format!("{path}?fieldManager={writer}"), &binding);
}

#[track_caller]
fn wait_for_log(webhook: &Webhook, text: &str) {
    wait_until(text, || webhook.log().contains(text));
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_a_member_works_through_a_conversion_that_lacks_permissions_and_is_killed() {
    let (keystone, files, port) = (Keystone::shared(), Scratch::new("conversion"), free_port());
    let alice = keystone.admin().account("alice");
    let (project, token) = (alice.project.id.clone(), keystone.admin().token(&alice));
    let to_webhook =
        keystone_stack::kubeconfig(&format!("https://127.0.0.1:{port}/webhook"), json!({}));
    let to_webhook = files.write("webhook.kubeconfig", to_webhook.to_string());
    let cluster = Arc::new(Cluster::start(&[
        &format!("--authentication-token-webhook-config-file={to_webhook}"),
        "--authentication-token-webhook-cache-ttl=0s",
    ]));
    define_roles(&cluster);

    // As `k8s-keystone-auth`, d8e88cf and 3e31d17 label them.
    let kinds = [
        json!({}),
        json!({"app.kubernetes.io/managed-by": "keystone-webhook"}),
        json!({
            "app.kubernetes.io/managed-by": "keystone-webhook",
            "keystone.openstack.org/user": "b3b63cb33d04f00d79291d37c20e627a",
            "keystone.openstack.org/user-name": "81bd8adc668d357b826ef5fd1cc7b87f",
        }),
    ];
    // Nobody logs in to this project.
    let dormant = DORMANT_PROJECT.to_owned();
    for namespace in [&project, &dormant, SKIPPED_PROJECT] {
        cluster.create("/api/v1/namespaces", &json!({"metadata": {"name": namespace}}));
    }
    for (number, labels) in kinds.iter().cycle().take(GONE_USERS).enumerate() {
        let role = ["member", "reader"][number % 2];
        bind(&cluster, &dormant, &format!("{number:032x}"), role, "gone", labels);
    }
    let (id, name) = (&alice.user.id, &alice.user.name);
    bind(&cluster, &project, id, "member", name, &kinds[0]);
    // By hand, under a name that a webhook could have given it.
    bind(&cluster, &project, &"b".repeat(32), "member", "bob", &kinds[0]);
    for namespace in ["default", SKIPPED_PROJECT] {
        bind(&cluster, namespace, id, "member", name, &kinds[0]);
    }

    // Under this name, and without sync, it gives the identities of the old program.
    let (program, config) =
        (files.path("k8s-keystone-auth"), files.write("sync", "role-mappings: []"));
    symlink(webhook_binary(), &program).unwrap();
    let start = |role: &str, delay: &str| {
        let mut command = Webhook::command(program.as_ref(), port, &keystone.url());
        command.args(["--sync-config-file", &config, "--sync-conversion-delay", delay]);
        Webhook::run(command.args(["--kubeconfig", &service_account(&cluster, role)]), port)
    };
    // It may not bind `reader`, and may delete only in alice's namespace.
    let too_little = documented_role().replace(", delete", "").replace(", reader", "");
    for line in [
        "create role deleter --verb=delete --resource=rolebindings",
        "create rolebinding deleter --role=deleter --group=system:serviceaccounts",
    ] {
        cluster.kubectl_line(&format!("{line} -n {project}")).success();
    }
    // Whatever its flags, the API server remembers an identity for 10 seconds.
    let webhook = start(&too_little, "11s");
    assert_eq!(webhook.review(&token)["user"]["groups"], json!([project]));
    wait_until("alice can work", || create_secret(&cluster, &token, &project) == 201);

    let is_over = Arc::new(AtomicBool::new(false));
    let work = (cluster.clone(), is_over.clone(), project.clone());
    let worker = thread::spawn(move || {
        let ((cluster, is_over, project), mut statuses) = (work, BTreeSet::new());
        while !is_over.load(Ordering::SeqCst) {
            statuses.insert(create_secret(&cluster, &token, &project));
            thread::sleep(Duration::from_millis(20));
        }
        wait_until("alice can work", || create_secret(&cluster, &token, &project) == 201);
        statuses
    });

    files.write("sync", format!("{EVERYTHING}projects-blacklist: [{SKIPPED_PROJECT}]"));
    wait_for_log(&webhook, "and bind on the ClusterRole reader");
    wait_for_log(&webhook, "the webhook needs delete on rolebindings");
    wait_until("alice's binding is gone", || {
        webhook.metric("sync_user_bindings") == (GONE_USERS + 2) as f64
    });
    assert_eq!(bindings(&cluster, &dormant).len(), GONE_USERS + 1);

    drop(webhook);
    let webhook = start(&documented_role().replace(", delete", ""), "1s");
    wait_for_log(&webhook, "sync found per-user bindings");
    // As an older replica would, at a login.
    bind(&cluster, &project, id, "member", name, &kinds[2]);
    wait_for_log(&webhook, "stop every older webhook");

    drop(webhook);
    let webhook = start(&documented_role(), "1s");
    wait_for_log(&webhook, "action=\"delete\"");
    drop(webhook);
    let webhook = start(&documented_role(), "1s");
    let by_group = |project| ["member", "reader"].map(|role| group_binding(project, role));
    wait_until("the conversion ends", || {
        let by_hand = [
            "bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb_member: member -> bob",
            "deleter: deleter -> system:serviceaccounts",
        ];
        bindings(&cluster, &dormant) == by_group(DORMANT_PROJECT)
            && bindings(&cluster, &project)
                == [by_hand.map(String::from), by_group(&project)].concat()
    });
    wait_until("those that stay are counted", || webhook.metric("sync_user_bindings") == 2.0);
    wait_for_log(&webhook, "since the project is blacklisted");
    for namespace in ["default", SKIPPED_PROJECT] {
        assert_eq!(bindings(&cluster, namespace), [format!("{id}_member: member -> {name}")]);
    }

    is_over.store(true, Ordering::SeqCst);
    // The API server answers 401 while no webhook runs.
    let statuses = worker.join().unwrap();
    assert!(statuses.is_subset(&[201, 401].into()), "{statuses:?}");
}
