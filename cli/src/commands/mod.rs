//! The commands, one to a file, and what several of them print.

pub mod completions;
pub mod credential;
pub mod doctor;
pub mod kubeconfig;
pub mod login;
pub mod logout;
pub mod man;
pub mod token;
pub mod whoami;

use chrono::SecondsFormat;
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::cache::{Facts, TokenScope};
use crate::error::{Error, Result};
use crate::session::Session;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

fn expiry(facts: &Facts) -> String {
    facts.expires_at.to_rfc3339_opts(SecondsFormat::Secs, true)
}

/// The fields that `token` and `whoami` share.
fn describe(facts: &Facts) -> Value {
    json!({ "expires_at": expiry(facts), "user": facts.user, "scope": facts.scope })
}

/// A cluster refuses any other token, and kubectl would only say "You must be logged in".
pub fn ensure_project(session: &Session, facts: &Facts) -> Result<()> {
    if matches!(facts.scope, TokenScope::Project(_)) {
        return Ok(());
    }
    let Facts { user, scope, .. } = facts;
    let doctor = session.command_line("doctor");
    Err(Error::usage(format!(
        "the token of {user} has no project ({scope}), and a cluster needs one"
    ))
    .with_hint(format!(
        "set OS_PROJECT_NAME or --os-project-name; to list your projects, run: {doctor}"
    )))
}
