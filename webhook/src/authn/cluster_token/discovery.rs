//! Fetches an issuer's public keys, by way of its discovery document.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::JwkSet;
use keystone_shared::cluster_token::IssuerUrl;
use keystone_shared::{Error, TlsOptions, Transport, TransportOptions, Variables};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use url::Url;

/// For each of the two requests.
const TIMEOUT: Duration = Duration::from_secs(4);

/// By [`thumbprint`].
pub type KeySet = BTreeMap<String, DecodingKey>;

/// The part of a key id that names the key. The rest changes only to make an API server fetch the
/// keys, and must not cost us a key that we know while the issuer is out of reach.
pub fn thumbprint(id: &str) -> &str {
    id.split_once('.').map_or(id, |(thumbprint, _)| thumbprint)
}

#[derive(Debug, thiserror::Error)]
pub enum DiscoveryError {
    #[error(transparent)]
    Connection(#[from] Error),
    #[error("{url} does not answer like an issuer (HTTP {status})")]
    NotAnIssuer { url: Url, status: StatusCode },
    #[error("the issuer calls itself {0:.200}")]
    OtherName(String),
    #[error("the issuer's jwks_uri is not an https:// URL")]
    KeysNotHttps,
}

impl DiscoveryError {
    /// What the operator can do about it.
    pub fn hint(&self) -> String {
        let Self::Connection(cause) = self else {
            return "give the --issuer-url that the issuer itself is started with".into();
        };
        let own = match cause {
            Error::UnknownCa { .. } => "pass the CA that signed it as --issuer-ca-file",
            _ => "check --issuer-url, and the DNS, firewall and HTTPS_PROXY on the way to it",
        };
        cause.remedy().unwrap_or_else(|| own.into())
    }
}

/// The way to one issuer.
#[derive(Clone)]
pub struct Discovery {
    pub issuer: IssuerUrl,
    transport: Transport,
}

impl Discovery {
    /// Sends no request. `ca_file` is trusted in place of the system's CAs.
    pub fn new(
        issuer: IssuerUrl,
        ca_file: Option<PathBuf>,
        variables: Variables,
    ) -> Result<Self, Error> {
        let transport = Transport::unpooled(&TransportOptions {
            tls: TlsOptions {
                ca_file,
                ..TlsOptions::default()
            },
            variables,
            timeout: TIMEOUT,
            user_agent: crate::USER_AGENT.into(),
        })?;
        Ok(Self { issuer, transport })
    }

    /// There are none if the issuer has withdrawn them all.
    pub async fn keys(self) -> Result<KeySet, DiscoveryError> {
        #[derive(Deserialize)]
        struct Document {
            issuer: String,
            jwks_uri: String,
        }
        let document: Document = self.get(self.issuer.discovery()).await?;
        if document.issuer != self.issuer.as_str() {
            return Err(DiscoveryError::OtherName(document.issuer));
        }
        let url = Url::parse(&document.jwks_uri)
            .ok()
            .filter(|url| url.scheme() == "https");
        Ok(usable(
            &self.get(url.ok_or(DiscoveryError::KeysNotHttps)?).await?,
        ))
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<T, DiscoveryError> {
        let reply = self
            .transport
            .send(self.transport.request(Method::GET, url))
            .await?;
        let value = serde_json::from_slice(&reply.body)
            .ok()
            .filter(|_| reply.status.is_success());
        value.ok_or(DiscoveryError::NotAnIssuer {
            url: reply.url,
            status: reply.status,
        })
    }
}

fn usable(published: &JwkSet) -> KeySet {
    let keys = published.keys.iter();
    keys.filter_map(|key| {
        let id = thumbprint(key.common.key_id.as_ref()?);
        Some((id.to_owned(), DecodingKey::from_jwk(key).ok()?))
    })
    .collect()
}
