//! What one run works with: a login, a cache and perhaps a terminal.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::time::Duration;

use crate::args::Options;
use crate::cache::Cache;
use crate::environment::Environment;
use crate::error::Result;
use crate::keystone::Keystone;
use crate::output::shell_line;
use crate::prompt::Prompt;
use crate::settings::{self, Login, Search};

pub struct Session {
    pub login: Login,
    pub cache: Cache,
    pub prompt: Prompt,
    program: Option<String>,
    working_folder: Option<PathBuf>,
    keystone: OnceCell<Keystone>,
}

impl Session {
    pub fn new(
        options: &Options,
        environment: &Environment,
        search: Search,
        prompt: Prompt,
    ) -> Result<Self> {
        Ok(Self {
            login: settings::resolve(&options.settings, environment, search)?,
            cache: Cache::new(&options.cache, environment)?,
            prompt,
            program: options.compat_program.clone(),
            working_folder: environment.working_folder.clone(),
            keystone: OnceCell::new(),
        })
    }

    /// Built at first use.
    pub fn keystone(&self) -> Result<&Keystone> {
        if let Some(keystone) = self.keystone.get() {
            return Ok(keystone);
        }
        let keystone = Keystone::new(&self.login.endpoint, &self.login.tls, self.login.timeout)?;
        Ok(self.keystone.get_or_init(|| keystone))
    }

    /// A shell line that runs `command` on this very login and cache, for a hint.
    pub fn command_line(&self, command: &str) -> String {
        let program = self
            .program
            .as_deref()
            .map_or(vec!["kubectl", "keystone"], |path| vec![path]);
        let args = [
            self.login.args_in(self.working_folder.as_deref()),
            self.cache.flags.args(),
        ];
        shell_line(
            program
                .into_iter()
                .chain([command])
                .chain(args.iter().flatten().map(String::as_str)),
        )
    }
}

/// How long to wait for another login: by default two minutes, enough for a person who is there.
pub fn lock_patience(timeout: Duration) -> Duration {
    timeout * 8
}
