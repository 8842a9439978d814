//! `login --remember` and `login --password-stdin`.

use std::fs;

use keystone_stack::{Keyring, Keystone, Terminal};
use serde_json::json;

use super::{User, hinted_command};

fn remembering(mut user: User) -> (User, Keyring) {
    let keyring = user.start_keyring();
    user.remember_password();
    user.home.expire_tokens();
    (user, keyring)
}

#[test]
fn a_typed_password_is_kept_in_the_keyring_alone_until_logout() {
    let mut user = User::without_password();
    let keyring = user.start_keyring();
    user.home.set("KUBECTL_KEYSTONE_CACHE", "file");
    let mut terminal = Terminal::run(&user.home, "kubectl keystone login --remember");
    terminal
        .expect("password of")
        .type_secret(&user.account.password)
        .expect("is remembered")
        .finish(0);
    assert_eq!(keyring.tokens(), [user.account.password.as_str()]);
    for file in user.home.cache_files("") {
        assert!(
            !String::from_utf8_lossy(&fs::read(file).unwrap()).contains(&user.account.password)
        );
    }

    user.home.expire_tokens();
    user.assert_owns(&user.token(&[]));
    user.home.plugin(&["logout"]).failure(0, &["Forgot the remembered password", "Revoked"]);
    assert_eq!(keyring.tokens().len(), 0);
    user.exec(&[]).failure(2, &["no terminal"]);
}

#[test]
fn a_cache_hit_does_not_ask_the_keyring() {
    let (mut user, keyring) = remembering(User::new());
    user.home.set("KUBECTL_KEYSTONE_CACHE", "file");
    user.token(&[]);
    keyring.freeze();
    assert_eq!(user.home.plugin(&["token"]).success().stderr, "");
}

#[test]
fn nothing_is_kept_or_sent_without_a_keyring_and_a_refused_password_is_not_kept() {
    let mut user = User::new();
    user.home.plugin(&["login", "--remember"]).failure(1, &["needs a keyring", "password_command"]);
    let keyring = user.start_keyring();
    user.home.plugin(&["login", "--remember", "--cache=none"]).failure(2, &["needs the cache"]);
    let token = ["login", "--remember", "--os-auth-type=token", "--os-token=t"];
    user.home.plugin(&token).failure(2, &["v3token has none"]);
    assert_eq!(user.tap.calls().len(), 0);
    user.home.plugin(&["login", "--remember", "--os-password=wrong"]).failure(1, &["refused"]);
    assert_eq!((keyring.tokens().len(), user.home.cache_files(".secret").len()), (0, 0));
}

#[test]
fn it_goes_only_to_the_same_url_under_the_same_tls_settings() {
    let (user, _keyring) = remembering(User::new());
    let elsewhere = format!("--os-auth-url={}", Keystone::shared().tap().url);
    for flag in [&elsewhere, "--insecure"] {
        user.exec(&[flag]).failure(2, &["no terminal"]);
    }
    user.exec(&["--os-project-id", &user.another_project().id]).success();
}

#[test]
fn a_locked_keyring_leads_to_a_prompt() {
    let (user, keyring) = remembering(User::new());
    keyring.lock();
    let mut terminal = Terminal::run(&user.home, "kubectl-keystone token");
    terminal
        .expect("it is locked")
        .expect("Enter the password")
        .type_secret(&user.account.password)
        .finish(0);
}

#[test]
fn a_stale_one_is_sent_once_and_its_hint_replaces_it() {
    let (mut user, keyring) = remembering(User::at(Keystone::shared_strict()));
    user.pin(&[]);
    let path = format!("/users/{}", user.account.user.id);
    user.admin.call("PATCH", &path, json!({ "user": { "password": "changed" } }));
    let logins = user.tap.logins();
    let runs = [(); 4].map(|()| user.home.plugin(&["token"]).failure(1, &["the keyring"]));
    assert_eq!(user.tap.logins(), logins + 1);

    let mut terminal = Terminal::run(&user.home, hinted_command(&runs[3]));
    terminal.expect("Enter the password").type_secret("changed").finish(0);
    assert!(keyring.tokens().contains(&"changed".to_owned()));
    assert_eq!(user.tap.logins(), logins + 2);
    user.home.expire_tokens();
    user.token(&[]);
}

#[test]
fn a_password_can_be_piped_in() {
    let mut user = User::without_password();
    let _keyring = user.start_keyring();
    let pipe = |input: &str| {
        user.home.shell(&format!("{input} | kubectl keystone login --password-stdin --remember"))
    };
    pipe("true").failure(2, &["no password on its first line"]);
    pipe("yes | tr -d '\n'").failure(2, &["over 4096 bytes"]);
    pipe(r"printf '\377'").failure(2, &["UTF-8"]);
    let screen = Terminal::run(&user.home, "kubectl keystone login --password-stdin").finish(2);
    assert!(screen.contains("stdin is a terminal"), "{screen}");
    assert_eq!(user.tap.calls().len(), 0);

    user.home.files.write("password", format!("{}\r\nmore\n", user.account.password));
    pipe("cat password").success();
    user.home.expire_tokens();
    user.assert_owns(&user.token(&[]));
}
