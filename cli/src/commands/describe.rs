//! What several commands say of a token.

use chrono::SecondsFormat;
use clap::ValueEnum;
use keystone_shared::ListedProject;
use serde_json::{Value, json};

use crate::cache::{ClusterTarget, Entry, Metadata, Place, TokenKind, TokenScope};
use crate::error::Result;
use crate::session::Session;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

pub fn expiry(metadata: &Metadata) -> String {
    metadata
        .expires_at
        .to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// The kind of a token that a cluster gets, in one word.
pub fn kind(token: &Metadata) -> Value {
    token
        .cluster
        .as_ref()
        .map_or(json!(token.kind), |_| json!("cluster"))
}

/// The same, with what it means.
pub fn in_words(token: &Metadata) -> &'static str {
    match token.kind {
        _ if token.cluster.is_some() => "a cluster token",
        TokenKind::Confined => "a confined token, for this project only",
        TokenKind::Delegated => "the login token, which is delegated already",
        TokenKind::Federated => {
            "the federated login token, which opens all your projects until it ends"
        }
        TokenKind::Login | TokenKind::Unconfined => {
            "the login token, unconfined, with which one can take over your account"
        }
    }
}

/// The fields that `token` and `whoami` share.
pub fn as_json(metadata: &Metadata) -> Value {
    let mut json =
        json!({ "expires_at": expiry(metadata), "user": metadata.user, "scope": metadata.scope });
    if let Some(ClusterTarget { issuer, audience }) = &metadata.cluster {
        (json["issuer"], json["audience"]) = (json!(issuer), json!(audience));
    }
    json
}

/// The fields that `whoami` and `status` share.
pub fn in_full(metadata: &Metadata, place: &Place) -> Value {
    let mut json = as_json(metadata);
    json["roles"] = json!(metadata.roles);
    json["auth_url"] = json!(metadata.auth_url);
    json["cache"] = json!({ "store": place.store() });
    if let Place::File(path) = place {
        json["cache"]["path"] = json!(path.to_string_lossy());
    }
    json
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
