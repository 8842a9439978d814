//! Provokes every error message that docs/reference.md quotes.

use std::time::Duration;
use std::{fs, thread};

use keystone_stack::fake_keystone::{self, token_in, token_of};
use keystone_stack::{
    Answer, Authority, Fake, Home, Issuer, Keyring, Keystone, Run, Scratch, Terminal, Webhook,
    free_port, kubeconfig, unique, wait_until, webhook_binary,
};
use serde_json::{Value, json};

use super::{cluster, read_source};

/// Asserts that the first column of this section's table quotes only what was said.
#[track_caller]
fn assert_quotes(section: &str, said: &[String]) {
    let page = read_source("docs/reference.md");
    let (_, rest) = page.split_once(&format!("\n### {section}\n")).unwrap();
    let mut messages: Vec<_> = rest
        .lines()
        .take_while(|line| !line.starts_with('#'))
        .filter(|row| row.starts_with("| `"))
        .flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2))
        .collect();
    assert!(messages.len() >= 5, "{section} was misread");
    let said = said.join("\n");
    messages.retain(|message| !said.contains(message));
    assert!(messages.is_empty(), "no {messages:?} in:\n{said}");
}

fn stderr(home: &Home, line: &str) -> String {
    home.plugin(&Vec::from_iter(line.split_whitespace())).stderr
}

/// A user of the shared Keystone with an openrc sourced.
fn user() -> Home {
    let (keystone, mut home) = (Keystone::shared(), Home::new());
    home.set_all(keystone.admin().account("trouble").openrc(&keystone.url()));
    home
}

#[test]
fn kubectl_says_what_the_page_quotes() {
    let (home, no_plugin) = (user(), Home::with_bin_dir("/absent"));
    for home in [&home, &no_plugin] {
        home.use_cluster(cluster(), "v1", &[]);
    }
    let exec = json!({ "exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "kubectl-keystone",
    } });
    let no_mode = cluster().kubeconfig(exec).to_string();
    let no_mode = home.files.write("no-mode", no_mode);
    let runs = [
        no_plugin.kubectl(&["get", "pods"]),
        no_plugin.kubectl(&["keystone"]),
        home.kubectl(&["get", "pods", "--kubeconfig", &no_mode]),
        home.kubectl(&["get", "secrets"]),
        cluster().kubectl_as("revoked", &["auth", "whoami"]),
    ];
    assert_quotes("Errors from kubectl", &runs.map(|run| run.stderr));
}

fn of_bad_settings() -> Vec<String> {
    let home = Home::new();
    let mut said = vec![stderr(&home, ""), stderr(&home, "--os-cloud=a")];
    for file in ["clouds: {b: {}}", "clouds: {a: {profile: vendor}}", "clouds:\n  a: [", "c\0l\0"] {
        home.files.write("given.yaml", file);
        said.push(stderr(&home, "--os-cloud=a --clouds-file=given.yaml"));
    }
    said
}

fn of_bad_servers() -> Vec<String> {
    let mut home = user();
    let expired = "The password is expired and needs to be changed for user: 1.";
    let answers =
        [Answer::keystone_error(401, expired), Answer::text(200, "<html>"), Answer::Silence];
    let [expired, html, silent] = answers.map(|answer| Fake::start(move |_| answer.clone()).url());
    let private_ca = Webhook::start(&expired, &["--allow-all"]);
    let closed = format!("http://127.0.0.1:{}", free_port());
    let no_trusts = Fake::start(|request| match request.target.contains("OS-TRUST") {
        true => Answer::keystone_error(403, "Forbidden"),
        false => request.relay(&Keystone::shared().origin()),
    });
    let urls = [expired, html, private_ca.url("/v3"), closed, no_trusts.url()];
    let mut said = Vec::from(urls.map(|url| stderr(home.set("OS_AUTH_URL", url), "")));
    said.push(stderr(home.set("OS_AUTH_URL", silent), "--timeout=0.1"));

    let pair = Authority::shared().issue("for another address");
    let misnamed = Fake::start_tls("127.0.0.2:0", &pair, fake_keystone::answer);
    home.set("OS_CACERT", Authority::shared().file());
    said.push(stderr(home.set("OS_AUTH_URL", misnamed.url()), ""));
    said
}

fn of_failed_logins() -> Vec<String> {
    let mut home = user();
    let url = Keystone::shared().url();
    let mut said = vec![
        stderr(&home, "--os-password=wrong"),
        stderr(&home, "--os-password=wrong"),
        stderr(
            &home,
            &format!("--pinned --os-auth-url={url} --os-username=other --os-project-name=a"),
        ),
        stderr(&home, &format!("--cache-dir={}", home.files.write("file", ""))),
    ];
    home.unset("OS_PROJECT_NAME").unset("OS_PROJECT_ID");
    said.push(stderr(&home, ""));
    said
}

fn of_an_unanswered_prompt() -> Vec<String> {
    let home = user();
    let line = "OS_PASSWORD= kubectl-keystone login --os-login-timeout";
    let unanswered = Terminal::run(&home, &format!("{line}=1")).finish(1);
    let mut terminal = Terminal::run(&home, &format!("{line}=60"));
    terminal.expect("password of");
    vec![unanswered, stderr(&home, "--timeout=0.1")]
}

fn of_an_abandoned_browser() -> Vec<String> {
    let line = format!(
        "login --os-auth-type=v3websso --os-identity-provider=a --os-protocol=openid \
         --os-login-timeout=1 --os-redirect-port={}",
        free_port()
    );
    vec![stderr(user().set("BROWSER", "true"), &line)]
}

/// What the plugin says to a client of `cluster`, with these flags.
fn said_for(home: &mut Home, cluster: &Value, flags: &str) -> String {
    let info =
        json!({ "apiVersion": "client.authentication.k8s.io/v1", "spec": { "cluster": cluster } });
    home.set("KUBERNETES_EXEC_INFO", info.to_string()).set("OS_CACERT", Authority::shared().file());
    stderr(home, flags)
}

fn of_bad_issuers() -> Vec<String> {
    let (pair, url, mut home) =
        (Authority::shared().issue("issuer"), Keystone::shared().url(), user());
    let mut said = |cluster: &Value, discovery: Value| {
        let issuer = Fake::start_tls("127.0.0.1:0", &pair, move |request| match &*request.method {
            "GET" => Answer::json(200, &discovery),
            _ => Answer::json(400, &json!({ "error": "invalid_grant" })),
        });
        said_for(&mut home, cluster, &format!("--os-issuer-url={}", issuer.origin()))
    };
    let cluster = json!({ "server": "https://cluster.test" });
    let serving = |url: &str| json!({ "issuer": "a", "keystone_auth_urls": [url] });
    vec![
        stderr(
            user().set("OS_ISSUER_URL", "https://issuer.test"),
            &format!("--pinned --os-auth-url={url} --os-user-id=a"),
        ),
        said(&Value::Null, json!({})),
        said(&json!({ "server": "http://cluster.test" }), json!({})),
        said(&cluster, json!({})),
        said(&cluster, json!({ "issuer": "a" })),
        said(&cluster, serving("https://other.test/v3")),
        said(&cluster, serving(&url)),
    ]
}

fn of_a_lost_issuer() -> Vec<String> {
    let issuer = Issuer::start(&Keystone::shared().url(), &["--allow-all"]);
    let (mut home, cluster) = (user(), json!({ "server": "https://cluster.test" }));
    let flags = [&format!("--os-issuer-url={}", issuer.url), ""];
    flags.map(|flags| said_for(&mut home, &cluster, flags)).into()
}

fn of_a_lost_keyring() -> Vec<String> {
    let (mut home, keyring) = (user(), Keyring::start());
    let bus = "DBUS_SESSION_BUS_ADDRESS";
    home.set(bus, keyring.address()).plugin(&[]).success();
    vec![stderr(home.unset(bus), "")]
}

#[test]
fn the_plugin_says_what_the_page_quotes() {
    let cases = [
        of_bad_settings,
        of_bad_servers,
        of_failed_logins,
        of_an_unanswered_prompt,
        of_an_abandoned_browser,
        of_bad_issuers,
        of_a_lost_issuer,
        of_a_lost_keyring,
    ];
    let said = cases.map(thread::spawn).map(|case| case.join().unwrap());
    assert_quotes("Errors from the plugin", &said.concat());
}

fn of_bad_configs(keystone_url: &str) -> Vec<String> {
    let command = |port| Webhook::command(&webhook_binary(), port, keystone_url);
    let config_map = ["--allow-project=demo", "--sync-configmap-name=sync"];
    let mut said = vec![
        Run::of(&mut command(free_port())).stderr,
        Run::of(command(free_port()).args(config_map)).stderr,
    ];

    let no_cluster = kubeconfig(&format!("https://127.0.0.1:{}", free_port()), json!({}));
    let no_cluster = Scratch::new("trouble").write("kubeconfig", no_cluster.to_string());
    let (port, pair) = (free_port(), Authority::shared().issue("renewed"));
    let webhook = Webhook::run(
        Home::new()
            .command("keystone-webhook")
            .args(["--allow-all", config_map[1], "--kubeconfig", &no_cluster])
            .args(["--keystone-url", keystone_url])
            .args(["--listen", &format!("127.0.0.1:{port}")])
            .args(["--tls-cert-file", &pair.cert])
            .args(["--tls-private-key-file", &pair.key]),
        port,
    );
    said.push(webhook.review(&token_of("alice")).to_string());
    fs::write(&pair.key, "half a renewal").unwrap();
    wait_until("the broken key is logged", || webhook.log().contains(&pair.key));
    said.push(webhook.log());
    said
}

fn of_a_failing_keystone() -> Vec<String> {
    let keystone = Fake::start(|request| match token_in(request) {
        "outage" => Answer::text(502, "Bad Gateway"),
        _ if request.target.ends_with("/groups") => Answer::keystone_error(403, "Forbidden"),
        _ => fake_keystone::answer(request),
    });
    let webhook = Webhook::start(&keystone.url(), &["--allow-all"]);
    let tokens = [&token_of("alice"), "outage"];
    tokens.map(|token| webhook.review(token).to_string()).into()
}

/// Sends crowds of tokens until one is shed for `reason`. A slow machine can only add a round.
fn of_a_crowd(keystone: &Fake, timeout: &str, reason: &str) -> Vec<String> {
    let flags = ["--allow-all", "--keystone-concurrency=2", "--keystone-timeout", timeout];
    let (webhook, mut said) = (Webhook::start(&keystone.url(), &flags), Vec::new());
    wait_until(&format!("a token is shed for {reason}"), || {
        thread::scope(|scope| {
            let review = || webhook.review(&unique("crowd")).to_string();
            let reviews = [(); 24].map(|()| scope.spawn(review));
            said.extend(reviews.map(|review| review.join().unwrap()));
        });
        webhook.metric(&format!(r#"shed_validations_total{{reason="{reason}"}}"#)) > 0.0
    });
    said
}

fn of_missing_keys(keystone_url: &str) -> Vec<String> {
    let issuer = Issuer::start(keystone_url, &["--allow-all"]);
    let token = issuer.exchange(&token_of("alice"), "a");
    fs::remove_dir_all(issuer.keys.root()).unwrap();
    let post = || issuer.post(Issuer::form(&token_of("alice"), "a"));
    wait_until("the key is withdrawn", || post().0 == 503);
    let (no_key, flags) = (post().1, issuer.webhook_flags("a"));

    drop(issuer);
    let webhook = Webhook::start(keystone_url, &[flags, vec!["--allow-all".to_owned()]].concat());
    vec![no_key.to_string(), webhook.review(&token).to_string()]
}

#[test]
fn the_webhook_says_what_the_page_quotes() {
    let keystone_url = Fake::start(fake_keystone::answer).url();
    let slow = Fake::start(|request| {
        thread::sleep(Duration::from_millis(100));
        fake_keystone::answer(request)
    });
    let said = [
        of_bad_configs(&keystone_url),
        of_a_failing_keystone(),
        of_a_crowd(&Fake::start(|_| Answer::Silence), "200ms", "keystone_silent"),
        of_a_crowd(&slow, "1s", "queue_timeout"),
        of_missing_keys(&keystone_url),
    ];
    assert_quotes("Errors from the webhook", &said.concat());
}
