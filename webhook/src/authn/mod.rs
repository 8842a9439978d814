//! Whose is this token? The one entry point is [`Authenticator::authenticate`].
//!
//! A token passes the `cache`, then the `screen` and `jws` checks that need no Keystone. What is
//! left joins a validation in `flights`, which the `breaker` and the `gate` let through to the
//! `validator`. That applies `admission` and `names`, and gives the [`Account`] that is cached.

mod account;
mod admission;
mod audit;
mod breaker;
mod cache;
mod flights;
mod gate;
mod identity;
mod jws;
pub mod names;
mod refusal;
mod screen;
mod validator;

use std::sync::Arc;
use std::time::{Duration, Instant};

use prometheus_client::registry::Registry;
use secrecy::{ExposeSecret, SecretString};

pub use self::account::Account;
use self::breaker::{Breaker, Passage};
use self::cache::{Cache, Key, Lookup};
use self::flights::Flights;
use self::gate::{Gate, Standing};
pub use self::identity::Identity;
use self::jws::JwsKeys;
use self::refusal::Screened;
use self::validator::{Outcome, Validator};
use crate::args::{IdentityArgs, KeystoneArgs};
use crate::metrics::Counters;

#[derive(Clone)]
pub enum Verdict {
    Accepted(Arc<Account>),
    /// The log has the reason.
    Refused,
    /// The token may be good, and this is why we cannot tell.
    Undecided(Arc<str>),
}

/// Why a validation was not sent to Keystone.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
enum Shed {
    #[error("too many tokens are waiting for Keystone")]
    QueueFull,
    #[error("the token waited too long for its turn at Keystone")]
    QueueTimeout,
    #[error("Keystone has stopped answering")]
    KeystoneSilent,
}

pub struct Authenticator(Arc<Parts>);

struct Parts {
    cache: Cache,
    jws_keys: Option<JwsKeys>,
    flights: Flights<Key, Verdict>,
    breaker: Breaker,
    gate: Gate,
    validator: Validator,
    timeout: Duration,
    screened: Counters<1>,
    shed: Counters<1>,
}

impl Authenticator {
    pub fn new(
        keystone: &KeystoneArgs,
        identity: &IdentityArgs,
        registry: &mut Registry,
    ) -> anyhow::Result<Self> {
        let screened_help = "Tokens refused without asking Keystone";
        let shed_help = "Validations that failed without reaching Keystone, to spare it";
        Ok(Self(Arc::new(Parts {
            validator: Validator::new(keystone, identity, registry)?,
            cache: Cache::new(
                keystone.cache_ttl,
                u64::from(keystone.cache_mib) << 20,
                registry,
            ),
            jws_keys: keystone
                .jws_public_keys
                .clone()
                .map(JwsKeys::load)
                .transpose()?,
            flights: Flights::default(),
            breaker: Breaker::new(registry),
            gate: Gate::new(keystone.keystone_concurrency.into(), registry),
            timeout: keystone.keystone_timeout,
            screened: Counters::new(registry, "screened_tokens", screened_help, ["reason"]),
            shed: Counters::new(registry, "shed_validations", shed_help, ["reason"]),
        })))
    }

    pub async fn authenticate(&self, token: &SecretString) -> Verdict {
        let text = token.expose_secret();
        if text.len() > screen::LONGEST_TOKEN {
            return self.0.screen_out(Screened::TooLong);
        }
        let key = Key::of(text);
        let lookup = self.0.cache.look_up(&key).await;
        self.0.cache.count(&lookup);
        // Boxed, so that a cached review does not pay for moving these large futures.
        let standing = match lookup {
            Lookup::Fresh(verdict) => return verdict,
            Lookup::Stale => Standing::Known,
            Lookup::Unknown => match Box::pin(self.0.screen(text)).await {
                Ok(()) => Standing::Unknown,
                Err(screened) => return self.0.screen_out(screened),
            },
        };
        Box::pin(self.ask_keystone(key, token, standing)).await
    }

    pub async fn refresh_metrics(&self) {
        self.0.cache.refresh_metrics().await;
    }

    async fn ask_keystone(&self, key: Key, token: &SecretString, standing: Standing) -> Verdict {
        let passage = self.0.breaker.passage(Instant::now());
        if passage == Passage::Barred {
            return self.0.shed(Shed::KeystoneSilent);
        }
        let validation = || Arc::clone(&self.0).validate(key, token.clone(), standing, passage);
        let verdict = if passage == Passage::Probe {
            // A probe joins no flight, since that one may be what hangs.
            match tokio::time::timeout(breaker::PROBE_PERIOD, tokio::spawn(validation())).await {
                Ok(finished) => finished.ok(),
                Err(_) => return Verdict::Undecided(Shed::KeystoneSilent.to_string().into()),
            }
        } else {
            self.0.flights.join(key, validation).await
        };
        verdict.unwrap_or_else(|| Verdict::Undecided("the validation was cut short".into()))
    }
}

impl Parts {
    async fn screen(&self, token: &str) -> Result<(), Screened> {
        screen::check(token)?;
        match &self.jws_keys {
            Some(keys) => keys.verify(token).await,
            None => Ok(()),
        }
    }

    async fn validate(
        self: Arc<Self>,
        key: Key,
        token: SecretString,
        standing: Standing,
        passage: Passage,
    ) -> Verdict {
        let deadline = Instant::now() + self.timeout;
        // The token's last flight may have landed since the caller looked.
        if let Lookup::Fresh(verdict) = self.cache.look_up(&key).await {
            return verdict;
        }
        // Keystone keeps half of the time, so that a long queue never passes for its silence.
        let _turn = match self.gate.enter(standing, self.timeout / 2).await {
            Ok(turn) => turn,
            Err(shed) => return self.shed(shed),
        };
        if passage != Passage::Probe && self.breaker.is_open() {
            return self.shed(Shed::KeystoneSilent);
        }
        let asked = Instant::now();
        let outcome = self.validator.validate(&token, deadline).await;
        self.breaker.record(outcome.is_timeout(), Instant::now());
        match outcome {
            Outcome::Accepted { account, life } => {
                self.cache
                    .accept(key, Arc::clone(&account), asked, life)
                    .await;
                Verdict::Accepted(account)
            }
            Outcome::Refused(_) => {
                self.cache.refuse(key).await;
                Verdict::Refused
            }
            Outcome::Failed(failure) => Verdict::Undecided(failure.to_string().into()),
        }
    }

    fn screen_out(&self, screened: Screened) -> Verdict {
        self.screened.with([screened.label()]).inc();
        tracing::debug!(
            reason = screened.label(),
            detail = screened.to_string(),
            "token screened out"
        );
        Verdict::Refused
    }

    fn shed(&self, shed: Shed) -> Verdict {
        let reason = match shed {
            Shed::QueueFull => "queue_full",
            Shed::QueueTimeout => "queue_timeout",
            Shed::KeystoneSilent => "keystone_silent",
        };
        self.shed.with([reason]).inc();
        tracing::debug!(reason, "validation shed");
        Verdict::Undecided(shed.to_string().into())
    }
}
