//! The errors and warnings that reading a document brought up.

use std::fmt::Display;

/// Kept of each severity, so that a long run of faults costs no more memory than a short one.
const KEPT: usize = 1000;

#[derive(Debug, Default)]
pub struct Findings {
    /// With any of these, the document must not be used.
    pub errors: FindingList,
    pub warnings: FindingList,
}

impl Findings {
    pub fn error(&mut self, line: Option<usize>, message: impl Display) {
        self.errors.add(line, message);
    }

    pub fn warn(&mut self, line: Option<usize>, message: impl Display) {
        self.warnings.add(line, message);
    }
}

#[derive(Debug, Default)]
pub struct FindingList {
    kept: Vec<(Option<usize>, String)>,
    count: usize,
}

impl FindingList {
    fn add(&mut self, line: Option<usize>, message: impl Display) {
        self.count += 1;
        if self.kept.len() < KEPT {
            let position = self.kept.partition_point(|(earlier, _)| *earlier <= line);
            self.kept.insert(position, (line, message.to_string()));
        }
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// The first, with the number of others.
    pub fn first(&self, place: &str) -> Option<String> {
        let first = self.located(place).next()?;
        Some(match self.count - 1 {
            0 => first,
            more => format!("{first} (and {more} more)"),
        })
    }

    /// Each as `PLACE:LINE: MESSAGE`, in the order of their lines.
    pub fn located<'a>(&'a self, place: &'a str) -> impl Iterator<Item = String> {
        self.kept.iter().map(move |(line, message)| match line {
            Some(line) => format!("{place}:{line}: {message}"),
            None => format!("{place}: {message}"),
        })
    }
}
