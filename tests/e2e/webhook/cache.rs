//! How often Keystone is asked.

use keystone_stack::{Keystone, fake_keystone, wait_until};

use super::support::{Wire, assert_refused, assert_user, holding_keystone, start, start_real};

#[test]
fn keystone_gets_two_calls_for_a_good_token_after_one_for_its_version() {
    let keystone = Keystone::shared();
    let (tap, account) = (keystone.tap(), keystone.admin().account("regular"));
    let token = keystone.admin().token(&account);
    let webhook = start(&tap.url, &[]);
    wait_until("the probe is answered", || webhook.serves("/readyz/login"));
    for _ in 0..5 {
        assert_user(&webhook.review(&token), &account.user.name);
    }
    let paths: Vec<_> = tap.calls().into_iter().map(|call| call.path).collect();
    assert_eq!(
        paths,
        [
            "/v3".to_owned(),
            "/v3/auth/tokens".to_owned(),
            format!("/v3/users/{}/groups", account.user.id)
        ]
    );
}

#[test]
fn a_refusal_is_reused_briefly_whatever_the_ttl() {
    let tap = Keystone::shared().tap();
    let webhook = start(&tap.url, &[]);
    let mut reviews = 0;
    wait_until("Keystone is asked again", || {
        assert_refused(&webhook.review("gAAAAABgarbage"));
        reviews += 1;
        tap.validations() == 2
    });
    assert!(reviews > 2);
}

#[test]
fn a_revocation_takes_the_ttl_and_no_time_without_one() {
    let admin = Keystone::shared().admin();
    let account = admin.account("leaver");
    let token = admin.token(&account);
    let webhooks =
        ["--cache-ttl=1h", "--cache-ttl=1s", "--cache-ttl=0s"].map(|ttl| start_real(&[ttl]));
    for webhook in &webhooks {
        assert_user(&webhook.review(&token), &account.user.name);
    }
    admin.revoke(&token);

    let [long, short, off] = webhooks;
    assert_refused(&off.review(&token));
    wait_until("the TTL has passed", || short.review(&token)["authenticated"] == false);
    assert_user(&long.review(&token), &account.user.name);
}

#[test]
#[ignore = "waits for a token to end; .ci/slow runs it"]
fn slow_a_verdict_never_outlives_its_token() {
    let admin = Keystone::shared().admin();
    let account = admin.account("brief");
    let webhook = start_real(&[]);
    let end = chrono::Utc::now() + chrono::TimeDelta::seconds(30);
    let fields = serde_json::json!({ "expires_at": end.format("%FT%T").to_string() });
    let token = admin.application_credential_token(&admin.application_credential(&account, fields));

    assert_user(&webhook.review(&token), &account.user.name);
    wait_until("the token has expired", || chrono::Utc::now() > end);
    assert_refused(&webhook.review(&token));
}

#[test]
fn concurrent_reviews_share_one_validation_that_outlives_its_first_caller() {
    let (keystone, release) = holding_keystone(|_| true);
    let webhook = start(&keystone.url(), &[]);
    let token = fake_keystone::token_of("alice");
    let first = Wire::reviewing(&webhook, &token);
    wait_until("Keystone has the token", || keystone.requests() == 1);
    drop(first);
    wait_until("the first caller is gone", || webhook.metric("connections") == 1.0);

    let others: Vec<_> = (0..20).map(|_| Wire::reviewing(&webhook, &token)).collect();
    wait_until("all are waiting", || {
        webhook.metric("cache_lookups_total{result=\"miss\"}") == 21.0
    });
    drop(release);
    for wire in others {
        assert!(wire.rest().contains(r#""username":"alice""#));
    }
    assert_eq!(keystone.requests(), 2);
}
