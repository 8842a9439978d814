//! Trusts and application credentials, at the webhook and through the issuer.

use keystone_stack::{
    Account, Answer, Cluster, Federation, Issuer, Keystone, Named, Scratch, Webhook, jwt_parts,
    unique, wait_until,
};
use serde_json::{Value, json};

use super::support::{
    Moody, PATIENT, assert_error, assert_logged, assert_refused, assert_user, groups, stand_in,
    start,
};

const AUDIENCE: &str = "k8s:cluster.test:443:system";
const NO_CACHE: &str = "--cache-ttl=0s";

/// An issuer, and a webhook that takes both its tokens and Keystone's.
struct Servers {
    issuer: Issuer,
    webhook: Webhook,
}

impl Servers {
    fn start(keystone: &Keystone, flags: &[&str]) -> Self {
        let issuer = Issuer::start(&keystone.url(), &["--allow-all", PATIENT[1], NO_CACHE]);
        let own = issuer.webhook_flags(AUDIENCE);
        let own: Vec<_> = own.iter().map(String::as_str).collect();
        let webhook = start(&keystone.url(), &[&own, flags, &[NO_CACHE]].concat());
        Self { issuer, webhook }
    }

    /// The status, which must be the same for the token and for its cluster token.
    #[track_caller]
    fn review(&self, token: &str) -> Value {
        let status = self.webhook.review(token);
        let cluster_token = self.issuer.exchange(token, AUDIENCE);
        assert_eq!(self.webhook.review(&cluster_token), status);
        status
    }

    fn claims(&self, token: &str) -> Value {
        jwt_parts(&self.issuer.exchange(token, AUDIENCE))[1].take()
    }

    /// All that is said of a token, but for what tells one token from the next.
    fn identity(&self, token: &str) -> (Value, Value) {
        let (mut user, mut claims) = (self.review(token)["user"].take(), self.claims(token));
        user["extra"]["authentication.kubernetes.io/credential-id"].take();
        for claim in ["iat", "exp", "jti", "audit_id", "validated_at_ms"] {
            claims[claim].take();
        }
        (user, claims)
    }
}

/// The token of a new trust, which the holder of `trustor` gives to the holder of `trustee`.
fn trusted(
    keystone: &Keystone,
    [trustor, trustee]: [&str; 2],
    role: &str,
    impersonation: bool,
) -> String {
    let admin = keystone.admin();
    let [from, to] = [trustor, trustee].map(|token| admin.inspect(token).expect("it is live"));
    let trust = json!({ "trust": {
        "trustor_user_id": from["user"]["id"],
        "trustee_user_id": to["user"]["id"],
        "project_id": from["project"]["id"],
        "impersonation": impersonation,
        "roles": [{ "name": role }],
    } });
    let id = admin.call_as(trustor, "POST", "/OS-TRUST/trusts", trust)["trust"]["id"].take();
    admin.issue(json!({
        "identity": { "methods": ["token"], "token": { "id": trustee } },
        "scope": { "OS-TRUST:trust": { "id": id } },
    }))
}

fn confined(keystone: &Keystone, token: &str, role: &str) -> String {
    trusted(keystone, [token, token], role, false)
}

/// A member of a project and of a group, and their token.
fn developer() -> (Account, Named, String) {
    let admin = Keystone::shared().admin();
    let account = admin.account("alice");
    let group = admin.group(&unique("devs"), &account.domain);
    admin.add_to_group(&account.user, &group);
    let token = admin.token(&account);
    (account, group, token)
}

fn credential_token(owner: &Account, role: &str) -> String {
    let admin = Keystone::shared().admin();
    let credential = admin.application_credential(owner, json!({ "roles": [{ "name": role }] }));
    admin.application_credential_token(&credential)
}

fn sync_file(config: Value) -> String {
    Scratch::new("sync").write("sync.yaml", config.to_string())
}

#[test]
fn a_confined_token_is_its_user_under_both_names_and_through_the_issuer() {
    let (keystone, admin) = (Keystone::shared(), Keystone::shared().admin());
    let (reader, ..) = developer();
    admin.withdraw(&reader.user, &reader.project, "member");
    admin.grant(&reader.user, &reader.project, "reader");
    let sync = sync_file(json!({
        "role-mappings": [{ "keystone-role": "member", "username": "shared", "groups": ["mapped"] }],
        // A name here keeps out every trust that is another user's.
        "admission": { "deny-users": ["bob"] },
    }));
    let flags = ["--sync-config-file", &sync];
    let (servers, stand_in) = (Servers::start(keystone, &flags), stand_in(&flags));

    for (token, role, name) in
        [(developer().2, "member", "shared"), (admin.token(&reader), "reader", &reader.user.name)]
    {
        let confined = confined(keystone, &token, role);
        assert_user(&servers.review(&confined), name);
        assert_eq!(servers.identity(&confined), servers.identity(&token));
        assert_eq!(stand_in.review(&confined), stand_in.review(&token));
    }
    assert!(!servers.webhook.log().contains("delegated=true"));
}

#[test]
fn a_federated_users_confined_token_keeps_the_mapped_groups() {
    let federation = Federation::shared();
    let (keystone, admin) = (&federation.keystone, federation.keystone.admin());
    let token = federation.token_at(&federation.add_provider(60));
    let (confined, servers) = (confined(keystone, &token, "member"), Servers::start(keystone, &[]));
    assert_eq!(servers.identity(&confined), servers.identity(&token));

    // Any withdrawal empties Keystone's cache of tokens, the only place that has those groups.
    let other = admin.account("other");
    admin.withdraw(&other.user, &other.project, "member");
    assert!(admin.inspect(&confined).unwrap()["user"]["OS-FEDERATION"].is_null());
    assert!(groups(&servers.review(&confined)).contains(&federation.group.id.as_str()));
    assert_eq!(servers.identity(&confined), servers.identity(&token));
}

#[test]
fn a_void_or_impersonating_trust_is_refused_with_its_cause_and_is_no_outage() {
    let (keystone, admin) = (Keystone::shared(), Keystone::shared().admin());
    let servers = Servers::start(keystone, &[]);
    let assert_denied = |token: &str, reason: &str, error: &str, cause: &str| {
        assert_refused(&servers.webhook.review(token));
        let log = servers.webhook.log();
        assert!(log.lines().last().unwrap().contains(reason), "{log}");
        let (status, reply) = servers.issuer.post(Issuer::form(token, AUDIENCE));
        assert_eq!((status, &reply["error"]), (400, &json!(error)), "{reply}");
        assert!(reply.to_string().contains(cause), "{reply}");
    };
    let trustee = admin.token(&admin.account("trustee"));

    let (trustor, _, token) = developer();
    let given = trusted(keystone, [&token, &trustee], "member", false);
    assert_eq!(servers.review(&given)["authenticated"], true);
    let unseen = confined(keystone, &token, "member");
    admin.withdraw(&trustor.user, &trustor.project, "member");
    for token in [given, unseen] {
        assert_denied(&token, "void_trust", "invalid_grant", "lost one of its roles");
    }

    let (trustor, _, token) = developer();
    let given = trusted(keystone, [&token, &trustee], "member", false);
    let disabled = json!({ "user": { "enabled": false } });
    admin.call("PATCH", &format!("/users/{}", trustor.user.id), disabled);
    assert_denied(&given, "void_trust", "invalid_grant", "is disabled");

    // Keystone lets the second validate itself.
    for role in ["member", "admin"] {
        let trustor = admin.account("trustor");
        admin.grant(&trustor.user, &trustor.project, role);
        let token = trusted(keystone, [&admin.token(&trustor), &trustee], role, true);
        assert_denied(&token, "impersonation", "invalid_request", "impersonating trust");
    }
    let errors = [
        (&servers.webhook, r#"token_reviews_total{outcome="error"}"#),
        (&servers.issuer.server, r#"exchanges_total{outcome="error"}"#),
    ];
    assert_eq!(errors.map(|(server, series)| server.metric(series)), [0.0; 2]);
}

#[test]
fn only_keystones_own_403_refuses_a_token() {
    let keystone = Moody::start(|_| true);
    let webhook = start(&keystone.fake.url(), &[NO_CACHE]);
    let token = keystone_stack::fake_keystone::token_of("alice");
    assert_user(&webhook.review(&token), "alice");
    let words = "You are not authorized to perform the requested action";
    for fault in [
        Answer::text(403, format!("<h1>{words}.</h1>")),
        Answer::keystone_error(403, "Blocked by a rule of the firewall."),
        Answer::keystone_error(403, &format!("{words}: identity:validate_token.")),
    ] {
        keystone.set_fault(Some(fault));
        assert_error(&webhook.review(&token), "HTTP 403");
    }
    // As with `insecure_debug`.
    keystone.set_fault(Some(Answer::keystone_error(403, "Trustor is disabled. (Disable")));
    assert_refused(&webhook.review(&token));
}

#[test]
fn what_was_delegated_only_to_read_gets_nothing_that_is_bound_to_its_user() {
    let (keystone, cluster) = (Keystone::shared(), Cluster::shared());
    let (alice, devs, token) = developer();
    let (bob, _, bobs) = developer();
    let (name, namespace) = (&alice.user.name, &alice.project.id);
    let readers = format!("keystone:{namespace}:reader");
    cluster.kubectl_line(&format!("create namespace {namespace}")).success();
    for line in [
        "role write --resource=secrets --verb=create".to_owned(),
        "role read --resource=secrets --verb=list".to_owned(),
        format!("rolebinding write --role=write --user={name} --group={}", devs.name),
        format!("rolebinding read --role=read --group={readers}"),
    ] {
        cluster.kubectl_line(&format!("-n {namespace} create {line}")).success();
    }
    let kubectl = |token: &str, line: &[&str]| {
        cluster.kubectl_as(token, &[&["-n", namespace], line].concat())
    };
    let write = |token: &str| kubectl(token, &["create", "secret", "generic", &unique("s")]);
    let credential = credential_token(&alice, "reader");
    wait_until("the bindings count", || kubectl(&credential, &["get", "secrets"]).code == Some(0));
    write(&credential_token(&alice, "member")).success();

    let rule = |user: &str| json!({ "match": [{ "type": "user", "values": [user] }], "nonresource": { "verbs": ["get"], "path": "/" } });
    let policy = json!([rule(name), rule(&alice.user.id)]).to_string();
    let policy = Scratch::new("policy").write("policy.json", policy);
    let sync =
        sync_file(json!({ "role-mappings": [{ "keystone-role": "reader", "username": name }] }));
    let flags = ["--keystone-policy-file", &policy, "--sync-config-file", &sync];
    let (servers, stand_in) = (Servers::start(keystone, &flags), stand_in(&flags));
    let is_matched = |status: &Value| {
        let mut spec = status["user"].clone();
        spec["user"] = spec["username"].take();
        spec["nonResourceAttributes"] = json!({ "verb": "get", "path": "/" });
        let review = json!({ "apiVersion": "authorization.k8s.io/v1", "kind": "SubjectAccessReview", "spec": spec });
        servers.webhook.post(&review)["status"]["allowed"] == true
    };
    assert!(is_matched(&servers.review(&token)));

    let trust = trusted(keystone, [&bobs, &token], "reader", false);
    for (token, project) in [(credential, namespace), (trust, &bob.project.id)] {
        let read_only = format!("keystone:read-only:{name}");
        write(&token).failure(1, &["forbidden", &read_only]);
        let own_groups = json!([project, format!("keystone:{project}:reader")]);
        for status in [servers.review(&token), stand_in.review(&token)] {
            assert_user(&status, &read_only);
            assert_eq!(status["user"]["groups"], own_groups);
            assert!(!is_matched(&status));
        }
        let claims = servers.claims(&token);
        assert_eq!((&claims["username"], &claims["groups"]), (&json!(read_only), &own_groups));
    }
}

#[test]
fn a_denied_user_cannot_come_back_through_a_trust() {
    let (keystone, admin) = (Keystone::shared(), Keystone::shared().admin());
    let [denied, other, friend] = ["denied", "other", "friend"].map(|stem| admin.account(stem));
    let [denied_token, other_token, friend] = [&denied, &other, &friend].map(|it| admin.token(it));
    let sync = sync_file(json!({ "admission": { "deny-users": [denied.user.id] } }));
    let servers = Servers::start(keystone, &["--sync-config-file", &sync]);

    let given = trusted(keystone, [&denied_token, &friend], "member", false);
    assert_eq!(servers.claims(&given)["trustor_id"], denied.user.id);
    assert_refused(&servers.review(&given));
    assert_logged(&servers.webhook, "the user who gave the trust is in the sync config's");
    assert_refused(&servers.review(&confined(keystone, &denied_token, "member")));
    for token in [trusted(keystone, [&other_token, &friend], "member", false), friend] {
        assert_eq!(servers.review(&token)["authenticated"], true);
    }
}
