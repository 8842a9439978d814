//! Secrets that outlast a token: a remembered password, and an identity provider's refresh token.

use keystone_shared::TlsOptions;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::entry::{QualifiedName, StoredTls};
use super::key::{EntryKey, Stage};
use super::record::{Facts, Record};
use super::store::Cache;
use super::store::Mode;
use crate::error::Result;
use crate::settings::{Key, Login};

const REFRESH_TOKEN: &str = "refresh_token";

#[derive(Clone, Serialize, Deserialize)]
pub struct KeptSecret {
    /// Such as `password` or `refresh_token`.
    pub kind: String,
    pub auth_url: String,
    #[serde(with = "StoredTls")]
    pub tls: TlsOptions,
    /// A refresh token is kept before Keystone has named its user.
    pub user: Option<QualifiedName>,
    #[serde(rename = "issuer")]
    pub grantor: Option<Grantor>,
}

/// The identity provider that gave a refresh token.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grantor {
    pub client_id: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
}

impl KeptSecret {
    fn new(login: &Login, kind: String) -> Self {
        Self {
            kind,
            auth_url: login.endpoint.to_string(),
            tls: login.tls.clone(),
            user: None,
            grantor: None,
        }
    }
}

impl Facts for KeptSecret {
    const EXTENSIONS: [&str; 2] = ["secret"; 2];
    const SECRET_FIELD: &str = "value";
    const FACTS_FIELD: Option<&str> = None;

    fn belongs_at(&self, _: &Stage) -> bool {
        true
    }

    /// Such as `the remembered password of alice (domain Default)`.
    fn describe(&self) -> String {
        let adjective = self.grantor.as_ref().map_or("remembered ", |_| "");
        let owner = match &self.user {
            Some(user) => format!("of {user}"),
            None => format!("for {}", self.auth_url),
        };
        format!("the {adjective}{} {owner}", self.kind.replace('_', " "))
    }
}

impl EntryKey {
    pub fn of_refresh_token(login: &Login) -> Self {
        let scopes = login.text(Key::OpenidScope).unwrap_or_default();
        Self::of_kept(login, &[REFRESH_TOKEN, scopes])
    }
}

impl Cache {
    pub fn remembered(&self, login: &Login, setting: Key) -> Option<Record<KeptSecret>> {
        let key = EntryKey::of_kept(login, &[&setting.name()]);
        self.records_of(&key).next()
    }

    /// Keeps a setting's secret in the keyring, and nowhere else.
    pub fn remember(
        &self,
        login: &Login,
        setting: Key,
        secret: &SecretString,
        user: &QualifiedName,
    ) -> Result<()> {
        let kept =
            KeptSecret { user: Some(user.clone()), ..KeptSecret::new(login, setting.name()) };
        let key = EntryKey::of_kept(login, &[&setting.name()]);
        self.put(&key, &kept, secret, Mode::Keyring).map(drop)
    }

    pub fn refresh_token(&self, login: &Login) -> Option<Record<KeptSecret>> {
        self.records_of(&EntryKey::of_refresh_token(login)).next()
    }

    /// Keeps it where a token would go.
    pub fn keep_refresh_token(
        &self,
        login: &Login,
        grantor: Grantor,
        token: &SecretString,
    ) -> Result<()> {
        let kept = KeptSecret {
            grantor: Some(grantor),
            ..KeptSecret::new(login, REFRESH_TOKEN.to_owned())
        };
        let key = EntryKey::of_refresh_token(login);
        self.put(&key, &kept, token, self.mode).map(drop)
    }
}
