//! What one run works with: a login, a cache and perhaps a terminal.

use std::cell::OnceCell;

use chrono::{DateTime, Utc};
use keystone_shared::Token;

use crate::cache::{Cache, Entry, EntryKey, Metadata};
use crate::environment::Environment;
use crate::error::{Error, Kind, Result};
use crate::keystone::Keystone;
use crate::settings::{Flags, Key, Login, Origin};
use crate::terminal::output::shell_line;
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

    /// For a token that was obtained on the way to another, and that no entry serves.
    pub fn keep_for_logout(&self, token: Token) {
        let entry = Entry::new(token, &self.login, self.now());
        self.cache.keep_for_logout(&EntryKey::of(&self.login).account, &entry);
    }

    /// A shell line that runs `command` on this very login and cache, for a hint.
    pub fn command_line(&self, command: &str) -> String {
        let mut words = match &self.program {
            Some(path) => vec![path.clone()],
            None => vec!["kubectl".to_owned(), "keystone".to_owned()],
        };
        words.push(command.to_owned());
        let folder = self.environment.working_folder.as_deref();
        words.extend(self.login.args_in(folder));
        words.extend(self.flags.choice_args(&self.environment));
        shell_line(words)
    }

    /// A hint to run `doctor`, such as "to list your projects, run: …".
    pub fn doctor_hint(&self, purpose: &str) -> String {
        if self.is_diagnosis {
            "check the settings above; if they are right, ask the cloud's operators".to_owned()
        } else {
            format!("{purpose}, run: {}", self.command_line("doctor"))
        }
    }

    pub fn projects_hint(&self) -> String {
        format!("to list your projects, run: {}", self.command_line("projects"))
    }

    /// A cluster refuses any other token, and kubectl would only say "You must be logged in".
    pub fn ensure_project(&self, metadata: &Metadata) -> Result<()> {
        if metadata.project().is_some() {
            return Ok(());
        }
        let Metadata { user, scope, .. } = metadata;
        Err(Error::usage(format!(
            "the token of {user} has no project ({scope}), and a cluster needs one"
        ))
        .with_hint(format!("set OS_PROJECT_NAME or --os-project-name; {}", self.projects_hint())))
    }

    /// A pinned login ignores `OS_CACERT`, so the usual hint for an unknown CA would not help it.
    pub fn with_fitting_hint(&self, error: Error) -> Error {
        if error.kind != Kind::UnknownCa || !self.login.pinned {
            return error;
        }
        let ignored = self.login.ignored.text(Key::Cacert);
        let path = ignored.unwrap_or("CA_FILE");
        let flag = shell_line([format!("--os-cacert={path}")]);
        let way = match &self.login.cloud {
            Some(cloud)
                if self
                    .login
                    .settings
                    .get(Key::Cacert)
                    .is_none_or(|it| matches!(it.origin, Origin::File(_))) =>
            {
                format!(
                    "pass {flag}, or add `cacert: {path:?}` to the cloud {:?} in {}",
                    cloud.name,
                    cloud.file.display()
                )
            }
            _ => {
                format!("pass {flag}; for a context, pass it once to `kubectl keystone kubeconfig`")
            }
        };
        let why = ignored.map_or(
            "name the cloud's CA file",
            |_| "this login is pinned, so it ignores OS_CACERT",
        );
        error.with_hint(format!("{why}: {way}"))
    }

    /// The error for a login that only a person at a terminal can finish.
    pub fn needs_person(&self, message: String) -> Error {
        Error::new(Kind::NeedsPerson, message).with_hint(match self.cache.folder() {
            Some(_) => format!("in a terminal, run: {}", self.command_line("login")),
            None => "run this in a terminal: with no cache, no earlier login can serve it".into(),
        })
    }
}
