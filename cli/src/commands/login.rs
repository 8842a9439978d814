//! `login`: a new token, whatever is cached.

use secrecy::ExposeSecret;

use crate::cache::{Entry, Place};
use crate::error::{Error, Result};
use crate::invocation::{ContextFlags, Invocation};
use crate::obtain::{Request, obtain};
use crate::secrets::Secrets;
use crate::session::Session;
use crate::settings::key::SUPPLIED_TOKENS;
use crate::settings::{Key, Login, Origin, Value};
use crate::terminal::output::{note, span, warn};
use crate::terminal::prompt::{self, Prompt};

#[derive(clap::Args)]
pub struct Args {
    /// Keep the password, or other lasting secret, in the keyring for later logins
    #[arg(long)]
    remember: bool,

    /// Read the password, or other lasting secret, from the first line of a pipe
    #[arg(long)]
    password_stdin: bool,

    #[command(flatten)]
    context: ContextFlags,
}

pub fn run(args: &Args, invocation: &Invocation) -> Result<()> {
    ensure_context_uses_token(&args.context, invocation)?;
    let mut session = invocation.on_context(&args.context)?.session()?;
    if args.remember {
        ensure_can_remember(&session)?;
    }
    if args.password_stdin {
        let key = lasting_secret(&session.login, "--password-stdin")?;
        let line = prompt::piped_line(&key.name(), session.login.login_timeout)?;
        session.login.settings.set(key, Value::new(&line, Origin::Stdin));
        session.prompt = Prompt::beside_pipe();
    }
    if args.remember && session.login.needed_secrets.iter().all(|key| !key.is_lasting()) {
        // The login would not ask for it, and so would have nothing to remember.
        let key = lasting_secret(&session.login, "--remember")?;
        let secret = Secrets::without_keyring(&session).required(key)?;
        let value = Value::new(secret.value.expose_secret(), secret.origin);
        session.login.settings.set(key, value);
    }

    let request = Request { remembers: args.remember, ..Request::of_login() };
    let Entry { metadata, place, .. } = obtain(&session, request)?;
    let kept = match place {
        Place::Nowhere => "is not cached".to_owned(),
        Place::File(_) => "is cached in a file".to_owned(),
        Place::Keyring => format!("is cached in {place}"),
    };
    let life = span(metadata.life.left(session.now()));
    note(format_args!(
        "Logged in as {}, {}. The token lasts {life}, and {kept}.",
        metadata.user, metadata.scope
    ));
    session.ensure_project(&metadata).err().into_iter().for_each(warn);
    Ok(())
}

/// A token in a flag makes another login, which kubectl would never look for.
fn ensure_context_uses_token(context: &ContextFlags, invocation: &Invocation) -> Result<()> {
    let is_token = |key: Key| SUPPLIED_TOKENS.contains(&key.subject());
    let given = invocation.flags.values.iter().find(|(key, _)| is_token(*key));
    let (Some(name), Some((key, value))) = (&context.context, given) else {
        return Ok(());
    };
    let mut others = invocation.clone();
    others.flags.values.retain(|key| !is_token(key));
    // A context that has no login without a token gets the same one from a variable.
    let Ok(Session { login, .. }) = others.on_context(context)?.session() else {
        return Ok(());
    };
    if login.text(key) == Some(value.text()) {
        return Ok(());
    }
    let (method, token) = (login.method(), key.subject().name());
    let error = Error::usage(format!(
        "the context {name:?} logs in by {method}, so kubectl would not use this {token}"
    ));
    let command = context.command_line("keystone kubeconfig", name);
    Err(error.with_hint(format!(
        "to give it a token_command, run: {command} --os-auth-type=v3token --os-token-command=COMMAND"
    )))
}

/// Checked before anyone types a secret in vain.
fn ensure_can_remember(session: &Session) -> Result<()> {
    lasting_secret(&session.login, "--remember")?;
    if session.cache.folder().is_none() {
        return Err(Error::usage("--remember needs the cache, and that is switched off"));
    }
    session.cache.check_keyring().map_err(|fault| {
        Error::failed(format!("--remember needs a keyring, and none can be used: {fault}"))
            .with_hint("a secret is never written to a file; set a password_command instead")
    })
}

fn lasting_secret(login: &Login, flag: &str) -> Result<Key> {
    let used = Key::ALL.iter().filter(|&&key| login.auth_type.uses(key));
    let mut candidates = login.needed_secrets.iter().chain(used).copied();
    candidates.find(|key| key.is_lasting()).ok_or_else(|| {
        let method = login.method();
        Error::usage(format!(
            "{flag} is for a password or another lasting secret, and {method} has none"
        ))
    })
}
