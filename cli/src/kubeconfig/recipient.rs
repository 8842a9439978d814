//! The cluster that a token is for, from its entry in a kubeconfig or in kubectl's request.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use keystone_shared::cluster_token;
use serde::Deserialize;
use serde_json::Value;

use super::authority;
use super::file::{Entry, spelling_of};
use crate::error::{Error, Result};

pub struct Recipient {
    /// In one spelling, if it is known.
    pub server: Option<String>,
    /// An error here stops only a cluster token, so that no odd entry can fail another login.
    pub audience: Result<String>,
}

impl Recipient {
    pub fn unknown(why: Error) -> Self {
        Self { server: None, audience: Err(why) }
    }

    /// One of which only the address is known.
    pub fn at(server: &str) -> Self {
        Self::new(Some(server), Err(Error::usage("the cluster's CA is not known")))
    }

    pub fn of_entry(cluster: Entry<'_>) -> Self {
        Self::new(cluster.field("server"), ClusterInfo::of(cluster))
    }

    pub fn of_request(cluster: &Value) -> Self {
        let info = ClusterInfo::deserialize(cluster);
        let info = info
            .map_err(|_| Error::usage("the client's description of the cluster cannot be read"));
        Self::new(cluster["server"].as_str(), info)
    }

    fn new(server: Option<&str>, info: Result<ClusterInfo>) -> Self {
        Self { server: server.and_then(spelling_of), audience: info.and_then(|it| it.audience()) }
    }
}

/// What a client verifies of a cluster. Python's client passes the entry as the file has it.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct ClusterInfo {
    server: String,
    tls_server_name: Option<String>,
    insecure_skip_tls_verify: Value,
    certificate_authority: Option<String>,
    certificate_authority_data: Option<String>,
}

impl ClusterInfo {
    /// As kubectl would pass it, with a CA file read in.
    fn of(cluster: Entry<'_>) -> Result<Self> {
        let field = |key| cluster.field(key).map(str::to_owned);
        Ok(Self {
            server: field("server").unwrap_or_default(),
            tls_server_name: field("tls-server-name"),
            insecure_skip_tls_verify: cluster.is_unverified().into(),
            certificate_authority: None,
            certificate_authority_data: authority::data_of(cluster)?,
        })
    }

    fn audience(&self) -> Result<String> {
        const EMBED: &str = "put the cluster's CA into the kubeconfig: kubectl keystone kubeconfig --context=NAME --server=URL --certificate-authority=FILE";
        let refused = |why: &dyn std::fmt::Display| {
            Error::usage(format!("no cluster token can be made for this cluster, since {why}"))
                .with_hint(EMBED)
        };
        let given = |text: &Option<String>| text.clone().filter(|text| !text.is_empty());
        if !matches!(self.insecure_skip_tls_verify, Value::Null | Value::Bool(false)) {
            return Err(refused(
                &"it has insecure-skip-tls-verify, and so any server could pass for it",
            ));
        }
        if given(&self.certificate_authority).is_some() {
            return Err(refused(
                &"this client names its CA by a path, and does not say what it trusts",
            ));
        }
        let decode = |data: String| STANDARD.decode(data.replace(['\r', '\n'], ""));
        let bundle = given(&self.certificate_authority_data).map(decode).transpose();
        let bundle =
            bundle.map_err(|_| refused(&"its certificate-authority-data is not base64"))?;
        cluster_token::audience(
            &self.server,
            given(&self.tls_server_name).as_deref(),
            bundle.as_deref(),
        )
        .map_err(|why| refused(&why))
    }
}
