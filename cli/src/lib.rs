//! The kubectl plugin that logs in to Kubernetes with an OpenStack account.
//!
//! [`settings`] resolves flags, variables and files into a login. [`obtain`] turns that into a
//! token, by way of the [`cache`]. Each of the [`commands`] does something with that token.

pub mod args;
pub mod cache;
pub mod commands;
mod compat;
pub mod context;
mod deadline;
pub mod environment;
pub mod error;
mod exec;
mod federation;
pub mod keystone;
pub mod kubeconfig;
pub mod obtain;
pub mod output;
pub mod prompt;
pub mod session;
pub mod settings;

use std::process::ExitCode;

use args::{Cli, Command};
use environment::Environment;

pub fn main() -> ExitCode {
    let cli =
        Cli::read(&std::env::args_os().collect::<Vec<_>>()).unwrap_or_else(|error| error.exit());
    match run(cli, Environment::of_process()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error.report();
            error.exit_status().into()
        }
    }
}

fn run(Cli { command, options }: Cli, environment: Environment) -> error::Result<()> {
    match command {
        None => commands::credential::run(options, &environment),
        Some(Command::Token(args)) => commands::token::run(&args, options, environment),
        Some(Command::Login(context)) => commands::login::run(&context, options, environment),
        Some(Command::Logout(args)) => commands::logout::run(&args, options, environment),
        Some(Command::Whoami(args)) => commands::whoami::run(&args, options, environment),
        Some(Command::Kubeconfig(args)) => commands::kubeconfig::run(&args, options, environment),
        Some(Command::Doctor(context)) => commands::doctor::run(&context, options, environment),
        Some(Command::Completions(args)) => commands::completions::run(&args),
        Some(Command::Man(args)) => commands::man::run(&args),
    }
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
