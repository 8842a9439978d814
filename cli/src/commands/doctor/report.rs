//! The report on stdout. Each line is printed at once, since the next check may be slow.

use std::fmt::Display;

use crate::error::{Error, Result};
use crate::terminal::output::{self, printable};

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

    /// Marks this check as the broken one. The error, which says why, ends the command.
    pub fn broken(self, error: Error) -> Error {
        // The cause matters more than a closed stdout.
        let _ = self.line("FAIL", "");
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
        print_line(&format!("{verdict:<6}{name:<12}{finding}"))
    }
}

/// A line that belongs to the check above it.
pub fn detail(text: impl Display) -> Result<()> {
    print_line(&format!("{:18}{text}", ""))
}

fn print_line(line: &str) -> Result<()> {
    output::print(printable(line.trim_end()) + "\n")
}

pub trait OrBroken<T> {
    fn or_broken(self, check: Check) -> Result<T>;
}

impl<T, E: Into<Error>> OrBroken<T> for Result<T, E> {
    fn or_broken(self, check: Check) -> Result<T> {
        self.map_err(|error| check.broken(error.into()))
    }
}
