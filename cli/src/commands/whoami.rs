//! `whoami`: what Keystone said of the token that kubectl uses.

use chrono::Utc;
use serde_json::json;

use super::Format;
use crate::args::Options;
use crate::cache::{Facts, Place, TokenScope};
use crate::context::ContextFlags;
use crate::environment::Environment;
use crate::error::Result;
use crate::obtain::{Obtained, Request, obtain};
use crate::output::{self, printable, span};

#[derive(clap::Args)]
pub struct Args {
    /// How to print it
    #[arg(long, short, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    context: ContextFlags,
}

pub fn run(args: &Args, options: Options, environment: Environment) -> Result<()> {
    let session = args.context.invocation(options, environment)?.session()?;
    let Obtained { entry, place } = obtain(&session, Request::default())?;
    output::print(match args.output {
        Format::Text => text(&entry.facts, &place),
        Format::Json => json(&entry.facts, &place),
    })
}

fn text(facts: &Facts, place: &Place) -> String {
    let Facts { user, scope, .. } = facts;
    let scope = match scope {
        TokenScope::Project(project) => format!("{scope}, id {}", project.id),
        _ => scope.to_string(),
    };
    let rows = [
        ("User", format!("{}, id {}", user.name, user.id)),
        (
            "Domain",
            format!("{}, id {}", user.domain.name, user.domain.id),
        ),
        ("Scope", scope),
        (
            "Roles",
            if facts.roles.is_empty() {
                "none".to_owned()
            } else {
                facts.roles.join(", ")
            },
        ),
        (
            "Expires",
            format!(
                "{}, in {}",
                super::expiry(facts),
                span(facts.life.left(Utc::now()))
            ),
        ),
        ("Keystone", facts.auth_url.clone()),
        ("Cached in", place.to_string()),
    ];
    rows.map(|(label, value)| format!("{label:<11}{}\n", printable(&value)))
        .concat()
}

fn json(facts: &Facts, place: &Place) -> String {
    let mut json = super::describe(facts);
    json["roles"] = json!(facts.roles);
    json["auth_url"] = json!(facts.auth_url);
    json["cache"] = match place {
        Place::File(path) => json!({ "store": "file", "path": path.to_string_lossy() }),
        Place::Keyring => json!({ "store": "keyring" }),
        Place::Nowhere => json!({ "store": "none" }),
    };
    format!("{json:#}\n")
}
