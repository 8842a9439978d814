//! Refresh tokens, at a provider that accepts each of them once.

use std::fs;
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicU16, Ordering};

use keystone_stack::{Answer, Fake, Federation, Home, Keyring, Running, browser, http_client};
use serde_json::{Value, json};

use super::federation::{assert_token_of, user_of};

fn device_user() -> Home {
    let mut home = user_of("v3oidcdeviceauthz");
    home.set("OS_OPENID_SCOPE", "openid offline_access");
    home
}

fn start(home: &Home, command: &str) -> Running {
    Running::start(home.command("kubectl-keystone").arg(command).stdin(Stdio::null()))
}

fn log_in(home: &Home) {
    let login = start(home, "login");
    browser::log_in(&browser::printed_url(&login), &[]);
    login.finish().success();
    home.expire_tokens();
}

fn kept_in_file(home: &Home) -> String {
    let kept: Value =
        serde_json::from_slice(&fs::read(&home.cache_files(".secret")[0]).unwrap()).unwrap();
    kept["value"].as_str().unwrap().to_owned()
}

/// Uses the token up, and tells whether it was still good.
fn spend(home: &Home, token: &str) -> bool {
    let request = http_client().post(format!("{}/token", Federation::shared().provider_url));
    let mut form = vec![("grant_type", "refresh_token"), ("refresh_token", token)];
    let request = match home.variables().get("OS_CLIENT_SECRET") {
        Some(secret) => request.basic_auth(Federation::CLIENT, Some(secret)),
        None => {
            form.push(("client_id", Federation::PUBLIC_CLIENT));
            request
        }
    };
    request.form(&form).send().unwrap().status().is_success()
}

#[test]
fn parallel_callers_use_it_once_and_it_stays_out_of_files_where_there_is_a_keyring() {
    let (mut home, keyring) = (device_user(), Keyring::start());
    home.set("DBUS_SESSION_BUS_ADDRESS", keyring.address());
    log_in(&home);
    for _ in 0..2 {
        for command in [(); 4].map(|()| start(&home, "token")) {
            assert_token_of(Federation::USER, command.finish());
        }
        home.expire_tokens();
    }
    let secrets = keyring.tokens();
    assert_eq!(secrets.len(), 7, "three logins of two tokens each, and one refresh token");
    for file in home.cache_files("") {
        let content = String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        assert!(secrets.iter().all(|secret| !content.contains(secret)));
    }
}

#[test]
fn one_that_is_refused_leads_to_an_ordinary_login() {
    let home = device_user();
    log_in(&home);
    assert!(spend(&home, &kept_in_file(&home)));
    home.plugin(&["token"]).failure(2, &["no terminal", "kubectl keystone login"]);
    assert_eq!(home.cache_files(".secret").len(), 0);
}

#[test]
fn an_outage_keeps_it_and_no_other_endpoint_gets_it() {
    let (mut home, fault) = (device_user(), Arc::new(AtomicU16::new(0)));
    let seen_fault = fault.clone();
    let front = Fake::start(move |request| match seen_fault.load(Ordering::SeqCst) {
        0 => request.relay(&Federation::shared().provider_url),
        status => Answer::json(status, &json!({ "error": "invalid_grant" })),
    });
    home.set("OS_ACCESS_TOKEN_ENDPOINT", format!("{}/token", front.origin()));
    log_in(&home);
    for status in [503, 429] {
        fault.store(status, Ordering::SeqCst);
        home.plugin(&["token"]).failure(1, &[&format!("HTTP {status}"), "try again later"]);
    }
    fault.store(0, Ordering::SeqCst);

    let stranger = Fake::start(|_| Answer::text(500, ""));
    home.clone()
        .set("OS_ACCESS_TOKEN_ENDPOINT", stranger.origin())
        .plugin(&["token"])
        .failure(2, &["no terminal"]);
    home.plugin(&["token", "--insecure"]).failure(2, &["no terminal"]);
    assert_eq!(stranger.requests(), 0);
    assert_token_of(Federation::USER, home.plugin(&["token"]));
}

#[test]
fn logout_revokes_it_for_each_kind_of_client() {
    for is_public in [false, true] {
        let mut home = device_user();
        if is_public {
            home.unset("OS_CLIENT_SECRET").set("OS_CLIENT_ID", Federation::PUBLIC_CLIENT);
        }
        log_in(&home);
        let token = kept_in_file(&home);
        assert!(home.plugin(&["status"]).stdout.contains("refresh token"));
        home.plugin(&["logout"]).failure(0, &["Revoked the refresh token"]);
        assert!(!spend(&home, &token));
        assert_eq!(home.cache_files(".secret").len(), 0);
    }
}

#[test]
fn offline_access_is_not_asked_for_unless_the_scope_has_it() {
    let home = user_of("v3oidcdeviceauthz");
    log_in(&home);
    assert_eq!(home.cache_files(".secret").len(), 0);
}

#[test]
fn one_that_ends_before_keystones_token_earns_a_hint_at_offline_access() {
    let access_token = Federation::shared().access_token();
    for (seconds, scope, is_hinted) in [
        (1800, "openid", true),
        (0, "openid", false),
        (864_000, "openid", false),
        (1800, "openid offline_access", false),
    ] {
        let tokens = json!({ "access_token": access_token, "refresh_token": "r", "refresh_expires_in": seconds });
        let keycloak = Fake::start(move |_| Answer::json(200, &tokens));
        let mut home = user_of("v3oidcdeviceauthz");
        home.set("OS_ACCESS_TOKEN_ENDPOINT", keycloak.origin()).set("OS_OPENID_SCOPE", scope);
        let said = home.plugin(&["login"]).success().stderr;
        assert_eq!(said.contains("after 30m, too soon"), is_hinted, "{said}");
        assert_eq!(said.contains("add offline_access"), is_hinted, "{said}");
    }
}

#[test]
fn kubeconfig_names_the_person_and_the_project_once_it_knows_them() {
    let (mut home, project) = (device_user(), &Federation::shared().project);
    home.unset("OS_PROJECT_NAME").set("OS_PROJECT_ID", &project.id);
    let command = ["kubeconfig", "--server=https://c.test", "--dry-run"];
    home.plugin(&command).failure(0, &["as the user of identity provider campus"]);
    log_in(&home);
    home.plugin(&command)
        .failure(0, &["as user fred (domain", "to project research (domain Default)"]);
}
