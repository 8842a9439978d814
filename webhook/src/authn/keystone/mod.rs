//! Gets verdicts from Keystone, without overloading it and despite its faults.
//!
//! A token that the `cache` cannot answer joins the one validation for that token in `flights`.
//! Unless the `breaker` fails it at once, that waits for a turn in the `queue`. The `validation`
//! then makes its two `calls` to the `api`, which are repeated if a node is bad.

mod api;
mod breaker;
mod cache;
mod calls;
mod flights;
mod queue;
mod store;
#[cfg(test)]
mod tests;
mod validation;

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use tokio::time::{Instant, timeout};

use self::api::Api;
pub use self::api::{ClientConfig, Http};
use self::cache::Cache;
pub use self::cache::{Key, Known, Lookup};
use self::calls::Calls;
use self::flights::Flights;
use self::queue::{Lane, PLACE_BYTES, Queue, Turn};
use self::validation::{Accepted, Validation};
use super::audit;
use super::verdict::{Rejection, Shed, Undecided, Verdict};
use crate::identity::Admission;
use crate::metrics::{Part, metrics};

const MIN_QUEUE_BYTES: usize = 32 << 20;
/// A silent lane may have these at Keystone beside the breaker's own probes, so that neither a
/// flooding peer nor a few clients who repeat a hanging token take everybody's chance.
const MAX_SPARE_PROBES: usize = 12;
/// How long a review waits for a probe of a silent Keystone.
const MAX_PROBE_WAIT: Duration = Duration::from_secs(1);

/// The limits on validations and on their cache.
pub struct Config {
    /// For the whole of one validation, queueing included.
    pub timeout: Duration,
    /// The most validations that are at Keystone at one time. With none, that follows Keystone.
    pub concurrency: Option<usize>,
    pub cache_ttl: Duration,
    /// Memory for accepted tokens.
    pub cache_bytes: u64,
    /// How long after its TTL a verdict stands in for one that Keystone cannot give.
    pub outage_grace: Duration,
    /// Whether a user's groups are asked for.
    pub lists_groups: bool,
}

/// Keystone as a source of verdicts.
pub struct Keystone {
    cache: Cache,
    flights: Flights<Key, Verdict>,
    queue: Queue,
    calls: Calls,
    admission: Admission,
    lists_groups: bool,
    timeout: Duration,
    outage_grace: Duration,
}

impl Keystone {
    /// Tokens are validated through `api`, and must then pass `admission`.
    pub fn new(config: &Config, api: impl Api + 'static, admission: Admission) -> Self {
        metrics().export(Part::Keystone);
        let cache_bytes = config.cache_bytes as usize;
        // It holds all the known tokens that fall due during one time-out.
        let known_places = cache_bytes.max(MIN_QUEUE_BYTES) / PLACE_BYTES;
        Self {
            cache: Cache::new(config.cache_ttl, cache_bytes),
            flights: Flights::default(),
            queue: Queue::new(config.concurrency, known_places),
            calls: Calls::new(Box::new(api), config.timeout),
            admission,
            lists_groups: config.lists_groups,
            timeout: config.timeout,
            outage_grace: config.outage_grace,
        }
    }

    /// Looks in the cache, and counts the hit or miss.
    pub(super) fn look_up(&self, key: &Key, now: Instant) -> Lookup {
        let lookup = self.cache.look_up(key, now);
        let result = if matches!(lookup, Lookup::Fresh(_)) { "hit" } else { "miss" };
        metrics().cache_lookups.with([result]).inc();
        lookup
    }

    /// Asks Keystone about `token`, or drops it and waits for the validation that is doing so.
    pub(super) async fn ask(
        self: &Arc<Self>,
        key: Key,
        token: SecretString,
        known: Option<&Known>,
        peer: Option<IpAddr>,
    ) -> Verdict {
        let lane = lane_of(known, peer);
        let start = move || Arc::clone(self).validate(key, token, peer);
        let mut flight = pin!(self.flights.join(key, start));
        let is_silent = || self.calls.breaker.is_silent(&lane);
        let is_probe = is_silent();
        let verdict = match timeout(MAX_PROBE_WAIT, &mut flight).await {
            Ok(verdict) => verdict,
            Err(_) if is_probe && is_silent() => {
                Some(Verdict::Undecided(Undecided::Shed(Shed::KeystoneSilent)))
            }
            Err(_) => flight.await,
        };
        match verdict.unwrap_or(Verdict::Undecided(Undecided::Interrupted)) {
            Verdict::Undecided(why) if why.is_outage() => self.by_grace(&key, why),
            verdict => verdict,
        }
    }

    pub(super) fn refresh_metrics(&self) {
        self.calls.breaker.refresh_metrics();
        self.cache.refresh_metrics();
    }

    fn by_grace(&self, key: &Key, outage: Undecided) -> Verdict {
        let now = Instant::now();
        match self.cache.look_up(key, now) {
            Lookup::Stale(known) if known.is_within(self.outage_grace, now) => {
                metrics().outage_grace_uses.inc();
                audit::record_grace(&known.account, &outage);
                Verdict::Accepted(Arc::clone(&known.account))
            }
            _ => Verdict::Undecided(outage),
        }
    }

    async fn validate(
        self: Arc<Self>,
        key: Key,
        token: SecretString,
        peer: Option<IpAddr>,
    ) -> Verdict {
        let started = Instant::now();
        // Another validation of this token may have finished since the caller looked.
        let known = match self.cache.look_up(&key, started) {
            Lookup::Fresh(verdict) => return verdict,
            Lookup::Stale(known) => Some(known),
            Lookup::Unknown => None,
        };
        let lane = lane_of(known.as_deref(), peer);
        let turn = match self.turn(&lane, token.expose_secret().len()).await {
            Ok(turn) => turn,
            Err(shed) => return self.shed(shed),
        };

        let (sent, deadline) = (Instant::now(), started + self.timeout);
        // Boxed, so that a validation is small while it waits.
        let validation = Box::pin(async {
            let validation = Validation {
                token: &token,
                inquiry: self.calls.inquiry(&turn, known.as_deref(), deadline),
                admission: &self.admission,
                lists_groups: self.lists_groups,
                cache: &self.cache,
            };
            validation.run().await
        });
        match validation.await {
            Ok(Accepted { account, expires }) => {
                turn.note_verdict(true);
                // A new token, too, shows that its domain is back.
                self.calls.breaker.note_answer(&Lane::of(&account.value));
                let verdict = Verdict::Accepted(Arc::clone(&account.value));
                self.cache.accept(key, account, expires);
                verdict
            }
            Err(Rejection::Refused(refusal)) => {
                turn.note_verdict(false);
                let refusal = Arc::new(refusal);
                self.cache.refuse(key, Arc::clone(&refusal));
                Verdict::Refused(refusal)
            }
            Err(Rejection::Failed(error)) => {
                if error.is_outage() {
                    self.calls.breaker.note_failure(&lane, sent, error.is_timeout());
                }
                Verdict::Undecided(Undecided::CallFailed(error.into()))
            }
        }
    }

    async fn turn(&self, lane: &Lane, token_bytes: usize) -> Result<Turn<'_>, Shed> {
        let (started, breaker) = (Instant::now(), &self.calls.breaker);
        let is_probe = breaker.is_silent(lane);
        let has_spare_probes = || self.queue.turns_of(lane) < MAX_SPARE_PROBES;
        if is_probe && !has_spare_probes() && !breaker.take_probe(lane) {
            return Err(Shed::KeystoneSilent);
        }
        let patience = match lane {
            _ if is_probe => Duration::ZERO,
            // Only the end of those ahead tells if this is an outage, which earns the grace.
            Lane::Known(_) => self.timeout,
            Lane::New | Lane::Peer(_) => self.timeout / 2,
        };
        match timeout(patience, self.queue.enter(lane, token_bytes)).await {
            Ok(Some(turn)) if is_probe => Ok(turn),
            _ if breaker.is_silent(lane) => Err(Shed::KeystoneSilent),
            Ok(None) => Err(Shed::QueueFull),
            // Keystone gets at least half of the time, so a long queue cannot look like its time-out.
            Ok(Some(turn)) if started.elapsed() <= self.timeout / 2 => Ok(turn),
            // The validations ahead have held their turns for so long only to fail.
            _ if breaker.has_failed() => Err(Shed::KeystoneFailing),
            _ => Err(Shed::QueueTimeout),
        }
    }

    fn shed(&self, shed: Shed) -> Verdict {
        let reason = shed.label();
        metrics().shed_validations.with([reason]).inc();
        tracing::debug!(reason, "validation shed");
        Verdict::Undecided(Undecided::Shed(shed))
    }
}

fn lane_of(known: Option<&Known>, peer: Option<IpAddr>) -> Lane {
    match known {
        Some(known) => Lane::of(&known.account),
        None => peer.map_or(Lane::New, Lane::of_peer),
    }
}
