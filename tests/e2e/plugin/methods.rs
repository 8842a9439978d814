use keystone_stack::{Keystone, unique};
use serde_json::{Value, json};

use super::{User, credential, text};

#[test]
fn accepts_an_application_credential_and_sends_no_scope() {
    let mut user = User::new();
    let made = user.admin.application_credential(&user.account, json!({}));
    user.home.unset("OS_PASSWORD").set("KUBECTL_KEYSTONE_CACHE", "none");
    user.home.set("OS_APPLICATION_CREDENTIAL_SECRET", &made.secret);
    user.assert_owns(&user.token(&["--os-application-credential-name", &made.name]));
    user.home.set("OS_APPLICATION_CREDENTIAL_ID", &made.id);
    user.assert_owns(&user.token(&[]));
    user.assert_owns(&user.token(&["--os-auth-type=v3applicationcredential"]));
    user.exec(&["--os-application-credential-secret=wrong"]).failure(1, &[&made.id, "deleted"]);
    let owner = format!("/users/{}", user.account.user.id);
    user.admin.call("PATCH", &owner, json!({ "user": { "enabled": false } }));
    user.exec(&[]).failure(1, &[&made.id, "its user is disabled"]);
}

#[test]
fn prefers_a_password_to_leftovers() {
    let mut user = User::new();
    user.home.set_all([
        ("OS_TOKEN", "old"),
        ("OS_APPLICATION_CREDENTIAL_ID", "old"),
        ("OS_APPLICATION_CREDENTIAL_SECRET", "old"),
    ]);
    user.assert_owns(&user.token(&[]));
}

#[test]
fn confines_a_supplied_token_and_never_revokes_it() {
    let mut user = User::new();
    let (supplied, other) = (user.admin.token(&user.account), user.another_project());
    user.clear_openrc().set("OS_TOKEN", &supplied);
    let status = user.exec(&[]).success().json()["status"].take();
    assert_ne!(status["token"], supplied);
    let time = |value| text(value).parse::<chrono::DateTime<chrono::Utc>>().unwrap();
    let body = user.admin.inspect(&supplied).unwrap();
    assert!(
        (time(&body["expires_at"]) - time(&status["expirationTimestamp"])).num_seconds().abs() < 10
    );
    assert_eq!(user.token(&["--os-project-name", &user.account.project.name]), supplied);
    assert_eq!(user.tap.logins(), 0);

    let rescoped = user.token(&["--os-project-id", &other.id]);
    assert_eq!(user.identity(&rescoped).1, other.id);
    user.exec(&["--os-project-name=nowhere"]).failure(1, &["project nowhere", "no role there"]);
    user.home.plugin(&["logout"]).failure(0, &["stays valid", "Revoked"]);
    assert_eq!(user.admin.inspect(&rescoped), None);
    user.assert_owns(&supplied);

    user.admin.revoke(&supplied);
    user.exec(&[]).failure(1, &["token from OS_TOKEN has expired, was revoked"]);
}

#[test]
fn a_credentials_token_is_never_sent_to_be_traded_for_another_project() {
    let mut user = User::new();
    let (made, other) =
        (user.admin.application_credential(&user.account, json!({})), user.another_project());
    user.home.files.write("token", user.admin.application_credential_token(&made));
    user.clear_openrc().set("OS_TOKEN_COMMAND", "cat token");
    user.token(&["--os-project-name", &user.account.project.name.to_uppercase()]);
    user.home.set("OS_PROJECT_ID", &other.id).plugin(&["doctor"]).failure(2, &["cannot be traded"]);
    let run = user.exec(&[]).failure(2, &["of an application credential", &other.id]);
    user.home.shell(&format!("{}; kubectl-keystone", super::hinted_command(&run))).success();
    assert_eq!(user.tap.logins(), 0);
}

#[test]
fn accepts_an_oauth2_client_credential() {
    let mut user = User::new();
    let made = user.admin.application_credential(&user.account, json!({}));
    let endpoint = format!("{}/OS-OAUTH2/token", user.tap.url);
    user.home.set_all([
        ("OS_AUTH_TYPE", "v3oauth2clientcredential"),
        ("OS_OAUTH2_CLIENT_ID", &made.id),
        ("OS_OAUTH2_CLIENT_SECRET", &made.secret),
    ]);
    user.exec(&["--os-oauth2-client-secret=wrong"])
        .failure(1, &["oauth2_client_secret", "is wrong"]);
    user.assert_owns(&credential(user.exec(&[])));
    user.assert_owns(&user.token(&["--os-oauth2-endpoint", &endpoint]));
}

#[test]
fn accepts_domain_system_and_trust_scope() {
    let mut user = User::new();
    user.home.unset("OS_PROJECT_NAME");
    let (id, reader) = (&user.account.user.id, user.admin.role("reader").id);
    user.admin.call("PUT", &format!("/domains/default/users/{id}/roles/{reader}"), Value::Null);
    user.admin.call("PUT", &format!("/system/users/{id}/roles/{reader}"), Value::Null);
    let trustor = user.admin.account("trustor");
    let trust = user.admin.trust(&trustor, &user.account, false);
    let body = |flags: &[&str]| user.admin.inspect(&user.token(flags)).unwrap();
    assert_eq!(body(&["--os-domain-name=Default"])["domain"]["id"], "default");
    assert_eq!(body(&["--os-system-scope=all"])["system"]["all"], true);
    assert_eq!(body(&["--os-trust-id", &trust])["project"]["id"], trustor.project.id);
}

#[test]
fn accepts_every_spelling_of_the_auth_url() {
    let mut user = User::new();
    let origin = Keystone::shared().origin();
    for path in ["", "/", "/v3/", "/v2.0", "/identity", "/identity/v3"] {
        user.home.set("OS_AUTH_URL", format!("{origin}{path}"));
        user.assert_owns(&user.token(&["--cache=none"]));
    }
}

#[test]
fn accepts_digits_as_typed_in_clouds_yaml() {
    let user = User::new();
    let project = user.admin.project(&unique("0123456701234567"), &user.account.domain);
    let digits = user.admin.user(&unique("0"), &user.account.domain, "0123");
    user.admin.grant(&digits, &project, "member");
    let (url, name) = (&user.tap.url, &digits.name);
    let clouds = format!(
        "clouds:\n  c:\n    auth:\n      auth_url: {url}\n      username: {name}\n      password: 0123\n      project_name: {}\n",
        project.name
    );
    user.home.files.write(".config/openstack/clouds.yaml", clouds);
    assert_eq!(user.identity(&credential(user.exec(&["--os-cloud=c"]))), (digits.id, project.id));
}

#[test]
fn warns_when_an_id_overrules_another_name() {
    let mut user = User::new();
    let other = user.another_project();
    user.home.set("OS_PROJECT_ID", &other.id);
    let run = user.exec(&[]).failure(0, &["OS_PROJECT_NAME is ignored", &other.name]);
    assert_eq!(user.identity(&credential(run)).1, other.id);
    user.home.set("OS_PROJECT_NAME", &other.name);
    assert_eq!(user.exec(&["--cache=none"]).success().stderr, "");
}
