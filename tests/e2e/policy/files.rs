//! A policy and a sync config in files: loading, reloading and bad input.

use std::fs;
use std::os::unix::fs::symlink;

use keystone_stack::{Keystone, Scratch, Webhook, free_port, wait_until};
use serde_json::json;

use super::support::{
    allows, authenticator, authorizer, authorizer_command, failed_start, granting, utf16,
    wait_for_state,
};

#[test]
fn a_broken_file_stops_the_start_with_file_line_and_cause() {
    let files = Scratch::new("broken");
    let policy = files.write("policy.json", "[\n{},\n{\"users\": []}\n]");
    failed_start(&["--keystone-policy-file", &policy])
        .failure(1, &[&format!("{policy}:3: rule 2: users must be an object, not a list")]);
    let sync = files.write("sync.yaml", "role-mappings: []\nnamespace-format: '%n'");
    failed_start(&["--sync-config-file", &sync])
        .failure(1, &[&format!("{sync}:2: namespace-format must hold %i")]);
    let absent = files.path("absent");
    failed_start(&["--keystone-policy-file", &absent]).failure(1, &[&absent, "No such file"]);
}

#[test]
fn an_emptied_sync_config_lets_no_denied_user_in_even_after_a_restart() {
    let (admin, files) = (Keystone::shared().admin(), Scratch::new("emptied"));
    let bob = admin.account("bob");
    let denial = format!("admission: {{deny-users: [{}]}}", bob.user.id);
    let flags = ["--sync-config-file", &files.write("sync", denial)];
    let webhook = authenticator(&flags);
    files.write("sync", "");
    wait_for_state(&webhook, "sync", "broken");
    assert_eq!(webhook.review(&admin.token(&bob))["authenticated"], false);
    failed_start(&flags).failure(1, &["sync:1: the sync config is empty", "role-mappings: []"]);
}

#[test]
fn rejects_files_past_their_size() {
    let files = Scratch::new("large");
    for (flag, mebibytes) in [("--keystone-policy-file", 16), ("--sync-config-file", 1)] {
        let path = files.write("large", " ".repeat((mebibytes << 20) + 1));
        failed_start(&[flag, &path]).failure(1, &[&format!("limit of {mebibytes} MiB")]);
    }
}

#[test]
fn accepts_a_policy_however_it_was_saved() {
    let text = granting("pods").replace('\n', "\r\n");
    for saved in [format!("\u{FEFF}{text}").into_bytes(), utf16(&text)] {
        let webhook =
            authorizer(&["--keystone-policy-file", &Scratch::new("saved").write("policy", saved)]);
        assert!(allows(&webhook, "pods") && !allows(&webhook, "secrets"));
    }
}

#[test]
fn only_config_maps_and_sync_need_a_cluster() {
    let files = Scratch::new("sync");
    let mappings = files.write("mappings.yaml", "role-mappings: [{keystone-role: a, groups: [b]}]");
    let webhook =
        authorizer(&["--sync-config-file", &mappings, "--kubeconfig", &files.path("absent")]);
    assert_eq!(webhook.metric("config_rules{config=\"sync\"}"), 1.0);

    let writing = files.write("writing.yaml", "data-types-to-sync: [projects]");
    for flags in [["--sync-config-file", &writing], ["--policy-configmap-name", "policy"]] {
        failed_start(&flags).failure(2, &["this is no pod", "hint: pass --kubeconfig"]);
    }
}

#[test]
fn a_broken_kubeconfig_is_named_and_not_quoted() {
    for text in ["users:\n- user: {token: 'hunter2", "users: {token: hunter2}", "kind: Config"] {
        let path = Scratch::new("kubeconfig").write("kubeconfig", text);
        let run = failed_start(&["--policy-configmap-name=policy", "--kubeconfig", &path])
            .failure(1, &[&path]);
        assert!(!run.stderr.contains("hunter2"), "{}", run.stderr);
    }
}

#[test]
fn accepts_the_variables_and_a_file_beats_a_config_map() {
    let (files, port) = (Scratch::new("variables"), free_port());
    let mut command = authorizer_command(port);
    command
        .env("KEYSTONE_POLICY_FILE", files.write("policy", granting("pods")))
        .env("KEYSTONE_POLICY_CONFIGMAP_NAME", "unused")
        .env("KEYSTONE_SYNC_CONFIG_FILE", files.write("sync", "role-mappings: []"))
        .env("KEYSTONE_SYNC_CONFIGMAP_NAME", "")
        .env("KEYSTONE_KUBECONFIG_FILE", "");
    let webhook = Webhook::run(&mut command, port);
    assert!(allows(&webhook, "pods"));
    wait_for_state(&webhook, "sync", "current");
}

#[test]
fn an_edit_applies_and_a_broken_one_keeps_the_last_policy() {
    let files = Scratch::new("edits");
    let path = files.write("policy.json", granting("pods"));
    let webhook = authorizer(&["--keystone-policy-file", &path]);
    let age = chrono::Utc::now().timestamp() as f64
        - webhook.metric("config_loaded_timestamp_seconds{config=\"policy\"}");
    assert!((0.0..600.0).contains(&age), "{age}");

    files.write("policy.json", granting("secrets"));
    wait_until("the edit applies", || allows(&webhook, "secrets"));
    assert!(!allows(&webhook, "pods"));

    files.write("policy.json", granting("nodes").replace("]\n", ""));
    wait_for_state(&webhook, "policy", "broken");
    assert!(allows(&webhook, "secrets") && !allows(&webhook, "nodes"));
    assert!(webhook.metric("config_loads_total{config=\"policy\",result=\"rejected\"}") >= 1.0);
    assert!(webhook.log().contains("the last good one stays"), "{}", webhook.log());

    fs::remove_file(&path).unwrap();
    wait_until("the log says so", || webhook.log().contains("No such file"));
    assert!(allows(&webhook, "secrets"));

    files.write("policy.json", granting("nodes"));
    wait_for_state(&webhook, "policy", "current");
    assert!(allows(&webhook, "nodes"));
}

#[test]
fn follows_the_symlink_swap_of_a_mounted_config_map() {
    let files = Scratch::new("mount");
    files.write("first/policies", granting("pods"));
    files.write("second/policies", granting("jobs"));
    symlink("first", files.path("..data")).unwrap();
    symlink("..data/policies", files.path("policies")).unwrap();
    let webhook = authorizer(&["--keystone-policy-file", &files.path("policies")]);

    symlink("second", files.path("..new")).unwrap();
    fs::rename(files.path("..new"), files.path("..data")).unwrap();
    wait_until("the swap applies", || allows(&webhook, "jobs"));
}

#[test]
fn every_review_during_a_large_reload_sees_a_whole_policy() {
    let files = Scratch::new("large");
    let webhook = authorizer(&["--keystone-policy-file", &files.write("policy", granting("pods"))]);
    let projects = (1..10_000).map(|number| format!("project-{number}")).chain(["demo".to_owned()]);
    let rule = |project| json!({"users": {"projects": [project]}, "resource_permissions": {"*/['pods', 'jobs']": ["get"]}});
    files.write("policy", json!(projects.map(rule).collect::<Vec<_>>()).to_string());
    wait_until("the last rule applies", || {
        assert!(allows(&webhook, "pods"));
        allows(&webhook, "jobs")
    });
}
