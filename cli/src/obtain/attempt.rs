//! One login: where its secrets come from, and the guard that each passes on its way out.

use chrono::Utc;
use secrecy::SecretString;

use super::Trust;
use crate::cache::{EntryKey, Setbacks};
use crate::error::{Error, Kind, Result};
use crate::output;
use crate::session::Session;
use crate::settings::Key;

pub struct Attempt<'a> {
    pub session: &'a Session,
    key: &'a EntryKey,
    setbacks: &'a mut Setbacks,
    trust: Trust,
}

impl<'a> Attempt<'a> {
    pub fn new(
        session: &'a Session,
        key: &'a EntryKey,
        setbacks: &'a mut Setbacks,
        trust: Trust,
    ) -> Self {
        Self {
            session,
            key,
            setbacks,
            trust,
        }
    }

    /// The user asked for this very attempt, so no earlier refusal holds it back.
    pub fn insists(&self) -> bool {
        self.trust == Trust::Nothing
    }

    /// A secret from the settings, or else from a prompt.
    pub fn secret(&self, key: Key) -> Result<SecretString> {
        let Session { login, prompt, .. } = self.session;
        if let Some(secret) = login.secret(key) {
            return Ok(secret.clone());
        }
        let withheld = login.withheld.iter().find(|withheld| withheld.key == key);
        let ignored = login
            .cloud
            .as_ref()
            .and_then(|cloud| cloud.ignored_secure_file.as_ref());
        let why = withheld.map(ToString::to_string).or(ignored.map(|path| {
            format!(
                "{} does not apply to a clouds.yaml in the working folder",
                path.display()
            )
        }));
        let noun = match key {
            Key::Password | Key::Passcode => key.name(),
            _ => "secret".to_owned(),
        };
        let what = format!("{noun} of {}", login.who());
        if !prompt.is_interactive() {
            let why = why.unwrap_or_else(|| format!("{} is not set", key.variable()));
            return Err(self.needs_person(format!(
                "{why}, and there is no terminal to ask for the {what}"
            )));
        }
        why.inspect(|why| output::note(why));
        let answer = prompt.secret(&what, login.login_timeout);
        answer.map_err(|error| match error.kind {
            Kind::Outage => error.with_hint(format!(
                "to be asked again, run: {}",
                self.session.command_line("login")
            )),
            _ => error,
        })
    }

    /// The error for a login that only a person at a terminal can finish.
    pub fn needs_person(&self, message: String) -> Error {
        let error = Error::new(Kind::NeedsPerson, message);
        match self.session.cache.folder() {
            Some(_) => error.with_hint(format!(
                "in a terminal, run: {}",
                self.session.command_line("login")
            )),
            None => error
                .with_hint("run this in a terminal: with no cache, no earlier login can serve it"),
        }
    }

    /// Makes a request that carries `secrets`, unless they were refused a moment ago.
    ///
    /// The first is the one that can lock an account. The others count as part of the login, as
    /// its project does, so that new passcodes cannot carry a wrong password past the guard.
    pub fn send<T>(
        &mut self,
        secrets: &[&SecretString],
        request: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let (first, others) = secrets.split_at(secrets.len().min(1));
        let digest = self.setbacks.digest(first);
        let member = &match others {
            [] => self.key.member.clone(),
            _ => format!("{}+{:04x}", self.key.member, self.setbacks.digest(others)),
        };
        let held_back = match self.trust {
            Trust::Nothing => None,
            Trust::Cautious => self.setbacks.too_risky(member, digest, Utc::now()),
            _ => self.setbacks.held_back(member, digest, Utc::now()),
        };
        if let Some(error) = held_back {
            let login = self.session.command_line("login");
            return Err(error.with_hint(format!("correct it, or send it again now with: {login}")));
        }
        let outcome = request();
        match &outcome {
            Ok(_) => self.setbacks.note_acceptance(digest),
            Err(error) if error.kind == Kind::Refused => {
                self.setbacks
                    .note_refusal(member, digest, error, Utc::now());
            }
            Err(_) => {}
        }
        outcome
    }
}
