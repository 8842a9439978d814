//! Keeps an issuer's keys current. The last good ones work through its outage.

use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use futures_util::future::BoxFuture;
use jsonwebtoken::DecodingKey;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep};

use super::discovery::{DiscoveryError, KeySet, thumbprint};
use crate::authn::verdict::Undecided;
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
        let is_due = history
            .last_for_unknown_id
            .is_none_or(|last| last.elapsed() >= UNKNOWN_ID_PERIOD);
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
        metrics()
            .issuer_key_fetches
            .with([if fetched.is_ok() { "ok" } else { "error" }])
            .inc();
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
