//! A failure as the user sees it: one line with the cause, a hint, and an exit status.

use std::fmt;

/// Of a server's own words.
pub const MAX_QUOTED_CHARS: usize = 300;
pub const TRY_LATER: &str = "try again later, or tell the cloud's operators";

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// Wrong usage or settings.
    Usage,
    /// Someone has to type something, and there is no terminal.
    NeedsPerson,
    /// A server refused a secret, so sending it again may lock an account.
    Refused,
    /// An issuer got a live token, and does not admit its user or its kind.
    NotAdmitted,
    /// A server's certificate leads to no CA that is trusted.
    UnknownCa,
    /// Keystone did not answer, and may later.
    Outage,
    /// The same, of an identity provider.
    ProviderOutage,
    /// A program that was to print a secret did not.
    Command,
    /// Nobody answered a prompt, or finished a browser login, in time.
    Unanswered,
    /// A login through an identity provider was refused, or went wrong.
    Federation,
    /// The same caller's last try failed a moment ago, so none was made.
    NotRetried,
    /// The program that `exec` was to start cannot run. As in a shell, the status is 127 if it
    /// was not found, and otherwise 126.
    NotStarted {
        is_missing: bool,
    },
    /// Whoever read stdout has gone, as `head` does. That needs no message.
    ReaderGone,
    Other,
}

impl Kind {
    /// Whether each of kubectl's five tries would wait as long again, or open another browser tab.
    pub fn is_costly_to_repeat(self) -> bool {
        !matches!(
            self,
            Self::Usage | Self::NeedsPerson | Self::Refused | Self::UnknownCa | Self::Other
        )
    }
}

#[derive(Clone, Debug)]
pub struct Error {
    pub kind: Kind,
    pub message: String,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(kind: Kind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Kind::Usage, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(Kind::Other, message)
    }

    /// For another `server` than Keystone. `hint` replaces those that are about Keystone's URL.
    pub fn of_transport(server: &str, cause: keystone_shared::Error, hint: &str) -> Self {
        use keystone_shared::Error::{Timeout, UnknownCa};
        let has_own_hint =
            cause.remedy().is_some() || matches!(cause, UnknownCa { .. } | Timeout { .. });
        let error = Self { message: format!("{server}: {cause}"), ..cause.into() };
        if has_own_hint { error } else { error.with_hint(hint) }
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn exit_status(&self) -> u8 {
        match self.kind {
            Kind::Usage | Kind::NeedsPerson => 2,
            Kind::NotStarted { is_missing } => 126 + u8::from(is_missing),
            _ => 1,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<keystone_shared::Error> for Error {
    fn from(error: keystone_shared::Error) -> Self {
        use keystone_shared::Error::*;
        let kind = match &error {
            Setup(_) => Kind::Usage,
            UnknownCa { .. } => Kind::UnknownCa,
            _ if error.is_rejection() => Kind::Refused,
            _ if error.is_outage() => Kind::Outage,
            _ => Kind::Other,
        };
        let hint = match &error {
            Unreachable { .. } | Broken { .. } => {
                Some("check the auth URL (OS_AUTH_URL), your network or VPN, and HTTPS_PROXY")
            }
            Timeout { .. } => Some("check your network or VPN, or allow longer with --timeout"),
            Unavailable { .. } => Some(TRY_LATER),
            UnknownCa { .. } => Some(
                "name the cloud's CA file with OS_CACERT, --os-cacert, or cacert in clouds.yaml",
            ),
            Tls { .. } => Some("check the auth URL's scheme and host, and OS_CACERT and OS_CERT"),
            NotKeystone { .. } | Redirected { .. } | TooLarge { .. } => Some(
                "the auth URL (OS_AUTH_URL) must be Keystone's, such as https://HOST:5000/v3; a cloud with only Identity v2.0 is not supported",
            ),
            PasswordExpired => {
                Some("set a new one in the cloud's dashboard, or ask an administrator to reset it")
            }
            Setup(_) | Refused { .. } | MoreFactors(_) | Proxy { .. } | TokenTooLong { .. } => None,
        };
        Self { kind, message: error.to_string(), hint: error.remedy().or(hint.map(str::to_owned)) }
    }
}
