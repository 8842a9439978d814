//! Keystone goes down while a token is cached.

use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use keystone_stack::{Answer, Cluster, Fake, Keystone, Running, wait_until};

use super::User;

const FIRST_LOGIN: usize = 4;

fn down() -> Answer {
    Answer::text(503, "down")
}

/// A user with a cached token, whose Keystone has since begun to answer with `fault`.
fn stranded(fault: impl Fn() -> Answer + Send + Sync + 'static) -> (User, Fake) {
    let (mut user, is_down) = (User::new(), Arc::new(AtomicBool::new(false)));
    let seen_down = is_down.clone();
    let front = Fake::start(move |request| match seen_down.load(Ordering::SeqCst) {
        true => fault(),
        false => request.relay(&Keystone::shared().origin()),
    });
    user.home.set("OS_AUTH_URL", front.url()).use_cluster(Cluster::shared(), "v1", &[]);
    user.token(&["--for-cluster"]);
    is_down.store(true, Ordering::SeqCst);
    (user, front)
}

#[test]
fn twelve_commands_all_work_and_one_waits_for_keystone() {
    let answer = Arc::new(OnceLock::<Answer>::new());
    let awaited = answer.clone();
    let (mut user, front) = stranded(move || awaited.wait().clone());
    user.home.set("OS_TIMEOUT", "600").set_renewal_in(-60);
    let start = |()| {
        Running::start(
            user.home.command("kubectl").args(["get", "--raw=/api"]).stdin(Stdio::null()),
        )
    };
    let first = start(());
    wait_until("it waits", || front.requests() > FIRST_LOGIN);
    for command in [(); 11].map(start) {
        command.finish().success();
    }
    answer.get_or_init(down);
    first.finish().success();
    assert_eq!(front.requests(), FIRST_LOGIN + 1);
}

#[test]
fn an_outage_is_remembered_for_other_users_of_that_keystone() {
    let (user, front) = stranded(down);
    user.home.plugin(&["token", "--os-username=b", "--os-password=b"]).failure(1, &["503"]);
    user.home
        .plugin(&["token", "--os-username=c", "--os-password=c"])
        .failure(1, &["503", "not tried again"]);
    assert_eq!(front.requests(), FIRST_LOGIN + 1);
    user.home.plugin(&["login"]).failure(1, &["503"]);
    assert_eq!(front.requests(), FIRST_LOGIN + 2);
}

#[test]
fn the_recheck_after_a_401_says_that_keystone_is_down() {
    let (user, _front) = stranded(down);
    assert_eq!(user.exec(&[]).success().stderr, "");
    let again = user.exec(&[]).failure(0, &["Keystone is down"]);
    assert_eq!(again.stderr.lines().count(), 1);
}
