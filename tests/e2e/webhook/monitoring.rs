//! Readiness, the metrics port, and a log that nobody reads.

use std::process::Stdio;

use keystone_stack::fake_keystone::{self, token_of, validation};
use keystone_stack::{
    Answer, Fake, Keystone, Process, Run, Webhook, free_port, http_client, wait_until,
};
use rustix::process::Signal;

use super::support::{
    Moody, assert_error, assert_logged, assert_user, command, connect, start, start_fake,
};

#[test]
fn it_is_ready_for_logins_once_keystone_has_answered() {
    let keystone = Moody::start(|_| true);
    keystone.set_fault(Some(Answer::text(503, "")));
    let webhook = start(&keystone.fake.url(), &[]);
    let probe = || http_client().get(webhook.url("/readyz/login")).send().unwrap();
    wait_until("it gives the cause", || probe().text().unwrap().contains("HTTP 503"));
    assert!(probe().status() == 503 && webhook.serves("/readyz"));
    assert_logged(&webhook, "nobody can log in until Keystone answers");
    keystone.set_fault(None);
    wait_until("it is ready", || probe().status() == 200);
    assert_eq!(webhook.metric("login_ready"), 1.0);
}

#[test]
fn the_metrics_port_takes_no_review() {
    let address = format!("127.0.0.1:{}", free_port());
    let webhook = start_fake(&["--metrics-listen", &address]);
    let version = format!("build_info{{version=\"{}\"}}", env!("CARGO_PKG_VERSION"));
    assert_eq!(webhook.metric(&version), 1.0);
    let get = |path| http_client().get(format!("http://{address}{path}")).send().unwrap();
    assert!(get("/metrics").text().unwrap().contains(&version));
    wait_until("it is ready", || {
        ["/healthz", "/readyz", "/readyz/login"].iter().all(|path| get(path).status() == 200)
    });
    let review = http_client()
        .post(format!("http://{address}/webhook"))
        .json(&keystone_stack::token_review("a"));
    assert_eq!(review.send().unwrap().status(), 404);
}

#[test]
fn connections_that_never_shake_hands_make_room_for_a_probe() {
    let webhook = start_fake(&[]);
    let _silent: Vec<_> = (0..600).map(|_| connect(&webhook)).collect();
    assert!(webhook.serves("/healthz"));
    assert!(webhook.metric("connection_evictions_total") > 0.0, "they were waited for");
}

#[test]
fn a_log_that_nobody_reads_costs_lines_and_nothing_else() {
    let (port, (_unread, stderr)) = (free_port(), std::io::pipe().unwrap());
    let process =
        Process::spawn(command(port).arg("--allow-all").stdout(Stdio::null()).stderr(stderr));
    let mut webhook = Webhook::attach(process, port);
    let mut number = 0;
    while webhook.metric("log_dropped_lines_total") == 0.0 {
        number += 1;
        let user = format!("{number:07000}");
        assert_user(&webhook.review(&token_of(&user)), &user);
    }
    assert!(webhook.serves("/healthz"));
    webhook.process.signal(Signal::TERM);
    assert!(webhook.process.wait_for_exit().success());
}

#[test]
fn a_control_character_in_a_name_is_escaped_in_the_log() {
    let keystone = Fake::start(|_| Answer::json(200, &validation("a\u{9b}2J")));
    let webhook = start(&keystone.url(), &["--log-format=json"]);
    webhook.review("any");
    assert_logged(&webhook, r"a\u009b2J");
    assert!(!webhook.log().contains('\u{9b}'));
}

#[test]
fn a_403_is_given_in_keystones_own_words() {
    let keystone = Fake::start(|_| Answer::keystone_error(403, "Your network is blocked"));
    let status = start(&keystone.url(), &[]).review("any");
    assert_error(&status, "Your network is blocked");
    assert!(!status.to_string().contains("trust"));
}

#[test]
fn a_second_keystone_url_is_never_ignored_in_silence() {
    let second = Fake::start(fake_keystone::answer).url();
    let webhook = start(&Keystone::shared().url(), &["--keystone-url", &second]);
    assert_user(&webhook.review(&token_of("alice")), "alice");
    assert_logged(&webhook, "only the last counts");
    let list = format!("--keystone-url={second},{second}");
    Run::of(command(free_port()).args(["--allow-all", &list])).failure(2, &["takes one URL"]);
}
