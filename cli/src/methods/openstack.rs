//! Any other `auth_type`, such as Kerberos: the `openstack` command logs in, and we check its token.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use keystone_shared::Token;
use secrecy::{ExposeSecret, SecretString};

use super::attempt::Attempt;
use super::keystone::{has_scope, supplied_token};
use crate::error::{Error, Kind, Result};
use crate::program;
use crate::secrets::command::first_line;
use crate::session::Session;
use crate::settings::{Key, Variables};

const PROGRAM: &str = "openstack";

pub fn log_in(attempt: &mut Attempt) -> Result<Token> {
    let session = attempt.session;
    if session.login.settings.provides(Key::Token) {
        return supplied_token(attempt);
    }
    session.login.ensure_trusted()?;
    check(session, &issue(attempt)?)
}

fn issue(attempt: &mut Attempt) -> Result<SecretString> {
    let session = attempt.session;
    let (login, method) = (&session.login, session.login.method());
    let program = find_program(session)?;
    // The command's exit status does not tell an outage from a refusal.
    session.keystone()?.ensure_reachable()?;

    let (mut variables, mut secrets) = (login.variables(), Vec::new());
    for secret in attempt.secrets.all()? {
        variables.insert(secret.key.variable(), secret.value.clone());
        secrets.push(secret.value);
    }
    let extras = login.settings.extras_where(true);
    secrets.extend(extras.map(|(_, value)| value.secret().clone()));

    let no_folder =
        |cause| Error::failed(format!("cannot make a folder to run {PROGRAM} in: {cause}"));
    let folder = tempfile::tempdir().map_err(no_folder)?;
    let command = command(session, &program, &variables, folder.path()).map_err(no_folder)?;
    let what = format!("`{PROGRAM} token issue`, which logs in for the auth type {method:?},");
    let run = || first_line(session, command, &what);
    // Kerberos sends no secret, whichever are left over in the shell.
    if secrets.is_empty() || method.contains("kerb") {
        return run();
    }
    let as_refusal = |error| Error { kind: Kind::Refused, ..error };
    attempt.send(&Vec::from_iter(&secrets), || run().map_err(as_refusal))
}

fn find_program(session: &Session) -> Result<PathBuf> {
    program::find(PROGRAM, &session.environment).ok_or_else(|| {
        let built_in = super::auth_types().into_iter().filter(|it| !it.is_external);
        let built_in = built_in.map(|it| it.name).collect::<Vec<_>>().join(", ");
        let method = session.login.method();
        Error::usage(format!(
            "the auth type {method:?} needs the {PROGRAM} command, which is not on PATH"
        ))
        .with_hint(format!(
            "install python-openstackclient, or set OS_TOKEN or OS_TOKEN_COMMAND; these types \
             need neither: {built_in}"
        ))
    })
}

/// It finds no cloud file and no variable but ours, and so no secret that we withheld.
fn command(
    session: &Session,
    program: &Path,
    variables: &Variables,
    folder: &Path,
) -> std::io::Result<Command> {
    let no_clouds = folder.join("clouds.yaml");
    fs::write(&no_clouds, "clouds: {}\n")?;
    let mut command = Command::new(program);
    command
        .args(["token", "issue", "-f", "value", "-c", "id"])
        .current_dir(folder)
        .env_clear()
        .envs(session.environment.without_settings())
        .envs(variables.iter().map(|(name, value)| (name, value.expose_secret())))
        .env("OS_CLIENT_CONFIG_FILE", &no_clouds)
        .env("OS_CLIENT_SECURE_FILE", &no_clouds);
    Ok(command)
}

fn check(session: &Session, id: &SecretString) -> Result<Token> {
    let login = &session.login;
    let unfit =
        |problem| Error::new(Kind::Command, format!("the token from {PROGRAM} is {problem}"));
    let token = match session.keystone()?.validate(&id.expose_secret().trim().into()) {
        Err(error) if error.is_rejection() => {
            return Err(unfit(format!("not one of {}", login.endpoint.host())));
        }
        outcome => outcome?,
    };
    // Keystone may find a name in any case.
    let is_same_name = |a: &str, b: &str| a.to_lowercase() == b.to_lowercase();
    match login.scope.as_ref().zip(login.wanted_scope()) {
        Some((scope, wanted)) if !has_scope(&token.info, scope, is_same_name) => {
            Err(unfit(format!("not for {wanted}")))
        }
        _ => Ok(token),
    }
}
