//! `/webhook`, where the API server posts its reviews.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;

use super::rejections::{self, MALFORMED, UNREAD_BODY};
use crate::review::{Review, Reviewer};
use crate::server::body::BodyReader;
use crate::server::limits::MAX_REVIEW_BYTES;
use crate::server::slots::Slots;

const JSON: HeaderValue = HeaderValue::from_static("application/json");

struct Route {
    reviewer: Arc<Reviewer>,
    bodies: BodyReader,
}

pub fn router(reviewer: Arc<Reviewer>, slots: Slots) -> Router {
    let route = Route {
        reviewer,
        bodies: BodyReader::new(MAX_REVIEW_BYTES, slots),
    };
    Router::new()
        .route("/webhook", post(review))
        .with_state(Arc::new(route))
}

async fn review(State(route): State<Arc<Route>>, request: Request) -> Response {
    if let Some(response) = rejections::of_anonymous(&request) {
        return response;
    }
    let review = match route.bodies.read(request.into_body()).await {
        Ok(body) => Review::parse(&body),
        Err(error) => return rejections::reject(error.status(), UNREAD_BODY, &error),
    };
    match review {
        Ok(review) => ([(CONTENT_TYPE, JSON)], route.reviewer.answer(review).await).into_response(),
        Err(malformed) => rejections::reject(StatusCode::BAD_REQUEST, MALFORMED, &malformed),
    }
}
