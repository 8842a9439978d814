//! Compares the parts of an API server's file with those that `issuer cluster-config` prints.

use std::collections::HashSet;

use keystone_shared::yaml::{Error, Node};

/// The keys of the map called `name`, or of each map in that list. In a list, the first is unique.
fn printed_keys(name: &str) -> &'static [&'static str] {
    match name {
        "file" => &["apiVersion", "kind", "jwt", "anonymous"],
        "anonymous" => &["enabled", "conditions"],
        "entry" => &["issuer", "claimValidationRules", "claimMappings", "userValidationRules"],
        "issuer" => &["url", "certificateAuthority", "audiences", "audienceMatchPolicy"],
        "claimMappings" => &["username", "groups", "uid", "extra"],
        "username" | "groups" => &["claim", "prefix"],
        "uid" => &["claim"],
        "extra" => &["key", "valueExpression"],
        "claimValidationRules" | "userValidationRules" => &["expression", "message"],
        _ => &[],
    }
}

/// The lines of any other keys in the part called `name`, or why no API server loads it.
pub fn other_keys(name: &str, part: &Node) -> Result<Vec<usize>, Error> {
    let keys = printed_keys(name);
    let is_list = matches!(name, "audiences" | "extra") || name.ends_with("Rules");
    let items = match part.as_list() {
        _ if part.is_null() => &[],
        Some(items) if is_list => items,
        None if is_list => return Err(part.error(format!("{name} is no list"))),
        _ => std::slice::from_ref(part),
    };
    let (mut lines, mut seen) = (Vec::new(), HashSet::new());
    for item in items {
        let unique = keys.first().map_or(item.text(), |key| item.field(key));
        if is_list && unique.is_some_and(|it| !seen.insert(it)) {
            return Err(item.error(format!("{name} has it twice")));
        }
        if keys.is_empty() {
            continue;
        }
        for (key, value) in
            item.as_map().ok_or_else(|| item.error(format!("{name} needs a map")))?
        {
            match keys.contains(&key.name()) {
                true => lines.extend(other_keys(key.name(), value)?),
                false => lines.push(key.line()),
            }
        }
    }
    Ok(lines)
}
