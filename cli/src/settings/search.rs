//! Finds and parses clouds.yaml and its companions, where the `openstack` command looks.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use keystone_shared::text::ReadError;
use keystone_shared::yaml::{self, Node};

use crate::environment::Environment;
use crate::error::{Error, Result};

const MAX_FILE_BYTES: usize = 1 << 20;

/// kubectl runs in any folder, and a file there could send a password to its author.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Search {
    Everywhere,
    NotInWorkingFolder,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Location {
    /// By a flag or a variable.
    Named,
    WorkingFolder,
    /// In a user or site folder, or beside the clouds.yaml.
    Usual,
}

pub struct File {
    pub path: PathBuf,
    pub location: Location,
    pub root: Node,
}

impl File {
    pub fn invalid(&self, node: &Node, problem: impl std::fmt::Display) -> Error {
        Error::usage(format!("{}:{}: {problem}", self.path.display(), node.line()))
    }
}

pub struct Finder<'a> {
    environment: &'a Environment,
    working_folder: Option<&'a Path>,
    pub folders: Vec<PathBuf>,
}

impl<'a> Finder<'a> {
    pub fn new(environment: &'a Environment, search: Search) -> Self {
        let folders = usual_folders(environment);
        let working_folder =
            (environment.working_folder.as_deref()).filter(|_| search == Search::Everywhere);
        Self { environment, working_folder, folders }
    }

    /// The file that a flag names must exist. That of a variable need not, as with `openstack`.
    pub fn named(&self, flag: Option<&Path>, variable: &str) -> Result<Option<File>> {
        let Some(path) = flag.or(self.environment.raw(variable).map(Path::new)) else {
            return Ok(None);
        };
        let path = self.environment.absolute(path);
        match keystone_shared::text::read(&path, MAX_FILE_BYTES) {
            Err(error) if error.is_not_found() && flag.is_none() => Ok(None),
            text => parse(path, Location::Named, text).map(Some),
        }
    }

    /// The first file called `stem` in the working folder, then in the usual ones.
    pub fn anywhere(&self, stem: &str) -> Result<Option<File>> {
        if let Some(folder) = self.working_folder {
            let is_usual = self.folders.iter().any(|usual| usual == folder);
            let location = if is_usual { Location::Usual } else { Location::WorkingFolder };
            if let Some(file) = in_folder(folder, stem, location)? {
                return Ok(Some(file));
            }
        }
        self.in_usual_folders(stem)
    }

    pub fn in_usual_folders(&self, stem: &str) -> Result<Option<File>> {
        let find = |folder: &PathBuf| in_folder(folder, stem, Location::Usual).transpose();
        self.folders.iter().find_map(find).transpose()
    }
}

pub fn beside(file: &File, stem: &str) -> Result<Option<File>> {
    file.path.parent().map_or(Ok(None), |folder| in_folder(folder, stem, Location::Usual))
}

pub fn candidates(folder: &Path, stem: &str) -> [PathBuf; 3] {
    ["yaml", "yml", "json"].map(|extension| folder.join(stem).with_extension(extension))
}

fn in_folder(folder: &Path, stem: &str, location: Location) -> Result<Option<File>> {
    for path in candidates(folder, stem) {
        match keystone_shared::text::read(&path, MAX_FILE_BYTES) {
            Err(error) if error.is_not_found() => {}
            // Such as the root-only files of an operator in /etc/openstack.
            Err(ReadError::Io { cause, .. }) if cause.kind() == ErrorKind::PermissionDenied => {}
            text => return parse(path, location, text).map(Some),
        }
    }
    Ok(None)
}

fn parse(path: PathBuf, location: Location, text: Result<String, ReadError>) -> Result<File> {
    let text = text.map_err(|error| Error::usage(error.to_string()))?;
    let root = yaml::parse(&text).map_err(|error| {
        Error::usage(format!("{}:{}: {}", path.display(), error.line, error.problem))
            .with_hint("indent with spaces, and put a value with special characters in quotes")
    })?;
    Ok(File { path, location, root })
}

fn usual_folders(environment: &Environment) -> Vec<PathBuf> {
    let under = |variable, rest: &str| environment.folder(variable).map(|base| base.join(rest));
    let in_home = |rest: &str| environment.home().map(|home| home.join(rest));
    let xdg = under("XDG_CONFIG_HOME", "openstack");
    let (user, site) = if cfg!(windows) {
        let rest = r"OpenStack\openstack";
        (under("LOCALAPPDATA", rest), under("PROGRAMDATA", rest))
    } else if cfg!(target_os = "macos") {
        let user = xdg.or_else(|| in_home("Library/Application Support/openstack"));
        (user, Some("/Library/Application Support/openstack".into()))
    } else {
        (xdg, Some("/etc/xdg/openstack".into()))
    };
    let etc = cfg!(unix).then(|| "/etc/openstack".into());
    let mut folders: Vec<_> =
        [user, in_home(".config/openstack"), site, etc].into_iter().flatten().collect();
    folders.dedup();
    folders
}
