//! What several commands say of a token.

use std::collections::BTreeSet;

use chrono::SecondsFormat;
use clap::ValueEnum;
use keystone_shared::ListedProject;
use serde::Serialize;
use serde_json::json;

use crate::cache::{ClusterTarget, Entry, Metadata, Place, QualifiedName, TokenKind, TokenScope};
use crate::error::Result;
use crate::invocation::ContextFlags;
use crate::session::Session;
use crate::terminal::output;

// A doc comment here would become each command's description.
#[derive(clap::Args)]
pub struct Args {
    /// How to print it
    #[arg(long, short, value_enum, default_value_t, value_name = "FORMAT")]
    pub output: Format,

    #[command(flatten)]
    pub context: ContextFlags,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn expiry(metadata: &Metadata) -> String {
    metadata.expires_at.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// The kind of a token that a cluster gets: in one word, and with what it means.
pub fn kind(token: &Metadata) -> (&'static str, &'static str) {
    match token.kind {
        _ if token.cluster.is_some() => ("cluster", "a cluster token"),
        TokenKind::Confined => ("confined", "a confined token, for this project only"),
        TokenKind::Delegated => ("delegated", "the login token, which is delegated already"),
        TokenKind::Federated => {
            ("federated", "the federated login token, which opens all your projects until it ends")
        }
        TokenKind::Login | TokenKind::Unconfined => {
            ("unconfined", "the login token, unconfined, with which one can take over your account")
        }
    }
}

/// A login as the JSON of `token`, `whoami` and `status`. Each fills in what it knows.
#[derive(Default, Serialize)]
pub struct View<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<&'a str>,
    pub expires_at: Option<String>,
    pub user: Option<&'a QualifiedName>,
    pub scope: Option<&'a TokenScope>,
    #[serde(flatten)]
    pub cluster: Option<&'a ClusterTarget>,
    #[serde(flatten)]
    pub details: Option<Details<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_token: Option<Box<View<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seconds_left: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remembered: Option<BTreeSet<&'a str>>,
}

#[derive(Serialize)]
pub struct Details<'a> {
    pub roles: &'a [String],
    pub auth_url: &'a str,
    pub cache: &'a Place,
    pub cluster_gets: Option<&'static str>,
}

impl<'a> View<'a> {
    pub fn of(token: &'a Metadata) -> Self {
        Self {
            expires_at: Some(expiry(token)),
            user: Some(&token.user),
            scope: Some(&token.scope),
            cluster: token.cluster.as_ref(),
            ..Self::default()
        }
    }

    /// `sent` is the token that a cluster gets for it.
    pub fn in_full(token: &'a Metadata, cache: &'a Place, sent: Option<&Metadata>) -> Self {
        let details = Details {
            roles: &token.roles,
            auth_url: &token.auth_url,
            cache,
            cluster_gets: sent.map(|sent| kind(sent).0),
        };
        Self { details: Some(details), ..Self::of(token) }
    }

    pub fn print(&self) -> Result<()> {
        output::print_json(&json!(self))
    }
}

/// The projects that the token's user can use, by name. A credential can use only its own.
pub fn projects(session: &Session, entry: &Entry) -> Result<Vec<ListedProject>> {
    if let TokenScope::Project(project) = &entry.metadata.scope
        && session.login.auth_type.has_fixed_scope
    {
        return Ok(vec![ListedProject {
            id: project.id.clone(),
            name: project.name.clone(),
            domain_id: Some(project.domain.id.clone()),
        }]);
    }
    let keystone = session.keystone()?;
    let mut projects = keystone.run(keystone.client.projects(&entry.token))?;
    projects.sort_by(|a, b| (&a.name, &a.id).cmp(&(&b.name, &b.id)));
    Ok(projects)
}
