//! Runs a command to its end, within a deadline, and keeps what it printed.

use std::fs::File;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::Value;

use crate::{DEADLINE, Process, Scratch};

#[derive(Debug, Clone)]
pub struct Run {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    /// Runs a command with no input.
    #[track_caller]
    pub fn of(command: &mut Command) -> Self {
        Running::start(command.stdin(Stdio::null())).finish()
    }

    /// Asserts exit status 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert_eq!(self.code, Some(0), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Asserts this exit status, and that stderr has each of `parts`.
    #[track_caller]
    pub fn failure(self, code: i32, parts: &[&str]) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in stderr: {}", self.stderr);
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("stdout is not JSON ({error}): {self:?}"))
    }
}

/// A command under way, with the input that it has been given.
pub struct Running {
    pub process: Process,
    outputs: Scratch,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let outputs = Scratch::new("run");
        let file = |name| File::create(outputs.path(name)).expect("the output file can be made");
        let process = Process::spawn(command.stdout(file("stdout")).stderr(file("stderr")));
        Self { process, outputs }
    }

    /// What it has printed so far.
    pub fn stdout(&self) -> String {
        self.outputs.read("stdout")
    }

    pub fn stderr(&self) -> String {
        self.outputs.read("stderr")
    }

    #[track_caller]
    pub fn finish(self) -> Run {
        self.finish_within(DEADLINE)
    }

    #[track_caller]
    pub fn finish_within(mut self, deadline: Duration) -> Run {
        let code = self.process.wait_for_exit_within(deadline).code();
        Run { code, stdout: self.stdout(), stderr: self.stderr() }
    }
}
