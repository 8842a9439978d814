//! A config that an operator writes, and the errors and warnings from reading it.

use std::fmt::Display;
use std::path::Path;

use keystone_shared::text::{self, ReadError};

/// For each thread that may parse a document, which recurses as deep as the document nests.
pub const STACK_BYTES: usize = 8 << 20;

/// Findings kept of each severity. Further ones are only counted, which bounds their memory.
const MAX_KEPT: usize = 1000;

/// A format that a file or ConfigMap can hold. The default value stands for a deleted document.
pub trait Document: Default + Send + Sync + 'static {
    /// Its name in logs and metrics.
    const NAME: &'static str;
    /// Its key in a ConfigMap.
    const CONFIG_MAP_KEY: &'static str;
    /// The largest file that is read.
    const MAX_BYTES: usize;

    /// Reads `text`. The value must not be used if an error was added to `findings`.
    fn parse(text: &str, findings: &mut Findings) -> Self;

    fn from_text(text: &str) -> (Self, Findings) {
        let mut findings = Findings::default();
        (Self::parse(text, &mut findings), findings)
    }

    fn from_file(path: &Path) -> Result<(Self, Findings), ReadError> {
        Ok(Self::from_text(&text::read(path, Self::MAX_BYTES)?))
    }

    /// Whether a ConfigMap that has `key`, and not the document's, may stand for the default value.
    fn may_be_absent_beside(_key: &str) -> bool {
        true
    }

    /// Keeps what must outlive `previous`, the value that this one is about to replace.
    fn follow(&mut self, _previous: &Self, _findings: &mut Findings) {}

    /// The number of rules or role mappings, for logs and metrics.
    fn rules(&self) -> usize;
}

/// The errors and warnings of one document.
#[derive(Debug, Default)]
pub struct Findings {
    /// With any of these, the document must not be used.
    pub errors: FindingList,
    pub warnings: FindingList,
}

impl Findings {
    /// Adds an error, with its line if it has one.
    pub fn error(&mut self, line: Option<usize>, message: impl Display) {
        self.errors.add(line, message);
    }

    /// Adds a warning, with its line if it has one.
    pub fn warn(&mut self, line: Option<usize>, message: impl Display) {
        self.warnings.add(line, message);
    }
}

/// The findings of one severity.
#[derive(Debug, Default)]
pub struct FindingList {
    kept: Vec<(Option<usize>, String)>,
    count: usize,
}

impl FindingList {
    fn add(&mut self, line: Option<usize>, message: impl Display) {
        self.count += 1;
        if self.kept.len() < MAX_KEPT {
            let position = self.kept.partition_point(|(earlier, _)| *earlier <= line);
            self.kept.insert(position, (line, message.to_string()));
        }
    }

    /// How many were added, including those that were not kept.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The first finding, followed by the number of others.
    pub fn first(&self, file: &str) -> Option<String> {
        let first = self.located(file).next()?;
        Some(match self.count - 1 {
            0 => first,
            more => format!("{first} (and {more} more)"),
        })
    }

    /// Each as `FILE:LINE: MESSAGE`, in the order of their lines.
    pub fn located<'a>(&'a self, file: &'a str) -> impl Iterator<Item = String> {
        self.kept.iter().map(move |(line, message)| match line {
            Some(line) => format!("{file}:{line}: {message}"),
            None => format!("{file}: {message}"),
        })
    }
}
