//! The command with no name, which kubectl runs.

use crate::environment::Environment;
use crate::error::Result;
use crate::invocation::{Options, compat};
use crate::kubeconfig::exec::ExecRequest;
use crate::obtain::{Request, obtain_for_cluster};
use crate::settings::Search;
use crate::terminal::output;

pub fn run(mut options: Options, environment: Environment) -> Result<()> {
    let request = ExecRequest::read(&environment)?;
    let prompt = request.prompt();
    if options.compat_program.is_some() {
        compat::ask_for_names(&mut options.settings, &environment, prompt)?;
    }
    let session = options.session(environment, Search::NotInWorkingFolder, prompt)?;
    let entry = obtain_for_cluster(&session, &request.recipient(), Request::of_kubectl())?;
    output::print(request.reply(&entry.token, entry.metadata.life.renew_at))
}
