//! Reads `admission`. To ignore a mistake here would let more people in, so each is an error.

use std::collections::HashSet;

use keystone_shared::yaml::{Error, Key, Node};

use super::file::{ADMISSION, PROJECTS};
use crate::document::Findings;
use crate::identity::Admission;
use crate::identity::names::{DEFAULT_DOMAIN_ID, is_plain_text, is_shaped_like_id};

const DOMAINS: &str = "domains";
const ROLES: &str = "roles";
const DENY_USERS: &str = "deny-users";
const KEYS: [&str; 4] = [PROJECTS, DOMAINS, ROLES, DENY_USERS];

/// The admission in the file's tree. With none, it admits everybody.
pub fn read(root: &Node, findings: &mut Findings) -> Result<Admission, Error> {
    let top = root.map().unwrap_or_default();
    let (given, others): (Vec<_>, Vec<_>) = top.iter().partition(|(key, _)| key.name == ADMISSION);
    for (key, value) in others {
        // Without `admission` these are unknown keys like any other, which a file may have.
        if !given.is_empty() && KEYS.iter().any(|own| resembles(&key.name, own)) {
            return Err(misplaced(key));
        }
        refuse_strays(key, value)?;
    }
    match given[..] {
        [] => Ok(Admission::default()),
        [(key, value)] => admission(key, value, findings),
        [_, (repeated, _), ..] => Err(error_at(repeated, format!("{ADMISSION} is given twice"))),
    }
}

fn admission(key: &Key, value: &Node, findings: &mut Findings) -> Result<Admission, Error> {
    let known = KEYS.join(", ");
    let entries = value.map().ok_or_else(|| {
        let problem = format!("{ADMISSION} must be a mapping with some of the keys {known}");
        error_at(key, problem)
    })?;
    let mut lists: [Option<HashSet<String>>; 4] = Default::default();
    for (key, value) in entries {
        let name = &key.name;
        let slot = KEYS.iter().position(|own| own == name).ok_or_else(|| {
            let problem = format!("unknown key {name:?} in {ADMISSION} (known: {known})");
            error_at(key, problem)
        })?;
        if lists[slot].replace(list(key, value, findings)?).is_some() {
            return Err(error_at(key, format!("{ADMISSION}.{name} is given twice")));
        }
    }
    let [projects, user_domains, roles, denied_users] = lists;
    Ok(Admission {
        projects,
        user_domains,
        roles,
        denied_users: denied_users.unwrap_or_default(),
    })
}

fn list(key: &Key, value: &Node, findings: &mut Findings) -> Result<HashSet<String>, Error> {
    let what = format!("{ADMISSION}.{}", key.name);
    let items = value.list();
    let items =
        items.ok_or_else(|| error_at(key, format!("{what} must be a list, like [a, b]")))?;
    if items.is_empty() && key.name != DENY_USERS {
        let message = format_args!("{what} is empty, so nobody is admitted");
        findings.warn(Some(key.line), message);
    }
    let holds_ids = key.name != ROLES;
    let mut values = HashSet::new();
    for item in items {
        let text = item.text().filter(|text| is_plain_text(text));
        // `[a b]` and `- a,b` are one value to YAML, and would deny neither user.
        let text = text.filter(|text| !(holds_ids && text.contains([' ', ',', ';'])));
        let text = text.ok_or_else(|| {
            let kind = if holds_ids { "id" } else { "name" };
            item.error(format!(
                "each entry of {what} must be one {kind}, with no blanks"
            ))
        })?;
        let is_usual = is_shaped_like_id(text) && !text.contains(char::is_uppercase);
        if holds_ids && !is_usual && (key.name != DOMAINS || text != DEFAULT_DOMAIN_ID) {
            let message = format_args!("{what} takes ids, and {text:?} does not look like one");
            findings.warn(Some(item.line), message);
        }
        values.insert(text.to_owned());
    }
    Ok(values)
}

/// Fails if this entry, or one below it, seems meant to restrict who is admitted.
fn refuse_strays(key: &Key, value: &Node) -> Result<(), Error> {
    let name = key.name.to_lowercase();
    let is_own = |(key, _): &(Key, Node)| KEYS.contains(&key.name.as_str());
    let is_shaped_so =
        name.starts_with("ad") && value.map().is_some_and(|it| it.iter().any(is_own));
    if is_shaped_so
        || resembles(&name, ADMISSION)
        || name.contains("admis")
        || name.starts_with("admit")
    {
        let problem = format!(
            "{:?} is no key here; write {ADMISSION}, at the top level",
            key.name
        );
        return Err(error_at(key, problem));
    }
    if resembles(&name, DENY_USERS) {
        return Err(misplaced(key));
    }
    refuse_strays_below(value)
}

fn refuse_strays_below(node: &Node) -> Result<(), Error> {
    let (items, entries) = (
        node.list().unwrap_or_default(),
        node.map().unwrap_or_default(),
    );
    items.iter().try_for_each(refuse_strays_below)?;
    entries
        .iter()
        .try_for_each(|(key, value)| refuse_strays(key, value))
}

/// Whether `key` is `known` but for its letter case and two typing mistakes.
pub fn resembles(key: &str, known: &str) -> bool {
    key.len() < 2 * known.len() && strsim::osa_distance(&key.to_lowercase(), known) <= 2
}

fn misplaced(key: &Key) -> Error {
    let problem = format!("{:?} belongs under {ADMISSION}, indented", key.name);
    error_at(key, problem)
}

fn error_at(key: &Key, problem: String) -> Error {
    Error {
        line: key.line,
        problem,
    }
}
