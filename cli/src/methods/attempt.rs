//! One login: its secrets, and the guard that keeps them from locking an account.

use secrecy::SecretString;

use super::page::Tab;
use crate::cache::{Guard, Refusals};
use crate::error::{Kind, Result};
use crate::secrets::Secrets;
use crate::session::Session;

pub struct Attempt<'a> {
    pub session: &'a Session,
    pub guard: Guard,
    pub secrets: Secrets<'a>,
    /// The browser's tab, which waits to show how the login ended.
    pub tab: Option<Tab>,
    /// Whether the token is the very one that the user gave.
    pub is_supplied: bool,
    pub is_remembered_secret_refused: bool,
}

impl<'a> Attempt<'a> {
    pub fn new(session: &'a Session, guard: Guard) -> Self {
        Self {
            session,
            guard,
            secrets: Secrets::new(session),
            tab: None,
            is_supplied: false,
            is_remembered_secret_refused: false,
        }
    }

    /// Whether the user asked for this very login.
    pub fn is_explicit(&self) -> bool {
        self.guard == Guard::Off
    }

    /// How often it has been refused lately, and not accepted since.
    pub fn refusals_of(&self, secret: &SecretString) -> Result<u32> {
        let Session { cache, login, .. } = self.session;
        Ok(Refusals::of(cache, login, &[secret])?.count(self.session.now()))
    }

    /// Makes a request that carries `secrets`, unless they were refused a moment ago. The first
    /// is the one that can lock an account.
    pub fn send<T>(
        &mut self,
        secrets: &[&SecretString],
        request: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let session = self.session;
        let is_remembered = secrets.iter().any(|it| self.secrets.is_remembered(it));
        // Nobody may be there to notice that it has gone stale.
        let guard = if is_remembered { Guard::Strict } else { self.guard };
        let refusals = Refusals::of(&session.cache, &session.login, secrets)?;
        let outcome = match refusals.held_back(guard, session.now()) {
            Some(error) => {
                let login = session.command_line("login");
                Err(error.with_hint(format!(
                    "correct the setting; or, to send it again now, run: {login}"
                )))
            }
            None => {
                let outcome = request();
                match &outcome {
                    Ok(_) => refusals.note_acceptance(),
                    Err(error) if error.kind == Kind::Refused => {
                        refusals.note_refusal(error, session.now())
                    }
                    Err(_) => {}
                }
                outcome
            }
        };
        let is_refused = outcome.as_ref().is_err_and(|error| error.kind == Kind::Refused);
        self.is_remembered_secret_refused |= is_remembered && is_refused;
        outcome
    }
}
