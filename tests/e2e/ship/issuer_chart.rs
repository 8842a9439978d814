//! The issuer's chart, and the webhook's chart as its client.

use keystone_stack::{Authority, Issuer, Keystone, Scratch, free_port};
use serde_json::json;

use super::helm::{Chart, assert_restricted, define_monitoring};
use super::node::node;
use super::{cluster, pod};

const CHART: Chart = Chart("keystone-issuer");

#[test]
fn a_restricted_pod_issues_tokens_that_the_webhooks_chart_accepts() {
    let (cluster, keystone, port) = (cluster(), Keystone::shared_tls(), free_port());
    let (keys, pair, ca) =
        (Scratch::new("keys"), Authority::shared().issue("issuer"), Authority::shared().pem());
    Issuer::new_key(&keys);
    for secret in [
        format!("generic issuer-keys --from-file={}", keys.path("")),
        format!("tls issuer-tls --cert={} --key={}", pair.cert, pair.key),
    ] {
        cluster.kubectl_line(&format!("create secret -n=kube-system {secret}")).success();
    }
    define_monitoring();
    let url = format!("https://127.0.0.1:{port}");
    let values = json!({
        "issuerUrl": url,
        "keystone": { "url": keystone.url(), "ca": ca, "publicUrls": ["https://a.test/", "https://b.test/identity/v3"] },
        "allow": { "domains": ["default"] },
        "signingKeys": { "secretName": "issuer-keys" },
        "tls": { "secretName": "issuer-tls" },
        "podMonitor": { "enabled": true, "labels": { "team": "a" } },
    });
    let spec = CHART.install("login", &values, cluster);
    assert_restricted(&spec);
    cluster
        .kubectl_line("get -n=kube-system service,pdb,podmonitor login-keystone-issuer")
        .success();
    let metrics = format!("--metrics-listen=127.0.0.1:{}", free_port());
    let issuer = Issuer { server: pod::run(&spec, port, cluster, &node(), &[&metrics]), url, keys };
    assert_eq!(
        issuer.get("/.well-known/openid-configuration")["keystone_auth_urls"],
        json!([keystone.url(), "https://a.test/v3", "https://b.test/identity/v3"])
    );

    let values = json!({
        "keystone": { "url": "" },
        "allow": { "all": true },
        "issuer": { "url": issuer.url, "ca": ca, "audiences": ["k8s:a:443:system"] },
    });
    let spec = Chart("keystone-webhook").install("verifier", &values, cluster);
    let webhook = pod::run(&spec, free_port(), cluster, &node(), &[]);
    let account = keystone.admin().account("charted");
    let token = issuer.exchange(&keystone.admin().token(&account), "k8s:a:443:system");
    assert_eq!(webhook.review(&token)["user"]["username"], account.user.name);
}

#[test]
fn each_missing_value_is_named() {
    let whole = json!({
        "issuerUrl": "https://login.test",
        "allow": { "all": true },
        "signingKeys": { "secretName": "a" },
        "tls": { "secretName": "b" },
    });
    CHART.helm(&["template"], &whole).success();
    for key in whole.as_object().unwrap().keys() {
        let mut values = whole.clone();
        values.as_object_mut().unwrap().remove(key);
        CHART.helm(&["template"], &values).failure(1, &[&format!("set {key}")]);
    }
    let values = json!({ "allow": { "all": true }, "issuer": { "url": "https://login.test" } });
    Chart("keystone-webhook").helm(&["template"], &values).failure(1, &["set issuer.audiences"]);
}
