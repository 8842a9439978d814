//! A Keystone that is down, broken or silent gives `status.error`, and never a cached verdict.

use std::sync::atomic::{AtomicUsize, Ordering};

use keystone_stack::fake_keystone::{self, token_of, validation};
use keystone_stack::{Answer, Authority, Fake, Keystone, KeystoneOptions, unique, wait_until};
use serde_json::json;

use super::support::{
    Moody, Wire, assert_error, assert_logged, assert_refused, assert_user, start,
};

/// Each fault with what the error says of it.
fn faults() -> Vec<(Answer, &'static str)> {
    let redirect = Answer::text(302, "").with_header("Location", "/elsewhere");
    vec![
        (Answer::keystone_error(500, "An unexpected error"), "HTTP 500"),
        (Answer::text(502, "<h1>Bad Gateway</h1>"), "HTTP 502"),
        (Answer::text(503, "").with_header("Retry-After", "60"), "HTTP 503"),
        (Answer::text(429, "slow down"), "HTTP 429"),
        (Answer::text(404, "<h1>Not Found</h1>"), "HTTP 404"),
        (Answer::text(401, "<h1>Proxy login</h1>"), "HTTP 401"),
        (Answer::keystone_error(403, "Not authorized"), "HTTP 403"),
        (Answer::text(200, "<h1>Welcome</h1>"), "does not answer like Keystone"),
        (Answer::json(200, &json!({ "token": {} })), "does not answer like Keystone"),
        (Answer::text(200, vec![b' '; 5 << 20]), "larger than the limit"),
        (redirect, "no redirect is followed"),
        (Answer::half(), "broke before its reply was complete"),
        (Answer::Raw(Vec::new()), "broke before its reply was complete"),
    ]
}

fn each_fault_is_an_error_until_recovery(keystone: &Moody, faults: Vec<(Answer, &str)>) {
    let webhook = start(&keystone.fake.url(), &[]);
    for (fault, cause) in faults {
        let user = unique("user");
        keystone.set_fault(Some(fault));
        assert_error(&webhook.review(&token_of(&user)), cause);
        keystone.set_fault(None);
        assert_user(&webhook.review(&token_of(&user)), &user);
    }
}

#[test]
fn a_failed_validation_is_an_error_until_recovery() {
    each_fault_is_an_error_until_recovery(&Moody::start(|_| true), faults());
}

#[test]
fn a_failed_group_listing_is_an_error_until_recovery() {
    let mut faults = faults();
    faults.push((Answer::keystone_error(404, "Could not find user"), "list the user's groups"));
    let keystone = Moody::start(|request| request.target.ends_with("/groups"));
    each_fault_is_an_error_until_recovery(&keystone, faults);
}

#[test]
fn a_connection_that_closes_as_it_is_used_fails_no_review() {
    let requests = AtomicUsize::new(0);
    let keystone = Fake::start(move |request| {
        match !request.is_for_version() && requests.fetch_add(1, Ordering::SeqCst).is_multiple_of(2)
        {
            true => Answer::Raw(Vec::new()),
            false => fake_keystone::answer(request),
        }
    });
    assert_user(&start(&keystone.url(), &[]).review(&token_of("alice")), "alice");
    assert_eq!(keystone.requests(), 4);
}

#[test]
fn a_group_listing_that_hangs_is_sent_again() {
    let listings = AtomicUsize::new(0);
    let keystone = Fake::start(move |request| {
        let is_listing = request.target.ends_with("/groups");
        match is_listing && listings.fetch_add(1, Ordering::SeqCst).is_multiple_of(2) {
            true => Answer::Silence,
            false => fake_keystone::answer(request),
        }
    });
    let webhook = start(
        &keystone.url(),
        &["--cache-ttl=0s", "--keystone-concurrency=2", "--keystone-timeout=8s"],
    );
    for _as_new_then_as_known in 0..2 {
        assert_user(&webhook.review(&token_of("alice")), "alice");
    }
}

#[test]
fn silence_is_an_error_at_the_timeout_and_the_next_review_succeeds() {
    let keystone = Moody::start(|_| true);
    let webhook = start(&keystone.fake.url(), &["--keystone-timeout=3s"]);
    keystone.set_fault(Some(Answer::Silence));
    assert_error(&webhook.review(&token_of("alice")), "did not answer within 3s");
    keystone.set_fault(None);
    assert_user(&webhook.review(&token_of("alice")), "alice");
}

#[test]
fn after_repeated_timeouts_it_fails_at_once_and_probes_for_recovery() {
    let keystone = Moody::start(|_| true);
    let webhook = start(&keystone.fake.url(), &["--keystone-timeout=3s"]);
    assert_user(&webhook.review(&token_of("cached")), "cached");
    keystone.set_fault(Some(Answer::Silence));
    let review_many = |count| {
        let wires: Vec<_> =
            (0..count).map(|_| Wire::reviewing(&webhook, &token_of(&unique("u")))).collect();
        wires.into_iter().map(Wire::rest).collect::<Vec<_>>()
    };
    assert!(review_many(5).iter().all(|reply| reply.contains("did not answer")));
    assert_eq!(webhook.metric("keystone_silent"), 1.0);

    let before = keystone.fake.requests();
    assert!(review_many(40).iter().all(|reply| reply.contains(r#""error":"#)));
    assert!(keystone.fake.requests() - before < 20, "more than probes reached Keystone");
    assert_user(&webhook.review(&token_of("cached")), "cached");

    keystone.set_fault(None);
    wait_until("a probe succeeds", || webhook.review(&token_of("alice"))["authenticated"] == true);
    assert_user(&webhook.review(&token_of("bob")), "bob");
    assert_eq!(webhook.metric("keystone_silent"), 0.0);
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_starts_and_is_ready_while_a_real_keystone_is_down_and_trusts_only_its_ca() {
    let keystone = Keystone::start(KeystoneOptions { tls: true, ..KeystoneOptions::default() });
    let account = keystone.admin().account("patient");
    let token = keystone.admin().token(&account);
    keystone.stop();

    let webhook = start(&keystone.url(), &["--keystone-ca-file", &Authority::shared().file()]);
    assert!(webhook.serves("/readyz") && webhook.serves("/healthz"));
    assert_error(&webhook.review(&token), "cannot reach 127.0.0.1");
    keystone.restart();
    assert_user(&webhook.review(&token), &account.user.name);

    let other_ca = Authority::new("another CA").file();
    assert_error(
        &start(&keystone.url(), &["--keystone-ca-file", &other_ca]).review(&token),
        "unknown CA",
    );
}

#[test]
fn a_url_with_a_wrong_path_is_an_error_and_not_a_refusal() {
    let webhook = start(&format!("{}/wrong", Keystone::shared().origin()), &[]);
    assert_error(&webhook.review("gAAAAABany"), "does not answer like Keystone");
}

#[test]
fn rejects_a_token_that_is_bound_to_a_certificate() {
    let mut bound = validation("alice");
    bound["token"]["oauth2_credential"] = json!({ "x5t#S256": "thumbprint" });
    let keystone = Moody::start(|_| true);
    keystone.set_fault(Some(Answer::json(200, &bound)));
    let webhook = start(&keystone.fake.url(), &[]);
    assert_refused(&webhook.review(&token_of("alice")));
    assert_logged(&webhook, r#"reason="certificate_bound""#);
}
