use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, chown};
use std::process::Stdio;

use chrono::{DateTime, TimeDelta, Utc};
use keystone_stack::{Answer, Fake, Run, Running};
use serde_json::json;

use super::{User, credential, text};

#[test]
fn kubectl_is_told_when_to_come_back_and_the_files_are_private() {
    let mut user = User::new();
    let reply = user.exec(&[]).success();
    assert_eq!(reply.stderr, "");
    let reply = reply.json();
    assert_eq!(
        (&reply["kind"], &reply["apiVersion"]),
        (&json!("ExecCredential"), &json!("client.authentication.k8s.io/v1"))
    );
    let token = text(&reply["status"]["token"]);
    let time = |value| text(value).parse::<DateTime<Utc>>().unwrap();
    let body = user.admin.inspect(&token).unwrap();
    let margin = time(&body["expires_at"]) - time(&reply["status"]["expirationTimestamp"]);
    assert!((TimeDelta::seconds(290)..TimeDelta::seconds(310)).contains(&margin), "{margin}");

    user.home.unset("OS_PASSWORD");
    assert_ne!(user.token(&[]), token);
    assert_eq!(user.home.cache_files(".json").len(), 2);
    for file in user.home.cache_files("") {
        assert_eq!(file.metadata().unwrap().mode() & 0o777, 0o600);
        assert!(
            !String::from_utf8_lossy(&fs::read(file).unwrap()).contains(&user.account.password)
        );
    }
}

#[test]
fn answers_an_old_kubectl_in_v1beta1() {
    let reply = User::new().home.plugin(&[]).success().json();
    assert_eq!(reply["apiVersion"], "client.authentication.k8s.io/v1beta1");
}

#[test]
fn parallel_callers_share_one_login() {
    let user = User::new();
    let start = |_| Running::start(user.home.command("kubectl-keystone").stdin(Stdio::null()));
    let callers: Vec<_> = (0..16).map(start).collect();
    // Whoever waits too long for the lock confines the login token for itself.
    let tokens = BTreeSet::from_iter(callers.into_iter().map(|it| credential(it.finish())));
    tokens.iter().for_each(|token| user.assert_owns(token));
    assert_eq!(user.tap.logins(), 1);
}

#[test]
fn logins_that_differ_in_user_project_or_token_share_nothing() {
    let user = User::new();
    let project = user.another_project();
    let bob = user.admin.account_in(
        &keystone_stack::unique("bob"),
        &user.account.project,
        &user.account.domain,
    );
    user.assert_owns(&user.token(&[]));
    assert_eq!(user.identity(&user.token(&["--os-project-id", &project.id])).1, project.id);
    let as_bob = user.token(&["--os-username", &bob.user.name, "--os-password", &bob.password]);
    assert_eq!(user.identity(&as_bob).0, bob.user.id);
    for supplied in [user.admin.token(&bob), user.admin.token(&user.account)] {
        assert_eq!(user.token(&["--os-token", &supplied]), supplied);
    }
}

#[test]
fn a_parent_that_asks_again_gets_a_revoked_token_replaced() {
    let user = User::new();
    let first = credential(user.exec(&[]));
    user.admin.revoke(&first);
    let second = credential(user.exec(&[]));
    user.assert_owns(&second);
    assert_eq!(credential(user.exec(&[])), second);
    assert_eq!(user.tap.logins(), 1, "the login token was still good");
    user.admin.revoke(&user.token(&[]));
    user.home.shell("kubectl-keystone >/dev/null; kubectl-keystone; exit").success();
    assert_eq!(user.tap.logins(), 2);
}

/// A Keystone whose clock is years behind, and which answers only logins.
fn keystone_of_the_past(to_validation: Answer) -> Fake {
    let domain = json!({ "id": "default", "name": "Default" });
    let owned = json!({ "id": "id", "name": "name", "domain": domain });
    let body = json!({ "token": { "user": owned, "project": owned, "expires_at": "2001-01-01T01:00:00Z" } });
    Fake::start(move |request| match request.method.as_str() {
        "POST" => Answer::json(201, &body)
            .with_header("X-Subject-Token", &keystone_stack::unique("token"))
            .with_header("Date", "Mon, 01 Jan 2001 00:00:00 GMT"),
        _ => to_validation.clone(),
    })
}

#[test]
fn neither_a_wrong_clock_nor_a_failed_check_evicts_a_token() {
    for answer in [Answer::Silence, Answer::text(404, "<html>proxy</html>"), Answer::text(500, "")]
    {
        let (mut user, keystone) = (User::new(), keystone_of_the_past(answer));
        user.home.set("OS_AUTH_URL", keystone.url()).set("KUBECTL_KEYSTONE_UNCONFINED", "1");
        assert_eq!(credential(user.exec(&[])), credential(user.exec(&[])));
        assert_eq!(keystone.requests(), 2, "a login and a check");
    }
}

#[test]
fn a_token_is_renewed_before_its_end_and_used_up_if_it_cannot_be() {
    let mut user = User::new();
    let sent = |user: &User| credential(user.home.shell("kubectl-keystone; exit"));
    let first = sent(&user);
    user.home.set_renewal_in(-1);
    let second = sent(&user);
    assert_ne!(first, second);

    user.home.set_renewal_in(-1);
    user.home.unset("OS_PASSWORD");
    let run = user.exec(&[]).failure(0, &["was not renewed", "keystone login"]);
    assert!(
        text(&run.json()["status"]["expirationTimestamp"]).parse::<DateTime<Utc>>().unwrap()
            > Utc::now()
    );
    assert_eq!(credential(run), second);
    user.admin.revoke(&user.token(&[]));
    user.exec(&[]).failure(2, &["error: OS_PASSWORD"]);
    user.home.set_renewal_in(-301);
    user.exec(&[]).failure(2, &["OS_PASSWORD"]);
}

#[test]
fn a_damaged_entry_is_replaced() {
    let user = User::new();
    user.token(&[]);
    let entry = &user.home.cache_files(".json")[0];
    let whole = fs::read(entry).unwrap();
    for (index, damaged) in
        [&whole[..whole.len() / 2], b"", b"\0\xff", br#"{"version":99}"#].into_iter().enumerate()
    {
        fs::write(entry, damaged).unwrap();
        assert_eq!(user.token(&[]), user.token(&[]));
        assert_eq!(user.tap.logins(), index + 2);
    }
    fs::remove_file(entry).unwrap();
    Run::of(user.home.command("mkfifo").arg(entry)).success();
    user.assert_owns(&user.token(&[]));
}

#[test]
fn logs_in_though_nothing_can_be_cached() {
    let mut user = User::new();
    // No file may grow, as on a full disk. The pipe carries the output past that limit.
    let full = "(trap '' XFSZ; ulimit -f 0; kubectl-keystone token 2>&1) | cat";
    let output = Run::of(user.home.command("sh").args(["-c", full])).success().stdout;
    let (warning, token) = output.trim_end().split_once('\n').unwrap();
    assert!(warning.contains("the token is not cached"), "{warning}");
    user.assert_owns(token);
    assert_eq!((user.home.cache_files(".json").len(), user.home.cache_files(".tmp").len()), (0, 0));

    // Even root cannot write below a file.
    let blocked = user.home.files.write("blocked", "") + "/cache";
    user.assert_owns(&credential(
        user.exec(&["--cache-dir", &blocked]).failure(0, &["not cached"]),
    ));
    user.home.unset("HOME");
    user.assert_owns(&credential(user.exec(&[]).failure(0, &["no home folder", "--cache-dir"])));
}

#[test]
fn writes_nothing_in_another_users_folder() {
    let user = User::new();
    // Root can give a folder away; for anyone else, the root folder is another's.
    let theirs = match chown(user.home.files.root(), Some(12345), None) {
        Ok(()) => user.home.files.path(".cache/kubectl-keystone"),
        Err(_) => "/".to_owned(),
    };
    user.exec(&["--cache-dir", &theirs]).failure(0, &["belongs to another user"]);
    assert_eq!(fs::read_dir(user.home.files.root()).unwrap().count(), 0);
}

#[test]
fn cache_none_keeps_nothing() {
    let user = User::new();
    assert_ne!(user.token(&["--cache=none"]), user.token(&["--cache=none"]));
    assert_eq!(fs::read_dir(user.home.files.root()).unwrap().count(), 0);
}
