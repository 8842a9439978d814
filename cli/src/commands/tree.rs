//! The commands and their help, and the reading of the command line.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};

use super::{completions, exec, kubeconfig, login, logout, man, projects, status, token, whoami};
use crate::invocation::{ContextFlags, OptionFlags, Options, compat, unknown_flag};
use crate::settings::Key;
use crate::settings::key::name_of;

/// Log in to Kubernetes with an OpenStack account
///
/// With no command, prints an ExecCredential for kubectl. Settings come from flags, then from
/// OS_* variables, then from clouds.yaml, as with the openstack command.
#[derive(Parser)]
#[command(name = "kubectl-keystone", version, args_override_self = true)]
#[command(
    after_help = "Example:\n  kubectl keystone kubeconfig --os-cloud mycloud\n  kubectl get pods"
)]
pub struct Cli {
    #[command(subcommand)]
    command: Option<Command>,

    #[command(flatten)]
    options: OptionFlags,
}

#[derive(Subcommand)]
pub enum Command {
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
    Whoami(whoami::Args),

    /// List every cached login, with no network and no prompt
    #[command(after_help = "Example:\n  kubectl keystone status --output json")]
    Status(status::Args),

    /// List the projects that you can use
    #[command(after_help = "Example:\n  kubectl keystone projects --os-cloud mycloud")]
    Projects(projects::Args),

    /// Make a kubeconfig context log in with this plugin
    ///
    /// The context gets a user of its own, pinned to the present settings: those of a cloud in
    /// clouds.yaml, of a sourced openrc, or of the stanza that it replaces. No secret is written.
    #[command(
        after_help = "Example:\n  kubectl keystone kubeconfig --os-cloud mycloud --server https://cluster.example:6443 --certificate-authority ca.pem"
    )]
    Kubeconfig(kubeconfig::Args),

    /// Check each link from the settings to the cluster, and say how to fix a broken one
    #[command(after_help = "Example:\n  kubectl keystone doctor --context production")]
    Doctor(ContextFlags),

    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(kubectl keystone completions bash)")]
    Completions(completions::Args),

    /// Write the man pages into a folder
    #[command(hide = true)]
    Man(man::Args),
}

/// The command, if there is one, and the options that all commands take.
pub fn parse(args: &[OsString]) -> Result<(Option<Command>, Options), clap::Error> {
    let (program, rest) = args
        .split_first()
        .map_or((OsStr::new(""), args), |(program, rest)| (program, rest));
    // kubectl's own call is the one to keep cheap, and it needs no tree of commands.
    let (command, mut options) = match Options::parse(rest) {
        Ok(options) => (None, options),
        Err(_) => {
            let cli = Cli::try_parse_from(args).map_err(|error| without_secrets(error, args))?;
            (cli.command, cli.options.try_into()?)
        }
    };
    if compat::is_started_as(Path::new(program)) {
        options.compat_program = Some(program.to_string_lossy().into_owned());
        options.is_compatible = true;
    }
    Ok((command, options))
}

/// clap quotes a stray word, which may be the rest of a secret that lacked its quotes.
fn without_secrets(error: clap::Error, args: &[OsString]) -> clap::Error {
    let is_secret_flag = |arg: &OsString| {
        let arg = arg.to_string_lossy();
        let long = arg
            .strip_prefix("--")
            .and_then(|flag| flag.split('=').next());
        // The flags in `compat` are ours without the `os-`.
        let name = long.map(name_of);
        (Key::ALL
            .iter()
            .filter(|key| key.is_secret())
            .flat_map(|key| key.spellings()))
        .any(|secret| name == Some(name_of(secret)))
    };
    let is_stray = matches!(
        error.kind(),
        ErrorKind::UnknownArgument | ErrorKind::InvalidSubcommand
    );
    if is_stray && unknown_flag(&error).is_none() && args.iter().any(is_secret_flag) {
        let message = "a word belongs to no flag; put a secret that holds blanks in quotes\n";
        return clap::Error::raw(error.kind(), message);
    }
    error
}
