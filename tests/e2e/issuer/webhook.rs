//! The webhook as a verifier of cluster tokens.

use std::process::Command;

use keystone_stack::{
    Issuer, Keystone, Scratch, SpareCluster, Webhook, free_port, jwt_parts, unique, wait_until,
    webhook_binary,
};
use serde_json::json;

use super::{KeyCopy, PATIENT, keystone_token, shared, start, user_of, with_header};

const AUDIENCE: &str = "k8s:cluster.test:443:system";

/// With no `keystone_url`, it has no way to Keystone.
fn verifier(
    issuer: &Issuer,
    audience: &str,
    keystone_url: Option<&str>,
    flags: &[&str],
) -> Webhook {
    let port = free_port();
    let usual = Webhook::command(&webhook_binary(), port, keystone_url.unwrap_or_default());
    let usual: Vec<_> = usual.get_args().collect();
    let given = usual.chunks(2).filter(|pair| !pair[1].is_empty()).flatten();
    let mut command = Command::new(webhook_binary());
    Webhook::run(
        command.env_clear().args(given).args(issuer.webhook_flags(audience)).args(flags),
        port,
    )
}

#[test]
fn both_kinds_of_token_give_one_identity_under_the_webhooks_own_rules() {
    let (keystone, issuer) = (Keystone::shared(), &shared().0);
    let admin = keystone.admin();
    let account = admin.account("alice");
    admin.add_to_group(&account.user, &admin.group(&unique("team"), &account.domain));
    let sync = json!({ "role-mappings": [{ "keystone-role": "member", "groups": ["mapped"] }] });
    let sync = Scratch::new("sync").write("sync.yaml", sync.to_string());
    let flags = [
        "--allow-project",
        &account.project.id,
        "--home-domain",
        &"f".repeat(32),
        "--sync-config-file",
        &sync,
        PATIENT[1],
    ];
    let webhook = verifier(issuer, AUDIENCE, Some(&keystone.url()), &flags);

    let without_groups = [&flags[..], &["--keystone-groups=false"]].concat();
    let without_groups = verifier(issuer, AUDIENCE, Some(&keystone.url()), &without_groups);

    let credential = admin.application_credential(&account, json!({}));
    for token in [admin.token(&account), admin.application_credential_token(&credential)] {
        let jwt = issuer.exchange(&token, AUDIENCE);
        assert_eq!(without_groups.review(&jwt), without_groups.review(&token));
        let status = webhook.review(&jwt);
        assert_eq!(status, webhook.review(&token));
        assert_ne!(
            status["user"]["username"], account.user.name,
            "its domain is not this webhook's home"
        );
        assert!(status["user"]["groups"].as_array().unwrap().contains(&json!("mapped")));
    }
    let stranger = issuer.exchange(&keystone_token(keystone), AUDIENCE);
    assert_eq!(webhook.review(&stranger), json!({ "authenticated": false }));
}

#[test]
fn kubectl_logs_in_through_a_webhook_that_has_no_keystone() {
    let (issuer, cluster) = (&shared().0, SpareCluster::take());
    let webhook = verifier(issuer, &Issuer::audience(&cluster.url()), None, &["--allow-all"]);
    let cluster = cluster.asking(&webhook);
    let (account, home) = user_of(issuer, &cluster.url());
    assert_eq!(
        home.whoami()["extra"]["alpha.kubernetes.io/identity/project/id"],
        json!([account.project.id])
    );
    assert!(
        webhook.serves("/readyz/login")
            && !cluster.accepts(home.plugin(&["token"]).success().stdout.trim())
    );
}

#[test]
fn it_refuses_any_other_jwt_and_passes_none_to_keystone() {
    let (keystone, tap) = (Keystone::shared(), Keystone::shared().tap());
    let (issuer, token) = (&shared().0, keystone_token(keystone));
    let webhook = verifier(issuer, AUDIENCE, Some(&tap.url), &PATIENT);
    let (good, others) = (issuer.exchange(&token, AUDIENCE), Scratch::new("keys"));
    let key = KeyCopy::of(&issuer.keys, KeyCopy::file_of(&good));
    let of_other_key = KeyCopy::of(&others, Issuer::new_key(&others)).sign(&good, json!({}));
    wait_until("it has the keys", || webhook.serves("/readyz/login"));
    for right in [&good, &key.sign(&good, json!({}))] {
        assert_eq!(webhook.review(right)["authenticated"], true);
    }

    let [header, claims] = jwt_parts(&good);
    for wrong in [
        key.sign(&good, json!({ "exp": claims["iat"] })),
        key.sign(&good, json!({ "iss": "https://other.test" })),
        key.sign(&good, json!({ "pad": "a".repeat(64 << 10) })),
        issuer.exchange(&token, "k8s:other.test:443:system"),
        with_header(&of_other_key, &header),
        of_other_key,
        with_header(&good, &json!({ "alg": "HS256", "kid": header["kid"] })),
        with_header(&good, &json!({ "alg": "none", "kid": header["kid"] })),
    ] {
        assert_eq!(
            webhook.review(&wrong),
            json!({ "authenticated": false }),
            "{:?}",
            jwt_parts(&wrong)
        );
    }
    assert_eq!(tap.validations(), 0);
    assert!(!webhook.log().contains("eyJ"));
}

#[test]
fn known_keys_outlast_the_issuer() {
    let issuer = start(Keystone::shared(), &[]);
    let good = issuer.exchange(&keystone_token(Keystone::shared()), AUDIENCE);
    let webhook = verifier(&issuer, AUDIENCE, None, &["--allow-all"]);
    assert_eq!(webhook.review(&good)["authenticated"], true);

    issuer.server.process.signal(rustix::process::Signal::KILL);
    assert_eq!(webhook.review(&good)["authenticated"], true);
    let new = verifier(&issuer, AUDIENCE, None, &["--allow-all"]);
    assert!(new.review(&good)["error"].is_string() && !new.serves("/readyz/login"));
}
