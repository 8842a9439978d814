//! A real Keystone, and the requests that it has received.

use std::fs::{self, File};
use std::io::Read;
use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use serde::Deserialize;

use crate::http::answers_ok;
use crate::tools::python_sources;
use crate::{Admin, Authority, Process, Scratch, free_port, http_client, tool, unique};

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
}

impl KeystoneOptions {
    /// With Keystone's own cache on, as in production. Off, it would flatter whoever asks it less.
    pub fn for_benchmarks() -> Self {
        let config = "[cache]\nenabled = true\nbackend = oslo_cache.dict".to_owned();
        Self {
            config,
            ..Self::default()
        }
    }
}

pub struct Keystone {
    /// Its configuration, database and keys (`fernet/`).
    pub files: Scratch,
    port: u16,
    options: KeystoneOptions,
    server: Mutex<Option<Process>>,
}

impl Keystone {
    /// One Keystone for all the tests of a process. Give what you make there a [`unique`] name.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Keystone> =
            LazyLock::new(|| Keystone::start(KeystoneOptions::default()));
        &SHARED
    }

    /// A Keystone of its own, with more of keystone.conf. Starting one takes seconds.
    pub fn with_config(config: &str) -> Self {
        Self::start(KeystoneOptions {
            config: config.to_owned(),
            ..KeystoneOptions::default()
        })
    }

    pub fn start(options: KeystoneOptions) -> Self {
        let files = Scratch::new("keystone");
        fs::copy(tool("keystone.db"), files.path("keystone.db"))
            .expect("the database can be copied");
        for key in ["fernet/0", "fernet/1", "credential/0", "credential/1"] {
            files.write(key, fernet_key());
        }
        let folder = files.root().display();
        let config = format!(
            "[database]\nconnection = sqlite:///{folder}/keystone.db\nsqlite_synchronous = false\n\
             [fernet_tokens]\nkey_repository = {folder}/fernet\n\
             [fernet_receipts]\nkey_repository = {folder}/fernet\n\
             [credential]\nkey_repository = {folder}/credential\n\
             [auth]\nmethods = password,token,totp,application_credential,mapped,openid\n\
             [identity]\npassword_hash_rounds = 4\n{}\n",
            options.config
        );
        files.write("keystone.conf", config);
        files.write("requests", "");
        let keystone = Self {
            files,
            port: free_port(),
            options,
            server: Mutex::new(None),
        };
        keystone.restart();
        keystone
    }

    /// Kills the server, as an outage would.
    pub fn stop(&self) {
        self.server
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take();
    }

    /// Starts the server afresh, with the same port, data and keys.
    pub fn restart(&self) {
        self.stop();
        let mut command = Command::new(tool("gunicorn"));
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
        format!(
            "{}://127.0.0.1:{}",
            if self.options.tls { "https" } else { "http" },
            self.port
        )
    }

    /// The usual auth URL.
    pub fn url(&self) -> String {
        format!("{}/v3", self.origin())
    }

    pub fn admin(&self) -> Admin {
        Admin::new(format!("{}/identity-admin/v3", self.origin()))
    }

    /// Another auth URL of this Keystone, whose requests can be counted apart from all others.
    pub fn tap(&self) -> Tap {
        let mount = unique("/identity-tap");
        Tap {
            url: format!("{}{mount}/v3", self.origin()),
            mount,
            log: self.files.path("requests"),
        }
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

#[derive(Debug, Clone)]
pub struct Tap {
    pub url: String,
    mount: String,
    log: String,
}

/// A request that reached Keystone.
#[derive(Debug, Clone, Deserialize)]
pub struct Call {
    mount: String,
    pub method: String,
    /// From `/v3` on, without the query.
    pub path: String,
    pub user_agent: String,
    /// The authentication methods, if this is a login.
    pub login_methods: Vec<String>,
}

impl Tap {
    pub fn calls(&self) -> Vec<Call> {
        let log = fs::read_to_string(&self.log).expect("the request log is there");
        // The last line may be half written.
        let whole_lines = log
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n'));
        let calls = whole_lines
            .map(|line| serde_json::from_str::<Call>(line).expect("the request log is JSON"));
        calls.filter(|call| call.mount == self.mount).collect()
    }

    /// How many logins were tried, rescopes included.
    pub fn logins(&self) -> usize {
        self.count("POST", "/v3/auth/tokens")
    }

    pub fn validations(&self) -> usize {
        self.count("GET", "/v3/auth/tokens")
    }

    fn count(&self, method: &str, path: &str) -> usize {
        self.calls()
            .iter()
            .filter(|call| call.method == method && call.path == path)
            .count()
    }
}

fn fernet_key() -> String {
    let mut key = [0; 32];
    File::open("/dev/urandom")
        .and_then(|mut random| random.read_exact(&mut key))
        .expect("randomness is there");
    URL_SAFE.encode(key)
}
