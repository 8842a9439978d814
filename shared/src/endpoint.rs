//! Where Keystone's v3 API is, worked out from an auth URL with no discovery request.

use std::fmt;
use std::str::FromStr;

use url::{Host, Position, Url};

/// A normalised auth URL that ends in `/v3`. Two spellings of one Keystone compare equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Endpoint(Url);

/// Completes the sentence "the auth URL …". It does not quote the URL, which may hold a password.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum EndpointError {
    #[error("must start with https:// or http://")]
    Scheme,
    #[error("is not a URL: {0}")]
    Syntax(url::ParseError),
    #[error("must not hold a user name or password")]
    Credentials,
    #[error("must not have a query or a fragment")]
    Query,
}

impl FromStr for Endpoint {
    type Err = EndpointError;

    fn from_str(auth_url: &str) -> Result<Self, EndpointError> {
        let mut url = Url::parse(auth_url).map_err(|error| match error {
            url::ParseError::RelativeUrlWithoutBase => EndpointError::Scheme,
            other => EndpointError::Syntax(other),
        })?;
        if !matches!(url.scheme(), "https" | "http") {
            return Err(EndpointError::Scheme);
        }
        if !url.username().is_empty() || url.password().is_some() {
            return Err(EndpointError::Credentials);
        }
        if url.query().is_some() || url.fragment().is_some() {
            return Err(EndpointError::Query);
        }
        let path = url.path().trim_end_matches('/');
        let root = path.strip_suffix("/v3").or(path.strip_suffix("/v2.0")).unwrap_or(path);
        url.set_path(&format!("{}/v3", root.trim_end_matches('/')));
        Ok(Self(url))
    }
}

impl Endpoint {
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Host and port, for messages and prompts.
    pub fn host(&self) -> &str {
        host_and_port(&self.0)
    }

    pub fn is_https(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// Whether nobody on the network can read a request: it has TLS, or stays on this machine.
    pub fn is_private(&self) -> bool {
        self.is_https() || is_loopback(&self.0)
    }

    /// The URL of a resource below `/v3`. Each segment is escaped, so it stays one segment.
    pub fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(segments);
        }
        url
    }

    /// The page that starts a browser login and then posts the token to `origin`.
    pub fn websso_url(&self, identity_provider: &str, protocol: &str, origin: &str) -> Url {
        let mut url = self.url(&[
            "auth",
            "OS-FEDERATION",
            "identity_providers",
            identity_provider,
            "protocols",
            protocol,
            "websso",
        ]);
        url.query_pairs_mut().append_pair("origin", origin);
        url
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        name => name == Some(Host::Domain("localhost")),
    }
}

pub(crate) fn host_and_port(url: &Url) -> &str {
    &url[Position::BeforeHost..Position::AfterPort]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn endpoint(url: &str) -> Endpoint {
        url.parse().unwrap()
    }

    #[test]
    fn accepts_the_urls_that_clouds_hand_out() {
        for (given, expected) in [
            ("http://host/identity", "http://host/identity/v3"),
            ("https://host:5000", "https://host:5000/v3"),
            ("https://host:5000/v3/", "https://host:5000/v3"),
            ("https://host:5000//v3//", "https://host:5000/v3"),
            ("https://host:5000/v2.0/", "https://host:5000/v3"),
            (" HTTPS://Host:443/v3\r", "https://host/v3"),
            ("https://v3", "https://v3/v3"),
            ("https://v3.example/vault/env3", "https://v3.example/vault/env3/v3"),
            ("https://host/v3/keystonev3", "https://host/v3/keystonev3/v3"),
            ("http://[::1]:5000/v3", "http://[::1]:5000/v3"),
        ] {
            assert_eq!(endpoint(given).as_str(), expected);
        }
    }

    #[test]
    fn rejects_what_is_no_auth_url() {
        for (given, expected) in [
            ("host/v3", EndpointError::Scheme),
            ("host:5000/v3", EndpointError::Scheme),
            ("https://alice:secret@host/v3", EndpointError::Credentials),
            ("https://host/v3?x=1", EndpointError::Query),
            ("https://host:99999", EndpointError::Syntax(url::ParseError::InvalidPort)),
        ] {
            assert_eq!(given.parse::<Endpoint>(), Err(expected));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn normalising_twice_changes_nothing(path in "(/|v3|v2\\.0|identity|%20|é){0,6}") {
            let once = endpoint(&format!("https://host/{path}"));
            prop_assert!(once.as_str().ends_with("/v3"));
            prop_assert_eq!(endpoint(once.as_str()), once);
        }

        #[test]
        fn an_id_stays_one_segment(id in "[a-z][ -~é]{0,12}") {
            let url = endpoint("https://host").url(&["users", &id, "groups"]);
            prop_assert_eq!(url.path_segments().unwrap().count(), 4);
            prop_assert!(url.query().is_none() && url.fragment().is_none());
        }
    }
}
