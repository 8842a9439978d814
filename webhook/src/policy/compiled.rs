//! A policy that is ready to decide: its clauses and their index.

use std::collections::BTreeSet;

use super::clause::{Attribute, Clause, Origin};
use super::index::Index;
use super::request::{Request, Subject};
use super::selector::NameSet;
use super::{lint, parse};
use crate::document::{Document, Findings};

/// A compiled policy. The default one allows nothing.
#[derive(Debug, Default)]
pub struct Policy {
    rules: usize,
    /// In the order of their rules.
    pub(super) clauses: Vec<Clause>,
    index: Index,
    /// The values of the conditions that a project's id can meet.
    projects: NameSet,
}

impl Policy {
    /// Whether a rule is for the project with this id, or for the project's group.
    pub fn names_project(&self, id: &str) -> bool {
        self.projects.contains(id)
    }

    /// What each rule means here and not to k8s-keystone-auth, in the order of the rules.
    pub fn differences(&self, has_home_projects: bool) -> BTreeSet<(Origin, String)> {
        let of = |clause: &Clause| {
            let (origin, notes) = (clause.origin, lint::differences(clause, has_home_projects));
            notes.into_iter().map(move |note| (origin, note))
        };
        self.clauses.iter().flat_map(of).collect()
    }

    /// The first rule that allows the request.
    pub(super) fn decide(&self, subject: &Subject, request: &Request) -> Option<Origin> {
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
        let conditions = clauses.iter().flat_map(|clause| &clause.conditions);
        let projects = conditions
            .filter(|it| matches!(it.attribute, Attribute::Project | Attribute::Group))
            .flat_map(|it| it.any_of.iter());
        Self {
            rules,
            projects: projects.collect(),
            index: Index::of(&clauses),
            clauses,
        }
    }

    fn rules(&self) -> usize {
        self.rules
    }
}
