//! Makes a login token: from the user's token for another project, or else by the login's method.

use std::sync::Once;

use chrono::TimeDelta;
use keystone_shared::Error as ApiError;

use super::flow::{Flow, PAUSE, Request, Reuse};
use crate::cache::{Cache, Entry, EntryKey, Metadata, Pause, Stage, TokenScope};
use crate::error::{Error, Kind, Result};
use crate::methods::{self, Attempt};
use crate::secrets::{Secret, Secrets};
use crate::session::Session;
use crate::settings::key::{DOMAIN, PROJECT, PROJECT_DOMAIN, Risk, USER, USER_DOMAIN};
use crate::settings::{Key, Login, Shell};
use crate::terminal::debug;
use crate::terminal::output::warn;

pub fn log_in(flow: &Flow, request: Request) -> Result<Entry> {
    let Flow { session, key, .. } = flow;
    let parent = session.environment.parent_process.to_string();
    // A prompt is not repeated five times even where no token is cached.
    let notes = Cache::switched_on(&session.flags, &session.environment);
    let of_caller = Pause::of(&notes, [key.account.as_str(), &parent]);
    let slip = Pause::of(&notes, [key.account.as_str(), &parent, "typed"]);
    if request.is_kubectls {
        of_caller.ensure_over(PAUSE, session.now())?;
    }
    let mut attempt = Attempt::new(session, request.guard);
    let entry = flow.unless_down(session.login.endpoint.as_str(), request, || {
        let outcome = from_sibling(flow, request).transpose();
        let outcome = outcome.unwrap_or_else(|| with_secrets(&mut attempt, request));
        let outcome = outcome.map_err(|error| session.with_fitting_hint(error));
        outcome.map_err(|error| session.with_hint_to_take_over(error)).inspect_err(|error| {
            if request.is_kubectls && !may_repeat(&attempt, error, &slip) {
                of_caller.start(error, session.now());
            }
        })
    })?;

    let new = &entry.metadata;
    let is_outdated = |other: &EntryKey, old: &Metadata| {
        let is_derived = other.is_of_same_login(key) && other.stage != Stage::Login;
        old.user.id != new.user.id
            || (is_derived
                && (request.reuse == Reuse::Never
                    || (&old.roles, &old.scope) != (&new.roles, &new.scope)))
    };
    session.cache.retire(&key.account, is_outdated);
    warn_of_overruled_names(&session.login, new);
    Ok(entry)
}

/// Whether kubectl's next run of the plugin may try again. One mistyped secret gets a second chance.
fn may_repeat(attempt: &Attempt, error: &Error, slip: &Pause) -> bool {
    let Attempt { session, secrets, .. } = attempt;
    if secrets.typed() == 0 && error.kind != Kind::Unanswered {
        let is_costly = error.kind.is_costly_to_repeat() || secrets.ran_command();
        return !is_costly || session.cache.is_off();
    }
    let is_first = slip.rest(TimeDelta::hours(1), session.now()).is_none();
    slip.start(error, session.now());
    is_first
        && secrets.typed() == 1
        && error.kind == Kind::Refused
        && !secrets.ran_command()
        && !attempt.is_remembered_secret_refused
}

/// Where a login would need the user's attention, one passcode or browser login so serves all projects.
fn from_sibling(flow: &Flow, request: Request) -> Result<Option<Entry>> {
    let Flow { session, key, .. } = flow;
    let (login, cache) = (&session.login, &session.cache);
    if login.auth_type.has_fixed_scope {
        return Ok(None);
    }
    for record in cache.tokens_of(&key.account) {
        let is_useful = record.key.stage == Stage::Login
            && record.key != *key
            && record.facts.grant.as_ref().is_none_or(|grant| !grant.is_delegated)
            && request.accepts(&record.facts.life, session.now())
            && needs_person(login, &record.facts);
        let Some(sibling) = is_useful.then(|| cache.open(&record).ok()?).flatten() else {
            continue;
        };
        let keystone = session.keystone()?;
        let refusal = match keystone.rescope(&sibling.token, login.scope.as_ref()) {
            Ok(token) => {
                let mut entry = Entry::new(token, login, session.now());
                // It ends with its sibling, so renewing either from the other would gain nothing.
                let life = &mut entry.metadata.life;
                life.renew_at = life.renew_at.min(sibling.metadata.life.renew_at);
                life.received_at = sibling.metadata.life.received_at;
                return Ok(Some(entry));
            }
            // This token may not be traded, as that of a trust.
            Err(ApiError::Refused { status: 403, .. }) => continue,
            Err(error) if error.is_rejection() => error,
            Err(error) => return Err(error.into()),
        };
        // The fault is either the scope's or the sibling's.
        match keystone.validate(&sibling.token) {
            Ok(_) => return Err(methods::no_access(session, refusal)),
            Err(error) if error.is_rejection() => {
                cache.retire(&key.account, |other, _| other.is_of_same_login(&record.key));
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(None)
}

/// A passcode counts even where it is set, since it is stale within a minute.
fn needs_person(login: &Login, sibling: &Metadata) -> bool {
    let is_asked_for = |&key: &Key| key == Key::Passcode || !login.settings.has(key);
    login.auth_type.needs_browser
        || login.auth_type.is_external
        || login.settings.has(Key::IdpOtpKey)
        || login.needed_secrets.iter().any(is_asked_for)
        || (login.auth_type.is_local_user && sibling.methods.iter().any(|name| name == "totp"))
}

/// Logs in by the method, and sees to what becomes of its remembered secrets.
fn with_secrets(attempt: &mut Attempt, request: Request) -> Result<Entry> {
    let session = attempt.session;
    let login = &session.login;
    if !login.endpoint.is_private() && !session.is_diagnosis {
        let host = login.endpoint.host();
        warn(format_args!("the login at {host} travels in the clear; use an https:// auth URL"));
    }
    // A command may want a touch or a passphrase, which nobody should give in vain.
    let will_run = |key: Key| key.risk() == Risk::Command && !login.settings.has(key.subject());
    if login.settings.iter().any(|(key, _)| will_run(key)) {
        session.keystone()?.ensure_reachable()?;
    }
    if request.remembers {
        attempt.secrets = Secrets::without_keyring(session);
        let entry = by_method(attempt)?;
        return attempt.secrets.remember(&entry.metadata.user, |_| true).map(|()| entry);
    }

    let refusal = match by_method(attempt) {
        Err(error) if attempt.is_remembered_secret_refused => error,
        outcome => return outcome,
    };
    if session.prompt.obstacle().is_some() {
        let login = session.command_line("login");
        return Err(refusal.with_hint(format!("to replace it, in a terminal, run: {login}")));
    }
    session.prompt.tell(format_args!("warning: {refusal}"));
    attempt.secrets = Secrets::without_keyring(session);
    let entry = by_method(attempt)?;
    let was_remembered = |secret: &Secret| session.cache.remembered(login, secret.key).is_some();
    (attempt.secrets.remember(&entry.metadata.user, was_remembered)).unwrap_or_else(warn);
    Ok(entry)
}

fn by_method(attempt: &mut Attempt) -> Result<Entry> {
    let session = attempt.session;
    debug::step(format_args!("logging in by {}", session.login.method()));
    let outcome = methods::log_in(attempt).map(|token| {
        let mut entry = Entry::new(token, &session.login, session.now());
        entry.metadata.supplied = attempt.is_supplied;
        entry
    });
    if let Some(tab) = attempt.tab.take() {
        tab.show(session.keystone()?, outcome.as_ref().map(|entry| &entry.metadata));
    }
    outcome
}

/// An id beats the name beside it, which surprises whoever changed only the name.
fn warn_of_overruled_names(login: &Login, Metadata { user, scope, .. }: &Metadata) {
    let mut actual = vec![(USER, &user.name), (USER_DOMAIN, &user.domain.name)];
    match scope {
        TokenScope::Project(project) => {
            actual.extend([(PROJECT, &project.name), (PROJECT_DOMAIN, &project.domain.name)]);
        }
        TokenScope::Domain(domain) => actual.push((DOMAIN, &domain.name)),
        TokenScope::System | TokenScope::Unscoped => {}
    }
    for ((id, name), actual) in actual {
        if let (Some(by_id), Some(by_name)) = (login.settings.get(id), login.settings.get(name))
            && !by_name.text().eq_ignore_ascii_case(actual)
        {
            warn(format_args!(
                "{} {:?} from {} is ignored: the {} from {} wins, and is that of {actual:?}",
                name.name(),
                by_name.text(),
                by_name.origin,
                id.name(),
                by_id.origin,
            ));
        }
    }
}

/// Once the pinned one is deleted, a job whose variables got a new credential would fail.
pub fn warn_of_ignored_credential(session: &Session) {
    static ONCE: Once = Once::new();
    let Some(variable) = Shell::ignored_credential(&session.login, &session.environment) else {
        return;
    };
    ONCE.call_once(|| {
        let way = session.contexts().own.map(|_| session.kubeconfig_line(&["--unpinned"]));
        let way = way.map(|line| format!("; to follow the variables, run: {line}"));
        let (who, way) = (session.login.who(), way.unwrap_or_default());
        warn(format_args!("{variable} is ignored, since this login is pinned to {who}{way}"));
    });
}

/// A credential that is left over from one openrc beats the project of the next.
pub fn ensure_claimed_project(login: &Login, token: &Metadata) -> Result<()> {
    let Some(project) = token.project() else {
        return Ok(());
    };
    for (key, claimed) in login.claimed_project.iter() {
        let actual = if key == PROJECT.0 { &project.id } else { &project.name };
        if claimed.text().to_lowercase() == actual.to_lowercase() {
            continue;
        }
        let problem = format!(
            "{} {:?} from {} does not apply: {} is {}'s, and only for the project {project}",
            key.name(),
            claimed.text(),
            claimed.origin,
            login.who(),
            token.user.name,
        );
        if claimed.is_own_flag() {
            return Err(
                Error::usage(problem).with_hint("leave that flag out, or log in by another method")
            );
        }
        warn(format_args!("{problem}; if it is left over, unset OS_AUTH_TYPE and its variables"));
        break;
    }
    Ok(())
}
