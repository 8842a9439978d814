//! Our issuer as a running server, and the set-up of those who trust it.

use std::path::Path;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;

use crate::webhook::PATIENT;
use crate::{
    Authority, Cluster, Home, Run, Scratch, Webhook, free_port, http_client, webhook_binary,
};

pub struct Issuer {
    pub server: Webhook,
    /// Its `--issuer-url`.
    pub url: String,
    pub keys: Scratch,
}

impl Issuer {
    /// With a new key and a certificate of [`Authority::shared`]. `flags` must say who is admitted.
    pub fn start(keystone_url: &str, flags: &[&str]) -> Self {
        Self::of_binary(&webhook_binary(), keystone_url, &[&[PATIENT], flags].concat())
    }

    pub fn of_binary(binary: &Path, keystone_url: &str, flags: &[&str]) -> Self {
        let (port, keys) = (free_port(), Scratch::new("keys"));
        let url = format!("https://127.0.0.1:{port}");
        Self::new_key(&keys);
        let server =
            Webhook::run(Self::command(binary, port, keystone_url, &url, &keys).args(flags), port);
        Self { server, url, keys }
    }

    /// One that listens on a port of its own, and calls itself `url`.
    pub fn replica(url: &str, keys: Scratch, keystone_url: &str, flags: &[&str]) -> Self {
        let port = free_port();
        let server = Webhook::run(
            Self::command(&webhook_binary(), port, keystone_url, url, &keys).args(flags),
            port,
        );
        Self { server, url: url.to_owned(), keys }
    }

    fn command(binary: &Path, port: u16, keystone_url: &str, url: &str, keys: &Scratch) -> Command {
        let mut command = Command::new(binary);
        command
            .env_clear()
            .args(["issuer", "serve", "--issuer-url", url, "--signing-keys"])
            .arg(keys.root())
            .args(Webhook::command(binary, port, keystone_url).get_args());
        command
    }

    /// Runs `keystone-webhook issuer` with these arguments.
    pub fn run(arguments: &[&str]) -> Run {
        Run::of(Command::new(webhook_binary()).env_clear().arg("issuer").args(arguments))
    }

    /// Adds a key, and gives its file's name.
    pub fn new_key(keys: &Scratch) -> String {
        let line = Self::run(&["new-key", &keys.path("")]).success().stdout;
        let path = line.split(' ').next().unwrap_or_default();
        path.rsplit('/').next().unwrap_or_default().to_owned()
    }

    /// That of a server of the stack.
    pub fn audience(server: &str) -> String {
        let ca = Authority::shared().file();
        let run = Self::run(&[
            "cluster-config",
            "--output=audiences",
            "--server",
            server,
            "--certificate-authority",
            &ca,
        ]);
        run.success().stdout.trim().to_owned()
    }

    /// What `cluster-config` prints for `cluster`, with these flags too.
    pub fn cluster_config(&self, cluster: &Cluster, flags: &[&str]) -> String {
        let ca = Authority::shared().file();
        let own = [
            "cluster-config",
            "--issuer-url",
            &self.url,
            "--issuer-ca-file",
            &ca,
            "--server",
            &cluster.url(),
            "--certificate-authority",
            &ca,
        ];
        Self::run(&[&own, flags].concat()).success().stdout
    }

    /// A stock API server that has only the printed configuration.
    pub fn cluster(&self, flags: &[&str]) -> Cluster {
        let cluster = Cluster::prepare();
        let file = cluster.files.write("authentication.yaml", self.cluster_config(&cluster, flags));
        cluster.start_api_server(&[format!("--authentication-config={file}")]);
        cluster
    }

    /// The flags that make a webhook accept this issuer's tokens.
    pub fn webhook_flags(&self, audience: &str) -> Vec<String> {
        vec![
            format!("--issuer-url={}", self.url),
            format!("--issuer-ca-file={}", Authority::shared().file()),
            format!("--audience={audience}"),
        ]
    }

    /// Gives a user who has sourced an openrc a context for a server of the stack.
    #[track_caller]
    pub fn set_up(&self, home: &Home, server: &str) -> Run {
        let ca = Authority::shared().file();
        let flags = [
            "kubeconfig",
            "--server",
            server,
            "--certificate-authority",
            &ca,
            "--os-issuer-url",
            &self.url,
            "--os-cacert",
            &ca,
        ];
        home.plugin(&flags).success()
    }

    /// The body of a request to `/token`.
    pub fn form(token: &str, audience: &str) -> String {
        let fields = [
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:access_token"),
            ("subject_token", token),
            ("audience", audience),
        ];
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish()
    }

    /// The JSON at this path.
    pub fn get(&self, path: &str) -> Value {
        let reply = http_client().get(self.server.url(path)).send();
        reply.and_then(|it| it.json()).expect("the issuer answers")
    }

    /// The status and the body of the reply.
    pub fn post(&self, form: String) -> (u16, Value) {
        let request = http_client()
            .post(self.server.url("/token"))
            .header("Content-Type", "application/x-www-form-urlencoded");
        let reply = request.body(form).send().expect("the issuer answers");
        (reply.status().as_u16(), reply.json().expect("the reply is JSON"))
    }

    /// The cluster token for a Keystone token, which must be given.
    #[track_caller]
    pub fn exchange(&self, token: &str, audience: &str) -> String {
        let (status, reply) = self.post(Self::form(token, audience));
        assert_eq!(status, 200, "{reply}");
        reply["access_token"].as_str().expect("a token is text").to_owned()
    }

    pub fn issued(&self) -> f64 {
        self.server.metric(r#"exchanges_total{outcome="issued"}"#)
    }
}

/// A JWT's header and claims.
pub fn jwt_parts(token: &str) -> [Value; 2] {
    [0, 1].map(|position| {
        let part = URL_SAFE_NO_PAD.decode(token.split('.').nth(position).expect("it is a JWT"));
        serde_json::from_slice(&part.expect("a part is base64")).expect("a part is JSON")
    })
}
