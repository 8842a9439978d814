//! From the text of a policy to its clauses.
//!
//! Bad JSON or a value of the wrong type is an error, and the policy is not used. A rule that is
//! well formed but cannot be understood is a warning: it allows nothing, and the others stand.

mod conditions;
mod grants;
mod json;
mod misspelling;
mod reader;

use self::json::Value;
use self::reader::Reader;
use super::clause::{Clause, Origin};
use crate::document::Findings;

/// The number of rules, and their clauses.
pub fn rules(text: &str, findings: &mut Findings) -> (usize, Vec<Clause>) {
    let (mut count, mut clauses) = (0, Vec::new());
    if text.trim().is_empty() {
        findings.error(
            None,
            "it is empty; a policy that allows nothing is written []",
        );
        return (count, clauses);
    }
    let read = json::each_element(text, |node, lines| {
        count += 1;
        let origin = Origin {
            rule: count,
            line: lines.of(node),
        };
        clauses.extend(rule(node, origin, &mut Reader::new(count, lines, findings)));
    });
    if let Err(error) = read {
        let (line, column) = (error.line(), error.column());
        let message = error.to_string();
        let cause = message.trim_end_matches(&format!(" at line {line} column {column}"));
        let place = match count {
            0 if !text.trim_start().starts_with('[') => "a policy is a JSON list".to_owned(),
            0 => "rule 1: bad JSON".to_owned(),
            count => format!("after rule {count}: bad JSON"),
        };
        findings.error(
            Some(line),
            format_args!("{place}: {cause} at column {column}"),
        );
    }
    clauses.shrink_to_fit();
    (count, clauses)
}

fn rule(node: &Value, origin: Origin, reader: &mut Reader) -> Vec<Clause> {
    let keys = [
        "users",
        "match",
        "resource",
        "nonresource",
        "resource_permissions",
        "nonresource_permissions",
    ];
    let fields = reader.fields(node, "a rule", keys);
    let [
        users,
        matches,
        resource,
        nonresource,
        permissions,
        path_permissions,
    ] = fields.known;

    let users = users.map_or_else(Vec::new, |users| conditions::users(users, reader));
    let matches = conditions::matches(matches, reader);
    // Format 2 expects `users`, so a `match` does not explain its absence there.
    let needs_users = matches.is_empty() || permissions.is_some() || path_permissions.is_some();
    if users.is_empty() && needs_users {
        conditions::disable_if_misspelt(&fields.unknown, "the rule names no users", reader);
    }

    let halves = [
        (
            "resource",
            resource.map(|node| grants::resource(node, reader)),
            permissions.map(|node| grants::permissions(node, reader)),
        ),
        (
            "nonresource",
            nonresource.map(|node| grants::path(node, reader)),
            path_permissions.map(|node| grants::path_permissions(node, reader)),
        ),
    ];
    if reader.understood() && fields.known[2..].iter().all(Option::is_none) {
        reader.warn(node, "it grants nothing");
    }

    let mut clauses = Vec::new();
    for (key, format_1, format_2) in halves {
        if format_1.is_some() && format_2.is_some() {
            reader.warn(node, format_args!("{key}_permissions hides {key}"));
        }
        let is_narrowed_by_match = format_2.is_some() && !matches.is_empty();
        clauses.extend(format_2.or(format_1.flatten()).map(|grant| Clause {
            origin,
            conditions: [users.as_slice(), &matches].concat().into(),
            grant,
            is_narrowed_by_match,
        }));
    }
    clauses.retain(|_| reader.understood());
    clauses
}
