//! Counts the requests that end before their token is looked at.

use std::fmt::Display;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};

use crate::metrics::metrics;

/// Marks a request that came without the client certificate that `--client-ca-file` asks for.
#[derive(Clone)]
pub struct Anonymous;

pub const UNREAD_BODY: &str = "unread_body";
pub const MALFORMED: &str = "malformed";
const NO_CERTIFICATE: &str = "no_certificate";

pub fn note(status: StatusCode, reason: &'static str, problem: &dyn Display) {
    metrics().rejected_requests.with([reason]).inc();
    tracing::debug!(status = status.as_u16(), %problem, "request rejected");
}

/// Notes it, and gives the reply in plain text.
pub fn reject(status: StatusCode, reason: &'static str, problem: &dyn Display) -> Response {
    note(status, reason, problem);
    (status, format!("{problem}\n")).into_response()
}

/// The reply to a request that lacks its client certificate.
pub fn of_anonymous(request: &Request) -> Option<Response> {
    request.extensions().get::<Anonymous>()?;
    Some(reject(
        StatusCode::UNAUTHORIZED,
        NO_CERTIFICATE,
        &"a client certificate is required",
    ))
}
