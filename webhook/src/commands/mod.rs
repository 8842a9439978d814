//! The command tree, and the dispatch to each command.

mod check;
mod compat;
mod issuer;
mod options;
mod policy;
mod refusal;
mod serve;
mod stdin;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap::{CommandFactory, Parser, Subcommand};

use self::compat::{IgnoredOptions, Program};
use self::issuer::IssuerCommand;
use self::options::{CommonOptions, WebhookOptions};
use self::policy::PolicyCommand;
use self::serve::RoleOptions;
use crate::cluster::ClientError;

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
    common: CommonOptions,
    #[command(flatten)]
    webhook: WebhookOptions,
    #[command(flatten)]
    ignored: IgnoredOptions,
}

#[derive(Subcommand)]
enum Command {
    /// Check a webhook's or an issuer's set-up, or an API server's --authentication-config; exit 1 on a fault
    #[command(args_override_self = true, after_help = check::EXAMPLE)]
    Check(Box<check::CheckOptions>),
    /// Find a user's refusal and its remedy in the logs on stdin; exit 1 if they have none
    #[command(after_help = refusal::EXAMPLE)]
    FindRefusal {
        /// The line that `kubectl keystone doctor` prints for the cluster's operator
        #[arg(required = true)]
        line: Vec<String>,
    },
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
    let cli = Cli::parse_from(arguments);
    dispatch(cli, program).unwrap_or_else(|error| {
        // If stderr is closed, only the exit status reports the error.
        let _ = writeln!(std::io::stderr(), "error: {error:#}");
        ExitCode::from(if is_wrong_usage(&error) { 2 } else { 1 })
    })
}

fn dispatch(cli: Cli, program: Program) -> anyhow::Result<ExitCode> {
    match cli.command {
        None => serve::run(cli.common, RoleOptions::Webhook(cli.webhook, program))?,
        Some(Command::Check(options)) => return check::run(*options, program),
        Some(Command::FindRefusal { line }) => return refusal::run(&line.join(" ")),
        Some(Command::Issuer(command)) => command.run()?,
        Some(Command::Policy(command)) => return command.run(program),
        Some(Command::Completions { shell }) => {
            // clap_complete panics when a write fails, so it writes to memory.
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut Cli::command(),
                env!("CARGO_PKG_NAME"),
                &mut script,
            );
            print(&script).context("cannot write the completions")?;
        }
        Some(Command::Man { dir }) => std::fs::create_dir_all(&dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &dir))
            .with_context(|| format!("cannot write man pages to {}", dir.display()))?,
    }
    Ok(ExitCode::SUCCESS)
}

fn is_wrong_usage(error: &anyhow::Error) -> bool {
    error.is::<UsageError>() || matches!(error.downcast_ref(), Some(ClientError::NotInPod(_)))
}

/// A mistake in the flags that clap cannot see. Like clap's errors, it gives exit status 2.
#[derive(Debug, thiserror::Error)]
#[error("{problem}\nhint: {hint}")]
pub struct UsageError {
    problem: String,
    hint: String,
}

impl UsageError {
    fn new(problem: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { problem: problem.into(), hint: hint.into() }
    }

    /// Neither a required flag nor its variable is set.
    fn missing(flag: &str, variable: &str) -> Self {
        Self::new(format!("{flag} is required"), format!("pass {flag}, or set {variable}"))
    }
}

/// Writes to stdout. It is not an error if the reader has gone, as `head` does.
fn print(bytes: &[u8]) -> io::Result<()> {
    match io::stdout().write_all(bytes) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

    #[test]
    fn accepts_the_spellings_of_kubernetes_programs() {
        let parse = |line: &str| Cli::try_parse_from(line.split(' ')).unwrap().common;
        for verbosity in ["-v 4", "-v4", "-v=4", "--v 4", "--v=4"] {
            assert_eq!(parse(&format!("w {verbosity}")).log.verbosity, 4);
        }
        parse("w --vmodule=x=1 --log-flush-frequency 5s");
    }
}
