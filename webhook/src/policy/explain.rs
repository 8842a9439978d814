//! Says in words why a request is allowed, or why it is not.

use super::clause::Clause;
use super::grant::Gap;
use super::{Policy, Request, ResourceRequest, Subject};

/// Near misses shown of each kind; a policy may have a rule for each of thousands of projects.
const MAX_SHOWN: usize = 10;

/// Whether the request is allowed, and a text that names the rule that allows it,
/// or else the rules that come close.
pub fn explain(policy: &Policy, subject: &Subject, request: &Request) -> (bool, String) {
    if let Some(origin) = policy.decide(subject, request) {
        return (true, format!("allowed: {origin} grants {request}\n"));
    }

    let (own, others): (Vec<&Clause>, Vec<&Clause>) =
        policy.clauses.iter().partition(|clause| clause.unmet(subject).is_none());
    let too_narrow: Vec<String> = own
        .into_iter()
        .filter_map(|clause| {
            let gap = clause.grant.closest_gap(request)?;
            Some(format!("{} {}", clause.origin, shortfall(gap, request)))
        })
        .collect();
    let for_others: Vec<String> = others
        .into_iter()
        .filter(|clause| clause.grant.covers(request))
        .filter_map(|clause| {
            let unmet = clause.unmet(subject)?;
            let (origin, attribute) = (clause.origin, unmet.attribute.name());
            Some(if unmet.any_of.is_empty() {
                format!("{origin} lists no {attribute}, so it matches nobody")
            } else {
                format!("{origin} needs the {attribute} {}", unmet.any_of)
            })
        })
        .collect();

    let mut text = format!("not allowed: no rule grants this user {request}\n");
    if too_narrow.is_empty() && for_others.is_empty() {
        text +=
            "No rule is for this user and such requests, and none grants this one to anybody.\n";
    }
    text += &section("Rules for this user:", &too_narrow);
    text += &section("Rules that grant it to others:", &for_others);
    (false, text)
}

fn shortfall(gap: Gap, request: &Request) -> String {
    let (asked, path) = match *request {
        Request::Resource(asked) => (asked, ""),
        Request::Path { verb, path } => {
            (ResourceRequest { verb, ..ResourceRequest::default() }, path)
        }
    };
    let resource = match asked.subresource {
        "" => asked.resource.to_owned(),
        subresource => format!("{}/{subresource}", asked.resource),
    };
    match gap {
        Gap::Path => format!("does not cover the path {path}"),
        Gap::Resource => format!("does not cover {resource}"),
        Gap::Group => format!("covers {resource}, but not in the API group {:?}", asked.group),
        Gap::Namespace if asked.namespace.is_empty() => {
            format!("covers {resource}, but not across the cluster")
        }
        Gap::Namespace => {
            format!("covers {resource}, but not in the namespace {}", asked.namespace)
        }
        Gap::Verb => format!("covers {resource}{path}, but not the verb {}", asked.verb),
        Gap::Create => format!("lacks the verb create, which any request for {resource} needs"),
    }
}

fn section(heading: &str, lines: &[String]) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let mut text = format!("{heading}\n");
    for line in lines.iter().take(MAX_SHOWN) {
        text += &format!("  {line}\n");
    }
    if lines.len() > MAX_SHOWN {
        text += &format!("  and {} more\n", lines.len() - MAX_SHOWN);
    }
    text
}
