//! The federation settings, checked and with their defaults.

use std::net::Ipv6Addr;

use oauth2::{PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope};
use url::{Host, Url};

use crate::error::Result;
use crate::settings::{Key, Login, Value};

const DEFAULT_SCOPES: &str = "openid profile";

#[derive(Clone, Copy)]
pub struct Options<'a>(pub &'a Login);

impl Options<'_> {
    fn parsed<T>(
        self,
        key: Key,
        problem: &str,
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let check = |value: &Value| parse(value.text()).ok_or_else(|| value.invalid(key, problem));
        self.0.settings.get(key).map(check).transpose()
    }

    pub fn url(self, key: Key) -> Result<Option<Url>> {
        self.parsed(key, "it must be an https:// or http:// URL", |text| {
            let is_web = |url: &Url| matches!(url.scheme(), "https" | "http");
            Url::parse(text).ok().filter(is_web)
        })
    }

    pub fn scopes(self) -> Vec<Scope> {
        let scopes = self.0.text(Key::OpenidScope).unwrap_or(DEFAULT_SCOPES);
        scopes
            .split_whitespace()
            .map(|scope| Scope::new(scope.to_owned()))
            .collect()
    }

    pub fn pkce(self) -> Result<Option<(PkceCodeChallenge, PkceCodeVerifier)>> {
        self.parsed(
            Key::CodeChallengeMethod,
            "it must be S256 or plain",
            |text| match text {
                "S256" | "s256" => Some(PkceCodeChallenge::new_random_sha256()),
                "plain" => Some(PkceCodeChallenge::new_random_plain()),
                _ => None,
            },
        )
    }

    /// It keeps its spelling, since the provider compares it letter by letter.
    pub fn redirect_uri(self) -> Result<RedirectUrl> {
        let parse = |text: &str| RedirectUrl::new(text.to_owned()).ok();
        let uri = self.parsed(Key::RedirectUri, "it must be a URL", parse)?;
        uri.ok_or_else(|| {
            self.0.missing(Key::RedirectUri).with_hint(
                "give the client's redirect URI, such as http://localhost:8000, or else OS_CODE",
            )
        })
    }

    /// Spelled as keystoneauth does, since Keystone compares it letter by letter.
    pub fn websso_callback(self) -> Result<RedirectUrl> {
        let host = self.parsed(
            Key::RedirectHost,
            "it must be a host name or an address",
            |text| {
                let is_bare_ipv6 = text.parse::<Ipv6Addr>().is_ok();
                let host = if is_bare_ipv6 {
                    format!("[{text}]")
                } else {
                    text.to_owned()
                };
                Host::parse(&host).is_ok().then_some(host)
            },
        )?;
        let port = self.parsed(Key::RedirectPort, "it must be from 1 to 65535", |text| {
            text.parse::<u16>().ok().filter(|&port| port != 0)
        })?;
        let (host, port) = (host.as_deref().unwrap_or("localhost"), port.unwrap_or(9990));
        RedirectUrl::new(format!("http://{host}:{port}/auth/websso/")).map_err(|cause| {
            crate::error::Error::usage(format!("redirect_host is no host: {cause}"))
        })
    }
}
