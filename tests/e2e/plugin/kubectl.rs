//! What a user of real kubectl and a real cluster sees.

use keystone_stack::{Cluster, Process, Terminal, free_port, http_client, wait_until};
use serde_json::json;

use super::{User, hinted_command};

fn with_stanza(user: User, arguments: &[&str]) -> User {
    user.home.use_cluster(Cluster::shared(), "v1", arguments);
    user
}

#[track_caller]
fn assert_known_to_cluster(user: &User) {
    assert_eq!(user.home.whoami()["uid"], user.account.user.id);
}

#[test]
fn prompts_through_kubectl() {
    let user = with_stanza(User::without_password(), &[]);
    let mut terminal = Terminal::run(&user.home, "kubectl auth whoami");
    let screen = terminal.expect("password of").type_secret(&user.account.password).finish(0);
    assert!(screen.contains(&user.account.user.id), "{screen}");
}

#[test]
fn ctrl_c_at_a_prompt_ends_kubectl_too() {
    let user = with_stanza(User::without_password(), &[]);
    let mut terminal = Terminal::run(&user.home, "trap : INT; kubectl get pods");
    let screen = terminal.expect("password of").type_secret("\x03").finish(130);
    assert_eq!(screen.matches("password of").count(), 1, "{screen}");
    assert!(terminal.echoes());
}

#[test]
fn enter_ends_kubectl_and_so_does_a_second_wrong_password() {
    let cases = [(&[""][..], 0), (&["\x04"], 0), (&["first", "second"], 2)];
    let caches = ["--cache=file", "--cache=none"];
    for ((answers, sent), cache) in cases.into_iter().flat_map(|it| caches.map(|c| (it, c))) {
        let user = with_stanza(User::without_password(), &[cache]);
        let mut terminal = Terminal::run(&user.home, "kubectl get pods");
        for answer in answers {
            terminal.expect("Enter the password").type_secret(answer);
        }
        assert_eq!(terminal.finish(1).matches("Enter the").count(), answers.len());
        assert_eq!(user.tap.logins(), sent);
    }
}

#[test]
fn an_unanswered_prompt_ends_and_kubectl_does_not_repeat_it() {
    let user = with_stanza(User::without_password(), &["--os-login-timeout=1"]);
    let mut terminal = Terminal::run(&user.home, "kubectl get pods");
    let screen = terminal.finish(1);
    assert!(screen.contains("nobody typed the password"), "{screen}");
    assert!(screen.contains("run: kubectl keystone login"), "{screen}");
    assert_eq!(screen.matches("Enter the").count(), 1, "{screen}");
    assert!(terminal.echoes());
    assert_eq!(user.tap.logins(), 0);
}

#[test]
fn a_context_keeps_its_identity_and_its_hint_mends_it_whichever_openrc_is_sourced() {
    let mut user = User::new();
    let auth = json!({
        "auth_url": user.tap.url,
        "username": user.account.user.name,
        "user_domain_name": "Default",
        "project_id": user.account.project.id,
    });
    let clouds = json!({ "clouds": { "it's mine": { "auth": auth } } }).to_string();
    let clouds = user.home.files.write("downloads/clouds.yaml", clouds);
    let other = User::new();
    user.home.set_all(other.account.openrc(&other.tap.url));
    let user = with_stanza(
        user,
        &["--os-cloud", "it's mine", "--clouds-file", &clouds, "--cache-dir=~/tokens"],
    );

    let run = user
        .home
        .kubectl(&["auth", "whoami"])
        .failure(1, &["password from OS_PASSWORD is not used", &clouds]);
    assert_eq!((user.tap.calls().len(), other.tap.calls().len()), (0, 0));
    let mut terminal = Terminal::run(&user.home, hinted_command(&run));
    terminal.expect("Enter the password of").type_secret(&user.account.password).finish(0);
    assert_known_to_cluster(&user);
    assert_eq!((user.tap.logins(), other.tap.calls().len()), (1, 0));
}

#[test]
fn kubectls_reruns_send_a_wrong_password_once() {
    let mut user = with_stanza(User::new(), &[]);
    user.home.set("OS_PASSWORD", "wrong");
    user.home.kubectl(&["get", "pods"]).failure(1, &["OS_PASSWORD is wrong", "not sent again"]);
    assert_eq!(user.tap.logins(), 1);
}

/// The API server would trust a token that it has seen for 10 seconds, whatever its flags say.
#[track_caller]
fn assert_one_command_at_most_fails_after(change: impl FnOnce(&mut User)) {
    let mut user = with_stanza(User::new(), &[]);
    let old = user.token(&["--for-cluster"]);
    change(&mut user);
    assert_eq!(user.admin.inspect(&old), None);
    assert!(!Cluster::shared().accepts(&old));
    user.home.kubectl(&["auth", "whoami"]);
    assert_known_to_cluster(&user);
    assert_eq!(user.tap.logins(), 2);
}

#[test]
fn a_revoked_token_fails_one_command_at_most() {
    assert_one_command_at_most_fails_after(|user| user.admin.revoke(&user.token(&[])));
}

#[test]
fn a_changed_password_fails_one_command_at_most() {
    assert_one_command_at_most_fails_after(|user| {
        let path = format!("/users/{}", user.account.user.id);
        user.admin.call("PATCH", &path, json!({ "user": { "password": "changed" } }));
        user.home.set("OS_PASSWORD", "changed");
        user.account.password = "changed".to_owned();
        user.wait_until_new_tokens_are_good();
    });
}

/// Starts `kubectl proxy`, and gives a way to send a request through it that must succeed.
fn start_proxy(user: &User) -> (Process, impl Fn()) {
    let port = free_port();
    let mut command = user.home.command("kubectl");
    let mut proxy = Process::start(command.args(["proxy", &format!("--port={port}")]));
    let url = format!("http://127.0.0.1:{port}/api");
    let request = move || http_client().get(&url).send();
    proxy.wait_until_ready(|| request().is_ok());
    (proxy, move || assert_eq!(request().unwrap().status(), 200))
}

#[test]
fn a_long_running_kubectl_gets_a_new_token_in_time() {
    let user = with_stanza(User::new(), &[]);
    // A kubectl that starts after the renewal is due never holds the old token, so try again.
    for seconds in [2, 4, 8, 16, 32] {
        user.token(&["--for-cluster"]);
        let logins = user.tap.logins();
        user.home.set_renewal_in(seconds);
        let (_proxy, request) = start_proxy(&user);
        request();
        if user.tap.logins() == logins {
            return wait_until("the token is renewed", || {
                request();
                user.tap.logins() == logins + 1
            });
        }
    }
    panic!("kubectl never got the cached token");
}
