//! The one way from a command line to a session.
//!
//! kubectl passes a stanza's arguments only to the command with no name. The others read them from
//! the kubeconfig, so that they act on the token that kubectl would use.

pub mod compat;
mod contexts;
pub mod parse;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use clap::Parser;

use self::contexts::Start;
use crate::cache::Cache;
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::kubeconfig::{self, Kubeconfig, Program, Recipient, Stanza};
use crate::methods;
use crate::session::Session;
use crate::settings::{self, Flag, Flags, Key, Login, Search, Topic};
use crate::terminal::debug;
use crate::terminal::output::shell_line;

#[derive(clap::Args, Clone, Debug, Default)]
pub struct ContextFlags {
    /// The kubeconfig context to act on [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,

    /// The kubeconfig file [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

/// The flags and variables that a login is resolved from.
#[derive(Clone, Default)]
pub struct Invocation {
    pub flags: Flags,
    pub environment: Environment,
    /// Whether they are those of an exec stanza, which kubectl runs in any folder.
    pub is_of_stanza: bool,
    /// Whether that stanza is known to be that of `context`.
    pub is_of_context: bool,
    /// The context that the command is about, which is not the named one if that leads on.
    pub context: ContextFlags,
    /// How this program was started, if under the name of the one that it replaces.
    pub compat_program: Option<String>,
}

impl Invocation {
    /// The context's stanza, where it is ours and no settings flag asks for another login.
    pub fn on_context(&self, context: &ContextFlags) -> Result<Self> {
        let mut own = Self { context: context.clone(), ..self.clone() };
        // A secret is added only to a context that is named, lest it go to an unexpected cloud.
        let may_add = |key: Key| {
            matches!(key, Key::Timeout | Key::LoginTimeout)
                || (key.is_bound() && context.context.is_some())
        };
        match (self.flags.name_login(may_add), &context.context) {
            (true, None) => return Ok(own),
            (true, Some(_)) => {
                return Err(Error::usage("--context and a settings flag each name a login")
                    .with_hint("give only one of them"));
            }
            (false, _) => {}
        }
        let mut stanza = own.context.stanza(&self.environment)?;
        if let Some(first) = stanza.as_ref()
            && let Some(args) =
                first.plugin_args().filter(|args| args.iter().any(|it| it == "--for-cluster"))
            && let Ok(Pointer { context, mut flags, for_cluster: true, .. }) =
                Pointer::try_parse_from(args)
            && context.context.is_some()
        {
            flags.adjust(own.flags);
            (own.flags, own.environment) = (flags, own.environment.with(first.env.clone()));
            (own.context.context, own.context.kubeconfig) =
                (context.context, context.kubeconfig.or(own.context.kubeconfig));
            stanza = own.context.stanza(&self.environment)?;
        }
        own.is_of_context = stanza.is_some();
        stanza.map_or(Ok(own.clone()), |stanza| own.on_stanza(stanza))
    }

    /// The same for a script, whose own variables must not lose to whichever context is current.
    pub fn for_script(&self, context: &ContextFlags) -> Result<Self> {
        match context.context.is_none() && settings::names_cloud(&self.environment) {
            true => Ok(self.clone()),
            false => self.on_context(context),
        }
    }

    /// What kubectl passes for one of our stanzas, with these flags on top.
    pub fn on_stanza(&self, stanza: Stanza) -> Result<Self> {
        let mut flags = parse::stanza_flags(stanza.plugin_args().unwrap_or_default())?;
        flags.is_compatible |= stanza.program() == Program::Compatible;
        let environment = self.environment.clone().with(stanza.env);
        let mut flags = compat::with_its_sources(flags, &environment)?;
        flags.adjust(self.flags.clone());
        Ok(Self { flags, environment, is_of_stanza: true, ..self.clone() })
    }

    pub fn search(&self) -> Search {
        if self.is_of_stanza { Search::NotInWorkingFolder } else { Search::Everywhere }
    }

    pub fn login(&self) -> Result<Login> {
        let search = self.search();
        let flags = compat::with_its_sources(self.flags.clone(), &self.environment)?;
        let login = settings::resolve(&flags, &self.environment, search, &methods::auth_types())?;
        compat::ensure_one_identity(&flags, &login, &self.environment).map(|()| login)
    }

    pub fn session(&self) -> Result<Session> {
        let flags = self.flags.or_variables(&self.environment)?;
        if flags.is_on(Flag::Debug) {
            debug::enable();
        }
        let login = self.login().map_err(|error| self.with_hint_for_missing_cloud(error))?;
        debug::step(format_args!("settings: {} for {}", login.method(), login.who()));
        let program = self.compat_program.clone();
        let mut session = Session::new(login, flags, self.environment.clone(), program);
        let start = Start::of(self);
        session.find_contexts = Box::new(move |session| start.contexts_of(session));
        Ok(session)
    }

    /// A session that works whatever project the settings name.
    pub fn unscoped_session(&self) -> Result<Session> {
        let mut session = self.session()?;
        session.login.scope = None;
        session.login.settings.retain(|key| key.topic() != Topic::Scope);
        Ok(session)
    }

    /// The context's invocation, or else this one, and the caches of both, even if they are off.
    pub fn every_cache(&self, context: &ContextFlags) -> Result<(Self, Vec<Cache>)> {
        let first = match self.on_context(context) {
            // A broken kubeconfig must not hide tokens.
            Err(_) if context.context.is_none() => self.clone(),
            invocation => invocation?,
        };
        let mut caches = Vec::new();
        for Self { flags, environment, .. } in [&first, self] {
            caches.push(Cache::switched_on(&flags.or_variables(environment)?, environment));
        }
        caches.dedup_by(|one, other| one.folder() == other.folder());
        Ok((first, caches))
    }
}

impl ContextFlags {
    pub fn read(&self, environment: &Environment) -> Result<Kubeconfig> {
        let (flag, list) = (self.kubeconfig.as_deref(), environment.raw("KUBECONFIG"));
        Kubeconfig::read(&kubeconfig::locate(flag, list, kubeconfig::home(environment).as_deref()))
    }

    /// The context's cluster.
    pub fn recipient(&self, environment: &Environment) -> Recipient {
        let found =
            self.read(environment).and_then(|config| config.recipient(self.context.as_deref()));
        found.unwrap_or_else(Recipient::unknown)
    }

    /// The flags that name `context` in this kubeconfig, for a hint.
    pub fn args(&self, context: Option<&str>) -> Vec<String> {
        let file = self.kubeconfig.iter().map(|path| format!("--kubeconfig={}", path.display()));
        context.map(|name| format!("--context={name}")).into_iter().chain(file).collect()
    }

    /// A shell line that runs kubectl with these words on `context`.
    pub fn command_line(&self, words: &str, context: &str) -> String {
        format!("kubectl {words} {}", shell_line(self.args(Some(context))))
    }

    fn stanza(&self, environment: &Environment) -> Result<Option<Stanza>> {
        if let Some(path) = self.kubeconfig.as_ref().filter(|path| !path.exists()) {
            return Err(Error::usage(format!("there is no kubeconfig {}", path.display())));
        }
        match (self.read(environment)?.our_stanza(self.context.as_deref())?, &self.context) {
            (None, Some(name)) => {
                let command = self.command_line("keystone kubeconfig", name);
                Err(Error::usage(format!("the context {name:?} does not log in with this plugin"))
                    .with_hint(format!("to make it do so, run: {command}")))
            }
            (stanza, _) => Ok(stanza),
        }
    }
}

/// The flags of a stanza that prints another context's token, by `token --for-cluster --context NAME`.
#[derive(Parser)]
#[command(no_binary_name = true)]
struct Pointer {
    #[arg(value_parser = ["token"])]
    _command: String,
    #[arg(long)]
    for_cluster: bool,
    #[arg(long = "verify")]
    _verify: bool,
    #[arg(long = "output", short = 'o', alias = "min-ttl")]
    _others: Vec<String>,
    #[command(flatten)]
    context: ContextFlags,
    #[command(flatten)]
    flags: Flags,
}
