//! Tells by its shape that a token cannot be Keystone's.
//!
//! The API server sends every token that nothing else accepted, among them other services' valid
//! credentials. Those must not reach Keystone or its logs.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use keystone_shared::text::shell_word;
use serde::de::IgnoredAny;
use tokio::time::Instant;

use crate::lock;
use crate::metrics::metrics;

/// Huawei's clouds issue tokens of up to half of this.
pub const MAX_TOKEN_BYTES: usize = 64 << 10;

/// Why a token was refused without asking Keystone.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum Screened {
    #[error("the token is longer than {MAX_TOKEN_BYTES} bytes")]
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
    #[error("the cluster token is for another cluster: its audience is not in --audience")]
    Audience,
    #[error(
        "the cluster token is not signed with ES256 or RS256 by a key that the issuer publishes"
    )]
    IssuerKey,
    #[error("the cluster token lacks one of our issuer's claims")]
    Claims,
    #[error("it is no token of --issuer-url, and there is no --keystone-url to ask")]
    NoKeystone,
}

impl Screened {
    /// The `reason` in metrics and the log.
    pub fn label(self) -> &'static str {
        match self {
            Self::TooLong => "too_long",
            Self::Alphabet => "alphabet",
            Self::Bootstrap => "bootstrap",
            Self::Foreign => "foreign",
            Self::Signature => "signature",
            Self::Expired => "expired",
            Self::Audience => "audience",
            Self::IssuerKey => "issuer_key",
            Self::Claims => "claims",
            Self::NoKeystone => "no_keystone",
        }
    }

    /// For a user's token. Most reasons meet other services' tokens too.
    fn hint(self, issuer: &str) -> String {
        let text = match self {
            Self::TooLong | Self::Alphabet | Self::Bootstrap => {
                "have the user run: kubectl keystone doctor"
            }
            Self::Foreign => {
                "for cluster tokens, pass their issuer as --issuer-url, and --audience"
            }
            Self::Signature => "copy Keystone's newest public key into --jws-public-keys",
            Self::Expired => "compare the clocks, and have the user run: kubectl keystone login",
            Self::Audience => "the audit line before this one has both audiences",
            Self::IssuerKey => "give all of the issuer's replicas the same keys",
            Self::Claims => "upgrade the issuer and the webhook to the same release",
            Self::NoKeystone => {
                let url = shell_word(issuer);
                return format!(
                    "have the user run: kubectl keystone kubeconfig --os-issuer-url {url}"
                );
            }
        };
        text.into()
    }
}

/// Passes a token that has the shape of a Fernet token, of other base64, or of a Keystone JWS.
pub fn check(token: &str) -> Result<(), Screened> {
    let in_alphabet = |byte: u8| byte.is_ascii_alphanumeric() || b"-_=.+/".contains(&byte);
    if token.is_empty() || !token.bytes().all(in_alphabet) {
        return Err(Screened::Alphabet);
    }
    match token.splitn(4, '.').collect::<Vec<_>>()[..] {
        [_fernet] => Ok(()),
        [id, secret] if id.len() == 6 && secret.len() == 16 => Err(Screened::Bootstrap),
        [_header, claims, _signature] if has_keystones_claims(claims) => Ok(()),
        _ => Err(Screened::Foreign),
    }
}

fn has_keystones_claims(encoded: &str) -> bool {
    let json = URL_SAFE_NO_PAD.decode(encoded).unwrap_or_default();
    serde_json::from_slice::<BTreeMap<String, IgnoredAny>>(&json)
        .is_ok_and(|claims| claims.keys().any(|name| name.starts_with("openstack_")))
}

const LOG_PERIOD: Duration = Duration::from_secs(60);

/// Counts the tokens that are screened out. Each reason is logged now and then, since a flood of
/// them must not flood the log.
#[derive(Default)]
pub struct ScreeningLog {
    /// For each reason, when it may be logged again.
    quiet_until: Mutex<HashMap<Screened, Instant>>,
}

impl ScreeningLog {
    pub fn record(&self, screened: Screened, issuer: &str, now: Instant) {
        let (reason, detail) = (screened.label(), screened.to_string());
        let total = metrics().screened_tokens.with([reason]).inc() + 1;
        if self.is_due(screened, now) {
            tracing::info!(
                reason,
                detail,
                hint = screened.hint(issuer),
                total,
                "token screened out"
            );
        } else {
            tracing::debug!(reason, detail, hint = screened.hint(issuer), "token screened out");
        }
    }

    fn is_due(&self, screened: Screened, now: Instant) -> bool {
        let mut all = lock(&self.quiet_until);
        let until = all.entry(screened).or_insert(now);
        let is_due = now >= *until;
        if is_due {
            *until = now + LOG_PERIOD;
        }
        is_due
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn jwt(claims: &Value) -> String {
        format!("e30.{}.c2ln", URL_SAFE_NO_PAD.encode(claims.to_string()))
    }

    #[test]
    fn tells_keystones_tokens_from_others() {
        let cases = [
            ("gAAAAABn-x_Y9w==".to_owned(), Ok(())),
            ("MIIa+b/c-d=".to_owned(), Ok(())),
            (jwt(&json!({"sub": "u", "openstack_methods": ["password"]})), Ok(())),
            (jwt(&json!({"kubernetes.io": {"openstack_x": 1}})), Err(Screened::Foreign)),
            (jwt(&json!(["openstack_methods"])), Err(Screened::Foreign)),
            ("a.b.c.d.e".to_owned(), Err(Screened::Foreign)),
            ("abcdef.0123456789abcdef".to_owned(), Err(Screened::Bootstrap)),
            (String::new(), Err(Screened::Alphabet)),
            ("gAAAA\r\nX-Header: 1".to_owned(), Err(Screened::Alphabet)),
            ("sha256~abc".to_owned(), Err(Screened::Alphabet)),
        ];
        for (token, expected) in cases {
            assert_eq!(check(&token), expected, "{token}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn any_fernet_token_passes(token in "gAAAAA[A-Za-z0-9_-]{50,300}={0,2}") {
            prop_assert_eq!(check(&token), Ok(()));
        }

        #[test]
        fn one_stray_character_fails_a_token(token in "[a-z]{0,9}[^A-Za-z0-9_=.+/-][a-z]{0,9}") {
            prop_assert_eq!(check(&token), Err(Screened::Alphabet));
        }

        #[test]
        fn no_jwt_passes_for_its_values(name in "[a-n]{1,12}", value in "openstack_.{0,12}") {
            prop_assert_eq!(check(&jwt(&json!({name: value}))), Err(Screened::Foreign));
        }
    }

    #[test]
    fn each_reason_is_due_once_a_minute() {
        let (log, start) = (ScreeningLog::default(), Instant::now());
        let due = |screened, seconds| log.is_due(screened, start + Duration::from_secs(seconds));
        assert!(due(Screened::Foreign, 0) && due(Screened::TooLong, 1));
        assert!(!due(Screened::Foreign, 59) && due(Screened::Foreign, 60));
    }
}
