//! Finding, reading and changing kubeconfigs by kubectl's rules.
//!
//! [`locate`] names the files. [`Kubeconfig`] is their merged view, in which the first file that
//! defines a name wins; [`Kubeconfig::edit`] writes each change to the file that it belongs in.

pub mod authority;
pub mod exec;
mod file;
mod recipient;
mod save;
mod stanza;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub use authority::Authority;
pub use file::{Entry, Section, spelling_of};
pub use keystone_shared::yaml::{Document, Node};
pub use recipient::Recipient;
pub use stanza::{COMPATIBLE_NAMES, Program, Stanza};

use self::file::File;
use crate::environment::Environment;
use crate::error::{Error, Result};

/// The files that kubectl would read, in order: the one of `--kubeconfig`, else the list in
/// `KUBECONFIG`, else `.kube/config` in the home folder.
pub fn locate(flag: Option<&Path>, variable: Option<&OsStr>, home: Option<&Path>) -> Vec<PathBuf> {
    if let Some(path) = flag {
        return vec![path.to_owned()];
    }
    let Some(list) = variable.filter(|list| !list.is_empty()) else {
        return home.map(|home| home.join(".kube").join("config")).into_iter().collect();
    };
    let mut paths = Vec::new();
    for path in std::env::split_paths(list) {
        if !path.as_os_str().is_empty() && !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

/// The folder that kubectl takes for the user's home.
pub fn home(environment: &Environment) -> Option<PathBuf> {
    match cfg!(windows) {
        true => home_on_windows(environment),
        false => environment.home().map(Path::to_owned),
    }
}

/// The first that has a kubeconfig; else, in another order, the first that is writable, exists or is set.
fn home_on_windows(environment: &Environment) -> Option<PathBuf> {
    let [home, profile] =
        ["HOME", "USERPROFILE"].map(|name| environment.raw(name).map(PathBuf::from));
    let on_drive = environment.raw("HOMEDRIVE").zip(environment.raw("HOMEPATH"));
    let on_drive = on_drive.map(|(drive, path)| PathBuf::from([drive, path].join(OsStr::new(""))));
    let has_config = |folder: &&PathBuf| folder.join(".kube").join("config").exists();
    let unfitness = |folder: &&PathBuf| match folder.metadata() {
        Ok(found) if found.is_dir() && !found.permissions().readonly() => 0,
        Ok(_) => 1,
        Err(_) => 2,
    };
    ([&home, &on_drive, &profile].into_iter().flatten().find(has_config))
        .or_else(|| [&home, &profile, &on_drive].into_iter().flatten().min_by_key(unfitness))
        .cloned()
}

/// The merged view of a list of files. Those that do not exist count as empty.
pub struct Kubeconfig {
    files: Vec<File>,
}

impl Kubeconfig {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        Ok(Self { files: paths.iter().map(|path| File::read(path)).collect::<Result<_, _>>()? })
    }

    pub fn current_context(&self) -> Option<&str> {
        self.files.iter().find_map(|file| file.document.root.field("current-context"))
    }

    pub fn find(&self, section: Section, name: &str) -> Option<Entry<'_>> {
        self.all(section).find(|entry| entry.name == name)
    }

    pub fn names(&self, section: Section) -> BTreeSet<&str> {
        self.all(section).map(|entry| entry.name).collect()
    }

    /// In order, with those that an earlier file hides.
    pub fn all(&self, section: Section) -> impl Iterator<Item = Entry<'_>> {
        self.files.iter().flat_map(move |file| file.all(section))
    }

    /// The context called `name`, which must exist, or else the current one, if there is one.
    pub fn context(&self, name: Option<&str>) -> Result<Option<Entry<'_>>> {
        let found = name.or(self.current_context()).and_then(|n| self.find(Section::Context, n));
        match (name, found) {
            (Some(name), None) => {
                let names = Vec::from_iter(self.names(Section::Context)).join(", ");
                let known = if names.is_empty() { "none" } else { &names };
                Err(Error::usage(format!("the kubeconfig has no context {name:?}; it has {known}")))
            }
            _ => Ok(found),
        }
    }

    pub fn user_of(&self, context: Entry<'_>) -> Option<Entry<'_>> {
        self.find(Section::User, context.field("user")?)
    }

    pub fn cluster_of(&self, context: Entry<'_>) -> Option<Entry<'_>> {
        self.find(Section::Cluster, context.field("cluster")?)
    }

    /// The cluster of the context with this name.
    pub fn cluster_in(&self, context: &str) -> Option<Entry<'_>> {
        self.cluster_of(self.find(Section::Context, context)?)
    }

    /// Each context that has a cluster, by name, with that cluster.
    pub fn clusters_by_context(&self) -> BTreeMap<&str, Entry<'_>> {
        let first_of_each = |section| {
            let mut found = BTreeMap::new();
            self.all(section).for_each(|entry| _ = found.entry(entry.name).or_insert(entry));
            found
        };
        let clusters = first_of_each(Section::Cluster);
        (first_of_each(Section::Context).into_iter())
            .filter_map(|(name, context)| Some((name, *clusters.get(context.field("cluster")?)?)))
            .collect()
    }

    /// The context's server, if it is one for which kubectl runs a plugin.
    pub fn server_of(&self, context: Entry<'_>) -> Result<&str> {
        let (name, cluster) = (context.name, context.field("cluster").unwrap_or_default());
        match self.cluster_of(context).and_then(|cluster| cluster.field("server")) {
            Some(server) if server.starts_with("http://") => Err(Error::usage(format!(
                "the context {name:?} has an http:// server, for which kubectl runs no plugin"
            ))),
            Some(server) => Ok(server),
            None => Err(Error::usage(format!(
                "the context {name:?} names the cluster {cluster:?}, and the kubeconfig has no server for it"
            ))),
        }
    }

    /// The cluster of a [context](Self::context).
    pub fn recipient(&self, context: Option<&str>) -> Result<Recipient> {
        let cluster = self.context(context)?.and_then(|context| self.cluster_of(context));
        cluster.map(Recipient::of_entry).ok_or_else(|| {
            Error::usage("a cluster token needs a context with a cluster")
                .with_hint("name one with --context")
        })
    }

    /// The exec stanza of a [context](Self::context), where it runs this plugin.
    pub fn our_stanza(&self, context: Option<&str>) -> Result<Option<Stanza>> {
        let stanza = self.context(context)?.and_then(|context| Stanza::of(self.user_of(context)?));
        Ok(stanza.filter(|stanza| stanza.plugin_args().is_some()))
    }

    /// The body of an entry, to change. A new one goes into the file that defines `context`.
    pub fn entry_mut(&mut self, section: Section, name: &str, context: &str) -> Result<&mut Node> {
        let defining =
            |section, name| self.files.iter().position(|f| f.position(section, name).is_some());
        let file =
            self.file_mut(defining(section, name).or(defining(Section::Context, context)))?;
        let position = file.position(section, name);
        let (key, body) = section.keys();
        let entries = file.root_mut().entry(key).items_mut();
        let position = position.unwrap_or_else(|| {
            entries.push(Node::map([("name", name.into()), (body, Node::map([]))]));
            entries.len() - 1
        });
        Ok(entries[position].entry(body))
    }

    pub fn set_current_context(&mut self, name: &str) -> Result<()> {
        let setting = |file: &File| file.document.root.field("current-context").is_some();
        let file = self.file_mut(self.files.iter().position(setting))?;
        file.root_mut().set("current-context", name);
        Ok(())
    }

    /// The files that differ from what was read.
    pub fn changed_files(&self) -> Vec<PathBuf> {
        self.files.iter().filter(|file| file.is_changed()).map(|file| file.path.clone()).collect()
    }

    /// Without an index, the file in which kubectl would put a new entry.
    fn file_mut(&mut self, index: Option<usize>) -> Result<&mut File> {
        let index = index
            .or_else(|| self.files.iter().position(File::exists))
            .or(self.files.len().checked_sub(1));
        index.map(|index| &mut self.files[index]).ok_or_else(|| {
            Error::usage("there is no home folder to keep a kubeconfig in: set KUBECONFIG")
        })
    }
}
