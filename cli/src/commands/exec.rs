//! `exec`: runs another OpenStack tool with this login.

use std::ffi::OsString;
use std::io::{self, IsTerminal};
use std::process::Command;
use std::time::Duration;

use keystone_shared::Scope;
use secrecy::ExposeSecret;

use crate::cache::{Entry, EntryKey, TokenScope};
use crate::error::{Error, Kind, Result};
use crate::invocation::{ContextFlags, Invocation};
use crate::obtain::{Request, Reuse, obtain};
use crate::secrets::Secrets;
use crate::secrets::command::ensure_not_reentered;
use crate::session::Session;
use crate::settings::{self, Flag, Flags, Key, Login, Variables, auth_type};
use crate::terminal::output::note;

const WANTED_LIFE: Duration = Duration::from_mins(15);

#[derive(clap::Args)]
pub struct Args {
    /// Fail if Keystone cannot check a cached token
    #[arg(long)]
    verify: bool,

    /// Renew a token with less life left; fail if none lasts that long [default: 15m, where tokens last that long]
    #[arg(long, value_name = "DURATION", value_parser = settings::parse_duration)]
    min_ttl: Option<Duration>,

    #[command(flatten)]
    context: ContextFlags,

    /// The program, and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<()> {
    let Some((program, words)) = args.command.split_first() else {
        return Err(Error::usage("no command is given"));
    };
    let chosen = invocation.for_script(&args.context)?;
    let session = chosen.session()?;
    if !chosen.is_of_context && io::stderr().is_terminal() {
        tell_if_not_contexts(&session.login, &args.context, invocation);
    }
    let mut variables = if can_pass_token(&session.login) {
        let request = Request {
            reuse: if args.verify { Reuse::Recheck } else { Reuse::RecheckBriefly },
            min_life: args.min_ttl.unwrap_or_default(),
            wanted_life: args.min_ttl.unwrap_or(WANTED_LIFE),
            ..Request::default()
        };
        of_token(&session.login, obtain(&session, request)?)
    } else {
        of_credential(&session)?
    };
    // An issuer that this login cannot use must not turn into none for a kubectl that the tool runs.
    let issuer = Key::IssuerUrl.variable();
    if let (Err(_), Some(url)) = (&session.login.issuer, session.environment.text(&issuer)?) {
        variables.insert(issuer, url.into());
    }

    let mut command = Command::new(program);
    command
        .args(words)
        .env_clear()
        .envs(session.environment.without_settings())
        .envs(variables.iter().map(|(name, value)| (name, value.expose_secret())));
    // One stanza's trust in its cluster is not for every cluster that the tool calls.
    if let Some(name) = Flag::Unconfined.row().variable {
        command.env_remove(name).envs(invocation.environment.raw(name).map(|value| (name, value)));
    }
    let cause = hand_over(command);
    let is_missing = cause.kind() == io::ErrorKind::NotFound;
    let message = format!("cannot run {}: {cause}", program.display());
    Err(Error::new(Kind::NotStarted { is_missing }, message))
}

/// `whoami` and kubectl go by the current context, so a person may expect the same here.
fn tell_if_not_contexts(login: &Login, context: &ContextFlags, invocation: &Invocation) {
    let current = Invocation { flags: Flags::default(), ..invocation.clone() }.on_context(context);
    let theirs = current.ok().filter(|it| it.is_of_context).and_then(|it| it.login().ok());
    if theirs.is_some_and(|theirs| EntryKey::of(&theirs) != EntryKey::of(login)) {
        let scope = login.wanted_scope().map(|scope| format!(", {scope}")).unwrap_or_default();
        let who = login.who();
        note(format_args!(
            "Using {who}{scope}, as your settings say, and not the current context."
        ));
    }
}

/// Tools trade the token for one of their own, which Keystone refuses for these logins.
fn can_pass_token(login: &Login) -> bool {
    !login.auth_type.has_fixed_scope && !matches!(login.scope, Some(Scope::Trust(_)))
}

fn of_token(login: &Login, Entry { token, metadata, .. }: Entry) -> Variables {
    let scope = match &metadata.scope {
        TokenScope::Project(project) => Some((Key::ProjectId, project.id.as_str())),
        TokenScope::Domain(domain) => Some((Key::DomainId, domain.id.as_str())),
        TokenScope::System => Some((Key::SystemScope, "all")),
        TokenScope::Unscoped => None,
    };
    let settings = [(Key::AuthType, auth_type::TOKEN), (Key::Token, token.expose_secret())];
    let mut variables = login.connection_variables();
    variables.extend(
        settings.into_iter().chain(scope).map(|(key, value)| (key.variable(), value.into())),
    );
    variables
}

fn of_credential(session: &Session) -> Result<Variables> {
    ensure_not_reentered(session, &EntryKey::of(&session.login))?;
    let mut variables = session.login.variables();
    let secrets = Secrets::new(session).all()?;
    variables.extend(secrets.into_iter().map(|secret| (secret.key.variable(), secret.value)));
    Ok(variables)
}

/// Becomes the command, which so gets the signals and gives the exit status. Returns only if it cannot.
#[cfg(unix)]
fn hand_over(mut command: Command) -> io::Error {
    std::os::unix::process::CommandExt::exec(&mut command)
}

/// Ctrl-C reaches the command too, which may take its time to stop. The shell must wait for that.
#[cfg(windows)]
fn hand_over(mut command: Command) -> io::Error {
    let _unheeded = (tokio::signal::windows::ctrl_c(), tokio::signal::windows::ctrl_break());
    match command.status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(cause) => cause,
    }
}
