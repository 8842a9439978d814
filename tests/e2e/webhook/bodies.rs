//! Requests that are no review.

use keystone_stack::fake_keystone::token_of;
use keystone_stack::{Webhook, http_client, token_review};
use serde_json::json;

use super::support::{Wire, assert_user, post_head, start_fake};

const MIB: usize = 1 << 20;

fn post(webhook: &Webhook, body: impl Into<Vec<u8>>) -> (u16, String) {
    let response = http_client().post(webhook.url("/webhook")).body(body.into()).send();
    let response = response.expect("the webhook answers");
    (response.status().as_u16(), response.text().expect("the reply is text"))
}

#[test]
fn rejects_a_malformed_review_with_its_cause_and_without_quoting_it() {
    let webhook = start_fake(&["-v=10"]);
    let with = |field: &str, value| {
        let mut review = token_review("SECRET");
        review[field] = value;
        review.to_string().into_bytes()
    };
    let cases = [
        (Vec::new(), "not a JSON object"),
        (b"SECRET".to_vec(), "not a JSON object"),
        (br#"["authentication.k8s.io/v1","TokenReview"]"#.to_vec(), "not a JSON object"),
        (br#"{"spec":{"token":"SECRET"#.to_vec(), "not valid JSON at line 1, column 24"),
        (b"{\"kind\":\"\xff\"}".to_vec(), "not valid JSON"),
        (b"{}".to_vec(), "a field is missing"),
        (with("spec", json!("SECRET")), "wrong type"),
        (with("spec", json!({})), "a field is missing"),
        (with("spec", json!({ "token": ["SECRET"] })), "wrong type"),
        (with("kind", json!("SECRET")), "kind must be TokenReview"),
        (with("apiVersion", json!("SECRET/v2")), "apiVersion must be authentication.k8s.io/v1 or"),
    ];
    for (body, cause) in cases {
        let (status, text) = post(&webhook, body);
        assert_eq!(status, 400, "{text}");
        assert!(text.contains(cause) && !text.contains("SECRET"), "{cause}: {text}");
    }
    assert!(!webhook.log().contains("SECRET"));
    assert_eq!(webhook.metric("rejected_requests_total{reason=\"malformed\"}"), 11.0);
}

#[test]
fn rejects_other_methods_and_paths_and_ignores_the_query() {
    let webhook = start_fake(&[]);
    let get = |path| http_client().get(webhook.url(path)).send().unwrap().status();
    assert_eq!(get("/webhook"), 405);
    assert_eq!(get("/other"), 404);
    let request = http_client().post(webhook.url("/webhook?timeout=30s"));
    assert_eq!(request.json(&token_review("t")).send().unwrap().status(), 200);
}

#[test]
fn rejects_oversized_and_deeply_nested_bodies() {
    let webhook = start_fake(&[]);
    let review = token_review(&token_of("alice")).to_string();
    let padded = review.clone() + &" ".repeat(MIB - review.len());
    assert_eq!(post(&webhook, padded).0, 200);
    let nested =
        format!(r#"{{"x":{}{},{}"#, "[".repeat(400_000), "]".repeat(400_000), &review[1..]);
    assert_eq!(post(&webhook, nested), (400, "the body nests deeper than 32 levels\n".into()));

    let mut announced = Wire::open(&webhook);
    announced.send(post_head(MIB + 1));
    assert!(announced.rest().starts_with("HTTP/1.1 413"));

    assert!(Wire::open(&webhook).cuts_off_an_endless_body());
    assert_user(&webhook.review(&token_of("alice")), "alice");
}

#[test]
fn rejects_oversized_headers() {
    let webhook = start_fake(&[]);
    let mut wire = Wire::open(&webhook);
    wire.send(format!("GET /healthz HTTP/1.1\r\nHost: w\r\nX: {}", "x".repeat(16 * 1024)));
    assert!(wire.rest().starts_with("HTTP/1.1 431"));
}
