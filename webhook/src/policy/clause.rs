//! A clause: whom a rule is for, and one thing that it grants them.
//!
//! A rule has up to two, one for resources and one for other paths.

use std::fmt;

use super::Subject;
use super::grant::{Grant, NameSet};
use crate::identity::names::{READ_ONLY_PREFIX, is_shaped_like_id};

/// One grant, and the conditions for it.
#[derive(Debug)]
pub struct Clause {
    pub origin: Origin,
    /// All must hold. With none, the clause is for every Keystone user.
    pub conditions: Box<[Condition]>,
    pub grant: Grant,
    /// Whether `match` restricts a grant of format 2, which k8s-keystone-auth leaves open.
    pub is_narrowed_by_match: bool,
}

impl Clause {
    /// The first condition that the subject fails.
    pub fn unmet(&self, subject: &Subject) -> Option<&Condition> {
        self.conditions.iter().find(|condition| {
            !condition.attribute.values(subject).any(|value| condition.any_of.contains(value))
        })
    }
}

/// Where a rule stands in its file. Both numbers count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Origin {
    pub rule: usize,
    pub line: usize,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rule {} (line {})", self.rule, self.line)
    }
}

/// Holds if the subject has any of these values for the attribute.
#[derive(Debug, Clone)]
pub struct Condition {
    pub attribute: Attribute,
    pub any_of: NameSet,
}

/// What a condition looks at.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Attribute {
    User,
    Group,
    Project,
    Role,
}

impl Attribute {
    pub const ALL: [Self; 4] = [Self::User, Self::Group, Self::Project, Self::Role];

    /// Its `type` in a `match` entry.
    pub fn name(self) -> &'static str {
        match self {
            Self::User => "user",
            Self::Group => "group",
            Self::Project => "project",
            Self::Role => "role",
        }
    }

    /// What the subject offers to a condition on this attribute.
    ///
    /// Whoever manages a domain may name a user or project after another's id, so a name of that
    /// shape is not offered. Nor is the id in a read-only token, which would make it its user again.
    pub fn values<'a>(self, subject: &'a Subject) -> impl Iterator<Item = &'a str> {
        let (name, id, names, others): (_, _, &[String], &[String]) = match self {
            Self::User if subject.user_name.starts_with(READ_ONLY_PREFIX) => {
                (Some(subject.user_name), None, &[], &[])
            }
            Self::User => (Some(subject.user_name), Some(subject.user_id), &[], &[]),
            Self::Group => (None, None, &[], subject.groups),
            Self::Project => (None, None, subject.project_names, subject.project_ids),
            Self::Role => (None, None, &[], subject.roles),
        };
        name.into_iter()
            .chain(names.iter().map(String::as_str))
            .filter(|name| !is_shaped_like_id(name))
            .chain(id)
            .chain(others.iter().map(String::as_str))
            .filter(|value| !value.is_empty())
    }
}
