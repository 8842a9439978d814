//! Which tokens pass, and as whom.

use keystone_stack::{Federation, Keystone, Webhook, unique};
use serde_json::{Value, json};

use super::support::{
    PATIENT, assert_logged, assert_refused, assert_user, groups, start, start_real,
};

const ROLES: &str = "alpha.kubernetes.io/identity/roles";

#[test]
fn answers_each_version_in_kind_with_the_whole_identity_and_no_audiences() {
    let admin = Keystone::shared().admin();
    let domain = admin.default_domain();
    let (project, group) =
        (admin.project(&unique("p"), &domain), admin.group(&unique("g"), &domain));
    let mut account = admin.account("alice");
    admin.grant(&account.user, &project, "reader");
    admin.add_to_group(&account.user, &group);
    account.project = project.clone();
    let token = admin.token(&account);
    let webhook = start_real(&[]);
    let audit_id = admin.inspect(&token).unwrap()["audit_ids"][0].take();
    let audit_id = audit_id.as_str().unwrap();

    for version in ["authentication.k8s.io/v1", "authentication.k8s.io/v1beta1"] {
        let reply = webhook.post(&json!({
            "kind": "TokenReview",
            "apiVersion": version,
            "metadata": { "creationTimestamp": null },
            "spec": { "token": token, "audiences": ["vault"] },
            "status": { "user": {} },
        }));
        let user = json!({
            "username": account.user.name,
            "uid": account.user.id,
            "groups": [group.name, project.id, format!("keystone:{}:reader", project.id)],
            "extra": {
                ROLES: ["reader"],
                "alpha.kubernetes.io/identity/project/id": [project.id],
                "alpha.kubernetes.io/identity/project/name": [project.name],
                "alpha.kubernetes.io/identity/user/domain/id": ["default"],
                "alpha.kubernetes.io/identity/user/domain/name": ["Default"],
                "authentication.kubernetes.io/credential-id": [format!("KeystoneAuditID={audit_id}")],
            },
        });
        let status = json!({ "authenticated": true, "user": user });
        assert_eq!(
            reply,
            json!({ "apiVersion": version, "kind": "TokenReview", "status": status })
        );
    }
}

#[test]
fn rejects_tokens_without_a_project() {
    let admin = Keystone::shared().admin();
    let account = admin.account("scopes");
    let grant = format!("users/{}/roles/{}", account.user.id, admin.role("reader").id);
    admin.call("PUT", &format!("/domains/default/{grant}"), Value::Null);
    admin.call("PUT", &format!("/system/{grant}"), Value::Null);
    let webhook = start_real(&[]);
    for scope in [
        json!("unscoped"),
        json!({ "domain": { "id": "default" } }),
        json!({ "system": { "all": true } }),
    ] {
        assert_refused(&webhook.review(&admin.token_for(&account, scope)));
    }
    assert_eq!(webhook.log().matches(r#"reason="no_project""#).count(), 3);
}

#[test]
fn rejects_garbage_and_the_tokens_of_disabled_users_and_deleted_credentials() {
    let admin = Keystone::shared().admin();
    let account = admin.account("gone");
    let credential = admin.application_credential(&account, json!({}));
    let tokens = (admin.application_credential_token(&credential), admin.token(&account));
    let user = format!("/users/{}", account.user.id);
    let webhook = start_real(&[]);

    assert_refused(&webhook.review("gAAAAABgarbage"));
    assert_refused(&webhook.review(&"g".repeat(8000)));
    admin.call("DELETE", &format!("{user}/application_credentials/{}", credential.id), Value::Null);
    assert_refused(&webhook.review(&tokens.0));
    admin.call("PATCH", &user, json!({ "user": { "enabled": false } }));
    assert_refused(&webhook.review(&tokens.1));
    assert_eq!(webhook.log().matches(r#"reason="invalid""#).count(), 4);
}

#[test]
fn accepts_an_application_credential_as_its_owner_with_its_own_roles() {
    let admin = Keystone::shared().admin();
    let account = admin.account("owner");
    let group = admin.group(&unique("g"), &account.domain);
    admin.add_to_group(&account.user, &group);
    admin.grant(&account.user, &account.project, "deployer");
    let credential =
        admin.application_credential(&account, json!({ "roles": [{ "name": "deployer" }] }));
    let webhook = start_real(&[]);

    let status = webhook.review(&admin.application_credential_token(&credential));
    assert_user(&status, &account.user.name);
    assert_eq!(status["user"]["extra"][ROLES], json!(["deployer"]));
    assert!(groups(&status).contains(&group.name.as_str()));
    assert_logged(&webhook, &format!("application_credential_id=\"{}\"", credential.id));
}

#[test]
fn rejects_an_application_credential_with_access_rules_and_logs_why() {
    let admin = Keystone::shared().admin();
    let rules =
        json!({ "access_rules": [{ "service": "identity", "method": "GET", "path": "/**" }] });
    let credential = admin.application_credential(&admin.account("ruled"), rules);
    let webhook = start_real(&[]);
    assert_refused(&webhook.review(&admin.application_credential_token(&credential)));
    assert_logged(&webhook, "the application credential has access rules");
}

#[test]
fn accepts_a_trust_as_its_trustee() {
    let admin = Keystone::shared().admin();
    let (trustor, trustee) = (admin.account("trustor"), admin.account("trustee"));
    let webhook = start_real(&[]);
    let review = |trust: &str| {
        webhook.review(&admin.token_for(&trustee, json!({ "OS-TRUST:trust": { "id": trust } })))
    };

    let trust = admin.trust(&trustor, &trustee, false);
    let status = review(&trust);
    assert_user(&status, &trustee.user.name);
    assert!(groups(&status).contains(&trustor.project.id.as_str()));
    assert_eq!(status["user"]["extra"]["keystone.openstack.org/trust-id"], json!([trust]));
    assert_logged(&webhook, &format!("delegated=true trust_id=\"{trust}\""));
}

#[test]
fn accepts_a_federated_user_with_the_ids_of_the_mapped_groups() {
    let federation = Federation::shared();
    let token = federation.token();
    let user = federation.keystone.admin().inspect(&token).unwrap()["user"].take();
    let domain_id = user["domain"]["id"].as_str().unwrap();

    let status = start(&federation.keystone.url(), &["--role-groups=false"]).review(&token);
    assert_user(&status, &format!("{domain_id}/{}", Federation::USER));
    assert_eq!(status["user"]["uid"], user["id"]);
    assert_eq!(status["user"]["groups"], json!([federation.group.id, federation.project.id]));
}

#[test]
fn admits_only_the_listed_projects_and_domains_and_logs_the_flag_that_is_missing() {
    let keystone = Keystone::shared();
    let admin = keystone.admin();
    let (insider, other_project) = (admin.account("insider"), admin.account("outsider"));
    let partner = admin.domain(&unique("partner"));
    let other_domain = admin.account_in("guest", &insider.project, &partner);
    let flags = ["--allow-project", &insider.project.id, "--allow-domain", "default"];
    let webhook = Webhook::start(&keystone.url(), &[&flags[..], &PATIENT].concat());

    assert_user(&webhook.review(&admin.token(&insider)), &insider.user.name);
    assert_refused(&webhook.review(&admin.token(&other_project)));
    assert_logged(&webhook, &format!("add --allow-project {}\"", other_project.project.id));
    assert_refused(&webhook.review(&admin.token(&other_domain)));
    assert_logged(&webhook, &format!("add --allow-domain {}\"", partner.id));
    assert!(!webhook.log().contains("looks like a name"));
}

#[test]
fn accepts_a_user_in_500_groups() {
    let keystone = Keystone::shared();
    let admin = keystone.admin();
    let account = admin.account("joiner");
    // A thousand calls to Keystone's API would take minutes.
    let ids: Vec<_> = (0..500).map(|number| [format!("{number:032x}")]).collect();
    for statement in [
        "INSERT INTO [group] (id, domain_id, name, extra) VALUES (?1, 'default', 'many-' || ?1, '{}')",
        &format!(
            "INSERT INTO user_group_membership (group_id, user_id) VALUES (?, '{}')",
            account.user.id
        ),
    ] {
        keystone.sql(statement, json!(ids));
    }
    let status = start(&keystone.url(), &["--role-groups=false"]).review(&admin.token(&account));
    assert_eq!(groups(&status).len(), 501);
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_uses_a_truncated_group_listing_with_a_warning() {
    let keystone = Keystone::with_config("[DEFAULT]\nlist_limit = 5\n[role]\nlist_limit = 100");
    let admin = keystone.admin();
    let account = admin.account("joiner");
    for _ in 0..7 {
        admin.add_to_group(&account.user, &admin.group(&unique("g"), &account.domain));
    }
    let webhook = start(&keystone.url(), &["--role-groups=false"]);
    assert_eq!(groups(&webhook.review(&admin.token(&account))).len(), 6);
    assert_logged(&webhook, "list_limit cut the user's groups short");
}

#[test]
fn the_api_server_can_tell_a_job_from_its_owner() {
    let admin = Keystone::shared().admin();
    let credential = admin.application_credential(&admin.account("owner"), json!({}));
    let token = admin.application_credential_token(&credential);
    let review =
        keystone_stack::Cluster::shared().kubectl_as(&token, &["auth", "whoami", "-o=json"]);
    let extra = &review.success().json()["status"]["userInfo"]["extra"];
    assert_eq!(extra["keystone.openstack.org/application-credential-id"], json!([credential.id]));
    assert!(extra["authentication.kubernetes.io/credential-id"][0].is_string());
}
