//! The named entries of a kubeconfig: clusters, contexts and users.

use std::path::{Path, PathBuf};

use super::Node;

/// One of the three lists of named entries.
#[derive(Clone, Copy, Debug)]
pub enum Section {
    Cluster,
    Context,
    User,
}

impl Section {
    /// The key of the list, and the key of an entry's body.
    pub(super) fn keys(self) -> (&'static str, &'static str) {
        match self {
            Self::Cluster => ("clusters", "cluster"),
            Self::Context => ("contexts", "context"),
            Self::User => ("users", "user"),
        }
    }
}

/// A cluster, context or user, and the file that defines it.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub file: &'a Path,
    pub(super) body: Option<&'a Node>,
}

impl<'a> Entry<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.body?.given(key)
    }

    pub fn field(&self, key: &str) -> Option<&'a str> {
        self.body?.field(key)
    }

    /// A user's credential other than an exec stanza, by its key.
    pub fn other_credential(&self) -> Option<&'static str> {
        const KEYS: [&str; 9] = [
            "token",
            "tokenFile",
            "client-certificate",
            "client-certificate-data",
            "client-key",
            "client-key-data",
            "username",
            "password",
            "auth-provider",
        ];
        KEYS.into_iter()
            .find(|key| self.get(key).is_some_and(|value| value.text() != Some("")))
    }

    /// Whether a cluster has `insecure-skip-tls-verify`.
    pub fn is_unverified(&self) -> bool {
        let is_off =
            |text: &str| ["false", "no", "off", "n"].contains(&&*text.to_ascii_lowercase());
        !self.field("insecure-skip-tls-verify").is_none_or(is_off)
    }

    /// kubectl takes a relative path as relative to the file that holds it.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path)
    }
}
