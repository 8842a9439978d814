//! Verdicts by the hash of their token, and groups by their user.
//!
//! Refusals have a store of their own, so that garbage evicts no accepted token. An accepted
//! token stays past its TTL, for its next validation's sake and for the outage grace.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use keystone_shared::{Group, Groups};
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::api::Dated;
use super::store::Store;
use crate::authn::verdict::Verdict;
use crate::identity::{Account, Refusal};
use crate::lock;
use crate::metrics::metrics;

/// What the allocator spends on a value or a group, beyond the text.
const VALUE_BYTES: usize = 128;
const GROUP_BYTES: usize = 160;
const MAX_REFUSED_BYTES: usize = 1024 * 1024;
const MAX_REFUSAL_TTL: Duration = Duration::from_secs(10);

/// A token's hash. The token itself is never stored.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Key([u8; 32]);

impl Key {
    /// Hashes `token`.
    pub fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }
}

/// What the cache knows of a token.
pub enum Lookup {
    Fresh(Verdict),
    /// Accepted before, and due for another validation.
    Stale(Arc<Known>),
    Unknown,
}

/// A token that was accepted, and has not expired.
pub struct Known {
    pub account: Arc<Account>,
    fresh_until: Instant,
    expires: Instant,
    is_doubted: AtomicBool,
}

impl Known {
    /// Keystone has since refused the token, or said something else of it.
    pub fn doubt(&self) {
        self.is_doubted.store(true, Ordering::SeqCst);
    }

    /// Whether the verdict may stand in for a new one, for up to `grace` after its TTL.
    pub fn is_within(&self, grace: Duration, now: Instant) -> bool {
        now < self.expires.min(self.fresh_until + grace) && !self.is_doubted.load(Ordering::SeqCst)
    }
}

/// A user's groups, which all of that user's tokens share for one TTL.
pub type Listing = Dated<Arc<Groups>>;

/// The recent verdicts.
pub struct Cache {
    ttl: Duration,
    accepted: Mutex<Store<Key, Arc<Known>>>,
    refused: Mutex<Store<Key, Arc<Refusal>>>,
    listings: Mutex<Store<Arc<str>, Listing>>,
}

impl Cache {
    /// A verdict is reused for `ttl`. Accepted tokens take at most `accepted_bytes` together.
    pub fn new(ttl: Duration, accepted_bytes: usize) -> Self {
        Self {
            ttl,
            accepted: Mutex::new(Store::new(accepted_bytes)),
            refused: Mutex::new(Store::new(MAX_REFUSED_BYTES)),
            listings: Mutex::new(Store::new(accepted_bytes / 16)),
        }
    }

    /// What is known of a token at `now`.
    pub fn look_up(&self, key: &Key, now: Instant) -> Lookup {
        let known = lock(&self.accepted).get(key, now).cloned();
        match known {
            Some(known) if now < known.fresh_until => {
                Lookup::Fresh(Verdict::Accepted(Arc::clone(&known.account)))
            }
            Some(known) => Lookup::Stale(known),
            None => match lock(&self.refused).get(key, now) {
                Some(refusal) => Lookup::Fresh(Verdict::Refused(Arc::clone(refusal))),
                None => Lookup::Unknown,
            },
        }
    }

    /// Holds a token until it `expires`.
    pub fn accept(&self, key: Key, account: Dated<Arc<Account>>, expires: Instant) {
        let bytes = VALUE_BYTES + account.value.bytes();
        let known = Known {
            account: account.value,
            fresh_until: account.asked + self.ttl,
            expires,
            is_doubted: AtomicBool::new(false),
        };
        lock(&self.accepted).insert(key, Arc::new(known), bytes, expires);
    }

    /// Forgets that the token was accepted, and briefly remembers the refusal.
    pub fn refuse(&self, key: Key, refusal: Arc<Refusal>) {
        lock(&self.accepted).remove(&key);
        let end = Instant::now() + self.ttl.min(MAX_REFUSAL_TTL);
        lock(&self.refused).insert(key, refusal, VALUE_BYTES, end);
    }

    /// A listing that is younger than the TTL.
    pub fn listing(&self, user_id: &str) -> Option<Listing> {
        lock(&self.listings).get(user_id, Instant::now()).cloned()
    }

    /// Only for a listing by a project's token: Keystone shows a domain's token fewer groups.
    pub fn share_listing(&self, user_id: &str, listing: &Listing) {
        let mut listings = lock(&self.listings);
        let held = listings.get(user_id, Instant::now());
        if held.is_none_or(|held| held.asked < listing.asked) {
            let bytes = |it: &Group| GROUP_BYTES + it.id.len() + it.name.len() + it.domain_id.len();
            let bytes = VALUE_BYTES + listing.value.groups.iter().map(bytes).sum::<usize>();
            listings.insert(user_id.into(), listing.clone(), bytes, listing.asked + self.ttl);
        }
    }

    pub fn refresh_metrics(&self) {
        let accepted = lock(&self.accepted).size();
        let refused = lock(&self.refused).size();
        metrics().cache_entries.set((accepted.0 + refused.0) as i64);
        metrics().cache_bytes.set((accepted.1 + refused.1) as i64);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);
    const MINUTE: Duration = Duration::from_secs(60);

    fn cache(ttl: Duration) -> Cache {
        Cache::new(ttl, 64 * 1024)
    }

    fn accept(cache: &Cache, token: &str, life: Duration) {
        let (value, asked) = (Arc::new(Account::example(&["member"])), Instant::now());
        cache.accept(Key::of(token), Dated { value, asked }, asked + life);
    }

    fn state(cache: &Cache, token: &str) -> &'static str {
        match cache.look_up(&Key::of(token), Instant::now()) {
            Lookup::Fresh(Verdict::Accepted(_)) => "accepted",
            Lookup::Fresh(_) => "refused",
            Lookup::Stale(_) => "stale",
            Lookup::Unknown => "unknown",
        }
    }

    #[test]
    fn a_verdict_ends_with_its_token_or_a_refusal() {
        let cache = cache(MINUTE);
        accept(&cache, "live", HOUR);
        accept(&cache, "ended", Duration::ZERO);
        assert_eq!(state(&cache, "live"), "accepted");
        assert_eq!(state(&cache, "ended"), "unknown");
        cache.refuse(Key::of("live"), Refusal::Invalid.into());
        assert_eq!(state(&cache, "live"), "refused");
    }

    #[test]
    fn a_verdict_goes_stale_a_ttl_after_keystone_was_asked() {
        let (cache, key, asked) = (cache(MINUTE), Key::of("good"), Instant::now());
        let value = Arc::new(Account::example(&[]));
        cache.accept(key, Dated { value, asked }, asked + HOUR);
        let after = |age| cache.look_up(&key, asked + age);
        assert!(matches!(after(MINUTE / 2), Lookup::Fresh(_)));
        assert!(matches!(after(MINUTE), Lookup::Stale(_)));
    }

    #[test]
    fn with_no_ttl_a_token_is_known_and_never_reused() {
        let cache = cache(Duration::ZERO);
        accept(&cache, "good", HOUR);
        cache.refuse(Key::of("bad"), Refusal::Invalid.into());
        assert_eq!(state(&cache, "good"), "stale");
        assert_eq!(state(&cache, "bad"), "unknown");
    }

    #[test]
    fn garbage_stays_within_its_bound_and_evicts_no_good_token() {
        let cache = cache(HOUR);
        accept(&cache, "good", HOUR);
        for number in 0..2 * MAX_REFUSED_BYTES / VALUE_BYTES {
            cache.refuse(Key::of(&number.to_string()), Refusal::Invalid.into());
        }
        assert!(lock(&cache.refused).size().1 <= MAX_REFUSED_BYTES);
        assert_eq!(state(&cache, "good"), "accepted");
    }

    #[test]
    fn a_full_cache_drops_its_oldest_for_its_newest() {
        let cache = cache(HOUR);
        for number in 0..200 {
            accept(&cache, &number.to_string(), HOUR);
        }
        cache.refresh_metrics();
        assert!((32 * 1024..=64 * 1024).contains(&metrics().cache_bytes.get()));
        assert_eq!(state(&cache, "0"), "unknown");
        assert_eq!(state(&cache, "199"), "accepted");
    }
}
