//! Keystone as the validator sees it: two requests, each with no deadline or retry of its own.

use std::path::PathBuf;
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use keystone_shared::{
    Client, Endpoint, Error, Groups, MAX_USUAL_TOKEN_BYTES, TlsOptions, Token, Transport,
    TransportOptions, Variables,
};
use secrecy::{ExposeSecret, SecretString};
use tokio::time::Instant;

pub type Reply<'a, T> = BoxFuture<'a, Result<T, Error>>;

/// A pooled connection stays with its node, so a request that is repeated takes a new one.
#[derive(Clone, Copy, PartialEq)]
pub enum Connection {
    Pooled,
    New,
}

/// An answer, and when the request for it was sent.
#[derive(Clone)]
pub struct Dated<T> {
    pub value: T,
    pub asked: Instant,
}

/// The unit tests put a Keystone on a paused clock behind this.
pub trait Api: Send + Sync {
    fn host(&self) -> &str;

    fn validate<'a>(&'a self, token: &'a SecretString, over: Connection) -> Reply<'a, Token>;

    fn groups<'a>(
        &'a self,
        token: &'a SecretString,
        user_id: &'a str,
        over: Connection,
    ) -> Reply<'a, Groups>;
}

/// How to reach Keystone.
pub struct ClientConfig {
    pub endpoint: Endpoint,
    /// Trusted in place of the system's CAs.
    pub ca_file: Option<PathBuf>,
    pub variables: Variables,
    pub timeout: Duration,
    /// Put before our own name in the `User-Agent` header.
    pub user_agents: Vec<String>,
}

/// The real Keystone.
pub struct Http {
    pooled: Client,
    /// A connection keeps the buffers that its longest request needed.
    for_long_tokens: Client,
    pub unpooled: Client,
}

impl Http {
    /// Sends no request. It fails if the CA file cannot be used.
    pub fn new(config: ClientConfig) -> Result<Self, Error> {
        let ClientConfig { endpoint, ca_file, variables, timeout, mut user_agents } = config;
        if !endpoint.is_https() {
            tracing::warn!(%endpoint, "tokens go to Keystone unencrypted");
        }
        user_agents.push(crate::USER_AGENT.into());
        let options = TransportOptions {
            tls: TlsOptions { ca_file, ..TlsOptions::default() },
            variables,
            timeout,
            user_agent: user_agents.join(" "),
        };
        Ok(Self {
            pooled: Client::new(endpoint.clone(), Transport::new(&options)?),
            for_long_tokens: Client::new(endpoint.clone(), Transport::new(&options)?),
            unpooled: Client::new(endpoint, Transport::unpooled(&options)?),
        })
    }

    fn client(&self, connection: Connection, token: &SecretString) -> &Client {
        let is_long = token.expose_secret().len() > MAX_USUAL_TOKEN_BYTES;
        match connection {
            Connection::Pooled if is_long => &self.for_long_tokens,
            Connection::Pooled => &self.pooled,
            Connection::New => &self.unpooled,
        }
    }
}

impl Api for Http {
    fn host(&self) -> &str {
        self.pooled.endpoint().host()
    }

    fn validate<'a>(&'a self, token: &'a SecretString, over: Connection) -> Reply<'a, Token> {
        self.client(over, token).validate(token).boxed()
    }

    fn groups<'a>(
        &'a self,
        token: &'a SecretString,
        user_id: &'a str,
        over: Connection,
    ) -> Reply<'a, Groups> {
        self.client(over, token).groups(token, user_id).boxed()
    }
}
