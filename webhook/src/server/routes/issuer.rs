//! The issuer's three routes, below the path of its URL.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};

use super::rejections::{self, MALFORMED, UNREAD_BODY};
use crate::issuer::{self, Denial, Issuer};
use crate::server::body::{BodyError, BodyReader};
use crate::server::limits::MAX_EXCHANGE_BYTES;
use crate::server::slots::Slots;

struct Routes {
    issuer: Arc<Issuer>,
    bodies: BodyReader,
}

pub fn router(issuer: Arc<Issuer>, slots: Slots) -> Router {
    let url = issuer.url.clone();
    let routes = Routes {
        issuer,
        bodies: BodyReader::new(MAX_EXCHANGE_BYTES, slots),
    };
    Router::new()
        .route(url.discovery().path(), get(discovery))
        .route(url.keys().path(), get(keys))
        .route(url.token().path(), post(token))
        .with_state(Arc::new(routes))
}

async fn discovery(State(routes): State<Arc<Routes>>) -> Response {
    json(StatusCode::OK, routes.issuer.discovery())
}

async fn keys(State(routes): State<Arc<Routes>>) -> Response {
    json(StatusCode::OK, routes.issuer.keys())
}

async fn token(State(routes): State<Arc<Routes>>, request: Request) -> Response {
    if let Some(response) = rejections::of_anonymous(&request) {
        return response;
    }
    let peer = request.extensions().get::<IpAddr>().copied();
    let reply = match read(&routes, request).await {
        Ok(request) => routes.issuer.exchange(request, peer).await,
        Err((reason, denial)) => {
            rejections::note(status(&denial), reason, &denial);
            Err(denial)
        }
    };
    match reply {
        Ok(reply) => json(StatusCode::OK, reply),
        Err(denial) => json(status(&denial), denial.json()),
    }
}

async fn read(
    routes: &Routes,
    request: Request,
) -> Result<issuer::Request, (&'static str, Denial)> {
    let (head, body) = request.into_parts();
    let body = routes
        .bodies
        .read(body)
        .await
        .map_err(|error| match error {
            BodyError::Crowded => (UNREAD_BODY, Denial::Unavailable),
            _ => (UNREAD_BODY, Denial::Malformed(error.to_string())),
        })?;
    let content_type = head
        .headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok());
    issuer::Request::parse(content_type.unwrap_or_default(), &body)
        .map_err(|denial| (MALFORMED, denial))
}

fn status(denial: &Denial) -> StatusCode {
    match denial.is_temporary() {
        true => StatusCode::SERVICE_UNAVAILABLE,
        false => StatusCode::BAD_REQUEST,
    }
}

/// No proxy may keep a token, or a key that has been withdrawn.
fn json(status: StatusCode, body: String) -> Response {
    (
        status,
        [
            (CONTENT_TYPE, "application/json"),
            (CACHE_CONTROL, "no-store"),
        ],
        body,
    )
        .into_response()
}
