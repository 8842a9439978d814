//! The operator's day: `check`, `find-refusal` and the runbook, with the manual's own commands.

mod api_server;
mod refusals;
mod runbook;
mod set_ups;

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use chrono::{TimeDelta, Utc};
use keystone_stack::{
    Account, Answer, Authority, Cluster, Fake, Home, Issuer, Keystone, Request, Webhook, free_port,
    kubeconfig, wait_until, webhook_binary,
};
use serde_json::json;

/// It admits everybody.
fn issuer() -> &'static Issuer {
    static ISSUER: LazyLock<Issuer> = LazyLock::new(|| {
        Issuer::start(&Keystone::shared().url(), &["--allow-all", "--cache-ttl=0s"])
    });
    &ISSUER
}

/// A cluster with no webhook. Its file admits the default domain's members of one project.
struct Stock {
    cluster: Cluster,
    file: String,
    admitted: Account,
    denied: Account,
    /// Its entry has a prefix, and a rule of the operator's own against the name `eve`.
    second: Issuer,
}

impl Stock {
    /// One test at a time, since its log names no token.
    fn take() -> MutexGuard<'static, Self> {
        static STOCK: LazyLock<Mutex<Stock>> = LazyLock::new(|| Mutex::new(Stock::start()));
        STOCK.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn start() -> Self {
        let (keystone, cluster) = (Keystone::shared(), Cluster::prepare());
        let admitted = keystone.admin().account("admitted");
        let denied = colleague(&admitted, "denied");
        let sync = json!({ "admission": { "roles": ["member"], "deny-users": [denied.user.id] } });
        let sync = cluster.files.write("sync.yaml", sync.to_string());
        let project = format!("--allow-project={}", admitted.project.id);
        let first = issuer().cluster_config(
            &cluster,
            &[&project, "--allow-domain=default", "--sync-config-file", &sync],
        );
        let second = Issuer::start(&keystone.url(), &["--allow-all"]);
        let rules = "claimValidationRules:\n";
        let edited = (second.cluster_config(&cluster, &[&project, "--prefix=b:"]))
            .replace(rules, &format!("{rules}      - expression: claims.user_name != 'eve'\n"));
        let file = first + edited.split_once("jwt:\n").unwrap().1;
        let file = cluster.files.write("authentication.yaml", file);
        cluster.start_api_server(&[format!("--authentication-config={file}")]);
        let (token, audience) =
            (keystone.admin().token(&admitted), Issuer::audience(&cluster.url()));
        for issuer in [issuer(), &second] {
            let token = issuer.exchange(&token, &audience);
            wait_until("the API server has the keys", || cluster.accepts(&token));
        }
        Self { cluster, file, admitted, denied, second }
    }
}

/// A cluster that asks a webhook about each token and each request, and remembers no answer.
struct Hooked {
    cluster: Cluster,
    port: u16,
}

impl Hooked {
    /// One test at a time, since each brings its own webhook.
    fn take() -> MutexGuard<'static, Self> {
        static HOOKED: LazyLock<Mutex<Hooked>> = LazyLock::new(|| {
            let (cluster, port) = (Cluster::prepare(), free_port());
            let config = kubeconfig(&format!("https://127.0.0.1:{port}/webhook"), json!({}));
            let config = cluster.files.write("webhook.kubeconfig", config.to_string());
            cluster.start_api_server(&[
                &format!("--authentication-token-webhook-config-file={config}"),
                "--authentication-token-webhook-cache-ttl=0s",
                "--authorization-mode=RBAC,Webhook",
                &format!("--authorization-webhook-config-file={config}"),
                "--authorization-webhook-cache-authorized-ttl=1ms",
                "--authorization-webhook-cache-unauthorized-ttl=1ms",
            ]);
            Mutex::new(Hooked { cluster, port })
        });
        HOOKED.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The last one must have been dropped. No flag holds a blank.
    fn webhook(&self, flags: &str) -> Webhook {
        let mut command = Webhook::command(&webhook_binary(), self.port, "");
        command.args(["--cache-ttl=0s", "--keystone-timeout=60s"]).args(flags.split_whitespace());
        let webhook = Webhook::run(&mut command, self.port);
        wait_until("the webhook is ready", || webhook.serves("/readyz/login"));
        webhook
    }
}

/// Another member of the account's project.
fn colleague(account: &Account, stem: &str) -> Account {
    let name = keystone_stack::unique(stem);
    Keystone::shared().admin().account_in(&name, &account.project, &account.domain)
}

/// A user with an openrc, and a context for `server` that `flags` add to.
fn user(account: &Account, server: &str, flags: &str) -> Home {
    let (mut home, ca) = (Home::new(), Authority::shared().file());
    home.set_all(account.openrc(&Keystone::shared().url())).set("OS_CACERT", &ca);
    home.set("OS_PROJECT_ID", &account.project.id).unset("OS_PROJECT_NAME");
    let line = format!(
        "kubectl-keystone kubeconfig --server {server} --certificate-authority {ca} {flags}"
    );
    home.shell(&line).success();
    home
}

/// Who may do anything in the cloud, with `openstack`.
fn cloud_admin() -> Home {
    let (keystone, mut home) = (Keystone::shared(), Home::new());
    home.install("openstack").set("OS_AUTH_TYPE", "admin_token").set("OS_ENDPOINT", keystone.url());
    home.set("OS_TOKEN", keystone.admin().admin_token());
    home
}

fn cluster_admin(cluster: &Cluster) -> Home {
    let mut home = Home::new();
    home.set("KUBECONFIG", cluster.admin_kubeconfig());
    home
}

/// The shared Keystone, as it looks to a machine whose clock is this many minutes fast.
fn keystone_behind_by(minutes: i64) -> Fake {
    Fake::start(move |request| answer_behind_by(request, minutes, minutes))
}

/// By so many minutes in its `Date`, and in the time at which its token was issued.
fn answer_behind_by(request: &Request, date: i64, token: i64) -> Answer {
    let mut answer = request.relay(&Keystone::shared().origin());
    if let Answer::Reply { headers, .. } = &mut answer {
        headers.retain(|(name, _)| name != "date");
    }
    let before = |minutes| Utc::now() - TimeDelta::minutes(minutes);
    (answer.with_header("Date", &before(date).to_rfc2822()))
        .with_token_field("issued_at", before(token).to_rfc3339().into())
}

/// The first hint of a report.
#[track_caller]
fn hint_in(report: &str) -> &str {
    let (_, rest) = report.split_once("hint: ").unwrap_or_else(|| panic!("no hint in:\n{report}"));
    rest.lines().next().unwrap()
}

/// What a hint says to run, write or add.
#[track_caller]
fn pasted(hint: &str) -> &str {
    hint.split_once(": ").unwrap_or_else(|| panic!("nothing to paste in: {hint}")).1
}
