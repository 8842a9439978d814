//! The routes of each role, and the HTTP status of each way that a request can be wrong.

mod issuer;
mod monitoring;
mod rejections;
mod webhook;

use std::sync::Arc;

use axum::Router;

pub use self::rejections::Anonymous;
use super::slots::Slots;
use crate::issuer::Issuer;
use crate::readiness::Readiness;
use crate::review::Reviewer;

/// What the server is run as.
pub enum Role {
    Webhook(Arc<Reviewer>),
    Issuer(Arc<Issuer>),
}

pub struct Routers {
    /// For `--listen`.
    pub main: Router,
    /// For `--metrics-listen`.
    pub monitoring: Router,
}

impl Routers {
    /// `slots` are those of `--listen`.
    pub fn new(role: Role, has_metrics_listener: bool, readiness: Readiness, slots: Slots) -> Self {
        let health = monitoring::health(readiness);
        let (own, authenticator) = match &role {
            Role::Webhook(reviewer) => (
                webhook::router(Arc::clone(reviewer), slots),
                &reviewer.authenticator,
            ),
            Role::Issuer(issuer) => (
                issuer::router(Arc::clone(issuer), slots),
                &issuer.authenticator,
            ),
        };
        let monitoring = health
            .clone()
            .merge(monitoring::metrics(Arc::clone(authenticator)));
        // An issuer's main port faces the open network.
        let is_private = has_metrics_listener && matches!(role, Role::Issuer(_));
        let main = own.merge(if is_private {
            health
        } else {
            monitoring.clone()
        });
        Self { main, monitoring }
    }
}
