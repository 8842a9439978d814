//! The chart's alert rules under promtool, and its queries at a Prometheus that scrapes a webhook.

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
fn each_alert_fires_on_its_fault_and_not_before() {
    let rules = chart_file("alerts.yaml");
    assert_eq!(fs::read_to_string(&rules).unwrap().matches("- alert:").count(), CASES.len());
    let test = |series: &str, values: &str, firing: Vec<Value>| {
        json!({
            "interval": "1m",
            "input_series": [
                { "series": r#"keystone_webhook_token_reviews_total{outcome="authenticated"}"#, "values": "0+100x90" },
                { "series": r#"keystone_webhook_exchanges_total{outcome="issued"}"#, "values": "0+100x90" },
                { "series": format!("keystone_webhook_{series}"), "values": values },
            ],
            "promql_expr_test": [{
                "expr": r#"count by (alertname) (ALERTS{alertstate="firing"})"#,
                "eval_time": "80m",
                "exp_samples": firing,
            }],
        })
    };
    let tests = CASES.map(|[alert, series, good, bad]| {
        let firing =
            json!({ "labels": format!("{{alertname=\"KeystoneWebhook{alert}\"}}"), "value": 1 });
        [test(series, good, vec![]), test(series, bad, vec![firing])]
    });
    let suite = json!({ "rule_files": [rules], "tests": tests.concat() });
    let suite = Scratch::new("promtool").write("tests.json", suite.to_string());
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
