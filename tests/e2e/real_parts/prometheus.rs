//! The charts' alert rules under promtool, and their queries at a Prometheus that scrapes a webhook.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use keystone_stack::fake_keystone::{self, token_of};
use keystone_stack::{
    Fake, Issuer, Process, Run, Scratch, Webhook, free_port, http_client, repository, tool, unique,
    wait_until,
};
use regex::Regex;
use serde_json::{Value, json};

use crate::ship::helm::Chart;

fn chart_file(name: &str) -> String {
    repository().join("deploy/helm/keystone-webhook/files").join(name).display().to_string()
}

/// An alert, a series, its values while all is well, and its values when the alert must fire.
const CASES: [[&str; 4]; 13] = [
    ["LoginsFailing", r#"token_reviews_total{outcome="error"}"#, "0+4x90", "0+9x90"],
    ["InOutageGrace", "outage_grace_uses_total", "7x90", "0+1x90"],
    ["NotReady", "login_ready", "0 0 1x90", "0x90"],
    ["DomainSilent", "silent_domains", "0x90", "1x90"],
    ["Overloaded", r#"shed_validations_total{reason="queue_full"}"#, "3x90", "0+1x90"],
    ["ConfigNotCurrent", r#"config_state{state="broken"}"#, "0x90", "1x90"],
    ["CertificateExpiring", "certificate_expiry_timestamp_seconds", "2000000x90", "1000000x90"],
    ["CertificateBroken", "certificate_reload_failing", "0x90", "1x90"],
    ["SyncFailing", r#"syncs_total{result="refused"}"#, "2x90", "0+1x90"],
    ["LogDropped", "log_dropped_lines_total", "5x90", "0+1x90"],
    ["IssuerUnreachable", r#"issuer_key_fetches_total{result="error"}"#, "4x90", "0+30x90"],
    ["ExchangesFailing", r#"exchanges_total{outcome="error"}"#, "0+4x90", "0+9x90"],
    ["SigningKeysBroken", "signing_keys_reload_failing", "0x90", "1x90"],
];

#[test]
#[ignore = "run by .ci/real-parts"]
fn each_alert_of_the_webhooks_chart_fires_on_its_fault_and_not_before() {
    let values = json!({ "metrics": { "port": 9443 }, "serviceMonitor": { "enabled": true } });
    let rules = rules_of("keystone-webhook", "monitoring", values);
    test_rules(&rules, "Down", r#"job="a-keystone-webhook",namespace="b""#);
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn each_alert_of_the_issuers_chart_fires_on_its_fault_and_not_before() {
    let secret = json!({ "secretName": "a" });
    let values = json!({
        "issuerUrl": "https://login.test", "signingKeys": secret, "tls": secret,
        "podMonitor": { "enabled": true },
    });
    let rules = rules_of("keystone-issuer", "alerts", values);
    test_rules(&rules, "IssuerDown", r#"job="b/a-keystone-issuer""#);
}

/// The spec of the PrometheusRule of the release `a` in the namespace `b`.
fn rules_of(chart: &'static str, template: &str, mut values: Value) -> String {
    (values["allow"], values["alerts"]) = (json!({ "all": true }), json!({ "enabled": true }));
    let only = format!("--show-only=templates/{template}.yaml");
    let rendered = Chart(chart).helm(&["template", "--namespace=b", &only, "a"], &values).success();
    rendered.stdout.split_once("\nspec:\n").unwrap().1.to_owned()
}

/// `job` has the labels that the Prometheus operator gives the pods of the chart's monitor.
fn test_rules(rules: &str, down: &str, job: &str) {
    let test = |series: &[(&str, &str)], firing: Option<&str>| {
        let usual = [
            (r#"keystone_webhook_token_reviews_total{outcome="authenticated"}"#, "0+100x90"),
            (r#"keystone_webhook_exchanges_total{outcome="issued"}"#, "0+100x90"),
            (r#"up{job="other",namespace="b"}"#, "0x90"),
            (r#"up{job="other",namespace="b",instance="well"}"#, "1x90"),
        ];
        let input = usual
            .iter()
            .chain(series)
            .map(|(series, values)| json!({ "series": series, "values": values }));
        let sample = |alert| json!({ "labels": format!("{{alertname=\"KeystoneWebhook{alert}\"}}"), "value": 1 });
        json!({
            "interval": "1m",
            "input_series": Vec::from_iter(input),
            "promql_expr_test": [{
                "expr": r#"count by (alertname) (ALERTS{alertstate="firing"})"#,
                "eval_time": "80m",
                "exp_samples": Vec::from_iter(firing.map(sample)),
            }],
        })
    };
    let [first, second] = [1, 2].map(|pod| format!(r#"up{{{job},instance="{pod}"}}"#));
    let well = (&*first, "1x90");
    let mut tests = vec![
        // A restart, a pod that was replaced, one that is down, all of them gone, and none ever.
        test(&[well, (&second, "1x77 0 0 0 1x9")], None),
        test(&[well, (&second, "1x9 0 stale")], None),
        test(&[well, (&second, "1x9 0x80")], Some(down)),
        test(&[(&first, "1x9 stale")], Some(down)),
        test(&[], Some(down)),
    ];
    let mut cases = CASES.to_vec();
    cases.retain(|[alert, ..]| rules.contains(&format!("- alert: KeystoneWebhook{alert}\n")));
    assert_eq!(rules.matches("- alert:").count(), cases.len() + 1);
    for [alert, series, good, bad] in cases {
        let series = format!("keystone_webhook_{series}");
        tests.push(test(&[well, (&series, good)], None));
        tests.push(test(&[well, (&series, bad)], Some(alert)));
    }
    let files = Scratch::new("promtool");
    let suite = json!({ "rule_files": [files.write("rules.yaml", rules)], "tests": tests });
    let suite = files.write("tests.json", suite.to_string());
    Run::of(Command::new(tool("promtool")).args(["test", "rules", &suite])).success();
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn every_query_of_the_dashboard_and_every_metric_of_the_alerts_has_data() {
    let (files, keystone) = (Scratch::new("prometheus"), Fake::start(fake_keystone::answer));
    let [metrics, of_issuer, web] = [(); 3].map(|()| format!("127.0.0.1:{}", free_port()));
    let sync = files.write("sync.yaml", "role-mappings: []");
    let issuer = Issuer::start(&keystone.url(), &["--allow-all", "--metrics-listen", &of_issuer]);
    let flags = ["--allow-all", "--metrics-listen", &metrics, "--sync-config-file", &sync]
        .map(String::from);
    let webhook =
        Webhook::start(&keystone.url(), &[&flags[..], &issuer.webhook_flags("a")].concat());
    let config = json!({
        "global": { "scrape_interval": "1s" },
        "scrape_configs": [{ "job_name": "webhook", "static_configs": [{ "targets": [metrics, of_issuer] }] }],
    });
    let _prometheus = Process::start(Command::new(tool("prometheus")).args([
        format!("--config.file={}", files.write("config.json", config.to_string())),
        format!("--storage.tsdb.path={}", files.path("data")),
        format!("--web.listen-address={web}"),
    ]));

    let [dashboard, alerts] =
        ["dashboard.json", "alerts.yaml"].map(|name| fs::read_to_string(chart_file(name)).unwrap());
    let dashboard: Value = serde_json::from_str(&dashboard).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let of_panels = targets.map(|target| target["expr"].as_str().unwrap());
    let name = Regex::new(r"keystone_webhook_\w+").unwrap();
    let queries: BTreeSet<_> =
        of_panels.chain(name.find_iter(&alerts).map(|found| found.as_str())).collect();
    assert!(queries.len() > 20);
    for query in queries {
        let query = query.replace("$job", "webhook").replace("$__rate_interval", "1m");
        wait_until(&format!("{query} has a number"), || {
            webhook.review(&token_of(&unique("user")));
            let request =
                http_client().get(format!("http://{web}/api/v1/query")).query(&[("query", &query)]);
            let reply: Value = request.send().and_then(|reply| reply.json()).unwrap_or_default();
            reply["data"]["result"][0]["value"][1].as_str().is_some_and(|value| value != "NaN")
        });
    }
}
