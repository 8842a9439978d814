//! The secrets of one login. Each is fetched when it is first needed: from its setting, its
//! command, the keyring, or else a prompt.

pub mod command;

use secrecy::{ExposeSecret, SecretString};

use crate::cache::QualifiedName;
use crate::error::{Kind, Result};
use crate::session::Session;
use crate::settings::{Key, Login, Origin};
use crate::terminal::debug;
use crate::terminal::output::{note, warn};

/// A secret, with what errors say of it.
#[derive(Clone, Debug)]
pub struct Secret {
    pub key: Key,
    pub value: SecretString,
    pub origin: Origin,
}

pub struct Secrets<'a> {
    session: &'a Session,
    uses_keyring: bool,
    fetched: Vec<Secret>,
}

impl<'a> Secrets<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self { session, uses_keyring: true, fetched: Vec::new() }
    }

    /// For a login whose secrets are to replace the remembered ones.
    pub fn without_keyring(session: &'a Session) -> Self {
        Self { uses_keyring: false, ..Self::new(session) }
    }

    /// A secret that the login can do without, so nobody is asked for it.
    pub fn optional(&mut self, key: Key) -> Result<Option<Secret>> {
        let session = self.session;
        let found = if let Some(setting) = session.login.settings.get(key) {
            Some((setting.secret().clone(), setting.origin.clone()))
        } else if let Some(command) = key.command().filter(|&it| session.login.settings.has(it)) {
            Some(command::of_setting(session, command)?)
        } else {
            self.remembered(key).map(|value| (value, Origin::Keyring))
        };
        Ok(found.map(|(value, origin)| self.keep(key, value, origin)))
    }

    /// A secret that the login needs.
    pub fn required(&mut self, key: Key) -> Result<Secret> {
        match self.optional(key)? {
            Some(secret) => Ok(secret),
            None => Ok(self.keep(key, ask(self.session, key)?, Origin::Prompt)),
        }
    }

    /// Every secret of the login, for another program that is to log in.
    pub fn all(&mut self) -> Result<Vec<Secret>> {
        let login = &self.session.login;
        let keys = Key::ALL.iter().filter(|key| key.is_secret() && login.auth_type.uses(**key));
        let fetch = |&key| match login.needed_secrets.contains(&key) {
            true => Some(self.required(key)),
            false => self.optional(key).transpose(),
        };
        keys.filter_map(fetch).collect()
    }

    fn keep(&mut self, key: Key, value: SecretString, origin: Origin) -> Secret {
        debug::step(format_args!("the {} comes from {origin}", key.name()));
        let secret = Secret { key, value, origin };
        self.fetched.push(secret.clone());
        secret
    }

    fn remembered(&self, key: Key) -> Option<SecretString> {
        let Session { login, cache, .. } = self.session;
        let kept =
            (self.uses_keyring && key.is_lasting()).then(|| cache.remembered(login, key))??;
        cache.reveal(&kept).inspect_err(|error| warn(error)).ok()?
    }

    pub fn is_remembered(&self, value: &SecretString) -> bool {
        self.fetched.iter().any(|secret| {
            secret.origin == Origin::Keyring
                && secret.value.expose_secret() == value.expose_secret()
        })
    }

    /// Whether getting them again would run a command again.
    pub fn ran_command(&self) -> bool {
        (self.fetched.iter()).any(|secret| matches!(secret.origin, Origin::Command(_)))
    }

    /// How many were typed at a prompt.
    pub fn typed(&self) -> usize {
        self.fetched.iter().filter(|secret| secret.origin == Origin::Prompt).count()
    }

    /// Puts the lasting secrets that are `wanted` into the keyring. Call it once they are accepted.
    pub fn remember(&self, user: &QualifiedName, wanted: impl Fn(&Secret) -> bool) -> Result<()> {
        let Session { login, cache, .. } = self.session;
        for secret in self.fetched.iter().filter(|it| it.key.is_lasting() && wanted(it)) {
            cache.remember(login, secret.key, &secret.value, user)?;
            note(format_args!("The {} is remembered in the keyring.", secret.key.name()));
        }
        Ok(())
    }
}

/// Asks the user for a secret, or says why that cannot be done.
fn ask(session: &Session, key: Key) -> Result<SecretString> {
    let Session { login, prompt, .. } = session;
    let noun = match key {
        Key::Password | Key::Passcode => key.name(),
        _ => "secret".to_owned(),
    };
    let what = format!("{noun} of {}", login.who());
    let why = why_unused(login, key);
    if let Some(obstacle) = prompt.obstacle() {
        let why = why.unwrap_or_else(|| format!("{} is not set", key.variable()));
        return Err(session.needs_person(format!("{why}, and {obstacle} to ask for the {what}")));
    }
    session.keystone()?.ensure_reachable()?;
    why.into_iter().chain(session.how_to_take_over()).for_each(|line| prompt.tell(line));
    prompt.secret(&what, login.login_timeout).map_err(|error| match error.kind {
        Kind::Unanswered => {
            let login = session.command_line("login");
            error.with_hint(format!("to be asked again, run: {login}"))
        }
        Kind::NeedsPerson => session.needs_person(error.message),
        _ => error,
    })
}

/// Why a secret that the user did provide is not used.
fn why_unused(login: &Login, key: Key) -> Option<String> {
    if let Some(withheld) = login.withheld.iter().find(|it| it.key.subject() == key) {
        return Some(withheld.to_string());
    }
    let ignored = login.ignored_secure_file()?;
    Some(format!("{} does not apply to a clouds.yaml in the working folder", ignored.display()))
}
