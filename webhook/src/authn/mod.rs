//! Tells which user a token belongs to. The one entry point is [`Authenticator::authenticate`].
//!
//! A token that names our issuer is for `cluster_token` alone. Any other with no cached verdict
//! must pass `screen` and `jws`, which need no network, before `keystone` is asked about it.

pub mod audit;
pub mod cluster_token;
mod jws;
pub mod keystone;
mod screen;

mod verdict;

use std::net::IpAddr;
use std::sync::Arc;

use secrecy::{ExposeSecret, SecretString};
use tokio::time::Instant;

use self::cluster_token::Verifier;
pub use self::jws::JwsKeys;
use self::keystone::{Key, Keystone, Lookup};
pub use self::screen::MAX_TOKEN_BYTES;
use self::screen::{Screened, ScreeningLog};
pub use self::verdict::Verdict;
use crate::identity::{Naming, Refusal};

/// Gives a verdict on any token.
pub struct Authenticator {
    /// How the accounts that it accepts are to be named.
    pub naming: Naming,
    keystone: Option<Arc<Keystone>>,
    jws_keys: Option<JwsKeys>,
    cluster_tokens: Option<Verifier>,
    screened: ScreeningLog,
}

impl Authenticator {
    /// It accepts Keystone's tokens only with a `keystone`, and an issuer's with `cluster_tokens`.
    pub fn new(
        keystone: Option<Keystone>,
        jws_keys: Option<JwsKeys>,
        cluster_tokens: Option<Verifier>,
        naming: Naming,
    ) -> Self {
        Self {
            naming,
            keystone: keystone.map(Arc::new),
            jws_keys,
            cluster_tokens,
            screened: ScreeningLog::default(),
        }
    }

    /// The verdict on `token`: the cached one if that is fresh at `now`, or else a new one.
    /// `peer` is the address of whoever holds the token, where that is who sent it.
    pub async fn authenticate(
        &self,
        token: SecretString,
        peer: Option<IpAddr>,
        now: Instant,
    ) -> Verdict {
        self.judge(token, peer, now).await.unwrap_or_else(|screened| {
            let issuer = self.cluster_tokens.as_ref().map_or("", |it| it.issuer.as_str());
            self.screened.record(screened, issuer, Instant::now());
            Verdict::Refused(Arc::new(Refusal::Invalid))
        })
    }

    /// Updates the metrics that are computed only when they are scraped.
    pub fn refresh_metrics(&self) {
        if let Some(keystone) = &self.keystone {
            keystone.refresh_metrics();
        }
    }

    // The large futures are boxed, so that a cached review does not pay for moving them.
    async fn judge(
        &self,
        token: SecretString,
        peer: Option<IpAddr>,
        now: Instant,
    ) -> Result<Verdict, Screened> {
        let text = token.expose_secret();
        if text.len() > MAX_TOKEN_BYTES {
            return Err(Screened::TooLong);
        }
        if let Some(verifier) = self.cluster_tokens.as_ref().filter(|it| it.is_named_by(text)) {
            return Box::pin(verifier.verify(text)).await;
        }
        let keystone = self.keystone.as_ref().ok_or(Screened::NoKeystone)?;
        let key = Key::of(text);
        let known = match keystone.look_up(&key, now) {
            Lookup::Fresh(verdict) => return Ok(verdict),
            Lookup::Stale(known) => Some(known),
            Lookup::Unknown => Box::pin(self.screen(text)).await.map(|()| None)?,
        };
        Ok(Box::pin(keystone.ask(key, token, known.as_deref(), peer)).await)
    }

    async fn screen(&self, token: &str) -> Result<(), Screened> {
        screen::check(token)?;
        match &self.jws_keys {
            Some(keys) => keys.verify(token).await,
            None => Ok(()),
        }
    }
}
