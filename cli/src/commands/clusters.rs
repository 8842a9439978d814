//! `clusters`: the project's Magnum clusters.

use std::collections::BTreeMap;

use serde_json::json;

use super::describe::{Args, Format};
use crate::cache::Entry;
use crate::error::{Kind, Result};
use crate::invocation::{ContextFlags, Invocation};
use crate::kubeconfig::spelling_of;
use crate::magnum::{Cluster, Magnum};
use crate::obtain::{Request, obtain};
use crate::session::Session;
use crate::settings::Key;
use crate::terminal::output::{self, note};

pub fn run(args: &Args, invocation: &Invocation) -> Result<()> {
    let session = login(invocation, &args.context)?.session()?;
    let clusters = magnum(&session)?.clusters()?;
    if args.output == Format::Json {
        let json = |it: &Cluster| json!({ "name": it.name(), "id": it.id, "status": it.status, "server": it.api_address });
        return output::print_json(&clusters.iter().map(json).collect());
    }
    if clusters.is_empty() {
        note("The project has no cluster. `kubectl keystone projects` lists your other projects.");
        return Ok(());
    }

    let config = args.context.read(&invocation.environment)?;
    let mut contexts: BTreeMap<String, Vec<&str>> = BTreeMap::new();
    for (context, cluster) in config.clusters_by_context() {
        if let Some(server) = cluster.field("server").and_then(spelling_of) {
            contexts.entry(server).or_default().push(context);
        }
    }
    let cells = |cluster: &Cluster| {
        let address = cluster.api_address.clone().unwrap_or_default();
        let contexts = spelling_of(&address).and_then(|server| contexts.get(&server));
        let login = cluster.takes_keystone_logins().map(|it| if it { "yes" } else { "no" });
        [
            cluster.name().to_owned(),
            cluster.status.clone().unwrap_or_default(),
            address,
            login.unwrap_or("unknown").to_owned(),
            contexts.map(|names| names.join(",")).unwrap_or_default(),
        ]
    };
    let rows: Vec<_> = clusters.iter().map(cells).collect();
    output::print_table(["NAME", "STATUS", "ADDRESS", "KEYSTONE LOGIN", "CONTEXT"], &rows)
}

/// As for a script, but a region chooses among the Magnums of a context's login too.
pub fn login(given: &Invocation, context: &ContextFlags) -> Result<Invocation> {
    let mut others = given.clone();
    let region = others.flags.values.remove(Key::RegionName);
    let mut found = others.for_script(context)?;
    region.into_iter().for_each(|region| found.flags.values.set(Key::RegionName, region));
    Ok(found)
}

/// Logs in, and finds the cloud's Magnum.
pub fn magnum(session: &Session) -> Result<Magnum<'_>> {
    match magnum_of(session, &obtain(session, Request::default())?) {
        Err(error) if error.kind == Kind::Refused => {
            magnum_of(session, &obtain(session, Request::default().rechecked())?)
        }
        found => found,
    }
}

pub fn magnum_of<'a>(session: &'a Session, entry: &Entry) -> Result<Magnum<'a>> {
    let project = session.ensure_project(&entry.metadata)?;
    Magnum::find(session.keystone()?, &session.login, &entry.token, &project.id)
}
