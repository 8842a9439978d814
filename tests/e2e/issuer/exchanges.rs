//! `/token`, which faces the open network.

use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use keystone_stack::fake_keystone::{self, token_in, token_of};
use keystone_stack::{Answer, Fake, Issuer, Keystone, http_client, jwt_parts, unique, wait_until};
use serde_json::json;

use super::keys::webhook_of;
use super::{PATIENT, keystone_token, shared, start};

#[test]
fn a_bad_request_gets_rfc_6749s_error_and_never_reaches_keystone() {
    let keystone = Fake::start(fake_keystone::answer);
    let (issuer, token) = (Issuer::start(&keystone.url(), &PATIENT), token_of("alice"));
    let good = Issuer::form(&token, "a");
    for (form, error, cause) in [
        (String::new(), "invalid_request", "grant_type is missing"),
        ("\u{0}%ff&&=".into(), "invalid_request", "missing"),
        (good.replace("token-exchange", "jwt-bearer"), "unsupported_grant_type", "RFC 8693"),
        (good.replace("access_token", "jwt"), "invalid_request", "subject_token_type"),
        (format!("{good}&requested_token_type=saml2"), "invalid_request", "requested_token_type"),
        (format!("{good}&audience=b"), "invalid_request", "more than once"),
        (Issuer::form(&token, ""), "invalid_request", "audience is missing"),
        (Issuer::form(&token, &"a".repeat(513)), "invalid_request", "at most 512"),
        (Issuer::form(&token, "a\nb"), "invalid_request", "ASCII"),
        (Issuer::form(&"a".repeat(65537), "a"), "invalid_request", "longer than 65536"),
        (format!("{good}&more={}", "a".repeat(256 << 10)), "invalid_request", "262144"),
        (Issuer::form("not a token", "a"), "invalid_grant", "not a live token"),
    ] {
        let (status, reply) = issuer.post(form);
        assert_eq!((status, &reply["error"]), (400, &json!(error)), "{reply}");
        assert!(reply["error_description"].as_str().unwrap().contains(cause), "{reply}");
    }
    let as_json = http_client().post(issuer.server.url("/token")).json(&json!({})).send().unwrap();
    assert_eq!(as_json.status(), 400);
    assert_eq!(keystone.requests(), 0);
    assert_eq!(http_client().post(issuer.server.url("/webhook")).send().unwrap().status(), 404);
}

#[test]
fn a_keystone_outage_is_a_503_that_names_no_server() {
    let keystone = Fake::start(|_| Answer::keystone_error(500, "db.internal is down"));
    let (status, reply) = Issuer::start(&keystone.url(), &PATIENT).post(Issuer::form("any", "a"));
    assert_eq!((status, &reply["error"]), (503, &json!("temporarily_unavailable")));
    assert!(!reply.to_string().contains("internal") && !reply.to_string().contains("127.0.0.1"));
}

#[test]
fn a_token_ends_with_keystones_and_an_unscoped_one_gets_none() {
    let (keystone, admin) = (Keystone::shared(), Keystone::shared().admin());
    let (issuer, account) = (start(keystone, &["--token-ttl=1h"]), admin.account("alice"));
    let end = chrono::Utc::now() + chrono::TimeDelta::minutes(10);
    let credential = admin
        .application_credential(&account, json!({ "expires_at": end.format("%FT%T").to_string() }));
    let [_, claims] =
        jwt_parts(&issuer.exchange(&admin.application_credential_token(&credential), "a"));
    assert!(
        (end.timestamp() - 300..=end.timestamp()).contains(&claims["exp"].as_i64().unwrap()),
        "{claims}"
    );

    let (status, reply) =
        issuer.post(Issuer::form(&admin.token_for(&account, json!("unscoped")), "a"));
    assert_eq!((status, &reply["error"]), (400, &json!("invalid_request")));
}

#[test]
fn a_token_with_50_groups_of_another_domain_fits_nginxs_header_and_loses_none() {
    let admin = Keystone::shared().admin();
    let domain = admin.domain(&unique("ldap"));
    let account = admin.account_in("alice", &admin.project("team", &domain), &domain);
    let mut expected = Vec::new();
    for number in 0..50 {
        let group = admin.group(&format!("{number:-<21}"), &domain);
        admin.add_to_group(&account.user, &group);
        expected.push(json!(format!("{}/{}", domain.id, group.name)));
    }
    let (issuer, audience) =
        (start(Keystone::shared(), &[]), Issuer::audience("https://cluster.example.com:6443"));
    let token = issuer.exchange(&admin.token(&account), &audience);
    // What RS256 adds to the signature.
    let header = format!("Authorization: Bearer {token}{}\r\n", "a".repeat(256));
    println!("The header has {} bytes.", header.len());
    assert!(header.len() < 8 << 10);
    for user in [&jwt_parts(&token)[1], &webhook_of(&issuer, &audience).review(&token)["user"]] {
        let groups = user["groups"].as_array().unwrap();
        assert!(expected.iter().all(|it| groups.contains(it)), "{user}");
    }
}

#[test]
fn each_token_gets_an_audit_line_and_no_log_has_a_token() {
    let (issuer, token) =
        (start(Keystone::shared(), &["-v=9"]), keystone_token(Keystone::shared()));
    let issued = issuer.exchange(&token, "k8s:audited");
    issuer.post(Issuer::form(&issued, "a"));
    issuer.post(format!("{token}={token}&{}", Issuer::form(&token, &token.repeat(3))));
    let log = issuer.server.log() + &issuer.server.metrics();
    let line = log.lines().find(|line| line.contains("audit: exchange")).unwrap();
    assert!(
        line.contains("k8s:audited")
            && line.contains(jwt_parts(&issued)[1]["jti"].as_str().unwrap())
    );
    assert!(!log.contains(&token[..40]) && !log.contains("eyJ"), "{log}");
}

#[test]
fn junk_takes_few_of_keystones_turns_and_none_from_a_known_user() {
    static IS_OVER: AtomicBool = AtomicBool::new(false);
    let keystone = Fake::start(|request| {
        if token_in(request).starts_with("junk") {
            wait_until("the test ends", || IS_OVER.load(Ordering::SeqCst));
        }
        fake_keystone::answer(request)
    });
    let issuer = &Issuer::start(
        &keystone.url(),
        &[PATIENT[0], PATIENT[1], "--cache-ttl=0s", "--keystone-concurrency=8"],
    );
    issuer.exchange(&token_of("alice"), "a");
    thread::scope(|scope| {
        for number in 0..50 {
            scope.spawn(move || {
                assert_eq!(issuer.post(Issuer::form(&format!("junk{number}"), "a")).0, 400)
            });
        }
        wait_until("the junk waits", || issuer.server.metric("validations_queued") == 46.0);
        issuer.exchange(&token_of("alice"), "a");
        IS_OVER.store(true, Ordering::SeqCst);
    });
}

#[test]
fn the_routes_are_below_the_urls_path_and_publish_no_private_key() {
    let keys = shared().0.keys.clone();
    let metrics = format!("--metrics-listen=127.0.0.1:{}", keystone_stack::free_port());
    let issuer = Issuer::replica(
        "https://login.test/k8s/",
        keys,
        &Keystone::shared().url(),
        &["--allow-all", &metrics],
    );
    let get = |path| {
        http_client()
            .get(issuer.server.url(path))
            .send()
            .unwrap()
            .json::<serde_json::Value>()
            .unwrap()
    };
    let document = get("/k8s/.well-known/openid-configuration");
    assert_eq!(
        (&document["issuer"], &document["jwks_uri"]),
        (&json!("https://login.test/k8s"), &json!("https://login.test/k8s/keys"))
    );
    let key = &get("/k8s/keys")["keys"][0];
    assert!(key["alg"] == "ES256" && key["x"].is_string() && key["d"].is_null(), "{key}");
    assert!(!issuer.server.serves("/metrics"));
}
