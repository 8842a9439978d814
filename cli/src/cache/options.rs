//! Where the user wants tokens kept.

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};

use crate::environment::Environment;
use crate::error::{Error, Result};

const MODE_VARIABLE: &str = "KUBECTL_KEYSTONE_CACHE";
const FOLDER_VARIABLE: &str = "KUBECTL_KEYSTONE_CACHE_DIR";

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Mode {
    #[default]
    Auto,
    Keyring,
    File,
    None,
}

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Cache")]
pub struct CacheFlags {
    /// Where tokens are kept [default: auto] [env: KUBECTL_KEYSTONE_CACHE]
    #[arg(long = "cache", value_name = "STORE", global = true)]
    pub mode: Option<Mode>,

    /// The cache's folder [env: KUBECTL_KEYSTONE_CACHE_DIR]
    #[arg(long = "cache-dir", value_name = "DIR", global = true)]
    pub folder: Option<PathBuf>,
}

impl CacheFlags {
    /// These flags, with the variables in place of those that are not given.
    pub fn or_variables(&self, environment: &Environment) -> Result<Self> {
        let parse = |text: &str| {
            Mode::from_str(text.trim(), true).map_err(|_| {
                Error::usage(format!(
                    "{MODE_VARIABLE} must be auto, keyring, file or none"
                ))
            })
        };
        let mode = match self.mode {
            None => environment.text(MODE_VARIABLE)?.map(parse).transpose()?,
            given => given,
        };
        let folder = self
            .folder
            .as_deref()
            .or(environment.raw(FOLDER_VARIABLE).map(Path::new));
        Ok(Self {
            mode,
            folder: folder.map(|folder| environment.absolute(folder)),
        })
    }

    /// The arguments that give these flags again.
    pub fn args(&self) -> Vec<String> {
        let mode = self.mode.and_then(|mode| mode.to_possible_value());
        let mode = mode.map(|mode| format!("--cache={}", mode.get_name()));
        let folder = self
            .folder
            .as_ref()
            .map(|path| format!("--cache-dir={}", path.display()));
        mode.into_iter().chain(folder).collect()
    }
}

pub fn default_folder(environment: &Environment) -> Option<PathBuf> {
    let base = match environment.folder("XDG_CACHE_HOME") {
        Some(base) => base.to_owned(),
        // Without HOME, `directories` would ask the user database, which may be a network call.
        None => environment
            .home()
            .and_then(|_| directories::BaseDirs::new())?
            .cache_dir()
            .to_owned(),
    };
    Some(base.join("kubectl-keystone"))
}
