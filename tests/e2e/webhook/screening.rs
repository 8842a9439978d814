//! Tokens that Keystone must never see.

use keystone_stack::{Keystone, SpareCluster};

use super::support::{assert_refused, start};

#[test]
fn rejects_what_cannot_be_keystones_without_asking_it() {
    let tap = Keystone::shared().tap();
    let webhook = start(&tap.url, &[]);
    let long = ["g".repeat((64 << 10) + 1), "g".repeat(1_000_000)];
    for token in [
        "abcdef.0123456789abcdef",
        "",
        "two words",
        "gAAAA\r\nX: y",
        "gÄÄÄÄ",
        "a.b.c",
        &long[0],
        &long[1],
    ] {
        assert_refused(&webhook.review(token));
    }
    assert!(tap.calls().iter().all(|call| call.path == "/v3"));
    for (reason, count) in
        [("bootstrap", 1.0), ("alphabet", 4.0), ("foreign", 1.0), ("too_long", 2.0)]
    {
        assert_eq!(webhook.metric(&format!("screened_tokens_total{{reason=\"{reason}\"}}")), count);
    }
}

#[test]
fn rejects_service_account_tokens_that_a_later_api_server_passes_on() {
    let tap = Keystone::shared().tap();
    let webhook = start(&tap.url, &[]);
    let cluster = SpareCluster::take().asking(&webhook);
    cluster.kubectl(&["create", "serviceaccount", "app"]).success();
    let made = cluster.kubectl(&["create", "token", "app", "--audience=vault"]).success();
    let token = made.stdout.trim();

    cluster.kubectl_as(token, &["get", "--raw=/api"]).failure(1, &["You must be logged in"]);
    for _ in 0..200 {
        assert_refused(&webhook.review(token));
    }
    assert!(webhook.metric("screened_tokens_total{reason=\"foreign\"}") > 200.0);
    assert!(tap.calls().iter().all(|call| call.path == "/v3"));
}
