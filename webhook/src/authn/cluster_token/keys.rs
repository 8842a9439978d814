//! Keeps an issuer's public keys current, by way of its discovery document. The last good ones work
//! through its outage.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use chrono::Utc;
use futures_util::future::BoxFuture;
use jsonwebtoken::DecodingKey;
use jsonwebtoken::jwk::JwkSet;
use keystone_shared::cluster_token::IssuerUrl;
use keystone_shared::text::shell_word;
use keystone_shared::{Error, TlsOptions, Transport, TransportOptions, Variables};
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};
use url::Url;

use crate::authn::verdict::Undecided;
use crate::clock::Skew;
use crate::metrics::{Part, metrics};
use crate::readiness::Readiness;

const REFRESH_PERIOD: Duration = Duration::from_secs(60);
const RETRY_PERIOD: Duration = Duration::from_secs(2);
/// Anybody can make up a key id, so those cause one fetch in this time.
const UNKNOWN_ID_PERIOD: Duration = Duration::from_secs(10);

type Fetched = BoxFuture<'static, Result<KeySet, DiscoveryError>>;

pub struct IssuerKeys {
    source: Box<dyn Fn() -> Fetched + Send + Sync>,
    keys: ArcSwap<KeySet>,
    /// It is held during a fetch.
    history: Mutex<History>,
}

#[derive(Default)]
struct History {
    last_for_unknown_id: Option<Instant>,
    /// Why the last fetch failed.
    problem: Option<String>,
}

impl IssuerKeys {
    /// It has no keys until the first fetch from `source`.
    pub fn new(source: impl Fn() -> Fetched + Send + Sync + 'static) -> Arc<Self> {
        metrics().export(Part::ClusterTokens);
        Arc::new(Self {
            source: Box::new(source),
            keys: ArcSwap::default(),
            history: Mutex::default(),
        })
    }

    /// Fetches in the background from now on.
    pub fn follow(self: Arc<Self>, readiness: &Readiness) {
        const WAITING: &str = "the issuer's keys have not been fetched yet";
        let fetched = readiness.require(WAITING.into());
        tokio::spawn(async move {
            loop {
                let mut history = self.history.lock().await;
                self.fetch(&mut history).await;
                let pause = match &history.problem {
                    Some(problem) => {
                        fetched.explain(format!("{WAITING}: {problem}"));
                        RETRY_PERIOD
                    }
                    None => {
                        fetched.meet();
                        REFRESH_PERIOD
                    }
                };
                drop(history);
                sleep(pause).await;
            }
        });
    }

    /// `None` only if the issuer has just said that it has no such key: the API server caches a
    /// refusal, and a made-up id may have used up the fetch that a new key needs.
    pub(super) async fn find(&self, id: &str) -> Result<Option<DecodingKey>, Undecided> {
        let known = || self.keys.load().get(thumbprint(id)).cloned();
        if let Some(key) = known() {
            return Ok(Some(key));
        }
        let mut history = self.history.lock().await;
        let is_due =
            history.last_for_unknown_id.is_none_or(|last| last.elapsed() >= UNKNOWN_ID_PERIOD);
        if is_due && known().is_none() {
            history.last_for_unknown_id = Some(Instant::now());
            self.fetch(&mut history).await;
        }
        match known() {
            None if history.problem.is_some() => Err(Undecided::NoIssuerKeys),
            None if !is_due => Err(Undecided::KeyFetchSkipped),
            key => Ok(key),
        }
    }

    async fn fetch(&self, history: &mut History) {
        let fetched = (self.source)().await;
        metrics().issuer_key_fetches.with([if fetched.is_ok() { "ok" } else { "error" }]).inc();
        match fetched {
            Ok(keys) => {
                let had_failed = history.problem.take().is_some();
                if had_failed || keys.keys().ne(self.keys.load().keys()) {
                    let ids = Vec::from_iter(keys.keys().map(String::as_str)).join(",");
                    tracing::info!(ids, "fetched the issuer's keys");
                }
                self.keys.store(keys.into());
            }
            Err(error) => {
                let problem = error.to_string();
                if history.problem.as_ref() != Some(&problem) {
                    let hint = error.hint();
                    tracing::error!(problem, hint, "cannot fetch the issuer's keys; retrying");
                }
                history.problem = Some(problem);
            }
        }
    }
}

/// For each of the two requests.
const MAX_REQUEST_TIME: Duration = Duration::from_secs(4);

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
        if let Self::OtherName(name) = self
            && let Ok(url) = name.parse::<IssuerUrl>()
        {
            return format!(
                "if that is the issuer you mean, pass: --issuer-url {}",
                shell_word(url.as_str())
            );
        }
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
            tls: TlsOptions { ca_file, ..TlsOptions::default() },
            variables,
            timeout: MAX_REQUEST_TIME,
            user_agent: crate::USER_AGENT.into(),
        })?;
        Ok(Self { issuer, transport })
    }

    /// There are none if the issuer has withdrawn them all.
    pub async fn keys(self) -> Result<KeySet, DiscoveryError> {
        Ok(usable(&self.published().await?.0))
    }

    /// The keys as an API server sees them, and the skew from the issuer's clock.
    pub async fn published(&self) -> Result<(JwkSet, Skew), DiscoveryError> {
        #[derive(Deserialize)]
        struct Document {
            issuer: String,
            jwks_uri: String,
        }
        let (document, _): (Document, _) = self.get(self.issuer.discovery()).await?;
        if document.issuer != self.issuer.as_str() {
            return Err(DiscoveryError::OtherName(document.issuer));
        }
        let url = Url::parse(&document.jwks_uri).ok().filter(|url| url.scheme() == "https");
        self.get(url.ok_or(DiscoveryError::KeysNotHttps)?).await
    }

    async fn get<T: DeserializeOwned>(&self, url: Url) -> Result<(T, Skew), DiscoveryError> {
        let asked = Utc::now();
        let reply = self.transport.send(self.transport.request(Method::GET, url)).await?;
        let value = serde_json::from_slice(&reply.body).ok().filter(|_| reply.status.is_success());
        let value = value.map(|value| (value, Skew::of(reply.date(), asked, Utc::now())));
        value.ok_or(DiscoveryError::NotAnIssuer { url: reply.url, status: reply.status })
    }
}

pub fn usable(published: &JwkSet) -> KeySet {
    let keys = published.keys.iter();
    keys.filter_map(|key| {
        let id = thumbprint(key.common.key_id.as_ref()?);
        Some((id.to_owned(), DecodingKey::from_jwk(key).ok()?))
    })
    .collect()
}
