//! Gets a token for a session. There are three kinds, and each is made from the one before:
//!
//! ```text
//! login token --> confined token --> cluster token
//!  [login]         [confine]          [exchange]
//! ```
//!
//! [`Flow::cached_or`] serves each kind. The three modules only make a new token of theirs.

mod confine;
mod exchange;
mod flow;
mod login;
#[cfg(test)]
mod tests;

pub use exchange::{claims_of, ensure_never_had_issuer};
pub use flow::{PAUSE, Request, Reuse};

use crate::cache::{ClusterTarget, Entry, Stage, TokenKind};
use crate::error::{Kind, Result};
use crate::kubeconfig::Recipient;
use crate::session::Session;
use crate::settings::Flag;
use flow::Flow;

/// The login token.
pub fn obtain(session: &Session, request: Request) -> Result<Entry> {
    login::warn_of_ignored_credential(session);
    let entry = login_token(&Flow::new(session), request)?;
    login::ensure_claimed_project(&session.login, &entry.metadata).map(|()| entry)
}

/// The Keystone token that an issuer or a webhook gets.
pub fn obtain_for_issuer(session: &Session, request: Request) -> Result<Entry> {
    confined_token(&Flow::new(session), request)
}

/// What `cluster` may get. No failure here ends in a token of an earlier kind.
pub fn obtain_for_cluster(
    session: &Session,
    cluster: &Recipient,
    request: Request,
) -> Result<Entry> {
    let flow = &Flow::new(session);
    login::warn_of_ignored_credential(session);
    let issuer = session.login.issuer.clone();
    let entry = match issuer.map_err(|error| session.with_hint_to_pin_issuer(error))? {
        None => {
            ensure_never_had_issuer(session, cluster)?;
            confined_token(flow, request)?
        }
        Some(issuer) => {
            let audience = (cluster.audience.clone())
                .map_err(|error| session.with_known_values(error, cluster.server.as_deref()))?;
            let target = &ClusterTarget { issuer: issuer.to_string(), audience };
            let entry = flow.cached_or(target.stage(), request, |request| {
                let exchange =
                    |subject: &Entry| exchange::exchange(flow, &issuer, target, subject, request);
                made_from(|request| confined_token(flow, request), request, exchange)
            })?;
            exchange::note_issuer(session, cluster, target);
            entry
        }
    };
    login::ensure_claimed_project(&session.login, &entry.metadata).map(|()| entry)
}

fn login_token(flow: &Flow, request: Request) -> Result<Entry> {
    flow.cached_or(Stage::Login, request, |request| login::log_in(flow, request))
}

fn confined_token(flow: &Flow, request: Request) -> Result<Entry> {
    let with_project = |request| {
        let entry = login_token(flow, request)?;
        flow.session.ensure_project(&entry.metadata)?;
        Ok(entry)
    };
    if flow.session.flags.is_on(Flag::Unconfined) {
        return flow.cached_or(Stage::Unconfined, request, |request| {
            Ok(confine::as_it_is(&with_project(request)?, TokenKind::Unconfined))
        });
    }
    let with_grant = |request: Request| match with_project(request)? {
        entry if entry.metadata.grant.is_some() => Ok(entry),
        _ => with_project(request.rechecked()),
    };
    flow.cached_or(Stage::Confined, request, |request| {
        made_from(with_grant, request, |login| confine::confine(flow, login, request))
    })
}

/// A refusal may mean that the `earlier` token is dead, or has other roles by now. Only Keystone's
/// word counts for that, so a good token is never dropped.
fn made_from(
    earlier: impl Fn(Request) -> Result<Entry>,
    request: Request,
    make: impl Fn(&Entry) -> Result<Entry>,
) -> Result<Entry> {
    let first = earlier(request)?;
    let refusal = match make(&first) {
        Err(error) if error.kind == Kind::Refused => error,
        outcome => return outcome,
    };
    let checked = earlier(request.rechecked())?;
    if checked.has_token_of(&first) && checked.metadata.grant == first.metadata.grant {
        return Err(refusal);
    }
    make(&checked)
}
