//! The issuer's chart, and the webhook's chart as its client.

use keystone_stack::{Authority, Issuer, Keystone, Scratch, free_port};
use serde_json::json;

use super::helm::{Chart, assert_restricted, define_monitoring};
use super::node::node;
use super::{cluster, pod, read_source};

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
        "alerts": { "enabled": true, "labels": { "team": "a" } },
    });
    let spec = CHART.install("login", &values, cluster);
    assert_restricted(&spec);
    cluster
        .kubectl_line(
            "get -n=kube-system service,pdb,podmonitor,prometheusrule login-keystone-issuer",
        )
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
fn each_alert_is_the_same_in_both_charts_and_has_its_row_in_the_runbook() {
    let read = |path: &str| read_source(&format!("deploy/helm/keystone-{path}.yaml"));
    let (own, webhooks) = (read("issuer/files/alerts"), read("webhook/files/alerts"));
    for rule in own.split("      - alert:").skip(1) {
        assert!(webhooks.contains(rule), "{rule}");
    }
    let all = webhooks + &read("issuer/templates/alerts") + &read("webhook/templates/monitoring");
    let runbook = read_source("docs/operating.md");
    let (_, table) = runbook.split_once("| Alert |").unwrap();
    let rows = String::from_iter(table.lines().filter_map(|row| row.split('|').nth(1)));
    for rule in all.split("- alert: KeystoneWebhook").skip(1) {
        let name = rule.lines().next().unwrap();
        assert!(rows.contains(&format!("`{name}`")), "{name}");
    }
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
