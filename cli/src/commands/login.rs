//! `login`: a new token, whatever is cached.

use chrono::Utc;

use crate::args::Options;
use crate::cache::Place;
use crate::context::ContextFlags;
use crate::environment::Environment;
use crate::error::Result;
use crate::obtain::{Obtained, Request, Trust, obtain};
use crate::output::{note, span, warn};

pub fn run(context: &ContextFlags, options: Options, environment: Environment) -> Result<()> {
    let session = context.invocation(options, environment)?.session()?;
    let request = Request {
        trust: Trust::Nothing,
        ..Request::default()
    };
    let Obtained { entry, place } = obtain(&session, request)?;
    let facts = entry.facts;
    let kept = match place {
        Place::Nowhere => "is not cached".to_owned(),
        Place::File(_) => "is cached in a file".to_owned(),
        Place::Keyring => format!("is cached in {place}"),
    };
    let life = span(facts.life.left(Utc::now()));
    note(format_args!(
        "Logged in as {}, {}. The token lasts {life}, and {kept}.",
        facts.user, facts.scope
    ));
    super::ensure_project(&session, &facts).unwrap_or_else(warn);
    Ok(())
}
