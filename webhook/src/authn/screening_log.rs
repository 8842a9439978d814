//! Counts the tokens that are screened out. Each reason is logged now and then, since a flood of
//! them must not flood the log.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

use super::screen::Screened;
use crate::metrics::metrics;

const PERIOD: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct ScreeningLog {
    /// For each reason, when it may be logged again.
    quiet_until: Mutex<HashMap<Screened, Instant>>,
}

impl ScreeningLog {
    pub fn record(&self, screened: Screened, now: Instant) {
        let (reason, detail) = (screened.label(), screened.to_string());
        let total = metrics().screened_tokens.with([reason]).inc() + 1;
        if self.is_due(screened, now) {
            tracing::info!(reason, detail, total, "token screened out");
        } else {
            tracing::debug!(reason, detail, "token screened out");
        }
    }

    fn is_due(&self, screened: Screened, now: Instant) -> bool {
        let mut all = self
            .quiet_until
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        let until = all.entry(screened).or_insert(now);
        let is_due = now >= *until;
        if is_due {
            *until = now + PERIOD;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reason_is_due_once_a_minute() {
        let (log, start) = (ScreeningLog::default(), Instant::now());
        let due = |screened, seconds| log.is_due(screened, start + Duration::from_secs(seconds));
        assert!(due(Screened::Foreign, 0) && due(Screened::TooLong, 1));
        assert!(!due(Screened::Foreign, 59) && due(Screened::Foreign, 60));
    }
}
