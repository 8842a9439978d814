//! The closed lists of reasons to refuse a token. A label goes to metrics and the audit line.

use super::screen::LONGEST_TOKEN;

/// Found without asking Keystone.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Screened {
    #[error("the token is longer than {LONGEST_TOKEN} bytes")]
    TooLong,
    #[error("the token is empty, or has a character that Keystone's never have")]
    Alphabet,
    #[error("it is a Kubernetes bootstrap token")]
    Bootstrap,
    #[error("the token has dots, and is not a JWT with Keystone's claims")]
    Foreign,
    #[error("no key in --jws-public-keys signed the token")]
    Signature,
    #[error("the token has expired")]
    Expired,
}

impl Screened {
    pub fn label(self) -> &'static str {
        match self {
            Self::TooLong => "too_long",
            Self::Alphabet => "alphabet",
            Self::Bootstrap => "bootstrap",
            Self::Foreign => "foreign",
            Self::Signature => "signature",
            Self::Expired => "expired",
        }
    }
}

/// Found in Keystone's answer.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("Keystone does not accept the token: it is expired, revoked or not this cloud's")]
    Invalid,
    #[error("the token is not scoped to a project")]
    NoProject,
    #[error("the application credential has access rules, which a cluster cannot enforce")]
    AccessRules,
    #[error("the token is bound to a client certificate, which a webhook cannot check")]
    CertificateBound,
    #[error("not admitted; to admit this user, add {flags}")]
    NotAdmitted { flags: String },
    #[error("the user's name has a reserved prefix, a control character or a space at one end")]
    UnusableName,
}

impl Refusal {
    pub fn label(&self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::NoProject => "no_project",
            Self::AccessRules => "access_rules",
            Self::CertificateBound => "certificate_bound",
            Self::NotAdmitted { .. } => "not_admitted",
            Self::UnusableName => "unusable_name",
        }
    }
}
