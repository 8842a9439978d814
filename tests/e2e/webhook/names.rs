//! Names that a domain's manager may choose, and what Kubernetes gets to see of them.

use keystone_stack::{Cluster, Keystone, Webhook, unique, wait_until};
use serde_json::json;

use super::support::{
    assert_error, assert_logged, assert_refused, assert_user, groups, stand_in, start_real,
};

#[test]
fn namesakes_in_two_domains_are_two_users() {
    let admin = Keystone::shared().admin();
    let (name, group) = (unique("alice"), unique("ops"));
    let [home, partner] =
        [admin.default_domain(), admin.domain(&unique("partner"))].map(|domain| {
            let account = admin.account_in(&name, &admin.project(&name, &domain), &domain);
            admin.add_to_group(&account.user, &admin.group(&group, &domain));
            account
        });
    let (home_token, partner_token) = (admin.token(&home), admin.token(&partner));
    let qualified = |name: &str| format!("{}/{name}", partner.domain.id);

    let webhook = start_real(&[]);
    assert_user(&webhook.review(&home_token), &name);
    let status = webhook.review(&partner_token);
    assert_user(&status, &qualified(&name));
    assert_eq!(status["user"]["groups"][0], qualified(&group));
    assert_eq!(
        status["user"]["extra"]["alpha.kubernetes.io/identity/project/name"][0],
        qualified(&name)
    );

    let moved = start_real(&["--home-domain", &partner.domain.id]);
    assert_user(&moved.review(&home_token), &format!("default/{name}"));
    assert_user(&moved.review(&partner_token), &name);
}

#[test]
fn under_the_old_name_a_foreign_name_is_bare_only_in_a_project_whose_id_the_operator_wrote() {
    let (admin, cluster, name) = (Keystone::shared().admin(), Cluster::shared(), unique("names"));
    let partner = admin.domain(&unique("partner"));
    let alice = admin.account_in("alice", &admin.project("demo", &partner), &partner);
    admin.add_to_group(&alice.user, &admin.group("ops", &partner));
    let (token, local) = (admin.token(&alice), admin.account("local"));
    let kubeconfig = cluster.admin_kubeconfig();
    let flags = ["--policy-configmap-name", &name, "--kubeconfig", &kubeconfig];
    let (webhook, strict) =
        (stand_in(&flags), stand_in(&[&flags[..], &["--home-domain=default"]].concat()));
    let names = |webhook: &Webhook| {
        let user = &webhook.review(&token)["user"];
        json!([
            user["username"],
            user["groups"][0],
            user["extra"]["alpha.kubernetes.io/identity/project/name"][0]
        ])
    };
    let bare = ["alice", "ops", "demo"];
    let (prefixed, bare) = (json!(bare.map(|name| format!("{}/{name}", partner.id))), json!(bare));

    // The API server would remember a name that is only a guess.
    assert_error(&webhook.review(&token), "the policy has not loaded yet");
    assert_user(&webhook.review(&admin.token(&local)), &local.user.name);

    let id = &alice.project.id;
    for (mut rule, expected) in [
        (json!({ "users": { "projects": ["demo"] } }), &prefixed),
        (json!({ "users": { "projects": [id] } }), &bare),
        (json!({ "match": [{ "type": "role", "values": [id] }] }), &prefixed),
        (json!({ "match": [{ "type": "project", "values": [id] }] }), &bare),
        (json!({ "match": [{ "type": "project", "values": ["*"] }] }), &prefixed),
        (json!({ "match": [{ "type": "group", "values": [id] }] }), &bare),
    ] {
        rule["resource_permissions"] = json!({ "*/pods": ["list"] });
        cluster.put_config_map(&name, "policies", &json!([rule]).to_string());
        wait_until(&format!("{rule} gives {expected}"), || names(&webhook) == *expected);
        assert_eq!(names(&strict), prefixed);
    }

    let webhook = stand_in(&["--sync-configmap-name", &name, "--kubeconfig", &kubeconfig]);
    for (admission, expected) in
        [(json!({ "domains": [partner.id] }), &prefixed), (json!({ "projects": [id] }), &bare)]
    {
        cluster.put_config_map(&name, "syncConfig", &json!({ "admission": admission }).to_string());
        wait_until(&format!("{admission} gives {expected}"), || names(&webhook) == *expected);
    }
}

#[test]
fn rejects_reserved_users_and_drops_reserved_groups_even_with_every_domain_at_home() {
    let admin = Keystone::shared().admin();
    let domain = admin.domain(&unique("managed"));
    let (project, victim) = (admin.project("p", &domain), admin.account("victim").project);
    let account = admin.account_in("mallory", &project, &domain);
    for name in [
        "system:masters",
        "kubeadm:cluster-admins",
        &format!("keystone:{}:admin", victim.id),
        &victim.id,
    ] {
        admin.add_to_group(&account.user, &admin.group(name, &domain));
    }
    let scheduler = admin.account_in("system:kube-scheduler", &project, &domain);
    let webhook = start_real(&["--home-domain=*", "--role-groups=false"]);

    assert_eq!(groups(&webhook.review(&admin.token(&account))), [&project.id]);
    assert_logged(&webhook, r#"dropped a group for its name group="system:masters""#);
    assert_refused(&webhook.review(&admin.token(&scheduler)));
    assert_logged(&webhook, r#"reason="unusable_name""#);
}

#[test]
fn a_name_stays_text_in_the_reply_and_the_log() {
    let admin = Keystone::shared().admin();
    let domain = admin.domain(&unique("odd"));
    let project = admin.project("p\nINFO forged", &domain);
    let account = admin.account_in("Zoë \"z\" \\ <é>", &project, &domain);
    let webhook = start_real(&["--home-domain=*"]);
    assert_user(&webhook.review(&admin.token(&account)), &account.user.name);
    assert_logged(&webhook, r#"project="p\nINFO forged""#);
}
