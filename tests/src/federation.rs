//! A real Keystone that trusts a real OpenID Connect provider.
//!
//! The provider is Authlib's server (`stack/identity_provider.py`). `stack/federation_front.py`
//! stands before Keystone, where Apache would.

use std::process::Command;
use std::sync::{LazyLock, Mutex, PoisonError};

use serde_json::{Value, json};

use crate::http::answers_ok;
use crate::tools::python_sources;
use crate::{
    Keystone, KeystoneOptions, Named, Process, Scratch, free_port, http_client, tool, unique,
};

const WEBSSO_PORTS: usize = 8;

/// Whoever the provider vouches for is an ephemeral user in `group`, a `member` of `project`.
pub struct Federation {
    pub keystone: Keystone,
    pub group: Named,
    pub project: Named,
    /// The provider's URL, without a final slash.
    pub provider_url: String,
    websso_ports: Mutex<Vec<u16>>,
    _provider: Process,
}

impl Federation {
    /// The provider's name and protocol in Keystone.
    pub const PROVIDER: &str = "campus";
    pub const PROTOCOL: &str = "openid";
    pub const CLIENT: &str = "confidential-client";
    pub const CLIENT_SECRET: &str = "client s3cret:&=";
    /// A client that has no secret.
    pub const PUBLIC_CLIENT: &str = "public-client";
    pub const USER: &str = "fred";
    /// A user who must also send [`Self::OTP`], in the form field `otp`.
    pub const OTP_USER: &str = "olga";
    /// The password of both users.
    pub const PASSWORD: &str = "provider s3cret&=é";
    pub const OTP: &str = "013579";

    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Federation> = LazyLock::new(Federation::start);
        &SHARED
    }

    fn start() -> Self {
        let address = format!("127.0.0.1:{}", free_port());
        let provider_url = format!("http://{address}");
        let mut provider = Self::start_provider(&address);

        let websso_ports: Vec<_> = (0..WEBSSO_PORTS).map(|_| free_port()).collect();
        let trusted = |port| format!("trusted_dashboard = http://localhost:{port}/auth/websso/\n");
        let template =
            tool("gunicorn").with_file_name("../etc/keystone/sso_callback_template.html");
        let keystone = Keystone::start(KeystoneOptions {
            config: format!(
                "[federation]\nsso_callback_template = {}\n{}",
                template.display(),
                websso_ports.iter().map(trusted).collect::<String>()
            ),
            env: vec![
                ("FRONT_PROVIDER".to_owned(), provider_url.clone()),
                ("FRONT_CLIENT".to_owned(), "keystone:front-secret".to_owned()),
            ],
            ..KeystoneOptions::default()
        });
        provider.wait_until_ready(|| answers_ok(http_client().get(format!("{provider_url}/jwks"))));

        let admin = keystone.admin();
        let group = admin.group("researchers", &admin.default_domain());
        let project = admin.project("research", &admin.default_domain());
        let role = admin.role("member");
        let grant = format!("/projects/{}/groups/{}/roles/{}", project.id, group.id, role.id);
        admin.call("PUT", &grant, Value::Null);
        let rule = json!({
            "remote": [{ "type": "OIDC-preferred_username" }],
            "local": [{ "user": { "name": "{0}" }, "group": { "id": group.id } }],
        });
        admin.call("PUT", "/OS-FEDERATION/mappings/all", json!({ "mapping": { "rules": [rule] } }));
        register(&keystone, Self::PROVIDER, 0);

        let websso_ports = Mutex::new(websso_ports);
        Self { keystone, group, project, provider_url, websso_ports, _provider: provider }
    }

    fn start_provider(address: &str) -> Process {
        let accounts = json!({
            "clients": {
                Self::CLIENT: Self::CLIENT_SECRET,
                Self::PUBLIC_CLIENT: null,
                "keystone": "front-secret",
            },
            "users": {
                Self::USER: { "password": Self::PASSWORD },
                Self::OTP_USER: { "password": Self::PASSWORD, "otp": Self::OTP },
            },
        });
        Process::start(
            Command::new(tool("gunicorn"))
                .args(["--bind", address, "--threads=4", "--timeout=0", "--pythonpath"])
                .arg(python_sources())
                .arg("identity_provider:application")
                .env_clear()
                .env("HOME", Scratch::new("provider").root())
                .env("PYTHONDONTWRITEBYTECODE", "1")
                .env("PROVIDER_ACCOUNTS", accounts.to_string()),
        )
    }

    /// The openrc of a login by this method.
    pub fn openrc(&self, auth_type: &str) -> Vec<(&'static str, String)> {
        vec![
            ("OS_AUTH_URL", self.keystone.url()),
            ("OS_AUTH_TYPE", auth_type.to_owned()),
            ("OS_IDENTITY_PROVIDER", Self::PROVIDER.to_owned()),
            ("OS_PROTOCOL", Self::PROTOCOL.to_owned()),
            ("OS_PROJECT_NAME", self.project.name.clone()),
            ("OS_DISCOVERY_ENDPOINT", self.discovery_url()),
            ("OS_CLIENT_ID", Self::CLIENT.to_owned()),
            ("OS_CLIENT_SECRET", Self::CLIENT_SECRET.to_owned()),
        ]
    }

    pub fn discovery_url(&self) -> String {
        format!("{}/.well-known/openid-configuration", self.provider_url)
    }

    /// A port of one's own, to which Keystone is willing to post a WebSSO token.
    pub fn websso_port(&self) -> u16 {
        let mut ports = self.websso_ports.lock().unwrap_or_else(PoisonError::into_inner);
        ports.pop().expect("WEBSSO_PORTS is enough")
    }

    /// Registers the provider under one more name, for which Keystone keeps mapped groups this long.
    pub fn add_provider(&self, minutes: u32) -> String {
        let name = unique("provider");
        register(&self.keystone, &name, minutes);
        name
    }

    /// The provider's access token for [`Self::USER`].
    pub fn access_token(&self) -> String {
        self.access_token_of(Self::USER)
    }

    fn access_token_of(&self, user: &str) -> String {
        let form = [
            ("grant_type", "password"),
            ("client_id", Self::PUBLIC_CLIENT),
            ("username", user),
            ("password", Self::PASSWORD),
            ("otp", Self::OTP),
        ];
        let form = &form[..form.len() - usize::from(user != Self::OTP_USER)];
        let request = http_client().post(format!("{}/token", self.provider_url)).form(&form);
        let tokens: Value = request.send().and_then(|r| r.json()).expect("the provider answers");
        tokens["access_token"].as_str().expect("the provider grants a token").to_owned()
    }

    /// Keystone's first token of a login at this provider.
    pub fn unscoped_token(&self, provider: &str, user: &str) -> String {
        let path = format!(
            "OS-FEDERATION/identity_providers/{provider}/protocols/{}/auth",
            Self::PROTOCOL
        );
        let request = http_client().post(format!("{}/{path}", self.keystone.url()));
        let reply = request.bearer_auth(self.access_token_of(user)).send();
        let reply = reply.and_then(|reply| reply.error_for_status()).expect("Keystone accepts it");
        reply.headers()["x-subject-token"].to_str().expect("a token is text").to_owned()
    }

    /// A Keystone token for [`Self::USER`] in `project`.
    pub fn token(&self) -> String {
        self.token_at(Self::PROVIDER)
    }

    pub fn token_at(&self, provider: &str) -> String {
        self.keystone.admin().issue(json!({
            "identity": { "methods": ["token"], "token": { "id": self.unscoped_token(provider, Self::USER) } },
            "scope": { "project": { "id": self.project.id } },
        }))
    }
}

fn register(keystone: &Keystone, provider: &str, minutes: u32) {
    let (admin, path) = (keystone.admin(), format!("/OS-FEDERATION/identity_providers/{provider}"));
    admin.call(
        "PUT",
        &path,
        json!({ "identity_provider": { "enabled": true, "authorization_ttl": minutes } }),
    );
    let path = format!("{path}/protocols/{}", Federation::PROTOCOL);
    admin.call("PUT", &path, json!({ "protocol": { "mapping_id": "all" } }));
}
