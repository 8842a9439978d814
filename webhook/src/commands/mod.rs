//! The command tree, and the dispatch to each command. No other module knows clap.

mod check;
mod compat;
mod issuer;
mod manual;
mod options;
mod output;
mod policy;
mod runtime;
mod serve;
mod sources;

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use self::compat::Program;
use self::issuer::IssuerCommand;
use self::policy::PolicyCommand;
use self::serve::ServeOptions;
use crate::cluster::ClientError;
use crate::usage::UsageError;

const EXAMPLE: &str = "\
Example:
  keystone-webhook --keystone-url https://keystone.example.com/v3 \\
    --tls-cert-file tls.crt --tls-private-key-file tls.key \\
    --allow-project 8d3c1f0a5b7e4c29a6f1d2e3b4c5a697";

/// Lets a Kubernetes API server accept OpenStack Keystone tokens
///
/// With no subcommand, serves the API server's reviews over HTTPS at /webhook.
#[derive(Parser)]
#[command(
    name = "keystone-webhook",
    version,
    after_help = EXAMPLE,
    args_conflicts_with_subcommands = true,
    args_override_self = true
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    serve: ServeOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Check a webhook's or an issuer's flags, files, servers and permissions; exit 1 on a fault
    #[command(args_override_self = true, after_help = check::EXAMPLE)]
    Check(Box<check::CheckOptions>),
    /// Give users tokens that are good at one cluster only, in place of Keystone's
    #[command(subcommand)]
    Issuer(IssuerCommand),
    /// Check an authorization policy, or ask what it allows
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Print shell completions
    #[command(after_help = "Example:\n  source <(keystone-webhook completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { dir: PathBuf },
}

/// Runs the program with `arguments`, of which the first is its own name.
pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let program = Program::named(arguments.first());
    let cli = Cli::parse_from(compat::with_dashes(arguments));
    dispatch(cli, program).unwrap_or_else(|error| {
        // If stderr is closed, only the exit status reports the error.
        let _ = writeln!(std::io::stderr(), "error: {error:#}");
        ExitCode::from(if is_wrong_usage(&error) { 2 } else { 1 })
    })
}

fn dispatch(cli: Cli, program: Program) -> anyhow::Result<ExitCode> {
    match cli.command {
        None => serve::run(cli.serve, program)?,
        Some(Command::Check(options)) => return check::run(*options, program),
        Some(Command::Issuer(command)) => command.run()?,
        Some(Command::Policy(command)) => return command.run(program),
        Some(Command::Completions { shell }) => manual::print_completions(Cli::command(), shell)?,
        Some(Command::Man { dir }) => manual::write_pages(Cli::command(), &dir)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn is_wrong_usage(error: &anyhow::Error) -> bool {
    error.is::<UsageError>() || matches!(error.downcast_ref(), Some(ClientError::NotInPod(_)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn a_repeated_flag_overrides_and_a_list_grows() {
        let line = "w --listen a:1 --listen b:2 --allow-project p,q --allow-project r";
        let options = Cli::parse_from(line.split(' ')).serve;
        assert_eq!(options.server.listen, "b:2");
        assert_eq!(options.identity.admission.allow_project, ["p", "q", "r"]);
    }

    #[test]
    fn accepts_the_spellings_of_kubernetes_programs() {
        let parse = |line: &str| {
            let arguments = line.split(' ').map(OsString::from).collect();
            Cli::try_parse_from(compat::with_dashes(arguments))
                .unwrap()
                .serve
        };
        for verbosity in ["-v 4", "-v4", "-v=4", "--v 4", "--v=4"] {
            assert_eq!(parse(&format!("w {verbosity}")).log.verbosity, 4);
        }
        let options = parse("w --tls_cert_file=a_b --vmodule=x=1 --log-flush-frequency 5s");
        assert_eq!(options.server.tls_cert_file.unwrap(), "a_b");
    }
}
