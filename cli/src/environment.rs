//! What the process finds around it, as a value, so that the rest needs no global state.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
#[cfg(unix)]
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, Utc};

use crate::error::{Error, Result};

/// Variables may hold secrets, so this has no `Debug`.
#[derive(Clone, Default)]
pub struct Environment {
    variables: BTreeMap<OsString, OsString>,
    pub working_folder: Option<PathBuf>,
    /// The process that started this one. Where the system does not tell, all callers count as one.
    pub parent_process: u32,
    pub clock: Clock,
}

impl Environment {
    pub fn of_process() -> Self {
        let empty = Self {
            working_folder: std::env::current_dir().ok(),
            parent_process: parent_id(),
            ..Self::default()
        };
        empty.with(std::env::vars_os())
    }

    /// Sets variables, as the `env` of an exec stanza does.
    pub fn with(
        mut self,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        self.variables.extend(variables.into_iter().map(|(name, value)| {
            let mut name = name.into();
            if cfg!(windows) {
                name.make_ascii_uppercase();
            }
            (name, value.into())
        }));
        self
    }

    pub fn variables(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.variables.iter()
    }

    /// The variables but for `OS_*`, for a program that must not see this login.
    pub fn without_settings(&self) -> impl Iterator<Item = (&OsString, &OsString)> {
        self.variables().filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"OS_"))
    }

    /// An empty variable counts as unset.
    pub fn raw(&self, name: &str) -> Option<&OsStr> {
        let value = self.variables.get(OsStr::new(name))?;
        (!value.is_empty()).then_some(value)
    }

    pub fn text(&self, name: &str) -> Result<Option<&str>> {
        let not_text = || Error::usage(format!("{name} is not valid UTF-8"));
        self.raw(name).map(|value| value.to_str().ok_or_else(not_text)).transpose()
    }

    /// The folder that a variable names. A relative one is ignored, as the XDG rules ask.
    pub fn folder(&self, name: &str) -> Option<&Path> {
        self.raw(name).map(Path::new).filter(|path| path.is_absolute())
    }

    pub fn home(&self) -> Option<&Path> {
        if cfg!(windows) { self.folder("USERPROFILE") } else { self.folder("HOME") }
    }

    /// Expands a leading `~`, which no shell has done for a path in a file or a stanza.
    pub fn absolute(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.home(), &self.working_folder) {
            (Ok(rest), Some(home), _) => home.join(rest),
            (_, _, Some(folder)) => folder.join(path).components().collect(),
            _ => path.to_owned(),
        }
    }
}

#[cfg(windows)]
fn parent_id() -> u32 {
    use winsafe::{HPROCESSLIST, co};
    let Ok(mut all) = HPROCESSLIST::CreateToolhelp32Snapshot(co::TH32CS::SNAPPROCESS, None) else {
        return 0;
    };
    let mut processes = all.iter_processes().map_while(Result::ok);
    let own = processes.find(|process| process.th32ProcessID == std::process::id());
    own.map_or(0, |process| process.th32ParentProcessID)
}

/// The time of day, which tests can choose. By default, the system's.
#[derive(Clone)]
pub struct Clock(Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>);

impl Clock {
    pub fn new(now: impl Fn() -> DateTime<Utc> + Send + Sync + 'static) -> Self {
        Self(Arc::new(now))
    }

    pub fn now(&self) -> DateTime<Utc> {
        (self.0)()
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self::new(Utc::now)
    }
}
