//! Gets verdicts from Keystone, without overloading it and despite its faults.
//!
//! A token that the `cache` cannot answer joins the one validation for that token in `flights`.
//! If Keystone's `health` allows, the validation waits in its `lane` of the `queue`, where `turns`
//! and `pace` say who is next. The `validator` then makes the `calls` to the `api`.

mod api;
mod cache;
mod calls;
mod flights;
mod groups;
mod health;
mod lane;
mod pace;
mod queue;
#[cfg(test)]
mod tests;
mod turns;
mod validator;

use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use tokio::time::{Instant, timeout, timeout_at};

use self::api::Api;
pub use self::api::{ClientConfig, Http};
use self::cache::Cache;
pub use self::cache::{Key, Known, Lookup};
use self::calls::Calls;
use self::flights::Flights;
use self::groups::SharedGroups;
use self::health::PROBE_PERIOD;
use self::lane::Lane;
use self::queue::{Queue, Turn};
use self::validator::{Accepted, Validator};
use super::audit;
use super::verdict::{Rejection, Shed, Undecided, Verdict};
use crate::identity::Admission;
use crate::metrics::{Part, metrics};

const MIN_QUEUE_BYTES: u64 = 32 << 20;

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
    validator: Validator,
    timeout: Duration,
    outage_grace: Duration,
}

impl Keystone {
    /// Tokens are validated through `api`, and must then pass `admission`.
    pub fn new(config: &Config, api: impl Api + 'static, admission: Admission) -> Self {
        metrics().export(Part::Keystone);
        // It holds all the known tokens that fall due during one time-out.
        let queue_bytes = config.cache_bytes.max(MIN_QUEUE_BYTES) as usize;
        Self {
            cache: Cache::new(config.cache_ttl, config.cache_bytes),
            flights: Flights::default(),
            queue: Queue::new(config.concurrency, queue_bytes),
            calls: Calls::new(Box::new(api), config.timeout),
            validator: Validator {
                admission,
                lists_groups: config.lists_groups,
                groups: SharedGroups::new(config.cache_ttl, config.cache_bytes / 8),
            },
            timeout: config.timeout,
            outage_grace: config.outage_grace,
        }
    }

    /// Looks in the cache, and counts the hit or miss.
    pub(super) async fn look_up(&self, key: &Key, now: Instant) -> Lookup {
        let lookup = self.cache.look_up(key, now).await;
        self.cache.count(&lookup);
        lookup
    }

    /// Asks Keystone about `token`, or drops it and waits for the validation that is doing so.
    pub(super) async fn ask(
        self: &Arc<Self>,
        key: Key,
        token: SecretString,
        known: Option<&Known>,
    ) -> Verdict {
        let (lane, health) = (lane_of(known), &self.calls.health);
        let join = |is_probe| {
            self.flights.join(key, move || {
                Box::pin(Arc::clone(self).validate(key, token, is_probe))
            })
        };
        let verdict = if !health.is_silent(&lane) {
            join(false).await
        } else if health.take_probe(&lane, key) {
            let silence = Verdict::Undecided(Undecided::Shed(Shed::KeystoneSilent));
            timeout(PROBE_PERIOD, join(true))
                .await
                .unwrap_or(Some(silence))
        } else {
            Some(self.shed(Shed::KeystoneSilent))
        };
        match verdict.unwrap_or(Verdict::Undecided(Undecided::Interrupted)) {
            Verdict::Undecided(why) if why.is_outage() => self.by_grace(&key, why).await,
            verdict => verdict,
        }
    }

    pub(super) async fn refresh_metrics(&self) {
        self.calls.health.refresh_metrics();
        self.cache.refresh_metrics().await;
    }

    async fn by_grace(&self, key: &Key, outage: Undecided) -> Verdict {
        let now = Instant::now();
        match self.cache.look_up(key, now).await {
            Lookup::Stale(known) if known.is_within(self.outage_grace, now) => {
                metrics().outage_grace_uses.inc();
                audit::record_grace(&known.account, &outage);
                Verdict::Accepted(Arc::clone(&known.account))
            }
            _ => Verdict::Undecided(outage),
        }
    }

    async fn validate(self: Arc<Self>, key: Key, token: SecretString, is_probe: bool) -> Verdict {
        let started = Instant::now();
        // Another validation of this token may have finished since the caller looked.
        let known = match self.cache.look_up(&key, started).await {
            Lookup::Fresh(verdict) => return verdict,
            Lookup::Stale(known) => Some(known),
            Lookup::Unknown => None,
        };
        let lane = lane_of(known.as_deref());
        let turn = match self.turn(&lane, &token, is_probe).await {
            Ok(turn) => turn,
            Err(shed) => return self.shed(shed),
        };

        let (sent, exchange) = (
            Instant::now(),
            self.calls
                .exchange(&turn, known.as_deref(), started + self.timeout),
        );
        // Boxed, so that a validation is small while it waits.
        match Box::pin(self.validator.validate(&exchange, &token)).await {
            Ok(Accepted { account, expires }) => {
                turn.record_verdict(true);
                // A new token, too, shows that its domain is back.
                self.calls.health.note_answer(&Lane::of(&account.value));
                let verdict = Verdict::Accepted(Arc::clone(&account.value));
                self.cache.accept(key, account, expires).await;
                verdict
            }
            Err(Rejection::Refused(refusal)) => {
                turn.record_verdict(false);
                let refusal = Arc::new(refusal);
                self.cache.refuse(key, Arc::clone(&refusal)).await;
                Verdict::Refused(refusal)
            }
            Err(Rejection::Failed(error)) => {
                if error.is_outage() {
                    self.calls
                        .health
                        .note_failure(&lane, key, sent, error.is_timeout());
                }
                Verdict::Undecided(Undecided::CallFailed(error.into()))
            }
        }
    }

    async fn turn(
        &self,
        lane: &Lane,
        token: &SecretString,
        is_probe: bool,
    ) -> Result<Turn<'_>, Shed> {
        let (started, health) = (Instant::now(), &self.calls.health);
        // It is not worth waiting only to fail.
        let patience = if health.is_failing() {
            Duration::ZERO
        } else {
            self.timeout
        };
        let turn = timeout_at(
            started + patience,
            self.queue.enter(lane, token.expose_secret().len()),
        )
        .await;
        match turn {
            Ok(None) => Err(Shed::QueueFull),
            _ if !is_probe && health.is_silent(lane) => Err(Shed::KeystoneSilent),
            // Keystone gets at least half of the time, so a long queue cannot look like its time-out.
            Ok(Some(turn)) if started.elapsed() <= self.timeout / 2 => Ok(turn),
            // The validations ahead have held their turns for so long only to fail.
            _ if health.has_failed() => Err(Shed::KeystoneFailing),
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

fn lane_of(known: Option<&Known>) -> Lane {
    known.map_or(Lane::Unknown, |known| Lane::of(&known.account))
}
