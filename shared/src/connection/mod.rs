//! The way to a server: HTTP with a time-out, a cap on the reply and no redirects.

mod pem;
mod proxy;
mod tls;
mod verifier;

use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::ffi::{OsStr, OsString};
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use reqwest::header::{CONTENT_LENGTH, DATE, HeaderMap};
use reqwest::{Method, RequestBuilder, StatusCode};
use url::Url;

pub use self::pem::{
    certificates_as_pem, read_certificates, read_certificates_as_pem, read_private_key,
};
use self::proxy::{Proxies, Proxy};
pub use self::tls::TlsOptions;
use crate::endpoint::host_and_port;
use crate::error::Error;

pub const MAX_REPLY_BYTES: usize = 4 << 20;

/// Shorter than Apache's default keep-alive of 5 s, so that no request meets a closing connection.
const MAX_IDLE_TIME: Duration = Duration::from_secs(4);
/// The clock arithmetic of a far longer time-out would overflow.
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone)]
pub struct TransportOptions {
    pub tls: TlsOptions,
    pub variables: Variables,
    /// For each request, from connecting to the reply's last byte.
    pub timeout: Duration,
    pub user_agent: String,
}

/// Clones share one pool of connections.
#[derive(Clone)]
pub struct Transport {
    http: reqwest::Client,
    proxies: Arc<Proxies>,
    timeout: Duration,
    observer: Option<Observer>,
}

/// Hears of each request: its method and URL, how it ended, and how long it took.
pub type Observer = fn(&Method, &Url, Result<StatusCode, &Error>, Duration);

/// A whole reply. It has no `Debug`, since headers and body hold tokens.
pub struct Reply {
    pub url: Url,
    /// The server, and any proxy, as messages name them.
    pub peer: String,
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok().filter(|value| !value.is_empty())
    }

    /// The error for HTTP 429 or 5xx.
    pub fn outage(&self) -> Option<Error> {
        (self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS)
            .then(|| Error::Unavailable { host: self.peer.clone(), status: self.status.as_u16() })
    }

    /// The server's clock.
    pub fn date(&self) -> Option<DateTime<Utc>> {
        DateTime::parse_from_rfc2822(self.header(DATE.as_str())?).ok().map(|date| date.to_utc())
    }
}

impl Transport {
    pub fn new(options: &TransportOptions) -> Result<Self, Error> {
        Self::with_pool(options, usize::MAX)
    }

    /// Each request gets a new connection. A load balancer may give that to another node, and no
    /// server can have closed it.
    pub fn unpooled(options: &TransportOptions) -> Result<Self, Error> {
        Self::with_pool(options, 0)
    }

    fn with_pool(options: &TransportOptions, max_idle: usize) -> Result<Self, Error> {
        let proxies = Arc::new(Proxies::new(&options.variables));
        let chooser = Arc::clone(&proxies);
        let choose = move |url: &Url| chooser.for_url(url).ok()?.map(Proxy::url_for_reqwest);
        let http = reqwest::Client::builder()
            .proxy(reqwest::Proxy::custom(choose))
            .tls_backend_preconfigured(tls::client_config(&options.tls, &options.variables)?)
            // A redirect would take the token or password to another host.
            .redirect(reqwest::redirect::Policy::none())
            .pool_idle_timeout(MAX_IDLE_TIME)
            .pool_max_idle_per_host(max_idle)
            .user_agent(&options.user_agent)
            .build()
            .map_err(|error| Error::Setup(format!("cannot set up HTTP: {}", root_cause(&error))))?;
        Ok(Self { http, proxies, timeout: options.timeout.min(MAX_TIMEOUT), observer: None })
    }

    pub fn with_observer(mut self, observer: Observer) -> Self {
        self.observer = Some(observer);
        self
    }

    /// Names the proxy that a request to `url` takes.
    pub fn proxy_for(&self, url: &Url) -> Option<String> {
        self.proxies.for_url(url).ok()?.map(ToString::to_string)
    }

    /// Starts a request. Finish it with [`Transport::send`], which applies the limits.
    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.http.request(method, url).timeout(self.timeout)
    }

    /// The reply, whatever its status.
    pub async fn send(&self, request: RequestBuilder) -> Result<Reply, Error> {
        let request = request.build().map_err(|error| {
            Error::Setup(format!("cannot build the request: {}", root_cause(&error)))
        })?;
        let Some(observer) = self.observer else {
            return self.round_trip(request).await;
        };
        let (method, url, start) =
            (request.method().clone(), request.url().clone(), Instant::now());
        let outcome = self.round_trip(request).await;
        let ending = outcome.as_ref().map(|reply| reply.status);
        observer(&method, &url, ending, start.elapsed());
        outcome
    }

    async fn round_trip(&self, mut request: reqwest::Request) -> Result<Reply, Error> {
        // Some fronts refuse any other request that does not state its length.
        if request.body().is_none() && request.method() != Method::GET {
            request.headers_mut().insert(CONTENT_LENGTH, 0.into());
        }
        let url = request.url().clone();
        let proxy = self.proxies.for_url(&url)?;
        let peer = peer(&url, proxy);
        let failed = |error| classify(&error, &url, proxy, self.timeout);
        let mut response = self.http.execute(request).await.map_err(failed)?;
        let status = response.status();
        if let Some(proxy) = proxy.filter(|_| status == StatusCode::PROXY_AUTHENTICATION_REQUIRED) {
            return Err(at_proxy(&url, proxy, format!("HTTP {status}")));
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > MAX_REPLY_BYTES {
                return Err(Error::TooLarge { host: peer, limit: MAX_REPLY_BYTES });
            }
            body.extend_from_slice(&chunk);
        }
        Ok(Reply { url, peer, status, headers: std::mem::take(response.headers_mut()), body })
    }
}

/// The server of a request, as messages name it.
fn peer(url: &Url, proxy: Option<&Proxy>) -> String {
    match proxy {
        Some(proxy) => format!("{} (through {proxy})", host_and_port(url)),
        None => host_and_port(url).to_owned(),
    }
}

fn at_proxy(url: &Url, proxy: &Proxy, cause: String) -> Error {
    let (host, proxy) = (host_and_port(url).to_owned(), proxy.to_string());
    Error::Proxy { host, proxy, cause }
}

/// What went wrong with a request that got no reply.
fn classify(error: &reqwest::Error, url: &Url, proxy: Option<&Proxy>, after: Duration) -> Error {
    let cause = root_cause(error);
    let host = peer(url, proxy);
    let of_tls = causes(error).find_map(|cause| cause.downcast_ref::<rustls::Error>());
    match (of_tls, proxy) {
        // Nothing tells which of the two handshakes failed.
        (Some(error), Some(proxy)) if proxy.url_for_reqwest().scheme() == "https" => {
            tls::explain(error, format!("{} or {proxy}", host_and_port(url)))
        }
        (Some(error), _) => tls::explain(error, host),
        _ if error.is_timeout() => Error::Timeout { host, after },
        (_, Some(proxy)) if error.is_connect() => at_proxy(url, proxy, cause),
        (_, None) if error.is_connect() => Error::Unreachable { host, cause },
        _ => Error::Broken { host, cause },
    }
}

fn causes(error: &reqwest::Error) -> impl Iterator<Item = &(dyn StdError + 'static)> {
    std::iter::successors(Some(error as &(dyn StdError + 'static)), |&error| {
        // `io::Error::source` skips the error that it wraps.
        match error.downcast_ref::<io::Error>().and_then(io::Error::get_ref) {
            Some(inner) => Some(inner as &(dyn StdError + 'static)),
            None => error.source(),
        }
    })
}

/// The innermost error. The outermost would add only the URL.
fn root_cause(error: &reqwest::Error) -> String {
    causes(error).last().map(ToString::to_string).unwrap_or_default()
}

/// The variables that bear on a connection. The transport reads none of the process's own.
/// A proxy's URL may hold a password, so this has no `Debug`.
#[derive(Clone, Default)]
pub struct Variables(BTreeMap<String, OsString>);

impl Variables {
    /// Keeps those of `all` that bear on a connection. An empty one counts as unset.
    pub fn among(all: impl IntoIterator<Item = (impl AsRef<OsStr>, impl AsRef<OsStr>)>) -> Self {
        let kept = all.into_iter().filter_map(|(name, value)| {
            let (name, value) = (name.as_ref().to_str()?, value.as_ref());
            (Self::includes(name) && !value.is_empty()).then(|| (name.to_owned(), value.to_owned()))
        });
        Self(kept.collect())
    }

    /// Whether the variable with this name bears on a connection.
    pub fn includes(name: &str) -> bool {
        name.to_ascii_uppercase().ends_with("_PROXY")
            || name.starts_with("SSL_CERT_")
            || matches!(name, "REQUESTS_CA_BUNDLE" | "CURL_CA_BUNDLE" | "REQUEST_METHOD")
    }

    fn get(&self, name: &str) -> Option<&OsStr> {
        self.0.get(name).map(OsString::as_os_str)
    }

    /// The name and text of the variable in upper case, or else in lower case.
    fn in_either_case(&self, name: &str) -> Option<(String, String)> {
        [name.to_owned(), name.to_ascii_lowercase()].into_iter().find_map(|name| {
            let text = self.get(&name)?.to_string_lossy().trim().to_owned();
            (!text.is_empty()).then_some((name, text))
        })
    }
}
