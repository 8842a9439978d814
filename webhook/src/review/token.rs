//! TokenReview, whose versions v1 and v1beta1 have the same fields.

use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;

use super::wire::{self, Head, Malformed};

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

    /// It names no `audiences`: echoing those would make a token good for any service that asks.
    pub fn accept(&self, identity_json: &str) -> Vec<u8> {
        let version = self.version;
        let status = r#"","kind":"TokenReview","status":{"authenticated":true,"user":"#;
        [r#"{"apiVersion":""#, version, status, identity_json, "}}"]
            .concat()
            .into_bytes()
    }

    /// The API server remembers this answer for minutes.
    pub fn refuse(&self) -> Vec<u8> {
        wire::reply(self.version, KIND, &json!({ "authenticated": false }))
    }

    /// The API server neither remembers nor retries this one.
    pub fn fail(&self, why: &str) -> Vec<u8> {
        wire::reply(
            self.version,
            KIND,
            &json!({ "authenticated": false, "error": why }),
        )
    }
}
