//! The report on stdout: a line for each check, with the warnings that the server would log.

use std::fmt::{Debug, Display};
use std::sync::{Arc, Mutex};

use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

use crate::clock::{CLOCK_HINT, Skew};
use crate::commands::print;
use crate::lock;
use crate::logging::{self, escaped};

pub const PEM_HINT: &str = "check the path, and that the file is readable PEM";

pub struct Report {
    pub log: Capture,
    pub has_fault: bool,
}

impl Report {
    pub fn start() -> Self {
        Self { log: Capture::start(), has_fault: false }
    }

    pub fn ok(&mut self, check: &str, finding: impl Display) {
        self.line("ok", check, finding);
    }

    pub fn warn(&mut self, check: &str, finding: impl Display) {
        self.line("warn", check, finding);
    }

    /// `problem` may end in a `hint:` line of its own, which then stands in for `hint`.
    pub fn fail(&mut self, check: &str, problem: impl Display, hint: &str) {
        self.has_fault = true;
        let problem = format!("{problem:#}");
        let (problem, hint) = problem.split_once("\nhint: ").unwrap_or((&problem, hint));
        self.line("FAIL", check, problem);
        self.detail(format_args!("hint: {hint}"));
    }

    /// A line only if this machine's clock is far from that of `server`.
    pub fn clock(&mut self, skew: Skew, server: &str) {
        if skew.is_too_large() {
            self.fail(
                "clock",
                format_args!("this machine's clock is {skew} {server}'s"),
                CLOCK_HINT,
            );
        }
    }

    /// A line that belongs to the check above it.
    pub fn detail(&self, text: impl Display) {
        row("", "", text);
    }

    fn line(&self, verdict: &str, check: &str, finding: impl Display) {
        for entry in self.log.take().iter().filter(|entry| entry.level <= Level::WARN) {
            row("warn", check, with_fields(entry));
        }
        row(verdict, check, finding);
    }
}

fn with_fields(Entry { message, fields, .. }: &Entry) -> String {
    let fields = fields.iter().map(|(name, value)| format!(" {name}={value:?}"));
    message.clone() + &fields.collect::<String>()
}

fn row(verdict: &str, check: &str, finding: impl Display) {
    let line = format!("{verdict:<6}{check:<13}{finding}");
    // The exit status still tells the result.
    _ = print(format!("{}\n", escaped(&line)).as_bytes());
}

/// One event of the log.
pub struct Entry {
    level: Level,
    message: String,
    /// The other fields.
    pub fields: Vec<(&'static str, String)>,
}

impl Visit for Entry {
    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.into(),
            name => self.fields.push((name, value.into())),
        }
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

/// The entries that have not been taken yet.
#[derive(Clone, Default)]
pub struct Capture(Arc<Mutex<Vec<Entry>>>);

impl Capture {
    /// Becomes the process's log, debug lines included. Call it once.
    fn start() -> Self {
        let capture = Self::default();
        tracing_subscriber::registry()
            .with(capture.clone())
            .with(logging::levels(Level::DEBUG))
            .init();
        capture
    }

    /// What was logged since the last call.
    pub fn take(&self) -> Vec<Entry> {
        std::mem::take(&mut lock(&self.0))
    }
}

impl<S: Subscriber> Layer<S> for Capture {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut entry =
            Entry { level: *event.metadata().level(), message: String::new(), fields: Vec::new() };
        event.record(&mut entry);
        lock(&self.0).push(entry);
    }
}
