//! The OpenID Connect methods. Each gets the identity provider's tokens by its own grant, and
//! Keystone then trades one of them for its own.

use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use keystone_shared::{Error as ApiError, Token};
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep};
use url::Url;

use super::attempt::Attempt;
use super::browser;
use super::federation::Federation;
use super::listener::{Expected, Route};
use super::provider::{self, Client, Failure, Fields, Form, Provider, unexpected, web_url};
use crate::error::{Error, Kind, Result};
use crate::session::Session;
use crate::settings::{Key, Login};
use crate::terminal::debug;
use crate::terminal::output::{note, span, warn};

const REFRESH_TOKEN: &str = "refresh_token";
/// RFC 8628's default interval, and what each `slow_down` adds to it.
const POLL_STEP: Duration = Duration::from_secs(5);
const MIN_POLL_INTERVAL: Duration = Duration::from_secs(1);
const MAX_POLL_INTERVAL: Duration = Duration::from_secs(3600);
const MAX_OUTAGE_INTERVAL: Duration = Duration::from_secs(10);

/// The settings that the methods share.
struct Oidc {
    federation: Federation,
    client: Client,
    scope: String,
}

impl Oidc {
    fn from_settings(login: &Login) -> Result<Self> {
        let scope = login.text(Key::OpenidScope).unwrap_or("openid profile");
        Ok(Self {
            federation: Federation::from_settings(login)?,
            client: Client::from_settings(login)?,
            scope: scope.split_whitespace().collect::<Vec<_>>().join(" "),
        })
    }

    fn with_scope<'a>(&'a self, mut form: Form<'a>) -> Form<'a> {
        form.extend((!self.scope.is_empty()).then_some(("scope", &*self.scope)));
        form
    }

    /// Gets the provider's tokens with a refresh token or else with `grant`, and trades one of
    /// them at Keystone.
    fn log_in(
        &self,
        attempt: &mut Attempt,
        grant: impl FnOnce(&mut Attempt, &Provider) -> Result<Fields>,
    ) -> Result<Token> {
        let session = attempt.session;
        let field = session.login.text(Key::AccessTokenType).unwrap_or("access_token");
        let mut refresh_life = None;
        let bearer = || {
            let keystone = session.keystone()?;
            let client_secret = match session.login.needed_secrets.contains(&Key::ClientSecret) {
                true => Some(attempt.secrets.required(Key::ClientSecret)?),
                false => attempt.secrets.optional(Key::ClientSecret)?,
            };
            let provider = Provider::new(keystone, &self.client, client_secret.map(|it| it.value));
            // Before the grant: nobody should type a password only to hear that a setting is wrong.
            provider.token_endpoint()?;
            if let Some(tokens) = refresh(attempt, &provider)?
                && let Some(bearer) = tokens.text(field)
            {
                return Ok(bearer.into());
            }
            let tokens = grant(attempt, &provider)?;
            // This login may be another person's, so the old refresh token must go.
            if let Some(token) = tokens.text(REFRESH_TOKEN) {
                keep_refresh_token(session, &provider, token);
                refresh_life = tokens.seconds("refresh_expires_in");
            } else if let Some(old) = session.cache.refresh_token(&session.login) {
                session.cache.remove(&old).unwrap_or_else(warn);
            }
            tokens.text(field).map(SecretString::from).ok_or_else(|| {
                unexpected(format!("a reply without {field:?}"))
                    .with_hint("check OS_ACCESS_TOKEN_TYPE and OS_OPENID_SCOPE")
            })
        };
        let token = self.federation.log_in(session, bearer())?;
        if let Some(life) = refresh_life {
            self.advise_on_refresh(session, life, &token);
        }
        Ok(token)
    }

    /// By default Keycloak's refresh token ends before it is first needed. Its `life` is 0 if it
    /// has no end.
    fn advise_on_refresh(&self, session: &Session, life: Duration, token: &Token) {
        let login = &session.login;
        let renewal = token.life(session.now());
        if (login.auth_type.needs_browser || login.settings.has(Key::IdpOtpKey))
            && !life.is_zero()
            && life < renewal.to_std().unwrap_or_default()
            && !self.scope.split(' ').any(|scope| scope == "offline_access")
        {
            note(format_args!(
                "hint: the refresh token ends after {}, too soon to renew this login; for one that \
                 lasts, add offline_access to openid_scope (OS_OPENID_SCOPE)",
                span(life)
            ));
        }
    }
}

/// New tokens for the kept refresh token, or nothing where an ordinary login has to follow.
///
/// Many providers accept each only once, so it is used under the account's lock, and a new one is
/// saved before anything else can fail.
fn refresh(attempt: &Attempt, provider: &Provider) -> Result<Option<Fields>> {
    let Session { login, cache, .. } = attempt.session;
    let url = provider.token_endpoint()?;
    let kept = cache.refresh_token(login).filter(|kept| {
        let grantor = kept.facts.grantor.as_ref();
        !attempt.is_explicit() && grantor.is_some_and(|it| it.token_endpoint == url.as_str())
    });
    let Some(kept) = kept else {
        return Ok(None);
    };
    let Ok(Some(token)) = cache.reveal(&kept).inspect_err(|error| warn(error)) else {
        return Ok(None);
    };

    debug::step("using the refresh token");
    let form = vec![("grant_type", REFRESH_TOKEN), (REFRESH_TOKEN, token.expose_secret())];
    match provider.keystone.run(provider.post(&url, &form, "access_token")) {
        Ok(tokens) => {
            if let Some(next) = tokens.text(REFRESH_TOKEN) {
                keep_refresh_token(attempt.session, provider, next);
            }
            Ok(Some(tokens))
        }
        Err(Failure::Refused { code, .. }) if code == "invalid_grant" => {
            debug::step("the refresh token has ended");
            cache.remove(&kept).unwrap_or_else(warn);
            Ok(None)
        }
        Err(failure) => {
            let is_unanswered = matches!(failure, Failure::Unanswered(_));
            let error = provider.explain(failure, &[&token]);
            if is_unanswered || error.kind == Kind::ProviderOutage {
                return Err(error);
            }
            debug::step(format_args!("the refresh token is of no use: {error}"));
            Ok(None)
        }
    }
}

fn keep_refresh_token(session: &Session, provider: &Provider, token: &str) {
    let keep = |grantor| session.cache.keep_refresh_token(&session.login, grantor, &token.into());
    if let Err(error) = provider.grantor().and_then(keep) {
        warn(format_args!("the refresh token is not kept: {error}"));
    }
}

/// `v3oidcpassword`: a user's password at the provider, and perhaps a one-time password.
pub fn password(attempt: &mut Attempt) -> Result<Token> {
    let login = &attempt.session.login;
    let (oidc, username) = (Oidc::from_settings(login)?, login.required(Key::Username)?);
    oidc.log_in(attempt, |attempt, provider| {
        let password = attempt.secrets.required(Key::Password)?.value;
        let otp = match login.text(Key::IdpOtpKey) {
            Some(field) => Some((field, attempt.secrets.required(Key::Passcode)?.value)),
            None => None,
        };
        let mut form = oidc.with_scope(vec![
            ("grant_type", "password"),
            ("username", &username),
            ("password", password.expose_secret()),
        ]);
        let mut sent = vec![&password];
        if let Some((field, otp)) = &otp {
            form.push((field, otp.expose_secret()));
            sent.push(otp);
        }
        sent.extend(&provider.client_secret);
        attempt.send(&sent, || provider.grant(&form, &sent))
    })
}

/// `v3oidcclientcredentials`: a client's own secret at the provider, with no user.
pub fn client_credentials(attempt: &mut Attempt) -> Result<Token> {
    let oidc = Oidc::from_settings(&attempt.session.login)?;
    let form = oidc.with_scope(vec![("grant_type", "client_credentials")]);
    oidc.log_in(attempt, |attempt, provider| {
        attempt.send(&Vec::from_iter(&provider.client_secret), || provider.grant(&form, &[]))
    })
}

/// `v3oidcauthcode`: an authorization code. It is good only once, so unless one is given, the
/// browser fetches one each time.
pub fn authorization_code(attempt: &mut Attempt) -> Result<Token> {
    let login = &attempt.session.login;
    let oidc = Oidc::from_settings(login)?;
    // It is sent as it was typed, since the provider compares it letter by letter.
    let typed_uri = login.text(Key::RedirectUri);
    if login.settings.provides(Key::Code) {
        return oidc.log_in(attempt, |attempt, provider| {
            redeem(provider, &attempt.secrets.required(Key::Code)?.value, typed_uri, None)
        });
    }
    let url =
        login.parsed(Key::RedirectUri, |text| Url::parse(text).or(Err("it must be a URL")))?;
    let (mut url, mut uri) = url.zip(typed_uri.map(str::to_owned)).ok_or_else(|| {
        login.missing(Key::RedirectUri).with_hint(
            "give the client's redirect URI, such as http://localhost:8000, or else OS_CODE",
        )
    })?;
    let pkce = Pkce::new(Pkce::method(login)?.unwrap_or("S256"))?;
    let (state, port_place) = (random_text()?, place_of_missing_port(&uri));
    if port_place.is_some() {
        _ = url.set_port(Some(0));
    }
    oidc.log_in(attempt, |attempt, provider| {
        let mut page = provider.discovered("authorization_endpoint")?;
        let page = |port| {
            if let Some(place) = port_place {
                uri.insert_str(place, &format!(":{port}"));
            }
            let query = vec![
                ("response_type", "code"),
                ("client_id", &oidc.client.id),
                ("state", &state),
                ("redirect_uri", &uri),
            ];
            page.query_pairs_mut().extend_pairs(oidc.with_scope(query)).extend_pairs(pkce.fields());
            page
        };
        let expected = Expected::Code { state: state.clone() };
        let code = browser::visit(attempt, page, Route { url, expected })?;
        redeem(provider, &code, Some(&uri), Some(&pkce))
    })
}

/// Where a port would stand in a URI that has none. RFC 8252 then lets the client choose one.
fn place_of_missing_port(uri: &str) -> Option<usize> {
    let start = uri.find("://")? + "://".len();
    let authority = uri[start..].split(['/', '?', '#']).next()?;
    let after_address = authority.rsplit(']').next()?;
    (!after_address.contains(':')).then_some(start + authority.len())
}

fn redeem(
    provider: &Provider,
    code: &SecretString,
    redirect_uri: Option<&str>,
    pkce: Option<&Pkce>,
) -> Result<Fields> {
    let mut form = vec![("grant_type", "authorization_code"), ("code", code.expose_secret())];
    form.extend(redirect_uri.map(|uri| ("redirect_uri", uri)));
    form.extend(pkce.map(Pkce::proof));
    provider.grant(&form, &[code])
}

/// `v3oidcdeviceauthz`: a short code that the user confirms in a browser on any machine.
pub fn device(attempt: &mut Attempt) -> Result<Token> {
    let Session { login, prompt, .. } = attempt.session;
    let oidc = Oidc::from_settings(login)?;
    let endpoint = login.parsed(Key::DeviceAuthorizationEndpoint, web_url)?;
    let pkce = Pkce::method(login)?.map(Pkce::new).transpose()?;
    // Some providers want it in the form even beside a secret.
    let id = ("client_id", &*oidc.client.id);
    oidc.log_in(attempt, |attempt, provider| {
        browser::ensure_shown(attempt)?;
        provider.keystone.ensure_reachable()?;
        let url =
            endpoint.map_or_else(|| provider.discovered("device_authorization_endpoint"), Ok)?;
        let mut form = oidc.with_scope(vec![id]);
        form.extend(pkce.iter().flat_map(Pkce::fields));
        let device = provider.keystone.run(provider.post(&url, &form, "device_code"));
        let device = device.map_err(|failure| provider.explain(failure, &[]))?;
        let interval = device.seconds("interval").unwrap_or(POLL_STEP);
        if interval > MAX_POLL_INTERVAL {
            return Err(unexpected("a polling interval of over an hour"));
        }
        prompt.tell(instruction(&device).ok_or_else(|| provider.explain(Failure::NotOauth, &[]))?);

        let code = device.text("device_code").unwrap_or_default();
        let mut form = vec![
            ("grant_type", "urn:ietf:params:oauth:grant-type:device_code"),
            ("device_code", code),
            id,
        ];
        form.extend(pkce.as_ref().map(Pkce::proof));
        let (url, limit) = (provider.token_endpoint()?, login.login_timeout);
        let life = device.seconds("expires_in").unwrap_or(Duration::MAX);
        let polls = async {
            let (start, mut interval) = (Instant::now(), interval.max(MIN_POLL_INTERVAL));
            while start.elapsed() <= life {
                interval = match provider.post(&url, &form, "access_token").await {
                    Ok(tokens) => return Ok(tokens),
                    Err(failure) => next_interval(interval, &failure)
                        .ok_or_else(|| provider.explain(failure, &[&code.into()]))?,
                };
                sleep(interval).await;
            }
            Err(provider::refused("expired_token", Some("the device code has expired")))
        };
        provider.keystone.run_within(limit, polls).ok_or_else(|| browser::unfinished(limit))?
    })
}

fn instruction(device: &Fields) -> Option<String> {
    let code = device.text("user_code")?;
    let page = device.text("verification_uri").or(device.text("verification_url"));
    let page = page.filter(|page| Url::parse(page).is_ok())?;
    Some(match device.text("verification_uri_complete") {
        Some(page) => format!("Confirm the code {code} with any browser at {page}"),
        None => format!("Enter the code {code} with any browser at {page}"),
    })
}

/// The pause after a poll that brought no tokens, unless its failure ends the login.
fn next_interval(interval: Duration, failure: &Failure) -> Option<Duration> {
    match failure {
        Failure::Refused { code, .. } if code == "authorization_pending" => Some(interval),
        Failure::Refused { code, .. } if code == "slow_down" => Some(interval + POLL_STEP),
        Failure::Unanswered(ApiError::Unavailable { status: 429, .. }) => {
            Some(interval + POLL_STEP)
        }
        Failure::Unanswered(_) => Some((interval * 2).min(MAX_OUTAGE_INTERVAL).max(interval)),
        Failure::Refused { .. } | Failure::NotOauth => None,
    }
}

/// Ties a code to the client that asked for it (RFC 7636).
struct Pkce {
    method: &'static str,
    challenge: String,
    verifier: String,
}

impl Pkce {
    fn method(login: &Login) -> Result<Option<&'static str>> {
        login.parsed(Key::CodeChallengeMethod, |text| match text {
            "S256" | "s256" => Ok("S256"),
            "plain" => Ok("plain"),
            _ => Err("it must be S256 or plain"),
        })
    }

    fn new(method: &'static str) -> Result<Self> {
        let verifier = random_text()?;
        let challenge = match method {
            "plain" => verifier.clone(),
            _ => URL_SAFE_NO_PAD.encode(Sha256::digest(&verifier)),
        };
        Ok(Self { method, challenge, verifier })
    }

    fn fields(&self) -> [(&str, &str); 2] {
        [("code_challenge", &self.challenge), ("code_challenge_method", self.method)]
    }

    fn proof(&self) -> (&str, &str) {
        ("code_verifier", &self.verifier)
    }
}

fn random_text() -> Result<String> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes)
        .map_err(|cause| Error::failed(format!("the system gives no random bytes: {cause}")))?;
    Ok(URL_SAFE_NO_PAD.encode(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_poll_slows_down_when_told_or_unanswered_and_ends_at_a_refusal() {
        let refused = |code: &str| Failure::Refused { code: code.to_owned(), description: None };
        let status =
            |status| Failure::Unanswered(ApiError::Unavailable { host: String::new(), status });
        for (seconds, failure, next) in [
            (2, refused("authorization_pending"), Some(2)),
            (2, refused("slow_down"), Some(7)),
            (20, status(429), Some(25)),
            (2, status(503), Some(4)),
            (8, status(503), Some(10)),
            (20, status(503), Some(20)),
            (2, refused("access_denied"), None),
            (2, Failure::NotOauth, None),
        ] {
            let found = next_interval(Duration::from_secs(seconds), &failure);
            assert_eq!(found, next.map(Duration::from_secs));
        }
    }

    #[test]
    fn only_a_uri_without_a_port_gets_one() {
        let places =
            ["http://localhost", "http://[::1]/a:b", "http://localhost:80/", "http://[::1]:1"];
        assert_eq!(places.map(place_of_missing_port), [Some(16), Some(12), None, None]);
    }
}
