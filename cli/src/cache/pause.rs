//! An error that is repeated for a while, in place of the wait or the prompt that led to it.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};

use super::key::file_name;
use super::store::Cache;
use crate::error::{Error, Kind, Result};

/// A pause that began further in the future is void: the clock was set back.
const MAX_CLOCK_STEP: TimeDelta = TimeDelta::minutes(1);

pub struct Pause<'a> {
    cache: &'a Cache,
    file: String,
}

#[derive(Serialize, Deserialize)]
struct Failure {
    at: DateTime<Utc>,
    message: String,
    hint: Option<String>,
}

/// What is left of a pause.
pub(super) fn rest(
    start: DateTime<Utc>,
    length: TimeDelta,
    now: DateTime<Utc>,
) -> Option<TimeDelta> {
    let passed = now - start;
    (passed > -MAX_CLOCK_STEP && passed < length).then(|| length - passed)
}

impl<'a> Pause<'a> {
    /// Whoever names the same `subject` shares it.
    pub fn of<'b>(cache: &'a Cache, subject: impl IntoIterator<Item = &'b str>) -> Self {
        let file = file_name(subject, "pause");
        Self { cache, file }
    }

    /// How long it goes on, for a caller who grants it this `length`, of an hour at most.
    pub fn rest(&self, length: TimeDelta, now: DateTime<Utc>) -> Option<TimeDelta> {
        rest(self.cache.note::<Failure>(&self.file)?.at, length, now)
    }

    /// Repeats its error while it goes on.
    pub fn ensure_over(&self, length: TimeDelta, now: DateTime<Utc>) -> Result<()> {
        match self.cache.note::<Failure>(&self.file) {
            Some(Failure { at, message, hint }) if rest(at, length, now).is_some() => Err(Error {
                kind: Kind::NotRetried,
                message: format!("{message} (a moment ago; not tried again)"),
                hint,
            }),
            _ => Ok(()),
        }
    }

    pub fn start(&self, error: &Error, now: DateTime<Utc>) {
        let failure = Failure { at: now, message: error.message.clone(), hint: error.hint.clone() };
        self.cache.sweep_notes(now);
        self.cache.set_note(&self.file, Some(&failure));
    }

    pub fn end(&self) {
        self.cache.set_note::<Failure>(&self.file, None);
    }
}
