//! Keystone's side of a login through an identity provider, which first gives an unscoped token.

use std::net::Ipv6Addr;
use std::num::NonZeroU16;

use keystone_shared::{Error as ApiError, Token, TokenInfo};
use secrecy::{ExposeSecret, SecretString};
use url::{Host, Url};

use super::attempt::Attempt;
use super::browser;
use super::keystone::rescope;
use super::listener::{Expected, Route};
use crate::cache::{EntryKey, Stage};
use crate::error::{Error, Kind, Result};
use crate::session::Session;
use crate::settings::{Key, Login};

const DEFAULT_HOST: &str = "localhost";
const DEFAULT_PORT: u16 = 9990;

/// Keystone's names for the identity provider and its protocol.
pub struct Federation {
    provider: String,
    protocol: String,
}

impl Federation {
    pub fn from_settings(login: &Login) -> Result<Self> {
        Ok(Self {
            provider: login.required(Key::IdentityProvider)?,
            protocol: login.required(Key::Protocol)?,
        })
    }

    /// Ends a login with the identity provider's token, or with the error of getting it.
    pub fn log_in(&self, session: &Session, bearer: Result<SecretString>) -> Result<Token> {
        with_scope(session, bearer.and_then(|bearer| self.trade(session, &bearer)))
    }

    fn trade(&self, session: &Session, bearer: &SecretString) -> Result<Token> {
        let keystone = session.keystone()?;
        let call = (keystone.client).federated_login(&self.provider, &self.protocol, bearer);
        keystone.run(call).map_err(|error| {
            let ApiError::Refused { status, message } = &error else {
                return error.into();
            };
            let host = session.login.endpoint.host();
            let message = format!(
                "{host} did not accept the identity provider's token (HTTP {status}): {message}"
            );
            Error::new(Kind::Refused, message).with_hint(
                "check OS_IDENTITY_PROVIDER and OS_PROTOCOL, and that the token has not expired; \
                 some clouds want OS_ACCESS_TOKEN_TYPE=id_token, or more in OS_OPENID_SCOPE",
            )
        })
    }
}

/// Ends a login with Keystone's unscoped token, or with the error of getting it.
fn with_scope(session: &Session, unscoped: Result<Token>) -> Result<Token> {
    let scoped = unscoped.and_then(|token| match session.login.scope {
        Some(_) => {
            // Keystone revokes neither of the two with the other.
            session.keep_for_logout(token.clone());
            rescope(session, &token.id)
        }
        None => Ok(token),
    });
    scoped.map_err(|error| match error.kind {
        Kind::Refused | Kind::Other => Error { kind: Kind::Federation, ..error },
        _ => error,
    })
}

/// `v3oidcaccesstoken`: an identity provider's token that the user has.
pub fn access_token(attempt: &mut Attempt) -> Result<Token> {
    let federation = Federation::from_settings(&attempt.session.login)?;
    let secret = attempt.secrets.required(Key::AccessToken);
    federation.log_in(attempt.session, secret.map(|it| it.value.expose_secret().trim().into()))
}

/// `v3websso`: the login page of the cloud's dashboard, which posts Keystone's token to us.
pub fn websso(attempt: &mut Attempt) -> Result<Token> {
    let login = &attempt.session.login;
    let host = login.parsed(Key::RedirectHost, host_in_url)?;
    let port = login
        .parsed(Key::RedirectPort, |text| text.parse().or(Err("it must be from 1 to 65535")))?;
    let host = host.as_deref().unwrap_or(DEFAULT_HOST);
    let port = port.map_or(DEFAULT_PORT, NonZeroU16::get);
    // Spelled as keystoneauth does, since Keystone compares it letter by letter.
    let callback = format!("http://{host}:{port}/auth/websso/");
    let federation = Federation::from_settings(login)?;
    with_scope(attempt.session, token_from_browser(attempt, &federation, &callback))
}

fn token_from_browser(
    attempt: &mut Attempt,
    federation: &Federation,
    callback: &str,
) -> Result<Token> {
    let session = attempt.session;
    let keystone = session.keystone()?;
    let url = Url::parse(callback)
        .map_err(|cause| Error::usage(format!("redirect_host is no host: {cause}")))?;
    let Federation { provider, protocol } = federation;
    let page = (session.login.endpoint).websso_url(provider, protocol, callback);
    let expected = Expected::Token { keystone: page.origin() };
    match browser::visit(attempt, |_| page, Route { url, expected }) {
        Ok(token) => {
            let token = keystone.validate(&token)?;
            ensure_expected(attempt, federation, &token.info).map(|()| token)
        }
        Err(error) if error.kind == Kind::Unanswered => Err(error.with_hint(format!(
            "allow longer with --os-login-timeout; if Keystone showed an error, its \
             operators must add {callback} to trusted_dashboard"
        ))),
        Err(error) => Err(error),
    }
}

/// Any page can post to the listener, and would so have the user work in its author's account.
fn ensure_expected(attempt: &Attempt, federation: &Federation, token: &TokenInfo) -> Result<()> {
    let session = attempt.session;
    let Federation { provider, protocol } = federation;
    let refused = |why: String| {
        let (name, login) = (&token.user.name, session.command_line("login"));
        Err(Error::failed(format!("the browser brought a token of {name:?}, {why}"))
            .with_hint(format!("to log in afresh, or as another user, run: {login}")))
    };
    let its_provider = token.user.federation.as_ref().and_then(|it| it.identity_provider.as_ref());
    if !token.methods.iter().any(|method| method == protocol || method == "mapped")
        || its_provider.is_some_and(|it| it.id != *provider)
    {
        return refused(format!("which is not from a login at {provider} by {protocol}"));
    }
    let tokens = session.cache.tokens_of(&EntryKey::of(&session.login).account);
    match tokens.iter().max_by_key(|it| (it.key.stage != Stage::Retired, it.facts.expires_at)) {
        Some(last) if last.facts.user.id != token.user.id && !attempt.is_explicit() => {
            refused(format!("and this login is that of {}", last.facts.user))
        }
        _ => Ok(()),
    }
}

fn host_in_url(text: &str) -> Result<String, &'static str> {
    let host = match text.parse::<Ipv6Addr>() {
        Ok(_) => format!("[{text}]"),
        Err(_) => text.to_owned(),
    };
    Host::parse(&host).or(Err("it must be a host name or an address"))?;
    Ok(host)
}
