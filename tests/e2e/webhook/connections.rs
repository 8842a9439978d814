//! Clients that are slow, idle or too many.

use std::thread;

use keystone_stack::fake_keystone::token_of;
use keystone_stack::{http_client_builder, token_review, wait_until};
use reqwest::Version;

use super::support::{Wire, assert_user, connect, post_head, read_until_closed, start_fake};

#[test]
fn speaks_http_1_and_http_2_over_tls_12_and_13() {
    let webhook = start_fake(&[]);
    let tls_12 = http_client_builder().tls_version_max(reqwest::tls::Version::TLS_1_2);
    for (client, version) in [
        (http_client_builder().http1_only(), Version::HTTP_11),
        (http_client_builder(), Version::HTTP_2),
        (tls_12, Version::HTTP_2),
    ] {
        let request = client.build().unwrap().post(webhook.url("/webhook"));
        let response = request.json(&token_review(&token_of("alice"))).send().unwrap();
        assert_eq!(response.version(), version);
        assert_eq!(response.headers()["content-type"], "application/json");
        assert_user(&response.json::<serde_json::Value>().unwrap()["status"], "alice");
    }
}

#[test]
fn cuts_off_a_client_that_stalls_or_trickles_at_any_stage() {
    let webhook = start_fake(&[]);
    let trickle = |start: &str| {
        let mut wire = Wire::open(&webhook);
        wire.send(start);
        wait_until("the trickle is cut off", || !wire.send("x"));
    };
    thread::scope(|scope| {
        scope.spawn(|| trickle("POST /webhook HTTP/1.1\r\nX: "));
        scope.spawn(|| trickle(&post_head(100_000)));

        let (mut no_handshake, no_request) = (connect(&webhook), Wire::open(&webhook));
        let mut half_a_body = Wire::open(&webhook);
        half_a_body.send(post_head(100) + "{");
        assert_user(&webhook.review(&token_of("alice")), "alice");
        assert_eq!(read_until_closed(&mut no_handshake), "");
        assert_eq!(no_request.rest(), "");
        assert!(half_a_body.rest().starts_with("HTTP/1.1 408"));
    });
}

#[test]
fn idle_clients_cannot_hold_every_connection() {
    const LIMIT: usize = 512;
    let webhook = start_fake(&[]);
    let before = webhook.process.descriptors();
    let mut idle = Vec::new();
    for _ in 0..LIMIT + 20 {
        let mut wire = Wire::open(&webhook);
        wire.send("GET /healthz HTTP/1.1\r\nHost: w\r\n\r\n");
        idle.push(wire);
    }
    // One more descriptor is open while the TLS files are being read.
    assert!(webhook.process.descriptors() <= before + LIMIT + 1);
    assert_user(&webhook.review(&token_of("alice")), "alice");
}
