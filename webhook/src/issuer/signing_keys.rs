//! Which key signs, under which id, and what is published. The clock decides all three, so replicas
//! agree with no word between them.
//!
//! An API server fetches the keys only for an id that it does not know, so it would trust a retired
//! key for good. A token's key id is therefore `THUMBPRINT.PERIOD`, and changes with each token life.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use jsonwebtoken::jwk::JwkSet;

use super::key::SigningKey;

/// A token lives into the period after its own, and a replica's clock may be off by a period.
/// Each further period ahead would keep a retired key working for one more token life.
const PUBLISHED_PERIODS: RangeInclusive<i64> = -2..=1;

/// In the order in which they start to sign.
pub struct SigningKeys(Vec<Arc<SigningKey>>);

impl SigningKeys {
    pub(super) fn new(mut keys: Vec<Arc<SigningKey>>) -> Self {
        keys.sort_by(|a, b| (a.signs_from, &a.id).cmp(&(b.signs_from, &b.id)));
        Self(keys)
    }

    /// The newest key that is due. If none is, as when the older ones are withdrawn, the next one.
    pub(super) fn signer(&self, now: DateTime<Utc>) -> Option<&SigningKey> {
        let due = self.0.iter().rfind(|key| key.signs_from <= now);
        due.or(self.0.first()).map(Arc::as_ref)
    }

    /// Each key's thumbprint, and when it starts to sign.
    pub fn schedule(&self) -> impl Iterator<Item = (&str, DateTime<Utc>)> {
        self.0.iter().map(|key| (key.id.as_str(), key.signs_from))
    }

    /// Each key under its thumbprint, and under its ids of the periods around `now`.
    pub(super) fn published(&self, now: DateTime<Utc>, ttl: Duration) -> JwkSet {
        let mut keys = Vec::new();
        for key in &self.0 {
            let ids = PUBLISHED_PERIODS.map(|offset| id_in(key, period(now, ttl) + offset));
            keys.extend(
                [key.id.clone()]
                    .into_iter()
                    .chain(ids)
                    .map(|id| key.public(id)),
            );
        }
        JwkSet { keys }
    }
}

/// The `kid` of a token that `key` signs at `now`.
pub(super) fn id_at(key: &SigningKey, now: DateTime<Utc>, ttl: Duration) -> String {
    id_in(key, period(now, ttl))
}

fn id_in(key: &SigningKey, period: i64) -> String {
    format!("{}.{period}", key.id)
}

fn period(now: DateTime<Utc>, ttl: Duration) -> i64 {
    now.timestamp_millis() / ttl.as_millis() as i64
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use proptest::prelude::*;
    use secrecy::ExposeSecret;

    use super::*;
    use crate::issuer::key_folder::MAX_KEYS;

    fn at(milliseconds: i64) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(1_800_000_000_000 + milliseconds).unwrap()
    }

    fn key(signs_from: DateTime<Utc>) -> Arc<SigningKey> {
        let text = SigningKey::generate(signs_from).unwrap();
        SigningKey::parse(text.expose_secret()).unwrap().into()
    }

    #[test]
    fn the_newest_key_that_is_due_signs_or_else_the_next() {
        let minute = |count| at(0) + TimeDelta::minutes(count);
        let (first, second) = (key(minute(0)), key(minute(15)));
        let keys = SigningKeys::new(vec![second.clone(), first.clone()]);
        assert_eq!(
            [-1, 0, 14, 15].map(|it| &keys.signer(minute(it)).unwrap().id),
            [&first.id, &first.id, &first.id, &second.id]
        );
        assert!(SigningKeys::new(Vec::new()).signer(minute(0)).is_none());
    }

    /// Some hosted verifiers take no more than 100 keys.
    #[test]
    fn a_full_folder_makes_a_small_key_set() {
        let keys = SigningKeys::new((0..MAX_KEYS).map(|_| key(at(0))).collect());
        let set = keys.published(at(0), Duration::from_secs(5));
        assert_eq!(set.keys.len(), 80);
        assert!(serde_json::to_string(&set).unwrap().len() < 20 << 10);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_live_tokens_id_is_published_by_a_replica_whose_clock_is_off_by_a_life(
            life in 5_000..=3_600_000i64, signed in 0..7_200_000i64, age in 0..=100i64, skew in -100..=100i64,
        ) {
            let (key, ttl) = (key(at(0)), Duration::from_millis(life as u64));
            let set = SigningKeys::new(vec![key.clone()]).published(at(signed + life * (age + skew) / 100), ttl);
            prop_assert!(set.find(&id_at(&key, at(signed), ttl)).is_some());
            prop_assert!(set.find(&key.id).is_some());
        }

        /// The tokens that are older have ended one life later.
        #[test]
        fn two_lives_after_a_fetch_every_new_token_causes_another(
            life in 5_000..=3_600_000i64, fetched in 0..7_200_000i64, later in 0..7_200_000i64,
        ) {
            let (key, ttl) = (key(at(0)), Duration::from_millis(life as u64));
            let set = SigningKeys::new(vec![key.clone()]).published(at(fetched), ttl);
            for after in [2 * life, 2 * life + later] {
                prop_assert!(set.find(&id_at(&key, at(fetched + after), ttl)).is_none());
            }
        }
    }
}
