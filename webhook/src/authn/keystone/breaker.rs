//! Fails validations at once while they keep timing out, for one domain or for Keystone as a whole.
//!
//! New tokens go by the whole. Known ones go by their own domain, so that neither junk nor another
//! domain's dead directory can make them fail.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use tokio::time::Instant;

use super::queue::Lane;
use crate::lock;
use crate::metrics::metrics;

const MAX_TIMEOUTS_IN_A_ROW: u32 = 5;
/// Failures say nothing of the present after this. It is longer than any time-out.
const MAX_FAILURE_AGE: Duration = Duration::from_secs(90);
const MAX_DOMAINS: usize = 4096;
const PROBE_PERIOD: Duration = Duration::from_secs(1);

/// A domain's id, or [`WHOLE`].
type Scope = Option<Arc<str>>;
const WHOLE: Scope = None;

/// The validations that have failed since the last answer.
struct Failures {
    timeouts_in_a_row: u32,
    last: Instant,
    next_probe: Instant,
}

impl Failures {
    fn is_silent(&self) -> bool {
        self.timeouts_in_a_row >= MAX_TIMEOUTS_IN_A_ROW
    }
}

#[derive(Default)]
struct State {
    last_answer: Option<Instant>,
    failures: HashMap<Scope, Failures>,
}

#[derive(Default)]
pub struct Breaker {
    state: Mutex<State>,
}

impl Breaker {
    /// Whether the lane's validations keep timing out, so that only probes are sent.
    pub fn is_silent(&self, lane: &Lane) -> bool {
        let state = self.current();
        state.failures.get(&scope(lane)).is_some_and(Failures::is_silent)
    }

    /// Whether a validation has failed since Keystone last answered anybody.
    pub fn has_failed(&self) -> bool {
        self.current().failures.contains_key(&WHOLE)
    }

    pub fn has_answered_since(&self, time: Instant) -> bool {
        self.current().last_answer >= Some(time)
    }

    /// Whether it is time to try a silent lane again. The caller must then do so.
    pub fn take_probe(&self, lane: &Lane) -> bool {
        let (mut state, now) = (self.current(), Instant::now());
        let failures = state.failures.get_mut(&scope(lane));
        let due = failures.filter(|it| it.next_probe <= now);
        due.map(|it| it.next_probe = now + PROBE_PERIOD).is_some()
    }

    /// Keystone has answered a request, with a yes or a no.
    pub fn note_answer(&self, lane: &Lane) {
        let (mut state, own) = (self.current(), scope(lane));
        state.last_answer = Some(Instant::now());
        // After a full outage, what each domain has seen is about the outage.
        let was_outage = state.failures.get(&WHOLE).is_some_and(Failures::is_silent);
        state.forget(|scope, _| was_outage || *scope == own || *scope == WHOLE);
    }

    /// A validation that was `sent` then has ended in an outage.
    pub fn note_failure(&self, lane: &Lane, sent: Instant, is_timeout: bool) {
        let (mut state, own, now) = (self.current(), scope(lane), Instant::now());
        let has_room = state.failures.len() < MAX_DOMAINS || state.failures.contains_key(&own);
        let own = (own != WHOLE && has_room).then_some(own);
        let whole = (state.last_answer < Some(sent)).then_some(WHOLE);
        for scope in own.into_iter().chain(whole) {
            let failures = state.failures.entry(scope.clone()).or_insert(Failures {
                timeouts_in_a_row: 0,
                last: now,
                next_probe: now,
            });
            let was_silent = failures.is_silent();
            failures.last = now;
            failures.timeouts_in_a_row = match is_timeout {
                true => failures.timeouts_in_a_row.saturating_add(1),
                false => 0,
            };
            if failures.is_silent() != was_silent {
                report(&scope, !was_silent);
            }
        }
    }

    /// Only the gauges need this, on a server that gets no reviews.
    pub fn refresh_metrics(&self) {
        drop(self.current());
    }

    /// The state, without failures that are too old to count.
    fn current(&self) -> MutexGuard<'_, State> {
        let mut state = lock(&self.state);
        state.forget(|_, failures| failures.last.elapsed() >= MAX_FAILURE_AGE);
        state
    }
}

impl State {
    fn forget(&mut self, is_over: impl Fn(&Scope, &Failures) -> bool) {
        for (scope, failures) in self.failures.extract_if(|scope, it| is_over(scope, it)) {
            if failures.is_silent() {
                report(&scope, false);
            }
        }
    }
}

fn report(scope: &Scope, is_silent: bool) {
    let domain_id = scope.as_deref();
    let gauge = domain_id.map_or(&metrics().keystone_silent, |_| &metrics().silent_domains);
    if is_silent {
        gauge.inc();
        tracing::warn!(
            domain_id,
            "Keystone keeps timing out; failing at once until a probe is answered"
        );
    } else {
        gauge.dec();
        tracing::info!(domain_id, "Keystone no longer times out");
    }
}

fn scope(lane: &Lane) -> Scope {
    match lane {
        Lane::Known(domain_id) => Some(Arc::clone(domain_id)),
        Lane::New | Lane::Peer(_) => WHOLE,
    }
}
