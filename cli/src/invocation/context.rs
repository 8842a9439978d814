//! Lets a command act on the token that kubectl would use.
//!
//! kubectl passes a stanza's arguments only to the command with no name, so the others have to
//! read them from the kubeconfig.

use std::path::PathBuf;

use clap::Args;

use super::compat;
use super::options::Options;
use crate::cache::{Cache, CacheConfig, Mode};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::kubeconfig::{self, Kubeconfig, Program, Recipient, Stanza};
use crate::session::Session;
use crate::settings::{self, Key, Search, Topic};
use crate::terminal::output::shell_line;
use crate::terminal::prompt::Prompt;

#[derive(Args, Clone, Debug, Default)]
pub struct ContextFlags {
    /// The kubeconfig context to act on [default: the current one]
    #[arg(long, value_name = "NAME")]
    pub context: Option<String>,

    /// The kubeconfig file [default: KUBECONFIG, or ~/.kube/config]
    #[arg(long, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
}

/// The flags and variables that a login is resolved from.
pub struct Invocation {
    pub options: Options,
    pub environment: Environment,
    /// Whether they are those of a context's exec stanza.
    pub from_stanza: bool,
    /// The context that the stanza is of, which is not the one that was named if that led on.
    pub context: ContextFlags,
}

impl Invocation {
    pub fn direct(options: Options, environment: Environment) -> Self {
        Self {
            options,
            environment,
            from_stanza: false,
            context: ContextFlags::default(),
        }
    }

    /// What kubectl passes for one of our stanzas, with `options` on top.
    pub fn of_stanza(stanza: Stanza, options: Options, environment: Environment) -> Result<Self> {
        let mut merged = Options::of_stanza(stanza.plugin_args().unwrap_or_default())?;
        merged.is_compatible |= stanza.program() == Program::Compatible;
        let environment = environment.with(stanza.env);
        if merged.is_compatible {
            merged.settings = compat::with_its_sources(merged.settings, &environment)?;
        }
        merged.settings.adjust(options.settings);
        merged.debug |= options.debug;
        merged.unconfined = options.unconfined.or(merged.unconfined);
        merged.cache.mode = options.cache.mode.or(merged.cache.mode);
        merged.cache.folder = options.cache.folder.or(merged.cache.folder);
        merged.compat_program = options.compat_program;
        Ok(Self {
            options: merged,
            environment,
            from_stanza: true,
            context: ContextFlags::default(),
        })
    }

    pub fn session(&self) -> Result<Session> {
        let search = if self.from_stanza {
            Search::NotInWorkingFolder
        } else {
            Search::Everywhere
        };
        (self.options).session(self.environment.clone(), search, Prompt::on_terminal())
    }

    /// A session that works whatever project the settings name.
    pub fn unscoped_session(&self) -> Result<Session> {
        let mut session = self.session()?;
        session.login.scope = None;
        session
            .login
            .settings
            .retain(|key| key.topic() != Topic::Scope);
        Ok(session)
    }
}

/// Their folders, each once, even where one is told to keep no more tokens.
pub fn caches_of(invocations: &[Invocation]) -> Result<Vec<Cache>> {
    let open = |invocation: &Invocation| {
        let flags = CacheConfig {
            mode: Some(Mode::Auto),
            folder: invocation.options.cache.folder.clone(),
        };
        Cache::new(&flags, &invocation.environment)
    };
    let mut caches = invocations.iter().map(open).collect::<Result<Vec<_>>>()?;
    caches.dedup_by(|one, other| one.folder() == other.folder());
    Ok(caches)
}

impl ContextFlags {
    pub fn paths(&self, environment: &Environment) -> Vec<PathBuf> {
        let (flag, list) = (self.kubeconfig.as_deref(), environment.raw("KUBECONFIG"));
        kubeconfig::locate(flag, list, kubeconfig::home(environment).as_deref())
    }

    /// The context's cluster.
    pub fn recipient(&self, environment: &Environment) -> Recipient {
        let config = Kubeconfig::read(&self.paths(environment));
        let found = config.and_then(|config| config.recipient(self.context.as_deref()));
        found.unwrap_or_else(Recipient::unknown)
    }

    /// A shell line that runs kubectl on this kubeconfig, for a hint.
    pub fn command_line<'a>(&self, words: impl IntoIterator<Item = &'a str>) -> String {
        let mut words: Vec<_> = ["kubectl"]
            .into_iter()
            .chain(words)
            .map(str::to_owned)
            .collect();
        if let Some(path) = &self.kubeconfig {
            let end_of_flags = words
                .iter()
                .position(|word| word == "--")
                .unwrap_or(words.len());
            words.insert(end_of_flags, format!("--kubeconfig={}", path.display()));
        }
        shell_line(words)
    }

    /// The context's invocation, then that of the flags alone. Each may have a cache of its own.
    pub fn every_invocation(
        &self,
        options: Options,
        environment: Environment,
    ) -> Result<Vec<Invocation>> {
        let mut invocations = match self.invocation(options.clone(), environment.clone()) {
            // A broken kubeconfig must not hide tokens.
            Err(_) if self.context.is_none() => vec![],
            invocation => vec![invocation?],
        };
        invocations.push(Invocation::direct(options, environment));
        Ok(invocations)
    }

    /// A script's own variables must not lose to whichever context happens to be current.
    pub fn script_invocation(
        &self,
        options: Options,
        environment: Environment,
    ) -> Result<Invocation> {
        if self.context.is_none() && settings::names_cloud(&environment) {
            return Ok(Invocation::direct(options, environment));
        }
        self.invocation(options, environment)
    }

    /// The context's stanza, where it is ours and no settings flag asks for another login.
    pub fn invocation(&self, options: Options, environment: Environment) -> Result<Invocation> {
        let direct = |options, environment| Invocation {
            context: self.clone(),
            ..Invocation::direct(options, environment)
        };
        // A secret is added only to a context that is named, lest it go to an unexpected cloud.
        let may_add = |key: Key| {
            matches!(key, Key::Timeout | Key::LoginTimeout)
                || (key.is_bound() && self.context.is_some())
        };
        if options.settings.has_any_but(may_add) {
            return match self.context {
                Some(_) => Err(
                    Error::usage("--context and a settings flag each name a login")
                        .with_hint("give only one of them"),
                ),
                None => Ok(direct(options, environment)),
            };
        }
        let mut context = self.clone();
        let mut stanza = context.stanza(&environment)?;
        if let Some(next) = stanza.as_ref().and_then(Self::named_in) {
            (context.context, context.kubeconfig) =
                (next.context, next.kubeconfig.or(context.kubeconfig));
            stanza = context.stanza(&environment)?;
        }
        Ok(match stanza {
            Some(stanza) => Invocation {
                context,
                ..Invocation::of_stanza(stanza, options, environment)?
            },
            None => direct(options, environment),
        })
    }

    fn stanza(&self, environment: &Environment) -> Result<Option<Stanza>> {
        if let Some(path) = self.kubeconfig.as_ref().filter(|path| !path.exists()) {
            return Err(Error::usage(format!(
                "there is no kubeconfig {}",
                path.display()
            )));
        }
        let stanza =
            Kubeconfig::read(&self.paths(environment))?.our_stanza(self.context.as_deref())?;
        match (stanza, &self.context) {
            (None, Some(name)) => Err(self.not_ours(name)),
            (stanza, _) => Ok(stanza),
        }
    }

    /// The context whose token a stanza prints, if it runs `token --for-cluster --context NAME`.
    fn named_in(stanza: &Stanza) -> Option<Self> {
        let ["token", args @ ..] =
            &Vec::from_iter(stanza.plugin_args()?.iter().map(String::as_str))[..]
        else {
            return None;
        };
        let value_of = |flag: &str| {
            let apart = args
                .windows(2)
                .find(|pair| pair[0] == flag)
                .map(|pair| pair[1]);
            apart.or_else(|| {
                args.iter()
                    .find_map(|arg| arg.strip_prefix(flag)?.strip_prefix('='))
            })
        };
        args.contains(&"--for-cluster").then_some(Self {
            context: Some(value_of("--context")?.to_owned()),
            kubeconfig: value_of("--kubeconfig").map(PathBuf::from),
        })
    }

    fn not_ours(&self, context: &str) -> Error {
        let command =
            self.command_line(["keystone", "kubeconfig", &format!("--context={context}")]);
        Error::usage(format!(
            "the context {context:?} does not log in with this plugin"
        ))
        .with_hint(format!("to make it do so, run: {command}"))
    }
}
