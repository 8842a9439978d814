//! An OpenID Connect provider: its endpoints, the forms that we post there, and its errors.
//!
//! It is reached over Keystone's transport, so with the same CAs and limits.

use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use keystone_shared::{Endpoint, Error as ApiError, Reply, Transport};
use reqwest::header::ACCEPT;
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;
use url::Url;

use crate::cache::{Grantor, KeptSecret};
use crate::environment::Environment;
use crate::error::{Error, Kind, MAX_QUOTED_CHARS, Result, TRY_LATER};
use crate::keystone::Keystone;
use crate::settings::{Key, Login};

const CHECK_ENDPOINTS: &str = "check OS_DISCOVERY_ENDPOINT or OS_ACCESS_TOKEN_ENDPOINT";

pub type Form<'a> = Vec<(&'a str, &'a str)>;

/// A JSON reply, whose other fields may have any type. It holds tokens, so it has no `Debug`.
#[derive(serde::Deserialize)]
pub struct Fields(BTreeMap<String, Value>);

impl Fields {
    pub fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    /// Some providers quote their numbers.
    pub fn seconds(&self, name: &str) -> Option<Duration> {
        let number = self.0.get(name)?.as_u64().or_else(|| self.text(name)?.parse().ok());
        number.map(Duration::from_secs)
    }
}

/// Why a post brought nothing. A refusal's words may repeat a secret: see [`Provider::explain`].
pub enum Failure {
    Unanswered(ApiError),
    Refused { code: String, description: Option<String> },
    NotOauth,
}

/// The settings of our client at the provider.
pub struct Client {
    pub id: String,
    /// Its error counts only if an endpoint has to be discovered.
    discovery_endpoint: Result<Url>,
    /// With none, that of the discovery document.
    token_endpoint: Option<Url>,
}

impl Client {
    pub fn from_settings(login: &Login) -> Result<Self> {
        Ok(Self {
            id: login.required(Key::ClientId)?,
            discovery_endpoint: (login.parsed(Key::DiscoveryEndpoint, web_url))
                .and_then(|url| url.ok_or_else(|| login.missing(Key::DiscoveryEndpoint))),
            token_endpoint: login.parsed(Key::AccessTokenEndpoint, web_url)?,
        })
    }
}

pub fn web_url(text: &str) -> Result<Url, &'static str> {
    let is_web = |url: &Url| matches!(url.scheme(), "https" | "http");
    let url = Url::parse(text).ok().filter(is_web);
    url.ok_or("it must be an https:// or http:// URL")
}

pub struct Provider<'a> {
    pub keystone: &'a Keystone,
    pub client: &'a Client,
    pub client_secret: Option<SecretString>,
    /// Fetched at first use.
    document: OnceCell<Result<Fields>>,
}

impl<'a> Provider<'a> {
    pub fn new(
        keystone: &'a Keystone,
        client: &'a Client,
        client_secret: Option<SecretString>,
    ) -> Self {
        Self { keystone, client, client_secret, document: OnceCell::new() }
    }

    pub fn token_endpoint(&self) -> Result<Url> {
        (self.client.token_endpoint.clone()).map_or_else(|| self.discovered("token_endpoint"), Ok)
    }

    /// The endpoint called `name` in the discovery document.
    pub fn discovered(&self, name: &str) -> Result<Url> {
        let url = self.client.discovery_endpoint.clone()?;
        let document = self.document.get_or_init(|| self.discover(&url));
        endpoint_in(document.as_ref().map_err(Clone::clone)?, name, &url)
    }

    fn discover(&self, url: &Url) -> Result<Fields> {
        let transport = self.keystone.client.transport();
        let request = call(transport, transport.request(Method::GET, url.clone()));
        let reply = self.keystone.run(request).map_err(of_transport)?;
        let document =
            serde_json::from_slice(&reply.body).ok().filter(|_| reply.status.is_success());
        document.ok_or_else(|| {
            unexpected(format!("no discovery document (HTTP {})", reply.status)).with_hint(
                "OS_DISCOVERY_ENDPOINT usually ends in /.well-known/openid-configuration",
            )
        })
    }

    /// Whom a refresh token is from. It is revoked only at an endpoint from a discovery document
    /// that names this very token endpoint.
    pub fn grantor(&self) -> Result<Grantor> {
        let token_endpoint = self.token_endpoint()?;
        let is_own = self.discovered("token_endpoint").is_ok_and(|url| url == token_endpoint);
        let revocation_endpoint = self.discovered("revocation_endpoint").ok().filter(|_| is_own);
        Ok(Grantor {
            client_id: self.client.id.clone(),
            token_endpoint: token_endpoint.into(),
            revocation_endpoint: revocation_endpoint.map(String::from),
        })
    }

    /// The tokens for a grant's form, which carries the secrets `sent`.
    pub fn grant(&self, form: &Form<'_>, sent: &[&SecretString]) -> Result<Fields> {
        let url = self.token_endpoint()?;
        let reply = self.keystone.run(self.post(&url, form, "access_token"));
        reply.map_err(|failure| self.explain(failure, sent))
    }

    /// The reply to a form, if it is good and has the field `wanted`.
    pub async fn post(&self, url: &Url, form: &Form<'_>, wanted: &str) -> Result<Fields, Failure> {
        let transport = self.keystone.client.transport();
        let request = as_client(transport, url, &self.client.id, self.client_secret.as_ref(), form);
        let reply = call(transport, request).await.map_err(Failure::Unanswered)?;
        // The parser's message may quote a token.
        let fields: Fields = serde_json::from_slice(&reply.body).or(Err(Failure::NotOauth))?;
        match (reply.status, fields.text("error")) {
            (StatusCode::OK, _) if fields.text(wanted).is_some() => Ok(fields),
            (StatusCode::OK, _) | (_, None) => Err(Failure::NotOauth),
            (_, Some(code)) => Err(Failure::Refused {
                code: code.to_owned(),
                description: fields.text("error_description").map(str::to_owned),
            }),
        }
    }

    /// Why a post failed, in words that repeat neither `sent` nor the client's secret.
    pub fn explain(&self, failure: Failure, sent: &[&SecretString]) -> Error {
        let is_harmless = |text: &String| {
            let mut secrets = sent.iter().copied().chain(&self.client_secret);
            !secrets.any(|secret| text.contains(secret.expose_secret()))
        };
        match failure {
            Failure::Unanswered(error) => of_transport(error),
            Failure::Refused { code, description } => {
                let code = if is_harmless(&code) { &code } else { "an error" };
                refused(code, description.filter(is_harmless).as_deref())
            }
            Failure::NotOauth => unexpected("a reply that is not OAuth 2.0"),
        }
    }
}

/// Id and secret go unescaped, as from keystoneauth. Providers differ in what they undo, so only
/// the same bytes make every secret work that works with `openstack`.
fn as_client(
    transport: &Transport,
    url: &Url,
    id: &str,
    secret: Option<&SecretString>,
    form: &Form<'_>,
) -> RequestBuilder {
    let mut request = transport.request(Method::POST, url.clone());
    let mut form = form.clone();
    match secret {
        Some(secret) => request = request.basic_auth(id, Some(secret.expose_secret())),
        None if form.contains(&("client_id", id)) => {}
        None => form.push(("client_id", id)),
    }
    request.header(ACCEPT, "application/json").form(&form)
}

async fn call(transport: &Transport, request: RequestBuilder) -> Result<Reply, ApiError> {
    let reply = transport.send(request).await?;
    reply.outage().map_or(Ok(reply), Err)
}

/// Secrets go there, so it may not be less secure than the `source` of the document.
fn endpoint_in(document: &Fields, name: &str, source: &Url) -> Result<Url> {
    let url = document.text(name).and_then(|url| Url::parse(url).ok());
    url.filter(|url| url.scheme() == "https" || url.scheme() == source.scheme())
        .ok_or_else(|| unexpected(format!("a discovery document with no https {name}")))
}

/// Revokes a refresh token (RFC 7009). False where its provider has no endpoint for that.
pub fn revoke_refresh_token(
    kept: &KeptSecret,
    token: &SecretString,
    client_secret: impl FnOnce() -> Result<Option<SecretString>>,
    timeout: Duration,
    environment: &Environment,
) -> Result<bool> {
    let Some(Grantor { client_id, revocation_endpoint: Some(url), .. }) = &kept.grantor else {
        return Ok(false);
    };
    let url = web_url(url).map_err(Error::failed)?;
    let endpoint: Endpoint = (kept.auth_url.parse())
        .map_err(|problem| Error::failed(format!("its auth URL {problem}")))?;
    let keystone = Keystone::new(&endpoint, &kept.tls, timeout, environment)?;
    let transport = keystone.client.transport();
    let form = vec![("token", token.expose_secret()), ("token_type_hint", "refresh_token")];
    let request = as_client(transport, &url, client_id, client_secret()?.as_ref(), &form);
    let reply = keystone.run(transport.send(request)).map_err(of_transport)?;
    match reply.status {
        status if status.is_success() => Ok(true),
        status => Err(Error::failed(format!("the identity provider answered HTTP {status}"))),
    }
}

fn of_transport(cause: ApiError) -> Error {
    let is_failing = matches!(cause, ApiError::Unavailable { .. });
    let hint = if is_failing { TRY_LATER } else { CHECK_ENDPOINTS };
    let error = Error::of_transport("identity provider", cause, hint);
    if error.kind == Kind::Outage { Error { kind: Kind::ProviderOutage, ..error } } else { error }
}

/// An OAuth 2.0 error. An unknown one counts as a refused secret, which may lock an account.
pub fn refused(code: &str, description: Option<&str>) -> Error {
    let (kind, hint) = match code {
        "invalid_scope" => (Kind::Other, "check OS_OPENID_SCOPE"),
        "unsupported_grant_type" => {
            (Kind::Other, "check OS_AUTH_TYPE: this client may not use that method")
        }
        // Keycloak says this of a wrong secret too.
        "unauthorized_client" => (
            Kind::Refused,
            "check OS_CLIENT_SECRET, and that this client may use the method in OS_AUTH_TYPE",
        ),
        "server_error" | "temporarily_unavailable" => (Kind::ProviderOutage, "try again later"),
        "invalid_client" => (Kind::Refused, "check OS_CLIENT_ID and OS_CLIENT_SECRET"),
        "access_denied" | "expired_token" => {
            (Kind::Refused, "log in again, and approve it in time")
        }
        _ => (Kind::Refused, "check the user, password or code for the identity provider"),
    };
    let said = description.map_or(code.to_owned(), |description| format!("{code} ({description})"));
    let said: String = said.chars().take(MAX_QUOTED_CHARS).collect();
    Error::new(kind, format!("the identity provider refused the login: {said}")).with_hint(hint)
}

pub fn unexpected(what: impl Display) -> Error {
    Error::failed(format!("the identity provider sent {what}")).with_hint(CHECK_ENDPOINTS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discovered_endpoint_is_never_less_secure_than_its_document() {
        for (source, endpoint, is_used) in [
            ("https://idp.test", "https://other.test/token", true),
            ("http://idp.test", "http://idp.test/token", true),
            ("https://idp.test", "http://idp.test/token", false),
            ("http://idp.test", "file:///token", false),
        ] {
            let document = Fields([("token_endpoint".to_owned(), endpoint.into())].into());
            let found = endpoint_in(&document, "token_endpoint", &source.parse().unwrap());
            assert_eq!(found.is_ok(), is_used, "{endpoint}");
        }
    }
}
