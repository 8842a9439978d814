//! Runs a program that prints a secret. Nothing that it prints goes into an error.

use std::path::{Path, is_separator};
use std::process::{Command, Stdio};

use secrecy::SecretString;

use crate::cache::EntryKey;
use crate::error::{Error, Kind, Result};
use crate::program::{self, Access, Fault};
use crate::session::Session;
use crate::settings::{Key, Origin, command};
use crate::terminal::debug;

/// The accounts whose logins are waiting for this process.
const WAITING: &str = "KUBECTL_KEYSTONE_WAITING";

/// The secret that the command in the setting `key` prints.
pub(super) fn of_setting(session: &Session, key: Key) -> Result<(SecretString, Origin)> {
    let Session { login, environment, .. } = session;
    let words = login.parsed(key, command::split)?.unwrap_or_default();
    let (name, args) = words.split_first().ok_or_else(|| login.missing(key))?;
    let what = format!("the {} {name:?}", key.name());
    let expand = |word: &String| match word.starts_with("~/") {
        true => environment.absolute(Path::new(word)).into_os_string(),
        false => word.into(),
    };
    let program = match name.contains(is_separator) {
        true => Some(expand(name).into()),
        false => program::find(name, environment),
    };
    let program = program.ok_or_else(|| {
        Error::new(Kind::Command, format!("{what} is not on PATH"))
            .with_hint("install it, or give its full path")
    })?;
    let mut command = Command::new(program);
    command.args(args.iter().map(expand)).env_clear().envs(environment.variables());
    let secret = first_line(session, command, &what)?;
    Ok((secret, Origin::Command(name.clone())))
}

/// The first line of a command's output. Errors call the command `what`.
pub fn first_line(session: &Session, mut command: Command, what: &str) -> Result<SecretString> {
    let waiting = session.environment.raw(WAITING).unwrap_or_default().to_string_lossy();
    let account = EntryKey::of(&session.login).account;
    command.env(WAITING, format!("{account} {waiting}"));
    command.env_remove("KUBERNETES_EXEC_INFO");
    let has_terminal = session.prompt.obstacle().is_none();
    let access = if has_terminal {
        Access::Terminal
    } else {
        // gpg's agent would open the terminal that this names, on the command's behalf.
        command.env_remove("GPG_TTY");
        Access::Detached { stderr: Stdio::null() }
    };

    debug::step(format_args!("running {what}"));
    let failed = |problem: &str| Error::new(Kind::Command, format!("{what} {problem}"));
    let output = program::run(command, access, session.login.login_timeout).map_err(|fault| {
        let error = failed(&fault.to_string());
        match fault {
            Fault::Failed(_) | Fault::TimedOut(_) if !has_terminal => {
                let login = session.command_line("login");
                error.with_hint(format!(
                    "to answer it or see its errors, in a terminal, run: {login}"
                ))
            }
            Fault::TimedOut(_) => error.with_hint("allow longer with --os-login-timeout"),
            _ => error,
        }
    })?;
    let line = output.split(|&byte| byte == b'\n').next().unwrap_or_default();
    match str::from_utf8(line.strip_suffix(b"\r").unwrap_or(line)) {
        Ok(line) if line.trim().is_empty() => Err(failed("printed nothing on its first line")),
        Ok(line) => Ok(line.into()),
        Err(_) => Err(failed("printed a line that is not UTF-8")),
    }
}

/// A command that needs the very login that it serves would wait for itself.
pub fn ensure_not_reentered(session: &Session, key: &EntryKey) -> Result<()> {
    let waiting = session.environment.raw(WAITING).unwrap_or_default().to_string_lossy();
    if !waiting.split(' ').any(|account| account == key.account) {
        return Ok(());
    }
    let who = session.login.who();
    Err(Error::usage(format!("the login of {who} runs a command that needs that same login"))
        .with_hint("let the command get its secret in another way"))
}
