//! TokenReview, whose versions v1 and v1beta1 have the same fields.

use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::wire::{self, Head, Malformed};
use crate::authn::Identity;

pub const KIND: &str = "TokenReview";
const VERSIONS: [&str; 2] = ["authentication.k8s.io/v1", "authentication.k8s.io/v1beta1"];

pub struct TokenReview {
    version: &'static str,
    pub token: SecretString,
}

impl TokenReview {
    pub fn parse(head: &Head, body: &[u8]) -> Result<Self, Malformed> {
        #[derive(Deserialize)]
        struct Spec {
            token: SecretString,
        }
        Ok(Self {
            version: head.version(VERSIONS)?,
            token: wire::spec::<Spec>(body)?.token,
        })
    }

    pub fn reply(&self, status: &TokenStatus) -> Vec<u8> {
        wire::reply(self.version, KIND, status)
    }
}

/// It has no `audiences`: echoing those would make a token good for any service that asks.
#[derive(Serialize)]
pub struct TokenStatus<'a> {
    authenticated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    user: Option<Identity<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
}

impl<'a> TokenStatus<'a> {
    pub fn authenticated(user: Identity<'a>) -> Self {
        Self {
            authenticated: true,
            user: Some(user),
            error: None,
        }
    }

    /// The API server remembers this answer for minutes.
    pub fn refused() -> Self {
        Self {
            authenticated: false,
            user: None,
            error: None,
        }
    }

    /// The API server neither remembers nor retries this one.
    pub fn error(why: &'a str) -> Self {
        Self {
            error: Some(why),
            ..Self::refused()
        }
    }
}
