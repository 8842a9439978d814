//! The login that a context is to be pinned to, and the stanza that gives it.

use std::path::Path;

use keystone_shared::Variables;

use super::cluster::NewCluster;
use super::{project, unpinned};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::invocation::{Invocation, parse};
use crate::kubeconfig::{Kubeconfig, Program, Recipient, Stanza};
use crate::obtain::ensure_never_had_issuer;
use crate::program;
use crate::session::Session;
use crate::settings::flags::Role;
use crate::settings::{self, Flag, Flags, Key};
use crate::terminal::output::shell_line;

const PROGRAM: &str = "kubectl-keystone";

#[derive(Clone, Copy, PartialEq)]
pub enum Pinning {
    /// The bare command: to a sourced openrc, or else to the login that the context has.
    Pin,
    /// Each flag changes only its own setting.
    Keep,
    Unpin,
}

pub struct Source {
    /// An unpinned stanza can do without, since its variables may not be set yet.
    pub session: Result<Session>,
    is_pinned: bool,
    /// The login that the context had.
    pub before: Option<Session>,
    pub stanza: Stanza,
    /// What the user should know of the stanza.
    pub notes: Vec<String>,
}

impl Source {
    /// Starts from the stanza of `context`, if it has one of ours.
    pub fn for_context(
        config: &Kubeconfig,
        context: &str,
        cluster: Option<&NewCluster>,
        pinning: Pinning,
        invocation: &Invocation,
    ) -> Result<Self> {
        let old_cluster = config.cluster_in(context);
        let mut invocation = invocation.clone();
        if let Some(cluster) = cluster {
            cluster.ensure_fits(context, old_cluster)?;
            if !old_cluster.is_some_and(|old| old.has_server(&cluster.server)) {
                // That was trust in the old cluster's operators.
                invocation.flags.own.entry(Flag::Unconfined).or_insert("false".into());
            }
        }
        let old = our_stanza(config, context);
        let mut source = Self::new(old.as_ref(), pinning, &invocation)?;
        source.before = old.as_ref().and_then(|old| own_login(old, &invocation));
        if old.as_ref().is_some_and(names_keystone) {
            source.ensure_keystone_stays(context, &invocation)?;
        }
        source.ensure_issuer_stays(config, context)?;
        let server = old_cluster.and_then(|old| old.field("server"));
        let server = cluster.map(|new| new.server.as_str()).or(server);
        source.ensure_may_serve(server.unwrap_or_default()).map(|()| source)
    }

    /// Starts from another cluster's stanza, without what was granted to that cluster alone.
    pub fn for_new_context(
        mut other: Option<Stanza>,
        pinning: Pinning,
        invocation: &Invocation,
    ) -> Result<Self> {
        if let Some(Stanza { args, env, .. }) = &mut other {
            let grants = [Flag::Unconfined, Flag::PlainToken].map(Flag::row);
            args.retain(|arg| !grants.iter().any(|it| arg.starts_with(&format!("--{}", it.long))));
            env.retain(|(name, _)| !grants.iter().any(|it| it.variable == Some(name)));
        }
        Self::new(other.as_ref(), pinning, invocation)
    }

    fn new(old: Option<&Stanza>, pinning: Pinning, given: &Invocation) -> Result<Self> {
        let (mut invocation, is_pinned) = merge(old, pinning, given)?;
        let mut notes = Vec::new();
        let (session, mut args) = if is_pinned {
            let without_name = project::without_name(given);
            if let Some(base) = without_name.and_then(|it| merge(old, pinning, &it).ok()) {
                project::assume_domain(&mut invocation, &base.0)?;
            }
            let session = session_to_pin(&mut invocation, &mut notes)?;
            let domain = project::domain_arg(&session, &invocation);
            let args = session.login.stanza_args().into_iter().chain(domain).collect();
            (Ok(session), args)
        } else {
            (invocation.session(), unpinned::args(&invocation.flags, &given.environment)?)
        };
        args.extend(invocation.flags.choice_args(&given.environment));

        let keeps_settings = !is_pinned && pinning == Pinning::Keep;
        let variables = (old.iter().flat_map(|old| old.env.clone()))
            .filter(|it| is_worth_keeping(it) || (keeps_settings && it.0.starts_with("OS_")));
        let (with_password, env): (Vec<_>, _) = variables.partition(holds_password);
        notes.extend(with_password.iter().map(|(name, _)| {
            format!(
                "warning: {name} holds a password, so no new stanza gets it; set it in your shell"
            )
        }));
        let mut stanza = Stanza {
            command: command(&given.environment)?,
            args,
            env,
            provides_cluster_info: false,
        };
        // The variables of an unpinned one may name an issuer at any time.
        stanza.provides_cluster_info = names_issuer(&stanza) || pinning == Pinning::Unpin;
        Ok(Self { session, is_pinned, before: None, stanza, notes })
    }

    /// A pinned context moves to another Keystone only by a flag that says so.
    fn ensure_keystone_stays(&self, context: &str, given: &Invocation) -> Result<()> {
        let is_asked = given.flags.is_pinned() || given.flags.values.has(Key::AuthUrl);
        let Some(Session { login: after, .. }) = self.pinned().filter(|_| !is_asked) else {
            return Ok(());
        };
        let before = match &self.before {
            Some(before) if before.login.endpoint == after.endpoint => return Ok(()),
            Some(before) => before.login.endpoint.as_str(),
            // A flag mends the old stanza.
            None if after.pinned => return Ok(()),
            None => "a Keystone that its settings no longer name",
        };
        let flags = if after.cloud.is_some() { after.args() } else { vec!["--pinned".to_owned()] };
        let flags = shell_line([given.context.args(Some(context)), flags].concat());
        Err(Error::usage(format!(
            "the context {context:?} logs in at {before}, and the new settings name {}, whose token its cluster would get",
            after.endpoint
        ))
        .with_hint(format!(
            "source its own openrc; or, if you mean that, run: kubectl keystone kubeconfig {flags}"
        )))
    }

    /// The login that the stanza gives, whatever the variables say.
    pub fn pinned(&self) -> Option<&Session> {
        self.session.as_ref().ok().filter(|_| self.is_pinned)
    }

    /// Only `--plain-token` takes an issuer away from `context`, or from a copy of it.
    pub fn ensure_issuer_stays(&self, config: &Kubeconfig, context: &str) -> Result<()> {
        let had_issuer = our_stanza(config, context).is_some_and(|old| names_issuer(&old));
        let is_plain = self.stanza.args.iter().any(|arg| arg == "--plain-token");
        if had_issuer && !names_issuer(&self.stanza) && !is_plain {
            let url = self.before.as_ref().and_then(|it| it.login.text(Key::IssuerUrl));
            let flag = shell_line([format!("--os-issuer-url={}", url.unwrap_or("URL"))]);
            return Err(Error::usage(format!(
                "the context {context:?} has an issuer and the new settings have none, so the cluster would get a Keystone token"
            ))
            .with_hint(format!("add {flag}, or --plain-token if you mean that")));
        }
        Ok(())
    }

    /// Nor does a new context take it away from a cluster. An unpinned one is checked at each use.
    pub fn ensure_may_serve(&self, server: &str) -> Result<()> {
        self.pinned().map_or(Ok(()), |it| ensure_never_had_issuer(it, &Recipient::at(server)))
    }
}

/// What is kept of the old stanza, with the given flags on top, and whether that is to be pinned.
fn merge(old: Option<&Stanza>, pinning: Pinning, given: &Invocation) -> Result<(Invocation, bool)> {
    let flags = &given.flags;
    let takes_openrc = pinning == Pinning::Pin && settings::names_cloud(&given.environment);
    let is_replaced = |old| names_cloud(flags) || (takes_openrc && is_pinned(old));
    let mut new = given.clone();
    match old {
        _ if pinning == Pinning::Unpin => {
            if names_cloud(flags) {
                return Err(Error::usage(
                    "--unpinned and a flag that names a cloud exclude each other",
                )
                .with_hint("set OS_CLOUD or OS_AUTH_URL where kubectl runs"));
            }
            new.flags = unpinned::kept(old.and_then(flags_of).unwrap_or_default());
            new.flags.adjust(flags.clone());
            Ok((new, false))
        }
        Some(old) if !is_replaced(old) => {
            Ok((on_stanza(old, given)?, pinning == Pinning::Pin || !can_stay_unpinned(old)))
        }
        _ => {
            // The cache goes with any login. `--unconfined` was meant for the old account.
            for (flag, value) in old.and_then(flags_of).unwrap_or_default().own {
                if flag.row().role == Role::Choice && flag != Flag::Unconfined {
                    new.flags.own.entry(flag).or_insert(value);
                }
            }
            if !flags.values.has(Key::AuthUrl) {
                // With nothing else to pin, it means the variables.
                new.flags.own.remove(&Flag::Pinned);
            }
            Ok((new, true))
        }
    }
}

/// The login of a stanza. One that names its Keystone is read without the shell's settings, if it can.
fn own_login(old: &Stanza, given: &Invocation) -> Option<Session> {
    let read = |environment: Environment| {
        let bare = Invocation { flags: Flags::default(), environment, ..given.clone() };
        on_stanza(old, &bare).ok()?.session().ok()
    };
    let shell = given.environment.variables().map(|(name, _)| name);
    let settings = shell.filter(|name| name.as_encoded_bytes().starts_with(b"OS_"));
    let alone = || read(given.environment.clone().with(settings.map(|name| (name, ""))));
    names_keystone(old).then(alone).flatten().or_else(|| read(given.environment.clone()))
}

fn on_stanza(old: &Stanza, given: &Invocation) -> Result<Invocation> {
    // The program that we replace does read a clouds.yaml in the working folder.
    let is_of_stanza = old.program() == Program::Ours;
    Ok(Invocation { is_of_stanza, ..given.on_stanza(old.clone())? })
}

/// It takes in the TLS files of variables, which a pinned login would not read.
fn session_to_pin(invocation: &mut Invocation, notes: &mut Vec<String>) -> Result<Session> {
    let mut session = invocation.session()?;
    if session.login.ignored.iter().next().is_some() {
        for (key, value) in session.login.ignored.iter() {
            notes.push(format!("Taking {} from {}: {}", key.name(), value.origin, value.text()));
        }
        invocation.flags.values.overlay(session.login.ignored);
        session = invocation.session()?;
    }
    session.login.ensure_trusted()?;
    session.login.issuer.clone()?;
    if let Some(file) = session.login.ignored_secure_file() {
        let file = file.display();
        return Err(Error::usage(format!(
            "the context would send the secrets in {file} to a cloud that was only found in the working folder"
        ))
        .with_hint("if you trust that clouds.yaml, name it with --clouds-file"));
    }
    Ok(session)
}

fn names_cloud(flags: &Flags) -> bool {
    flags.is_pinned() || flags.has(Flag::CloudsFile) || flags.values.has(Key::AuthUrl)
}

fn flags_of(stanza: &Stanza) -> Option<Flags> {
    parse::stanza_flags(stanza.plugin_args()?).ok()
}

fn is_pinned(stanza: &Stanza) -> bool {
    flags_of(stanza).is_some_and(|flags| flags.is_pinned())
}

fn names_keystone(stanza: &Stanza) -> bool {
    flags_of(stanza).is_some_and(|flags| names_cloud(&flags))
        || stanza.env.iter().any(|(name, _)| name == "OS_CLOUD" || name == "OS_AUTH_URL")
}

/// Whether it is unpinned, and can be written again without working out its login.
fn can_stay_unpinned(stanza: &Stanza) -> bool {
    let needs_login = |flags: &Flags| {
        flags.is_pinned()
            || flags.is_compatible
            || flags.has(Flag::CloudsFile)
            || flags.has(Flag::SecureFile)
    };
    stanza.program() == Program::Ours
        && !stanza.holds_secret()
        && flags_of(stanza).is_some_and(|flags| !needs_login(&flags))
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

/// The variables that bear on the plugin, and are no settings.
fn is_worth_keeping((name, _): &(String, String)) -> bool {
    Variables::includes(name) || name == "BROWSER" || name.starts_with("KUBECTL_KEYSTONE_")
}

fn holds_password((name, value): &(String, String)) -> bool {
    name.to_ascii_uppercase().ends_with("_PROXY") && value.contains('@')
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
