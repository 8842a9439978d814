//! After repeated time-outs, fails validations at once and lets one a second probe for recovery.
//!
//! Only silence counts. An error that comes quickly holds up nobody, and passing the next review
//! on is the fastest way to see the recovery.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::metrics;

const TIMEOUTS_TO_OPEN: u32 = 5;

/// The time between probes, and the time that a probe's caller waits for it.
pub const PROBE_PERIOD: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passage {
    Free,
    Probe,
    Barred,
}

pub struct Breaker {
    state: Mutex<State>,
    open: Gauge,
}

enum State {
    Closed { timeouts_in_a_row: u32 },
    Open { next_probe: Instant },
}

impl Breaker {
    pub fn new(registry: &mut Registry) -> Self {
        let help = "1 while validations fail at once after repeated time-outs";
        Self {
            state: Mutex::new(State::Closed {
                timeouts_in_a_row: 0,
            }),
            open: metrics::gauge(registry, "keystone_silent", help),
        }
    }

    pub fn passage(&self, now: Instant) -> Passage {
        match &mut *self.state() {
            State::Closed { .. } => Passage::Free,
            State::Open { next_probe } if now < *next_probe => Passage::Barred,
            State::Open { next_probe } => {
                *next_probe = now + PROBE_PERIOD;
                Passage::Probe
            }
        }
    }

    pub fn is_open(&self) -> bool {
        matches!(*self.state(), State::Open { .. })
    }

    /// Takes note of how a validation at Keystone ended.
    pub fn record(&self, timed_out: bool, now: Instant) {
        let mut state = self.state();
        *state = match (&*state, timed_out) {
            (State::Open { .. }, true) => return,
            (State::Open { .. }, false) => {
                tracing::info!("Keystone no longer times out");
                State::Closed {
                    timeouts_in_a_row: 0,
                }
            }
            (State::Closed { .. }, false) => State::Closed {
                timeouts_in_a_row: 0,
            },
            (State::Closed { timeouts_in_a_row }, true)
                if timeouts_in_a_row + 1 < TIMEOUTS_TO_OPEN =>
            {
                State::Closed {
                    timeouts_in_a_row: timeouts_in_a_row + 1,
                }
            }
            (State::Closed { .. }, true) => {
                tracing::warn!(
                    "Keystone keeps timing out; failing at once until a probe is answered"
                );
                State::Open { next_probe: now }
            }
        };
        self.open.set(matches!(*state, State::Open { .. }).into());
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn opens_on_timeouts_in_a_row_and_closes_on_an_answer() {
        let breaker = Breaker::new(&mut metrics::registry());
        let now = Instant::now();
        for timed_out in [true, true, true, true, false, true, true, true, true] {
            breaker.record(timed_out, now);
            assert_eq!(breaker.passage(now), Passage::Free);
        }
        breaker.record(true, now);
        assert_eq!(breaker.passage(now), Passage::Probe);
        assert_eq!(breaker.passage(now + PROBE_PERIOD / 2), Passage::Barred);
        breaker.record(true, now + PROBE_PERIOD / 2);
        assert_eq!(breaker.passage(now + PROBE_PERIOD), Passage::Probe);
        breaker.record(false, now + PROBE_PERIOD);
        assert_eq!(breaker.passage(now + PROBE_PERIOD), Passage::Free);
    }
}
