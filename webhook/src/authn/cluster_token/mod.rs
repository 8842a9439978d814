//! Verifies an issuer's tokens with its published `keys`. Nothing here asks Keystone.

mod keys;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use jsonwebtoken::dangerous::insecure_decode_claims;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, Validation};
use keystone_shared::cluster_token::IssuerUrl;
use serde::Deserialize;

pub use self::keys::{Discovery, DiscoveryError, IssuerKeys, usable};
use super::audit::{self, Outcome};
use super::screen::Screened;
use super::verdict::Verdict;
use crate::identity::{Account, Admission, Refusal};

/// An issuer's key has one of these.
pub const ALGORITHMS: [Algorithm; 2] = [Algorithm::ES256, Algorithm::RS256];

/// Checks the tokens of one issuer.
pub struct Verifier {
    pub(super) issuer: IssuerUrl,
    /// One for each algorithm, since the library lets none mix two kinds of key.
    validations: [Validation; ALGORITHMS.len()],
    keys: Arc<IssuerKeys>,
    admission: Admission,
    lists_groups: bool,
}

impl Verifier {
    /// A token needs one of the `audiences`. Its user must then pass `admission`.
    pub fn new(
        issuer: IssuerUrl,
        audiences: &[String],
        keys: Arc<IssuerKeys>,
        admission: Admission,
        lists_groups: bool,
    ) -> Self {
        let validations = ALGORITHMS.map(|algorithm| {
            let mut validation = Validation::new(algorithm);
            validation.set_required_spec_claims(&["iss", "aud", "exp", "sub"]);
            validation.set_issuer(&[issuer.as_str()]);
            validation.set_audience(audiences);
            validation.leeway = 0;
            // The library would accept a token during the second that `exp` names.
            validation.reject_tokens_expiring_in_less_than = 1;
            validation
        });
        Self { issuer, validations, keys, admission, lists_groups }
    }

    /// Whether `token` claims to be this issuer's.
    pub(super) fn is_named_by(&self, token: &str) -> bool {
        #[derive(Deserialize)]
        struct Named {
            iss: String,
        }
        insecure_decode_claims::<Named>(token)
            .is_ok_and(|claims| claims.iss == self.issuer.as_str())
    }

    pub(super) async fn verify(&self, token: &str) -> Result<Verdict, Screened> {
        let header = jsonwebtoken::decode_header(token).map_err(|_| Screened::IssuerKey)?;
        let validation = self.validations.iter().find(|it| it.algorithms == [header.alg]);
        let (validation, id) = validation.zip(header.kid).ok_or(Screened::IssuerKey)?;
        let key = match self.keys.find(&id).await {
            Ok(key) => key.ok_or(Screened::IssuerKey)?,
            Err(why) => return Ok(Verdict::Undecided(why)),
        };
        let decoded = jsonwebtoken::decode::<Account>(token, &key, validation);
        let decoded = decoded.map_err(|error| match error.kind() {
            ErrorKind::ExpiredSignature => Screened::Expired,
            ErrorKind::InvalidAudience => Self::audit_audience(token, validation),
            ErrorKind::Json(_) | ErrorKind::MissingRequiredClaim(_) => Screened::Claims,
            _ => Screened::IssuerKey,
        })?;
        Ok(self.admit(decoded.claims))
    }

    /// The token's signature is good, so its user can be named.
    fn audit_audience(token: &str, validation: &Validation) -> Screened {
        #[derive(Deserialize)]
        struct Addressed {
            aud: String,
            #[serde(flatten)]
            account: Account,
        }
        if let Ok(Addressed { aud: given, mut account }) = insecure_decode_claims(token) {
            let own = BTreeSet::from_iter(validation.aud.iter().flatten().cloned());
            let refusal = Refusal::Audience { given, own: Vec::from_iter(own).join(", ") };
            account.is_from_issuer = true;
            audit::record(Some(&account), Outcome::Refused(&refusal));
        }
        Screened::Audience
    }

    fn admit(&self, mut account: Account) -> Verdict {
        account.is_from_issuer = true;
        if !self.lists_groups {
            account.groups = Default::default();
        }
        match self.admission.admit(&account) {
            Ok(()) => Verdict::Accepted(account.into()),
            Err(refusal) => {
                audit::record(Some(&account), Outcome::Refused(&refusal));
                Verdict::Refused(refusal.into())
            }
        }
    }
}
