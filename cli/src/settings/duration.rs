//! The settings that limit a wait.

use std::time::Duration;

use super::key::Key;
use super::layer::Layer;
use super::value::Value;
use crate::error::Result;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
/// Enough for a first login with a second factor, and as long as Keystone's receipts last.
const DEFAULT_LOGIN_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub fn timeout(value: Option<&Value>) -> Result<Duration> {
    time_limit(Key::Timeout, value, DEFAULT_TIMEOUT)
}

pub fn login_timeout(settings: &Layer) -> Result<Duration> {
    let value = settings.get(Key::LoginTimeout);
    time_limit(Key::LoginTimeout, value, DEFAULT_LOGIN_TIMEOUT)
}

fn time_limit(key: Key, value: Option<&Value>, default: Duration) -> Result<Duration> {
    let Some(value) = value else {
        return Ok(default);
    };
    match parse_duration(value.text()) {
        Ok(Duration::ZERO) => Err(value.invalid(key, "it must be more than 0")),
        Ok(timeout) => Ok(timeout.min(MAX_TIMEOUT)),
        Err(problem) => Err(value.invalid(key, problem)),
    }
}

/// Seconds, as OpenStack's tools take them, or a duration with units.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    (seconds.or_else(|| humantime::parse_duration(text).ok()))
        .ok_or("it must be a number of seconds, or a duration such as 90s or 10m")
}
