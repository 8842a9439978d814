//! Whether Keystone is answering, as a whole and for each domain.
//!
//! Unknown tokens go by the whole. Known ones go by their own domain, so that neither junk nor
//! another domain's dead directory can make them fail.

use std::collections::{HashMap, HashSet};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::cache::Key;
use super::lane::Lane;
use crate::metrics::metrics;

const MAX_FAILURES_IN_A_ROW: u32 = 5;
/// Failures say nothing of the present after this. It is longer than any time-out.
const MAX_FAILURE_AGE: Duration = Duration::from_secs(90);
const MAX_DOMAINS: usize = 4096;
const MAX_SUSPECTS: usize = 4096;

/// The time between probes, and the time that a probe's caller waits for it.
pub const PROBE_PERIOD: Duration = Duration::from_secs(1);

/// The validations that have failed since the last answer.
struct Failures {
    all: u32,
    timeouts_in_a_row: u32,
    last: Instant,
    /// For other tokens, and for suspects.
    next_probes: [Instant; 2],
}

impl Failures {
    fn is_silent(&self) -> bool {
        self.timeouts_in_a_row >= MAX_FAILURES_IN_A_ROW
    }
}

#[derive(Default)]
struct State {
    last_answer: Option<Instant>,
    failures: HashMap<Lane, Failures>,
    /// Unknown tokens that have hung. They may be of a dead domain, so they must not take every probe.
    suspects: HashSet<Key>,
}

impl State {
    fn suspect(&mut self, lane: &Lane, key: Key) {
        if *lane == Lane::Unknown {
            if self.suspects.len() >= MAX_SUSPECTS {
                self.suspects.clear();
            }
            self.suspects.insert(key);
        }
    }
}

#[derive(Default)]
pub struct Health {
    state: Mutex<State>,
}

impl Health {
    /// Whether the lane's validations keep timing out, so that only probes are sent.
    pub fn is_silent(&self, lane: &Lane) -> bool {
        let state = self.state();
        state
            .failures
            .get(lane)
            .is_some_and(|it| it.is_silent() && it.last.elapsed() < MAX_FAILURE_AGE)
    }

    /// Whether a validation has failed since Keystone last answered anybody.
    pub fn has_failed(&self) -> bool {
        self.state().failures.contains_key(&Lane::Unknown)
    }

    /// Whether several have.
    pub fn is_failing(&self) -> bool {
        let state = self.state();
        state
            .failures
            .get(&Lane::Unknown)
            .is_some_and(|it| it.all >= MAX_FAILURES_IN_A_ROW)
    }

    pub fn has_answered_since(&self, time: Instant) -> bool {
        self.state().last_answer >= Some(time)
    }

    /// Whether this token is to probe its silent lane. The caller must then send it.
    pub fn take_probe(&self, lane: &Lane, key: Key) -> bool {
        let (mut state, now) = (self.state(), Instant::now());
        let kind = usize::from(state.suspects.contains(&key));
        let next = state
            .failures
            .get_mut(lane)
            .map(|it| &mut it.next_probes[kind]);
        let is_due = next
            .filter(|next| **next <= now)
            .map(|next| *next = now + PROBE_PERIOD)
            .is_some();
        if is_due {
            state.suspect(lane, key);
        }
        is_due
    }

    /// Keystone has answered a request, with a yes or a no.
    pub fn note_answer(&self, lane: &Lane) {
        let mut state = self.state();
        state.last_answer = Some(Instant::now());
        // After a full outage, what each domain has seen is about the outage.
        if state
            .failures
            .get(&Lane::Unknown)
            .is_some_and(Failures::is_silent)
        {
            return self.forget(&mut state, |_| true);
        }
        for lane in [lane, &Lane::Unknown] {
            if state.failures.remove(lane).is_some_and(|it| it.is_silent()) {
                self.report(lane, false);
            }
        }
    }

    /// A validation that was sent at `started` has ended in an outage.
    pub fn note_failure(&self, lane: &Lane, key: Key, started: Instant, is_timeout: bool) {
        let (mut state, now) = (self.state(), Instant::now());
        if is_timeout {
            state.suspect(lane, key);
        }
        let has_room = state.failures.len() < MAX_DOMAINS || state.failures.contains_key(lane);
        let own = (*lane != Lane::Unknown && has_room).then_some(lane);
        let whole = (state.last_answer < Some(started)).then_some(&Lane::Unknown);
        for lane in own.into_iter().chain(whole) {
            let none = Failures {
                all: 0,
                timeouts_in_a_row: 0,
                last: now,
                next_probes: [now; 2],
            };
            let failures = state.failures.entry(lane.clone()).or_insert(none);
            let was_silent = failures.is_silent();
            (failures.all, failures.last) = (failures.all.saturating_add(1), now);
            failures.timeouts_in_a_row = if is_timeout {
                failures.timeouts_in_a_row.saturating_add(1)
            } else {
                0
            };
            if failures.is_silent() != was_silent {
                self.report(lane, !was_silent);
            }
        }
    }

    pub fn refresh_metrics(&self) {
        self.forget(&mut self.state(), |failures| {
            failures.last.elapsed() >= MAX_FAILURE_AGE
        });
    }

    fn forget(&self, state: &mut State, is_over: impl Fn(&Failures) -> bool) {
        for (lane, failures) in state.failures.extract_if(|_, failures| is_over(failures)) {
            if failures.is_silent() {
                self.report(&lane, false);
            }
        }
    }

    fn report(&self, lane: &Lane, is_silent: bool) {
        let (gauge, domain_id) = match lane {
            Lane::Domain(id) => (&metrics().silent_domains, Some(&**id)),
            Lane::Unknown => (&metrics().keystone_silent, None),
        };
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

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
