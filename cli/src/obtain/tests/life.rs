//! A token's life story, by a clock that the tests move.

use std::time::Duration;

use secrecy::ExposeSecret;

use super::cloud::{Cloud, PASSWORD, at};
use crate::cache::{Entry, EntryKey};
use crate::error::{Kind, Result};
use crate::obtain::{Request, Reuse, obtain, obtain_for_issuer};

const NONE: [&str; 0] = [];
const MINUTE: i64 = 60;

impl Cloud {
    /// What the kubectl with this process id gets at this second.
    fn kubectl(&self, seconds: i64, process: u32, variables: &str) -> Result<Entry> {
        self.ask(seconds, process, variables, Request::of_kubectl())
    }

    fn ask(&self, seconds: i64, process: u32, variables: &str, request: Request) -> Result<Entry> {
        self.state().seconds = seconds;
        obtain(&self.session(process, variables), request)
    }

    /// A cloud at which alice got `token-1` at second 0, through process 1.
    fn logged_in() -> Self {
        let cloud = Self::start();
        assert_eq!(id(cloud.kubectl(0, 1, PASSWORD)), "token-1");
        assert_eq!(cloud.requests(), ["password"]);
        cloud
    }
}

#[track_caller]
fn id(entry: Result<Entry>) -> String {
    entry.unwrap().token.expose_secret().to_owned()
}

#[track_caller]
fn kind(entry: Result<Entry>) -> Kind {
    entry.unwrap_err().kind
}

#[test]
fn a_token_serves_from_the_cache_until_five_minutes_before_its_end() {
    let cloud = Cloud::logged_in();
    let cached = cloud.kubectl(55 * MINUTE - 1, 2, "").unwrap();
    assert_eq!(cached.metadata.life.renew_at, at(55 * MINUTE));
    assert_eq!(cloud.requests(), NONE);

    assert_eq!(id(cloud.kubectl(55 * MINUTE, 3, PASSWORD)), "token-2");
    assert_eq!(id(cloud.kubectl(56 * MINUTE, 4, PASSWORD)), "token-2");
    assert_eq!(cloud.requests(), ["password"]);
}

#[test]
fn a_revoked_token_is_replaced_when_the_same_kubectl_asks_again() {
    let cloud = Cloud::logged_in();
    assert_eq!(id(cloud.kubectl(1, 1, PASSWORD)), "token-1");
    assert_eq!(cloud.requests(), ["validate"]);

    cloud.state().revoked.push("token-1".to_owned());
    assert_eq!(id(cloud.kubectl(10, 1, PASSWORD)), "token-1", "just checked");
    assert_eq!(id(cloud.kubectl(10, 2, PASSWORD)), "token-1", "a first request");
    assert_eq!(cloud.requests(), NONE);

    assert_eq!(id(cloud.kubectl(11, 1, PASSWORD)), "token-2");
    assert_eq!(cloud.requests(), ["validate", "password"]);
}

#[test]
fn a_revoked_token_is_forgotten_even_if_no_new_one_can_be_had() {
    let cloud = Cloud::logged_in();
    cloud.state().revoked.push("token-1".to_owned());
    assert_eq!(kind(cloud.kubectl(1, 1, "")), Kind::NeedsPerson);
    assert_eq!(kind(cloud.kubectl(2, 2, "")), Kind::NeedsPerson);
}

#[test]
fn an_outage_does_not_count_against_a_cached_token_unless_a_check_was_asked_for() {
    let cloud = Cloud::logged_in();
    cloud.state().is_down = true;
    assert_eq!(id(cloud.kubectl(1, 1, PASSWORD)), "token-1");
    assert_eq!(cloud.requests(), ["validate"]);

    let verify = Request { reuse: Reuse::Recheck, ..Request::default() };
    assert_eq!(kind(cloud.ask(2, 2, PASSWORD, verify)), Kind::Outage);
}

#[test]
fn a_token_that_cannot_be_renewed_serves_to_its_last_second() {
    for (is_down, variables, cause) in
        [(true, PASSWORD, Kind::Outage), (false, "", Kind::NeedsPerson)]
    {
        let cloud = Cloud::logged_in();
        cloud.state().is_down = is_down;
        let old = cloud.kubectl(60 * MINUTE - 1, 2, variables).unwrap();
        assert_eq!(old.metadata.life.renew_at, at(60 * MINUTE), "kubectl keeps it to the end");
        assert_eq!(id(Ok(old)), "token-1");
        assert_eq!(kind(cloud.kubectl(60 * MINUTE, 3, variables)), cause);
    }
}

#[test]
fn a_wrong_password_is_sent_once_and_fails_only_when_the_old_token_has_ended() {
    const WRONG: &str = "OS_PASSWORD=wrong";
    let cloud = Cloud::logged_in();
    for process in [2, 3] {
        assert_eq!(id(cloud.kubectl(56 * MINUTE, process, WRONG)), "token-1");
    }
    assert_eq!(cloud.requests(), ["password"]);
    assert_eq!(kind(cloud.kubectl(60 * MINUTE, 4, WRONG)), Kind::Refused);
}

#[test]
fn an_outage_that_one_caller_has_met_spares_the_others_for_a_moment() {
    let cloud = Cloud::logged_in();
    cloud.state().is_down = true;
    for (seconds, process, requests) in [(0, 2, 1), (29, 3, 0), (30, 4, 1)] {
        assert_eq!(id(cloud.kubectl(56 * MINUTE + seconds, process, PASSWORD)), "token-1");
        assert_eq!(cloud.requests().len(), requests, "at {seconds}");
    }

    let other_user = &format!("{PASSWORD} OS_USERNAME=bob");
    assert_eq!(kind(cloud.kubectl(56 * MINUTE + 30, 8, other_user)), Kind::Outage);
    assert_eq!(cloud.requests(), ["password"], "with no token, it finds out for itself");
    cloud.state().is_down = false;
    assert_eq!(kind(cloud.kubectl(56 * MINUTE + 39, 5, other_user)), Kind::NotRetried);
    assert_eq!(cloud.requests(), NONE);
    assert_eq!(id(cloud.ask(56 * MINUTE + 39, 6, other_user, Request::of_login())), "token-2");
    assert_eq!(id(cloud.kubectl(56 * MINUTE + 39, 7, PASSWORD)), "token-3");
}

#[test]
fn a_live_token_serves_at_once_while_another_process_logs_in() {
    let cloud = Cloud::logged_in();
    let other = cloud.session(9, PASSWORD);
    let _lock = other.cache.lock(&EntryKey::of(&other.login).account, Duration::ZERO).unwrap();
    let old = cloud.kubectl(56 * MINUTE, 2, PASSWORD).unwrap();
    assert_eq!(old.metadata.life.renew_at, at(56 * MINUTE + 30));
    assert_eq!(id(Ok(old)), "token-1");
    assert_eq!(cloud.requests(), NONE);

    let impatient = &format!("{PASSWORD} OS_TIMEOUT=0.001");
    assert_eq!(kind(cloud.kubectl(60 * MINUTE, 3, impatient)), Kind::Other);
}

#[test]
fn a_cached_login_token_serves_a_cluster_while_another_process_logs_in() {
    let cloud = Cloud::logged_in();
    let session = cloud.session(2, "KUBECTL_KEYSTONE_UNCONFINED=1");
    let _lock = session.cache.lock(&EntryKey::of(&session.login).account, Duration::ZERO).unwrap();
    assert_eq!(id(obtain_for_issuer(&session, Request::of_kubectl())), "token-1");
}

#[test]
fn a_wrong_password_is_sent_once_however_its_user_is_spelled() {
    let cloud = Cloud::start();
    for (spelling, is_sent) in [
        ("OS_USER_DOMAIN_NAME=Default", true),
        ("OS_USER_DOMAIN_ID=default", false),
        ("OS_USER_DOMAIN_NAME=DEFAULT OS_USERNAME=Alice", false),
        ("OS_USER_ID=u1", false),
        ("OS_USER_DOMAIN_NAME=Other", true),
        ("OS_USERNAME=bob", true),
    ] {
        let variables = format!("OS_PASSWORD=wrong {spelling}");
        assert_eq!(kind(cloud.kubectl(0, 1, &variables)), Kind::Refused);
        assert_eq!(cloud.requests().len(), usize::from(is_sent), "{spelling}");
    }
}

#[test]
fn a_second_refusal_holds_a_password_back_from_every_project_and_spelling() {
    for second in ["OS_PROJECT_NAME=second", "OS_PROJECT_NAME=second OS_USER_ID=u1", ""] {
        let cloud = Cloud::start();
        for (seconds, more) in [(0, ""), (MINUTE, second), (MINUTE, "OS_PROJECT_NAME=third")] {
            let variables = format!("OS_PASSWORD=wrong {more}");
            assert_eq!(kind(cloud.kubectl(seconds, 1, &variables)), Kind::Refused);
        }
        assert_eq!(cloud.requests(), ["password"; 2], "{second}");
    }
}

#[test]
fn a_wanted_life_counts_only_where_tokens_last_that_long() {
    let wanting =
        |minutes| Request { wanted_life: Duration::from_mins(minutes), ..Request::default() };
    let cloud = Cloud::logged_in();
    assert_eq!(id(cloud.ask(45 * MINUTE, 2, PASSWORD, wanting(15))), "token-1");
    assert_eq!(id(cloud.ask(46 * MINUTE, 2, PASSWORD, wanting(90))), "token-1");
    assert_eq!(id(cloud.ask(46 * MINUTE, 2, "", wanting(15))), "token-1");
    assert_eq!(id(cloud.ask(46 * MINUTE, 2, PASSWORD, wanting(15))), "token-2");
}

#[test]
fn kubectls_retries_wait_for_a_dead_keystone_once() {
    let cloud = Cloud::start();
    cloud.state().is_down = true;
    assert_eq!(kind(cloud.kubectl(0, 1, PASSWORD)), Kind::Outage);
    cloud.state().is_down = false;
    assert_eq!(kind(cloud.kubectl(9, 1, PASSWORD)), Kind::NotRetried);
    assert_eq!(cloud.requests(), ["password"]);
    assert_eq!(id(cloud.kubectl(10, 1, PASSWORD)), "token-1");
}

#[test]
fn a_wrong_password_waits_for_its_pause_or_for_a_login_or_for_a_correction() {
    const WRONG: &str = "OS_PASSWORD=wrong";
    let cloud = Cloud::start();
    for (seconds, request, is_sent) in [
        (0, Request::of_kubectl(), true),
        (MINUTE - 1, Request::of_kubectl(), false),
        (MINUTE, Request::of_kubectl(), true),
        (3 * MINUTE - 1, Request::of_kubectl(), false),
        (3 * MINUTE - 1, Request::of_login(), true),
    ] {
        assert_eq!(kind(cloud.ask(seconds, 1, WRONG, request)), Kind::Refused);
        assert_eq!(cloud.requests().len(), usize::from(is_sent), "at {seconds}");
    }
    assert_eq!(id(cloud.kubectl(3 * MINUTE, 1, PASSWORD)), "token-1");
}

#[test]
fn another_project_needs_no_second_prompt_and_is_renewed_with_the_first() {
    const OTHER: &str = "OS_PROJECT_NAME=other";
    let cloud = Cloud::logged_in();
    let other = cloud.kubectl(50 * MINUTE, 2, OTHER).unwrap();
    assert_eq!(other.metadata.scope.to_string(), "project other (domain Default)");
    assert_eq!(other.metadata.life.renew_at, at(55 * MINUTE));
    assert_eq!(cloud.requests(), ["token"]);

    cloud.state().revoked = vec!["token-1".to_owned(), "token-2".to_owned()];
    assert_eq!(kind(cloud.kubectl(51 * MINUTE, 3, "OS_PROJECT_NAME=third")), Kind::NeedsPerson);
    assert_eq!(kind(cloud.kubectl(51 * MINUTE, 4, "")), Kind::NeedsPerson, "it was forgotten");
}

#[test]
fn a_script_gets_the_life_that_it_asks_for_or_an_error() {
    let lasting =
        |minutes| Request { min_life: Duration::from_mins(minutes), ..Request::default() };
    let cloud = Cloud::logged_in();
    assert_eq!(id(cloud.ask(30 * MINUTE, 2, PASSWORD, lasting(30))), "token-1");
    assert_eq!(id(cloud.ask(31 * MINUTE, 2, PASSWORD, lasting(30))), "token-2");
    let error = cloud.ask(31 * MINUTE, 2, PASSWORD, lasting(61)).unwrap_err();
    assert_eq!(error.message, "even a new token lasts only 1h, less than 1h 1m");
}

#[test]
fn a_login_replaces_a_good_token() {
    let cloud = Cloud::logged_in();
    assert_eq!(id(cloud.ask(1, 2, PASSWORD, Request::of_login())), "token-2");
    assert_eq!(id(cloud.kubectl(2, 3, PASSWORD)), "token-2");
}

#[test]
fn after_the_clock_is_set_back_a_token_is_checked_once_and_used() {
    let cloud = Cloud::logged_in();
    cloud.state().lead = -10;
    assert_eq!(id(cloud.kubectl(1, 2, "")), "token-1");
    let entry = cloud.kubectl(2, 3, "").unwrap();
    assert_eq!(cloud.requests(), ["validate"]);
    assert_eq!(entry.metadata.life.ends_at, at(60 * MINUTE - 11));

    cloud.state().lead = -3600;
    cloud.state().revoked.push("token-1".to_owned());
    assert_eq!(id(cloud.kubectl(3, 4, PASSWORD)), "token-2");
}
