//! The webhook that lets a Kubernetes API server accept Keystone tokens.
//!
//! [`run`] reads the command line. `serve` then builds the parts: `server` speaks HTTPS, `review`
//! speaks the API server's JSON, and `authn` decides whose a token is. `policy` decides what
//! its user may do and `sync` maps and binds their roles, each by a config that `source` watches.

mod args;
mod authn;
mod compat;
mod logging;
mod manual;
mod metrics;
mod policy;
mod review;
mod serve;
mod server;
mod source;
mod sync;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::Parser;

use crate::args::{Cli, Command};

/// Runs the program with `arguments`, of which the first is its own name.
pub fn run(arguments: Vec<OsString>) -> ExitCode {
    let program = compat::Program::named(arguments.first());
    let cli = Cli::parse_from(compat::with_dashes(arguments));
    let outcome = match cli.command {
        None => serve::run(cli.serve, program),
        Some(Command::Policy(command)) => match command.run() {
            Ok(status) => return status,
            Err(error) => Err(error),
        },
        Some(Command::Completions { shell }) => manual::print_completions(shell),
        Some(Command::Man { dir }) => manual::write_pages(&dir),
    };
    let Err(error) = outcome else {
        return ExitCode::SUCCESS;
    };
    // With stderr closed, the exit status is all that is left to say it.
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::from(if error.is::<args::Usage>() { 2 } else { 1 })
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
