//! Health and metrics, which carry no token and need no TLS.

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use axum::routing::get;

use crate::authn::Authenticator;

use crate::readiness::Readiness;

const OK: &str = "ok\n";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn health(readiness: Readiness) -> Router {
    Router::new()
        .route("/healthz", get(OK))
        // Ready once it listens: the API server may be waiting for us before it can start.
        .route("/readyz", get(OK))
        .route("/readyz/login", get(login_readiness))
        .with_state(readiness)
}

pub fn metrics(authenticator: Arc<Authenticator>) -> Router {
    Router::new()
        .route("/metrics", get(scrape))
        .with_state(authenticator)
}

async fn login_readiness(State(readiness): State<Readiness>) -> Response {
    match &readiness.causes()[..] {
        [] => OK.into_response(),
        causes => (StatusCode::SERVICE_UNAVAILABLE, causes.join("\n") + "\n").into_response(),
    }
}

async fn scrape(State(authenticator): State<Arc<Authenticator>>) -> Response {
    authenticator.refresh_metrics();
    match crate::metrics::metrics().text() {
        Ok(text) => ([(CONTENT_TYPE, OPEN_METRICS)], text).into_response(),
        Err(_) => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}
