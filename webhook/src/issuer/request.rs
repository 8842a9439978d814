//! The form of a token exchange (RFC 8693), and its errors (RFC 6749, section 5.2).

use std::borrow::Cow;
use std::sync::Arc;

use keystone_shared::cluster_token::{
    GRANT_TYPE, INVALID_GRANT, MAX_AUDIENCE_BYTES, SUBJECT_TOKEN_TYPE, is_audience,
};
use secrecy::SecretString;
use serde_json::json;
use url::form_urlencoded;

use crate::authn::MAX_TOKEN_BYTES;
use crate::clock::Skew;
use crate::identity::Refusal;

const FORM: &str = "application/x-www-form-urlencoded";
const FIELDS: [&str; 5] =
    ["grant_type", "subject_token", "subject_token_type", "audience", "requested_token_type"];
pub(super) const ISSUED_TOKEN_TYPE: &str = "urn:ietf:params:oauth:token-type:jwt";
/// Our JWT is an access token too, and client libraries ask for one unless they are told otherwise.
const REQUESTABLE_TYPES: [&str; 2] = [ISSUED_TOKEN_TYPE, SUBJECT_TOKEN_TYPE];
/// To ignore one of these would give another token than the client asked for.
const UNSUPPORTED: [&str; 2] = ["resource", "actor_token"];

pub struct Request {
    pub subject_token: SecretString,
    pub audience: String,
}

impl Request {
    pub fn parse(content_type: &str, body: &[u8]) -> Result<Self, Denial> {
        let media_type = content_type.split(';').next().unwrap_or_default();
        if !media_type.trim().eq_ignore_ascii_case(FORM) {
            return Err(Denial::Malformed(format!("the Content-Type must be {FORM}")));
        }
        let [grant_type, token, token_type, audience, requested] = fields(body)?;
        if grant_type? != GRANT_TYPE {
            return Err(Denial::OtherGrant);
        }
        let (token, audience) = (token?, audience?);
        let problem = if token_type? != SUBJECT_TOKEN_TYPE {
            format!("subject_token_type must be {SUBJECT_TOKEN_TYPE}")
        } else if requested.is_ok_and(|it| !REQUESTABLE_TYPES.contains(&&*it)) {
            format!("requested_token_type must be {}", REQUESTABLE_TYPES.join(" or "))
        } else if token.len() > MAX_TOKEN_BYTES {
            format!("subject_token is longer than {MAX_TOKEN_BYTES} bytes")
        } else if !is_audience(&audience) {
            format!("audience must be at most {MAX_AUDIENCE_BYTES} ASCII characters, with no space")
        } else {
            return Ok(Self {
                subject_token: token.as_ref().into(),
                audience: audience.into_owned(),
            });
        };
        Err(Denial::Malformed(problem))
    }
}

/// By RFC 6749, an empty field counts as absent, and an unknown one is ignored.
fn fields(body: &[u8]) -> Result<[Result<Cow<'_, str>, Denial>; FIELDS.len()], Denial> {
    let mut values = FIELDS.map(|_| None);
    for (name, value) in form_urlencoded::parse(body).filter(|(_, value)| !value.is_empty()) {
        if UNSUPPORTED.contains(&&*name) {
            return Err(Denial::Malformed(format!("{name} is not supported")));
        }
        let position = FIELDS.iter().position(|field| *field == name);
        if position.is_some_and(|position| values[position].replace(value).is_some()) {
            return Err(Denial::Malformed(format!("{name} is given more than once")));
        }
    }
    let missing = |position: usize| Denial::Malformed(format!("{} is missing", FIELDS[position]));
    Ok(std::array::from_fn(|position| values[position].take().ok_or_else(|| missing(position))))
}

/// Anybody may read these, so none quotes the request or names a server.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Denial {
    #[error("{0}")]
    Malformed(String),
    #[error("the only grant_type is that of RFC 8693's token exchange")]
    OtherGrant,
    #[error("the subject token is not a live token of this cloud's Keystone")]
    DeadToken,
    /// Like a dead token, it calls for a new login.
    #[error("{}", Refusal::VoidTrust)]
    VoidTrust,
    /// The token is live, so a new login would not help.
    #[error(transparent)]
    NotAdmitted(Arc<Refusal>),
    #[error("the token cannot be checked now, since Keystone is down or too busy")]
    Unavailable,
    #[error("the issuer has no signing key")]
    NoKey,
    /// Either may be the wrong one, so neither can date a token.
    #[error("the issuer's clock is {0} Keystone's")]
    Clock(Skew),
}

impl Denial {
    pub fn of_refusal(refusal: Arc<Refusal>) -> Self {
        match *refusal {
            Refusal::Invalid => Self::DeadToken,
            Refusal::VoidTrust => Self::VoidTrust,
            _ => Self::NotAdmitted(refusal),
        }
    }

    /// Whether the fault is on our side, so that the same request may work later.
    pub fn is_temporary(&self) -> bool {
        matches!(self, Self::Unavailable | Self::NoKey | Self::Clock(_))
    }

    /// The body of the reply.
    pub fn json(&self) -> String {
        let code = match self {
            Self::Malformed(_) | Self::NotAdmitted(_) => "invalid_request",
            Self::OtherGrant => "unsupported_grant_type",
            Self::DeadToken | Self::VoidTrust => INVALID_GRANT,
            Self::Unavailable | Self::NoKey | Self::Clock(_) => "temporarily_unavailable",
        };
        let is_barred = |c: char| !matches!(c, ' '..='~') || matches!(c, '"' | '\\');
        json!({"error": code, "error_description": self.to_string().replace(is_barred, "?")})
            .to_string()
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use secrecy::ExposeSecret;

    use super::*;

    fn form(token: &str, audience: &str) -> String {
        let values = [GRANT_TYPE, token, SUBJECT_TOKEN_TYPE, audience];
        form_urlencoded::Serializer::new(String::new())
            .extend_pairs(FIELDS.into_iter().zip(values))
            .finish()
    }

    #[test]
    fn names_what_is_wrong() {
        let good = form("t", "a");
        for (body, expected) in [
            (String::new(), "grant_type is missing"),
            (form("", "a"), "subject_token is missing"),
            (form("t", ""), "audience is missing"),
            (format!("{good}&audience=a"), "audience is given more than once"),
            (format!("{good}&resource=r"), "resource is not supported"),
            (form("t", "a b"), "with no space"),
            (form("t", &"a".repeat(513)), "at most 512"),
            (form(&"t".repeat(65537), "a"), "longer than 65536"),
            (good.replace("access_token", "jwt"), "subject_token_type must be"),
            ("grant_type=password".into(), "unsupported_grant_type"),
        ] {
            let reply = Request::parse(FORM, body.as_bytes()).err().unwrap().json();
            assert!(reply.contains(expected), "{reply}");
        }
        assert!(Request::parse("application/json", good.as_bytes()).is_err());
        assert!(
            Request::parse(
                &format!("{FORM}; charset=UTF-8"),
                format!("{good}&client_id=c").as_bytes()
            )
            .is_ok()
        );
    }

    #[test]
    fn only_a_type_that_we_issue_can_be_requested() {
        let problem = |kinds: &[&str]| {
            let field =
                |kind| format!("&requested_token_type=urn:ietf:params:oauth:token-type:{kind}");
            let body = form("t", "a") + &kinds.iter().map(field).collect::<String>();
            Request::parse(FORM, body.as_bytes()).err().map(|denial| denial.json())
        };
        assert_eq!([problem(&["jwt"]), problem(&["access_token"])], [None, None]);
        for kinds in [&["saml2"][..], &["refresh_token"], &["id_token"], &["jwt", "saml2"]] {
            let reply = problem(kinds).unwrap();
            assert!(reply.contains("invalid_request") && reply.contains("requested_token_type"));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn reads_back_any_token_and_audience(token in ".+", audience in "[!-~]{1,512}") {
            let request = Request::parse(FORM, form(&token, &audience).as_bytes()).unwrap();
            prop_assert_eq!((request.subject_token.expose_secret(), &request.audience), (&*token, &audience));
        }

        #[test]
        fn no_error_quotes_the_token(junk in vec(any::<u8>(), 0..8), at in 0..160usize) {
            let mut body = form("hunter2", "a").into_bytes();
            body.splice(at.min(body.len())..at.min(body.len()), junk);
            let reply = Request::parse(FORM, &body).err().map(|denial| denial.json());
            prop_assert!(!reply.unwrap_or_default().contains("hunter"));
        }
    }
}
