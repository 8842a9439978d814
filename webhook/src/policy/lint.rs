//! Warnings about grants that are valid, but reach less or more than they seem to, and notes on
//! rules that k8s-keystone-auth reads in another way.

use std::collections::BTreeSet;

use super::clause::{Attribute, Clause};
use super::grant::{Grant, PathGrant, Permission, ResourceGrant, Selector};
use super::resources::BuiltIn;
use crate::identity::names::is_shaped_like_id;

/// Subresources that give far more than their resource, and that `create` reaches in format 2.
const POWERFUL: [(&str, &str); 4] =
    [("pods", "exec"), ("nodes", "proxy"), ("services", "proxy"), ("serviceaccounts", "token")];
/// The verbs other than `create` that a request for a connection can have.
const HTTP_VERBS: [&str; 4] = ["get", "update", "patch", "delete"];
/// Those of requests, and those that Kubernetes itself asks an authorizer about.
const RESOURCE_VERBS: &str = "get list watch create update patch delete deletecollection \
    approve attest bind escalate impersonate proxy sign use";
const PATH_VERBS: &str = "get head post put patch delete options";
const POD_SUBRESOURCES: &str = "* attach binding ephemeralcontainers eviction exec finalizers log \
    portforward proxy resize status";

/// Whether the text is `*`, or could be a verb, a namespace or a resource.
pub fn is_plain(name: &str) -> bool {
    let allowed = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
    name == "*" || (!name.is_empty() && name.bytes().all(allowed))
}

/// The warnings about a `resource`.
pub fn resource(grant: &ResourceGrant) -> Vec<String> {
    let mut warnings = unknown_verbs(&grant.verbs, RESOURCE_VERBS);
    if grant.resources.is_empty() {
        warnings.push("no resource is listed, so this grants nothing".to_owned());
    }
    let is_resource = |name: &str| !name.starts_with("*/") && name.splitn(2, '/').all(is_plain);
    if let Some(name) = grant.resources.iter().find(|name| !is_resource(name)) {
        warnings.push(format!("no request has the resource {name:?}"));
    }
    if !grant.namespace.selects("") {
        warnings.extend(unreachable("namespace", &grant.namespace));
    }
    let is_version = |name: &&str| {
        let rest = name.rsplit('/').next().and_then(|last| last.strip_prefix('v'));
        rest.is_some_and(|rest| {
            rest.starts_with(|c: char| c.is_ascii_digit()) && !rest.contains('.')
        })
    };
    let group = match &grant.group {
        Selector::Only(groups) => groups.iter().next(),
        _ => None,
    };
    // The API group of a custom resource has a dot.
    let is_no_group =
        |name: &&str| is_version(name) || !(name.contains('.') || BuiltIn::is_group(name));
    if let Some(name) = group.filter(is_no_group) {
        warnings.push(format!(
            "\"version\" is the API group, such as \"apps\" or \"\" for the core, so {name:?} matches nothing"
        ));
    } else if group.is_none_or(BuiltIn::is_group) {
        let names = grant.resources.iter().filter(|name| is_resource(name));
        warnings.extend(names.filter_map(|name| unknown_resource(name, group)));
    }
    warnings
}

/// The warnings about a path, in either format.
pub fn path(grant: &PathGrant) -> Vec<String> {
    let mut warnings = unknown_verbs(&grant.verbs, PATH_VERBS);
    let path = &grant.path;
    if path.contains('*') {
        warnings.push(format!(
            "the * in {path:?} is no wildcard; only the end of a nonresource path takes one"
        ));
    } else if !(path.starts_with('/') || (grant.is_prefix && path.is_empty())) {
        warnings.push(format!("no request has the path {path:?}, which lacks a leading /"));
    }
    warnings
}

/// The warnings about one key of `resource_permissions`.
pub fn permission(key: &str, permission: &Permission) -> Vec<String> {
    let Permission { namespaces, resources, verbs } = permission;
    let mut warnings = Vec::from_iter(unreachable("namespace", namespaces));
    warnings.extend(unreachable("resource", resources));
    if let Selector::Only(names) | Selector::Except(names) = resources {
        let names = names.iter().filter(|name| is_plain(name));
        warnings.extend(names.filter_map(|name| unknown_resource(name, None)));
    }
    warnings.extend(unknown_verbs(verbs, RESOURCE_VERBS));
    warnings.iter_mut().for_each(|warning| *warning = format!("{key:?}: {warning}"));

    let grants_everything = *resources == Selector::Any && *verbs == Selector::Any;
    let reached: Vec<_> = powerful(permission).collect();
    if !reached.is_empty() && verbs.selects("create") && !grants_everything {
        warnings.push(format!(
            "{key:?} also grants {}, because create covers all subresources in this format",
            reached.join(", ")
        ));
    }
    warnings
}

/// Where the clause decides otherwise than k8s-keystone-auth. `has_home_projects` is that of the
/// webhook's [`Naming`](crate::identity::Naming).
pub fn differences(clause: &Clause, has_home_projects: bool) -> Vec<String> {
    let mut notes = Vec::new();
    if let Grant::Permissions(permissions) = &clause.grant {
        let differs = |it: &&Permission| {
            (HTTP_VERBS.iter()).any(|verb| it.verbs.selects(verb) != it.verbs.selects("create"))
        };
        let reached = permissions.iter().filter(differs).flat_map(powerful);
        let reached: BTreeSet<_> = reached.filter(|it| !it.ends_with("/token")).collect();
        if !reached.is_empty() {
            notes.push(format!(
                "only the verb create grants exec, attach, portforward and proxy, which matters for {}",
                Vec::from_iter(reached).join(", ")
            ));
        }
    }
    if let Grant::Resource(grant) = &clause.grant
        && !grant.verbs.selects("create")
        && HTTP_VERBS.iter().any(|verb| grant.verbs.selects(verb))
        && let Some(wildcard) = (grant.resources.iter()).find(|it| *it == "*" || it.ends_with("/*"))
    {
        notes.push(format!(
            "without the verb create, {wildcard:?} does not grant exec, attach, portforward or proxy; list any that you mean, like pods/exec"
        ));
    }
    if clause.is_narrowed_by_match {
        notes.push("match restricts the permissions of format 2 too".to_owned());
    }

    let values = |attribute| {
        let conditions = clause.conditions.iter().filter(move |it| it.attribute == attribute);
        conditions.flat_map(|it| it.any_of.iter())
    };
    let is_name = |value: &str| !value.starts_with("keystone:") && !is_shaped_like_id(value);
    let has_names = |attribute| values(attribute).any(is_name);
    if values(Attribute::User).any(|it| !it.starts_with("keystone:")) || has_names(Attribute::Group)
    {
        notes.push("a credential or trust with only roles that read matches neither its user nor that user's Keystone groups".to_owned());
    }
    let by_name = [Attribute::User, Attribute::Group, Attribute::Project];
    let is_within_ids = clause
        .conditions
        .iter()
        .any(|it| it.attribute == Attribute::Project && it.any_of.iter().all(is_shaped_like_id));
    if has_home_projects && !is_within_ids && by_name.into_iter().any(has_names) {
        notes.push("a name matches only in the domain default, or in a project whose id is in the policy or in admission.projects".to_owned());
    }
    notes
}

/// Those of [`POWERFUL`] that a key reaches, given the verb.
fn powerful(permission: &Permission) -> impl Iterator<Item = String> {
    let is_reached = |(resource, _): &(&str, &str)| {
        permission.resources.selects(resource)
            && !permission.namespaces.selects_nothing()
            && (*resource != "nodes" || permission.namespaces == Selector::Any)
    };
    let reached = POWERFUL.into_iter().filter(is_reached);
    reached.map(|(resource, subresource)| format!("{resource}/{subresource}"))
}

fn unknown_verbs(verbs: &Selector, known: &str) -> Vec<String> {
    match verbs {
        Selector::Only(names) if !names.is_empty() => {
            let unknown = names.iter().filter(|name| !is_among(known, name));
            unknown
                .map(|name| format!("no request has the verb {name:?}{}", nearest(known, name)))
                .collect()
        }
        _ => Vec::from_iter(unreachable("verb", verbs)),
    }
}

/// A name that resembles no built-in one may be a custom resource's, unless `group` is the core.
fn unknown_resource(listed: &str, group: Option<&str>) -> Option<String> {
    let (name, subresource) = listed.split_once('/').unwrap_or((listed, "*"));
    let Some(found) = BuiltIn::resembling(name, group) else {
        let is_absent = group == Some("") && name != "*";
        return is_absent.then(|| format!("the core API group has no resource {name:?}"));
    };
    if found.name != name {
        Some(format!("Kubernetes has no resource {name:?}; write {:?}", found.name))
    } else if let Some(group) = group.filter(|group| *group != found.group) {
        let own = found.group;
        Some(format!("{name:?} is not in the API group {group:?}; its \"version\" is {own:?}"))
    } else if name == "pods" && !is_among(POD_SUBRESOURCES, subresource) {
        let nearest = nearest(POD_SUBRESOURCES, subresource);
        Some(format!("pods have no subresource {subresource:?}{nearest}"))
    } else {
        None
    }
}

fn is_among(words: &str, name: &str) -> bool {
    words.split(' ').any(|word| word == name)
}

/// The end of a warning, if `name` is one of the `words` but for its case and a typing mistake.
fn nearest(words: &str, name: &str) -> String {
    let name = name.to_lowercase();
    let is_close = |word: &&str| {
        word.len().abs_diff(name.len()) <= 1 && strsim::osa_distance(word, &name) <= 1
    };
    words.split(' ').find(is_close).map(|word| format!("; write {word:?}")).unwrap_or_default()
}

fn unreachable(what: &str, selector: &Selector) -> Option<String> {
    let Selector::Only(names) = selector else {
        return None;
    };
    if names.is_empty() {
        return Some(format!("no {what} is selected, so this grants nothing"));
    }
    let name = names.iter().find(|name| !is_plain(name))?;
    let why = match what {
        "resource" if name.contains('.') => ", because this format ignores API groups",
        _ => "",
    };
    Some(format!("no request has the {what} {name:?}{why}"))
}
