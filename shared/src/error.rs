//! Why a call failed: refused, unreachable, or not a Keystone.

use std::sync::Arc;
use std::time::Duration;

use secrecy::SecretString;

/// Each message is one line, complete without a source, and holds no secret.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// A CA, certificate or key file cannot be used, or a value cannot go into a request.
    #[error("{0}")]
    Setup(String),

    /// No connection was made, so nothing was sent.
    #[error("cannot reach {host}: {cause}")]
    Unreachable { host: String, cause: String },
    /// The same, at or behind a proxy.
    #[error("{proxy} made no connection to {host}: {cause}")]
    Proxy { host: String, proxy: String, cause: String },
    #[error("the connection to {host} broke before its reply was complete: {cause}")]
    Broken { host: String, cause: String },
    #[error("{host} did not answer within {after:?}")]
    Timeout { host: String, after: Duration },
    #[error("the certificate of {host} is signed by an unknown CA")]
    UnknownCa { host: String },
    #[error("TLS with {host} failed: {cause}")]
    Tls { host: String, cause: String, remedy: Option<&'static str> },
    /// HTTP 429 or 5xx, from Keystone or a proxy before it.
    #[error("{host} is failing or overloaded: HTTP {status}")]
    Unavailable { host: String, status: u16 },

    /// Keystone's own JSON error with a 4xx status.
    #[error("Keystone refused the request (HTTP {status}): {message}")]
    Refused { status: u16, message: String },
    #[error("the password has expired and must be changed")]
    PasswordExpired,
    /// The credentials were right, and the account needs another factor.
    #[error("the account needs another authentication factor")]
    MoreFactors(Arc<Receipt>),

    #[error("{url} does not answer like Keystone: {what}")]
    NotKeystone { url: String, what: String },
    /// `auth_url` is the one that leads there, if that is clear and no less secure.
    #[error(
        "{url} does not answer like Keystone: it redirects to {target}, and no redirect is followed"
    )]
    Redirected { url: String, target: String, auth_url: Option<String> },
    #[error("the web server at {host} does not take a token of {bytes} bytes: HTTP {status}")]
    TokenTooLong { host: String, bytes: usize, status: u16 },
    #[error("the reply of {host} is larger than the limit of {} MiB", limit >> 20)]
    TooLarge { host: String, limit: usize },
}

/// Proof of the factors given so far, good for a few minutes.
#[derive(Debug)]
pub struct Receipt {
    pub id: SecretString,
    /// The methods that have passed.
    pub passed: Vec<String>,
    /// Any one of these lists of methods completes the login.
    pub rules: Vec<Vec<String>>,
}

impl Error {
    /// What to do about it, where that is the same for both programs.
    pub fn remedy(&self) -> Option<String> {
        match self {
            Self::Tls { remedy, .. } => remedy.map(str::to_owned),
            Self::Proxy { .. } => Some(
                "check that the proxy runs, and lets you reach that host; or add the host to NO_PROXY".to_owned(),
            ),
            Self::Redirected { auth_url, .. } => Some(format!("use {} as Keystone's URL", auth_url.as_ref()?)),
            Self::TokenTooLong { .. } => {
                Some("ask the cloud's operators to raise that server's limit for one header".to_owned())
            }
            _ => None,
        }
    }

    /// Whether Keystone itself said that the token or secret is no good. No outage counts.
    pub fn is_rejection(&self) -> bool {
        matches!(self, Self::Refused { status: 401 | 404, .. } | Self::PasswordExpired)
    }

    /// Whether the same request may succeed later with no change on this side.
    pub fn is_outage(&self) -> bool {
        matches!(
            self,
            Self::Unreachable { .. }
                | Self::Proxy { .. }
                | Self::Broken { .. }
                | Self::Timeout { .. }
                | Self::Unavailable { .. }
        )
    }
}
