//! From flags back to the contexts whose stanza has them, since kubectl does not name its context.
//! Only a hint asks, so a cache hit never reads the kubeconfig.

use std::ffi::OsString;

use super::{ContextFlags, Invocation, compat, parse};
use crate::environment::Environment;
use crate::error::Error;
use crate::kubeconfig::exec::ExecRequest;
use crate::kubeconfig::{Kubeconfig, Section};
use crate::session::{Context, Contexts, Session};
use crate::settings::{self, Flag, Flags, Key, Shell};
use crate::terminal::output::shell_line;

const MAX_SEARCHED: usize = 500;

/// How a run was started.
pub(super) struct Start {
    context: ContextFlags,
    is_of_stanza: bool,
    is_of_context: bool,
}

impl Start {
    pub fn of(invocation: &Invocation) -> Self {
        let Invocation { context, is_of_stanza, is_of_context, .. } = invocation;
        Self {
            context: context.clone(),
            is_of_stanza: *is_of_stanza,
            is_of_context: *is_of_context,
        }
    }

    pub fn contexts_of(&self, Session { login, flags, environment, .. }: &Session) -> Contexts {
        if self.is_of_stanza {
            return self.contexts(flags, environment);
        }
        let stanza = [login.stanza_args(), flags.choice_args(environment)].concat();
        let found = parse::stanza_flags(&stanza).map(|flags| self.contexts(&flags, environment));
        Contexts { own: None, ..found.unwrap_or_default() }
    }

    fn contexts(&self, flags: &Flags, environment: &Environment) -> Contexts {
        let Ok(config) = self.context.read(environment) else {
            return Contexts::default();
        };
        let chosen = self.context.context.as_deref().or(config.current_context());
        let others = config.names(Section::Context).into_iter();
        let others = others.filter(|name| !self.is_of_context && Some(*name) != chosen);
        let names = chosen.into_iter().chain(others.take(MAX_SEARCHED));
        let found = with_stanza(&config, names, flags, environment);
        let own = match found[..] {
            _ if self.is_of_context => chosen,
            [sole] => Some(sole),
            _ => None,
        };
        let describe = |name: &str| {
            let file = config.find(Section::Context, name)?.file.to_owned();
            Some(Context { name: name.to_owned(), file, args: self.context.args(Some(name)) })
        };
        Contexts { own: own.and_then(describe), alike: found.first().copied().and_then(describe) }
    }
}

/// Those of `names` for which kubectl would pass these flags, variables and server.
fn with_stanza<'a>(
    config: &Kubeconfig,
    names: impl Iterator<Item = &'a str>,
    flags: &Flags,
    environment: &Environment,
) -> Vec<&'a str> {
    let wanted = meaning(flags.clone(), environment);
    let server = ExecRequest::read(environment).ok().and_then(|it| it.recipient().server);
    let bare = Invocation { environment: environment.clone(), ..Invocation::default() };
    let is_set = |(name, value): &(String, String)| {
        environment.raw(name).unwrap_or_default() == value.as_str()
    };
    let with_variables = |name: &'a str| {
        let stanza = config.our_stanza(Some(name)).ok()??;
        let variables = stanza.env.iter().all(is_set).then_some(stanza.env.len())?;
        let is_alike = meaning(bare.on_stanza(stanza).ok()?.flags, environment)?
            == *wanted.as_ref()?
            && (server.is_none() || config.recipient(Some(name)).ok()?.server == server);
        is_alike.then_some((name, variables))
    };
    // kubectl has added its stanza's variables to ours, so one that lacks them only seems alike.
    let found: Vec<_> = names.filter_map(with_variables).collect();
    let most = found.iter().map(|(_, variables)| *variables).max();
    found.into_iter().filter(|(_, variables)| Some(*variables) == most).map(|it| it.0).collect()
}

/// All that the flags say of the login and its cache. It may hold secrets.
fn meaning(flags: Flags, environment: &Environment) -> Option<Vec<(String, OsString)>> {
    let flags = compat::with_its_sources(flags, environment).ok()?;
    let mut flags = flags.or_variables(environment).ok()?;
    flags.own.remove(&Flag::Debug);
    flags.values.retain(|key| !matches!(key, Key::Timeout | Key::LoginTimeout));
    let own = flags.own.iter().map(|(flag, value)| (flag.row().long.to_owned(), value.clone()));
    Some(
        own.chain(flags.values.named().map(|(name, value, _)| (name, value.text().into())))
            .collect(),
    )
}

impl Invocation {
    /// A teammate's stanza may name a cloud, or a file, that only their machine has.
    pub(super) fn with_hint_for_missing_cloud(&self, error: Error) -> Error {
        let Self { flags, environment, .. } = self;
        if !self.is_of_stanza || !settings::lacks_cloud(flags, environment) {
            return error;
        }
        let Contexts { own, alike } = Start::of(self).contexts(flags, environment);
        let Some(Context { mut args, .. }) = own.or(alike) else {
            return error;
        };
        let (step, flag) = match Shell::of(environment) {
            Some(shell) => ("if your own settings are for the same cloud,", shell.flag()),
            None => ("source your openrc for that cloud, and", "--pinned".to_owned()),
        };
        args.push(flag);
        args.extend(flags.values.text(Key::IssuerUrl).map(|url| format!("--os-issuer-url={url}")));
        error.with_hint(format!(
            "add that cloud to your clouds.yaml; or, to make the context your own, {step} run: \
             kubectl keystone kubeconfig {}",
            shell_line(args)
        ))
    }
}
