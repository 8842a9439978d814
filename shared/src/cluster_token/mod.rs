//! What the plugin, the issuer and the cluster must agree on for a cluster token.

mod audience;

use std::fmt;
use std::str::FromStr;

use url::Url;

pub use self::audience::{
    AudienceError, MAX_AUDIENCE_BYTES, MAX_BUNDLE_BYTES, audience, is_audience,
};

/// The words of RFC 8693 for an exchange, and for the Keystone token in it.
pub const GRANT_TYPE: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
pub const SUBJECT_TOKEN_TYPE: &str = "urn:ietf:params:oauth:token-type:access_token";
/// The one error that says that the Keystone token is dead.
pub const INVALID_GRANT: &str = "invalid_grant";

/// An https URL in one spelling, with no slash at its end.
#[derive(Clone, Debug, PartialEq)]
pub struct IssuerUrl(Url);

/// It does not quote the URL, which may hold a password.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum IssuerUrlError {
    #[error("it must be an https:// URL, since tokens and keys travel over it")]
    NotHttps,
    #[error("it must have no user, password, query or fragment")]
    NotPlain,
    #[error("its path may have only letters, digits and - . _ ~ /")]
    Path,
}

impl FromStr for IssuerUrl {
    type Err = IssuerUrlError;

    fn from_str(text: &str) -> Result<Self, IssuerUrlError> {
        let url = Url::parse(text).ok().filter(|url| url.scheme() == "https");
        let url = url.ok_or(IssuerUrlError::NotHttps)?;
        if url.authority().contains('@') || url.query().is_some() || url.fragment().is_some() {
            return Err(IssuerUrlError::NotPlain);
        }
        if !url.path().chars().all(|c| c.is_ascii_alphanumeric() || "-._~/".contains(c)) {
            return Err(IssuerUrlError::Path);
        }
        Ok(Self(url))
    }
}

impl IssuerUrl {
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_end_matches('/')
    }

    pub fn discovery(&self) -> Url {
        self.below("/.well-known/openid-configuration")
    }

    pub fn keys(&self) -> Url {
        self.below("/keys")
    }

    pub fn token(&self) -> Url {
        self.below("/token")
    }

    fn below(&self, path: &str) -> Url {
        let mut url = self.0.clone();
        url.set_path(&format!("{}{path}", self.0.path().trim_end_matches('/')));
        url
    }
}

impl fmt::Display for IssuerUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_has_one_spelling_and_is_https() {
        let url: IssuerUrl = "HTTPS://Issuer.test:443/k8s//".parse().unwrap();
        assert_eq!(url.as_str(), "https://issuer.test/k8s");
        assert_eq!(url.token().as_str(), "https://issuer.test/k8s/token");
        for text in
            ["http://a", "a", "https://u:p@a", "https://a?b", "https://a/{b}", "https://a/*b"]
        {
            assert!(text.parse::<IssuerUrl>().is_err(), "{text}");
        }
    }
}
