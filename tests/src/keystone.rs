//! A real Keystone.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use serde_json::{Value, json};

use crate::http::answers_ok;
use crate::tools::python_sources;
use crate::{Admin, Authority, Process, Scratch, Tap, free_port, http_client, tool};

#[derive(Debug, Clone, Default)]
pub struct KeystoneOptions {
    /// More of keystone.conf, such as `"[token]\nexpiration = 5"`. It beats the defaults.
    pub config: String,
    /// Serve HTTPS, signed by [`Authority::shared`].
    pub tls: bool,
    /// More arguments for gunicorn, such as `--workers=2`.
    pub server_arguments: Vec<String>,
    /// More variables for the WSGI application.
    pub env: Vec<(String, String)>,
    /// Run Keystone 26, which lacks the security fixes of 2026.
    pub is_old: bool,
}

impl KeystoneOptions {
    fn tool(&self, name: &str) -> PathBuf {
        tool(&format!("{}{name}", if self.is_old { "old-" } else { "" }))
    }

    /// With the cheapest of Keystone's caches. A slow Keystone would flatter whoever asks it less.
    pub fn for_benchmarks() -> Self {
        let config = "[cache]\nenabled = true\nbackend = oslo_cache.dict".to_owned();
        Self { config, ..Self::default() }
    }
}

pub struct Keystone {
    /// Its configuration, database and keys (`fernet/`).
    pub files: Scratch,
    port: u16,
    origin: String,
    options: KeystoneOptions,
    admin: Admin,
    server: Mutex<Option<Process>>,
}

impl Keystone {
    /// Its policy forbids whoever has this role to make a trust.
    pub const ROLE_WITHOUT_TRUSTS: &str = "no-trusts";

    /// One Keystone for all the tests of a process. Give what you make there a unique name.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Keystone> = LazyLock::new(|| {
            Keystone::start(KeystoneOptions {
                // All requests wait in `keystone_app.py`, which lets some go first.
                server_arguments: vec!["--threads=64".into()],
                ..KeystoneOptions::default()
            })
        });
        &SHARED
    }

    /// The same over HTTPS. It takes a client certificate of [`Authority::shared`], or none.
    pub fn shared_tls() -> &'static Self {
        static SHARED: LazyLock<Keystone> = LazyLock::new(|| {
            let ca = format!("--ca-certs={}", Authority::shared().file());
            Keystone::start(KeystoneOptions {
                tls: true,
                server_arguments: vec!["--cert-reqs=1".into(), ca],
                ..KeystoneOptions::default()
            })
        });
        &SHARED
    }

    /// A shared Keystone that locks an account after three failures.
    pub fn shared_strict() -> &'static Self {
        static SHARED: LazyLock<Keystone> = LazyLock::new(|| {
            Keystone::with_config("[security_compliance]\nlockout_failure_attempts = 3")
        });
        &SHARED
    }

    /// A Keystone of its own, with more of keystone.conf. Starting one takes seconds.
    pub fn with_config(config: &str) -> Self {
        Self::start(KeystoneOptions { config: config.to_owned(), ..KeystoneOptions::default() })
    }

    pub fn start(options: KeystoneOptions) -> Self {
        let files = Scratch::new("keystone");
        fs::copy(options.tool("keystone.db"), files.path("keystone.db"))
            .expect("the database can be copied");
        for key in ["fernet/0", "fernet/1", "credential/0", "credential/1"] {
            files.write(key, fernet_key());
        }
        let folder = files.root().display();
        // The cache is on, as in production. Without it, a request takes six times as long.
        let config = format!(
            "[database]\nconnection = sqlite:///{folder}/keystone.db\nsqlite_synchronous = false\n\
             [fernet_tokens]\nkey_repository = {folder}/fernet\n\
             [fernet_receipts]\nkey_repository = {folder}/fernet\n\
             [credential]\nkey_repository = {folder}/credential\n\
             [auth]\nmethods = password,token,totp,application_credential,mapped,openid\n\
             [cache]\nenabled = true\nbackend = dogpile.cache.memory_pickle\n\
             [oslo_policy]\npolicy_file = {folder}/policy.yaml\n\
             [api]\nresponse_validation = ignore\n\
             [oslo_messaging_notifications]\ntransport_url = fake:/\n\
             [identity]\npassword_hash_rounds = 4\n{}\n",
            options.config
        );
        files.write("keystone.conf", config);
        let rule = format!("not role:{}", Self::ROLE_WITHOUT_TRUSTS);
        files.write("policy.yaml", json!({ "identity:create_trust": rule }).to_string());
        files.write("requests", "");
        let scheme = if options.tls { "https" } else { "http" };
        let port = free_port();
        let origin = format!("{scheme}://127.0.0.1:{port}");
        let keystone = Self {
            files,
            port,
            admin: Admin::new(format!("{origin}/identity-admin/v3")),
            origin,
            options,
            server: Mutex::new(None),
        };
        keystone.restart();
        keystone
    }

    /// Kills the server, as an outage would.
    pub fn stop(&self) {
        self.server.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// Starts the server afresh, with the same port, data and keys.
    pub fn restart(&self) {
        self.stop();
        let mut command = Command::new(self.options.tool("gunicorn"));
        command
            .arg(format!("--bind=127.0.0.1:{}", self.port))
            .args([
                "--threads=4",
                "--keep-alive=30",
                "--timeout=0",
                "--limit-request-field_size=16384",
            ])
            .arg("--pythonpath")
            .arg(python_sources())
            .args(&self.options.server_arguments)
            .current_dir(self.files.root())
            .env_clear()
            .env("HOME", self.files.root())
            .env("PYTHONDONTWRITEBYTECODE", "1")
            .env("OS_KEYSTONE_CONFIG_FILES", self.files.path("keystone.conf"))
            .env("KEYSTONE_STACK_REQUEST_LOG", self.files.path("requests"))
            .envs(self.options.env.iter().cloned());
        if self.options.tls {
            let pair = Authority::shared().issue("keystone");
            command.args(["--certfile", &pair.cert, "--keyfile", &pair.key]);
        }
        let mut server = Process::start(command.arg("keystone_app:application"));
        server.wait_until_ready(|| {
            answers_ok(http_client().get(format!("{}/identity-admin/v3", self.origin())))
        });
        *self.server.lock().unwrap_or_else(PoisonError::into_inner) = Some(server);
    }

    /// Scheme, host and port. Keystone answers here, and under `/identity`.
    pub fn origin(&self) -> String {
        self.origin.clone()
    }

    /// The usual auth URL.
    pub fn url(&self) -> String {
        format!("{}/v3", self.origin())
    }

    pub fn admin(&self) -> Admin {
        self.admin.clone()
    }

    /// Runs an SQL statement once for each row of parameters, for what the API cannot do in time.
    #[track_caller]
    pub fn sql(&self, statement: &str, rows: Value) {
        let body = json!({ "statement": statement, "rows": rows });
        let request = http_client().post(format!("{}/stack/sql", self.origin));
        assert!(answers_ok(request.json(&body)), "{}", self.log());
    }

    /// Another auth URL of this Keystone, whose requests can be counted apart from all others.
    pub fn tap(&self) -> Tap {
        Tap::new(&self.origin, self.files.path("requests"))
    }

    pub fn log(&self) -> String {
        self.server
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .as_ref()
            .map(Process::log)
            .unwrap_or_default()
    }
}

fn fernet_key() -> String {
    let mut key = [0; 32];
    getrandom::fill(&mut key).expect("randomness is there");
    URL_SAFE.encode(key)
}
