use keystone_stack::{Answer, Cluster, Fake, Keystone, Terminal, passcode};
use serde_json::{Value, json};

use super::{User, credential, hinted_command};

/// A user whose account needs these methods.
fn user_with_rule(rule: Value) -> User {
    let user = User::new();
    user.admin.require_methods(&user.account.user, rule);
    user
}

fn mfa_user() -> User {
    user_with_rule(json!(["password", "totp"]))
}

fn methods_sent(user: &User) -> Vec<String> {
    let logins = user.tap.calls().into_iter().filter(|call| call.method == "POST");
    logins.map(|call| call.login_methods.join("+")).collect()
}

#[test]
fn one_passcode_serves_three_projects() {
    let user = mfa_user();
    let projects = [user.account.project.clone(), user.another_project(), user.another_project()];
    let runs = projects
        .each_ref()
        .map(|p| format!("kubectl-keystone token --os-project-id {0} > {0} </dev/tty &", p.id));
    let mut terminal = Terminal::run(&user.home, &format!("{} wait", runs.join(" ")));
    terminal.expect(&format!(
        "passcode of user {} (domain Default) at 127.0.0.1",
        user.account.user.name
    ));
    terminal.type_secret(&passcode());
    assert_eq!(terminal.finish(0).matches("passcode").count(), 1);
    assert_eq!(methods_sent(&user), ["password", "totp", "token", "token"]);

    let tokens =
        projects.each_ref().map(|project| user.home.files.read(&project.id).trim().to_owned());
    assert_eq!(
        tokens.each_ref().map(|token| user.identity(token).1),
        projects.map(|project| project.id)
    );
    user.exec(&["--os-project-name=nowhere"]).failure(1, &["project nowhere", "no role there"]);
    user.home.plugin(&["logout"]).success();
    assert!(tokens.iter().all(|token| user.admin.inspect(token).is_none()));
}

#[test]
fn with_no_terminal_the_hint_gets_the_passcode() {
    let user = mfa_user();
    let run = user.exec(&[]).failure(2, &["OS_PASSCODE is not set", "no terminal"]);
    let mut terminal = Terminal::run(&user.home, hinted_command(&run));
    terminal.expect("passcode of").type_secret(&passcode()).finish(0);
    user.assert_owns(&credential(user.exec(&[])));
}

#[test]
fn accepts_a_passcode_from_the_settings() {
    let mut user = mfa_user();
    user.home.set("KUBECTL_KEYSTONE_CACHE", "none");
    user.exec(&["--os-passcode=abcdef"]).failure(1, &["passcode from --os-passcode is wrong"]);
    user.home.set("OS_PASSCODE", passcode());
    let tokens = [
        user.token(&[]),
        user.token(&["--os-auth-type=v3multifactor", "--os-auth-methods=v3password,v3totp"]),
        user.token(&["--os-auth-type=v3totp"]),
    ];
    tokens.iter().for_each(|token| user.assert_owns(token));
    assert_eq!(methods_sent(&user)[2..], ["password", "totp", "password+totp", "totp", "password"]);
}

#[test]
fn accepts_a_passcode_alone_where_the_account_does() {
    let mut user = user_with_rule(json!(["totp"]));
    user.home.unset("OS_PASSWORD");
    user.assert_owns(&user.token(&["--os-auth-type=v3totp", "--os-passcode", &passcode()]));
}

#[test]
fn a_revoked_relative_is_dropped_and_the_passcode_asked_for_again() {
    let user = mfa_user();
    let other = user.another_project();
    user.admin.revoke(&user.token(&["--os-passcode", &passcode()]));
    user.exec(&["--os-project-id", &other.id]).failure(2, &["passcode"]);
    assert_eq!(user.home.plugin(&["status", "-o=json"]).json(), json!([]));
}

#[test]
fn names_a_rule_that_it_cannot_meet() {
    let user = user_with_rule(json!(["password", "mapped"]));
    user.exec(&[]).failure(1, &["Keystone wants", "mapped", "OS_TOKEN"]);
}

#[test]
fn a_wrong_passcode_and_then_the_right_one_log_in_with_one_password_prompt() {
    for method in ["v3password", "v3multifactor"] {
        let mut user = mfa_user();
        user.home.unset("OS_PASSWORD").set("OS_AUTH_TYPE", method);
        user.home.use_cluster(Cluster::shared(), "v1", &[]);
        let mut terminal = Terminal::run(&user.home, "kubectl auth whoami");
        terminal.expect("Enter the password").type_secret(&user.account.password);
        terminal.expect("Enter the passcode").type_secret("wrong");
        terminal.expect("passcode from the prompt is wrong").expect("Enter the passcode");
        let screen = terminal.type_secret(&passcode()).finish(0);
        assert!(screen.contains(&user.account.project.id), "{screen}");
        assert_eq!(screen.matches("Enter the password").count(), 1, "{screen}");
    }
}

#[test]
fn one_kubectl_asks_for_three_passcodes_or_for_two_that_go_with_the_password() {
    for (method, tries, passwords) in [("v3password", 3, 1), ("v3multifactor", 2, 2)] {
        let mut user = mfa_user();
        user.home.set("OS_AUTH_TYPE", method).use_cluster(Cluster::shared(), "v1", &[]);
        let mut terminal = Terminal::run(&user.home, "kubectl get pods");
        for turn in 0..tries {
            terminal.expect("Enter the passcode").type_secret(&format!("wrong{turn}"));
        }
        assert_eq!(terminal.finish(1).matches("Enter the").count(), tries);
        let sent = methods_sent(&user);
        assert_eq!(sent.iter().filter(|it| it.contains("password")).count(), passwords);
    }
}

#[test]
fn no_passcode_is_asked_for_again_that_would_send_a_refused_password_a_third_time() {
    let mut user = mfa_user();
    user.home.set("OS_AUTH_TYPE", "v3multifactor").set("OS_PASSWORD", "wrong");
    user.exec(&["--os-passcode=111111"]).failure(1, &["is wrong"]);
    let mut terminal = Terminal::run(&user.home, "kubectl keystone login");
    let screen = terminal.expect("Enter the passcode").type_secret("222222").finish(1);
    assert_eq!((screen.matches("Enter the").count(), user.tap.logins()), (1, 2), "{screen}");
}

#[test]
fn on_a_cloud_that_gives_no_receipt_the_hint_sends_both_factors_together() {
    let mut user = mfa_user();
    let front = Fake::start(|request| match request.relay(&Keystone::shared().origin()) {
        Answer::Reply { status: 401, .. } => Answer::keystone_error(401, "No."),
        answer => answer,
    });
    user.home.set("OS_AUTH_URL", front.url()).set("OS_PASSCODE", passcode());
    let run = user.exec(&[]).failure(1, &["wants the passcode with it", "v3multifactor"]);
    let line = format!("{}; kubectl keystone token", hinted_command(&run));
    let token = user.home.set("OS_PASSCODE", passcode()).shell(&line).success().stdout;
    user.assert_owns(token.trim());
}
