//! A real kube-apiserver with its etcd.

use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};

use reqwest::blocking::Client;
use serde_json::{Value, json};

use crate::certs::new_key;
use crate::http::answers_ok;
use crate::{
    Authority, Keystone, Process, Run, Scratch, Webhook, free_port, http_client,
    http_client_builder, tool, unique,
};

const ADMIN_TOKEN: &str = "stack-admin-token";

pub struct Cluster {
    pub files: Scratch,
    port: u16,
    etcd_url: String,
    api_server: Mutex<Option<Process>>,
    _etcd: Process,
}

impl Cluster {
    /// One cluster for all the tests of a process. It admits the default domain's users of
    /// [`Keystone::shared`], through a webhook that remembers no verdict.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<(Cluster, Webhook)> = LazyLock::new(|| {
            let flags = ["--allow-domain=default", "--cache-ttl=0s"];
            let webhook = Webhook::start(&Keystone::shared().url(), &flags);
            (Cluster::start(&webhook.authentication_flags("v1")), webhook)
        });
        &SHARED.0
    }

    /// A running cluster. `flags` go to the API server; RBAC is on unless they say otherwise.
    pub fn start(flags: &[impl AsRef<str>]) -> Self {
        let cluster = Self::prepare();
        cluster.start_api_server(flags);
        cluster
    }

    /// A cluster whose address and kubeconfig are known, and whose API server is not up yet.
    pub fn prepare() -> Self {
        let files = Scratch::new("cluster");
        let key = new_key();
        files.write("service-account.key", key.serialize_pem());
        files.write("service-account.pub", key.public_key_pem());
        files
            .write("tokens.csv", format!("{ADMIN_TOKEN},stack-admin,stack-admin,system:masters\n"));
        let [etcd_url, peer_url] =
            [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
        let mut etcd = Process::start(
            Command::new(tool("etcd"))
                .args(["--data-dir", &files.path("etcd"), "--unsafe-no-fsync"])
                .args(["--listen-client-urls", &etcd_url, "--advertise-client-urls", &etcd_url])
                .args(["--listen-peer-urls", &peer_url, "--initial-advertise-peer-urls", &peer_url])
                .args(["--initial-cluster", &format!("default={peer_url}")])
                .env_clear(),
        );
        etcd.wait_until_ready(|| answers_ok(http_client().get(format!("{etcd_url}/health"))));
        let cluster =
            Self { files, port: free_port(), etcd_url, api_server: Mutex::new(None), _etcd: etcd };
        cluster.files.write(
            "admin.kubeconfig",
            cluster.kubeconfig(json!({ "token": ADMIN_TOKEN })).to_string(),
        );
        cluster
    }

    /// Starts the API server, or starts it afresh, and waits until it is ready.
    pub fn start_api_server(&self, flags: &[impl AsRef<str>]) {
        self.stop_api_server();
        let pair = Authority::shared().issue("kube-apiserver");
        let mut command = Command::new(tool("kube-apiserver"));
        command
            .args([
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
            ])
            .args(["--secure-port", &self.port.to_string(), "--etcd-servers", &self.etcd_url])
            .args(["--tls-cert-file", &pair.cert, "--tls-private-key-file", &pair.key])
            .args([
                "--service-account-issuer=https://stack.invalid",
                "--service-cluster-ip-range=10.0.0.0/24",
            ])
            .args(["--service-account-key-file", &self.files.path("service-account.pub")])
            .args(["--service-account-signing-key-file", &self.files.path("service-account.key")])
            .args(["--token-auth-file", &self.files.path("tokens.csv")])
            // No controller runs to make the default service accounts that this plugin wants.
            .arg("--disable-admission-plugins=ServiceAccount")
            .args(flags.iter().map(AsRef::as_ref))
            .env_clear();
        let chooses_authorizers = |flag: &str| {
            flag.starts_with("--authorization-mode") || flag.starts_with("--authorization-config")
        };
        if !flags.iter().map(AsRef::as_ref).any(chooses_authorizers) {
            command.arg("--authorization-mode=RBAC");
        }
        let mut server = Process::start(&mut command);
        let serves = |path: &&str| {
            answers_ok(http_client().get(format!("{}{path}", self.url())).bearer_auth(ADMIN_TOKEN))
        };
        server.wait_until_ready(|| {
            ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"]
                .iter()
                .all(serves)
        });
        *self.api_server.lock().unwrap_or_else(PoisonError::into_inner) = Some(server);
    }

    /// Whether it takes this bearer token for somebody's.
    pub fn accepts(&self, token: &str) -> bool {
        answers_ok(http_client().get(format!("{}/api", self.url())).bearer_auth(token))
    }

    /// Posts an object as the admin. It must succeed, and is much quicker than kubectl.
    #[track_caller]
    pub fn create(&self, path: &str, object: &Value) -> Value {
        let (status, reply) = self.post(ADMIN_TOKEN, path, object);
        assert_eq!(status, 201, "{reply}");
        reply
    }

    /// The status and body of the reply to a POST with this bearer token.
    pub fn post(&self, token: &str, path: &str, object: &Value) -> (u16, Value) {
        static POOLED: LazyLock<Client> =
            LazyLock::new(|| http_client_builder().build().expect("the client can be built"));
        let request = POOLED.post(format!("{}{path}", self.url()));
        let reply = request.bearer_auth(token).json(object).send();
        let reply = reply.expect("the API server answers");
        (reply.status().as_u16(), reply.json().unwrap_or_default())
    }

    pub fn stop_api_server(&self) {
        self.api_server.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn log(&self) -> String {
        self.api_server
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .map(Process::log)
            .unwrap_or_default()
    }

    /// A kubeconfig whose one context, `stack`, has this `user` object.
    pub fn kubeconfig(&self, user: Value) -> Value {
        kubeconfig(&self.url(), user)
    }

    /// The path of a kubeconfig for a member of `system:masters`.
    pub fn admin_kubeconfig(&self) -> String {
        self.files.path("admin.kubeconfig")
    }

    /// Runs kubectl as the cluster's admin.
    pub fn kubectl(&self, arguments: &[&str]) -> Run {
        self.kubectl_with(&["--kubeconfig", &self.admin_kubeconfig()], arguments)
    }

    /// The same with a line of arguments, none of which holds a blank.
    pub fn kubectl_line(&self, line: &str) -> Run {
        self.kubectl(&line.split(' ').collect::<Vec<_>>())
    }

    /// Runs kubectl with this bearer token.
    pub fn kubectl_as(&self, token: &str, arguments: &[&str]) -> Run {
        let path = self
            .files
            .write(&unique("kubeconfig"), self.kubeconfig(json!({ "token": token })).to_string());
        self.kubectl_with(&["--kubeconfig", &path], arguments)
    }

    /// Applies a YAML or JSON manifest as the admin.
    #[track_caller]
    pub fn apply(&self, manifest: &str) {
        let path = self.files.write(&unique("manifest"), manifest);
        // On the server, kubectl need not download the OpenAPI document.
        self.kubectl(&[
            "apply",
            "--server-side",
            "--force-conflicts",
            "--validate=false",
            "-f",
            &path,
        ])
        .success();
    }

    /// Creates or replaces a ConfigMap of one key in `kube-system`.
    #[track_caller]
    pub fn put_config_map(&self, name: &str, key: &str, text: &str) {
        let metadata = json!({ "name": name, "namespace": "kube-system" });
        let data = json!({ key: text });
        let config_map =
            json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data });
        self.apply(&config_map.to_string());
    }

    fn kubectl_with(&self, identity: &[&str], arguments: &[&str]) -> Run {
        Run::of(
            Command::new(tool("kubectl"))
                .env_clear()
                .env("HOME", self.files.root())
                // Collecting garbage takes a fifth of a short run.
                .env("GOGC", "off")
                .args(identity)
                .args(arguments),
        )
    }
}

/// A kubeconfig for any server of the stack.
pub fn kubeconfig(server: &str, user: Value) -> Value {
    let cluster = json!({ "server": server, "certificate-authority": Authority::shared().file() });
    json!({
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{ "name": "stack", "cluster": cluster }],
        "users": [{ "name": "stack", "user": user }],
        "contexts": [{ "name": "stack", "context": { "cluster": "stack", "user": "stack" } }],
        "current-context": "stack",
    })
}
