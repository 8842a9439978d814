use serde_json::{Value, json};

use crate::document::{Document, Findings};
use crate::policy::Policy;
use crate::policy::{Request, ResourceRequest, Subject};

/// What `policy check` would say, and whether a member of `demo` may get secrets in `dev`.
struct Reading {
    errors: Vec<String>,
    warnings: Vec<String>,
    allows: bool,
}

fn read(text: &str) -> Reading {
    let mut findings = Findings::default();
    let policy = Policy::parse(text, &mut findings);
    let subject = Subject {
        user_name: "alice",
        roles: &["member".to_owned()],
        project_names: &["demo".to_owned()],
        ..Subject::default()
    };
    let request = Request::Resource(ResourceRequest {
        verb: "get",
        namespace: "dev",
        resource: "secrets",
        ..ResourceRequest::default()
    });
    Reading {
        errors: findings.errors.located("p").collect(),
        warnings: findings.warnings.located("p").collect(),
        allows: policy.decide(&subject, &request).is_some(),
    }
}

fn everything() -> Value {
    json!({"verbs": ["*"], "resources": ["*"], "version": "*", "namespace": "*"})
}

#[track_caller]
fn assert_warns(rule: impl ToString, warning: &str, allows: bool) {
    let rule = rule.to_string();
    let reading = read(&format!("[{rule}]"));
    assert_eq!(reading.errors, [""; 0], "{rule}");
    let warnings = reading.warnings;
    assert!(warnings.iter().any(|given| given.contains(warning)), "{rule}: {warnings:?}");
    assert_eq!(reading.allows, allows, "{rule}");
}

#[test]
fn every_error_names_its_line_and_rule() {
    let text = r#"[
        {"resource_permissions": {"*/*": ["*"]}},
        {"users": {"projects": "demo"},
         "resource_permissions": {"*/*": [
            "get",
            7
         ]}},
        null
    ]"#;
    assert_eq!(
        read(text).errors,
        [
            "p:3: rule 2: users.projects must be a list, not a string",
            "p:6: rule 2: each entry of \"*/*\" must be a string, not a number",
            "p:8: rule 3: a rule must be an object, not null",
        ]
    );
}

#[test]
fn bad_json_is_an_error() {
    for (text, error) in [
        ("[{},\n{},\n]", "p:3: after rule 2: bad JSON: trailing comma at column 1"),
        ("[]\n[]", "p:2: rule 1: bad JSON: trailing characters"),
        ("{}", "p:1: a policy is a JSON list"),
        ("apiVersion: v1", "p:1: a policy is a JSON list"),
        (" \n", "p: it is empty"),
        (&"[".repeat(100_000), "p:1: rule 1: bad JSON: recursion limit"),
    ] {
        let errors = read(text).errors;
        assert!(errors[0].starts_with(error), "{errors:?}");
    }
}

#[test]
fn an_empty_policy_is_valid() {
    for text in ["[]", "null"] {
        let reading = read(text);
        assert!(reading.errors.is_empty() && reading.warnings.is_empty() && !reading.allows);
    }
}

#[test]
fn keys_may_have_capitals_and_null_is_absent() {
    let rule = json!([{"Resource": everything(), "users": null, "MATCH": [{"Type": "role", "Values": ["member"]}]}]);
    let reading = read(&rule.to_string());
    assert!(reading.allows && reading.warnings.is_empty(), "{:?}", reading.warnings);
}

#[test]
fn a_rule_that_cannot_be_understood_never_allows() {
    let all = everything();
    let off = "so the rule allows nothing";
    assert_warns(
        json!({"resource": all, "mach": [{"type": "role", "values": ["admin"]}]}),
        off,
        false,
    );
    assert_warns(json!({"resource": all, "match": [], "role": "admin"}), off, false);
    assert_warns(
        json!({"resource": all, "users": {"projects": ["demo"], "Roles": ["admin"]}}),
        off,
        false,
    );
    assert_warns(
        json!({"resource": all, "match": [{"type": "Role", "values": ["*"]}]}),
        off,
        false,
    );
    assert_warns(json!({"resource": all, "match": [{"values": ["member"]}]}), off, false);
    assert_warns(
        format!(r#"{{"resource": {all}, "match": [], "match": []}}"#),
        "given twice",
        false,
    );
    assert_warns(
        json!({"resource": {"verbs": ["*"], "resources": ["*"], "version": "*"}}),
        "\"namespace\" is missing",
        false,
    );
    for key in [
        "*",
        "*/secrets/x",
        "[dev]/*",
        "!kube-*/*",
        "*/! secrets",
        "*/!secrets.v1",
        "*/! ['secrets']",
        "!/*",
    ] {
        assert_warns(json!({"resource_permissions": {key: ["*"]}}), "grants nothing", false);
    }
}

#[test]
fn a_rule_that_is_switched_off_leaves_the_others_in_force() {
    let rules = json!([{"resource": everything(), "user": {}}, {"resource": everything()}]);
    assert!(read(&rules.to_string()).allows);
}

#[test]
fn an_unknown_key_that_hides_no_condition_is_only_a_warning() {
    let all = everything();
    assert_warns(json!({"resource": all, "comment": "for all"}), "unknown key \"comment\"", true);
    assert_warns(
        json!({"resource": all, "users": {"projects": ["demo"]}, "owner": "ops"}),
        "unknown key",
        true,
    );
}

#[test]
fn warns_of_rules_that_match_nobody() {
    let all = everything();
    assert_warns(json!({"resource": all, "users": {"roles": ["member"]}}), "no projects", false);
    assert_warns(json!({"resource": all, "users": {"projects": ["*"]}}), "no wildcard", false);
    assert_warns(json!({"resource": all, "match": [{"type": "role"}]}), "no values", false);
    assert_warns(json!({"users": {"projects": ["demo"]}}), "grants nothing", false);
}

#[test]
fn warns_of_grants_that_no_request_meets() {
    for (key, value, warning) in [
        ("version", json!("v1"), "is the API group"),
        ("version", json!("apps/v1beta2"), "is the API group"),
        ("verbs", json!(["GET"]), "no request has the verb \"GET\""),
        ("verbs", json!([]), "no verb"),
        ("resources", json!(["Secrets"]), "no request has the resource"),
        ("namespace", json!("de*"), "no request has the namespace"),
    ] {
        let mut resource = everything();
        resource[key] = value;
        assert_warns(json!({"resource": resource}), warning, false);
    }
    assert_warns(json!({"nonresource": {"verbs": ["get"], "path": "api"}}), "leading /", false);
}

#[test]
fn warns_of_verbs_resources_and_groups_that_kubernetes_does_not_have() {
    let warnings = |rule: Value| read(&json!([rule]).to_string()).warnings.join("\n");
    let format_1 = |verb: &str, resource: &str, group: &str| json!({"resource": {"verbs": [verb], "resources": [resource], "version": group, "namespace": "*"}});
    let format_2 = |verb: &str, key: &str| json!({"resource_permissions": {key: [verb]}});
    for (rule, expected) in [
        (format_1("lsit", "pods", ""), r#"no request has the verb "lsit"; write "list""#),
        (format_2("lsit", "*/pods"), r#"no request has the verb "lsit"; write "list""#),
        (format_2("describe", "*/pods"), r#"no request has the verb "describe""#),
        (json!({"nonresource_permissions": {"/metrics": ["list"]}}), r#"the verb "list""#),
        (format_1("get", "pod", ""), r#"no resource "pod"; write "pods""#),
        (format_1("get", "pod/log", "*"), r#"no resource "pod"; write "pods""#),
        (format_1("get", "pods/logs", ""), r#"no subresource "logs"; write "log""#),
        (format_2("get", "*/svc"), r#"write "services""#),
        (format_2("get", "*/networkPolicy"), r#"write "networkpolicies""#),
        (format_2("get", "*/deploymnets"), r#"write "deployments""#),
        (format_2("get", "*/!secret"), r#"write "secrets""#),
        (format_1("get", "deployments", ""), r#"its "version" is "apps""#),
        (format_1("get", "pods/log", "apps"), r#"its "version" is """#),
        (format_1("get", "certificates", ""), r#"core API group has no resource "certificates""#),
        (format_1("get", "ingresses", "extensions"), r#"so "extensions" matches nothing"#),
        (format_1("get", "pods", "core"), r#"so "core" matches nothing"#),
    ] {
        let said = warnings(rule);
        assert!(said.ends_with(expected) && !said.contains('\n'), "{expected}: {said}");
    }
    for sound in [
        format_1("get", "events", "events.k8s.io"),
        format_1("get", "pods", "metrics.k8s.io"),
        format_1("get", "deployments/scale", "*"),
        format_1("impersonate", "users", ""),
        format_1("get", "*", ""),
        format_2("deleteCollection", "*/['certificates', 'rules']"),
    ] {
        assert_eq!(warnings(sound), "");
    }
}

#[test]
fn warns_of_the_surprises_of_format_2() {
    let keys = |key: &str| json!({"resource_permissions": {key: ["create"]}});
    assert_warns(keys("dev/pods"), "also grants pods/exec,", false);
    assert_warns(keys("*/!secrets"), "also grants pods/exec, nodes/proxy", false);
    assert_warns(keys("dev/deployments.apps"), "ignores API groups", false);
    assert_warns(json!({"nonresource_permissions": {"/api/*": ["get"]}}), "no wildcard", false);
    assert_warns(
        json!({"resource_permissions": {}, "resource": everything()}),
        "hides resource",
        false,
    );
    assert_warns(
        r#"{"resource_permissions": {"*/secrets": ["get"], "*/secrets": ["list"]}}"#,
        "only the last",
        false,
    );
}

#[test]
fn a_sound_policy_draws_no_warning() {
    let rules = json!([
        {"users": {"projects": ["demo"], "roles": ["admin"]}, "resource_permissions": {"*/*": ["*"]}},
        {"resource_permissions": {"!['kube-system']/['configMaps', 'pods']": ["LIST"]}},
        {"resource": {"verbs": ["get"], "resources": ["pods/log", "nodes"], "version": "", "namespace": ""}},
        {"nonresource": {"verbs": ["get"], "path": "*"}, "match": [{"type": "user", "values": ["*"]}]},
    ]);
    assert_eq!(read(&rules.to_string()).warnings, [""; 0]);
}

#[test]
fn a_misspelt_condition_allows_nobody_whatever_else_the_rule_holds() {
    let (all, permissions) = (everything(), json!({"*/*": ["*"]}));
    let (member, admins) = (
        json!([{"type": "role", "values": ["member"]}]),
        json!([{"type": "role", "values": ["admin"]}]),
    );
    let (demo, other) =
        (json!({"projects": ["demo"], "roles": ["member"]}), json!({"projects": ["other"]}));
    let mut nested = all.clone();
    nested["match"] = admins.clone();
    for rule in [
        json!({"user": other, "match": member, "resource_permissions": permissions}),
        json!({"only": "bob", "match": member, "resource_permissions": permissions}),
        json!({"user": other, "match": member, "resource": all}),
        json!({"subjects": other, "match": member, "resource": all}),
        json!({"users": demo, "matches": admins, "resource": all}),
        json!({"users": demo, "when": admins, "resource": all}),
        json!({"users": demo, "roles": ["admin"], "resource_permissions": permissions}),
        json!({"users": {"projects": ["demo"], "roles": ["member"], "group": ["ops"]}, "resource": all}),
        json!({"match": [{"type": "role", "values": ["*"], "value": ["admin"]}], "resource": all}),
        json!({"resource": nested}),
    ] {
        assert_warns(rule, "so the rule allows nothing", false);
    }
    for (key, value) in [
        ("owner", json!("ops")),
        ("notes", json!(["a"])),
        ("rule", json!("viewers")),
        ("metadata", json!({"project": "x"})),
    ] {
        assert_warns(json!({"users": demo, key: value, "resource": all}), "unknown key", true);
    }
}

#[test]
fn a_name_with_stray_blanks_gets_a_warning() {
    let all = everything();
    assert_warns(
        json!({"users": {"projects": [" demo "]}, "resource": all}),
        "stray blanks",
        false,
    );
    assert_warns(
        json!({"match": [{"type": "project", "values": ["demo\u{a0}"]}], "resource": all}),
        "stray blanks",
        false,
    );
}

#[test]
fn notes_name_the_rules_that_k8s_keystone_auth_reads_otherwise_and_no_other() {
    let keys = |key: &str, verbs: &[&str]| json!({"resource_permissions": {key: verbs}});
    let matching = |kind: &str, value: &str| json!({"match": [{"type": kind, "values": [value]}], "resource": everything(), "nonresource": {"verbs": ["get"], "path": "/"}});
    let (id, admins) = ("a".repeat(32), &matching("role", "admin")["match"]);
    let (reader, domain) = ("only roles that read", "only in the domain default");
    let listing = |resource: &str, verbs: &[&str]| json!({"resource": {"verbs": verbs, "resources": [resource], "version": "*", "namespace": "*"}});
    let mut within_ids = matching("user", "alice");
    within_ids["users"] = json!({"projects": [id]});
    for (rule, expected) in [
        (keys("*/pods", &["get", "list"]), &["for pods/exec"][..]),
        (keys("dev/!pods", &["delete"]), &["for services/proxy"]),
        (keys("*/nodes", &["create"]), &["for nodes/proxy"]),
        (keys("*/*", &["*"]), &[]),
        (listing("*", &["get", "list"]), &["does not grant exec"]),
        (listing("pods/*", &["get"]), &["does not grant exec"]),
        (listing("pods/exec", &["get"]), &[]),
        (listing("*", &["get", "create"]), &[]),
        (listing("*", &["list"]), &[]),
        (keys("*/pods", &["list", "watch"]), &[]),
        (keys("dev/['nodes', 'serviceaccounts']", &["get"]), &[]),
        (json!({"match": admins, "nonresource_permissions": {"/": ["get"]}}), &["match restricts"]),
        (matching("role", "admin"), &[]),
        (matching("project", &id), &[]),
        (matching("project", "demo"), &[domain]),
        (matching("user", &id), &[reader]),
        (matching("group", "devs"), &[reader, domain]),
        (matching("group", &format!("keystone:{id}:reader")), &[]),
        (within_ids, &[reader]),
    ] {
        let policy = Policy::parse(&json!([rule]).to_string(), &mut Findings::default());
        let notes = policy.differences(true);
        assert_eq!(notes.len(), expected.len(), "{rule}: {notes:?}");
        for ((_, note), expected) in notes.iter().zip(expected) {
            assert!(note.contains(expected), "{rule}: {note}");
        }
        let under_our_name = policy.differences(false);
        assert!(under_our_name.iter().all(|(_, note)| !note.contains(domain)));
    }
}
