//! What can be said of a token: accepted, refused, or undecided.

use std::sync::Arc;

use keystone_shared::Error;

use crate::identity::{Account, Refusal};

/// Keystone's usual message, and the two that it has with `insecure_debug`.
const VOID_TRUST: [&str; 3] = [
    "You are not authorized to perform the requested action.",
    "Trustee has no delegated roles.",
    "Trustor is disabled.",
];
/// A 403 by Keystone's policy names the rule.
const VALIDATION_RULE: &str = "identity:validate_token";

/// The answer about one token.
#[derive(Clone)]
pub enum Verdict {
    Accepted(Arc<Account>),
    /// A token that was screened out is [`Refusal::Invalid`], and the log has the reason.
    Refused(Arc<Refusal>),
    /// The token may be good, but we cannot tell.
    Undecided(Undecided),
}

/// Why a token could be neither accepted nor refused. The API server gets the message.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Undecided {
    #[error(transparent)]
    Shed(Shed),
    #[error(transparent)]
    CallFailed(Arc<CallError>),
    #[error("the issuer's keys cannot be fetched, and the token's key is not known")]
    NoIssuerKeys,
    #[error("the token's key is not known, and it is too soon to fetch the issuer's keys again")]
    KeyFetchSkipped,
    /// Its task panicked, or the server is stopping.
    #[error("the validation was cut short")]
    Interrupted,
}

impl Undecided {
    /// Whether the cause is Keystone's time-outs, failed connections or 5xx, and none of our own.
    pub fn is_outage(&self) -> bool {
        match self {
            Self::Shed(shed) => matches!(shed, Shed::KeystoneSilent | Shed::KeystoneFailing),
            Self::CallFailed(error) => error.is_outage(),
            Self::NoIssuerKeys | Self::KeyFetchSkipped | Self::Interrupted => false,
        }
    }
}

/// Why a validation did not accept its token.
pub enum Rejection {
    Refused(Refusal),
    Failed(CallError),
}

/// Why a validation was not sent to Keystone.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Shed {
    #[error("too many tokens are waiting for Keystone")]
    QueueFull,
    #[error("the token waited too long for its turn at Keystone")]
    QueueTimeout,
    #[error("Keystone has stopped answering")]
    KeystoneSilent,
    #[error("Keystone is failing, and every turn is taken")]
    KeystoneFailing,
}

impl Shed {
    /// The `reason` in metrics and the log.
    pub fn label(self) -> &'static str {
        match self {
            Self::QueueFull => "queue_full",
            Self::QueueTimeout => "queue_timeout",
            Self::KeystoneSilent => "keystone_silent",
            Self::KeystoneFailing => "keystone_failing",
        }
    }
}

/// A call to Keystone that failed.
#[derive(Debug, thiserror::Error)]
#[error("cannot {}: {cause}{}", call.purpose(), self.remark())]
pub struct CallError {
    pub call: Call,
    pub cause: Error,
    /// Keystone refused the token, but not often enough to rule out a bad node.
    pub is_unconfirmed: bool,
}

impl CallError {
    pub fn new(call: Call, cause: Error, is_unconfirmed: bool) -> Self {
        Self { call, cause, is_unconfirmed }
    }

    fn remark(&self) -> &'static str {
        match &self.cause {
            _ if self.is_unconfirmed => " (a refusal is unconfirmed)",
            Error::Refused { status: 403, .. } if matches!(self.call, Call::ListGroups) => {
                " (on a cloud that forbids this, pass --keystone-groups=false)"
            }
            _ => "",
        }
    }

    /// Whether Keystone refuses the token for certain.
    pub fn is_refusal(&self) -> bool {
        self.cause.is_rejection() && !self.is_unconfirmed
    }

    /// Why a validation shows that the token is no good, if it does. Only Keystone's own words
    /// make a 403 count, since a gateway may send JSON of the same shape.
    pub fn refusal(&self, was_accepted: bool) -> Option<Refusal> {
        match &self.cause {
            _ if self.is_refusal() => Some(Refusal::Invalid),
            cause if is_void_trust(cause) => Some(Refusal::VoidTrust),
            // A token that once validated itself has met a change in Keystone's policy instead.
            Error::Refused { status: 403, message } if message.contains(VALIDATION_RULE) => {
                (!was_accepted).then_some(Refusal::Impersonation)
            }
            _ => None,
        }
    }

    /// HTTP 429 is none: it is Keystone's answer to our own load.
    pub fn is_outage(&self) -> bool {
        self.cause.is_outage() && !matches!(self.cause, Error::Unavailable { status: 429, .. })
    }

    pub fn is_timeout(&self) -> bool {
        matches!(self.cause, Error::Timeout { .. })
    }
}

/// Whether it is Keystone's answer to the token of a trust whose trustor lost a role or is disabled.
pub fn is_void_trust(error: &Error) -> bool {
    matches!(error, Error::Refused { status: 403, message }
        if VOID_TRUST.iter().any(|words| message.starts_with(words)))
}

/// The two calls of a validation.
#[derive(Clone, Copy, Debug)]
pub enum Call {
    Validate,
    ListGroups,
}

impl Call {
    /// Its name in metrics and the audit line.
    pub fn label(self) -> &'static str {
        match self {
            Self::Validate => "validate",
            Self::ListGroups => "list_groups",
        }
    }

    fn purpose(self) -> &'static str {
        match self {
            Self::Validate => "validate the token at Keystone",
            Self::ListGroups => "list the user's groups at Keystone",
        }
    }
}
