use std::process::Stdio;
use std::sync::{Arc, Mutex};

use keystone_stack::{Answer, Fake, Keystone, Running, unique};
use serde_json::json;

use super::{User, credential};

fn with_wrong_password() -> User {
    let mut user = User::at(Keystone::shared_strict());
    user.home.set("OS_PASSWORD", "wrong");
    user
}

#[track_caller]
fn assert_not_locked(mut user: User) {
    user.home.set("OS_PASSWORD", &user.account.password);
    user.assert_owns(&credential(user.exec(&[])));
}

#[test]
fn a_wrong_password_is_sent_once_and_a_corrected_one_at_once() {
    let user = with_wrong_password();
    let start = |_| Running::start(user.home.command("kubectl-keystone").stdin(Stdio::null()));
    for caller in (0..5).map(start).collect::<Vec<_>>() {
        caller.finish().failure(1, &["OS_PASSWORD is wrong"]);
    }
    user.exec(&[]).failure(1, &["OS_PASSWORD is wrong", "not sent again for", "keystone login"]);
    assert_eq!(user.tap.logins(), 1);
    assert_not_locked(user);
}

#[test]
fn contexts_for_many_projects_do_not_lock_the_account() {
    let user = with_wrong_password();
    for _ in 0..4 {
        user.exec(&["--os-project-id", &user.another_project().id]).failure(1, &["is wrong"]);
    }
    assert_eq!(user.tap.logins(), 2);
    assert_not_locked(user);
}

#[test]
fn new_passcodes_beside_a_wrong_password_do_not_lock_the_account() {
    let user = with_wrong_password();
    for passcode in ["111111", "111111", "222222", "333333", "444444"] {
        user.exec(&["--os-auth-type=v3multifactor", "--os-passcode", passcode])
            .failure(1, &["is wrong"]);
    }
    assert_eq!(user.tap.logins(), 2);
    assert_not_locked(user);
}

#[test]
fn wrong_projects_do_not_hold_back_the_right_one() {
    let user = User::at(Keystone::shared_strict());
    for turn in 0..2 {
        let (first, second) = (format!("first{turn}"), format!("second{turn}"));
        user.exec(&["--os-project-name", &first]).failure(1, &["is wrong", &first]);
        let run =
            user.exec(&["--os-project-name", &second]).failure(1, &[&second, "no role there"]);
        assert!(!run.stderr.contains("is wrong"), "{run:?}");
    }
    user.exec(&["--os-project-name=last"]).failure(1, &["last"]);
    assert_not_locked(user);
}

#[test]
fn logout_revokes_the_token_that_a_try_with_no_project_has_got() {
    let mut user = User::new();
    let issued = Arc::new(Mutex::new(Vec::new()));
    let seen = issued.clone();
    let front = Fake::start(move |request| {
        let answer = request.relay(&Keystone::shared().origin());
        if let Answer::Reply { status: 201, headers, .. } = &answer {
            let tokens = headers.iter().filter(|(name, _)| name == "x-subject-token");
            seen.lock().unwrap().extend(tokens.map(|(_, token)| token.clone()));
        }
        answer
    });
    user.home.set("OS_AUTH_URL", front.url());
    user.home.plugin(&["token", "--os-project-name=nowhere"]).failure(1, &["nowhere"]);
    user.token(&[]);
    user.home.plugin(&["logout"]).success();
    let issued = issued.lock().unwrap();
    assert_eq!(Vec::from_iter(issued.iter().map(|it| user.admin.inspect(it))), [None, None]);
}

#[test]
fn a_project_that_is_looked_for_in_the_wrong_domain_is_blamed_first() {
    let mut user = User::new();
    let domain = user.admin.domain(&unique("partner"));
    user.account = user.admin.account_in("bob", &user.admin.project("web", &domain), &domain);
    user.home.set_all(user.account.openrc(&user.tap.url)).unset("OS_PROJECT_DOMAIN_NAME");
    user.home.plugin(&["login"]).failure(1, &[": project web (domain default) is in another"]);
    user.home.plugin(&["login"]).failure(1, &["error: project web (domain default) is unknown"]);
    user.assert_owns(&user.token(&["--os-project-domain-id", &domain.id]));
}

#[test]
fn a_corrected_project_works_where_keystone_trades_no_token() {
    let mut user = User::new();
    let front = Fake::start(|request| match str::from_utf8(&request.body) {
        Ok(body) if body.contains(r#"["token"]"#) => Answer::keystone_error(403, "Forbidden"),
        _ => request.relay(&Keystone::shared().origin()),
    });
    user.home.set("OS_AUTH_URL", front.url());
    user.home.plugin(&["token", "--os-project-name=nowhere"]).failure(1, &["nowhere"]);
    user.assert_owns(&user.token(&[]));
    assert_eq!(front.requests(), 4);
}

/// Also shows that this Keystone does lock accounts.
#[test]
fn login_always_sends_the_secret() {
    let user = with_wrong_password();
    for _ in 0..3 {
        user.home.plugin(&["login"]).failure(1, &["is wrong"]);
    }
    user.exec(&["--os-password", &user.account.password]).failure(1, &["locked"]);
    assert_eq!(user.tap.logins(), 4);
}

#[test]
fn says_that_a_password_has_expired() {
    let user = User::at(Keystone::shared_strict());
    Keystone::shared_strict().sql(
        "UPDATE password SET expires_at_int = 1000000 \
         WHERE local_user_id = (SELECT id FROM local_user WHERE user_id = ?)",
        json!([[user.account.user.id]]),
    );
    user.exec(&[]).failure(1, &["the password of user", "has expired", "dashboard"]);
}
