//! Refresh tokens. Many providers accept each only once, so they are used under the account's lock,
//! and a new one is saved before anything else can fail.

use std::time::Duration;

use keystone_shared::Endpoint;
use oauth2::basic::BasicErrorResponseType::InvalidGrant;
use oauth2::{RefreshToken, RequestTokenError};
use reqwest::Method;
use secrecy::{ExposeSecret, SecretString};

use super::errors;
use super::options::web_url;
use super::provider::Provider;
use super::tokens::Tokens;
use crate::cache::{Grantor, KeptSecret, Record};
use crate::environment::Environment;
use crate::error::{Error, Kind, Result};
use crate::keystone::Keystone;
use crate::methods::common::attempt::Attempt;
use crate::session::Session;
use crate::terminal::debug;
use crate::terminal::output::warn;

const FIELD: &str = "refresh_token";

/// New tokens for the kept refresh token, or nothing where an ordinary login has to follow.
pub fn redeem(attempt: &Attempt, provider: &Provider) -> Result<Option<Tokens>> {
    let Session { login, cache, .. } = attempt.session;
    let is_providers = |kept: &Record<KeptSecret>| {
        let grantor = kept.facts.grantor.as_ref();
        grantor.is_some_and(|it| it.token_endpoint == provider.client.token_uri().as_str())
    };
    let Some(kept) = cache
        .refresh_token(login)
        .filter(|kept| !attempt.is_explicit() && is_providers(kept))
    else {
        return Ok(None);
    };
    let Ok(Some(token)) = cache.reveal(&kept).inspect_err(|error| warn(error)) else {
        return Ok(None);
    };

    debug::step("using the refresh token");
    let exposed = RefreshToken::new(token.expose_secret().to_owned());
    let request = provider.client.exchange_refresh_token(&exposed);
    match provider.keystone().run(request.request_async(provider)) {
        Ok(tokens) => {
            if let Ok(next) = tokens.field(FIELD) {
                keep(attempt, provider, &next);
            }
            Ok(Some(tokens))
        }
        Err(RequestTokenError::ServerResponse(refusal)) if *refusal.error() == InvalidGrant => {
            debug::step("the refresh token has ended");
            cache.remove(&kept).unwrap_or_else(warn);
            Ok(None)
        }
        Err(error) => {
            let is_unsent = matches!(error, RequestTokenError::Request(_));
            let error = provider.explain(error, &[&token]);
            if is_unsent || error.kind == Kind::ProviderOutage {
                return Err(error);
            }
            debug::step(format_args!("the refresh token is of no use: {error}"));
            Ok(None)
        }
    }
}

/// After an ordinary login, which may be another person's, the old refresh token must go.
pub fn replace(attempt: &Attempt, provider: &Provider, tokens: &Tokens) {
    let Session { login, cache, .. } = attempt.session;
    match (tokens.field(FIELD), cache.refresh_token(login)) {
        (Ok(token), _) => keep(attempt, provider, &token),
        (Err(_), Some(old)) => cache.remove(&old).unwrap_or_else(warn),
        (Err(_), None) => {}
    }
}

fn keep(attempt: &Attempt, provider: &Provider, token: &SecretString) {
    let Session { login, cache, .. } = attempt.session;
    let grantor = Grantor {
        client_id: provider.client.client_id().to_string(),
        token_endpoint: provider.client.token_uri().to_string(),
        revocation_endpoint: provider.revocation_endpoint().map(String::from),
    };
    if let Err(error) = cache.keep_refresh_token(login, grantor, token) {
        warn(format_args!("the refresh token is not kept: {error}"));
    }
}

/// Revokes a refresh token (RFC 7009). False where its provider has no endpoint for that.
pub fn revoke_refresh_token(
    kept: &KeptSecret,
    token: &SecretString,
    client_secret: impl FnOnce() -> Result<Option<SecretString>>,
    timeout: Duration,
    environment: &Environment,
) -> Result<bool> {
    let Some(Grantor {
        client_id,
        revocation_endpoint: Some(url),
        ..
    }) = &kept.grantor
    else {
        return Ok(false);
    };
    let url = web_url(url).map_err(Error::failed)?;
    let endpoint: Endpoint = (kept.auth_url.parse())
        .map_err(|problem| Error::failed(format!("its auth URL {problem}")))?;
    let keystone = Keystone::new(&endpoint, &kept.tls, timeout, environment)?;
    let transport = keystone.client.transport();
    let mut form = vec![("token", token.expose_secret()), ("token_type_hint", FIELD)];
    let mut request = transport.request(Method::POST, url);
    match client_secret()? {
        Some(secret) => request = request.basic_auth(client_id, Some(secret.expose_secret())),
        None => form.push(("client_id", client_id)),
    }
    let reply = keystone
        .run(transport.send(request.form(&form)))
        .map_err(errors::of_transport)?;
    match reply.status {
        status if status.is_success() => Ok(true),
        status => Err(Error::failed(format!(
            "the identity provider answered HTTP {status}"
        ))),
    }
}
