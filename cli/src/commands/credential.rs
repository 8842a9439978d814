//! The command with no name, which kubectl runs.

use crate::args::Options;
use crate::environment::{Environment, parent_process};
use crate::error::Result;
use crate::exec::ExecRequest;
use crate::obtain::{Request, Trust, obtain};
use crate::session::Session;
use crate::settings::Search;
use crate::{compat, output};

pub fn run(mut options: Options, environment: &Environment) -> Result<()> {
    let request = ExecRequest::read(environment)?;
    let prompt = request.prompt();
    if options.compat_program.is_some() {
        compat::ask_for_names(&mut options.settings, environment, prompt)?;
    }
    let session = Session::new(&options, environment, Search::NotInWorkingFolder, prompt)?;
    let trust = Trust::UnlessRepeated {
        parent: parent_process(),
    };
    let entry = obtain(
        &session,
        Request {
            trust,
            ..Request::default()
        },
    )?
    .entry;
    super::ensure_project(&session, &entry.facts)?;
    output::print(request.reply(&entry))
}
