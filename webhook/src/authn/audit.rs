//! The audit lines of tokens. Keystone's audit id stands for the token.

use std::sync::atomic::Ordering::Relaxed;

use super::verdict::{Rejection, Undecided};
use crate::identity::{Account, Refusal};
use crate::logging::AUDIT;

/// How a validation or a review ended.
#[derive(Clone, Copy)]
pub enum Outcome<'a> {
    /// As this user, before any role mapping.
    Authenticated(&'a str),
    Refused(&'a Refusal),
    /// What failed, and why.
    Error(&'static str, &'a dyn std::error::Error),
}

impl<'a> From<&'a Rejection> for Outcome<'a> {
    fn from(rejection: &'a Rejection) -> Self {
        match rejection {
            Rejection::Refused(refusal) => Self::Refused(refusal),
            Rejection::Failed(error) => Self::Error(error.call.label(), error),
        }
    }
}

/// `account` is what is known of the token, if anything. A cached one gets another line only when
/// its outcome changes.
pub fn record(account: Option<&Account>, outcome: Outcome) {
    let (code, label, username, reason, detail): (_, _, _, _, Option<&dyn std::error::Error>) =
        match outcome {
            Outcome::Authenticated(name) => (1, "authenticated", Some(name), None, None),
            Outcome::Refused(why) => (2, "refused", None, Some(why.label()), Some(why)),
            Outcome::Error(what, why) => (3, "error", None, Some(what), Some(why)),
        };
    // Reading first spares a cached review the write.
    let last = account.map(|account| &account.audited_outcome);
    if last.is_some_and(|last| last.load(Relaxed) == code || last.swap(code, Relaxed) == code) {
        return;
    }
    let scoped = account.filter(|it| !it.project_id.is_empty());
    let hint = match outcome {
        Outcome::Refused(why) => Some(why.hint(account)),
        _ => None,
    };
    macro_rules! line {
        ($level:ident) => {
            tracing::$level!(
                target: AUDIT,
                outcome = label,
                reason,
                username,
                user = account.map(|it| &it.user_name),
                user_id = account.map(|it| &it.user_id),
                user_domain_id = account.map(|it| &*it.user_domain_id),
                project = scoped.map(|it| &*it.project_name),
                project_id = scoped.map(|it| &*it.project_id),
                audit_id = account.and_then(|it| it.audit_id.as_ref()),
                cluster_token = account.and_then(|it| it.is_from_issuer.then_some(true)),
                delegated = account.map(|it| it.delegated),
                application_credential_id = account.and_then(|it| it.application_credential_id.as_ref()),
                trust_id = account.and_then(|it| it.trust_id.as_ref()),
                trustor_id = account.and_then(|it| it.trustor_id.as_ref()),
                detail = detail.map(ToString::to_string),
                hint,
                "validation"
            )
        };
    }
    match outcome {
        Outcome::Error(..) => line!(warn),
        _ => line!(info),
    }
}

pub fn record_grace(account: &Account, outage: &Undecided) {
    tracing::warn!(
        target: AUDIT,
        user_id = account.user_id,
        project_id = &*account.project_id,
        audit_id = account.audit_id,
        detail = outage.to_string(),
        "outage grace"
    );
}
