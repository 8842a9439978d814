//! Whether kubectl would run this plugin, and for the login that was checked.

use std::path::PathBuf;

use super::report::Check;
use crate::cache::EntryKey;
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::invocation::{ContextFlags, Invocation, Options};
use crate::kubeconfig::exec::{V1, V1BETA1};
use crate::kubeconfig::{Entry, Kubeconfig, Program, Stanza};
use crate::program;
use crate::session::Session;
use crate::terminal::output::shell_line;

pub struct Context {
    pub name: String,
    pub server: String,
    pub provides_cluster_info: bool,
}

/// The context, unless it stands for another login: that one's cluster is none of our business.
pub fn check(
    flags: &ContextFlags,
    session: &Session,
    environment: &Environment,
) -> Result<Option<Context>> {
    let file = flags
        .kubeconfig
        .as_ref()
        .map(|path| format!("--kubeconfig={}", path.display()));
    let fix = |more: &str| {
        let command = session.command_line("kubeconfig");
        let file = file
            .iter()
            .map(|file| format!(" {}", shell_line([file])))
            .collect::<String>();
        format!("run: {command}{file} {more}")
    };
    let config = Kubeconfig::read(&flags.paths(environment))?;
    let context = config
        .context(flags.context.as_deref().or(config.current_context()))
        .map_err(|error| error.with_hint("choose one with `kubectl config use-context`"))?
        .ok_or_else(|| {
            Error::usage("the kubeconfig has no current context").with_hint(fix(
                "--server=https://HOST:6443 --certificate-authority=FILE",
            ))
        })?;
    let name = context.name;
    let selector = shell_line([format!("--context={name}")]);
    let server = config
        .server_of(context)
        .map_err(|error| error.with_hint(fix(&format!("{selector} --server=https://HOST:6443"))))?;
    let faulty = |fault: String| {
        Error::usage(format!("the context {name:?} {fault}")).with_hint(fix(&selector))
    };

    let ours = config
        .user_of(context)
        .and_then(|user| Some((user, Stanza::of(user)?)));
    let ours = ours.filter(|(_, stanza)| stanza.plugin_args().is_some());
    let (user, stanza) =
        ours.ok_or_else(|| faulty("does not log in with this plugin".to_owned()))?;
    let program = runnable(user, &stanza, environment).map_err(faulty)?;

    let (is_compatible, holds_secret) = (
        stanza.program() == Program::Compatible,
        stanza.holds_secret(),
    );
    let provides_cluster_info = stanza.provides_cluster_info;
    let its_own = Invocation::of_stanza(stanza, Options::default(), environment.clone())
        .and_then(|invocation| invocation.session());
    let identity = |it: &Session| (EntryKey::of(&it.login), it.login.issuer.clone().ok());
    if !its_own.is_ok_and(|its_own| identity(&its_own) == identity(session)) {
        let doctor = flags.command_line(["keystone", "doctor", &format!("--context={name}")]);
        Check::Kubeconfig.warn(format_args!(
            "the context {name:?} has other settings; to check it, run: {doctor}"
        ))?;
        return Ok(None);
    }

    Check::Kubeconfig.ok(format_args!(
        "context {name:?} in {}",
        context.file.display()
    ))?;
    let this_program = std::env::current_exe()
        .and_then(|path| path.canonicalize())
        .ok();
    if is_compatible && program.canonicalize().ok() != this_program {
        let program = program.display();
        Check::Kubeconfig.warn(format_args!(
            "it runs {program}, not this program; {}",
            fix(&selector)
        ))?;
    }
    if config
        .cluster_of(context)
        .is_some_and(|cluster| cluster.is_unverified())
    {
        Check::Kubeconfig.warn(format_args!(
            "its cluster has insecure-skip-tls-verify, so anyone on the way can take your token; {}",
            fix(&format!("{selector} {} --certificate-authority=FILE", shell_line([format!("--server={server}")])))
        ))?;
    }
    if holds_secret {
        Check::Kubeconfig.warn(format_args!(
            "its exec stanza holds a secret; {}",
            fix(&selector)
        ))?;
    }
    Ok(Some(Context {
        name: name.to_owned(),
        server: server.to_owned(),
        provides_cluster_info,
    }))
}

/// The file that kubectl would run, or what keeps it from doing so.
fn runnable(
    user: Entry<'_>,
    stanza: &Stanza,
    environment: &Environment,
) -> Result<PathBuf, String> {
    if let Some(key) = user.other_credential() {
        return Err(format!(
            "has a user with `{key}`, which kubectl uses in place of this plugin"
        ));
    }
    let field = |key| user.get("exec")?.field(key);
    match (field("apiVersion"), field("interactiveMode")) {
        (Some(V1), Some(_)) | (Some(V1BETA1), _) => {}
        (Some(V1), None) => return Err("has an exec stanza without `interactiveMode`".to_owned()),
        _ => return Err(format!("has an exec stanza whose apiVersion is not {V1}")),
    }
    let command = &stanza.command;
    let program = match command.contains(std::path::is_separator) {
        true => Some(user.resolve(command)).filter(|path| path.is_file()),
        false => program::find(command, environment),
    };
    program.ok_or_else(|| format!("runs {command}, which kubectl cannot find"))
}
