//! Compares the compiled, indexed policy with a plain reading of the rules, on random ones.

use proptest::collection::vec;
use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use serde_json::{Value, json};

use crate::document::{Document, Findings};
use crate::policy::Policy;
use crate::policy::explain::explain;
use crate::policy::{Request, ResourceRequest, Subject};

const ID: &str = "0123456789abcdef0123456789abcdef";
const OTHER_ID: &str = "ffffffffffffffffffffffffffffffff";
const VERBS: &[&str] = &["get", "list", "create", "GET", "*"];
const NAMESPACES: &[&str] = &["dev", "ops", "Dev", "*"];
const RESOURCES: &[&str] = &["pods", "secrets", "Pods", "*"];
const NAMES: &[&str] = &["a", "b", "c", ID, OTHER_ID, "*"];
const PATHS: &[&str] = &["/api", "/api/v1", "/api*", "/api/*", "*"];

fn some_of(pool: &'static [&'static str]) -> impl Strategy<Value = Vec<&'static str>> {
    vec(select(pool), 0..4)
}

fn key_side(pool: &'static [&'static str]) -> impl Strategy<Value = String> {
    let list = some_of(pool).prop_map(|names| format!("{names:?}").replace('"', "'"));
    let listed = prop_oneof![select(pool).prop_map(String::from), list];
    (select(&["", "", " ", "!"][..]), listed).prop_map(|(start, listed)| format!("{start}{listed}"))
}

fn permissions(key: impl Strategy<Value = String>) -> impl Strategy<Value = Value> {
    vec((key, some_of(VERBS)), 0..4).prop_map(Value::from_iter)
}

prop_compose! {
    fn rule()(
        users in option::weighted(0.4, (some_of(NAMES), vec(select(NAMES), 0..2))),
        matches in vec((select(&["user", "group", "project", "role"][..]), some_of(NAMES)), 0..3),
        resource in option::of((
            some_of(VERBS),
            some_of(&["pods", "pods/*", "pods/exec", "secrets", "*/exec", "*"]),
            select(&["", "apps", "*", "*"][..]),
            select(&["", "dev", "*", "*"][..]),
        )),
        nonresource in option::of((some_of(VERBS), select(PATHS))),
        keys in option::weighted(0.4, permissions(
            (key_side(NAMESPACES), key_side(RESOURCES)).prop_map(|(left, right)| format!("{left}/{right}"))
        )),
        paths in option::weighted(0.3, permissions(select(PATHS).prop_map(String::from))),
    ) -> Value {
        let matches = matches.iter().map(|(kind, values)| json!({"type": kind, "values": values}));
        json!({
            "users": users.map(|(projects, roles)| json!({"projects": projects, "roles": roles})),
            "match": Value::from_iter(matches),
            "resource": resource.map(|(verbs, resources, group, namespace)| {
                json!({"verbs": verbs, "resources": resources, "version": group, "namespace": namespace})
            }),
            "nonresource": nonresource.map(|(verbs, path)| json!({"verbs": verbs, "path": path})),
            "resource_permissions": keys,
            "nonresource_permissions": paths,
        })
    }
}

#[derive(Debug)]
struct User {
    name: &'static str,
    id: &'static str,
    groups: Vec<String>,
    roles: Vec<String>,
    project_name: [String; 1],
    project_id: [String; 1],
}

prop_compose! {
    fn user()(
        name in select(NAMES),
        id in select(&[ID, OTHER_ID, "b"][..]),
        groups in some_of(NAMES),
        roles in some_of(NAMES),
        project_name in select(NAMES),
        project_id in select(&[ID, OTHER_ID, "c"][..]),
    ) -> User {
        let owned = |names: Vec<&str>| names.into_iter().map(String::from).collect();
        let (project_name, project_id) = ([project_name.into()], [project_id.into()]);
        User { name, id, groups: owned(groups), roles: owned(roles), project_name, project_id }
    }
}

fn request() -> impl Strategy<Value = Request<'static>> {
    let resource = (
        select(VERBS),
        select(&["", "dev", "ops", "other"][..]),
        select(&["", "apps"][..]),
        select(&["pods", "secrets", "pod", "*"][..]),
        select(&["", "", "", "exec", "proxy", "log"][..]),
    );
    let path = (select(VERBS), select(&["/api", "/api/v1", "/apis", "/"][..]));
    prop_oneof![
        3 => resource.prop_map(|(verb, namespace, group, resource, subresource)| {
            Request::Resource(ResourceRequest { verb, namespace, group, resource, subresource })
        }),
        1 => path.prop_map(|(verb, path)| Request::Path { verb, path }),
    ]
}

fn texts(list: &Value) -> Vec<&str> {
    list.as_array().unwrap().iter().map(|item| item.as_str().unwrap()).collect()
}

fn lists(list: &Value, wanted: &str) -> bool {
    texts(list).iter().any(|item| *item == "*" || *item == wanted)
}

fn names_or_identifies(value: &str, name: &str, id: &str) -> bool {
    value == id || (value == name && value != ID && value != OTHER_ID)
}

fn is_project(value: &str, user: &User) -> bool {
    names_or_identifies(value, &user.project_name[0], &user.project_id[0])
}

fn passes_users(users: &Value, user: &User) -> bool {
    users.is_null()
        || (texts(&users["projects"]).iter().any(|value| is_project(value, user))
            && texts(&users["roles"]).iter().all(|role| user.roles.contains(&role.to_string())))
}

fn passes_match(entries: &Value, user: &User) -> bool {
    entries.as_array().unwrap().iter().all(|entry| {
        texts(&entry["values"]).into_iter().any(|value| match entry["type"].as_str().unwrap() {
            _ if value == "*" => true,
            "user" => names_or_identifies(value, user.name, user.id),
            "project" => is_project(value, user),
            "group" => user.groups.contains(&value.to_owned()),
            _ => user.roles.contains(&value.to_owned()),
        })
    })
}

fn side_covers(side: &str, wanted: &str) -> bool {
    let mut names = side.split(['!', '[', ']', ',', '\'', ' ']);
    names.any(|name| name == "*" || name == wanted) != side.starts_with('!')
}

fn allows_resource(rule: &Value, asked: &ResourceRequest) -> bool {
    if let Some(keys) = rule["resource_permissions"].as_object() {
        let needed = match asked.subresource {
            "exec" | "proxy" => "create",
            _ => asked.verb,
        };
        return keys.iter().any(|(key, verbs)| {
            let key = key.to_lowercase();
            let (namespaces, resources) = key.split_once('/').unwrap();
            let in_namespace = match asked.namespace {
                "" => namespaces.trim() == "*",
                namespace => side_covers(namespaces.trim(), namespace),
            };
            in_namespace
                && side_covers(resources.trim(), asked.resource)
                && texts(verbs).iter().any(|verb| *verb == "*" || verb.to_lowercase() == needed)
        });
    }
    let spec = &rule["resource"];
    let spellings = match asked.subresource {
        "" => vec![asked.resource.to_owned()],
        sub => vec![format!("{}/*", asked.resource), format!("{}/{sub}", asked.resource)],
    };
    !spec.is_null()
        && lists(&spec["verbs"], asked.verb)
        && (!matches!(asked.subresource, "exec" | "proxy")
            || lists(&spec["verbs"], "create")
            || texts(&spec["resources"]).contains(&&*spellings[1]))
        && spellings.iter().any(|spelling| lists(&spec["resources"], spelling))
        && (spec["version"] == "*" || spec["version"] == asked.group)
        && (spec["namespace"] == "*" || spec["namespace"] == asked.namespace)
}

fn allows_path(rule: &Value, verb: &str, path: &str) -> bool {
    if let Some(paths) = rule["nonresource_permissions"].as_object() {
        return paths.get(path).is_some_and(|verbs| lists(verbs, verb));
    }
    let spec = &rule["nonresource"];
    spec["path"].as_str().is_some_and(|pattern| {
        lists(&spec["verbs"], verb)
            && pattern.strip_suffix('*').map_or(pattern == path, |start| path.starts_with(start))
    })
}

/// The number of the first rule that allows the request.
fn plain_decision(rules: &[Value], user: &User, request: &Request) -> Option<usize> {
    let allows = |rule: &Value| {
        passes_users(&rule["users"], user)
            && passes_match(&rule["match"], user)
            && match request {
                Request::Resource(asked) => allows_resource(rule, asked),
                Request::Path { verb, path } => allows_path(rule, verb, path),
            }
    };
    rules.iter().position(allows).map(|position| position + 1)
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn the_index_finds_the_rule_that_a_plain_reading_finds(
        rules in vec(rule(), 0..12),
        cases in vec((user(), request()), 40),
    ) {
        let mut findings = Findings::default();
        let policy = Policy::parse(&json!(rules).to_string(), &mut findings);
        prop_assert_eq!(findings.errors.count(), 0);
        for (user, request) in &cases {
            let subject = Subject {
                user_name: user.name,
                user_id: user.id,
                groups: &user.groups,
                roles: &user.roles,
                project_names: &user.project_name,
                project_ids: &user.project_id,
            };
            let expected = plain_decision(&rules, user, request);
            let decided = policy.decide(&subject, request).map(|origin| origin.rule);
            prop_assert_eq!(decided, expected, "{:?} asks to {}", user, request);
            prop_assert_eq!(explain(&policy, &subject, request).0, expected.is_some());
        }
    }

    #[test]
    fn a_policy_cut_short_is_an_error(rules in vec(rule(), 1..4), cut: prop::sample::Index) {
        let text = serde_json::to_string_pretty(&rules).unwrap();
        let mut findings = Findings::default();
        Policy::parse(&text[..cut.index(text.len())], &mut findings);
        prop_assert!(findings.errors.count() > 0);
    }

    #[test]
    fn a_damaged_policy_that_is_not_json_is_an_error(
        rules in vec(rule(), 1..4),
        place: prop::sample::Index,
        damage in "[\\[\\]{}\",:'!*/é\n0a-c]{1,3}",
    ) {
        let mut text = json!(rules).to_string();
        text.insert_str(place.index(text.len()), &damage);
        let mut findings = Findings::default();
        Policy::parse(&text, &mut findings);
        prop_assert!(findings.errors.count() > 0 || serde_json::from_str::<Value>(&text).is_ok());
    }
}
