//! From the text of a policy to its clauses.
//!
//! Bad JSON or a value of the wrong type is an error, and the policy is not used. A rule that is
//! well formed but cannot be understood is a warning: it allows nothing, and the others stand.

mod json;
mod reader;

use self::json::Value;
use self::reader::{Reader, is_note};
use crate::document::Findings;
use crate::identity::names::lookalike_warning;
use crate::policy::clause::{Attribute, Clause, Condition, Origin};
use crate::policy::grant::{Grant, NameSet, PathGrant, Permission, ResourceGrant, Selector};
use crate::policy::lint;

/// The number of rules, and their clauses.
pub fn rules(text: &str, findings: &mut Findings) -> (usize, Vec<Clause>) {
    let (mut count, mut clauses) = (0, Vec::new());
    if text.trim().is_empty() {
        findings.error(None, "it is empty; a policy that allows nothing is written []");
        return (count, clauses);
    }
    let read = json::each_element(text, |node, lines| {
        count += 1;
        let origin = Origin { rule: count, line: lines.of(node) };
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
        findings.error(Some(line), format_args!("{place}: {cause} at column {column}"));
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
    let [users, matches, resource, nonresource, permissions, path_permissions] = fields.known;

    let users = users.map_or_else(Vec::new, |users| read_users(users, reader));
    let matches = read_match(matches, reader);
    // Format 2 expects `users`, so a `match` does not explain its absence there.
    let needs_users = matches.is_empty() || permissions.is_some() || path_permissions.is_some();
    if users.is_empty() && needs_users {
        disable_if_misspelt(&fields.unknown, "the rule names no users", reader);
    }

    let halves = [
        (
            "resource",
            resource.map(|node| read_resource(node, reader)),
            permissions.map(|node| read_permissions(node, reader)),
        ),
        (
            "nonresource",
            nonresource.map(|node| read_path(node, reader)),
            path_permissions.map(|node| read_path_permissions(node, reader)),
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

/// `users`: any of the projects, and all of the roles.
fn read_users(node: &Value, reader: &mut Reader) -> Vec<Condition> {
    let (mut projects, mut roles) = (NameSet::default(), NameSet::default());
    let mut unknown = Vec::new();
    // Unlike a rule's own keys, these two count only in lower case.
    for (key, value) in reader.entries(node, "users") {
        match key {
            "projects" => projects = reader.names(Some(value), "users.projects"),
            "roles" => roles = reader.names(Some(value), "users.roles"),
            _ => {
                reader.unknown_key(key, value, "users", &["projects", "roles"]);
                unknown.push((key, value));
            }
        }
    }
    if roles.is_empty() {
        disable_if_misspelt(&unknown, "users names no roles", reader);
    }
    if projects.is_empty() && reader.understood() {
        reader.warn(node, "users lists no projects, so the rule matches nobody");
    }
    for (key, names) in [("projects", &projects), ("roles", &roles)] {
        warn_of_lookalikes(names, node, reader);
        if names.contains("*") {
            let message = format_args!("\"*\" is no wildcard in users.{key}, and matches nobody");
            reader.warn(node, message);
        }
    }

    let in_project = Condition { attribute: Attribute::Project, any_of: projects };
    let has_roles = roles
        .iter()
        .map(|role| Condition { attribute: Attribute::Role, any_of: NameSet::from_iter([role]) });
    [in_project].into_iter().chain(has_roles).collect()
}

/// `match`: every entry, each by any of its values. An entry with `*` asks for nothing.
fn read_match(node: Option<&Value>, reader: &mut Reader) -> Vec<Condition> {
    let mut conditions = Vec::new();
    for entry in reader.list(node, "match") {
        let [kind, values] = reader.fields(entry, "a match entry", ["type", "values"]).known;
        let kind = kind.and_then(|kind| reader.text(kind, "type")).unwrap_or_default();
        let any_of = reader.names(values, "values");
        warn_of_lookalikes(&any_of, entry, reader);
        match Attribute::ALL.into_iter().find(|attribute| attribute.name() == kind) {
            Some(_) if any_of.contains("*") => {}
            Some(attribute) => {
                if any_of.is_empty() && reader.understood() {
                    let message =
                        format_args!("the {kind} entry has no values, so it matches nobody");
                    reader.warn(entry, message);
                }
                conditions.push(Condition { attribute, any_of });
            }
            None if reader.understood() => {
                let cause = format_args!("the type {kind:?} is not user, group, project or role");
                reader.disable(entry, cause);
            }
            None => {}
        }
    }
    conditions
}

/// Disables a rule that has an unknown key where a condition is missing. The key may be that
/// condition misspelt, and ignoring it would open the rule to everyone.
fn disable_if_misspelt(unknown: &[(&str, &Value)], absence: &str, reader: &mut Reader) {
    let suspect = unknown.iter().find(|(key, _)| !is_note(key));
    if let Some((key, value)) = suspect.filter(|_| reader.understood()) {
        reader.disable(value, format_args!("{absence} and {key:?} may be meant to"));
    }
}

/// Unlike the names in a permission's key, these are compared as they are written.
fn warn_of_lookalikes(names: &NameSet, node: &Value, reader: &mut Reader) {
    for warning in names.iter().filter(|it| !it.is_empty()).filter_map(lookalike_warning) {
        reader.warn(node, format_args!("{warning}"));
    }
}

/// Format 1, `resource`.
fn read_resource(node: &Value, reader: &mut Reader) -> Option<Grant> {
    let keys = ["verbs", "resources", "version", "namespace"];
    let [verbs, resources, group, namespace] = reader.fields(node, "resource", keys).known;
    let verbs = Selector::only(reader.names(verbs, "verbs"));
    let resources = reader.names(resources, "resources");
    let group = required(node, group, "version", reader);
    let namespace = required(node, namespace, "namespace", reader);
    let grant = ResourceGrant {
        verbs,
        resources,
        group: Selector::only(NameSet::from_iter([group?])),
        namespace: Selector::only(NameSet::from_iter([namespace?])),
    };
    warn_of(lint::resource(&grant), node, reader);
    Some(Grant::Resource(Box::new(grant)))
}

/// Format 1, `nonresource`.
fn read_path(node: &Value, reader: &mut Reader) -> Option<Grant> {
    let [verbs, path] = reader.fields(node, "nonresource", ["verbs", "path"]).known;
    let verbs = reader.names(verbs, "verbs");
    let path = required(node, path, "path", reader)?;
    if verbs.contains("") {
        reader.warn(node, "a verb is empty, so nonresource grants nothing");
        return None;
    }
    let grant = PathGrant {
        path: path.trim_end_matches('*').into(),
        is_prefix: path.ends_with('*'),
        verbs: Selector::only(verbs),
    };
    warn_of(lint::path(&grant), node, reader);
    Some(Grant::Paths([grant].into()))
}

/// Format 2, `resource_permissions`.
fn read_permissions(node: &Value, reader: &mut Reader) -> Grant {
    let mut permissions = Vec::new();
    for (key, verbs_node) in reader.entries(node, "resource_permissions") {
        let verbs = reader.names(Some(verbs_node), &format!("{key:?}"));
        match permission(key, Selector::only(verbs.iter().map(str::to_lowercase).collect())) {
            Ok(permission) => {
                warn_of(lint::permission(key, &permission), verbs_node, reader);
                permissions.push(permission);
            }
            Err(cause) => {
                reader.warn(verbs_node, format_args!("{key:?} grants nothing: {cause}"));
            }
        }
    }
    Grant::Permissions(permissions.into())
}

/// Format 2, `nonresource_permissions`.
fn read_path_permissions(node: &Value, reader: &mut Reader) -> Grant {
    let entries = reader.entries(node, "nonresource_permissions").into_iter();
    let grants = entries.map(|(path, verbs)| {
        let grant = PathGrant {
            path: path.into(),
            is_prefix: false,
            verbs: Selector::only(reader.names(Some(verbs), &format!("{path:?}"))),
        };
        warn_of(lint::path(&grant), verbs, reader);
        grant
    });
    Grant::Paths(grants.collect())
}

fn required<'n>(
    parent: &Value,
    field: Option<&'n Value<'n>>,
    key: &str,
    reader: &mut Reader,
) -> Option<&'n str> {
    if field.is_none() && reader.understood() {
        let message = format_args!("{key:?} is missing, so this grants nothing; \"*\" means any");
        reader.warn(parent, message);
    }
    reader.text(field?, key)
}

/// After an error, the grant lacks the value that was wrong, and its warnings would mislead.
fn warn_of(warnings: Vec<String>, node: &Value, reader: &mut Reader) {
    if reader.understood() {
        for warning in warnings {
            reader.warn(node, warning);
        }
    }
}

fn permission(key: &str, verbs: Selector) -> Result<Permission, String> {
    let key = key.to_lowercase();
    let sides: Vec<&str> = key.split('/').map(str::trim).collect();
    let [namespaces, resources] = sides[..] else {
        return Err("a key is NAMESPACES/RESOURCES, with one slash".to_owned());
    };
    let namespaces = match selector(namespaces)? {
        // Only `*` by itself reaches requests with no namespace; `['*']` is every single namespace.
        Selector::Any if namespaces != "*" => Selector::Except(NameSet::default()),
        selector => selector,
    };
    Ok(Permission { namespaces, resources: selector(resources)?, verbs })
}

/// `*`, `name`, `!name`, `['a', 'b']` or `!['a', 'b']`.
fn selector(side: &str) -> Result<Selector, String> {
    let excluded = side.strip_prefix('!');
    let listed = excluded.unwrap_or(side);
    let names = if listed.starts_with('[') {
        serde_json::from_str::<Vec<String>>(&listed.replace('\'', "\""))
            .map_err(|_| format!("{listed:?} is not a list like ['a', 'b']"))?
            .into_iter()
            .collect()
    } else {
        NameSet::from_iter([listed])
    };
    if excluded.is_none() {
        return Ok(Selector::only(names));
    }
    // Taken literally, `!kube-*` or `! secrets` would exclude nothing and so grant everything.
    if let Some(name) = names.iter().find(|name| !lint::is_plain(name)) {
        return Err(format!("it excludes {name:?}, which is not a possible name"));
    }
    Ok(Selector::except(names))
}
