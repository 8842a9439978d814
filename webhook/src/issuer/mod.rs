//! The issuer: trades a Keystone token for a short JWT that is good at one cluster.
//!
//! [`Request::parse`] reads an exchange, and [`Issuer::exchange`] answers it with [`Claims`]
//! that are signed by one of the `keys`, which come from the `key_folder`.

mod cluster_config;
mod key_folder;
mod keys;
mod request;
mod rule;

use std::borrow::Cow;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use arc_swap::ArcSwap;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chrono::{DateTime, Utc};
use keystone_shared::Endpoint;
use keystone_shared::cluster_token::{GRANT_TYPE, IssuerUrl};
use serde::Serialize;
use serde_json::json;
use tokio::time::Instant;

pub use self::cluster_config::ClusterConfig;
pub use self::key_folder::KeyFolder;
pub use self::keys::KeyAlgorithm;
use self::keys::SigningKeys;
pub use self::request::{Denial, Request};
pub use self::rule::{Rule, User};
use crate::authn::audit::{self, Outcome};
use crate::authn::cluster_token::ALGORITHMS;
use crate::authn::{Authenticator, Verdict};
use crate::clock::Agreement;
use crate::identity::{Account, Live, Naming};
use crate::logging::AUDIT;
use crate::metrics::{Part, metrics};

/// A printed cluster config refuses a token that lives longer.
pub const MAX_TOKEN_TTL: Duration = Duration::from_secs(60 * 60);

pub struct Issuer {
    pub url: IssuerUrl,
    /// The plugin sends a token only if its login's auth URL is one of these.
    auth_urls: Vec<Endpoint>,
    ttl: Duration,
    keys: Arc<ArcSwap<SigningKeys>>,
    clock: Agreement,
    pub authenticator: Arc<Authenticator>,
}

impl Issuer {
    /// A token lives for at most `ttl`.
    pub fn new(
        url: IssuerUrl,
        auth_urls: Vec<Endpoint>,
        ttl: Duration,
        keys: Arc<ArcSwap<SigningKeys>>,
        authenticator: Authenticator,
    ) -> Self {
        metrics().export(Part::Issuer);
        Self {
            url,
            auth_urls,
            ttl,
            keys,
            clock: Agreement::default(),
            authenticator: Arc::new(authenticator),
        }
    }

    /// The JSON of OpenID Connect's discovery document.
    pub fn discovery(&self) -> String {
        json!({
            "issuer": self.url.as_str(),
            "jwks_uri": self.url.keys().as_str(),
            "token_endpoint": self.url.token().as_str(),
            "token_endpoint_auth_methods_supported": ["none"],
            "grant_types_supported": [GRANT_TYPE],
            "response_types_supported": ["id_token"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ALGORITHMS,
            "keystone_auth_urls": Vec::from_iter(self.auth_urls.iter().map(Endpoint::as_str)),
        })
        .to_string()
    }

    /// The JSON of the public keys.
    pub fn keys(&self) -> String {
        json!(self.keys.load().published(Utc::now(), self.ttl)).to_string()
    }

    /// The JSON of the reply.
    pub async fn exchange(&self, request: Request, peer: Option<IpAddr>) -> Result<String, Denial> {
        let started = Instant::now();
        let reply =
            match self.authenticator.authenticate(request.subject_token, peer, started).await {
                Verdict::Accepted(account) => self.issue(&account, &request.audience),
                Verdict::Refused(refusal) => Err(Denial::of_refusal(refusal)),
                Verdict::Undecided(_) => Err(Denial::Unavailable),
            };
        let outcome = match &reply {
            Ok(_) => "issued",
            Err(denial) if denial.is_temporary() => "error",
            Err(_) => "refused",
        };
        metrics().exchanges.with([outcome]).inc();
        metrics().exchange_duration_seconds.observe(started.elapsed().as_secs_f64());
        reply
    }

    fn issue(&self, account: &Account, audience: &str) -> Result<String, Denial> {
        let (now, keys) = (Utc::now(), self.keys.load());
        if self.clock.is_fast(account.skew, account.validated_at, (Instant::now().into_std(), now))
        {
            let denial = Denial::Clock(account.skew);
            audit::record(Some(account), Outcome::Error("clock", &denial));
            return Err(denial);
        }
        let naming = &self.authenticator.naming;
        let claims = Claims::new(&self.url, audience, account, naming, now, self.ttl)?;
        let key = keys.signer(now).ok_or(Denial::NoKey)?;
        let kid = keys::id_at(key, now, self.ttl);
        let token = key.sign(kid, &claims).map_err(|error| {
            tracing::error!(%error, key_id = key.id, "cannot sign a token");
            Denial::Unavailable
        })?;
        tracing::info!(
            target: AUDIT,
            outcome = "issued",
            audience,
            jti = claims.jti,
            key_id = key.id,
            username = &*claims.username,
            user_id = account.user_id,
            project_id = &*account.project_id,
            audit_id = account.audit_id,
            application_credential_id = account.application_credential_id,
            trust_id = account.trust_id,
            trustor_id = account.trustor_id,
            "exchange"
        );
        let reply = json!({
            "access_token": token,
            "issued_token_type": request::ISSUED_TOKEN_TYPE,
            "token_type": "Bearer",
            "expires_in": claims.seconds_left(now),
        });
        Ok(reply.to_string())
    }
}

/// What a cluster token says.
#[derive(Serialize)]
struct Claims<'a> {
    iss: &'a str,
    aud: &'a str,
    iat: i64,
    exp: i64,
    jti: String,
    username: Cow<'a, str>,
    groups: Vec<Cow<'a, str>>,
    #[serde(flatten)]
    account: &'a Account,
}

impl<'a> Claims<'a> {
    /// They end after `ttl`, or with the Keystone token if that ends first.
    fn new(
        issuer: &'a IssuerUrl,
        audience: &'a str,
        account: &'a Account,
        naming: &Naming,
        now: DateTime<Utc>,
        ttl: Duration,
    ) -> Result<Self, Denial> {
        let user = naming.user_info(account, Live::default());
        let mut id = [0; 16];
        aws_lc_rs::rand::fill(&mut id).map_err(|_| Denial::Unavailable)?;
        let claims = Self {
            iss: issuer.as_str(),
            aud: audience,
            iat: now.timestamp(),
            exp: (now + ttl).min(account.expires_at).timestamp(),
            jti: URL_SAFE_NO_PAD.encode(id),
            username: user.username,
            groups: user.groups,
            account,
        };
        (claims.seconds_left(now) > 0).then_some(claims).ok_or(Denial::DeadToken)
    }

    /// Rounded down, so that no client counts on a token that has ended.
    fn seconds_left(&self, now: DateTime<Utc>) -> i64 {
        (self.exp * 1000 - now.timestamp_millis()) / 1000
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn never_outlive_the_keystone_token_or_the_ttl(
            now_ms in 1_800_000_000_000..1_800_000_009_000i64, left_ms in -2000..20_000i64, ttl in 5..15u64,
        ) {
            let now = DateTime::from_timestamp_millis(now_ms).unwrap();
            let (end, mut account) = (now + TimeDelta::milliseconds(left_ms), Account::example(&[]));
            account.expires_at = end;

            match Claims::new(&"https://i.test".parse().unwrap(), "a", &account, &Naming::default(), now, Duration::from_secs(ttl)) {
                Ok(claims) => {
                    prop_assert!(claims.exp * 1000 <= end.timestamp_millis());
                    prop_assert!(claims.exp - claims.iat <= ttl as i64);
                    prop_assert!(now_ms + claims.seconds_left(now) * 1000 <= claims.exp * 1000);
                    prop_assert!(claims.seconds_left(now) >= (left_ms / 1000).min(ttl as i64) - 1);
                }
                Err(denial) => prop_assert!(denial == Denial::DeadToken && left_ms < 2000),
            }
        }
    }
}
