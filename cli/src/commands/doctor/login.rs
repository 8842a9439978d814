//! The links from the settings to a cached login token.

use chrono::{DateTime, Utc};
use keystone_shared::Error::{Refused, Tls, UnknownCa};
use keystone_shared::ListedProject;

use super::report::{self, Check, MAX_SKEW, OrBroken, skew};
use super::token::ensure_usable;
use crate::cache::{Entry, EntryKey, Guard, Mode, Place, TokenScope};
use crate::commands::describe;
use crate::error::{Error, Result};
use crate::invocation::Invocation;
use crate::obtain::{Request, Reuse, obtain};
use crate::session::Session;
use crate::settings::{Key, Login};

pub fn show_settings(invocation: &Invocation, session: &Session) -> Result<()> {
    let login = &session.login;
    let stanza = if invocation.is_of_stanza { ", by the context's exec stanza" } else { "" };
    let cloud = (login.cloud.as_ref()).map(|cloud| format!(", cloud {:?}", cloud.name));
    Check::Settings.ok(format_args!("{}{}{stanza}", login.method(), cloud.unwrap_or_default()))?;

    for (name, value, is_secret) in login.settings.named() {
        let shown = if is_secret { "********" } else { value.text() };
        report::detail(format_args!("{name} = {shown} (from {})", value.origin))?;
    }
    for &key in (login.needed_secrets.iter()).filter(|&&key| !login.settings.provides(key)) {
        let source = match session.cache.remembered(login, key) {
            Some(_) => "is remembered in the keyring",
            None => "is not set, and is asked for",
        };
        report::detail(format_args!("{} {source}", key.name()))?;
    }

    for (key, value) in login.ignored.iter() {
        Check::Settings.warn(format_args!(
            "{} is ignored, since this login is pinned; to use it, pass --{}",
            value.origin,
            key.long()
        ))?;
    }
    for withheld in &login.withheld {
        Check::Settings.warn(withheld)?;
    }
    for (key, file) in login.cloud.iter().flat_map(|cloud| &cloud.misplaced_commands) {
        Check::Settings.warn(format_args!(
            "{} is under `auth` in {}, which breaks the openstack command; move it beside `auth`",
            key.name(),
            file.display()
        ))?;
    }
    Ok(())
}

/// Connection, TLS and clock: what one request without a secret can show.
pub fn check_keystone(session: &Session) -> Result<()> {
    let endpoint = &session.login.endpoint;
    // Only a CA, certificate or key file can fail here.
    let keystone = session.keystone().or_broken(Check::Tls)?;
    let server_time = match keystone.run(keystone.client.version()) {
        Ok(version) => {
            Check::Connection.ok(format_args!("Keystone {} at {endpoint}", version.id))?;
            version.server_time
        }
        Err(Refused { .. }) => {
            Check::Connection
                .ok(format_args!("Keystone at {endpoint}, which hides its version"))?;
            None
        }
        Err(error @ (UnknownCa { .. } | Tls { .. })) => {
            Check::Connection.ok(format_args!("{} answers", endpoint.host()))?;
            return Err(Check::Tls.broken(session.with_fitting_hint(error.into())));
        }
        Err(error) => return Err(Check::Connection.broken(error.into())),
    };
    if let Some(proxy) = keystone.client.transport().proxy_for(&endpoint.url(&[])) {
        report::detail(format_args!("through {proxy}"))?;
    }
    check_tls(&session.login)?;
    check_clock(server_time, session.now())
}

fn check_tls(login: &Login) -> Result<()> {
    match &login.tls.ca_file {
        _ if !login.endpoint.is_https() => {
            Check::Tls.warn("none: secrets travel in the clear; use https")
        }
        _ if login.tls.insecure => {
            Check::Tls.warn("the certificate is not checked; drop `insecure`")
        }
        Some(file) => {
            Check::Tls.ok(format_args!("the certificate is signed by a CA in {}", file.display()))
        }
        None => Check::Tls.ok("the certificate is signed by a CA that the system trusts"),
    }
}

fn check_clock(server_time: Option<DateTime<Utc>>, now: DateTime<Utc>) -> Result<()> {
    match server_time.map(|server_time| skew(now, server_time)) {
        None => Check::Clock.warn("not checked: Keystone did not tell its time"),
        Some(None) => {
            Check::Clock.ok(format_args!("within {}s of Keystone's", MAX_SKEW.num_seconds()))
        }
        Some(Some(skew)) => Check::Clock
            .warn(format_args!("{skew}; tokens allow for that, but passcodes made here do not")),
    }
}

const MAX_LISTED: usize = 50;

/// Keystone gives one answer for a wrong password and a wrong project. So the secret is sent
/// without a scope, once, and the token that it earns is then traded for one of the scope.
pub fn check_secret(invocation: &Invocation) -> Result<Entry> {
    let mut unscoped = invocation.unscoped_session()?;
    unscoped.is_diagnosis = true;
    let first = obtain_with_care(&unscoped).or_broken(Check::Login)?;
    Check::Login.ok(format_args!("{}, id {}", first.metadata.user, first.metadata.user.id))?;
    Ok(first)
}

pub fn check_project(session: &Session, first: Entry) -> Result<Entry> {
    let projects = describe::projects(session, &first);
    let choose = || choose_one(session, projects.as_deref().unwrap_or_default());
    let outcome = in_scope(session, first, choose).and_then(|token| match &token.metadata.scope {
        TokenScope::Project(_) => Ok(token),
        other => Err(Error::usage(format!("the token has {other}, and a cluster needs a project"))
            .with_hint(choose())),
    });
    let outcome = outcome.or_broken(Check::Project);
    if let Ok(Entry { metadata, .. }) = &outcome {
        Check::Project.ok(format_args!(
            "{}, roles {}",
            metadata.scope,
            metadata.roles.join(", ")
        ))?;
    }
    if !session.login.auth_type.has_fixed_scope {
        list(projects)?;
    }
    outcome
}

fn obtain_with_care(session: &Session) -> Result<Entry> {
    let can_lock =
        session.login.needed_secrets.iter().any(|key| matches!(key, Key::Password | Key::Passcode));
    let request = Request {
        reuse: Reuse::Recheck,
        guard: if can_lock { Guard::Strict } else { Guard::Usual },
        ..Request::default()
    };
    obtain(session, request)
}

fn in_scope(session: &Session, first: Entry, hint: impl Fn() -> String) -> Result<Entry> {
    let (login, keystone) = (&session.login, session.keystone()?);
    let Some(wanted) = login.wanted_scope() else {
        return Ok(first);
    };
    if first.metadata.grant.as_ref().is_some_and(|grant| grant.is_delegated) {
        return obtain_with_care(session);
    }
    let traded = keystone.rescope(&first.token, login.scope.as_ref());
    if let Ok(token) = &traded {
        ensure_usable(&token.info).inspect_err(|_| session.keep_for_logout(token.clone()))?;
    }
    match traded {
        // With no cache, another login would ask for the password again.
        Ok(token) if first.place == Place::Nowhere => {
            let entry = Entry::new(token, login, session.now());
            Ok(session.cache.save(&EntryKey::of(login), entry, session.now()))
        }
        Ok(token) => {
            session.keep_for_logout(token);
            obtain_with_care(session)
        }
        // Such a token is not traded, which proves nothing.
        Err(keystone_shared::Error::Refused { status: 403, .. }) => obtain_with_care(session),
        Err(error) if error.is_rejection() => Err(Error::failed(format!(
            "the login itself works, but {wanted} is unknown, or {} has no role there",
            first.metadata.user
        ))
        .with_hint(hint())),
        Err(error) => Err(error.into()),
    }
}

/// Names the project that was surely meant: the only one, or the only one with that name or id.
fn choose_one(session: &Session, projects: &[ListedProject]) -> String {
    let wanted = [Key::ProjectId, Key::ProjectName].map(|key| session.login.text(key));
    let is_meant = |it: &&ListedProject| {
        let mut wanted = wanted.iter().flatten();
        wanted.any(|text| *text == it.id || text.to_lowercase() == it.name.to_lowercase())
    };
    let meant = Vec::from_iter(projects.iter().filter(is_meant));
    match (&meant[..], projects) {
        (&[ListedProject { id, name, domain_id }], _)
        | (_, [ListedProject { id, name, domain_id }]) => {
            let domain = domain_id.as_ref().map(|id| format!(" in the domain {id}"));
            let (domain, way) =
                (domain.unwrap_or_default(), session.how_to_set(Key::ProjectId, id));
            format!("to use your project {name}{domain}, {way}")
        }
        _ => format!(
            "with the id of a project listed above, {}",
            session.how_to_set(Key::ProjectId, "ID")
        ),
    }
}

fn list(projects: Result<Vec<ListedProject>>) -> Result<()> {
    let projects = match projects {
        Ok(projects) if projects.is_empty() => {
            return report::detail(
                "you have no project: ask the cloud's operators for a role in one",
            );
        }
        Ok(projects) => projects,
        Err(error) => return report::detail(format_args!("your projects are unknown: {error}")),
    };
    report::detail("you can use these projects:")?;
    for ListedProject { id, name, domain_id } in projects.iter().take(MAX_LISTED) {
        let domain = domain_id.as_ref().map(|id| format!(", domain id {id}")).unwrap_or_default();
        report::detail(format_args!("  {name} (id {id}{domain})"))?;
    }
    match projects.len().saturating_sub(MAX_LISTED) {
        0 => Ok(()),
        more => report::detail(format_args!("  and {more} more")),
    }
}

pub fn check_cache(session: &Session, place: &Place) -> Result<()> {
    const COST: &str = "so every kubectl command logs in again";
    let cache = &session.cache;
    match (place, cache.mode) {
        (Place::Nowhere, Mode::None) => {
            Check::Cache.warn(format_args!("it is switched off, {COST}"))
        }
        (Place::Nowhere, _) => Check::Cache.warn(format_args!(
            "the token cannot be kept, {COST}; choose another place with --cache or --cache-dir"
        )),
        (Place::File(_), Mode::Auto) => {
            Check::Cache.ok(place)?;
            cache.check_keyring().or_else(|why| report::detail(format_args!("no keyring: {why}")))
        }
        _ => Check::Cache.ok(place),
    }
}
