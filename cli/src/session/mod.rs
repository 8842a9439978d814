//! What one run works with: a login, a cache and perhaps a terminal.

mod hints;

use std::cell::OnceCell;

use chrono::{DateTime, Utc};
use keystone_shared::Token;

pub use self::hints::{Context, Contexts};
use crate::cache::{Cache, Entry, EntryKey, Metadata, QualifiedName};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::keystone::Keystone;
use crate::settings::{Flags, Login};
use crate::terminal::prompt::Prompt;

pub struct Session {
    pub login: Login,
    /// With the values of their variables.
    pub flags: Flags,
    pub cache: Cache,
    pub prompt: Prompt,
    pub environment: Environment,
    /// The path that hints run this program by, in place of `kubectl keystone`.
    program: Option<String>,
    /// Whether this is `doctor`, whose hints must not lead back to itself.
    pub is_diagnosis: bool,
    /// It reads the kubeconfig, so only a hint calls it.
    pub find_contexts: Box<dyn Fn(&Self) -> Contexts>,
    contexts: OnceCell<Contexts>,
    keystone: OnceCell<Keystone>,
}

impl Session {
    pub fn new(
        login: Login,
        flags: Flags,
        environment: Environment,
        program: Option<String>,
    ) -> Self {
        Self {
            login,
            cache: Cache::new(&flags, &environment),
            flags,
            prompt: Prompt::on_terminal(),
            environment,
            program,
            is_diagnosis: false,
            find_contexts: Box::new(|_| Contexts::default()),
            contexts: OnceCell::new(),
            keystone: OnceCell::new(),
        }
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.environment.clock.now()
    }

    /// Built at first use.
    pub fn keystone(&self) -> Result<&Keystone> {
        if let Some(keystone) = self.keystone.get() {
            return Ok(keystone);
        }
        let Login { endpoint, tls, timeout, .. } = &self.login;
        let keystone = Keystone::new(endpoint, tls, *timeout, &self.environment)?;
        Ok(self.keystone.get_or_init(|| keystone))
    }

    /// The cached login token, if it has not ended. Nothing is sent or asked.
    pub fn live_token(&self) -> Option<Entry> {
        let is_alive = |token: &Metadata| token.life.is_alive(self.now());
        self.cache.find(&EntryKey::of(&self.login), is_alive).ok()?
    }

    /// For a token that was obtained on the way to another, and that no entry serves.
    pub fn keep_for_logout(&self, token: Token) {
        let entry = Entry::new(token, &self.login, self.now());
        self.cache.keep_for_logout(&EntryKey::of(&self.login).account, &entry);
    }

    /// A cluster refuses any other token, and kubectl would only say "You must be logged in".
    pub fn ensure_project<'a>(&self, metadata: &'a Metadata) -> Result<&'a QualifiedName> {
        if let Some(project) = metadata.project() {
            return Ok(project);
        }
        let Metadata { user, scope, .. } = metadata;
        let choose = match self.contexts().own.filter(|_| self.login.pinned) {
            Some(_) => {
                format!("choose one with `{}`", self.kubeconfig_line(&["--os-project-id=ID"]))
            }
            None => "set OS_PROJECT_NAME or --os-project-name".to_owned(),
        };
        Err(Error::usage(format!(
            "the token of {user} has no project ({scope}), and a cluster needs one"
        ))
        .with_hint(format!("{choose}; {}", self.projects_hint())))
    }
}
