//! What can be seen of the token that a cluster gets, and of the Keystone token behind it.

use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use keystone_shared::Error::Refused;
use keystone_shared::{Token, TokenInfo};

use super::report::{self, Check};
use crate::cache::{Entry, Place, TokenKind};
use crate::commands::describe;
use crate::error::{Error, Result};
use crate::obtain::claims_of;
use crate::session::Session;

/// The Keystone token that a webhook or an issuer gets, as they would see it.
pub struct Subject {
    pub token: Token,
    /// How far this machine's clock is ahead of Keystone's.
    lead: TimeDelta,
}

impl Subject {
    pub fn of(session: &Session, entry: &Entry) -> Result<Self> {
        let token = session.keystone()?.validate(&entry.token)?;
        ensure_usable(&token.info)?;
        let lead = token.server_time.map(|time| session.now() - time).unwrap_or_default();
        Ok(Self { token, lead })
    }

    pub fn keystone_time(&self, session: &Session) -> DateTime<Utc> {
        session.now() - self.lead
    }

    /// The line by which an operator finds the refusal.
    pub fn print_refusal(&self, session: &Session) -> Result<()> {
        let TokenInfo { user, project, audit_ids, .. } = &self.token.info;
        report::unindented(format_args!(
            "refused: user_id={} project_id={} audit_id={} time={}",
            user.id,
            project.as_ref().map_or("none", |it| &it.id),
            audit_ids.first().map_or("none", String::as_str),
            self.keystone_time(session).to_rfc3339_opts(SecondsFormat::Secs, true)
        ))
    }
}

/// Refuses a kind of token that no cluster takes, whoever holds it.
pub fn ensure_usable(token: &TokenInfo) -> Result<()> {
    let (fault, remedy) = if token.has_access_rules() {
        ("the application credential has access rules", "one that has none")
    } else if token.impersonates() {
        ("the trust has impersonation", "a trust without it, or an application credential")
    } else if token.oauth2_credential.is_some() {
        ("the token is bound to a client certificate", "an application credential")
    } else {
        return Ok(());
    };
    Err(Error::failed(format!("{fault}, and no cluster takes such a token"))
        .with_hint(format!("log in with {remedy}")))
}

/// A time in a cluster token, such as `exp`.
pub fn claimed_time(entry: &Entry, claim: &str) -> Option<DateTime<Utc>> {
    entry.metadata.cluster.as_ref()?;
    DateTime::from_timestamp(claims_of(&entry.token)[claim].as_i64()?, 0)
}

/// Without a cache, each run of kubectl gets a token of its own.
pub fn is_kubectls_too(entry: &Entry) -> bool {
    entry.place != Place::Nowhere || entry.metadata.cluster.is_some() || entry.metadata.supplied
}

/// What its `holder` could do with it.
pub fn check_reach(
    session: &Session,
    holder: &str,
    Entry { token, metadata, .. }: &Entry,
) -> Result<()> {
    let finding = format!("{holder} gets {}", describe::kind(metadata).1);
    match metadata.kind {
        TokenKind::Confined => Check::Token.ok(finding)?,
        TokenKind::Delegated => return Check::Token.ok(finding),
        _ => return Check::Token.warn(finding),
    }
    // The fixes that keep it from making a credential also keep it from listing them.
    let keystone = session.keystone()?;
    match keystone.run(keystone.client.list_application_credentials(token, &metadata.user.id)) {
        Err(Refused { status: 403, .. }) => Ok(()),
        Ok(()) => Check::Token.warn(
            "this Keystone lets it make credentials that outlast a new password; ask the cloud's \
             operators for Keystone's security fixes of 2026",
        ),
        Err(error) => {
            Check::Token.warn(format_args!("not checked whether it can make credentials: {error}"))
        }
    }
}
