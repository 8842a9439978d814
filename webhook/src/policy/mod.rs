//! Authorization: a list of allow rules, and the decisions that follow from it.
//!
//! [`parse`] reads both rule formats into clauses, each a set of conditions on the user and one
//! grant. [`Policy::decide`] finds the first clause that covers a request, through an index, so
//! that the cost of a decision does not grow with the number of projects.

mod authorizer;
mod clause;
mod command;
mod explain;
mod grant;
mod index;
mod lint;
mod names;
mod parse;
#[cfg(test)]
mod properties;
mod request;

pub use authorizer::{Authorizer, Decision};
pub use command::PolicyCommand;
pub use request::{Request, ResourceRequest, Subject};

use crate::source::{Document, Findings};
use clause::{Clause, Origin};
use index::Index;

/// A compiled policy. The default one allows nothing.
#[derive(Debug, Default)]
pub struct Policy {
    rules: usize,
    /// In the order of their rules.
    clauses: Vec<Clause>,
    index: Index,
}

impl Policy {
    /// The first rule that allows the request.
    fn decide(&self, subject: &Subject, request: &Request) -> Option<Origin> {
        let first = self.index.first(subject, |position| {
            let clause = &self.clauses[position];
            clause.unmet(subject).is_none() && clause.grant.covers(request)
        })?;
        Some(self.clauses[first].origin)
    }
}

impl Document for Policy {
    const NAME: &'static str = "policy";
    const CONFIG_MAP_KEY: &'static str = "policies";
    const MAX_BYTES: usize = 16 << 20;

    fn parse(text: &str, findings: &mut Findings) -> Self {
        let (rules, clauses) = parse::rules(text, findings);
        Self {
            rules,
            index: Index::of(&clauses),
            clauses,
        }
    }

    fn rules(&self) -> usize {
        self.rules
    }
}
