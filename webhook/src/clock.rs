//! How far this machine's clock is from a server's, by the `Date` of a reply.

use std::fmt;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};

use crate::lock;

/// Keystone allows as much between its own nodes.
const MAX_SKEW_SECONDS: u32 = 60;
/// No clock drifts far in this time.
const MAX_AGREEMENT_AGE: Duration = Duration::from_secs(24 * 60 * 60);

pub const CLOCK_HINT: &str = "on the machine whose clock is wrong, run: timedatectl set-ntp true";

/// The seconds by which this machine is ahead.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Skew(i32);

impl Skew {
    /// The server read its clock at some time from `asked` to `answered`, so a slow reply is no skew.
    pub fn of(date: Option<DateTime<Utc>>, asked: DateTime<Utc>, answered: DateTime<Utc>) -> Self {
        let seconds = date.map_or(0, |date| (date.max(asked).min(answered) - date).num_seconds());
        Self(seconds.clamp(i32::MIN.into(), i32::MAX.into()) as i32)
    }

    /// Whether a cluster token would live far longer or shorter than it should.
    pub fn is_too_large(self) -> bool {
        self.0.unsigned_abs() > MAX_SKEW_SECONDS
    }
}

/// Such as `10m ahead of`.
impl fmt::Display for Skew {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let span = humantime::format_duration(Duration::from_secs(self.0.unsigned_abs().into()));
        write!(f, "{span} {}", if self.0 < 0 { "behind" } else { "ahead of" })
    }
}

/// A time that Keystone had reached at some instant, from the last reply that agreed with this machine.
/// By it, one node with a wrong clock is told from a wrong clock here.
#[derive(Default)]
pub struct Agreement(Mutex<Option<(Instant, DateTime<Utc>)>>);

impl Agreement {
    /// Whether this machine is far ahead of Keystone, given one more `skew` and when it was `measured`.
    /// Only that makes a token live too long. `now` is read from both of this machine's clocks.
    pub fn is_fast(
        &self,
        skew: Skew,
        measured: DateTime<Utc>,
        now: (Instant, DateTime<Utc>),
    ) -> bool {
        let (instant, time) = now;
        let is_near = |reached| time - reached <= TimeDelta::seconds(MAX_SKEW_SECONDS.into());
        let mut last = lock(&self.0);
        let reached = measured - TimeDelta::seconds(skew.0.max(0).into());
        if is_near(reached) {
            *last = Some((instant, reached));
        }
        let still_agrees = last.is_some_and(|(then, reached)| {
            let age = instant - then;
            age < MAX_AGREEMENT_AGE && is_near(reached + age)
        });
        skew.0 > 0 && skew.is_too_large() && !still_agrees
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_slow_node_is_outvoted_until_this_clock_jumps_or_a_day_has_passed() {
        let (agreement, start) = (Agreement::default(), Instant::now());
        for (passed, jump, skew, is_fast) in [
            (0, 0, 600, true),
            (1, 0, 0, false),
            (2, 0, 600, false),
            (3, 600, 600, true),
            (4, 0, -600, false),
            (86_000, 0, 600, false),
            (87_000, 0, 600, true),
            (87_001, 0, 50, false),
            (87_002, 50, 100, true),
        ] {
            let time = DateTime::UNIX_EPOCH + Duration::from_secs(passed + jump);
            let now = (start + Duration::from_secs(passed), time);
            assert_eq!(agreement.is_fast(Skew(skew), time, now), is_fast, "{passed}");
        }
    }

    #[test]
    fn only_a_date_outside_the_request_counts() {
        let at = |seconds: i64| DateTime::from_timestamp(1_800_000_000 + seconds, 0).unwrap();
        for (date, expected) in [
            (None, None),
            (Some(0), None),
            (Some(90), None),
            (Some(-60), None),
            (Some(150), None),
            (Some(-600), Some("10m ahead of")),
            (Some(690), Some("10m behind")),
        ] {
            let skew = Skew::of(date.map(at), at(0), at(90));
            assert_eq!(skew.is_too_large().then(|| skew.to_string()).as_deref(), expected);
        }
        assert!(Skew::of(Some(DateTime::<Utc>::MAX_UTC), at(0), at(0)).is_too_large());
    }
}
