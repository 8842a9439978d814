//! Verdicts by the hash of their token, bounded in bytes.
//!
//! Refusals have a store of their own, so that garbage evicts no accepted token. An accepted
//! token stays past its TTL, for its next validation's sake and for the outage grace.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use moka::policy::EvictionPolicy;
use sha2::{Digest, Sha256};
use tokio::time::Instant;

use super::api::Dated;
use crate::authn::verdict::Verdict;
use crate::identity::{Account, Refusal};
use crate::metrics::metrics;

/// What the store itself spends on an entry: key, table slot, list nodes and counts.
const ENTRY_BYTES: usize = 480;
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

type Entry = Arc<Known>;

struct AtTokenExpiry;

impl moka::Expiry<Key, Entry> for AtTokenExpiry {
    fn expire_after_create(
        &self,
        _: &Key,
        entry: &Entry,
        now: std::time::Instant,
    ) -> Option<Duration> {
        Some(entry.expires.into_std().saturating_duration_since(now))
    }

    fn expire_after_update(
        &self,
        key: &Key,
        entry: &Entry,
        now: std::time::Instant,
        _: Option<Duration>,
    ) -> Option<Duration> {
        self.expire_after_create(key, entry, now)
    }
}

/// The recent verdicts.
pub struct Cache {
    ttl: Duration,
    accepted: moka::future::Cache<Key, Entry>,
    /// With the end of each refusal.
    refused: moka::future::Cache<Key, (Arc<Refusal>, Instant)>,
}

impl Cache {
    /// A verdict is reused for `ttl`. Accepted tokens take at most `accepted_bytes` together.
    pub fn new(ttl: Duration, accepted_bytes: u64) -> Self {
        Self {
            ttl,
            // The default policy would keep a new token out in favour of old, once busy ones.
            accepted: moka::future::Cache::builder()
                .eviction_policy(EvictionPolicy::lru())
                .max_capacity(accepted_bytes)
                .weigher(|_, entry: &Entry| {
                    u32::try_from(ENTRY_BYTES + entry.account.bytes()).unwrap_or(u32::MAX)
                })
                .expire_after(AtTokenExpiry)
                .build(),
            refused: moka::future::Cache::builder()
                .eviction_policy(EvictionPolicy::lru())
                .max_capacity(MAX_REFUSED_BYTES as u64)
                .weigher(|_, _| ENTRY_BYTES as u32)
                .time_to_live(ttl.min(MAX_REFUSAL_TTL))
                .build(),
        }
    }

    /// What is known of a token at `now`.
    pub async fn look_up(&self, key: &Key, now: Instant) -> Lookup {
        match self
            .accepted
            .get(key)
            .await
            .filter(|known| now < known.expires)
        {
            Some(known) if now < known.fresh_until => {
                Lookup::Fresh(Verdict::Accepted(Arc::clone(&known.account)))
            }
            Some(known) => Lookup::Stale(known),
            None => match self.refused.get(key).await {
                Some((refusal, end)) if now < end => Lookup::Fresh(Verdict::Refused(refusal)),
                _ => Lookup::Unknown,
            },
        }
    }

    /// Counts a review's lookup.
    pub fn count(&self, lookup: &Lookup) {
        match lookup {
            Lookup::Fresh(_) => metrics().cache_lookups.with(["hit"]).inc(),
            Lookup::Stale(_) | Lookup::Unknown => metrics().cache_lookups.with(["miss"]).inc(),
        };
    }

    /// Holds a token until it `expires`.
    pub async fn accept(&self, key: Key, account: Dated<Arc<Account>>, expires: Instant) {
        let known = Known {
            account: account.value,
            fresh_until: account.asked + self.ttl,
            expires,
            is_doubted: AtomicBool::new(false),
        };
        self.accepted.insert(key, Arc::new(known)).await;
    }

    /// Forgets that the token was accepted, and briefly remembers the refusal.
    pub async fn refuse(&self, key: Key, refusal: Arc<Refusal>) {
        self.accepted.invalidate(&key).await;
        if !self.ttl.is_zero() {
            let end = Instant::now() + self.ttl.min(MAX_REFUSAL_TTL);
            self.refused.insert(key, (refusal, end)).await;
        }
    }

    /// Applies pending evictions, and sets the gauges.
    pub async fn refresh_metrics(&self) {
        self.accepted.run_pending_tasks().await;
        self.refused.run_pending_tasks().await;
        metrics()
            .cache_entries
            .set((self.accepted.entry_count() + self.refused.entry_count()).cast_signed());
        metrics()
            .cache_bytes
            .set((self.accepted.weighted_size() + self.refused.weighted_size()).cast_signed());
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

    async fn accept(cache: &Cache, token: &str, life: Duration) {
        let (value, asked) = (Arc::new(Account::example(&["member"])), Instant::now());
        cache
            .accept(Key::of(token), Dated { value, asked }, asked + life)
            .await;
    }

    async fn state(cache: &Cache, token: &str) -> &'static str {
        match cache.look_up(&Key::of(token), Instant::now()).await {
            Lookup::Fresh(Verdict::Accepted(_)) => "accepted",
            Lookup::Fresh(_) => "refused",
            Lookup::Stale(_) => "stale",
            Lookup::Unknown => "unknown",
        }
    }

    #[tokio::test]
    async fn a_verdict_ends_with_its_token_or_a_refusal() {
        let cache = cache(MINUTE);
        accept(&cache, "live", HOUR).await;
        accept(&cache, "ended", Duration::ZERO).await;
        assert_eq!(state(&cache, "live").await, "accepted");
        assert_eq!(state(&cache, "ended").await, "unknown");
        cache.refuse(Key::of("live"), Refusal::Invalid.into()).await;
        assert_eq!(state(&cache, "live").await, "refused");
    }

    #[tokio::test]
    async fn a_verdict_goes_stale_a_ttl_after_keystone_was_asked() {
        let (cache, key, asked) = (cache(MINUTE), Key::of("good"), Instant::now());
        let value = Arc::new(Account::example(&[]));
        cache
            .accept(key, Dated { value, asked }, asked + HOUR)
            .await;
        let after = |age| cache.look_up(&key, asked + age);
        assert!(matches!(after(MINUTE / 2).await, Lookup::Fresh(_)));
        assert!(matches!(after(MINUTE).await, Lookup::Stale(_)));
    }

    #[tokio::test]
    async fn with_no_ttl_a_token_is_known_and_never_reused() {
        let cache = cache(Duration::ZERO);
        accept(&cache, "good", HOUR).await;
        cache.refuse(Key::of("bad"), Refusal::Invalid.into()).await;
        assert_eq!(state(&cache, "good").await, "stale");
        assert_eq!(state(&cache, "bad").await, "unknown");
    }

    #[tokio::test]
    async fn garbage_stays_within_its_bound_and_evicts_no_good_token() {
        let cache = cache(HOUR);
        accept(&cache, "good", HOUR).await;
        for number in 0..2 * MAX_REFUSED_BYTES / ENTRY_BYTES {
            cache
                .refuse(Key::of(&number.to_string()), Refusal::Invalid.into())
                .await;
        }
        cache.refresh_metrics().await;
        assert!(cache.refused.weighted_size() <= MAX_REFUSED_BYTES as u64);
        assert_eq!(state(&cache, "good").await, "accepted");
    }

    #[tokio::test]
    async fn a_full_cache_drops_its_oldest_for_its_newest() {
        let cache = cache(HOUR);
        for number in 0..200 {
            accept(&cache, &number.to_string(), HOUR).await;
        }
        cache.refresh_metrics().await;
        assert!((32 * 1024..=64 * 1024).contains(&metrics().cache_bytes.get()));
        assert_eq!(state(&cache, "0").await, "unknown");
        assert_eq!(state(&cache, "199").await, "accepted");
    }
}
