//! The federated logins that need no browser, through real Keystone and a real provider.

use keystone_stack::{
    Answer, Fake, Federation, Home, Run, SpareCluster, Terminal, Webhook, browser,
};
use serde_json::json;

pub fn user_of(auth_type: &str) -> Home {
    let mut home = Home::new();
    home.set_all(Federation::shared().openrc(auth_type));
    browser::install(&mut home);
    home
}

fn password_user() -> Home {
    let mut home = user_of("v3oidcpassword");
    home.set("OS_USERNAME", Federation::USER).set("OS_PASSWORD", Federation::PASSWORD);
    home
}

/// Asserts that Keystone knows the printed token as `user`'s, in the project.
#[track_caller]
pub fn assert_token_of(user: &str, run: Run) {
    let federation = Federation::shared();
    let token = federation.keystone.admin().inspect(run.success().stdout.trim()).unwrap();
    assert_eq!(token["user"]["name"], user);
    assert_eq!(token["user"]["OS-FEDERATION"]["identity_provider"]["id"], Federation::PROVIDER);
    assert_eq!(token["project"]["id"], federation.project.id);
}

#[test]
fn accepts_a_password_all_the_way_to_the_cluster() {
    let webhook = Webhook::start(&Federation::shared().keystone.url(), &["--allow-all"]);
    let cluster = SpareCluster::take().asking(&webhook);
    let home = password_user();
    home.use_cluster(&cluster, "v1", &[]);
    home.plugin(&["kubeconfig"]).success();
    assert!(!home.files.read(".kube/config").contains("s3cret"));
    let report = home.plugin(&["doctor"]).success().stdout;
    assert!(
        report.contains("client_secret = ********") && report.contains("knows you as"),
        "{report}"
    );
    let user = home.whoami();
    assert!(user["username"].as_str().unwrap().ends_with("/fred"), "{user}");
    assert!(user["groups"].as_array().unwrap().contains(&json!(Federation::shared().group.id)));
}

#[test]
fn accepts_a_public_client_an_id_token_and_a_token_endpoint_that_beats_discovery() {
    let provider = &Federation::shared().provider_url;
    let mut home = password_user();
    home.unset("OS_CLIENT_SECRET").set_all([
        ("OS_CLIENT_ID", Federation::PUBLIC_CLIENT),
        ("OS_ACCESS_TOKEN_TYPE", "id_token"),
        ("OS_DISCOVERY_ENDPOINT", &format!("{provider}/absent")),
        ("OS_ACCESS_TOKEN_ENDPOINT", &format!("{provider}/token")),
    ]);
    // The provider gives an ID token only for the scope `openid`.
    home.plugin(&["token", "--os-openid-scope=profile"]).failure(1, &["without \"id_token\""]);
    assert_token_of(Federation::USER, home.plugin(&["token"]));
}

#[test]
fn accepts_a_one_time_password() {
    let mut home = password_user();
    home.set("OS_USERNAME", Federation::OTP_USER).set("OS_IDP_OTP_KEY", "otp");
    home.plugin(&["token"]).failure(2, &["no terminal", "login"]);
    home.set("OS_PASSCODE", Federation::OTP);
    assert_token_of(Federation::OTP_USER, home.plugin(&["token"]));
}

#[test]
fn accepts_client_credentials() {
    assert_token_of(Federation::CLIENT, user_of("v3oidcclientcredentials").plugin(&["token"]));
}

#[test]
fn accepts_an_access_token_and_rejects_a_false_one() {
    let mut home = user_of("v3oidcaccesstoken");
    home.set("OS_ACCESS_TOKEN", Federation::shared().access_token());
    assert_token_of(Federation::USER, home.plugin(&["token"]));
    home.set("OS_ACCESS_TOKEN", "false-token");
    let run = home.plugin(&["token"]).failure(1, &["did not accept the identity provider's token"]);
    assert!(!run.stderr.contains("false-token"));
}

#[test]
fn rejects_wrong_secrets_and_names_with_the_cause() {
    for (variable, value, status, cause) in [
        ("OS_PASSWORD", "wrong-s3cret", 1, "invalid_grant"),
        ("OS_CLIENT_SECRET", "wrong-s3cret", 1, "invalid_client"),
        ("OS_IDENTITY_PROVIDER", "absent", 1, "absent"),
        ("OS_PROJECT_NAME", "absent", 1, "absent"),
        ("OS_PROTOCOL", "", 2, "OS_PROTOCOL"),
        ("OS_CLIENT_ID", "", 2, "OS_CLIENT_ID"),
        ("OS_DISCOVERY_ENDPOINT", "", 2, "OS_DISCOVERY_ENDPOINT"),
        ("OS_DISCOVERY_ENDPOINT", "provider.test", 2, "discovery_endpoint"),
    ] {
        let run = password_user().set(variable, value).plugin(&["token"]).failure(status, &[cause]);
        assert!(run.stdout.is_empty() && !run.stderr.contains("s3cret"), "{run:?}");
    }
}

#[test]
fn a_secret_that_the_provider_refused_is_not_sent_again_unless_it_was_only_busy() {
    for (status, error, said, requests) in [
        (400, "invalid_grant", "check the user, password", 1),
        (401, "unauthorized_client", "check OS_CLIENT_SECRET", 1),
        (429, "invalid_grant", "try again later", 2),
    ] {
        let provider = Fake::start(move |_| Answer::json(status, &json!({ "error": error })));
        let mut home = password_user();
        home.set("OS_ACCESS_TOKEN_ENDPOINT", provider.origin());
        home.plugin(&["token"]).failure(1, &[said]);
        home.plugin(&["token"]).failure(1, &[]);
        assert_eq!(provider.requests(), requests, "{status} {error}");
    }
}

#[test]
fn rejects_a_faulty_provider_without_repeating_a_secret() {
    let elsewhere = Fake::start(|_| Answer::text(200, ""));
    let echo = format!("bad password {}", Federation::PASSWORD);
    for (answer, cause) in [
        (Answer::text(503, "down"), "HTTP 503"),
        (Answer::text(429, "busy"), "overloaded: HTTP 429"),
        (Answer::Silence, "did not answer"),
        (Answer::text(200, "<html>s3cret</html>"), "not OAuth 2.0"),
        (Answer::text(307, "").with_header("Location", &elsewhere.origin()), "not OAuth 2.0"),
        (
            Answer::json(400, &json!({ "error": "invalid_grant", "error_description": echo })),
            "invalid_grant",
        ),
    ] {
        let limit = if matches!(answer, Answer::Silence) { "--timeout=1" } else { "--timeout=100" };
        let provider = Fake::start(move |_| answer.clone());
        let mut home = password_user();
        home.set("OS_ACCESS_TOKEN_ENDPOINT", provider.origin());
        let run = home.plugin(&["token", limit]).failure(1, &[cause]);
        assert!(!run.stderr.contains("s3cret"), "{run:?}");
    }
    assert_eq!(elsewhere.requests(), 0);
}

#[test]
fn asks_for_a_password_and_a_one_time_password() {
    let mut home = user_of("v3oidcpassword");
    home.set("OS_USERNAME", Federation::OTP_USER).set("OS_IDP_OTP_KEY", "otp");
    let mut terminal = Terminal::run(&home, "kubectl keystone login");
    terminal
        .expect("password of user olga (identity provider campus)")
        .type_secret(Federation::PASSWORD);
    terminal.expect("passcode of user olga").type_secret(Federation::OTP).finish(0);
    assert_token_of(Federation::OTP_USER, home.plugin(&["token"]));
}
