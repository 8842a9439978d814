//! The way to Keystone. Building it costs milliseconds, so a cache hit never does.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::time::Duration;

use keystone_shared::{
    Client, Credential, Endpoint, Error as ApiError, Scope, TlsOptions, Token, Transport,
    TransportOptions, Variables,
};
use reqwest::{Method, StatusCode};
use secrecy::SecretString;
use tokio::runtime::{Builder, Runtime};
use url::{Position, Url};

use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::terminal::debug;

pub struct Keystone {
    pub client: Client,
    is_reached: Cell<bool>,
    /// Dropping a runtime would wait for a name lookup that has already timed out.
    runtime: ManuallyDrop<Runtime>,
}

impl Keystone {
    pub fn new(
        endpoint: &Endpoint,
        tls: &TlsOptions,
        timeout: Duration,
        environment: &Environment,
    ) -> Result<Self> {
        // uWSGI closes each connection without saying so, and a login is never sent twice.
        let transport = Transport::unpooled(&TransportOptions {
            tls: tls.clone(),
            variables: Variables::among(environment.variables()),
            timeout,
            user_agent: concat!("kubectl-keystone/", env!("CARGO_PKG_VERSION")).to_owned(),
        })?;
        let runtime = Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(|cause| Error::failed(format!("cannot set up networking: {cause}")))?;
        Ok(Self {
            client: Client::new(endpoint.clone(), transport.with_observer(log_request)),
            is_reached: Cell::new(false),
            runtime: ManuallyDrop::new(runtime),
        })
    }

    /// Waits for calls of [`client`](Self::client).
    pub fn run<T>(&self, calls: impl Future<Output = T>) -> T {
        self.runtime.block_on(calls)
    }

    /// The same, or nothing if they take longer than `limit`.
    pub fn run_within<T>(&self, limit: Duration, calls: impl Future<Output = T>) -> Option<T> {
        self.run(async { tokio::time::timeout(limit, calls).await.ok() })
    }

    /// The same for one call to `host`, whose time-out is `limit` if that is shorter.
    pub fn run_briefly<T>(
        &self,
        limit: Duration,
        host: &str,
        call: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        self.run_within(limit, call)
            .unwrap_or_else(|| Err(ApiError::Timeout { host: host.to_owned(), after: limit }))
    }

    /// Fails if a secret could not get there, so that nobody is asked for one in vain. Any reply
    /// will do, since a front may hide the version document.
    pub fn ensure_reachable(&self) -> Result<()> {
        if self.is_reached.get() {
            return Ok(());
        }
        match self.run(self.client.version()) {
            Ok(_)
            | Err(
                ApiError::Refused { .. }
                | ApiError::NotKeystone { .. }
                | ApiError::Redirected { .. },
            ) => {
                self.is_reached.set(true);
                Ok(())
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn validate(&self, token: &SecretString) -> Result<Token, ApiError> {
        self.run(self.client.validate(token))
    }

    /// Trades a token for one with this scope, which ends at the same time.
    pub fn rescope(&self, token: &SecretString, scope: Option<&Scope>) -> Result<Token, ApiError> {
        self.run(self.client.login(&[Credential::Token(token.clone())], scope, None))
    }
}

/// Without the URL's user and query, which may hold a secret.
fn log_request(method: &Method, url: &Url, ending: Result<StatusCode, &ApiError>, took: Duration) {
    let (scheme, place) = (url.scheme(), &url[Position::BeforeHost..Position::AfterPath]);
    let ending = ending.map_or_else(ToString::to_string, |status| status.to_string());
    let milliseconds = took.as_millis();
    debug::step(format_args!("{method} {scheme}://{place}: {ending}, after {milliseconds} ms"));
}
