//! What is made from the command tree: completions for a shell and for kubectl, and man pages.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::FromArgMatches;
use clap_complete::{Shell, engine};

use super::clusters;
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::invocation::{ContextFlags, Invocation};
use crate::kubeconfig::Section;
use crate::magnum::Cluster;
use crate::settings::Flags;
use crate::terminal::output;

/// For `kubectl keystone <TAB>`, kubectl runs a program of this name with the words so far.
const COMPLETER: &str = "kubectl_complete-keystone";
/// The last line of the answer, which lets the shell offer files or keeps it from that.
const OFFER_FILES: &str = ":0";
const OFFER_NO_FILES: &str = ":4";
/// For each of Keystone and Magnum, while a person waits at the Tab key.
const MAX_WAIT: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Args {
    /// The shell to complete in
    shell: Shell,
}

pub fn run(args: &Args, mut tree: clap::Command) -> Result<()> {
    // The generator panics when it cannot write, so it never gets stdout itself.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut tree, "kubectl-keystone", &mut script);
    output::print(script)
}

pub fn is_called_by_kubectl(args: &[OsString]) -> bool {
    args.first().and_then(|path| Path::new(path).file_stem()) == Some(COMPLETER.as_ref())
}

/// Prints what the last of `args` could become.
pub fn answer_kubectl(
    mut args: Vec<OsString>,
    mut tree: clap::Command,
    environment: &Environment,
) -> Result<()> {
    args.resize(args.len().max(2), OsString::new());
    let last = args.len() - 1;
    let lines: Vec<String> = if args[last - 1] == "--context" || args[last - 1] == "--from-context"
    {
        let config = ContextFlags::default().read(environment)?;
        let typed = args[last].to_string_lossy();
        let names = config.names(Section::Context).into_iter();
        names.filter(|name| name.starts_with(&*typed)).map(output::printable).collect()
    } else if args[last - 1] == "--cluster" {
        let typed = args[last].to_string_lossy();
        let names = cluster_names(&args[..last - 1], tree, environment).unwrap_or_default();
        names.into_iter().filter(|name| name.starts_with(&*typed)).collect()
    } else {
        let candidates = engine::complete(&mut tree, args, last, None).unwrap_or_default();
        let line = |candidate: &engine::CompletionCandidate| {
            let help = candidate.get_help().map(ToString::to_string).unwrap_or_default();
            format!(
                "{}\t{}",
                candidate.get_value().display(),
                help.lines().next().unwrap_or_default()
            )
        };
        candidates.iter().filter(|it| !it.is_hide_set()).map(line).collect()
    };
    let end = if lines.is_empty() { OFFER_FILES } else { OFFER_NO_FILES };
    output::print(lines.iter().map(String::as_str).chain([end, ""]).collect::<Vec<_>>().join("\n"))
}

/// By a cached token only, since nobody expects a prompt here.
fn cluster_names(
    words: &[OsString],
    tree: clap::Command,
    environment: &Environment,
) -> Option<Vec<String>> {
    let flags = Flags::from_arg_matches(&tree.try_get_matches_from(words).ok()?).ok()?;
    let invocation = Invocation { flags, environment: environment.clone(), ..Default::default() };
    let mut session =
        clusters::login(&invocation, &ContextFlags::default()).ok()?.session().ok()?;
    session.login.timeout = MAX_WAIT;
    let entry = session.live_token()?;
    let clusters = clusters::magnum_of(&session, &entry).ok()?.clusters().ok()?;
    // A shell may expand what it is offered.
    let word = |cluster: &Cluster| {
        let is_plain = output::shell_line([cluster.name()]) == cluster.name();
        if is_plain && !cluster.has_namesake { cluster.name() } else { &cluster.id }.to_owned()
    };
    Some(clusters.iter().map(word).collect())
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Where to write them
    #[arg(value_name = "DIR")]
    folder: PathBuf,
}

pub fn write_man_pages(ManArgs { folder }: &ManArgs, tree: clap::Command) -> Result<()> {
    std::fs::create_dir_all(folder)
        .and_then(|()| clap_mangen::generate_to(tree, folder))
        .map_err(|cause| Error::failed(format!("cannot write in {}: {cause}", folder.display())))
}
