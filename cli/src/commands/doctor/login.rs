//! Login and project.
//!
//! Keystone gives one answer for a wrong password and a wrong project. So the secret is sent
//! without a scope, once, and the token that it earns is then traded for one of the scope.

use keystone_shared::ListedProject;

use super::report::{self, Check, OrBroken};
use crate::cache::{Entry, EntryKey, Guard, Place, TokenScope};
use crate::commands::describe;
use crate::error::{Error, Result};
use crate::invocation::Invocation;
use crate::obtain::{Request, Reuse, obtain};
use crate::session::Session;
use crate::settings::{Key, Origin, Topic};

const MAX_LISTED: usize = 50;

/// The token that kubectl would get.
pub fn check(invocation: &Invocation, session: &Session) -> Result<Entry> {
    let mut unscoped = invocation.unscoped_session()?;
    unscoped.is_diagnosis = true;
    let first = obtain_with_care(&unscoped).or_broken(Check::Login)?;
    Check::Login.ok(format_args!(
        "{}, id {}",
        first.metadata.user, first.metadata.user.id
    ))?;

    let projects = describe::projects(session, &first);
    let outcome = in_scope(session, first).and_then(|token| match &token.metadata.scope {
        TokenScope::Project(_) => Ok(token),
        other => Err(Error::usage(format!(
            "the token has {other}, and a cluster needs a project"
        ))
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
    let can_lock = session
        .login
        .needed_secrets
        .iter()
        .any(|key| matches!(key, Key::Password | Key::Passcode));
    let request = Request {
        reuse: Reuse::Recheck,
        guard: if can_lock {
            Guard::Strict
        } else {
            Guard::Usual
        },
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
            Ok(session
                .cache
                .save(&EntryKey::of(login), entry, session.now()))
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
    let mut scope = login
        .settings
        .iter()
        .filter(|(key, _)| key.topic() == Topic::Scope);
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
    for ListedProject {
        id,
        name,
        domain_id,
    } in projects.iter().take(MAX_LISTED)
    {
        let domain = domain_id
            .as_ref()
            .map(|id| format!(", domain id {id}"))
            .unwrap_or_default();
        report::detail(format_args!("  {name} (id {id}{domain})"))?;
    }
    match projects.len().saturating_sub(MAX_LISTED) {
        0 => Ok(()),
        more => report::detail(format_args!("  and {more} more")),
    }
}
