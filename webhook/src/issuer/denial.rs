//! The errors of `/token`, as section 5.2 of RFC 6749 words them.

use std::sync::Arc;

use keystone_shared::cluster_token::INVALID_GRANT;
use serde_json::json;

use crate::identity::Refusal;

/// Anybody may read these, so none quotes the request or names a server.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("{0}")]
    Malformed(String),
    #[error("the only grant_type is that of RFC 8693's token exchange")]
    OtherGrant,
    #[error("the subject token is not a live token of this cloud's Keystone")]
    DeadToken,
    /// Like a dead token, it calls for a new login.
    #[error("{}", Refusal::VoidTrust)]
    VoidTrust,
    /// The token is live, so a new login would not help.
    #[error(transparent)]
    NotAdmitted(Arc<Refusal>),
    #[error("the token cannot be checked now, since Keystone is down or too busy")]
    Unavailable,
    #[error("the issuer has no signing key")]
    NoKey,
}

impl Denial {
    pub fn of_refusal(refusal: Arc<Refusal>) -> Self {
        match *refusal {
            Refusal::Invalid => Self::DeadToken,
            Refusal::VoidTrust => Self::VoidTrust,
            _ => Self::NotAdmitted(refusal),
        }
    }

    /// Whether the fault is on our side, so that the same request may work later.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::Unavailable | Self::NoKey)
    }

    /// The body of the reply.
    pub fn json(&self) -> String {
        let code = match self {
            Self::Malformed(_) | Self::NotAdmitted(_) => "invalid_request",
            Self::OtherGrant => "unsupported_grant_type",
            Self::DeadToken | Self::VoidTrust => INVALID_GRANT,
            Self::Unavailable | Self::NoKey => "temporarily_unavailable",
        };
        let is_barred = |c: char| !matches!(c, ' '..='~') || matches!(c, '"' | '\\');
        json!({"error": code, "error_description": self.to_string().replace(is_barred, "?")})
            .to_string()
    }
}
