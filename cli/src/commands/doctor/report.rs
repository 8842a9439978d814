//! The report on stdout. Each line is printed at once, since the next check may be slow.

use std::fmt::Display;

use chrono::{DateTime, TimeDelta, Utc};

use crate::error::{Error, Result};
use crate::terminal::output::{self, printable, span};

/// One step of a TOTP passcode.
pub const MAX_SKEW: TimeDelta = TimeDelta::seconds(30);

#[derive(Clone, Copy)]
pub enum Check {
    Settings,
    Connection,
    Tls,
    Clock,
    Login,
    Project,
    Cache,
    Kubeconfig,
    Token,
    Issuer,
    Cluster,
}

impl Check {
    pub fn ok(self, finding: impl Display) -> Result<()> {
        self.line("ok", finding)
    }

    pub fn warn(self, finding: impl Display) -> Result<()> {
        self.line("warn", finding)
    }

    pub fn fail(self) -> Result<()> {
        self.line("FAIL", "")
    }

    /// Marks this check as the broken one. The error, which says why, ends the command.
    pub fn broken(self, error: Error) -> Error {
        // The cause matters more than a closed stdout.
        let _ = self.fail();
        error
    }

    fn line(self, verdict: &str, finding: impl Display) -> Result<()> {
        let name = match self {
            Self::Settings => "settings",
            Self::Connection => "connection",
            Self::Tls => "TLS",
            Self::Clock => "clock",
            Self::Login => "login",
            Self::Project => "project",
            Self::Cache => "cache",
            Self::Kubeconfig => "kubeconfig",
            Self::Token => "token",
            Self::Issuer => "issuer",
            Self::Cluster => "cluster",
        };
        unindented(format_args!("{verdict:<6}{name:<12}{finding}"))
    }
}

/// A line that belongs to the check above it.
pub fn detail(text: impl Display) -> Result<()> {
    unindented(format_args!("{:18}{text}", ""))
}

pub fn unindented(line: impl Display) -> Result<()> {
    output::print(printable(line.to_string().trim_end()) + "\n")
}

/// Such as "10m behind Keystone's", where a clock is far enough off to matter.
pub fn skew(time: DateTime<Utc>, keystone_time: DateTime<Utc>) -> Option<String> {
    let lead = time - keystone_time;
    let side = if lead > TimeDelta::zero() { "ahead of" } else { "behind" };
    let size = span(lead.abs().to_std().unwrap_or_default());
    (lead.abs() > MAX_SKEW).then(|| format!("{size} {side} Keystone's"))
}

pub trait OrBroken<T> {
    fn or_broken(self, check: Check) -> Result<T>;
}

impl<T, E: Into<Error>> OrBroken<T> for Result<T, E> {
    fn or_broken(self, check: Check) -> Result<T> {
        self.map_err(|error| check.broken(error.into()))
    }
}
