//! The routes of each role, and the HTTP status of each way that a request can be wrong.

use std::fmt::Display;
use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use super::body::{BodyError, BodyReader};
use super::limits::{MAX_EXCHANGE_BYTES, MAX_REVIEW_BYTES};
use super::slots::Slots;
use crate::authn::Authenticator;
use crate::issuer::{self, Denial, Issuer};
use crate::metrics::metrics;
use crate::readiness::Readiness;
use crate::review::{Review, Reviewer};

const OK: &str = "ok\n";
const JSON: &str = "application/json";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// What the server is run as.
pub enum Role {
    Webhook(Arc<Reviewer>),
    Issuer(Arc<Issuer>),
}

/// Marks a request that came without the client certificate that `--client-ca-file` asks for.
#[derive(Clone)]
pub struct Anonymous;

pub struct Routers {
    /// For `--listen`.
    pub main: Router,
    /// For `--metrics-listen`.
    pub monitoring: Router,
}

type With<T> = State<Arc<(Arc<T>, BodyReader)>>;

impl Routers {
    /// `slots` are those of `--listen`.
    pub fn new(role: Role, has_metrics_listener: bool, readiness: Readiness, slots: Slots) -> Self {
        // An issuer's main port faces the open network.
        let hides_metrics = has_metrics_listener && matches!(role, Role::Issuer(_));
        let (authenticator, own) = match role {
            Role::Webhook(reviewer) => (
                Arc::clone(&reviewer.authenticator),
                Router::new()
                    .route("/webhook", post(review))
                    .with_state(Arc::new((reviewer, BodyReader::new(MAX_REVIEW_BYTES, slots)))),
            ),
            Role::Issuer(issuer) => (
                Arc::clone(&issuer.authenticator),
                Router::new()
                    .route(issuer.url.discovery().path(), get(discovery))
                    .route(issuer.url.keys().path(), get(keys))
                    .route(issuer.url.token().path(), post(exchange))
                    .with_state(Arc::new((issuer, BodyReader::new(MAX_EXCHANGE_BYTES, slots)))),
            ),
        };
        let health = Router::new()
            .route("/healthz", get(OK))
            // Ready once it listens: the API server may be waiting for us before it can start.
            .route("/readyz", get(OK))
            .route("/readyz/login", get(login_readiness).with_state(readiness));
        let monitoring = health.clone().route("/metrics", get(scrape).with_state(authenticator));
        let main = own.merge(if hides_metrics { health } else { monitoring.clone() });
        Self { main, monitoring }
    }
}

async fn review(State(state): With<Reviewer>, request: Request) -> Response {
    let (reviewer, bodies) = &*state;
    if let Some(response) = reject_anonymous(&request) {
        return response;
    }
    match bodies.read(request.into_body()).await.map(|body| Review::parse(&body)) {
        Ok(Ok(review)) => ([(CONTENT_TYPE, JSON)], reviewer.answer(review).await).into_response(),
        Ok(Err(malformed)) => reject(StatusCode::BAD_REQUEST, "malformed", &malformed),
        Err(error) => reject(error.status(), "unread_body", &error),
    }
}

async fn exchange(State(state): With<Issuer>, request: Request) -> Response {
    let (issuer, bodies) = &*state;
    if let Some(response) = reject_anonymous(&request) {
        return response;
    }
    let (head, body) = request.into_parts();
    let content_type = head.headers.get(CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let request = match bodies.read(body).await {
        Ok(body) => issuer::Request::parse(content_type.unwrap_or_default(), &body)
            .map_err(|denial| ("malformed", denial)),
        Err(BodyError::Crowded) => Err(("unread_body", Denial::Unavailable)),
        Err(error) => Err(("unread_body", Denial::Malformed(error.to_string()))),
    };
    let status = |denial: &Denial| match denial.is_temporary() {
        true => StatusCode::SERVICE_UNAVAILABLE,
        false => StatusCode::BAD_REQUEST,
    };
    let reply = match request {
        Ok(request) => issuer.exchange(request, head.extensions.get::<IpAddr>().copied()).await,
        Err((reason, denial)) => {
            count_rejection(status(&denial), reason, &denial);
            Err(denial)
        }
    };
    match reply {
        Ok(reply) => unstored(StatusCode::OK, reply),
        Err(denial) => unstored(status(&denial), denial.json()),
    }
}

async fn discovery(State(state): With<Issuer>) -> Response {
    unstored(StatusCode::OK, state.0.discovery())
}

async fn keys(State(state): With<Issuer>) -> Response {
    unstored(StatusCode::OK, state.0.keys())
}

/// No proxy may keep a token, or a key that has been withdrawn.
fn unstored(status: StatusCode, json: String) -> Response {
    (status, [(CONTENT_TYPE, JSON), (CACHE_CONTROL, "no-store")], json).into_response()
}

async fn login_readiness(State(readiness): State<Readiness>) -> Response {
    match &readiness.causes()[..] {
        [] => OK.into_response(),
        causes => (StatusCode::SERVICE_UNAVAILABLE, causes.join("\n") + "\n").into_response(),
    }
}

async fn scrape(State(authenticator): State<Arc<Authenticator>>) -> Response {
    authenticator.refresh_metrics();
    match metrics().text() {
        Ok(text) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn reject_anonymous(request: &Request) -> Option<Response> {
    request.extensions().get::<Anonymous>()?;
    Some(reject(StatusCode::UNAUTHORIZED, "no_certificate", &"a client certificate is required"))
}

fn reject(status: StatusCode, reason: &'static str, problem: &dyn Display) -> Response {
    count_rejection(status, reason, problem);
    (status, format!("{problem}\n")).into_response()
}

/// For a request that ends before its token is looked at.
fn count_rejection(status: StatusCode, reason: &'static str, problem: &dyn Display) {
    metrics().rejected_requests.with([reason]).inc();
    tracing::debug!(status = status.as_u16(), %problem, "request rejected");
}
