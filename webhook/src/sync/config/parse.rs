//! Reads the sync config from its YAML tree.
//!
//! A mistake that would let more people in is an error. Any other is a warning, as files written
//! for `k8s-keystone-auth` may have keys that it ignores.

use std::collections::HashSet;

use keystone_shared::yaml::{self, Error, Key, Node};

use super::SyncConfig;
use crate::document::Findings;
use crate::identity::names::{
    DEFAULT_DOMAIN_ID, is_plain_text, is_shaped_like_id, lookalike_warning,
};
use crate::identity::{Admission, RoleMapping};
use crate::sync::namespace::NamespaceFormat;

const ROLE_MAPPINGS: &str = "role-mappings";
const DATA_TYPES: &str = "data-types-to-sync";
const NAMESPACE_FORMAT: &str = "namespace-format";
const SKIPPED_IDS: &str = "projects-blacklist";
const SKIPPED_NAMES: &str = "projects-name-blacklist";
const ADMISSION: &str = "admission";
const FILE_KEYS: [&str; 6] =
    [ROLE_MAPPINGS, DATA_TYPES, NAMESPACE_FORMAT, SKIPPED_IDS, SKIPPED_NAMES, ADMISSION];

const ROLE: &str = "keystone-role";
const USERNAME: &str = "username";
const GROUPS: &str = "groups";
const PROJECTS: &str = "projects";
const MAPPING_KEYS: [&str; 4] = [ROLE, USERNAME, GROUPS, PROJECTS];

const DOMAINS: &str = "domains";
const ROLES: &str = "roles";
const DENY_USERS: &str = "deny-users";
const ADMISSION_KEYS: [&str; 4] = [PROJECTS, DOMAINS, ROLES, DENY_USERS];

pub fn config(text: &str, findings: &mut Findings) -> Result<SyncConfig, Error> {
    let root = yaml::parse(text)?;
    let entries = entries(&root, "the sync config", &FILE_KEYS, findings)?;
    // A failed render leaves such a file, in place of one that may have kept people out.
    if entries.is_empty() {
        let remedy = format!("for one that does nothing, write `{ROLE_MAPPINGS}: []`");
        return Err(root.error(format!("the sync config is empty; {remedy}")));
    }
    let skipped_ids = names(&root, SKIPPED_IDS)?;
    let skipped_names = names(&root, SKIPPED_NAMES)?;
    warn_of_lookalikes(skipped_ids.iter().chain(&skipped_names), None, findings);
    let mut config = SyncConfig {
        may_remove_admission: (entries.iter()).all(|(key, _)| FILE_KEYS.contains(&key.name())),
        admission: admission(entries, findings)?,
        skipped_project_ids: skipped_ids.into_iter().collect(),
        skipped_project_names: skipped_names.into_iter().collect(),
        ..SyncConfig::default()
    };
    if let Some((format, node)) = one(&root, NAMESPACE_FORMAT)?.zip(root.get(NAMESPACE_FORMAT)) {
        config.namespace_format = NamespaceFormat::new(&format)
            .map_err(|error| node.error(format!("{NAMESPACE_FORMAT} {error}")))?;
    }
    for item in list(&root, DATA_TYPES)? {
        match item.text() {
            Some("projects") => config.creates_namespaces = true,
            Some("role_assignments") => config.keeps_bindings = true,
            _ => {
                return Err(item.error(format!("{DATA_TYPES} takes projects and role_assignments")));
            }
        }
    }
    for item in list(&root, ROLE_MAPPINGS)? {
        config.role_mappings.extend(role_mapping(item, findings)?);
    }
    Ok(config)
}

/// `None` for a mapping that names no role.
fn role_mapping(node: &Node, findings: &mut Findings) -> Result<Option<RoleMapping>, Error> {
    let line = Some(node.line());
    for (key, _) in entries(node, "a role mapping", &MAPPING_KEYS, findings)? {
        // Without its `projects`, the mapping would apply in every project.
        let (name, lower) = (key.name(), key.name().to_lowercase());
        let is_about_projects = lower.contains("project") || lower.contains("tenant");
        if name != PROJECTS && (is_about_projects || resembles(name, PROJECTS)) {
            let problem = format!("{name:?} is no key of a role mapping; write {PROJECTS}");
            return Err(error_at(key, problem));
        }
    }
    let (username, groups) = (one(node, USERNAME)?, names(node, GROUPS)?);
    let projects = node.get(PROJECTS).and(Some(names(node, PROJECTS)?));
    let Some(role) = one(node, ROLE)? else {
        let message = format_args!("the role mapping has no {ROLE}, so it never applies");
        findings.warn(line, message);
        return Ok(None);
    };
    if projects.as_ref().is_some_and(Vec::is_empty) {
        let message = format_args!("{PROJECTS} is empty, so the role mapping never applies");
        findings.warn(line, message);
    }
    warn_of_lookalikes(projects.iter().flatten().chain([&role]), line, findings);
    Ok(Some(RoleMapping { role, username, groups, projects }))
}

/// The admission among the file's entries. With none, everybody is admitted.
fn admission(file: &[(Key, Node)], findings: &mut Findings) -> Result<Admission, Error> {
    let mut given = file.iter().filter(|(key, _)| key.name() == ADMISSION);
    let Some((key, value)) = given.next() else {
        return Ok(Admission::default());
    };
    if let Some((again, _)) = given.next() {
        return Err(error_at(again, format!("{ADMISSION} is given twice")));
    }
    if let Some((key, _)) = (file.iter()).find(|(key, _)| ADMISSION_KEYS.contains(&key.name())) {
        let problem = format!("{:?} belongs under {ADMISSION}, indented", key.name());
        return Err(error_at(key, problem));
    }
    let known = ADMISSION_KEYS.join(", ");
    let entries = value.as_map().ok_or_else(|| {
        let problem = format!("{ADMISSION} must be a mapping with some of the keys {known}");
        error_at(key, problem)
    })?;
    let mut lists: [Option<HashSet<String>>; 4] = Default::default();
    for (key, value) in entries {
        let name = key.name();
        let slot = ADMISSION_KEYS.iter().position(|own| *own == name);
        let slot = slot.ok_or_else(|| {
            let problem = format!("unknown key {name:?} in {ADMISSION} (known: {known})");
            error_at(key, problem)
        })?;
        let list = admission_list(key, value, findings)?;
        if lists[slot].replace(list).is_some() {
            return Err(error_at(key, format!("{ADMISSION}.{name} is given twice")));
        }
    }
    let [projects, user_domains, roles, denied_users] = lists;
    Ok(Admission { projects, user_domains, roles, denied_users: denied_users.unwrap_or_default() })
}

fn admission_list(
    key: &Key,
    value: &Node,
    findings: &mut Findings,
) -> Result<HashSet<String>, Error> {
    let what = format!("{ADMISSION}.{}", key.name());
    let items = value.as_list();
    let items =
        items.ok_or_else(|| error_at(key, format!("{what} must be a list, like [a, b]")))?;
    if items.is_empty() && key.name() != DENY_USERS {
        let message = format_args!("{what} is empty, so nobody is admitted");
        findings.warn(Some(key.line()), message);
    }
    let holds_ids = key.name() != ROLES;
    let mut values = HashSet::new();
    for item in items {
        let text = item.text().filter(|text| is_plain_text(text));
        // `[a b]` and `- a,b` are one value to YAML, and would deny neither user.
        let text = text.filter(|text| !(holds_ids && text.contains([' ', ',', ';'])));
        let text = text.ok_or_else(|| {
            let kind = if holds_ids { "id" } else { "name" };
            item.error(format!("each entry of {what} must be one {kind}, with no blanks"))
        })?;
        let is_usual = is_shaped_like_id(text) && !text.contains(char::is_uppercase);
        if holds_ids && !is_usual && (key.name() != DOMAINS || text != DEFAULT_DOMAIN_ID) {
            let message = format_args!("{what} takes ids, and {text:?} does not look like one");
            findings.warn(Some(item.line()), message);
        }
        values.insert(text.to_owned());
    }
    Ok(values)
}

/// The entries of a mapping, with a warning for each unknown or repeated key. Null has none.
fn entries<'a>(
    node: &'a Node,
    what: &str,
    known: &[&str],
    findings: &mut Findings,
) -> Result<&'a [(Key, Node)], Error> {
    let entries = node.as_map().or(node.is_null().then_some(&[]));
    let entries =
        entries.ok_or_else(|| node.error(format!("{what} must be a mapping of keys to values")))?;
    let mut seen = HashSet::new();
    for (key, value) in entries {
        let (name, line) = (key.name(), Some(key.line()));
        if known.contains(&name) {
            if !seen.insert(name) {
                let message = format_args!("{name} is repeated, and only the last counts");
                findings.warn(line, message);
            }
        } else if is_lost_admission(name, value) {
            let remedy = format!("write {ADMISSION} at the top level, and its keys under it");
            return Err(error_at(key, format!("{name:?} is no key here; {remedy}")));
        } else {
            let known = known.join(", ");
            let message = format_args!("unknown key {name:?} in {what} (known: {known})");
            findings.warn(line, message);
        }
    }
    Ok(entries)
}

/// Whether an unknown key is an admission under a wrong name, or in a wrong place.
fn is_lost_admission(name: &str, value: &Node) -> bool {
    let lower = name.to_lowercase();
    resembles(name, ADMISSION)
        || resembles(name, DENY_USERS)
        || lower.contains("admis")
        || lower.starts_with("admit")
        || (lower.starts_with("ad") && ADMISSION_KEYS.iter().any(|key| value.get(key).is_some()))
        || holds_lost_admission(value)
}

fn holds_lost_admission(node: &Node) -> bool {
    let mut entries = node.as_map().into_iter().flatten();
    entries.any(|(key, value)| is_lost_admission(key.name(), value))
        || node.items().iter().any(holds_lost_admission)
}

/// Whether `key` is `known` but for its letter case and two typing mistakes.
fn resembles(key: &str, known: &str) -> bool {
    key.len() < 2 * known.len() && strsim::osa_distance(&key.to_lowercase(), known) <= 2
}

/// An empty value counts as absent.
fn one(parent: &Node, key: &str) -> Result<Option<String>, Error> {
    let Some(node) = parent.given(key) else {
        return Ok(None);
    };
    let text = (node.text()).ok_or_else(|| node.error(format!("{key} must be one value")))?;
    Ok((!text.is_empty()).then(|| text.to_owned()))
}

fn list<'a>(parent: &'a Node, key: &str) -> Result<&'a [Node], Error> {
    parent.given(key).map_or(Ok(&[]), |node| {
        (node.as_list()).ok_or_else(|| node.error(format!("{key} must be a list, like [a, b]")))
    })
}

/// A list of scalars, without the empty ones.
fn names(parent: &Node, key: &str) -> Result<Vec<String>, Error> {
    let items = list(parent, key)?.iter();
    items
        .filter(|item| !item.is_null() && item.text() != Some(""))
        .map(|item| {
            let name = item.text().map(str::to_owned);
            name.ok_or_else(|| item.error(format!("{key} must list plain names")))
        })
        .collect()
}

fn warn_of_lookalikes<'a>(
    names: impl Iterator<Item = &'a String>,
    line: Option<usize>,
    findings: &mut Findings,
) {
    for warning in names.filter_map(|name| lookalike_warning(name)) {
        findings.warn(line, format_args!("{warning}"));
    }
}

fn error_at(key: &Key, problem: String) -> Error {
    Error { line: key.line(), problem }
}
