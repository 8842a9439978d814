//! A policy with a rule for each project, and reviews from users all over it.

use serde_json::{Value, json};

const USERS: usize = 100;

fn project_id(number: usize) -> String {
    format!("{number:032x}")
}

/// Each project's members may work in its namespace. The two formats take turns.
pub fn policy(rules: usize) -> String {
    let rule = |number: usize| {
        let (project, namespace) = (project_id(number), format!("team-{number}"));
        let verbs = ["get", "list", "watch", "create"];
        if number.is_multiple_of(2) {
            json!({
                "users": {"projects": [project], "roles": ["member"]},
                "resource_permissions": {format!("{namespace}/['deployments', 'configmaps']"): verbs},
            })
        } else {
            json!({
                "match": [{"type": "role", "values": ["member"]}, {"type": "project", "values": [project]}],
                "resource": {"verbs": verbs, "resources": ["deployments", "configmaps"], "version": "*", "namespace": namespace},
            })
        }
    };
    Value::from_iter((0..rules).map(rule)).to_string()
}

/// Reviews with the right answer to each: half are allowed. All are v1beta1, the only version that
/// the incumbent reads.
pub fn reviews(rules: usize) -> Vec<(Value, bool)> {
    let review = |user: usize, resource: &str| {
        // The odd stride reaches rules of both formats.
        let number = user * (rules / USERS + 1) % rules;
        json!({
            "apiVersion": "authorization.k8s.io/v1beta1",
            "kind": "SubjectAccessReview",
            "spec": {
                "user": format!("user-{user}"),
                "uid": format!("{user:f>32}"),
                "group": ["developers", project_id(number), "system:authenticated"],
                "extra": {
                    "alpha.kubernetes.io/identity/roles": ["member", "reader"],
                    "alpha.kubernetes.io/identity/project/id": [project_id(number)],
                    "alpha.kubernetes.io/identity/project/name": [format!("project-{number}")],
                    "alpha.kubernetes.io/identity/user/domain/id": ["default"],
                    "alpha.kubernetes.io/identity/user/domain/name": ["Default"],
                },
                "resourceAttributes": {"verb": "get", "namespace": format!("team-{number}"), "version": "v1", "resource": resource},
            },
        })
    };
    (0..USERS)
        .flat_map(|user| [(review(user, "configmaps"), true), (review(user, "secrets"), false)])
        .collect()
}
