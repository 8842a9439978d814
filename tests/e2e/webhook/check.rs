//! `keystone-webhook check`.

use std::fs::File;
use std::process::Command;

use keystone_stack::{
    Answer, Authority, Cluster, Fake, Keystone, Run, Running, Scratch, Webhook, unique,
    webhook_binary,
};
use serde_json::json;

use crate::policy::support::{documented, service_account};

fn check_with(input: &str, flags: &[&str]) -> Run {
    let server = Webhook::command(&webhook_binary(), 0, &Keystone::shared().url());
    let input = File::open(Scratch::new("check").write("stdin", input)).unwrap();
    let mut command = Command::new(webhook_binary());
    Running::start(
        command.env_clear().arg("check").args(server.get_args()).args(flags).stdin(input),
    )
    .finish()
}

#[track_caller]
fn assert_says(run: &Run, code: i32, parts: &[&str]) {
    assert_eq!(run.code, Some(code), "{run:?}");
    for part in parts {
        assert!(run.stdout.contains(part), "no {part:?} in {run:?}");
    }
    assert_eq!(run.stdout.matches("FAIL").count(), run.stdout.matches("hint: ").count(), "{run:?}");
}

#[test]
fn names_each_fault_with_its_remedy() {
    let files = Scratch::new("check");
    let moved =
        Fake::start(|_| Answer::text(301, "").with_header("Location", "https://keystone.test/v3"));
    let (other_key, private_ca) =
        (Authority::shared().issue("other").key, Keystone::shared_tls().url());
    let (policy, sync) =
        (files.write("policy", "[{\n\"users\": 1}]"), files.write("sync", "admision: {}"));
    for (flag, value, said) in [
        (
            "--keystone-url",
            private_ca.as_str(),
            &["FAIL  Keystone", "unknown CA", "--keystone-ca-file"][..],
        ),
        ("--keystone-url", &moved.url(), &["redirects to https://keystone.test/v3"]),
        (
            "--keystone-url",
            "https://a.test,https://b.test",
            &["FAIL  flags", "one webhook serves one Keystone"],
        ),
        ("--keystone-ca-file", "/absent", &["FAIL  flags", "/absent"]),
        ("--tls-private-key-file", &other_key, &["ok    Keystone", "FAIL  TLS"]),
        ("--keystone-policy-file", &policy, &["FAIL  policy", "policy:2: rule 1"]),
        ("--sync-config-file", &sync, &["FAIL  sync", "write admission"]),
        ("--sync-configmap-name", "sync", &["FAIL  sync", "pass --kubeconfig"]),
    ] {
        assert_says(&check_with("", &["--allow-all", flag, value]), 1, said);
    }
    assert_says(&check_with("", &[]), 1, &["no flag says who may log in", "--allow-project"]);
    let one_good = format!("--allow-project=demo,{}", "a".repeat(32));
    assert_says(&check_with("", &[&one_good]), 0, &["warn", "looks like a name", "ok    TLS"]);
}

#[test]
fn asks_the_cluster_for_the_permissions_that_the_config_needs() {
    let (cluster, name) = (Cluster::shared(), unique("checked"));
    let config = "data-types-to-sync: [projects, role_assignments]";
    cluster.put_config_map(&name, "syncConfig", config);
    let with = |role: String, flags: &[&str]| {
        let kubeconfig = service_account(cluster, &role);
        check_with("", &[&["--allow-all", "--kubeconfig", &kubeconfig], flags].concat())
    };
    let reader = documented("access.md", "kind: Role").replace("keystone-sync", &name);
    let run = with(reader, &["--sync-configmap-name", &name]);
    assert_says(
        &run,
        1,
        &["ok    sync", "may not get namespaces, create namespaces, list rolebindings"],
    );

    let (writer, file) =
        (documented("access.md", "kind: ClusterRole"), Scratch::new("check").write("sync", config));
    assert_says(&with(writer.clone(), &["--sync-config-file", &file]), 0, &["ok    permissions"]);
    assert_says(
        &with(writer, &["--sync-configmap-name", &name]),
        1,
        &["forbidden", "may not list configmaps/"],
    );
}

#[test]
fn shows_a_tokens_identity_or_why_it_is_refused() {
    let admin = Keystone::shared().admin();
    let account = admin.account("checked");
    let token = admin.token(&account);
    let with_sync = |config: serde_json::Value| {
        format!("--sync-config-file={}", Scratch::new("check").write("sync", config.to_string()))
    };
    let mapped = with_sync(
        json!({ "role-mappings": [{ "keystone-role": "member", "groups": ["mapped"] }] }),
    );
    let denied = with_sync(json!({ "admission": { "deny-users": [account.user.id] } }));
    let (line, add) =
        (format!("{token}\r\n"), format!("add --allow-project {}", account.project.id));
    for (input, flags, code, said) in [
        (
            line.as_str(),
            &["--allow-all", &mapped][..],
            0,
            &[&account.user.name, ", mapped", "KeystoneAuditID="][..],
        ),
        (&line, &["--allow-all", &denied], 1, &["admission.deny-users"]),
        (&line, &["--allow-project=other"], 1, &[add.as_str()]),
        ("gAAAAAjunk", &["--allow-all"], 1, &["expired, revoked"]),
        ("abcdef.0123456789abcdef", &["--allow-all"], 1, &["bootstrap token"]),
        ("", &["--allow-all"], 1, &["stdin is empty"]),
    ] {
        let run = check_with(input, &[&["--token-stdin"], flags].concat());
        assert_says(&run, code, said);
        assert!(!format!("{run:?}").contains(&token));
    }
}
