//! Many reviews at once, against a fake Keystone that is as fast or as stuck as a test needs.

use std::thread;

use keystone_stack::fake_keystone::{self, token_in, token_of};
use keystone_stack::{Answer, Fake, Webhook, http_client_builder, token_review, wait_until};
use reqwest::blocking::Client;
use serde_json::Value;

use super::support::{
    Moody, Wire, assert_error, assert_refused, assert_user, holding_keystone, start,
};

fn review_over(client: &Client, webhook: &Webhook, token: &str) -> Value {
    let sent = client.post(webhook.url("/webhook")).json(&token_review(token)).send();
    sent.and_then(|response| response.json::<Value>()).expect("the webhook answers")["status"]
        .take()
}

fn http2_client(webhook: &Webhook) -> Client {
    let client = http_client_builder().build().expect("the client can be built");
    // With its connection made, all later requests share it.
    client.get(webhook.url("/healthz")).send().expect("the webhook answers");
    client
}

#[test]
fn every_verdict_is_right_under_concurrent_mixed_tokens() {
    for ttl in ["--cache-ttl=0s", "--cache-ttl=20ms"] {
        let keystone = Fake::start(fake_keystone::answer);
        let webhook = start(&keystone.url(), &[ttl]);
        let client = http2_client(&webhook);
        let work = |worker: usize| {
            for round in 0..100 {
                let user = format!("user{}", (worker * 7 + round) % 23);
                if (worker + round).is_multiple_of(3) {
                    assert_refused(&review_over(&client, &webhook, &user));
                } else {
                    let status = review_over(&client, &webhook, &token_of(&user));
                    assert_user(&status, &user);
                    assert_eq!(status["user"]["groups"][0], format!("{user}-group"));
                }
            }
        };
        thread::scope(|scope| (0..16).for_each(|worker| _ = scope.spawn(move || work(worker))));
        assert!(keystone.connections() * 4 < keystone.requests(), "connections are not pooled");
    }
}

#[test]
fn a_flood_of_garbage_overflows_and_starves_nobody_who_is_logged_in() {
    const PLACES: usize = 3;
    const TOKEN_BYTES: usize = 7000;
    const QUEUE: usize = 1200 / (1 + TOKEN_BYTES / 4096);
    let garbage = |number: usize| format!("{:=<TOKEN_BYTES$}", format!("garbage{number}"));
    let (keystone, release) = holding_keystone(|request| token_in(request).starts_with("garbage"));
    let webhook = start(&keystone.url(), &["--keystone-concurrency=4", "--cache-ttl=0s"]);
    let alice = token_of("alice");
    assert_user(&webhook.review(&alice), "alice");
    let clients = [(); 4].map(|()| http2_client(&webhook));

    thread::scope(|scope| {
        for number in 0..PLACES + QUEUE {
            let (client, webhook) = (&clients[number % clients.len()], &webhook);
            scope.spawn(move || assert_refused(&review_over(client, webhook, &garbage(number))));
            // One that arrives counts as waiting for a moment, even if a place is free.
            wait_until("the places are taken", || {
                number >= PLACES || keystone.requests() > 2 + number
            });
        }
        wait_until("the queue is full", || {
            webhook.metric("validations_queued") == QUEUE as f64
                && keystone.requests() >= 2 + PLACES
        });
        assert_eq!(keystone.requests(), 2 + PLACES);
        assert_error(&webhook.review(&garbage(PLACES + QUEUE)), "too many tokens are waiting");
        assert_user(&webhook.review(&alice), "alice");
        drop(release);
    });
    assert_eq!(webhook.metric("shed_validations_total{reason=\"queue_full\"}"), 1.0);
}

#[test]
fn a_cached_verdict_does_not_wait_behind_keystone() {
    let (keystone, release) = holding_keystone(|request| token_in(request) == "stuck");
    let webhook = start(&keystone.url(), &["--keystone-concurrency=2"]);
    assert_user(&webhook.review(&token_of("alice")), "alice");
    let stuck = Wire::reviewing(&webhook, "stuck");
    wait_until("Keystone is busy", || keystone.requests() == 3);
    assert_user(&webhook.review(&token_of("alice")), "alice");
    drop(release);
    assert!(stuck.rest().ends_with(r#""status":{"authenticated":false}}"#));
}

#[test]
fn abandoned_reviews_leave_no_descriptors_behind() {
    let keystone = Moody::start(|_| true);
    keystone.set_fault(Some(Answer::Silence));
    let webhook = start(&keystone.fake.url(), &["--keystone-timeout=2s"]);
    let before = webhook.process.descriptors();
    let wires: Vec<_> =
        (0..100).map(|number| Wire::reviewing(&webhook, &format!("t{number}"))).collect();
    wait_until("all have arrived", || {
        webhook.metric("cache_lookups_total{result=\"miss\"}") == 100.0
    });
    assert!(webhook.process.descriptors() > before);
    drop(wires);
    wait_until("all descriptors are closed", || webhook.process.descriptors() <= before);
    wait_until("no validation is left", || {
        webhook.metric("validations_in_flight") + webhook.metric("validations_queued") == 0.0
    });
}
