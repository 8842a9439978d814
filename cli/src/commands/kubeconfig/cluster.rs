//! The cluster that `--server` and `--certificate-authority` describe.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use url::{Position, Url};

use crate::error::{Error, Result};
use crate::kubeconfig::{Entry, Node};

pub struct NewCluster {
    /// With its port.
    pub host: String,
    pub server: String,
    /// PEM in base64, as a kubeconfig holds it.
    authority: Option<String>,
}

impl NewCluster {
    pub fn new(server: &str, authority: Option<&Path>) -> Result<Self> {
        let is_plain = |url: &Url| url.scheme() == "https" && !url.authority().contains('@');
        let url = Url::parse(server).ok().filter(is_plain).ok_or_else(|| {
            Error::usage("--server must be an https:// URL, with no user or password in it")
                .with_hint("kubectl runs no plugin for an http:// server")
        })?;
        Ok(Self {
            host: url[Position::BeforeHost..Position::AfterPort].to_owned(),
            server: url.as_str().trim_end_matches('/').to_owned(),
            authority: authority.map(certificates_only).transpose()?,
        })
    }

    /// Whether [`write`](Self::write) would leave `cluster` as it is.
    pub fn is_met_by(&self, cluster: Entry<'_>) -> bool {
        cluster.field("server") == Some(&self.server)
            && self
                .authority
                .as_deref()
                .is_none_or(|data| cluster.field("certificate-authority-data") == Some(data))
    }

    pub fn write(&self, cluster: &mut Node) {
        if cluster.field("server").map(|old| old.trim_end_matches('/')) != Some(&self.server) {
            // They said how far to trust the old address.
            cluster.remove("insecure-skip-tls-verify");
            cluster.remove("tls-server-name");
        }
        cluster.set("server", self.server.as_str());
        if let Some(data) = &self.authority {
            cluster.set("certificate-authority-data", data.as_str());
            // kubectl refuses either beside the data.
            cluster.remove("certificate-authority");
            cluster.remove("insecure-skip-tls-verify");
        }
    }
}

fn certificates_only(path: &Path) -> Result<String> {
    Ok(STANDARD.encode(keystone_shared::read_certificates_as_pem(path)?))
}
