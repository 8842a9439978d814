//! The methods that Keystone checks by itself: a user's factors, an application credential, a token.

use std::sync::Arc;

use keystone_shared::{
    Credential, Domain, DomainRef, Error as ApiError, Receipt, Ref, Scope, Token, TokenInfo,
};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::attempt::Attempt;
use super::{PASSWORD, TOTP};
use crate::error::{Error, Kind, Result};
use crate::secrets::Secret;
use crate::session::Session;
use crate::settings::{Key, Layer};

/// `v3password`, `v3totp` and `v3multifactor`: sends the method's factors, and then those that
/// Keystone's receipt asks for.
pub fn user(attempt: &mut Attempt) -> Result<Token> {
    let login = &attempt.session.login;
    let (user, factors) = (login.user()?, (login.auth_type.secrets)(&login.settings)?);
    let mut reply = send_factors(attempt, &user, &factors, None)?;
    if let Reply::MoreFactors(receipt) = &reply
        && let Some(missing) = missing_factors(receipt)
    {
        reply = send_factors(attempt, &user, &missing, Some(receipt))?;
    }
    match reply {
        Reply::Token(token) => Ok(*token),
        Reply::MoreFactors(receipt) => Err(unmet(&receipt, &login.who())),
    }
}

/// The factors in `auth_methods`, each once and the password first.
pub fn listed_factors(settings: &Layer) -> Result<Vec<Key>> {
    let mut factors = vec![Key::Password, Key::Passcode];
    if let Some(methods) = settings.get(Key::AuthMethods) {
        let factor = |name: &str| {
            factor_named(name).ok_or_else(|| {
                let problem = format!("{name:?} is not supported; v3password and v3totp are");
                methods.invalid(Key::AuthMethods, problem)
            })
        };
        let names = methods.text().split(',').map(str::trim);
        let listed: Vec<_> = names.map(factor).collect::<Result<_>>()?;
        factors.retain(|factor| listed.contains(factor));
    }
    Ok(factors)
}

fn factor_named(method: &str) -> Option<Key> {
    let factors = [(PASSWORD, Key::Password), (TOTP, Key::Passcode)];
    factors.into_iter().find_map(|(auth_type, key)| auth_type.answers_to(method).then_some(key))
}

enum Reply {
    Token(Box<Token>),
    MoreFactors(Arc<Receipt>),
}

fn send_factors(
    attempt: &mut Attempt,
    user: &Ref,
    factors: &[Key],
    receipt: Option<&Receipt>,
) -> Result<Reply> {
    let session = attempt.session;
    let keystone = session.keystone()?;
    let (mut sent, mut credentials) = (Vec::new(), Vec::new());
    for &factor in factors {
        let (user, secret) = (user.clone(), attempt.secrets.required(factor)?);
        credentials.push(match factor {
            // Authenticator apps show it in groups.
            Key::Passcode => Credential::Totp {
                user,
                passcode: secret.value.expose_secret().replace(' ', "").into(),
            },
            _ => Credential::Password { user, password: secret.value.clone() },
        });
        sent.push(secret);
    }
    let values: Vec<_> = credentials.iter().map(Credential::secret).collect();
    attempt.send(&values, || {
        let scope = session.login.scope.as_ref();
        match keystone.run(keystone.client.login(&credentials, scope, receipt)) {
            Ok(token) => Ok(Reply::Token(token.into())),
            Err(ApiError::MoreFactors(receipt)) => Ok(Reply::MoreFactors(receipt)),
            Err(error) => {
                let last_cause = "the account is locked or unknown";
                Err(explain_refusal(session, &sent, last_cause, error))
            }
        }
    })
}

/// What the shortest rule that we can meet still needs.
fn missing_factors(receipt: &Receipt) -> Option<Vec<Key>> {
    let missing = |rule: &Vec<String>| -> Option<Vec<Key>> {
        rule.iter()
            .filter(|method| !receipt.passed.contains(method))
            .map(|method| factor_named(method))
            .collect()
    };
    (receipt.rules.iter())
        .filter_map(missing)
        .filter(|factors| !factors.is_empty())
        .min_by_key(Vec::len)
}

fn unmet(receipt: &Receipt, who: &str) -> Error {
    let rules: Vec<_> = receipt.rules.iter().map(|rule| rule.join(" and ")).collect();
    Error::failed(format!("Keystone wants {} of {who}", rules.join(", or "))).with_hint(
        "only password and totp can be combined here; a token from another client works as OS_TOKEN",
    )
}

/// `v3applicationcredential`: a credential's secret, with its id, or with its name and user.
pub fn application_credential(attempt: &mut Attempt) -> Result<Token> {
    let (session, login) = (attempt.session, &attempt.session.login);
    let named = match login.settings.has(Key::ApplicationCredentialId) {
        true => None,
        false => Some((login.required(Key::ApplicationCredentialName)?, login.user()?)),
    };
    let keystone = session.keystone()?;
    let sent = [attempt.secrets.required(Key::ApplicationCredentialSecret)?];
    let secret = sent[0].value.clone();
    let credentials = [match named {
        Some((name, user)) => Credential::ApplicationCredentialName { name, user, secret },
        None => Credential::ApplicationCredentialId {
            id: login.required(Key::ApplicationCredentialId)?,
            secret,
        },
    }];
    attempt.send(&[&sent[0].value], || {
        let outcome = keystone.run(keystone.client.login(&credentials, None, None));
        let last_cause = "the credential has expired or was deleted";
        outcome.map_err(|error| explain_refusal(session, &sent, last_cause, error))
    })
}

/// `v3oauth2clientcredential`: an application credential, sent to Keystone's OAuth 2.0 endpoint.
pub fn oauth2_client(attempt: &mut Attempt) -> Result<Token> {
    let session = attempt.session;
    let id = session.login.required(Key::Oauth2ClientId)?;
    let endpoint = session.login.parsed(Key::Oauth2Endpoint, Url::parse)?;
    let keystone = session.keystone()?;
    let sent = [attempt.secrets.required(Key::Oauth2ClientSecret)?];
    let secret = &sent[0].value;
    attempt.send(&[secret], || {
        let outcome = keystone.run(keystone.client.oauth2_login(endpoint, &id, secret));
        outcome.map_err(|error| explain_refusal(session, &sent, "the client is unknown", error))
    })
}

/// Keystone gives one answer for several causes, so the error lists them, ending in `last_cause`.
fn explain_refusal(session: &Session, sent: &[Secret], last_cause: &str, error: ApiError) -> Error {
    let who = session.login.who();
    if matches!(error, ApiError::PasswordExpired) {
        return Error { message: format!("the password of {who} has expired"), ..error.into() };
    }
    if !error.is_rejection() {
        return error.into();
    }
    let wrong = |sent: &Secret| format!("the {} from {} is wrong", sent.key.name(), sent.origin);
    let mut causes: Vec<_> = sent.iter().map(wrong).collect();
    if let Some(scope) = session.login.wanted_scope() {
        causes.push(format!("{scope} is unknown or not theirs"));
    }
    let causes = causes.join(", ");
    let message = format!("Keystone refused {who}: {causes}, or {last_cause}");
    Error::new(Kind::Refused, message).with_hint(session.doctor_hint("to find out which"))
}

/// `v3token`: a token that the user has. It is used as it is, unless its scope is wrong.
pub fn supplied_token(attempt: &mut Attempt) -> Result<Token> {
    let session = attempt.session;
    let keystone = session.keystone()?;
    let secret = attempt.secrets.required(Key::Token)?;
    let supplied = SecretString::from(secret.value.expose_secret().trim());
    let token = keystone.validate(&supplied).map_err(|error| {
        if !error.is_rejection() {
            return Error::from(error);
        }
        let (origin, host) = (&secret.origin, session.login.endpoint.host());
        let message =
            format!("the token from {origin} has expired, was revoked, or is not one of {host}");
        Error::new(Kind::Refused, message).with_hint(
            "put a new token in OS_TOKEN, or in OS_TOKEN_COMMAND a command that prints one",
        )
    })?;
    match &session.login.scope {
        Some(scope) if !has_scope(&token.info, scope, |a, b| a == b) => rescope(session, &supplied),
        _ => {
            attempt.is_supplied = true;
            Ok(token)
        }
    }
}

pub fn has_scope(token: &TokenInfo, wanted: &Scope, is_same_name: fn(&str, &str) -> bool) -> bool {
    let is = |domain: &Domain, wanted: &DomainRef| match wanted {
        DomainRef::Id(id) => domain.id == *id,
        DomainRef::Name(name) => is_same_name(&domain.name, name),
    };
    match (wanted, &token.project) {
        (Scope::Project(Ref::Id(id)), Some(project)) => project.id == *id,
        (Scope::Project(Ref::Name { name, domain }), Some(project)) => {
            is_same_name(&project.name, name) && is(&project.domain, domain)
        }
        (Scope::Project(_), None) => false,
        (Scope::Domain(wanted), _) => {
            token.domain.as_ref().is_some_and(|domain| is(domain, wanted))
        }
        (Scope::System, _) => token.system.is_some(),
        (Scope::Trust(id), _) => token.trust.as_ref().is_some_and(|trust| trust.id == *id),
    }
}

/// Rescopes a token that Keystone has just issued or validated, so a refusal is the scope's fault.
pub fn rescope(session: &Session, token: &SecretString) -> Result<Token> {
    let keystone = session.keystone()?;
    let outcome = keystone.rescope(token, session.login.scope.as_ref());
    outcome.map_err(|error| no_access(session, error))
}

/// The error for a good token that Keystone would not rescope.
pub fn no_access(session: &Session, error: ApiError) -> Error {
    match session.login.wanted_scope() {
        Some(scope) if error.is_rejection() => {
            let who = session.login.who();
            Error::failed(format!("{scope} is unknown, or {who} has no role there"))
                .with_hint(session.projects_hint())
        }
        _ => error.into(),
    }
}
