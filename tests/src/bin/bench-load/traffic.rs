//! Reviews that arrive on schedule whether or not earlier ones are answered, over HTTP/2 as from
//! an API server.

use std::path::Path;
use std::process::Stdio;
use std::sync::LazyLock;
use std::time::Duration;

use keystone_stack::{Process, Webhook, fake_keystone, free_port, token_review};
use reqwest::{Client, ClientBuilder, RequestBuilder, Url};
use tokio::runtime::Runtime;
use tokio::time::{Instant, sleep_until};

/// A little over the default TTL, so that every review finds its verdict aged.
pub const PERIOD: Duration = Duration::from_secs(31);
const FERNET_LENGTH: usize = 183;
/// Each carries 250 reviews at a time.
const CONNECTIONS: usize = 32;

pub static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Runtime::new().expect("a runtime can start"));

pub type Rows = Vec<(String, String)>;

pub struct Subject {
    pub webhook: Webhook,
    clients: Vec<Client>,
}

/// For each review: whether it was accepted, and how long it took.
pub struct Outcomes(pub Vec<(bool, Duration)>);

impl Outcomes {
    pub fn failures(&self) -> usize {
        self.0.iter().filter(|(is_accepted, _)| !is_accepted).count()
    }

    /// Such as `3 of 1000 fail (0.3%)`.
    pub fn summary(&self) -> String {
        let (failed, all) = (self.failures(), self.0.len());
        format!("{failed} of {all} fail ({:.1}%)", 100.0 * failed as f64 / all as f64)
    }

    pub fn milliseconds(&self, percentile: usize) -> f64 {
        let mut times: Vec<_> = self.0.iter().map(|(_, time)| *time).collect();
        times.sort();
        times[(times.len() - 1) * percentile / 100].as_secs_f64() * 1e3
    }
}

/// One for each of this many users.
pub fn tokens(domain: &str, users: usize) -> Vec<String> {
    let token =
        |user| format!("{:=<FERNET_LENGTH$}", fake_keystone::token_of(&format!("{domain}_{user}")));
    (0..users).map(token).collect()
}

impl Subject {
    pub fn start(binary: &Path, keystone_url: &str, flags: &[&str]) -> Self {
        let port = free_port();
        let mut command = Webhook::command(binary, port, keystone_url);
        // The audit lines would come to hundreds of megabytes.
        let process = Process::spawn(command.args(flags).stderr(Stdio::null()));
        let clients = (0..CONNECTIONS)
            .map(|_| client().build())
            .collect::<Result<Vec<_>, _>>()
            .expect("a client can be built");
        let webhook = Webhook::attach(process, port);
        for client in &clients {
            let connect = async { client.get(webhook.url("/healthz")).send().await };
            RUNTIME.block_on(connect).expect("the webhook answers");
        }
        Self { webhook, clients }
    }

    /// Ours, once it has seen each token, spread over one period.
    pub fn knowing(binary: &Path, keystone_url: &str, flags: &[&str], tokens: &[String]) -> Self {
        let subject = Self::start(binary, keystone_url, &[&["--allow-all"], flags].concat());
        subject.review(tokens, PERIOD, 1);
        subject
    }

    /// Reviews each token once in each period, evenly spread, and waits for the last period's end.
    pub fn review(&self, tokens: &[String], period: Duration, periods: u32) -> Outcomes {
        RUNTIME.block_on(async {
            let mut template = token_review("TOKEN");
            // The only version that the incumbent answers.
            template["apiVersion"] = "authentication.k8s.io/v1beta1".into();
            let template = template.to_string();
            let url: Url = self.webhook.url("/webhook").parse().expect("it is a URL");
            let start = Instant::now();
            let all = tokens.iter().cycle().take(tokens.len() * periods as usize);
            let requests = all.zip(self.clients.iter().cycle()).map(|(token, client)| {
                client.post(url.clone()).body(template.replace("TOKEN", token))
            });
            let gap = period / tokens.len() as u32;
            let outcomes = on_schedule(requests, gap, r#""authenticated":true"#).await;
            sleep_until(start + period * periods).await;
            outcomes
        })
    }
}

pub fn client() -> ClientBuilder {
    let ca = reqwest::Certificate::from_pem(keystone_stack::Authority::shared().pem().as_bytes());
    Client::builder()
        .no_proxy()
        .tls_certs_only([ca.expect("the CA is PEM")])
        .timeout(Duration::from_secs(30))
}

/// Sends a request after each `gap`. It is accepted if its reply has the text `success`.
pub async fn on_schedule(
    requests: impl Iterator<Item = RequestBuilder>,
    gap: Duration,
    success: &'static str,
) -> Outcomes {
    let (start, mut replies) = (Instant::now(), Vec::new());
    for (request, number) in requests.zip(0..) {
        sleep_until(start + gap * number).await;
        let sent = Instant::now();
        replies.push(tokio::spawn(async move {
            let reply = async { request.send().await?.text().await }.await;
            let reply = reply.unwrap_or_default().replace(' ', "");
            (reply.contains(success), sent.elapsed())
        }));
    }
    let mut outcomes = Vec::new();
    for reply in replies {
        outcomes.push(reply.await.expect("no request panics"));
    }
    Outcomes(outcomes)
}
