//! Our webhook as a running server.

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::cluster::kubeconfig;
use crate::http::answers_ok;
use crate::{Authority, Process, Scratch, free_port, http_client, wait_until, webhook_binary};

/// So that no validation times out, or is sent again, on a busy machine. A later flag beats it.
pub(crate) const PATIENT: &str = "--keystone-timeout=60s";

/// A v1 TokenReview.
pub fn token_review(token: &str) -> Value {
    json!({ "apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "spec": { "token": token } })
}

pub struct Webhook {
    pub process: Process,
    pub port: u16,
    pub files: Scratch,
}

impl Webhook {
    /// A listening webhook with a certificate of [`Authority::shared`], and these flags too.
    pub fn start(keystone_url: &str, flags: &[impl AsRef<str>]) -> Self {
        let port = free_port();
        Self::run(
            Self::command(&webhook_binary(), port, keystone_url)
                .arg(PATIENT)
                .args(flags.iter().map(AsRef::as_ref)),
            port,
        )
    }

    /// The same under the name `k8s-keystone-auth`.
    pub fn stand_in(keystone_url: &str, flags: &[&str]) -> Self {
        let port = free_port();
        let mut command = Self::command(&webhook_binary(), port, keystone_url);
        Self::run(command.arg0("k8s-keystone-auth").arg(PATIENT).args(flags), port)
    }

    /// The command line that `start` begins with. The incumbent takes it too.
    pub fn command(binary: &Path, port: u16, keystone_url: &str) -> Command {
        let pair = Authority::shared().issue("keystone-webhook");
        let mut command = Command::new(binary);
        command
            .env_clear()
            .args(["--listen", &format!("127.0.0.1:{port}"), "--keystone-url", keystone_url])
            .args(["--tls-cert-file", &pair.cert, "--tls-private-key-file", &pair.key]);
        command
    }

    /// Starts any command line, and waits until it answers on `port`.
    pub fn run(command: &mut Command, port: u16) -> Self {
        Self::attach(Process::start(command), port)
    }

    /// Waits until a process that has been started answers on `port`.
    pub fn attach(mut process: Process, port: u16) -> Self {
        process.wait_until_ready(|| {
            http_client().get(format!("https://127.0.0.1:{port}/healthz")).send().is_ok()
        });
        Self { process, port, files: Scratch::new("webhook") }
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://127.0.0.1:{}{path}", self.port)
    }

    /// With all that it has logged so far, which a thread of its own writes.
    pub fn log(&self) -> String {
        let is_pending = || {
            let metrics =
                http_client().get(self.url("/metrics")).send().and_then(|reply| reply.text());
            metrics.is_ok_and(|text| {
                text.contains("_log_backlog_bytes ") && !text.contains("_log_backlog_bytes 0\n")
            })
        };
        wait_until("the log is written", || !is_pending());
        self.process.log()
    }

    /// Whether a GET of this path gives a 2xx.
    pub fn serves(&self, path: &str) -> bool {
        answers_ok(http_client().get(self.url(path)))
    }

    /// The text of `/metrics`.
    pub fn metrics(&self) -> String {
        let response = http_client().get(self.url("/metrics")).send();
        response.and_then(|response| response.text()).expect("the webhook answers")
    }

    /// The value of a series such as `syncs_total{result="changed"}`, which must be there.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let (prefix, metrics) = (format!("keystone_webhook_{series} "), self.metrics());
        let Some(value) = metrics.lines().find_map(|line| line.strip_prefix(&prefix)) else {
            panic!("no series {series} in:\n{metrics}");
        };
        value.parse().expect("a series has a number")
    }

    /// Posts a review, and gives the reply, which must be HTTP 200.
    #[track_caller]
    pub fn post(&self, review: &Value) -> Value {
        let response = http_client()
            .post(self.url("/webhook"))
            .json(review)
            .send()
            .expect("the webhook answers");
        assert_eq!(response.status(), 200, "{}", self.log());
        response.json().expect("the reply is JSON")
    }

    /// The `status` of a v1 TokenReview.
    #[track_caller]
    pub fn review(&self, token: &str) -> Value {
        self.post(&token_review(token))["status"].take()
    }

    /// The path of the kubeconfig by which an API server finds this webhook.
    pub fn kubeconfig(&self) -> String {
        self.files.write("kubeconfig", kubeconfig(&self.url("/webhook"), json!({})).to_string())
    }

    /// The flags that make an API server ask this webhook about every token, with no cache.
    pub fn authentication_flags(&self, version: &str) -> Vec<String> {
        vec![
            format!("--authentication-token-webhook-config-file={}", self.kubeconfig()),
            format!("--authentication-token-webhook-version={version}"),
            "--authentication-token-webhook-cache-ttl=0s".to_owned(),
        ]
    }
}
