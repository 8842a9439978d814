//! `projects`: the projects that the user can log in to.

use keystone_shared::ListedProject;
use serde_json::json;

use super::describe::{self, Args, Format};
use crate::error::Result;
use crate::invocation::Invocation;
use crate::obtain::{Request, obtain};
use crate::terminal::output::{self, note};

pub fn run(args: &Args, invocation: &Invocation) -> Result<()> {
    let projects = list(&invocation.for_script(&args.context)?)?;
    match args.output {
        Format::Json => {
            let json = |it: &ListedProject| json!({ "id": it.id, "name": it.name, "domain_id": it.domain_id });
            output::print_json(&projects.iter().map(json).collect())
        }
        Format::Text if projects.is_empty() => {
            note("You have no project. Ask the cloud's operators for a role in one.");
            Ok(())
        }
        Format::Text => {
            let cells = |it: ListedProject| [it.name, it.id, it.domain_id.unwrap_or_default()];
            let rows: Vec<_> = projects.into_iter().map(cells).collect();
            output::print_table(["NAME", "ID", "DOMAIN ID"], &rows)
        }
    }
}

/// The project in the settings may be the very mistake, so a login here asks for none.
fn list(invocation: &Invocation) -> Result<Vec<ListedProject>> {
    let session = invocation.session()?;
    if let Some(entry) = session.live_token()
        && let Ok(projects) = describe::projects(&session, &entry)
    {
        return Ok(projects);
    }
    let session = invocation.unscoped_session()?;
    describe::projects(&session, &obtain(&session, Request::default().rechecked())?)
}
