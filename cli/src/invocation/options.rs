//! The flags that every command takes.

use std::ffi::OsStr;
use std::path::PathBuf;

use clap::builder::PossibleValue;
use clap::error::ContextKind;
use clap::{Args, FromArgMatches, ValueEnum};

use super::compat::{self, CompatFlags};
use super::setting_flags::SettingFlags;
use crate::cache::{Cache, CacheConfig, Mode};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::methods;
use crate::session::Session;
use crate::settings::{self, Flags, Login, Search, Value};
use crate::terminal::debug;
use crate::terminal::prompt::Prompt;

/// What the flags say.
#[derive(Clone, Default)]
pub struct Options {
    pub settings: Flags,
    pub cache: CacheConfig,
    pub debug: bool,
    pub unconfined: Option<bool>,
    /// How this program was started, if under the name of the one that it replaces.
    pub compat_program: Option<String>,
    /// Whether the command line is written for that program.
    pub is_compatible: bool,
}

impl Options {
    /// The options that kubectl passes for an exec stanza with these arguments.
    pub fn of_stanza(args: &[String]) -> Result<Self> {
        Self::parse(args).map_err(|error| {
            let flag = unknown_flag(&error).unwrap_or_else(|| "a word".into());
            Error::usage(format!(
                "cannot use {flag} among the args of the context's exec stanza"
            ))
            .with_hint("`kubectl keystone --help` lists the flags; give each as --flag=value")
        })
    }

    /// Reads arguments that hold these flags and nothing else.
    pub fn parse(args: &[impl AsRef<OsStr>]) -> Result<Self, clap::Error> {
        if args.is_empty() {
            return Ok(Self::default());
        }
        let command = clap::Command::new("kubectl-keystone")
            .no_binary_name(true)
            .disable_help_flag(true)
            .args_override_self(true);
        let matches = OptionFlags::augment_args(command).try_get_matches_from(args)?;
        OptionFlags::from_arg_matches(&matches)?.try_into()
    }

    pub fn start_debug(&self, environment: &Environment) {
        let is_on =
            |text: &OsStr| Value::by_default(&text.to_string_lossy()).boolean() != Some(false);
        if self.debug || environment.raw("KUBECTL_KEYSTONE_DEBUG").is_some_and(is_on) {
            debug::enable();
        }
    }

    fn is_unconfined(&self, environment: &Environment) -> Result<bool> {
        const VARIABLE: &str = "KUBECTL_KEYSTONE_UNCONFINED";
        let variable = environment
            .text(VARIABLE)?
            .map_or(Some(false), |text| Value::by_default(text).boolean());
        (self.unconfined.or(variable))
            .ok_or_else(|| Error::usage(format!("{VARIABLE} must be 1 or 0")))
    }

    pub fn login(&self, environment: &Environment, search: Search) -> Result<Login> {
        let resolve = |flags| settings::resolve(flags, environment, search, &methods::auth_types());
        if !self.is_compatible {
            return resolve(&self.settings);
        }
        let flags = compat::with_its_sources(self.settings.clone(), environment)?;
        let login = resolve(&flags)?;
        compat::ensure_one_identity(&flags, &login, environment).map(|()| login)
    }

    pub fn session(
        &self,
        environment: Environment,
        search: Search,
        prompt: Prompt,
    ) -> Result<Session> {
        self.start_debug(&environment);
        let login = self.login(&environment, search)?;
        debug::step(format_args!(
            "settings: {} for {}",
            login.method(),
            login.who()
        ));
        let cache = Cache::new(&self.cache, &environment)?;
        let is_unconfined = self.is_unconfined(&environment)?;
        let mut session = Session::new(login, cache, prompt, environment);
        session.program = self.compat_program.clone();
        session.is_unconfined = is_unconfined;
        Ok(session)
    }
}

/// The flag that clap does not know, if that is its complaint.
pub fn unknown_flag(error: &clap::Error) -> Option<String> {
    let word = error.get(ContextKind::InvalidArg)?.to_string();
    word.starts_with("--").then_some(word)
}

// A doc comment here would become the program's description.
#[derive(Args)]
pub struct OptionFlags {
    /// Print each step and request on stderr [env: KUBECTL_KEYSTONE_DEBUG]
    #[arg(long, global = true)]
    debug: bool,

    /// Give a cluster or an issuer the login token, with which its holder can take over the account [env: KUBECTL_KEYSTONE_UNCONFINED]
    #[arg(long, global = true, hide_short_help = true, value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    unconfined: Option<bool>,

    #[command(flatten)]
    settings: SettingFlags,

    #[command(flatten)]
    cache: CacheFlags,

    #[command(flatten)]
    compat: CompatFlags,
}

impl TryFrom<OptionFlags> for Options {
    type Error = clap::Error;

    fn try_from(flags: OptionFlags) -> Result<Self, clap::Error> {
        let mut settings = Flags::try_from(flags.settings)?;
        let is_compatible = flags.compat.names_keystone();
        flags.compat.move_into(&mut settings.values);
        let CacheFlags { mode, folder } = flags.cache;
        Ok(Self {
            settings,
            cache: CacheConfig { mode, folder },
            debug: flags.debug,
            unconfined: flags.unconfined,
            compat_program: None,
            is_compatible,
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Cache")]
struct CacheFlags {
    /// Where tokens are kept [default: auto] [env: KUBECTL_KEYSTONE_CACHE]
    #[arg(long = "cache", value_name = "STORE", global = true)]
    mode: Option<Mode>,

    /// The cache's folder [env: KUBECTL_KEYSTONE_CACHE_DIR]
    #[arg(long = "cache-dir", value_name = "DIR", global = true)]
    folder: Option<PathBuf>,
}

impl ValueEnum for Mode {
    fn value_variants<'a>() -> &'a [Self] {
        &Self::ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(self.name().into())
    }
}
