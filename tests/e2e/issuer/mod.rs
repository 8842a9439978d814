//! Cluster tokens: the issuer, the plugin's exchange, and the clusters that verify the result.

mod cluster_config;
mod commands;
mod exchanges;
mod hostile;
mod keys;
mod logins;
mod never_plain;
mod oidc_flags;
mod plugin;
mod webhook;

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use keystone_stack::{
    Account, Cluster, Home, Issuer, Keystone, Scratch, jwt_parts, unique, wait_until,
};
use serde_json::{Value, json};

const PATIENT: [&str; 2] = ["--allow-all", "--keystone-timeout=60s"];

/// An issuer for the shared Keystone, and a stock cluster that admits its default domain.
pub fn shared() -> &'static (Issuer, Cluster) {
    static SHARED: LazyLock<(Issuer, Cluster)> = LazyLock::new(|| {
        let issuer = start(Keystone::shared(), &["--cache-ttl=0s"]);
        let cluster = trusting(&issuer, Keystone::shared(), &["--allow-domain=default"]);
        (issuer, cluster)
    });
    &SHARED
}

fn start(keystone: &Keystone, flags: &[&str]) -> Issuer {
    Issuer::start(&keystone.url(), &[&PATIENT, flags].concat())
}

/// An API server is ready before it has asked its issuer for the keys.
fn trusting(issuer: &Issuer, keystone: &Keystone, flags: &[&str]) -> Cluster {
    let (cluster, token) = (issuer.cluster(flags), keystone_token(keystone));
    let audience = Issuer::audience(&cluster.url());
    wait_until("the API server has the keys", || {
        cluster.accepts(&issuer.exchange(&token, &audience))
    });
    cluster
}

fn keystone_token(keystone: &Keystone) -> String {
    keystone.admin().token(&keystone.admin().account("holder"))
}

/// A new user of the shared Keystone, whose context is for `server`.
fn user_of(issuer: &Issuer, server: &str) -> (Account, Home) {
    let (account, mut home) = (Keystone::shared().admin().account("alice"), Home::new());
    issuer.set_up(home.set_all(account.openrc(&Keystone::shared().url())), server);
    (account, home)
}

#[track_caller]
fn cluster_token(home: &Home) -> String {
    home.plugin(&["token", "--for-cluster"]).success().stdout.trim().to_owned()
}

fn with_header(token: &str, header: &Value) -> String {
    format!("{}.{}", URL_SAFE_NO_PAD.encode(header.to_string()), token.split_once('.').unwrap().1)
}

/// A copy of a signing key, for tokens that no issuer would give.
pub struct KeyCopy {
    file: String,
    text: String,
}

impl KeyCopy {
    pub fn of(keys: &Scratch, file: String) -> Self {
        let text = keys.read(&file);
        Self { file, text }
    }

    /// The name that `new-key` gave the file of this token's key.
    pub fn file_of(token: &str) -> String {
        let [header, _] = jwt_parts(token);
        let id = header["kid"].as_str().unwrap();
        format!("key-{}.pem", id.split('.').next().unwrap())
    }

    fn signed(&self, token: &str) -> bool {
        Self::file_of(token) == self.file
    }

    /// A new token with the claims of `sample` and these changes, of which a null takes one out.
    /// Its key id is the bare thumbprint, as in a token of release 3e31d17.
    pub fn sign(&self, sample: &str, changes: Value) -> String {
        let [_, mut claims] = jwt_parts(sample);
        claims["jti"] = json!(unique("copy"));
        claims["exp"] = json!(claims["iat"].as_i64().unwrap() + 600);
        let map = claims.as_object_mut().unwrap();
        map.extend(changes.as_object().unwrap().clone());
        map.retain(|_, value| !value.is_null());
        let header = Header {
            kid: Some(self.file["key-".len()..].replace(".pem", "")),
            ..Header::new(Algorithm::ES256)
        };
        let key = EncodingKey::from_ec_pem(self.text.as_bytes()).unwrap();
        jsonwebtoken::encode(&header, &claims, &key).unwrap()
    }
}

/// Changes the kubeconfig, and writes it back as JSON.
fn edit_kubeconfig(home: &Home, edit: impl FnOnce(&mut Value)) {
    let mut config = home.kubectl(&["config", "view", "--raw", "--output=json"]).success().json();
    edit(&mut config);
    home.files.write(".kube/config", config.to_string());
}
