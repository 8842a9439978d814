//! The command line.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};

use crate::cache::CacheFlags;
use crate::commands::{completions, kubeconfig, logout, man, token, whoami};
use crate::compat::{self, CompatFlags};
use crate::context::ContextFlags;
use crate::error::{Error, Result};
use crate::settings::key::name_of;
use crate::settings::{Flags, Key};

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
    pub command: Option<Command>,

    #[command(flatten)]
    pub options: Options,
}

#[derive(Subcommand)]
pub enum Command {
    /// Print a token, for scripts
    #[command(
        after_help = "Example:\n  curl -H \"Authorization: Bearer $(kubectl keystone token)\" https://cluster.example:6443/api"
    )]
    Token(token::Args),

    /// Log in afresh, and cache the token
    #[command(after_help = "Example:\n  kubectl keystone login --context production")]
    Login(ContextFlags),

    /// Revoke your cached tokens, and forget them
    #[command(after_help = "Example:\n  kubectl keystone logout --all")]
    Logout(logout::Args),

    /// Show the user, scope, roles and expiry of the token that kubectl uses
    #[command(after_help = "Example:\n  kubectl keystone whoami --output json")]
    Whoami(whoami::Args),

    /// Make a kubeconfig context log in with this plugin
    ///
    /// The context gets a user of its own, pinned to the present settings: those of a cloud in
    /// clouds.yaml, of a sourced openrc, or of the stanza that it replaces. No secret is written.
    #[command(
        after_help = "Example:\n  kubectl keystone kubeconfig --os-cloud mycloud --server https://cluster.example:6443 --certificate-authority ca.pem"
    )]
    Kubeconfig(kubeconfig::Args),

    /// Check each link from the settings to the cluster, and say how to mend a broken one
    #[command(after_help = "Example:\n  kubectl keystone doctor --context production")]
    Doctor(ContextFlags),

    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(kubectl keystone completions bash)")]
    Completions(completions::Args),

    /// Write the man pages into a folder
    #[command(hide = true)]
    Man(man::Args),
}

// The flags that every command takes. A doc comment here would become the program's description.
#[derive(Args, Clone, Default)]
pub struct Options {
    #[command(flatten)]
    pub settings: Flags,

    #[command(flatten)]
    pub cache: CacheFlags,

    #[command(flatten)]
    compat: CompatFlags,

    /// How this program was started, if under the name of the one that it replaces.
    #[arg(skip)]
    pub compat_program: Option<String>,
}

impl Cli {
    pub fn read(args: &[OsString]) -> Result<Self, clap::Error> {
        let (program, rest) = args
            .split_first()
            .map_or((OsStr::new(""), args), |(p, rest)| (p, rest));
        // kubectl's own call is the one to keep cheap, and it needs no tree of commands.
        let mut cli = match Options::parse(rest) {
            Ok(options) => Self {
                command: None,
                options,
            },
            Err(_) => {
                let matches = Self::command().try_get_matches_from(args);
                Self::from_arg_matches(&matches.map_err(|error| without_secrets(error, args))?)?
            }
        };
        cli.options.absorb_compat();
        if compat::is_started_as(Path::new(program)) {
            cli.options.compat_program = Some(program.to_string_lossy().into_owned());
        }
        Ok(cli)
    }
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

fn unknown_flag(error: &clap::Error) -> Option<String> {
    let word = error.get(ContextKind::InvalidArg)?.to_string();
    word.starts_with("--").then_some(word)
}

impl Options {
    /// The options that kubectl passes for an exec stanza with these arguments.
    pub fn of_stanza(args: &[String]) -> Result<Self> {
        let mut options = Self::parse(args).map_err(|error| {
            let flag = unknown_flag(&error).unwrap_or_else(|| "a word".into());
            Error::usage(format!(
                "cannot use {flag} among the args of the context's exec stanza"
            ))
            .with_hint("`kubectl keystone --help` lists the flags; give each as --flag=value")
        })?;
        options.absorb_compat();
        Ok(options)
    }

    fn parse(args: &[impl AsRef<OsStr>]) -> Result<Self, clap::Error> {
        let command = clap::Command::new("kubectl-keystone")
            .no_binary_name(true)
            .disable_help_flag(true)
            .args_override_self(true);
        Self::from_arg_matches(&Self::augment_args(command).try_get_matches_from(args)?)
    }

    fn absorb_compat(&mut self) {
        std::mem::take(&mut self.compat).move_into(&mut self.settings.values);
    }
}
