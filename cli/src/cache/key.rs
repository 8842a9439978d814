//! Names a record by a hash of the identity that its secret stands for.

use std::fmt;
use std::path::PathBuf;

use keystone_shared::TlsOptions;
use secrecy::ExposeSecret;
use sha2::{Digest, Sha256};

use crate::settings::{Key, Login, Topic, extra_may_name_user};

const HASH_BYTES: usize = 16;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EntryKey {
    /// The same for all logins of one user at one Keystone.
    pub account: String,
    /// The method and the scope.
    pub variant: String,
    pub stage: Stage,
}

/// Which of a login's tokens a key names.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// Never served again, and kept only so that `logout` can revoke it.
    Retired,
    Login,
    /// What a webhook or an issuer gets by default.
    Confined,
    /// What they get with `--unconfined`.
    Unconfined,
    /// By the hash of its issuer and audience.
    Cluster(String),
}

const NAMED_STAGES: [(&str, Stage); 3] =
    [("retired", Stage::Retired), ("confined", Stage::Confined), ("unconfined", Stage::Unconfined)];

impl EntryKey {
    /// Of the login token.
    pub fn of(login: &Login) -> Self {
        let is_overruled = |key: Key| key != key.pair().0 && login.settings.has(key.pair().0);
        let about = |topic| {
            (login.settings.iter())
                .filter(move |&(key, _)| {
                    key.topic() == topic && key != Key::AuthUrl && !is_overruled(key)
                })
                .flat_map(|(key, value)| [key.long(), value.text()])
        };
        let method = login.method();
        let kind = if login.auth_type.is_local_user { "user" } else { method };
        let supplied = login.supplied_token().map_or("", ExposeSecret::expose_secret);
        let extras = (login.settings.extras.iter())
            .filter(|(name, _)| extra_may_name_user(name))
            .flat_map(|(name, value)| [name.as_str(), value.text()]);
        let user = [login.endpoint.as_str(), kind, supplied]
            .into_iter()
            .chain(about(Topic::Identity))
            .chain(extras)
            .chain(login.command_variables.iter().map(String::as_str));
        let factors = login.needed_secrets.iter().map(|key| key.long());
        let variant = [method].into_iter().chain(factors);
        Self {
            account: hex_hash(user),
            variant: hex_hash(variant.chain(about(Topic::Scope))),
            stage: Stage::Login,
        }
    }

    /// Of a secret that outlasts tokens. A login with other endpoints or TLS settings looks for
    /// another key, and so never finds it.
    pub(super) fn of_kept(login: &Login, purpose: &[&str]) -> Self {
        let TlsOptions { ca_file, client_cert, client_key, insecure } = &login.tls;
        let path = |path: &Option<PathBuf>| path.clone().unwrap_or_default().display().to_string();
        let urls = login.other_destinations().flat_map(|(name, url)| [name, url.text().to_owned()]);
        let binding: Vec<String> = ([ca_file, client_cert, client_key].map(path).into_iter())
            .chain([insecure.to_string()])
            .chain(urls)
            .collect();
        let binding = binding.iter().map(String::as_str);
        Self { variant: hex_hash(purpose.iter().copied().chain(binding)), ..Self::of(login) }
    }

    pub fn at(&self, stage: Stage) -> Self {
        Self { stage, ..self.clone() }
    }

    pub fn is_of_same_login(&self, other: &Self) -> bool {
        (&self.account, &self.variant) == (&other.account, &other.variant)
    }

    pub(super) fn parse(text: &str) -> Option<Self> {
        let mut parts = text.splitn(3, '-');
        let mut hash = || parts.next().filter(|it| is_hash(it)).map(str::to_owned);
        let (account, variant) = (hash()?, hash()?);
        let stage = match parts.next() {
            None => Stage::Login,
            Some(hash) if is_hash(hash) => Stage::Cluster(hash.to_owned()),
            Some(word) => NAMED_STAGES.into_iter().find(|(name, _)| *name == word)?.1,
        };
        Some(Self { account, variant, stage })
    }
}

impl fmt::Display for EntryKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.account, self.variant)?;
        match (&self.stage, NAMED_STAGES.iter().find(|it| it.1 == self.stage)) {
            (Stage::Cluster(hash), _) => write!(f, "-{hash}"),
            (_, Some((name, _))) => write!(f, "-{name}"),
            _ => Ok(()),
        }
    }
}

/// For the note about `subject`.
pub fn file_name<'a>(subject: impl IntoIterator<Item = &'a str>, extension: &str) -> String {
    format!("{}.{extension}", hex_hash(subject))
}

pub(super) fn is_hash(text: &str) -> bool {
    text.len() == 2 * HASH_BYTES && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub(super) fn hex_hash<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    hex::encode(hash(parts))
}

/// Each part goes in with its length, so no two lists give the same input.
pub fn hash<'a>(parts: impl IntoIterator<Item = &'a str>) -> [u8; HASH_BYTES] {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_le_bytes());
        hasher.update(part);
    }
    let digest = hasher.finalize();
    std::array::from_fn(|index| digest[index])
}
