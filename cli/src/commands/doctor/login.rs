//! The links from the settings to a cached login token.

use chrono::{DateTime, TimeDelta, Utc};
use keystone_shared::Error::{Refused, Tls, UnknownCa};
use keystone_shared::ListedProject;

use super::report::{self, Check, OrBroken};
use crate::cache::{Entry, EntryKey, Guard, Mode, Place, TokenScope};
use crate::commands::describe;
use crate::error::{Error, Result};
use crate::invocation::Invocation;
use crate::obtain::{Request, Reuse, obtain};
use crate::session::Session;
use crate::settings::{Key, Login, Origin, Topic};
use crate::terminal::output::span;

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

/// One step of a TOTP passcode.
const MAX_SKEW: TimeDelta = TimeDelta::seconds(30);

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
    let Some(lead) = server_time.map(|server_time| now - server_time) else {
        return Check::Clock.warn("not checked: Keystone did not tell its time");
    };
    if lead.abs() <= MAX_SKEW {
        return Check::Clock.ok(format_args!("within {}s of Keystone's", MAX_SKEW.num_seconds()));
    }
    let side = if lead > TimeDelta::zero() { "ahead of" } else { "behind" };
    Check::Clock.warn(format_args!(
        "{} {side} Keystone's; tokens allow for that, but passcodes made here do not",
        span(lead.abs().to_std().unwrap_or_default())
    ))
}

const MAX_LISTED: usize = 50;

/// Keystone gives one answer for a wrong password and a wrong project. So the secret is sent
/// without a scope, once, and the token that it earns is then traded for one of the scope.
pub fn check(invocation: &Invocation, session: &Session) -> Result<Entry> {
    let mut unscoped = invocation.unscoped_session()?;
    unscoped.is_diagnosis = true;
    let first = obtain_with_care(&unscoped).or_broken(Check::Login)?;
    Check::Login.ok(format_args!("{}, id {}", first.metadata.user, first.metadata.user.id))?;

    let projects = describe::projects(session, &first);
    let outcome = in_scope(session, first).and_then(|token| match &token.metadata.scope {
        TokenScope::Project(_) => Ok(token),
        other => Err(Error::usage(format!("the token has {other}, and a cluster needs a project"))
            .with_hint(choose_one(session))),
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

fn in_scope(session: &Session, first: Entry) -> Result<Entry> {
    let (login, keystone) = (&session.login, session.keystone()?);
    let Some(wanted) = login.wanted_scope() else {
        return Ok(first);
    };
    match keystone.rescope(&first.token, login.scope.as_ref()) {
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
        .with_hint(choose_one(session))),
        Err(error) => Err(error.into()),
    }
}

fn choose_one(session: &Session) -> String {
    let login = &session.login;
    let mut scope = login.settings.iter().filter(|(key, _)| key.topic() == Topic::Scope);
    let is_overridden =
        scope.any(|(_, value)| matches!(value.origin, Origin::Flag(_) | Origin::Variable(_)));
    match &login.cloud {
        Some(cloud) if !is_overridden => format!(
            "set project_id in {} to a project listed above",
            cloud.file.display()
        ),
        _ if login.pinned => {
            "pin a project listed above: kubectl keystone kubeconfig --context=NAME --os-project-id=ID".to_owned()
        }
        _ => "choose a project listed above: export OS_PROJECT_ID=ID".to_owned(),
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
