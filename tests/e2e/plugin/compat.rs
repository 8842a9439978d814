use std::os::unix::fs::symlink;
use std::process::Stdio;

use keystone_stack::{Cluster, Run, Running, Terminal, plugin_binary};
use serde_json::json;

use super::{User, credential, hinted_command};

const PROGRAM: &str = "client-keystone-auth";

/// A user with no openrc, and the plugin under the name of the program that it replaces.
fn migrated() -> (User, String) {
    let mut user = User::new();
    user.clear_openrc().unset("OS_AUTH_URL");
    let link = user.home.files.path(PROGRAM);
    symlink(plugin_binary(), &link).expect("the plugin can be linked");
    (user, link)
}

#[test]
fn accepts_all_settings_as_its_flags_and_leaves_stdin_alone() {
    let (user, link) = migrated();
    let mut command = user.home.command(link);
    command.args([
        "--keystone-url",
        &user.tap.url,
        "--domain-name=Default",
        "--cacert=",
        "-v",
        "4",
    ]);
    command.args([
        "--user-name",
        &user.account.user.name,
        "--project-name",
        &user.account.project.name,
    ]);
    let without_password = Run::of(&mut command).failure(2, &["OS_PASSWORD"]);
    assert!(hinted_command(&without_password).contains(&format!("{PROGRAM} login")));
    // The pipe stays open and empty, so reading it would hang.
    command.args(["--password", &user.account.password]).stdin(Stdio::piped());
    user.assert_owns(&credential(Running::start(&mut command).finish()));
}

#[test]
fn accepts_horizons_stanza_whichever_openrc_is_sourced() {
    let mut user = User::new();
    user.home.set("OS_AUTH_TYPE", "password");
    let owner = user.admin.account("owner");
    let made = user.admin.application_credential(&owner, json!({}));
    let token = credential(user.exec(&[
        &format!("--keystone-url={}", user.tap.url),
        "--domain-name=none",
        "--user-name=anyone",
        &format!("--application-credential-id={}", made.id),
        &format!("--application-credential-secret={}", made.secret),
    ]));
    assert_eq!(user.identity(&token), (owner.user.id, owner.project.id));
}

#[test]
fn asks_for_missing_names_under_its_name() {
    let (user, link) = migrated();
    let mut terminal =
        Terminal::run(&user.home, &format!("{link} --keystone-url {}", user.tap.url));
    terminal.expect("domain name: ").type_line("Default");
    terminal.expect("user name: ").type_line(&user.account.user.name);
    terminal.expect("project name: ").type_line(&user.account.project.name);
    terminal.expect("password of").type_secret(&user.account.password);
    assert!(terminal.finish(0).contains("ExecCredential"));

    let screen = Terminal::run(&user.home, &format!("OS_LOGIN_TIMEOUT=1 {link}")).finish(1);
    assert!(screen.contains("nobody typed the Keystone URL within 1s"));
}

#[test]
fn enter_at_any_of_its_prompts_ends_kubectl() {
    for answers in [&["Default", ""][..], &["Default", "a", ""], &["Default", "a", "b", ""]] {
        let (user, link) = migrated();
        let exec = json!({
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": link,
            "args": ["--keystone-url", user.tap.url],
        });
        let kubeconfig = Cluster::shared().kubeconfig(json!({ "exec": exec }));
        user.home.files.write(".kube/config", kubeconfig.to_string());
        let mut terminal = Terminal::run(&user.home, "kubectl get pods");
        for (question, answer) in
            ["domain name: ", "user name: ", "project name: "].iter().zip(answers)
        {
            terminal.expect(question).type_line(answer);
        }
        if let Some(password) = answers.get(3) {
            terminal.expect("Enter the password").type_secret(password);
        }
        assert_eq!(terminal.finish(1).matches("Enter the").count(), answers.len());
    }
}

#[test]
fn its_stanza_keeps_its_project_under_kubectl_and_when_it_is_converted() {
    let (mut user, link) = migrated();
    let env = [
        ("OS_USERNAME", &user.account.user.name),
        ("OS_PASSWORD", &user.account.password),
        ("OS_PROJECT_NAME", &user.account.project.name),
        ("OS_AUTH_URL", &user.tap.url),
        ("OS_DOMAIN_NAME", &user.account.domain.name),
    ];
    let env = env.map(|(name, value)| json!({ "name": name, "value": value }));
    let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1beta1", "command": link, "env": env });
    let kubeconfig = Cluster::shared().kubeconfig(json!({ "exec": exec }));
    user.home.files.write(".kube/config", kubeconfig.to_string());
    let other = user.another_project();
    user.home.set("OS_PROJECT_ID", other.id);
    for _ in 0..2 {
        let extra = user.home.whoami()["extra"].take();
        assert_eq!(extra["alpha.kubernetes.io/identity/project/id"][0], user.account.project.id);
        user.home.plugin(&["kubeconfig"]).success();
    }
    assert_eq!(user.tap.logins(), 1);
}
