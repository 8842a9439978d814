//! A Keystone on tokio's paused clock, and the webhook's side of it.
//!
//! The token `DOMAIN-USER-N` is one of that user's. Any other is junk.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use chrono::{DateTime, TimeDelta};
use futures_util::FutureExt;
use futures_util::future::join_all;
use keystone_shared::{Error, Groups, Token};
use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::authn::keystone::api::{Api, Connection, Reply};
use crate::authn::keystone::{Config, Keystone};
use crate::authn::{Authenticator, Verdict};
use crate::identity::{Admission, Naming};
use crate::metrics::metrics;

pub const SECOND: Duration = Duration::from_secs(1);
pub const DEFAULTS: Config = Config {
    timeout: Duration::from_secs(8),
    concurrency: None,
    cache_ttl: Duration::from_secs(30),
    cache_bytes: 32 << 20,
    outage_grace: Duration::ZERO,
    lists_groups: true,
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Hang,
    Status(u16),
    Unreachable,
    Slow(Duration),
}

/// One request, as a rule for faults sees it.
pub struct Asked<'a> {
    pub token: &'a str,
    pub is_for_groups: bool,
    pub is_pooled: bool,
    /// At random, from 0 to 5.
    pub die: u8,
}

type Rule = Box<dyn Fn(&Asked) -> Option<Fault> + Send>;

pub struct State {
    rule: Rule,
    random: TestRng,
    pub requests: usize,
    pub in_flight: usize,
    pub most_in_flight: usize,
    /// The answers name this version of the roles and groups, in the names of both.
    pub version: u32,
    /// By token. Others last an hour.
    pub expiries: HashMap<String, Instant>,
    /// By token: when the last refusal reached the webhook, if no later request was accepted.
    pub refusals: HashMap<String, Instant>,
}

#[derive(Clone)]
pub struct Cloud {
    state: Arc<Mutex<State>>,
    start: Instant,
}

impl Cloud {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn set_faults(&self, rule: impl Fn(&Asked) -> Option<Fault> + Send + 'static) {
        self.state().rule = Box::new(rule);
    }

    pub fn expiry(&self, token: &str) -> Instant {
        let expiry = self.state().expiries.get(token).copied();
        expiry.unwrap_or(self.start + 3600 * SECOND)
    }

    /// Keystone looks at a request as it arrives, and takes 100 to 300 ms to answer.
    async fn answer(
        &self,
        token: &str,
        is_for_groups: bool,
        over: Connection,
    ) -> Result<u32, Error> {
        let (sent, is_live) =
            (Instant::now(), token.contains('-') && Instant::now() < self.expiry(token));
        let (fault, latency, version) = {
            let state = &mut *self.state();
            state.requests += 1;
            state.in_flight += 1;
            state.most_in_flight = state.most_in_flight.max(state.in_flight);
            let (is_pooled, die) = (over == Connection::Pooled, state.random.random_range(0..6));
            let fault = (state.rule)(&Asked { token, is_for_groups, is_pooled, die });
            (fault, Duration::from_millis(state.random.random_range(100..300)), state.version)
        };
        let _in_flight = InFlight(self);
        let host = "keystone.test".to_owned();
        match fault {
            Some(Fault::Hang) => std::future::pending().await,
            Some(Fault::Unreachable) => {
                return Err(Error::Unreachable { host, cause: "refused".into() });
            }
            Some(Fault::Slow(time)) => sleep(time).await,
            _ => sleep(latency).await,
        }
        let (refusals, message) = (&mut self.state().refusals, String::new());
        match fault {
            Some(Fault::Status(status @ (429 | 500..))) => Err(Error::Unavailable { host, status }),
            Some(Fault::Status(403)) => Err(Error::Refused { status: 403, message }),
            _ if is_live && !matches!(fault, Some(Fault::Status(_))) => {
                if refusals.get(token).is_some_and(|refused| *refused <= sent) {
                    refusals.remove(token);
                }
                Ok(version)
            }
            _ => {
                refusals.insert(token.to_owned(), Instant::now());
                Err(Error::Refused { status: 401, message })
            }
        }
    }
}

struct InFlight<'a>(&'a Cloud);

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.0.state().in_flight -= 1;
    }
}

pub fn user_of(token: &str) -> &str {
    token.rsplit_once('-').unwrap().0
}

impl Api for Cloud {
    fn host(&self) -> &str {
        "keystone.test"
    }

    fn validate<'a>(&'a self, id: &'a SecretString, over: Connection) -> Reply<'a, Token> {
        let answer = async move {
            let token = id.expose_secret();
            let left = self.expiry(token).saturating_duration_since(Instant::now());
            let version = self.answer(token, false, over).await?;
            let domain = json!({ "id": token.split('-').next(), "name": "Domain" });
            let info = json!({
                "user": { "id": user_of(token), "name": user_of(token), "domain": domain },
                "project": { "id": token, "name": "demo", "domain": domain },
                "roles": [{ "name": version.to_string() }],
                "expires_at": DateTime::UNIX_EPOCH + TimeDelta::from_std(left).unwrap(),
            });
            let info = serde_json::from_value(info).unwrap();
            Ok(Token { id: id.clone(), info, server_time: Some(DateTime::UNIX_EPOCH) })
        };
        answer.boxed()
    }

    fn groups<'a>(
        &'a self,
        token: &'a SecretString,
        user_id: &'a str,
        over: Connection,
    ) -> Reply<'a, Groups> {
        let answer = async move {
            let version = self.answer(token.expose_secret(), true, over).await?;
            let group =
                json!({ "id": "g", "name": format!("{user_id} {version}"), "domain_id": "d" });
            Ok(serde_json::from_value(json!({ "groups": [group] })).unwrap())
        };
        answer.boxed()
    }
}

pub struct World {
    pub cloud: Cloud,
    authenticator: Arc<Authenticator>,
}

impl World {
    pub fn new(config: Config) -> Self {
        let state = State {
            rule: Box::new(|_| None),
            random: TestRng::deterministic_rng(RngAlgorithm::XorShift),
            requests: 0,
            in_flight: 0,
            most_in_flight: 0,
            version: 0,
            expiries: HashMap::new(),
            refusals: HashMap::new(),
        };
        let cloud = Cloud { state: Arc::new(Mutex::new(state)), start: Instant::now() };
        crate::metrics::reset();
        let keystone = Keystone::new(&config, cloud.clone(), Admission::default());
        let authenticator =
            Arc::new(Authenticator::new(Some(keystone), None, None, Naming::default()));
        Self { cloud, authenticator }
    }

    /// It starts with these tokens accepted, and their verdicts aged.
    pub async fn knowing(config: Config, tokens: &[String]) -> Self {
        let world = Self::new(config);
        assert_eq!(world.failures(tokens, 50).await, 0);
        sleep(31 * SECOND).await;
        let mut state = world.cloud.state();
        (state.requests, state.most_in_flight) = (0, 0);
        drop(state);
        world
    }

    pub fn review(&self, token: &str) -> impl Future<Output = Verdict> + use<> {
        self.review_from(None, token)
    }

    pub fn review_from(
        &self,
        peer: Option<IpAddr>,
        token: &str,
    ) -> impl Future<Output = Verdict> + use<> {
        let (authenticator, token) = (Arc::clone(&self.authenticator), SecretString::from(token));
        async move { authenticator.authenticate(token, peer, Instant::now()).await }
    }

    /// `accepted`, `refused`, or the error.
    pub async fn outcome(&self, token: &str) -> String {
        match self.review(token).await {
            Verdict::Accepted(_) => "accepted".into(),
            Verdict::Refused(_) => "refused".into(),
            Verdict::Undecided(why) => why.to_string(),
        }
    }

    /// Reviews each token once, at this many a second, and counts those that are not accepted.
    pub async fn failures(&self, tokens: &[String], rate: u32) -> usize {
        let waits = self.waits(|_| None, tokens, rate).await;
        waits.iter().filter(|wait| wait.is_none()).count()
    }

    /// Likewise, each from the peer for its number. It gives the wait of each that is accepted.
    pub async fn waits(
        &self,
        peer: impl Fn(u32) -> Option<IpAddr>,
        tokens: &[String],
        rate: u32,
    ) -> Vec<Option<Duration>> {
        let reviews = tokens.iter().zip(0..).map(|(token, number)| {
            let review = self.review_from(peer(number), token);
            tokio::spawn(async move {
                sleep(SECOND * number / rate).await;
                let started = Instant::now();
                matches!(review.await, Verdict::Accepted(_)).then(|| started.elapsed())
            })
        });
        join_all(reviews).await.into_iter().map(Result::unwrap).collect()
    }

    pub fn requests(&self) -> usize {
        self.cloud.state().requests
    }

    pub fn metric(&self, series: &str) -> usize {
        let text = metrics().text().unwrap();
        let value = text.lines().find_map(|line| {
            line.strip_prefix("keystone_webhook_")?.strip_prefix(series)?.strip_prefix(' ')
        });
        value.unwrap().parse().unwrap()
    }
}

pub fn junk(count: usize) -> Vec<String> {
    (0..count).map(|number| format!("junk{number}")).collect()
}

/// A token for each of this many users.
pub fn tokens(domain: &str, users: usize) -> Vec<String> {
    (0..users).map(|user| format!("{domain}-{user}-0")).collect()
}
