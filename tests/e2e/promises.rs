//! The two promises: a script that works with a release works with every later one, and so does a
//! file that was stored with it. `tests/releases` has samples of each release.

use std::path::{Path, PathBuf};

use chrono::TimeDelta;
use keystone_stack::samples::{
    self, Interface, Login, PLUGIN_NAMES, Server, WEBHOOK_NAMES, accepts, differences, help,
    knows_variable, machine,
};
use keystone_stack::{Authority, Cluster, Keystone};
use serde_json::json;

/// Flags after one of these are not looked at.
const ENDS_THE_PARSING: [&str; 4] = ["-h", "--help", "-V", "--version"];

fn releases() -> Vec<PathBuf> {
    samples::list(&samples::root())
}

/// A release keeps a sample only of what it stores in another way than the one before.
fn releases_with(sample: &str) -> Vec<PathBuf> {
    let found: Vec<_> = releases().into_iter().filter(|it| it.join(sample).exists()).collect();
    assert!(!found.is_empty());
    found
}

/// Checks each release, under each name of each program, and gives all that is gone.
fn missing(check: impl Fn(&str, &Interface) -> Vec<String>) -> Vec<String> {
    let mut missing = Vec::new();
    for release in releases() {
        for names in [PLUGIN_NAMES, WEBHOOK_NAMES] {
            let interface = samples::read(&release.join(format!("{}.json", names[0])));
            for program in names {
                let gone = check(program, &interface).into_iter();
                missing.extend(gone.map(|what| format!("{program} {what}")));
            }
        }
    }
    missing
}

#[track_caller]
fn assert_none(broken: &[String]) {
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn every_command_and_flag_is_still_accepted() {
    let home = machine();
    assert!(!accepts(&home, PLUGIN_NAMES[0], "token", "--no-such-flag"));
    assert!(!accepts(&home, WEBHOOK_NAMES[0], "no-such-command", ""));
    assert_none(&missing(|program, interface| {
        let mut gone = Vec::new();
        for (command, own_flags) in &interface.commands {
            let flags = own_flags.iter().chain(&interface.flags_of_every_command);
            let (ending, others): (Vec<_>, Vec<_>) =
                flags.map(String::as_str).partition(|flag| ENDS_THE_PARSING.contains(flag));
            let others = others.join(" ");
            for flags in ending.into_iter().chain([others.as_str()]) {
                let run = help(&home, program, &format!("{command} {flags}"));
                if run.code != Some(0) {
                    gone.push(format!("{command}: {}", run.stderr));
                }
            }
        }
        gone
    }));
}

#[test]
fn every_variable_is_still_read() {
    let home = machine();
    assert!(!knows_variable(&home, PLUGIN_NAMES[0], "OS_AUTH"));
    assert_none(&missing(|program, interface| {
        let mut gone = interface.variables.clone();
        gone.retain(|name| !knows_variable(&home, program, name));
        gone
    }));
}

fn replay_login(path: &Path) -> Vec<String> {
    let login: Login = samples::read(path);
    assert!(!login.steps.is_empty());
    let outcomes = login.replay(login.steps.iter().map(|step| step.line.as_str()));
    let steps = login.steps.iter().zip(outcomes);
    let compared = steps.flat_map(|(step, outcome)| {
        differences(&format!("{}: {}", path.display(), step.line), &step.outcome, &outcome)
    });
    compared.collect()
}

#[test]
fn stored_tokens_refusals_and_stanzas_give_the_same_output_and_requests() {
    let logins = releases().into_iter().flat_map(|release| samples::list(&release.join("logins")));
    assert_none(&logins.flat_map(|path| replay_login(&path)).collect::<Vec<_>>());
}

#[test]
fn a_stored_stanza_logs_in_through_kubectl() {
    let (keystone, cluster) = (Keystone::shared(), Cluster::shared());
    let (admin, domain) = (keystone.admin(), keystone.admin().default_domain());
    let account = admin.account_in("sam", &admin.project("research", &domain), &domain);
    for release in releases_with("logins/password.json") {
        for name in ["password", "clouds-yaml"] {
            let mut login: Login = samples::read(&release.join(format!("logins/{name}.json")));
            // Only the files that the user wrote, and the kubeconfig.
            login.files.retain(|path, _| !path.ends_with(".json"));
            login.variables.clear();
            let recorded: Login = samples::read(&release.join("logins/password.json"));
            for content in login.files.values_mut() {
                *content = content.replace(&recorded.variables["OS_PASSWORD"], &account.password);
            }
            let mut home = login.restore(TimeDelta::zero());
            home.set("HTTP_PROXY", keystone.origin());
            if name == "password" {
                home.set("OS_PASSWORD", &account.password);
            }
            let run = home.kubectl(&[
                "auth",
                "whoami",
                "--output=json",
                &format!("--server={}", cluster.url()),
                &format!("--certificate-authority={}", Authority::shared().file()),
            ]);
            assert_eq!(run.success().json()["status"]["userInfo"]["uid"], account.user.id);
        }
    }
}

#[test]
fn stored_policies_and_sync_configs_give_the_same_replies_bindings_and_metrics() {
    for release in releases_with("server.json") {
        let server: Server = samples::read(&release.join("server.json"));
        for program in WEBHOOK_NAMES {
            let place = format!("{}: {program}", release.display());
            assert_none(&differences(&place, &server.expected(program), &server.replay(program)));
        }
    }
}

#[test]
fn only_a_new_field_is_no_difference() {
    let recorded = json!({ "list": [{ "a": 1 }], "none": null });
    let count = |actual| differences("", &recorded, &actual).len();
    assert_eq!(count(json!({ "list": [{ "a": 1, "b": 2 }], "none": null })), 0);
    assert_eq!(count(json!({ "list": [{ "a": 2 }], "none": null })), 1);
    assert_eq!(count(json!({ "list": [{ "a": 1 }, { "a": 1 }] })), 2);
}
