//! Asks the cluster through kubectl itself, so that all of its rules and settings apply.

use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::program::{self, Access, Fault};

const MAX_QUOTED_CHARS: usize = 500;
const MAX_STDERR_BYTES: u64 = 1 << 20;

pub struct Kubectl {
    pub program: PathBuf,
    /// The flags that name the context.
    pub context: Vec<String>,
    pub limit: Duration,
}

/// What kubectl said on stderr.
pub struct Failure(String);

#[derive(Clone, Copy, PartialEq)]
pub enum Cause {
    Forbidden,
    Unauthorized,
    Certificate,
    Plugin,
    Other,
}

impl Kubectl {
    /// Its stdout, or why it failed.
    pub fn run(&self, args: &[&str]) -> io::Result<Result<String, Failure>> {
        let mut command = Command::new(&self.program);
        command.args(args).args(&self.context);
        let mut stderr = tempfile::tempfile()?;
        let access = Access::Detached { stderr: stderr.try_clone()?.into() };
        Ok(match program::run(command, access, self.limit) {
            Ok(stdout) => Ok(String::from_utf8_lossy(&stdout).into_owned()),
            Err(Fault::NotRun(cause)) => return Err(cause),
            Err(Fault::Failed(_)) => {
                let mut said = Vec::new();
                stderr.rewind()?;
                stderr.take(MAX_STDERR_BYTES).read_to_end(&mut said)?;
                Err(Failure(String::from_utf8_lossy(&said).into_owned()))
            }
            Err(Fault::TimedOut(limit)) => Err(Failure(format!("gave up after {limit:?}"))),
            Err(fault @ Fault::TooLong) => Err(Failure(format!("it {fault}"))),
        })
    }

    /// The clock of a cluster that refuses. At this level kubectl logs each reply's headers.
    pub fn time_of_refusal(&self) -> Option<DateTime<Utc>> {
        let Failure(log) = self.run(&["get", "--raw=/api", "-v=8"]).ok()?.err()?;
        let date = |line: &str| DateTime::parse_from_rfc2822(line.split_once("Date: ")?.1).ok();
        log.lines().find_map(date).map(|date| date.to_utc())
    }
}

impl Failure {
    /// kubectl has one exit status for all causes, so its words are all that tells them apart.
    pub fn cause(&self) -> Cause {
        const SIGNS: [(&str, Cause); 5] = [
            ("(Forbidden)", Cause::Forbidden),
            ("You must be logged in", Cause::Unauthorized),
            ("x509:", Cause::Certificate),
            ("unable to load root certificates", Cause::Certificate),
            ("getting credentials", Cause::Plugin),
        ];
        let sign = SIGNS.into_iter().find(|(words, _)| self.0.contains(words));
        sign.map_or(Cause::Other, |(_, cause)| cause)
    }

    pub fn last_line(&self) -> String {
        let line = self.0.lines().rfind(|line| !line.trim().is_empty());
        line.unwrap_or_default().chars().take(MAX_QUOTED_CHARS).collect()
    }
}
