//! `v3websso`: the login page of the cloud's dashboard, which posts Keystone's token to us.

use std::net::Ipv6Addr;
use std::num::NonZeroU16;

use keystone_shared::{Token, TokenInfo};
use url::{Host, Url};

use super::common::attempt::Attempt;
use super::common::browser::{self, Expected, Route};
use super::common::federation::{self, Federation};
use super::common::method::Method;
use crate::cache::{EntryKey, Stage};
use crate::error::{Error, Kind, Result};
use crate::settings::{AuthType, Key, Login};

const DEFAULT_HOST: &str = "localhost";
const DEFAULT_PORT: u16 = 9990;

pub struct WebSso {
    federation: Federation,
    /// Spelled as keystoneauth does, since Keystone compares it letter by letter.
    callback: String,
}

impl Method for WebSso {
    const AUTH_TYPE: AuthType = AuthType {
        keys: &[
            federation::KEYS,
            browser::KEYS,
            &[Key::RedirectHost, Key::RedirectPort],
        ],
        required: |_| federation::KEYS.to_vec(),
        needs_browser: true,
        ..AuthType::named("v3websso")
    };

    fn from_settings(login: &Login) -> Result<Self> {
        let host = login.parsed(Key::RedirectHost, host_in_url)?;
        let port = login.parsed(Key::RedirectPort, |text| {
            text.parse().or(Err("it must be from 1 to 65535"))
        })?;
        let host = host.as_deref().unwrap_or(DEFAULT_HOST);
        let port = port.map_or(DEFAULT_PORT, NonZeroU16::get);
        Ok(Self {
            federation: Federation::from_settings(login)?,
            callback: format!("http://{host}:{port}/auth/websso/"),
        })
    }

    fn log_in(self, attempt: &mut Attempt) -> Result<Token> {
        federation::with_scope(attempt.session, self.unscoped_token(attempt))
    }
}

impl WebSso {
    fn unscoped_token(&self, attempt: &mut Attempt) -> Result<Token> {
        let session = attempt.session;
        let keystone = session.keystone()?;
        let url = Url::parse(&self.callback)
            .map_err(|cause| Error::usage(format!("redirect_host is no host: {cause}")))?;
        let Federation { provider, protocol } = &self.federation;
        let page = (session.login.endpoint).websso_url(provider, protocol, &self.callback);
        let expected = Expected::Token {
            keystone: page.origin(),
        };
        match browser::visit(attempt, |_| page, Route { url, expected }) {
            Ok(token) => {
                let token = keystone.validate(&token)?;
                self.ensure_expected(attempt, &token.info).map(|()| token)
            }
            Err(error) if error.kind == Kind::Unanswered => Err(error.with_hint(format!(
                "allow longer with --os-login-timeout; if Keystone showed an error, its \
                 operators must add {} to trusted_dashboard",
                self.callback
            ))),
            Err(error) => Err(error),
        }
    }

    /// Any page can post to the listener, and would so have the user work in its author's account.
    fn ensure_expected(&self, attempt: &Attempt, token: &TokenInfo) -> Result<()> {
        let session = attempt.session;
        let Federation { provider, protocol } = &self.federation;
        let refused = |why: String| {
            let (name, login) = (&token.user.name, session.command_line("login"));
            Err(
                Error::failed(format!("the browser brought a token of {name:?}, {why}")).with_hint(
                    format!("to log in afresh, or as another user, run: {login}"),
                ),
            )
        };
        let its_provider = token
            .user
            .federation
            .as_ref()
            .and_then(|it| it.identity_provider.as_ref());
        if !token
            .methods
            .iter()
            .any(|method| method == protocol || method == "mapped")
            || its_provider.is_some_and(|it| it.id != *provider)
        {
            return refused(format!(
                "which is not from a login at {provider} by {protocol}"
            ));
        }
        let tokens = session
            .cache
            .tokens_of(&EntryKey::of(&session.login).account);
        match tokens
            .iter()
            .max_by_key(|it| (it.key.stage != Stage::Retired, it.facts.expires_at))
        {
            Some(last) if last.facts.user.id != token.user.id && !attempt.is_explicit() => {
                refused(format!("and this login is that of {}", last.facts.user))
            }
            _ => Ok(()),
        }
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
