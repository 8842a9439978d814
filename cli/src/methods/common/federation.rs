//! Keystone's side of a login through an identity provider, which first gives an unscoped token.

use keystone_shared::{Error as ApiError, Token};
use secrecy::SecretString;

use super::rescope;
use crate::error::{Error, Kind, Result};
use crate::session::Session;
use crate::settings::{Key, Login};

pub const KEYS: &[Key] = &[Key::IdentityProvider, Key::Protocol];

/// Keystone's names for the identity provider and its protocol.
pub struct Federation {
    pub provider: String,
    pub protocol: String,
}

impl Federation {
    pub fn from_settings(login: &Login) -> Result<Self> {
        Ok(Self {
            provider: login.required(Key::IdentityProvider)?,
            protocol: login.required(Key::Protocol)?,
        })
    }

    /// Ends a login with the identity provider's token, or with the error of getting it.
    pub fn log_in(&self, session: &Session, bearer: Result<SecretString>) -> Result<Token> {
        with_scope(
            session,
            bearer.and_then(|bearer| self.trade(session, &bearer)),
        )
    }

    fn trade(&self, session: &Session, bearer: &SecretString) -> Result<Token> {
        let keystone = session.keystone()?;
        let call = (keystone.client).federated_login(&self.provider, &self.protocol, bearer);
        keystone.run(call).map_err(|error| {
            let ApiError::Refused { status, message } = &error else {
                return error.into();
            };
            let host = session.login.endpoint.host();
            let message = format!(
                "{host} did not accept the identity provider's token (HTTP {status}): {message}"
            );
            Error::new(Kind::Refused, message).with_hint(
                "check OS_IDENTITY_PROVIDER and OS_PROTOCOL, and that the token has not expired; \
                 some clouds want OS_ACCESS_TOKEN_TYPE=id_token, or more in OS_OPENID_SCOPE",
            )
        })
    }
}

/// Ends a login with Keystone's unscoped token, or with the error of getting it.
pub fn with_scope(session: &Session, unscoped: Result<Token>) -> Result<Token> {
    let scoped = unscoped.and_then(|token| match session.login.scope {
        Some(_) => {
            // Keystone revokes neither of the two with the other.
            session.keep_for_logout(token.clone());
            rescope::good_token(session, &token.id)
        }
        None => Ok(token),
    });
    scoped.map_err(|error| match error.kind {
        Kind::Refused | Kind::Other => Error {
            kind: Kind::Federation,
            ..error
        },
        _ => error,
    })
}
