//! The commands and their help, and the reading of the command line. Each command has a module.

mod clusters;
mod completions;
mod describe;
mod doctor;
mod exec;
mod kubeconfig;
mod login;
mod logout;
mod projects;
mod share;
mod status;
mod token;
mod whoami;

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser, Subcommand};

use crate::environment::Environment;
use crate::error::Result;
use crate::invocation::{ContextFlags, Invocation, compat, parse};
use crate::settings::key::name_of;
use crate::settings::{Flags, Key};
use crate::terminal::output;

/// Log in to Kubernetes with an OpenStack account
///
/// With no command, prints an ExecCredential for kubectl. Settings come from flags, then from
/// OS_* variables, then from clouds.yaml, as with the openstack command.
#[derive(Parser)]
#[command(name = "kubectl-keystone", version, args_override_self = true)]
#[command(
    after_help = "Example:\n  kubectl keystone clusters\n  kubectl keystone kubeconfig --cluster web\n  kubectl get pods"
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    flags: Flags,
}

#[derive(Subcommand)]
enum Command {
    /// Print a token, for scripts
    #[command(
        after_help = "Example:\n  curl -H \"Authorization: Bearer $(kubectl keystone token --for-cluster)\" https://cluster.example:6443/api"
    )]
    Token(token::Args),

    /// Run openstack, OpenTofu or another tool with this login
    ///
    /// The tool's OS_* variables are replaced by the URL, CA, region, project and token. The exit
    /// status is the tool's.
    #[command(after_help = "Example:\n  kubectl keystone exec -- openstack server list")]
    Exec(exec::Args),

    /// Log in afresh, and cache the token
    #[command(after_help = "Example:\n  kubectl keystone login --context production")]
    Login(login::Args),

    /// Revoke your tokens, and forget them and any remembered secret
    #[command(after_help = "Example:\n  kubectl keystone logout --all")]
    Logout(logout::Args),

    /// Show the user, scope, roles and expiry of the token that kubectl uses
    #[command(after_help = "Example:\n  kubectl keystone whoami --output json")]
    Whoami(describe::Args),

    /// List every cached login, with no network and no prompt
    #[command(after_help = "Example:\n  kubectl keystone status --output json")]
    Status(describe::Args),

    /// List the projects that you can use
    #[command(after_help = "Example:\n  kubectl keystone projects --os-cloud mycloud")]
    Projects(describe::Args),

    /// List the project's Magnum clusters
    #[command(after_help = "Example:\n  kubectl keystone clusters --os-cloud mycloud")]
    Clusters(describe::Args),

    /// Make a kubeconfig context log in with this plugin
    ///
    /// The context gets a user of its own, pinned to the present settings: those of a cloud in
    /// clouds.yaml, of a sourced openrc, or of the stanza that it replaces. No secret is written.
    #[command(
        after_help = "Example:\n  kubectl keystone kubeconfig --cluster web\n  kubectl keystone kubeconfig --os-cloud mycloud --server https://cluster.example:6443 --certificate-authority ca.pem"
    )]
    Kubeconfig(kubeconfig::Args),

    /// Print the command with which a teammate gets a context, under their own account
    #[command(after_help = "Example:\n  kubectl keystone share --context web")]
    Share(ContextFlags),

    /// Check each link from the settings to the cluster, and say how to fix a broken one
    #[command(after_help = "Example:\n  kubectl keystone doctor --context production")]
    Doctor(ContextFlags),

    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(kubectl keystone completions bash)")]
    Completions(completions::Args),

    /// Write the man pages into a folder
    #[command(hide = true)]
    Man(completions::ManArgs),
}

/// The whole program.
pub fn main() -> ExitCode {
    match run(std::env::args_os().collect(), Environment::of_process()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            output::report(&error);
            error.exit_status().into()
        }
    }
}

fn run(args: Vec<OsString>, environment: Environment) -> Result<()> {
    if completions::is_called_by_kubectl(&args) {
        return completions::answer_kubectl(args, Cli::command(), &environment);
    }
    let (program, rest) =
        args.split_first().map_or((OsStr::new(""), &[][..]), |(first, rest)| (first, rest));
    // kubectl's own call is the one to keep cheap, and it needs no tree of commands.
    let Cli { command, mut flags } = match parse::flags_alone(rest) {
        Ok(flags) => Cli { command: None, flags },
        Err(_) => {
            Cli::try_parse_from(&args).unwrap_or_else(|error| without_secrets(error, &args).exit())
        }
    };
    let compat_program =
        compat::is_started_as(Path::new(program)).then(|| program.display().to_string());
    flags.is_compatible |= compat_program.is_some();
    let invocation = Invocation { flags, environment, compat_program, ..Invocation::default() };
    match command {
        None => token::run_for_kubectl(invocation),
        Some(Command::Token(args)) => token::run(&args, &invocation),
        Some(Command::Exec(args)) => exec::run(&args, &invocation),
        Some(Command::Login(args)) => login::run(&args, &invocation),
        Some(Command::Status(args)) => status::run(&args, &invocation),
        Some(Command::Projects(args)) => projects::run(&args, &invocation),
        Some(Command::Clusters(args)) => clusters::run(&args, &invocation),
        Some(Command::Share(context)) => share::run(&context, &invocation),
        Some(Command::Logout(args)) => logout::run(&args, &invocation),
        Some(Command::Whoami(args)) => whoami::run(&args, &invocation),
        Some(Command::Kubeconfig(args)) => kubeconfig::run(&args, &invocation),
        Some(Command::Doctor(context)) => doctor::run(&context, &invocation),
        Some(Command::Completions(args)) => completions::run(&args, Cli::command()),
        Some(Command::Man(args)) => completions::write_man_pages(&args, Cli::command()),
    }
}

/// clap quotes a stray word, which may be the rest of a secret that lacked its quotes.
fn without_secrets(error: clap::Error, args: &[OsString]) -> clap::Error {
    let is_secret_flag = |arg: &OsString| {
        let arg = arg.to_string_lossy();
        let long = arg.strip_prefix("--").and_then(|flag| flag.split('=').next());
        // The flags in `compat` are ours without the `os-`.
        let name = long.map(name_of);
        (Key::ALL.iter().filter(|key| key.is_secret()).flat_map(|key| key.spellings()))
            .any(|secret| name == Some(name_of(secret)))
    };
    let is_stray =
        matches!(error.kind(), ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand);
    if is_stray && parse::unknown_flag(&error).is_none() && args.iter().any(is_secret_flag) {
        let message = "a word belongs to no flag; put a secret that holds blanks in quotes\n";
        return clap::Error::raw(error.kind(), message);
    }
    error
}
