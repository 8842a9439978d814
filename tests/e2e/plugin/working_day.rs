//! Each kind of login over three renewals, with nobody at a terminal.

use std::collections::BTreeSet;
use std::process::Stdio;

use keystone_stack::{Federation, Home, Running, browser, free_port, passcode_command};

use super::{User, other_methods, text};

#[track_caller]
fn assert_renews_three_times(home: &Home, name: &str) {
    let mut tokens = BTreeSet::new();
    for count in 1..=4 {
        for _ in ["new", "cached"] {
            let run = home.plugin(&["token", "--output=json"]).success();
            assert_eq!(run.stderr, "");
            assert_eq!(run.json()["user"]["name"], name);
            tokens.insert(text(&run.json()["token"]));
            assert_eq!(tokens.len(), count);
        }
        home.expire_tokens();
    }
}

#[test]
fn a_password_from_a_password_manager() {
    let user = User::new().with_password_command();
    assert_renews_three_times(&user.home, &user.account.user.name);
    assert_eq!((user.command_runs(), user.tap.logins()), (4, 4));
}

#[test]
fn a_remembered_password() {
    let mut user = User::new();
    let _keyring = user.start_keyring();
    user.remember_password();
    assert_renews_three_times(&user.home, &user.account.user.name);
}

#[test]
fn a_remembered_password_and_a_passcode_command() {
    let mut user = User::new();
    let _keyring = user.start_keyring();
    user.admin.require_methods(&user.account.user, serde_json::json!(["password", "totp"]));
    user.use_command("OS_PASSCODE_COMMAND", &passcode_command());
    user.remember_password();
    assert_renews_three_times(&user.home, &user.account.user.name);
    assert!(user.command_runs() >= 4);
}

#[test]
#[ignore = "starts openstack many times; .ci/slow runs it"]
fn slow_a_method_that_only_openstack_has() {
    let user = other_methods::with_site_method(User::new());
    assert_renews_three_times(&user.home, &user.account.user.name);
}

fn log_in_once_with_a_browser(auth_type: &str) -> Home {
    let mut home = Home::new();
    browser::install(&mut home);
    home.set_all(Federation::shared().openrc(auth_type))
        .set("OS_OPENID_SCOPE", "openid profile offline_access")
        .set("OS_REDIRECT_URI", format!("http://localhost:{}", free_port()));
    let login = Running::start(home.command("kubectl-keystone").arg("login").stdin(Stdio::null()));
    browser::log_in(&browser::printed_url(&login), &[]);
    login.finish().success();
    home
}

#[test]
fn one_login_in_a_browser() {
    let home = log_in_once_with_a_browser("v3oidcauthcode");
    assert_renews_three_times(&home, Federation::USER);
    assert_eq!(browser::tabs(&home).len(), 1);
}

#[test]
fn one_login_by_device_code() {
    assert_renews_three_times(&log_in_once_with_a_browser("v3oidcdeviceauthz"), Federation::USER);
}

#[test]
#[ignore = "starts openstack many times; .ci/slow runs it"]
fn slow_the_openstack_command_beside_kubectl() {
    let mut user = User::new().with_password_command();
    user.home.install("openstack");
    for renewals in 0..=3 {
        user.exec(&[]).success();
        let run = user.home.shell("kubectl keystone exec -- openstack token issue -f value -c id");
        user.assert_owns(run.success().stdout.trim());
        assert_eq!(user.command_runs(), renewals + 1);
        user.home.expire_tokens();
    }
    let calls = user.tap.calls();
    let by_password = calls.iter().filter(|call| call.login_methods == ["password"]);
    assert!(
        by_password.map(|call| &call.user_agent).all(|agent| agent.starts_with("kubectl-keystone"))
    );
}
