use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use chrono::Utc;
use futures_util::FutureExt;
use jsonwebtoken::{DecodingKey, EncodingKey, Header};
use serde_json::{Value, json};
use tokio::time::sleep;

use super::keys::{DiscoveryError, KeySet};
use super::*;
use crate::authn::Authenticator;
use crate::readiness::Readiness;

const ISSUER: &str = "https://issuer.test";

/// An issuer that publishes `published`, or is down if that is `None`.
struct World {
    pair: rcgen::KeyPair,
    published: Arc<Mutex<Option<Vec<&'static str>>>>,
    fetches: Arc<AtomicUsize>,
    verifier: Verifier,
}

impl World {
    fn new() -> Self {
        let pair = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap();
        let public = DecodingKey::from_ec_der(pair.public_key_raw());
        let (published, fetches) =
            (Arc::new(Mutex::new(Some(vec!["k1"]))), Arc::<AtomicUsize>::default());
        let (ids, count) = (published.clone(), fetches.clone());
        let source = move || {
            count.fetch_add(1, Ordering::SeqCst);
            let entry = |id: &str| (id.to_owned(), public.clone());
            let ids = ids.lock().unwrap().clone();
            let keys = ids.map(|ids| KeySet::from_iter(ids.into_iter().map(entry)));
            async { keys.ok_or(DiscoveryError::KeysNotHttps) }.boxed()
        };
        let admission = Admission { projects: Some(["p1".into()].into()), ..Admission::default() };
        let keys = IssuerKeys::new(source);
        let verifier =
            Verifier::new(ISSUER.parse().unwrap(), &["ours".into()], keys, admission, true);
        Self { pair, published, fetches, verifier }
    }

    fn sign(&self, id: &str, claims: &Value) -> String {
        sign_with(
            Algorithm::ES256,
            &EncodingKey::from_ec_der(&self.pair.serialize_der()),
            id,
            claims,
        )
    }

    async fn outcome(&self, token: &str) -> String {
        match self.verifier.verify(token).await {
            Ok(Verdict::Accepted(account)) => account.user_name.to_string(),
            Ok(Verdict::Refused(refusal)) => refusal.label().into(),
            Ok(Verdict::Undecided(_)) => "undecided".into(),
            Err(screened) => screened.label().into(),
        }
    }

    async fn outcome_with_key(&self, id: &str) -> String {
        self.outcome(&self.sign(id, &claims(json!({})))).await
    }
}

fn sign_with(algorithm: Algorithm, key: &EncodingKey, id: &str, claims: &Value) -> String {
    let header = Header { kid: Some(id.into()), ..Header::new(algorithm) };
    jsonwebtoken::encode(&header, claims, key).unwrap()
}

/// A change to null takes the claim out.
fn claims(changes: Value) -> Value {
    let mut claims = json!({
        "iss": ISSUER, "aud": "ours", "exp": Utc::now().timestamp() + 600, "sub": "u1",
        "username": "not-used", "user_name": "alice", "user_domain_id": "d", "user_domain_name": "D",
        "project_id": "p1", "project_name": "demo", "project_domain_id": "d", "roles": [], "amr": [],
        "keystone_groups": [], "delegated": false, "validated_at_ms": Utc::now().timestamp_millis(),
    });
    let map = claims.as_object_mut().unwrap();
    map.extend(changes.as_object().unwrap().clone());
    map.retain(|_, value| !value.is_null());
    claims
}

#[tokio::test]
async fn every_claim_that_matters_is_checked() {
    let world = World::new();
    for (changes, expected) in [
        (json!({}), "alice"),
        (json!({"aud": "theirs"}), "audience"),
        (json!({"aud": []}), "audience"),
        (json!({"aud": null}), "claims"),
        (json!({"exp": null}), "claims"),
        (json!({"roles": null}), "claims"),
        (json!({"exp": Utc::now().timestamp()}), "expired"),
        (json!({"iss": "https://other.test"}), "issuer_key"),
        (json!({"project_id": "p2"}), "not_admitted"),
        (json!({"user_name": "system:admin"}), "unusable_name"),
    ] {
        assert_eq!(
            world.outcome(&world.sign("k1", &claims(changes.clone()))).await,
            expected,
            "{changes}"
        );
    }
}

#[tokio::test]
async fn another_key_or_algorithm_is_refused() {
    let (world, claims) = (World::new(), claims(json!({})));
    let public_as_secret = EncodingKey::from_secret(world.pair.public_key_raw()).unwrap();
    let body = world.sign("k1", &claims).split('.').nth(1).unwrap().to_owned();
    for token in [
        World::new().sign("k1", &claims),
        sign_with(Algorithm::HS256, &public_as_secret, "k1", &claims),
        // The header is {"alg":"RS256","kid":"k1"}, and that key is for ES256.
        format!("eyJhbGciOiJSUzI1NiIsImtpZCI6ImsxIn0.{body}.AAAA"),
        // The header is {"alg":"none","kid":"k1"}.
        format!("eyJhbGciOiJub25lIiwia2lkIjoiazEifQ.{body}."),
    ] {
        assert_eq!(world.outcome(&token).await, "issuer_key");
    }
}

#[tokio::test(start_paused = true)]
async fn unknown_key_ids_cause_one_fetch_in_ten_seconds_and_only_a_fetch_refuses() {
    let world = World::new();
    for index in 0..300 {
        let outcome = world.outcome_with_key(&format!("made-up-{index}")).await;
        let has_fetched = index % 100 == 0;
        assert_eq!(outcome, if has_fetched { "issuer_key" } else { "undecided" });
        sleep(Duration::from_millis(100)).await;
    }
    assert_eq!(world.fetches.load(Ordering::SeqCst), 3);
}

#[tokio::test(start_paused = true)]
async fn a_made_up_id_does_not_get_a_new_keys_token_refused() {
    let world = World::new();
    assert_eq!(world.outcome_with_key("made-up").await, "issuer_key");
    *world.published.lock().unwrap() = Some(vec!["k2"]);
    assert_eq!(world.outcome_with_key("k2.7").await, "undecided");
    sleep(Duration::from_secs(10)).await;
    assert_eq!(world.outcome_with_key("k2.7").await, "alice");
}

#[tokio::test(start_paused = true)]
async fn keys_outlast_an_outage_and_go_within_a_minute_of_their_withdrawal() {
    let (world, readiness) = (World::new(), Readiness::default());
    world.verifier.keys.clone().follow(&readiness);
    for (published, id, is_ready, expected) in [
        (None, "k1", false, "undecided"),
        (Some(vec!["k1"]), "k1", true, "alice"),
        (None, "k1.99", true, "alice"),
        (None, "k2", true, "undecided"),
        (Some(vec!["k2"]), "k1.99", true, "issuer_key"),
        (Some(vec![]), "k2", true, "issuer_key"),
    ] {
        *world.published.lock().unwrap() = published.clone();
        sleep(Duration::from_secs(61)).await;
        assert_eq!(
            (readiness.causes().is_empty(), &*world.outcome_with_key(id).await),
            (is_ready, expected),
            "{published:?}"
        );
    }
}

#[tokio::test]
async fn a_token_over_the_limit_is_refused_whoever_signed_it() {
    let world = World::new();
    let tokens = [40 << 10, 50 << 10, 675 << 10]
        .map(|bytes| world.sign("k1", &claims(json!({"pad": "a".repeat(bytes)}))));
    let authenticator = Authenticator::new(None, None, Some(world.verifier), Default::default());
    let [under, over, huge] =
        tokens.map(|token| authenticator.judge(token.into(), None, tokio::time::Instant::now()));
    assert!(matches!(under.await, Ok(Verdict::Accepted(_))));
    assert!(matches!(over.await, Err(Screened::TooLong)));
    assert!(matches!(huge.await, Err(Screened::TooLong)));
}
