//! The listener on loopback to which a browser brings the result of a login.

mod port;
#[cfg(test)]
mod tests;

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use hyper::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderValue, SERVER};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use secrecy::SecretString;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;
use tokio::sync::{Mutex, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;
use url::{Origin, Url, form_urlencoded};

use self::port::SERVER_NAME;
use super::page::{self, Tab};
use super::provider;
use crate::error::Result;

/// Browsers open spare connections and leave them silent, so several are served at once.
const MAX_CONNECTIONS: usize = 16;
const MAX_CONNECTION_LIFE: Duration = Duration::from_secs(10);
const MAX_HEAD_BYTES: usize = 128 << 10;
/// Room for the longest token, with every character escaped.
const MAX_BODY_BYTES: u64 = 256 << 10;
const FORM: &str = "application/x-www-form-urlencoded";

/// A token or a code, or why the login ended without one.
type Answer = Result<SecretString>;

/// The end of the login, or the status that refuses a request, after which the wait goes on.
type Verdict = Result<Answer, StatusCode>;

pub enum Expected {
    /// WebSSO: a form on Keystone's page posts a token.
    Token { keystone: Origin },
    /// OIDC: the provider redirects with a code, and with the state that we chose.
    Code { state: String },
}

/// Where the browser comes back to, and with what.
pub struct Route {
    pub url: Url,
    pub expected: Expected,
}

/// What the browser brought, and its tab.
type Arrival = (Answer, Tab);

/// Listens for as long as it lives.
pub struct Listener {
    pub port: u16,
    arrivals: mpsc::Receiver<Arrival>,
    _tasks: JoinSet<()>,
}

impl Listener {
    /// Listens at the host and port of the route's URL, waiting that long for another login there.
    pub async fn bind(mut route: Route, patience: Duration) -> Result<Self> {
        let sockets = port::take(&route.url, patience).await?;
        let bound = sockets.first().and_then(|socket| socket.local_addr().ok());
        let port = bound.map_or(0, |address| address.port());
        _ = route.url.set_port(Some(port));
        let (route, (sender, arrivals)) = (Arc::new(route), mpsc::channel(1));
        let tasks =
            (sockets.into_iter()).map(|socket| accept(socket, route.clone(), sender.clone()));
        Ok(Self { port, arrivals, _tasks: tasks.collect() })
    }

    /// Waits for the browser, and then stops listening.
    pub async fn arrival(mut self) -> Option<Arrival> {
        self.arrivals.recv().await
    }
}

async fn accept(socket: TcpListener, route: Arc<Route>, arrivals: mpsc::Sender<Arrival>) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = socket.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (route, arrivals) = (route.clone(), arrivals.clone());
        tokio::spawn(async move {
            serve(stream, &route, &arrivals).await;
            drop(slot);
        });
    }
}

/// Answers the one request of a connection. If that ends the login, the reply waits for its page.
async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    route: &Route,
    arrivals: &mpsc::Sender<Arrival>,
) {
    // Kept until the connection ends, which is how the tab knows that its page is delivered.
    let pages = Mutex::new(None);
    let has_arrived = AtomicBool::new(false);
    let service = service_fn(|request| async {
        let outcome = async {
            let answer = route.judge(request).await?;
            let (tab, receiver) = mpsc::channel(1);
            let _ = arrivals.try_send((answer, Tab(tab)));
            has_arrived.store(true, Ordering::Relaxed);
            let page = pages.lock().await.insert(receiver).recv().await;
            page.ok_or(StatusCode::CONFLICT)
        };
        Ok::<_, Infallible>(match outcome.await {
            Ok(page) => reply(StatusCode::OK, page),
            Err(status) => reply(status, page::not_expected()),
        })
    });
    let mut http = http1::Builder::new();
    http.keep_alive(false).half_close(true).max_buf_size(MAX_HEAD_BYTES);
    let mut connection = pin!(http.serve_connection(TokioIo::new(stream), service));
    let is_late = timeout(MAX_CONNECTION_LIFE, &mut connection).await.is_err();
    if is_late && has_arrived.load(Ordering::Relaxed) {
        let _ = connection.await;
    }
}

fn reply(status: StatusCode, html: String) -> Response<String> {
    let mut response = Response::new(html);
    *response.status_mut() = status;
    let headers = [
        (CONTENT_TYPE, "text/html; charset=utf-8"),
        (CONTENT_SECURITY_POLICY, page::CONTENT_SECURITY_POLICY),
        (CACHE_CONTROL, "no-store"),
        (SERVER, SERVER_NAME),
    ];
    let headers = headers.map(|(name, value)| (name, HeaderValue::from_static(value)));
    response.headers_mut().extend(headers);
    response
}

impl Route {
    /// Is this the browser, back from our login?
    async fn judge(&self, request: Request<Incoming>) -> Verdict {
        if request.uri().path() != self.url.path() {
            return Err(StatusCode::NOT_FOUND);
        }
        // Another site can point its own name at loopback.
        let host = format!("http://{}", header(&request, "host").unwrap_or_default());
        if !is_at(&host, &self.url.origin()) {
            return Err(StatusCode::BAD_REQUEST);
        }
        match (&self.expected, request.method()) {
            (Expected::Token { keystone }, &Method::POST) => posted_token(request, keystone).await,
            (Expected::Code { state }, &Method::GET) => {
                redirected_code(request.uri().query().unwrap_or_default().as_bytes(), state)
            }
            _ => Err(StatusCode::METHOD_NOT_ALLOWED),
        }
    }
}

/// Keystone allows no state in this callback, so nothing can prove where a request came from.
/// These are the checks that keystoneauth makes.
async fn posted_token(request: Request<Incoming>, keystone: &Origin) -> Verdict {
    let header = |name| header(&request, name);
    let media_type = header("content-type").and_then(|value| value.split(';').next());
    if !media_type.is_some_and(|media_type| media_type.trim().eq_ignore_ascii_case(FORM)) {
        return Err(StatusCode::UNSUPPORTED_MEDIA_TYPE);
    }
    match header("content-length").and(request.body().size_hint().exact()) {
        None => return Err(StatusCode::LENGTH_REQUIRED),
        Some(length) if length > MAX_BODY_BYTES => return Err(StatusCode::PAYLOAD_TOO_LARGE),
        Some(_) => {}
    }

    // A script's `fetch` is no navigation, and `none` is an address that the user typed.
    let is_form_post = header("sec-fetch-mode") == Some("navigate")
        && header("sec-fetch-dest") == Some("document")
        && header("sec-fetch-site") != Some("none");
    // From https to http, a browser sends `Origin: null` and no `Referer`.
    let may_be_keystones = header("origin").is_none_or(|url| url == "null" || is_at(url, keystone))
        && header("referer").is_none_or(|url| is_at(url, keystone));
    let body = request.into_body().collect().await;
    match body.ok().and_then(|body| field(&body.to_bytes(), "token")) {
        Some(token) if is_form_post && may_be_keystones => Ok(Ok(token.into())),
        _ => Err(StatusCode::BAD_REQUEST),
    }
}

fn redirected_code(query: &[u8], state: &str) -> Verdict {
    if field(query, "state").as_deref() != Some(state) {
        return Err(StatusCode::BAD_REQUEST);
    }
    match (field(query, "error"), field(query, "code")) {
        (Some(error), _) => {
            let description = field(query, "error_description");
            Ok(Err(provider::refused(&error, description.as_deref())))
        }
        (None, Some(code)) => Ok(Ok(code.into())),
        (None, None) => Err(StatusCode::BAD_REQUEST),
    }
}

/// A value that is not text counts as empty, so that it passes no check by being absent.
fn header<'a>(request: &'a Request<Incoming>, name: &str) -> Option<&'a str> {
    let value = request.headers().get(name)?;
    Some(value.to_str().unwrap_or_default())
}

fn field(form: &[u8], name: &str) -> Option<String> {
    let found = form_urlencoded::parse(form).find(|(key, value)| key == name && !value.is_empty());
    found.map(|(_, value)| value.into_owned())
}

fn is_at(url: &str, origin: &Origin) -> bool {
    Url::parse(url).is_ok_and(|url| url.origin() == *origin)
}
