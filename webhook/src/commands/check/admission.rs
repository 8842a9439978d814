//! Finds the lists of ids, roles and audiences that no token can meet.

use std::collections::BTreeSet;

use keystone_shared::cluster_token::audience;

use super::report::Report;
use crate::commands::options::{IdKind, audience_hint};
use crate::issuer::Rule;

/// A token must pass all of the `rules`. Each comes with the place where it is written.
pub fn check_rules(rules: &[(String, Rule)], report: &mut Report) {
    if let Some((problem, hint)) = closing(rules) {
        report.fail("admission", format_args!("nobody can log in: {problem}"), &hint);
    }
}

/// The first thing that keeps everybody out, and its hint.
fn closing(rules: &[(String, Rule)]) -> Option<(String, String)> {
    let mut earlier: Vec<(IdKind, &str, BTreeSet<&String>)> = Vec::new();
    for (place, rule) in rules {
        let (kind, values) = match rule {
            Rule::Projects(ids) => (Some(IdKind::Project), ids),
            Rule::Domains(ids) => (Some(IdKind::Domain), ids),
            Rule::Roles(names) => (None, names),
            _ => continue,
        };
        let Some(first) = values.first() else {
            return Some((format!("{place} lists nothing"), "fill that list, or remove it".into()));
        };
        let Some(kind) = kind else { continue };
        let mut ids: BTreeSet<_> = values.iter().filter(|it| kind.is_id(it)).collect();
        if ids.is_empty() {
            return Some((format!("{place} takes ids, and {first:?} is none"), kind.hint(first)));
        }
        if let Some((_, other, common)) = earlier.iter().rfind(|(own, ..)| *own == kind) {
            let hint = format!("a token must be in both, so add to {other}: {}", ids.first()?);
            ids.retain(|id| common.contains(id));
            if ids.is_empty() {
                return Some((format!("{other} and {place} have no id in common"), hint));
            }
        }
        earlier.push((kind, place, ids));
    }
    None
}

/// An issuer signs for any text, but the plugin asks for only one shape.
pub fn check_audiences(place: &str, audiences: &[String], report: &mut Report) {
    let odd = Vec::from_iter(audiences.iter().filter(|it| !is_a_clusters(it)));
    let Some(first) = odd.first() else { return };
    let problem = format!("{place} has {first:?}, and a cluster's audience is k8s:HOST:PORT:HASH");
    if odd.len() < audiences.len() {
        return report.warn("audience", problem);
    }
    let server = Some(first.as_str()).filter(|it| audience(it, None, None).is_ok());
    let problem = format_args!("no cluster token can log in: {problem}");
    report.fail("audience", problem, &audience_hint(server));
}

/// Whether the plugin could ask for this audience.
pub fn is_a_clusters(text: &str) -> bool {
    let parts = text.strip_prefix("k8s:").and_then(|rest| rest.rsplit_once(':'));
    parts.is_some_and(|(address, hash)| {
        let is_hex = hash.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        let spelt = audience(&format!("https://{address}"), None, None);
        (hash == "system" || (hash.len() == 64 && is_hex))
            && spelt == Ok(format!("k8s:{address}:system"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_of_lists_is_closed_only_if_no_token_meets_them_all() {
        let [a, b, c] = ["a", "b", "c"].map(|digit| digit.repeat(32));
        let set = |ids: &[&str]| ids.iter().map(|id| id.to_string()).collect();
        let (projects, domains) =
            (|ids: &[&str]| Rule::Projects(set(ids)), |ids: &[&str]| Rule::Domains(set(ids)));
        for (rules, expected) in [
            (vec![projects(&[&a, "demo"]), domains(&["default"]), Rule::Lifetime], None),
            (vec![projects(&[&a, &b]), domains(&[&c]), projects(&[&b])], None),
            (vec![Rule::Roles(set(&["a"])), Rule::Roles(set(&["b"]))], None),
            (vec![Rule::Roles(set(&[]))], Some("lists nothing")),
            (vec![projects(&["my demo"])], Some("openstack project show 'my demo' -f value")),
            (vec![projects(&["default"])], Some("openstack project show default")),
            (vec![domains(&["Default"])], Some("write: default")),
            (vec![projects(&[&a.to_uppercase()])], Some("write: aaaa")),
            (vec![projects(&[&a, "demo"]), projects(&[&b, "demo"])], Some("no id in common")),
            (
                vec![projects(&[&a, &b]), projects(&[&b, &c]), projects(&[&c, &a])],
                Some("no id in common"),
            ),
        ] {
            let placed = Vec::from_iter(rules.iter().map(|it| ("a list".to_owned(), it.clone())));
            let said = closing(&placed).map(|(problem, hint)| problem + &hint);
            assert_eq!(said.is_some(), expected.is_some(), "{rules:?}");
            assert!(said.unwrap_or_default().contains(expected.unwrap_or_default()), "{rules:?}");
        }
    }

    #[test]
    fn only_what_the_plugin_can_ask_for_is_a_clusters_audience() {
        let hash = "0a".repeat(32);
        for good in ["k8s:a.test:443:system", &format!("k8s:[::1]:6443/k8s/c:1:{hash}")] {
            assert!(is_a_clusters(good), "{good}");
        }
        let cut = format!("k8s:a.test:443:{}", &hash[1..]);
        for bad in ["https://a.test:443", "k8s:a.test:system", "k8s:A.test:443:system", &cut, ""] {
            assert!(!is_a_clusters(bad), "{bad}");
        }
    }
}
