//! Logs, metrics and stopping.

use std::net::TcpStream;

use keystone_stack::fake_keystone::{token_in, token_of};
use keystone_stack::{
    Answer, Fake, Keystone, Process, Webhook, free_port, http_client_builder, repository,
    token_review, wait_until,
};
use regex::Regex;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::support::{
    Wire, assert_user, command, connect, holding_keystone, start, start_fake, start_real,
};

#[test]
fn writes_one_audit_line_for_each_validation_as_json() {
    let admin = Keystone::shared().admin();
    let account = admin.account("audited");
    let token = admin.token(&account);
    let webhook = start_real(&["--log-format=json"]);
    for token in [&token, &token, "gAAAAABgarbage"] {
        webhook.review(token);
    }
    let log = webhook.log();
    let lines = log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let mut audit: Vec<_> = lines.filter(|line| line["target"] == "audit").collect();
    assert_eq!(audit.len(), 2);
    assert!(audit[0].as_object_mut().unwrap().remove("timestamp").is_some());
    let expected = json!({
        "level": "INFO",
        "target": "audit",
        "message": "validation",
        "outcome": "authenticated",
        "username": account.user.name,
        "user": account.user.name,
        "user_id": account.user.id,
        "user_domain_id": "default",
        "project": account.project.name,
        "project_id": account.project.id,
        "audit_id": admin.inspect(&token).unwrap()["audit_ids"][0],
        "delegated": false,
    });
    assert_eq!(audit[0], expected);
    assert_eq!((&audit[1]["outcome"], &audit[1]["reason"]), (&json!("refused"), &json!("invalid")));
}

#[test]
fn no_token_reaches_a_reply_the_metrics_or_the_most_verbose_log() {
    let admin = Keystone::shared().admin();
    let account = admin.account("discreet");
    let [good, revoked] = [(); 2].map(|()| admin.token(&account));
    admin.revoke(&revoked);
    let unscoped = admin.token_for(&account, json!("unscoped"));
    let tokens =
        [&good, &revoked, &unscoped, "abcdef.0123456789abcdef", "some-other.services.token"];
    let echo =
        Fake::start(|request| Answer::keystone_error(400, &format!("Bad {}", token_in(request))));

    for url in [Keystone::shared().url(), echo.url()] {
        let webhook = start(&url, &["-v", "99"]);
        // A repeated refusal is logged only at the most verbose level.
        let mut written: String = [tokens, tokens]
            .concat()
            .iter()
            .map(|token| webhook.post(&token_review(token)).to_string())
            .collect();
        written += &(webhook.metrics() + &webhook.log());
        assert!(written.contains("DEBUG"));
        for token in tokens {
            assert!(!written.contains(&token[token.len() - 16..]), "{written}");
        }
    }
}

#[test]
fn counts_reviews_and_keystone_calls_and_documents_each_metric() {
    let webhook = start_fake(&[]);
    for token in [&token_of("alice"), &token_of("alice"), "unknown"] {
        webhook.review(token);
    }
    for (name, value) in [
        (r#"token_reviews_total{outcome="authenticated"}"#, 2.0),
        (r#"token_reviews_total{outcome="refused"}"#, 1.0),
        ("token_review_duration_seconds_count", 3.0),
        (r#"cache_lookups_total{result="hit"}"#, 1.0),
        (r#"cache_lookups_total{result="miss"}"#, 2.0),
        ("cache_entries", 2.0),
        (r#"keystone_requests_total{call="validate",result="ok"}"#, 1.0),
        (r#"keystone_requests_total{call="validate",result="refused"}"#, 1.0),
        (r#"keystone_requests_total{call="list_groups",result="ok"}"#, 1.0),
        ("keystone_request_duration_seconds_count", 3.0),
    ] {
        assert_eq!(webhook.metric(name), value, "{name}");
    }
    let pages = std::fs::read_dir(repository().join("docs")).unwrap();
    let manual: String =
        pages.flat_map(|page| std::fs::read_to_string(page.unwrap().path())).collect();
    let metrics = webhook.metrics();
    assert!(metrics.contains("# TYPE keystone_webhook_"));
    assert!(!metrics.contains("alice"));
    for line in metrics.lines().filter_map(|line| line.strip_prefix("# TYPE keystone_webhook_")) {
        let name = line.split(' ').next().unwrap();
        let in_code = Regex::new(&format!(r"`(keystone_webhook_)?{name}(_total)?\b")).unwrap();
        assert!(in_code.is_match(&manual), "the docs lack {line}");
    }
}

#[test]
fn sigterm_finishes_the_reviews_in_progress_and_exits_0() {
    let (keystone, release) = holding_keystone(|_| true);
    let mut webhook = start(&keystone.url(), &[]);
    let _idle = (connect(&webhook), Wire::open(&webhook));
    let over_http_1 = Wire::reviewing(&webhook, &token_of("alice"));
    let client = http_client_builder().build().unwrap();
    let request = client.post(webhook.url("/webhook")).json(&token_review(&token_of("bob")));
    let over_http_2 = std::thread::spawn(|| request.send().unwrap().json::<Value>().unwrap());
    wait_until("Keystone has both", || keystone.requests() == 2);

    webhook.process.signal(Signal::TERM);
    wait_until("it no longer listens", || TcpStream::connect(("127.0.0.1", webhook.port)).is_err());
    drop(release);
    assert!(over_http_1.rest().contains(r#""username":"alice""#));
    assert_user(&over_http_2.join().unwrap()["status"], "bob");
    assert_eq!(webhook.process.wait_for_exit().code(), Some(0));
}

#[test]
fn goes_on_serving_when_nobody_reads_its_log() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let port = free_port();
    let process = Process::spawn(command(port).arg("--allow-all").stderr(writer));
    let webhook = Webhook::attach(process, port);
    assert_user(&webhook.review(&token_of("alice")), "alice");
}
