//! The login that a context is to be pinned to, and the stanza that gives it.

use std::path::Path;

use keystone_shared::Variables;

use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::invocation::{Invocation, parse};
use crate::kubeconfig::{Kubeconfig, Program, Stanza};
use crate::program;
use crate::session::Session;
use crate::settings::key::PROJECT;
use crate::settings::{self, Flag, Key};
use crate::terminal::output::{note, shell_line, warn};

const PROGRAM: &str = "kubectl-keystone";

pub struct Source {
    pub session: Session,
    pub stanza: Stanza,
    /// Whether a flag chose the project.
    pub names_project: bool,
}

impl Source {
    /// For `context` itself. Without `may_repin`, a sourced openrc does not replace its login.
    pub fn new(
        config: &Kubeconfig,
        context: &str,
        may_repin: bool,
        invocation: &Invocation,
    ) -> Result<Self> {
        let old = our_stanza(config, context);
        let is_replaced =
            may_repin && (old.as_ref()).is_some_and(|old| is_repinned(old, invocation));
        // Our own stanza is edited in place, and keeps its variables.
        old.iter().filter(|old| old.program() != Program::Ours).for_each(warn_of_passwords);
        let before = old
            .clone()
            .filter(|_| is_replaced)
            .and_then(|old| invocation.on_stanza(old).ok()?.login().ok());
        let source = Self::from(old, is_replaced, invocation)?;
        let after = &source.session.login.endpoint;
        match before.map(|login| login.endpoint).filter(|before| before != after) {
            Some(before) => Err(Error::usage(format!(
                "the context {context:?} logs in at {before}, and your variables name {after}, whose token its cluster would get"
            ))
            .with_hint(format!("source its own openrc; or, if you mean that, add {}", shell_line([format!("--os-auth-url={after}")])))),
            None => Ok(source),
        }
    }

    /// For a copy of `template`.
    pub fn copied(config: &Kubeconfig, template: &str, invocation: &Invocation) -> Result<Self> {
        let old = our_stanza(config, template);
        old.iter().for_each(warn_of_passwords);
        Self::from(old, false, invocation)
    }

    fn from(old: Option<Stanza>, is_replaced: bool, invocation: &Invocation) -> Result<Self> {
        let flags = &invocation.flags;
        let names_project = flags.values.has_either(PROJECT);
        let names_cloud =
            flags.is_pinned() || flags.has(Flag::CloudsFile) || flags.values.has(Key::AuthUrl);
        let env = old
            .iter()
            .flat_map(|old| old.env.clone())
            .filter(|variable| is_worth_keeping(variable) && !holds_password(variable))
            .collect();
        let command = command(&invocation.environment)?;

        let mut invocation = match old.filter(|_| !names_cloud && !is_replaced) {
            Some(old) => {
                // The program that we replace does read a clouds.yaml in the working folder.
                let is_of_stanza = old.program() == Program::Ours;
                Invocation { is_of_stanza, ..invocation.on_stanza(old)? }
            }
            None => invocation.clone(),
        };
        let mut session = invocation.session()?;
        if session.login.ignored.iter().next().is_some() {
            for (key, value) in session.login.ignored.iter() {
                note(format_args!("Taking {} from {}: {}", key.name(), value.origin, value.text()));
            }
            invocation.flags.values.overlay(session.login.ignored);
            session = invocation.session()?;
        }
        session.login.ensure_trusted()?;
        let has_issuer = session.login.issuer.clone()?.is_some();
        if let Some(file) = session.login.ignored_secure_file() {
            let file = file.display();
            return Err(Error::usage(format!(
                "the context would send the secrets in {file} to a cloud that was only found in the working folder"
            ))
            .with_hint("if you trust that clouds.yaml, name it with --clouds-file"));
        }
        let args =
            [session.login.stanza_args(), invocation.flags.choice_args(&invocation.environment)]
                .concat();
        let stanza = Stanza { command, args, env, provides_cluster_info: has_issuer };
        Ok(Self { session, stanza, names_project })
    }

    /// Only `--plain-token` takes an issuer away from `context`, or from a copy of it.
    pub fn ensure_issuer_stays(&self, config: &Kubeconfig, context: &str) -> Result<()> {
        let login = &self.session.login;
        let had_issuer = our_stanza(config, context).is_some_and(|old| names_issuer(&old));
        if had_issuer && matches!(login.issuer, Ok(None)) && !login.plain_token {
            return Err(Error::usage(format!(
                "the context {context:?} has an issuer and the new settings have none, so the cluster would get a Keystone token"
            ))
            .with_hint("add --os-issuer-url=URL, or --plain-token if you mean that"));
        }
        Ok(())
    }
}

/// By its words alone, since a stanza that does not parse must not lose its issuer either.
fn names_issuer(stanza: &Stanza) -> bool {
    let flag = format!("--{}", Key::IssuerUrl.long());
    (stanza.args.iter()).any(|arg| arg.starts_with(&flag) || arg == "--for-cluster")
        || (stanza.env.iter()).any(|(name, _)| *name == Key::IssuerUrl.variable())
}

fn our_stanza(config: &Kubeconfig, context: &str) -> Option<Stanza> {
    config.our_stanza(Some(context)).ok()?
}

/// Whoever sources an openrc and then pins a pinned context again, with no flag, means that openrc.
fn is_repinned(old: &Stanza, Invocation { flags, environment, .. }: &Invocation) -> bool {
    settings::names_cloud(environment)
        && !flags.name_login(|_| false)
        && old
            .plugin_args()
            .is_some_and(|args| parse::stanza_flags(args).is_ok_and(|it| it.is_pinned()))
}

/// The variables that bear on the plugin, and are no settings.
fn is_worth_keeping((name, _): &(String, String)) -> bool {
    Variables::includes(name) || name == "BROWSER" || name.starts_with("KUBECTL_KEYSTONE_")
}

fn holds_password((name, value): &(String, String)) -> bool {
    name.to_ascii_uppercase().ends_with("_PROXY") && value.contains('@')
}

fn warn_of_passwords(old: &Stanza) {
    for (name, _) in old.env.iter().filter(|variable| holds_password(variable)) {
        warn(format_args!(
            "{name} holds a password, so it is not copied from the old stanza; set it in your shell"
        ));
    }
}

/// The bare name where kubectl will find it, since that survives a move and suits other machines.
fn command(environment: &Environment) -> Result<String> {
    if program::find(PROGRAM, environment).is_some() {
        return Ok(PROGRAM.to_owned());
    }
    let path = std::env::current_exe().ok();
    let path = path.as_deref().and_then(Path::to_str).map(str::to_owned);
    path.ok_or_else(|| {
        Error::failed(format!("{PROGRAM} is not on PATH")).with_hint("add its folder to PATH")
    })
}
