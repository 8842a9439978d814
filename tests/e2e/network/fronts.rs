//! The real Keystone and provider, behind web servers with habits of their own.

use std::process::Stdio;

use keystone_stack::fake_keystone::{self, token_in};
use keystone_stack::{
    Account, Answer, Cluster, Fake, Federation, Home, Keystone, Request, Run, Running, Webhook,
    browser, http_client, wait_until, webhook_binary,
};
use serde_json::{Value, json};

/// A front that answers what `habit` does, and passes the rest on.
fn front(
    origin: String,
    habit: impl Fn(&Request) -> Option<Answer> + Send + Sync + 'static,
) -> Fake {
    Fake::start(move |request| habit(request).unwrap_or_else(|| request.relay(&origin)))
}

fn user_behind(
    habit: impl Fn(&Request) -> Option<Answer> + Send + Sync + 'static,
) -> (Fake, Account, Home) {
    let (front, mut home) = (front(Keystone::shared().origin(), habit), Home::new());
    let account = Keystone::shared().admin().account("fronted");
    home.set_all(account.openrc(&front.url()));
    (front, account, home)
}

fn check(home: &Home, url: &str) -> Run {
    let server = Webhook::command(&webhook_binary(), 0, url);
    Run::of(home.command(webhook_binary()).args(["check", "--allow-all"]).args(server.get_args()))
}

#[test]
fn a_401_in_html_is_a_refusal_and_the_password_is_sent_once() {
    let (front, _, home) = user_behind(|_| Some(Answer::text(401, "<h1>Unauthorized</h1>")));
    home.use_cluster(Cluster::shared(), "v1", &[]);
    home.kubectl(&["get", "pods"]).failure(1, &["the password from OS_PASSWORD is wrong"]);
    assert_eq!(front.requests(), 1);
}

/// uWSGI closes a connection without saying so, and a second request on it is lost half the time.
#[test]
fn the_plugin_sends_one_request_on_each_connection() {
    let (front, _, home) = user_behind(|_| None);
    home.plugin(&["projects"]).success();
    assert_eq!((front.requests(), front.connections()), (2, 2));
}

#[test]
fn a_redirect_to_the_version_with_a_slash_does_no_harm() {
    let to_slash = || Answer::text(301, "").with_header("Location", "/v3/");
    let (front, _, home) = user_behind(move |request| request.is_for_version().then(to_slash));
    home.use_cluster(Cluster::shared(), "v1", &[]);
    assert!(home.plugin(&["doctor"]).success().stdout.contains("Keystone v3."));
    check(&home, &front.url()).success();
}

#[test]
fn a_redirect_to_https_names_the_url_to_use() {
    let (front, _, home) = user_behind(|request| {
        let location = format!("https://keystone.test:5000/identity{}", request.target);
        Some(Answer::text(308, "").with_header("Location", &location))
    });
    let hint = "use https://keystone.test:5000/identity/v3 as";
    home.plugin(&["token"]).failure(1, &[hint]);
    assert!(check(&home, &front.url()).stdout.contains(hint));
    let webhook = Webhook::start(&front.url(), &["--allow-all"]);
    wait_until("the probe logs it", || webhook.log().contains(hint));
}

#[test]
fn a_cloud_that_forbids_listing_groups_works_with_the_flag_that_the_error_names() {
    let forbid = || Answer::keystone_error(403, "Not authorized: identity:list_groups_for_user.");
    let (front, account, _) =
        user_behind(move |request| request.target.ends_with("/groups").then(forbid));
    let (token, flag) = (Keystone::shared().admin().token(&account), "--keystone-groups=false");
    let failed = Webhook::start(&front.url(), &["--allow-all"]).review(&token);
    assert!(failed["error"].as_str().unwrap().contains(flag), "{failed}");
    let review =
        Webhook::start(&front.url(), &["--allow-all", "--role-groups=false", flag]).review(&token);
    assert_eq!(review["user"]["groups"], json!([account.project.id]));
}

#[test]
fn a_token_of_64_kib_goes_from_the_login_through_the_cache_to_the_webhook() {
    let token = format!("MII{}=", "a+/-".repeat((16 << 10) - 1));
    let known = token.clone();
    let cloud = Fake::start(move |request| match request.target.ends_with("/groups") {
        _ if request.method == "GET" && token_in(request) != known => {
            fake_keystone::answer(request)
        }
        true => Answer::json(200, &fake_keystone::groups("long")),
        false => Answer::json(200, &fake_keystone::validation("long"))
            .with_header("X-Subject-Token", &known),
    });
    let (_, _, mut home) = user_behind(|_| None);
    home.set("OS_AUTH_URL", cloud.url());
    for _ in 0..2 {
        assert!(home.plugin(&["token"]).success().stdout.trim_end() == token);
    }
    assert_eq!(cloud.requests(), 1);
    assert_eq!(
        Webhook::start(&cloud.url(), &["--allow-all"]).review(&token)["user"]["username"],
        "long"
    );

    let webhook = Webhook::start(&Keystone::shared().url(), &["--allow-all"]);
    let failed = webhook.review(&token[..20_000]);
    assert!(failed["error"].as_str().unwrap().contains("a token of 20000 bytes"), "{failed}");
    for _ in 0..3 {
        webhook.review(&format!("{token}="));
    }
    assert_eq!(webhook.log().matches("longer than 65536 bytes").count(), 1);
}

fn federated(auth_type: &str) -> Home {
    let mut home = Home::new();
    browser::install(home.set_all(Federation::shared().openrc(auth_type)));
    home
}

fn start_login(home: &Home) -> Running {
    Running::start(home.command("kubectl-keystone").arg("login").stdin(Stdio::null()))
}

#[test]
fn a_request_with_no_body_states_its_length() {
    let front = front(Federation::shared().keystone.origin(), |request| {
        let is_unstated =
            request.method != "GET" && !request.headers.contains_key("content-length");
        is_unstated.then(|| Answer::text(411, "Length Required"))
    });
    let mut home = federated("v3oidcaccesstoken");
    home.set("OS_AUTH_URL", front.url())
        .set("OS_ACCESS_TOKEN", Federation::shared().access_token());
    home.plugin(&["login"]).success();
}

#[test]
fn a_device_login_works_in_the_dialect_of_ad_fs() {
    let provider = Fake::start(|request| {
        let Answer::Reply { body, .. } = request.relay(&Federation::shared().provider_url) else {
            unreachable!("a relay gives a reply");
        };
        let mut fields: Value = serde_json::from_slice(&body).unwrap();
        fields["verification_url"] = fields["verification_uri"].clone();
        fields["expires_in"] = fields["expires_in"].to_string().into();
        Answer::json(200, &fields)
    });
    let discovery = http_client().get(Federation::shared().discovery_url()).send();
    let discovery: Value = discovery.unwrap().json().unwrap();
    let endpoint = discovery["device_authorization_endpoint"].as_str().unwrap();
    let mut home = federated("v3oidcdeviceauthz");
    home.set(
        "OS_DEVICE_AUTHORIZATION_ENDPOINT",
        endpoint.replace(&Federation::shared().provider_url, &provider.origin()),
    );
    let login = start_login(&home);
    browser::log_in(
        &browser::printed_url(&login)
            .replace(&provider.origin(), &Federation::shared().provider_url),
        &[],
    );
    login.finish().success();
}

#[test]
fn a_redirect_uri_without_a_port_gets_a_free_one() {
    let homes = [(); 2]
        .map(|()| federated("v3oidcauthcode").set("OS_REDIRECT_URI", "http://localhost").clone());
    let logins = homes.each_ref().map(start_login);
    for (login, page) in logins.into_iter().zip(homes.each_ref().map(browser::first_tab)) {
        browser::log_in(&page, &[]);
        login.finish().success();
    }
}
