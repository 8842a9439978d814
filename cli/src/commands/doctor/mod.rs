//! `doctor`: checks each link from the settings to the cluster, up to the first broken one.

mod cluster;
mod context;
mod keystone;
mod login;
mod report;
mod settings;
mod token;

use crate::cache::{Mode, Place};
use crate::environment::Environment;
use crate::error::Result;
use crate::invocation::{ContextFlags, Options};
use crate::session::Session;
use report::{Check, OrBroken};

pub fn run(flags: &ContextFlags, options: Options, environment: Environment) -> Result<()> {
    let invocation = flags
        .invocation(options, environment.clone())
        .or_broken(Check::Kubeconfig)?;
    let flags = &invocation.context;
    let mut session = invocation.session().or_broken(Check::Settings)?;
    session.is_diagnosis = true;
    settings::show(&invocation, &session)?;
    keystone::check(&session)?;
    check_cache(&session, &login::check(&invocation, &session)?.place)?;
    let Some(context) =
        context::check(flags, &session, &environment).or_broken(Check::Kubeconfig)?
    else {
        return Check::Cluster.warn("not checked");
    };
    let sent = token::check(flags, &context, &session, &environment)?;
    cluster::check(flags, &context, &session, &sent, &environment)
}

fn check_cache(session: &Session, place: &Place) -> Result<()> {
    const COST: &str = "so every kubectl command logs in again";
    let cache = &session.cache;
    match (place, cache.mode()) {
        (Place::Nowhere, Mode::None) => {
            Check::Cache.warn(format_args!("it is switched off, {COST}"))
        }
        (Place::Nowhere, _) => Check::Cache.warn(format_args!(
            "the token cannot be kept, {COST}; choose another place with --cache or --cache-dir"
        )),
        (Place::File(_), Mode::Auto) => {
            Check::Cache.ok(place)?;
            cache
                .check_keyring()
                .or_else(|why| report::detail(format_args!("no keyring: {why}")))
        }
        _ => Check::Cache.ok(place),
    }
}
