//! Rotating and withdrawing signing keys, and a folder that breaks.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;

use chrono::Utc;
use keystone_stack::{Authority, Fake, Issuer, Keystone, Scratch, Webhook, jwt_parts, wait_until};
use serde_json::json;

use super::{KeyCopy, PATIENT, keystone_token, shared, start, trusting, user_of, with_header};
use crate::ship::blocks;

pub fn wait_for_keys(issuer: &Issuer, count: usize) {
    wait_until("the keys are loaded", || issuer.server.metric("signing_keys") == count as f64);
}

fn period_of(token: &str) -> u64 {
    let [header, _] = jwt_parts(token);
    let (_, period) = header["kid"].as_str().unwrap().split_once('.').unwrap();
    period.parse().unwrap()
}

/// It makes a verifier fetch the keys.
pub fn with_unknown_key(token: &str) -> String {
    with_header(token, &json!({ "alg": "ES256", "kid": "unknown" }))
}

pub fn webhook_of(issuer: &Issuer, audience: &str) -> Webhook {
    let flags = [issuer.webhook_flags(audience), vec!["--allow-all".into()]];
    let webhook = Webhook::start(&Keystone::shared().url(), &flags.concat());
    wait_until("it has the keys", || webhook.serves("/readyz/login"));
    webhook
}

/// Two replicas with a folder each, behind a balancer that takes them in turn.
fn replicas(keystone: &Keystone) -> [Issuer; 2] {
    let (origins, turn) = (Arc::new(OnceLock::<[String; 2]>::new()), AtomicUsize::new(0));
    let behind = Arc::clone(&origins);
    let balancer =
        Fake::start_tls("127.0.0.1:0", &Authority::shared().issue("balancer"), move |request| {
            request.relay(&behind.wait()[turn.fetch_add(1, Ordering::SeqCst) % 2])
        });
    let folders = [(); 2].map(|()| Scratch::new("keys"));
    let first = Issuer::new_key(&folders[0]);
    folders[1].write(&first, folders[0].read(&first));
    let flags = [PATIENT[0], PATIENT[1], "--token-ttl=5s"];
    let replicas =
        folders.map(|keys| Issuer::replica(&balancer.origin(), keys, &keystone.url(), &flags));
    origins.set(replicas.each_ref().map(|it| it.server.url(""))).unwrap();
    replicas
}

/// Adds a key to both, which have `count` keys after it.
fn add_key(replicas: &[Issuer; 2], count: usize) -> KeyCopy {
    let key = KeyCopy::of(&replicas[0].keys, Issuer::new_key(&replicas[0].keys));
    replicas[1].keys.write(&key.file, &key.text);
    replicas.iter().for_each(|it| wait_for_keys(it, count));
    key
}

#[test]
#[ignore = "waits for key ids to change; .ci/slow runs it"]
fn slow_two_replicas_come_through_a_rotation_and_a_withdrawal_under_load() {
    let keystone = Keystone::shared();
    let (replicas, token) = (&replicas(keystone), &keystone_token(keystone));
    let cluster = &trusting(&replicas[0], keystone, &["--allow-all"]);
    let audience = &Issuer::audience(&cluster.url());
    let webhook = webhook_of(&replicas[0], audience);
    let fresh = || replicas[0].exchange(token, audience);
    let first = KeyCopy::of(&replicas[0].keys, KeyCopy::file_of(&fresh()));

    // The last token of each replica that the API server took, and the keys that may be refused.
    let (taken, ended) = (Mutex::new([fresh(), fresh()]), Mutex::new(Vec::new()));
    let wait_for = |what, numbers: &[usize], holds: &dyn Fn(&str) -> bool| {
        wait_until(what, || numbers.iter().all(|it| holds(&taken.lock().unwrap()[*it])));
    };
    let operator = || {
        let second = add_key(replicas, 2);
        // Its time comes at one replica first, as with clocks that differ.
        for (number, replica) in replicas.iter().enumerate() {
            let (_, pem) = second.text.split_once('\n').unwrap();
            let due = format!("Signs-From: {}\n{pem}", Utc::now().to_rfc3339());
            replica.keys.write(&second.file, due);
            wait_for("the second key signs", &[number], &|it| second.signed(it));
        }

        // The worst case: the API server fetches all three just before two of them go.
        let third = add_key(replicas, 3);
        assert!(!cluster.accepts(&with_unknown_key(&fresh())));
        let is_trusted = |key: &KeyCopy| cluster.accepts(&key.sign(&fresh(), json!({})));
        assert_eq!([&first, &second].map(is_trusted), [true; 2]);
        for key in [&first, &second] {
            ended.lock().unwrap().push(key.file.clone());
            for replica in replicas {
                fs::remove_file(replica.keys.path(&key.file)).unwrap();
            }
        }
        replicas.iter().for_each(|it| wait_for_keys(it, 1));

        let due = period_of(&fresh()) + 2;
        wait_for("two periods have begun", &[0, 1], &|it| period_of(it) >= due);
        let trusted = [&first, &second, &third].map(is_trusted);
        assert_eq!(trusted, [false, false, true]);
    };
    thread::scope(|scope| {
        let operator = Arc::new(scope.spawn(operator));
        for (number, replica) in replicas.iter().enumerate() {
            let (operator, webhook, taken, ended) = (operator.clone(), &webhook, &taken, &ended);
            scope.spawn(move || {
                while !operator.is_finished() {
                    let new = replica.exchange(token, audience);
                    let (is_taken, review) = (cluster.accepts(&new), webhook.review(&new));
                    let may_be_refused = ended.lock().unwrap().contains(&KeyCopy::file_of(&new))
                        || jwt_parts(&new)[1]["exp"].as_i64() <= Some(Utc::now().timestamp());
                    let is_refused = !is_taken || review == json!({ "authenticated": false });
                    assert!(may_be_refused || !is_refused, "{:?}", jwt_parts(&new));
                    if is_taken {
                        taken.lock().unwrap()[number] = new;
                    }
                }
            });
        }
    });
}

#[test]
fn the_manuals_step_ends_a_withdrawn_key_at_once() {
    let (issuer, cluster) = shared();
    let (_, home) = user_of(issuer, &cluster.url());
    let audience = Issuer::audience(&cluster.url());
    let sample = issuer.exchange(&keystone_token(Keystone::shared()), &audience);
    let leaked = KeyCopy::of(&issuer.keys, Issuer::new_key(&issuer.keys));
    wait_for_keys(issuer, 2);
    assert!(cluster.accepts(&leaked.sign(&sample, json!({}))));

    fs::remove_file(issuer.keys.path(&leaked.file)).unwrap();
    wait_for_keys(issuer, 1);
    let steps = blocks("docs/operating.md", "sh");
    let step = steps.iter().find(|it| it.contains("claims=")).unwrap();
    home.shell(&step.replace("https://NODE:6443", &cluster.url()))
        .failure(1, &["You must be logged in"]);
    assert!(!cluster.accepts(&leaked.sign(&sample, json!({}))));
}

#[test]
fn the_last_key_is_withdrawn_and_replaced_beside_a_stray_file() {
    let (issuer, token) = (start(Keystone::shared(), &[]), keystone_token(Keystone::shared()));
    let (webhook, old) = (webhook_of(&issuer, "a"), issuer.exchange(&token, "a"));
    assert_eq!(webhook.review(&old)["authenticated"], true);

    issuer.keys.write("ca.pem", Authority::shared().pem());
    fs::remove_file(issuer.keys.path(&KeyCopy::file_of(&old))).unwrap();
    wait_for_keys(&issuer, 0);
    let (status, reply) = issuer.post(Issuer::form(&token, "a"));
    assert_eq!(
        (status, &reply["error_description"], issuer.get("/keys")),
        (503, &json!("the issuer has no signing key"), json!({ "keys": [] }))
    );
    assert!(issuer.server.serves("/readyz/login"), "it must be asked for its keys");
    webhook.review(&with_unknown_key(&old));
    assert_eq!(webhook.review(&old)["authenticated"], false);

    let file = Issuer::new_key(&issuer.keys);
    let mode = fs::metadata(issuer.keys.path(&file)).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    wait_for_keys(&issuer, 1);
    let new = issuer.exchange(&token, "a");
    assert_eq!(KeyCopy::file_of(&new), file);
    let review = webhook.review(&new);
    assert!(review["authenticated"] == true || review["error"].is_string(), "{review}");
}

#[test]
fn a_broken_key_file_is_reported_without_its_text() {
    let (issuer, token) =
        (start(Keystone::shared(), &["-v=9"]), keystone_token(Keystone::shared()));
    let key = KeyCopy::of(&issuer.keys, KeyCopy::file_of(&issuer.exchange(&token, "a")));
    let is_failing = || issuer.server.metric("signing_keys_reload_failing") == 1.0;
    issuer.keys.write(&key.file, &key.text[..key.text.len() - 60]);
    wait_until("the fault is seen", is_failing);
    assert!(key.signed(&issuer.exchange(&token, "a")));
    let log = issuer.server.log();
    assert!(log.contains(&key.file) && !log.contains(key.text.lines().nth(3).unwrap()), "{log}");
    issuer.keys.write(&key.file, &key.text);
    wait_until("it is mended", || !is_failing());
}

#[test]
#[ignore = "waits for up to two minutes; .ci/slow runs it"]
fn slow_a_wiped_key_ends_at_the_issuer_and_then_at_a_webhook_with_no_step() {
    let issuer = start(Keystone::shared(), &[]);
    let old = issuer.exchange(&keystone_token(Keystone::shared()), "a");
    let webhook = webhook_of(&issuer, "a");
    issuer.keys.write(&KeyCopy::file_of(&old), "");
    assert_eq!(webhook.review(&old)["authenticated"], true);
    wait_for_keys(&issuer, 0);
    wait_until("the webhook refuses the key", || {
        webhook.review(&old) == json!({ "authenticated": false })
    });
}
