//! An operator's files, and requests that bring out each of their parts.

use std::collections::BTreeMap;

use keystone_stack::samples::{Request, Server, WEBHOOK_NAMES};
use keystone_stack::token_review;
use serde_json::{Value, json};

const POLICY: &str = r#"[
  {
    "comment": "Format 1",
    "match": [{"type": "project", "values": ["<PROJECT>"]}, {"type": "role", "values": ["reader"]}],
    "resource": {"verbs": ["get"], "resources": ["pods", "pods/log"], "version": "", "namespace": "web"},
    "nonresource": {"verbs": ["get"], "path": "/logs/*"}
  },
  {
    "users": {"projects": ["<PROJECT_ID>"], "roles": ["member"]},
    "resource_permissions": {"!['kube-system', 'ops']/['deployments', 'jobs']": ["*"]},
    "nonresource_permissions": {"/metrics": ["get"]}
  },
  {
    "match": [{"type": "group", "values": ["auditors"]}, {"type": "user", "values": ["<USER>"]}],
    "resource": {"verbs": ["*"], "resources": ["events"], "version": "*", "namespace": "*"}
  },
  {"users": {"projects": ["other"]}, "resource_permissions": {"*/*": ["*"]}}
]
"#;

const SYNC_CONFIG: &str = r#"# Mappings, then sync.
role-mappings:
  - keystone-role: member
    projects: [<PROJECT>]
    groups: [auditors, 0123]
  - keystone-role: reader
    projects: [other]
    username: nobody
    groups:
      - others
data-types-to-sync: [projects, role_assignments]
namespace-format: "%d-%n-%i"
projects-blacklist: [0123456789abcdef0123456789abcdef]
projects-name-blacklist: [service]
"#;

pub fn record() -> Server {
    let mut requests = BTreeMap::new();
    for path in ["/healthz", "/readyz", "/metrics", "/webhook"] {
        let request = Request { path: path.to_owned(), body: None };
        requests.insert(format!("GET {path}"), request);
    }
    let mut old_review = token_review("<TOKEN>");
    old_review["apiVersion"] = json!("authentication.k8s.io/v1beta1");
    for (name, body) in [
        ("a token", token_review("<TOKEN>")),
        ("a token in v1beta1", old_review),
        ("a token that Keystone refuses", token_review("gAAAAABgarbage")),
        ("a bootstrap token", token_review("abcdef.0123456789abcdef")),
        ("no review", json!({})),
        ("get pods", access_review("web", "pods")),
        ("get jobs", access_review("web", "jobs")),
        ("get jobs in ops", access_review("ops", "jobs")),
        ("get events", access_review("ops", "events")),
        ("get secrets", access_review("web", "secrets")),
        ("get a log", access_review("", "/logs/audit")),
        ("get the metrics", access_review("", "/metrics")),
    ] {
        let request = Request { path: "/webhook".to_owned(), body: Some(body.to_string()) };
        requests.insert(name.to_owned(), request);
    }
    let mut server = Server {
        policy: POLICY.to_owned(),
        sync_config: SYNC_CONFIG.to_owned(),
        requests,
        outcomes: BTreeMap::new(),
    };
    server.outcomes = WEBHOOK_NAMES.map(|name| (name.to_owned(), server.replay(name))).into();
    server
}

fn access_review(namespace: &str, target: &str) -> Value {
    let mut spec = json!({
        "user": "<USER>",
        "groups": ["auditors"],
        "extra": {
            "alpha.kubernetes.io/identity/roles": ["member", "reader"],
            "alpha.kubernetes.io/identity/project/id": ["<PROJECT_ID>"],
            "alpha.kubernetes.io/identity/project/name": ["<PROJECT>"],
        },
    });
    if target.starts_with('/') {
        spec["nonResourceAttributes"] = json!({ "verb": "get", "path": target });
    } else {
        spec["resourceAttributes"] =
            json!({ "verb": "get", "namespace": namespace, "resource": target });
    }
    json!({ "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec })
}
