//! SubjectAccessReviews on the wire.

use keystone_stack::{Scratch, Webhook, http_client};
use serde_json::{Value, json};

use super::support::{access_review, allows, authorizer, granting};

fn with_policy(policy: &str) -> Webhook {
    authorizer(&["--keystone-policy-file", &Scratch::new("policy").write("policy.json", policy)])
}

fn for_those_who_match(kind: &str, value: &str) -> Webhook {
    let resource = json!({"verbs": ["*"], "resources": ["*"], "version": "*", "namespace": "*"});
    with_policy(
        &json!([{"match": [{"type": kind, "values": [value]}], "resource": resource}]).to_string(),
    )
}

#[test]
fn answers_each_version_in_kind_and_names_the_rule() {
    let webhook = for_those_who_match("group", "ops");
    for (version, groups_key) in [("v1", "groups"), ("v1beta1", "group")] {
        let version = format!("authorization.k8s.io/{version}");
        let reply = |status: Value| json!({"apiVersion": version, "kind": "SubjectAccessReview", "status": status});
        let mut review = access_review("pods");
        review["apiVersion"] = json!(version);
        review["spec"][groups_key] = Value::Null;
        let refusal =
            json!({"allowed": false, "reason": "no rule of the Keystone policy allows this"});
        assert_eq!(webhook.post(&review), reply(refusal));

        review["spec"][groups_key] = json!(["dev", "ops"]);
        let consent =
            json!({"allowed": true, "reason": "allowed by rule 1 (line 1) of the Keystone policy"});
        assert_eq!(webhook.post(&review), reply(consent));
    }
    assert_eq!(webhook.metric("access_reviews_total{outcome=\"allowed\"}"), 2.0);
    assert_eq!(webhook.metric("access_reviews_total{outcome=\"no_rule\"}"), 2.0);
}

#[test]
fn a_rule_for_everyone_is_not_for_service_accounts() {
    let webhook = with_policy(&granting("pods"));
    assert!(allows(&webhook, "pods"));
    for extra in [Value::Null, json!({"authentication.kubernetes.io/pod-name": ["web-0"]})] {
        let mut review = access_review("pods");
        review["spec"]["user"] = json!("system:serviceaccount:web:default");
        review["spec"]["extra"] = extra;
        assert_eq!(webhook.post(&review)["status"], json!({"allowed": false}));
    }
}

#[test]
fn a_name_cannot_pass_for_an_id() {
    let id = "f".repeat(32);
    let project = |field| format!("/spec/extra/alpha.kubernetes.io~1identity~1project~1{field}/0");
    for (kind, name_field, id_field) in [
        ("project", project("name"), project("id")),
        ("user", "/spec/user".to_owned(), "/spec/uid".to_owned()),
    ] {
        let webhook = for_those_who_match(kind, &id);
        for (field, allowed) in [(name_field, false), (id_field, true)] {
            let mut review = access_review("pods");
            review["spec"]["uid"] = json!("other");
            *review.pointer_mut(&field).unwrap() = json!(id);
            assert_eq!(webhook.post(&review)["status"]["allowed"], allowed, "{field}");
        }
    }
}

#[test]
fn with_no_policy_nothing_is_allowed() {
    assert_eq!(authorizer(&[]).post(&access_review("pods"))["status"], json!({"allowed": false}));
}

#[test]
fn rejects_a_malformed_review() {
    let webhook = with_policy(&granting("*"));
    let damages: [fn(&mut Value); 5] = [
        |review| review["apiVersion"] = json!("authentication.k8s.io/v1"),
        |review| review["spec"] = Value::Null,
        |review| review["spec"]["groups"] = json!("ops"),
        |review| review["spec"]["resourceAttributes"] = Value::Null,
        |review| review["spec"]["nonResourceAttributes"] = json!({"verb": "get", "path": "/"}),
    ];
    for damage in damages {
        let mut review = access_review("pods");
        damage(&mut review);
        let response = http_client().post(webhook.url("/webhook")).json(&review).send().unwrap();
        assert_eq!(response.status(), 400, "{review}");
    }
}
