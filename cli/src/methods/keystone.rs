//! The methods that Keystone checks by itself: a user's factors, an application credential, a token.

use std::sync::Arc;

use keystone_shared::{
    Credential, Domain, DomainRef, Error as ApiError, Receipt, Ref, Scope, Token, TokenInfo,
};
use secrecy::{ExposeSecret, SecretString};
use url::Url;

use super::attempt::Attempt;
use super::{MULTIFACTOR, PASSWORD, TOTP};
use crate::error::{Error, Kind, Result};
use crate::secrets::Secret;
use crate::session::Session;
use crate::settings::{Key, Layer, Origin};

const MAX_PASSCODES: u32 = 3;
/// A password that goes with each passcode may be what is wrong, and a third can lock the account.
const MAX_PASSWORDS: u32 = 2;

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

/// Asks again for a typed passcode that is refused, and keeps the password.
fn send_factors(
    attempt: &mut Attempt,
    user: &Ref,
    factors: &[Key],
    receipt: Option<&Receipt>,
) -> Result<Reply> {
    let secrets = factors.iter().map(|&factor| attempt.secrets.required(factor));
    let mut secrets: Vec<_> = secrets.collect::<Result<_>>()?;
    let is_typed = |it: &Secret| it.key == Key::Passcode && it.origin == Origin::Prompt;
    let typed = secrets.iter().position(is_typed);
    let max_tries = if factors.contains(&Key::Password) { MAX_PASSWORDS } else { MAX_PASSCODES };
    let mut tries = 0;
    loop {
        let outcome = send_once(attempt, user, &secrets, receipt, tries > 0);
        tries += 1;
        match (outcome, typed) {
            (Err(error), Some(index))
                if error.kind == Kind::Refused
                    && tries.max(attempt.refusals_of(&secrets[0].value)?) < max_tries =>
            {
                attempt.session.prompt.tell(format_args!("warning: {error}"));
                secrets[index] = attempt.secrets.required(Key::Passcode)?;
            }
            (outcome, _) => return outcome,
        }
    }
}

/// Keystone gives one answer for a wrong secret and a wrong project. So after one refusal the
/// secrets go without the scope, and a second refusal is surely theirs.
fn send_once(
    attempt: &mut Attempt,
    user: &Ref,
    secrets: &[Secret],
    receipt: Option<&Receipt>,
    is_retry: bool,
) -> Result<Reply> {
    let (session, keystone) = (attempt.session, attempt.session.keystone()?);
    let credential = |Secret { key, value, .. }: &Secret| match key {
        // Authenticator apps show it in groups.
        Key::Passcode => Credential::Totp {
            user: user.clone(),
            passcode: value.expose_secret().replace(' ', "").into(),
        },
        _ => Credential::Password { user: user.clone(), password: value.clone() },
    };
    let credentials: Vec<_> = secrets.iter().map(credential).collect();
    let values: Vec<_> = credentials.iter().map(Credential::secret).collect();
    let request = |scope: Option<&Scope>| match keystone.run(keystone.client.login(
        &credentials,
        scope,
        receipt,
    )) {
        Ok(token) => Ok(Reply::Token(token.into())),
        Err(ApiError::MoreFactors(receipt)) => Ok(Reply::MoreFactors(receipt)),
        Err(error) => Err(explain_users_refusal(session, secrets, scope.is_some(), error)),
    };
    let scope = session.login.scope.as_ref();
    if scope.is_some() && (is_retry || attempt.refusals_of(values[0])? > 0) {
        let first = match attempt.send(&values, || request(None))? {
            Reply::Token(token) => token,
            more => return Ok(more),
        };
        let scoped = keystone.rescope(&first.id, scope);
        session.keep_for_logout(*first);
        match scoped {
            Ok(token) => return Ok(Reply::Token(token.into())),
            // It is of the user's default project, and this Keystone trades no such token.
            Err(ApiError::Refused { status: 403, .. }) => {}
            Err(error) => return Err(no_access(session, error)),
        }
    }
    attempt.send(&values, || request(scope))
}

/// Adds the causes that the settings make likely.
fn explain_users_refusal(
    session: &Session,
    sent: &[Secret],
    is_scoped: bool,
    error: ApiError,
) -> Error {
    let login = &session.login;
    let (mut causes, mut hint) = (wrong(sent), None);
    if let Some(scope) = login.wanted_scope().filter(|_| is_scoped) {
        let is_default = |key| login.text(key).is_some_and(|it| it.eq_ignore_ascii_case("default"));
        let is_assumed =
            login.settings.get(Key::ProjectDomainId).is_some_and(|it| it.origin == Origin::Default);
        match is_assumed && !is_default(Key::UserDomainId) && !is_default(Key::UserDomainName) {
            true => {
                causes.insert(0, format!("{scope} is in another domain, and no setting names it"))
            }
            false => causes.push(format!("{scope} is unknown or not theirs")),
        }
    }
    let has_no_receipt = matches!(sent, [only] if only.key == Key::Password)
        && login.needed_secrets == [Key::Password];
    if error.is_rejection() && has_no_receipt && login.settings.provides(Key::Passcode) {
        causes.push(format!("the cloud wants the passcode with it, as {MULTIFACTOR} sends it"));
        let way = session.how_to_set(Key::AuthType, MULTIFACTOR);
        hint = Some(format!("if the password is right, {way}"));
    }
    let is_id =
        |text: &str| text == "default" || text.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    if let Some(id) = login.settings.get(Key::UserDomainId).filter(|id| !is_id(id.text())) {
        let (text, origin) = (id.text(), &id.origin);
        causes.insert(0, format!("{text:?} from {origin} is a domain's name and not its id"));
        hint = Some(match text.eq_ignore_ascii_case("default") {
            true => session.how_to_set(Key::UserDomainId, "default"),
            false => session.how_to_set(Key::UserDomainName, text),
        });
    }
    causes.push("or the account is locked or unknown".to_owned());
    explain_refusal(session, &causes, hint, error)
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
        let others = "the credential has expired or was deleted, or its user is disabled";
        let causes = [wrong(&sent), vec![others.into()]];
        outcome.map_err(|error| explain_refusal(session, &causes.concat(), None, error))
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
        let causes = [wrong(&sent), vec!["or the client is unknown".into()]];
        outcome.map_err(|error| explain_refusal(session, &causes.concat(), None, error))
    })
}

fn wrong(sent: &[Secret]) -> Vec<String> {
    let wrong = |sent: &Secret| format!("the {} from {} is wrong", sent.key.name(), sent.origin);
    sent.iter().map(wrong).collect()
}

/// Keystone gives one answer for several causes, so the error lists them.
fn explain_refusal(
    session: &Session,
    causes: &[String],
    hint: Option<String>,
    error: ApiError,
) -> Error {
    let who = session.login.who();
    if matches!(error, ApiError::PasswordExpired) {
        return Error { message: format!("the password of {who} has expired"), ..error.into() };
    }
    if !error.is_rejection() {
        return error.into();
    }
    Error::new(Kind::Refused, format!("Keystone refused {who}: {}", causes.join(", ")))
        .with_hint(hint.unwrap_or_else(|| session.doctor_hint("to find out which")))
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
    let is_delegated = token.info.is_delegated();
    match session.login.scope.as_ref().zip(session.login.wanted_scope()) {
        // Keystone would not trade it, and before release 28 says so with HTTP 500.
        Some((scope, wanted))
            if is_delegated
                && !has_scope(&token.info, scope, |a, b| a.to_lowercase() == b.to_lowercase()) =>
        {
            let error = Error::usage(format!(
                "the token from {} is of an application credential or a trust, so it cannot be \
                 traded for one of {wanted}",
                secret.origin
            ));
            let own = token.info.project.map(|it| session.how_to_set(Key::ProjectId, &it.id));
            Err(Error { hint: own.map(|way| format!("to use its own project, {way}")), ..error })
        }
        Some((scope, _)) if !is_delegated && !has_scope(&token.info, scope, |a, b| a == b) => {
            rescope(session, &supplied)
        }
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
