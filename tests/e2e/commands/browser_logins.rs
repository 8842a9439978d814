//! WebSSO, authorization code and device logins.

use std::net::TcpListener;
use std::process::Stdio;

use keystone_stack::{
    Answer, Cluster, Fake, Federation, Home, Running, bin_dir, browser, free_port, http_client,
    wait_until,
};
use serde_json::json;

use super::federation::{assert_token_of, user_of};

fn websso_user() -> Home {
    let mut home = user_of("v3websso");
    home.set("OS_REDIRECT_PORT", Federation::shared().websso_port().to_string());
    home
}

fn start(home: &Home, command: &str) -> Running {
    Running::start(home.command("kubectl-keystone").arg(command).stdin(Stdio::null()))
}

#[test]
fn accepts_an_authorization_code_once() {
    let landing = Fake::start(|_| Answer::text(200, "landed"));
    let page = format!(
        "{}/authorize?response_type=code&scope=openid&client_id={}&redirect_uri={}",
        Federation::shared().provider_url,
        Federation::CLIENT,
        landing.origin()
    );
    let url = browser::log_in(&page, &[]).url().clone();
    let (_, code) = url.query_pairs().find(|(name, _)| name == "code").unwrap();
    let mut home = user_of("v3oidcauthcode");
    home.set("OS_CODE", code).set("OS_REDIRECT_URI", landing.origin());
    assert_token_of(Federation::USER, home.plugin(&["token"]));
    home.plugin(&["token", "--cache=none"]).failure(1, &["invalid_grant"]);
}

#[test]
fn fetches_an_authorization_code_with_the_browser() {
    let mut home = user_of("v3oidcauthcode");
    let back = format!("http://localhost:{}/back", free_port());
    home.unset("OS_CLIENT_SECRET").set("OS_CLIENT_ID", Federation::PUBLIC_CLIENT);
    home.set("OS_REDIRECT_URI", &back);
    let command = start(&home, "token");
    let page = browser::first_tab(&home);
    assert!(page.contains("code_challenge_method=S256"), "{page}");
    let stray = http_client().get(format!("{back}?code=other&state=other")).send().unwrap();
    assert_eq!(stray.status(), 400);
    browser::log_in(&page, &[]);
    assert_token_of(Federation::USER, command.finish());
}

#[test]
fn accepts_a_device_login_with_each_kind_of_client_and_challenge() {
    for (public, challenge) in [(false, ""), (true, "S256"), (false, "plain")] {
        let mut home = user_of("v3oidcdeviceauthz");
        home.set("OS_CODE_CHALLENGE_METHOD", challenge);
        if public {
            home.unset("OS_CLIENT_SECRET").set("OS_CLIENT_ID", Federation::PUBLIC_CLIENT);
        }
        let command = start(&home, "login");
        browser::log_in(&browser::printed_url(&command), &[]);
        command.finish().success();
        assert_token_of(Federation::USER, home.plugin(&["token"]));
    }
}

#[test]
fn rejects_a_device_login_that_is_denied_or_abandoned() {
    let home = user_of("v3oidcdeviceauthz");
    home.plugin(&["token"]).failure(2, &["no terminal", "kubectl keystone login --pinned"]);
    let command = start(&home, "login");
    browser::log_in(&browser::printed_url(&command), &[("deny", "yes")]);
    command.finish().failure(1, &["access_denied"]);
    home.plugin(&["login", "--os-login-timeout=1"]).failure(1, &["not finished within 1s"]);
}

#[test]
fn one_browser_tab_serves_parallel_callers_and_other_projects() {
    let federation = Federation::shared();
    let home = websso_user();
    let commands: Vec<_> = (0..4).map(|_| start(&home, "token")).collect();
    let submission = browser::submission(browser::log_in(&browser::first_tab(&home), &[]));
    let send = |origin: &str| submission.try_clone().unwrap().header("origin", origin).send();

    // A browser's spare connection, and a form on another site, do not end the wait.
    let port = home.variables()["OS_REDIRECT_PORT"].parse().unwrap();
    let _silent = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
    assert_eq!(send("https://other.test").unwrap().status(), 400);
    assert!(std::net::TcpStream::connect(("127.0.0.2", port)).is_err());
    assert_eq!(send(&federation.keystone.origin()).unwrap().status(), 200);
    for command in commands {
        assert_token_of(Federation::USER, command.finish());
    }

    let admin = federation.keystone.admin();
    let other = admin.project("second", &admin.default_domain());
    let role = admin.role("member");
    let grant = format!("/projects/{}/groups/{}/roles/{}", other.id, federation.group.id, role.id);
    admin.call("PUT", &grant, json!(null));
    let token = home.plugin(&["token", "--os-project-name=second"]).success().stdout;
    assert_eq!(admin.inspect(token.trim()).unwrap()["project"]["id"], other.id);
    assert_eq!(browser::tabs(&home).len(), 1);
}

#[test]
fn an_abandoned_browser_login_opens_one_tab_for_kubectls_five_tries() {
    let mut home = websso_user();
    home.set("OS_LOGIN_TIMEOUT", "1").use_cluster(Cluster::shared(), "v1", &[]);
    home.kubectl(&["get", "pods"]).failure(1, &["not finished within 1s", "trusted_dashboard"]);
    browser::first_tab(&home);
    assert_eq!(browser::tabs(&home).len(), 1);
}

/// A desktop with only these programs, each of which notes its name and ends with this status.
fn with_openers(variable: &str, openers: &[(&str, u8)]) -> Home {
    let mut home = user_of("v3websso");
    for (name, status) in openers {
        home.script(name, &format!("echo {name} >>~/tabs\nexit {status}"));
    }
    let path = format!("{}:{}", bin_dir().display(), home.files.root().display());
    home.unset("BROWSER").set("PATH", path).set(variable, "1");
    home.set("OS_REDIRECT_PORT", free_port().to_string());
    home
}

#[test]
fn each_opener_is_tried_until_one_works() {
    for (variable, openers, tried) in [
        ("WSL_DISTRO_NAME", &[("wslview", 0)][..], "wslview"),
        ("WSL_DISTRO_NAME", &[("xdg-open", 3), ("rundll32.exe", 0)], "rundll32.exe"),
        ("DISPLAY", &[("xdg-open", 3), ("gio", 0), ("x-www-browser", 0)], "xdg-open gio"),
    ] {
        let home = with_openers(variable, openers);
        let _waiting = start(&home, "token");
        wait_until(tried, || browser::tabs(&home).join(" ") == tried);
    }
}

#[test]
fn with_no_opener_that_works_and_no_terminal_it_does_not_wait() {
    for openers in [&[][..], &[("xdg-open", 3)]] {
        let home = with_openers("WSL_DISTRO_NAME", openers);
        home.plugin(&[]).failure(2, &["no terminal to say where", "kubectl keystone login"]);
    }
}

/// Java's clients set no variable, and take only their stanza's version. fabric8 reads stderr as
/// part of the reply.
#[test]
fn a_client_gets_nothing_but_its_credential() {
    let home = websso_user();
    let mut command = home.command("sh");
    let client = Running::start(command.args(["-c", "kubectl-keystone 2>&1"]).stdin(Stdio::null()));
    browser::submission(browser::log_in(&browser::first_tab(&home), &[])).send().unwrap();
    let reply = client.finish().success().json();
    assert_eq!(reply["apiVersion"], "client.authentication.k8s.io/v1beta1");
}

#[test]
fn rejects_a_listener_that_is_taken_or_not_on_loopback() {
    let home = user_of("v3websso");
    let port = free_port();
    let _taken = TcpListener::bind(("127.0.0.1", port)).unwrap();
    let port = format!("--os-redirect-port={port}");
    home.plugin(&["login", &port]).failure(1, &["cannot listen at 127.0.0.1"]);
    home.plugin(&["login", &port, "--os-redirect-host=0.0.0.0"]).failure(2, &["loopback"]);
    home.plugin(&["login", "--os-redirect-port=70000"]).failure(2, &["redirect_port"]);
    assert!(browser::tabs(&home).is_empty());
}

#[test]
fn a_device_login_goes_on_after_an_outage_and_a_request_to_slow_down() {
    let granted =
        json!({ "access_token": Federation::shared().access_token(), "expires_in": "60" });
    let answers = std::sync::Mutex::new(vec![
        Answer::json(200, &granted),
        Answer::json(400, &json!({ "error": "slow_down" })),
        Answer::text(503, "down"),
    ]);
    let token_endpoint = Fake::start(move |_| answers.lock().unwrap().pop().unwrap());
    let mut home = user_of("v3oidcdeviceauthz");
    home.set("OS_ACCESS_TOKEN_ENDPOINT", token_endpoint.origin());
    home.plugin(&["login"]).success();
    assert_eq!(token_endpoint.requests(), 3);
    assert_token_of(Federation::USER, home.plugin(&["token"]));
}

#[test]
fn three_tabs_at_most_open_for_nobody_until_a_login_is_asked_for() {
    let mut home = websso_user();
    home.set("OS_LOGIN_TIMEOUT", "0.2").use_cluster(Cluster::shared(), "v1", &[]);
    let runs = [(); 8].map(|()| home.kubectl(&["get", "pods"]));
    runs[7].clone().failure(1, &["no tab is opened for", "run: kubectl keystone login"]);
    assert_eq!(browser::tabs(&home).len(), 3);
    home.plugin(&["login"]).failure(1, &["not finished"]);
    home.kubectl(&["get", "pods"]).failure(1, &["not finished"]);
    wait_until("two more tabs open", || browser::tabs(&home).len() == 5);
}

#[test]
fn the_second_login_on_a_port_waits_and_each_ends_on_a_page_that_names_it() {
    let (federation, mut first) = (Federation::shared(), user_of("v3oidcauthcode"));
    let admin = federation.keystone.admin();
    let project = admin.project("<b>R&D</b>", &admin.default_domain());
    let grant = format!(
        "/projects/{}/groups/{}/roles/{}",
        project.id,
        federation.group.id,
        admin.role("member").id
    );
    admin.call("PUT", &grant, json!(null));
    let back = format!("http://localhost:{}/", free_port());
    first.set("OS_REDIRECT_URI", &back).set("OS_PROJECT_ID", &project.id).unset("OS_PROJECT_NAME");
    let mut second = user_of("v3oidcauthcode");
    second.set("OS_REDIRECT_URI", &back).set("OS_PROJECT_NAME", "<i>absent");

    let first_login = start(&first, "login");
    let page = browser::first_tab(&first);
    let second_login = start(&second, "login");
    wait_until("the second waits", || {
        second_login.stderr().contains("waiting for another browser login")
    });
    let page = browser::log_in(&page, &[]).text().unwrap();
    for part in
        ["You are logged in", ">fred<", "&lt;b&gt;R&amp;D&lt;/b&gt;", &federation.keystone.url()]
    {
        assert!(page.contains(part), "no {part} in {page}");
    }
    first_login.finish().success();

    let page = browser::log_in(&browser::first_tab(&second), &[]).text().unwrap();
    assert!(page.contains("The login failed") && page.contains("&lt;i&gt;absent"), "{page}");
    second_login.finish().failure(1, &["<i>absent"]);
}

/// Runs a command whose WebSSO listener is then sent this token, as any page can.
fn post_to(home: &Home, command: &str, token: &str) -> keystone_stack::Run {
    let running = start(home, command);
    browser::printed_url(&running);
    let port = &home.variables()["OS_REDIRECT_PORT"];
    let request = http_client().post(format!("http://localhost:{port}/auth/websso/"));
    let request = request.header("sec-fetch-mode", "navigate").header("sec-fetch-dest", "document");
    request.form(&[("token", token)]).send().unwrap();
    running.finish()
}

#[test]
fn websso_takes_only_the_providers_token_and_another_user_only_at_login() {
    let (federation, mut home) = (Federation::shared(), websso_user());
    let admin = federation.keystone.admin();
    let second = admin.account("bob").project;
    let grant = format!(
        "/projects/{}/groups/{}/roles/{}",
        second.id,
        federation.group.id,
        admin.role("member").id
    );
    admin.call("PUT", &grant, json!(null));
    let [fred, olga] = [Federation::USER, Federation::OTP_USER]
        .map(|user| federation.unscoped_token(Federation::PROVIDER, user));
    let user_in = |home: &Home, project: &str| {
        home.plugin(&["token", "-o=json", "--os-project-id", project])
            .success()
            .json()["user"]["name"]
            .take()
    };

    let local = admin.token(&admin.account_in(
        &keystone_stack::unique("bob"),
        &federation.project,
        &admin.default_domain(),
    ));
    let elsewhere = federation.unscoped_token(&federation.add_provider(0), Federation::USER);
    for token in [local, elsewhere] {
        post_to(&home, "login", &token).failure(1, &["not from a login at campus"]);
    }
    post_to(&home, "token", &fred).success();
    assert_eq!(user_in(&home, &second.id), Federation::USER);
    post_to(&home, "login", &olga).success();
    assert_eq!(user_in(&home, &second.id), Federation::OTP_USER);

    home.expire_tokens();
    post_to(&home, "token", &fred).failure(1, &["this login is that of olga"]);
    home.unset("OS_PROJECT_NAME").plugin(&["logout"]).success();
    assert_eq!((admin.inspect(&fred), admin.inspect(&olga)), (None, None));
}
