//! Authorization: a list of allow rules, and the decisions that follow from it.
//!
//! [`parse`] reads both rule formats into clauses, each a set of conditions on the user and one
//! grant. [`Policy::decide`] finds the first clause that covers a request, through an index, so
//! that the cost of a decision does not grow with the number of projects.

mod clause;
mod explain;
mod grant;
mod lint;
mod parse;
mod resources;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::fmt;

use self::clause::{Attribute, Clause, Condition, Origin};
pub use self::explain::explain;
use self::grant::NameSet;
pub use self::resources::BuiltIn;
use crate::document::{Document, Findings};
use crate::identity::names::is_shaped_like_id;

/// A compiled policy. The default one allows nothing.
#[derive(Debug, Default)]
pub struct Policy {
    rules: usize,
    /// In the order of their rules.
    clauses: Vec<Clause>,
    index: Index,
    /// The values of the conditions that a project's id can meet.
    projects: NameSet,
    /// Whether one of those is shaped like an id.
    pub names_projects: bool,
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
    pub fn decide(&self, subject: &Subject, request: &Request) -> Option<Origin> {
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
        let projects: NameSet = projects.collect();
        let names_projects = projects.iter().any(is_shaped_like_id);
        Self { rules, projects, names_projects, index: Index::of(&clauses), clauses }
    }

    fn rules(&self) -> usize {
        self.rules
    }
}

/// A user who logged in through Keystone, under the names that Kubernetes knows.
#[derive(Debug, Default)]
pub struct Subject<'a> {
    pub user_name: &'a str,
    pub user_id: &'a str,
    pub groups: &'a [String],
    pub roles: &'a [String],
    pub project_names: &'a [String],
    pub project_ids: &'a [String],
}

/// A request for a resource, or for another path such as `/healthz`.
#[derive(Debug, Clone, Copy)]
pub enum Request<'a> {
    Resource(ResourceRequest<'a>),
    Path { verb: &'a str, path: &'a str },
}

/// As in Kubernetes, an empty field means the core group, no namespace or no subresource.
#[derive(Debug, Clone, Copy, Default)]
pub struct ResourceRequest<'a> {
    pub verb: &'a str,
    pub namespace: &'a str,
    pub group: &'a str,
    pub resource: &'a str,
    pub subresource: &'a str,
}

impl fmt::Display for Request<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let request = match self {
            Self::Path { verb, path } => return write!(f, "{verb} {path}"),
            Self::Resource(request) => request,
        };
        write!(f, "{} {}", request.verb, request.resource)?;
        if !request.group.is_empty() {
            write!(f, ".{}", request.group)?;
        }
        if !request.subresource.is_empty() {
            write!(f, "/{}", request.subresource)?;
        }
        match request.namespace {
            "" => f.write_str(" across the cluster"),
            namespace => write!(f, " in the namespace {namespace}"),
        }
    }
}

/// Finds the clauses that can apply to a user without looking at the others.
///
/// All of a clause's conditions must hold, so it is enough to file it under the values of one. The
/// rarest is taken: in a policy with a rule per project, that is the project and not the role.
/// Every list holds positions of clauses, ascending.
#[derive(Debug, Default)]
struct Index {
    by_value: [HashMap<Box<str>, Vec<usize>>; Attribute::ALL.len()],
    for_everyone: Vec<usize>,
}

impl Index {
    fn of(clauses: &[Clause]) -> Self {
        let mut uses: HashMap<(Attribute, &str), usize> = HashMap::new();
        for condition in clauses.iter().flat_map(|clause| &clause.conditions) {
            for value in condition.any_of.iter() {
                *uses.entry((condition.attribute, value)).or_default() += 1;
            }
        }
        let most_uses = |condition: &&Condition| {
            let values = condition.any_of.iter();
            values.map(|value| uses[&(condition.attribute, value)]).max()
        };

        let mut index = Self::default();
        for (position, clause) in clauses.iter().enumerate() {
            let Some(rarest) = clause.conditions.iter().min_by_key(most_uses) else {
                index.for_everyone.push(position);
                continue;
            };
            let lists = &mut index.by_value[rarest.attribute as usize];
            for value in rarest.any_of.iter() {
                lists.entry(value.into()).or_default().push(position);
            }
        }
        index
    }

    /// The lowest position that can apply to the subject and that `allows` accepts.
    fn first(&self, subject: &Subject, allows: impl Fn(usize) -> bool) -> Option<usize> {
        let filed = Attribute::ALL.into_iter().flat_map(|attribute| {
            let lists = &self.by_value[attribute as usize];
            attribute.values(subject).filter_map(|value| lists.get(value))
        });
        filed.chain([&self.for_everyone]).fold(None, |best, list| {
            list.iter()
                .copied()
                .take_while(|&position| best.is_none_or(|best| position < best))
                .find(|&position| allows(position))
                .or(best)
        })
    }
}
