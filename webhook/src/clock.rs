//! How far this machine's clock is from a server's, by the `Date` of a reply.

use std::fmt;
use std::time::Duration;

use chrono::{DateTime, Utc};

/// Keystone allows as much between its own nodes.
const MAX_SKEW_SECONDS: u32 = 60;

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

#[cfg(test)]
mod tests {
    use super::*;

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
