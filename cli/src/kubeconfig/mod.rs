//! Finding, reading and changing kubeconfigs by kubectl's rules.
//!
//! [`locate`] names the files. [`Kubeconfig`] is their merged view, in which the first file that
//! defines a name wins; [`Kubeconfig::edit`] writes each change to the file that it belongs in.

mod document;
mod locate;
mod save;
mod stanza;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use document::Document;
pub use document::Node;
pub use locate::locate;
pub use stanza::{Program, Stanza};

const MAX_BYTES: usize = 16 << 20;

#[derive(Debug, thiserror::Error)]
pub enum KubeconfigError {
    #[error(transparent)]
    Read(#[from] textfile::ReadError),
    #[error("{} is not a valid kubeconfig: {reason}", path.display())]
    Invalid { path: PathBuf, reason: String },
    #[error("the kubeconfig has no context {name:?}; it has {}", listed(known))]
    UnknownContext { name: String, known: Vec<String> },
    #[error("there is no home folder to keep a kubeconfig in: set KUBECONFIG")]
    Nowhere,
    #[error("another program is changing the kubeconfig; if none is, remove {}", lock.display())]
    Locked { lock: PathBuf },
    #[error("cannot write {}: {cause}", path.display())]
    Write { path: PathBuf, cause: io::Error },
}

fn listed(names: &[String]) -> String {
    if names.is_empty() {
        "none".to_owned()
    } else {
        names.join(", ")
    }
}

/// One of the three lists of named entries.
#[derive(Clone, Copy, Debug)]
pub enum Section {
    Cluster,
    Context,
    User,
}

impl Section {
    /// The key of the list, and the key of an entry's body.
    fn keys(self) -> (&'static str, &'static str) {
        match self {
            Self::Cluster => ("clusters", "cluster"),
            Self::Context => ("contexts", "context"),
            Self::User => ("users", "user"),
        }
    }
}

struct File {
    path: PathBuf,
    document: Document,
    /// The document as it was read; `None` if the file does not exist.
    original: Option<Document>,
}

impl File {
    fn read(path: &Path) -> Result<Self, KubeconfigError> {
        let invalid = |reason| KubeconfigError::Invalid {
            path: path.to_owned(),
            reason,
        };
        let original = match textfile::read(path, MAX_BYTES) {
            Err(error) if error.is_not_found() => None,
            text => Some(Document::parse(&text?).map_err(|error| invalid(error.to_string()))?),
        };
        let document = original.clone().unwrap_or_else(|| Node::map([]).into());
        check_shape(&document.root).map_err(invalid)?;
        Ok(Self {
            path: path.to_owned(),
            document,
            original,
        })
    }

    fn entries(&self, section: Section) -> &[Node] {
        self.document
            .root
            .get(section.keys().0)
            .map_or(&[], Node::items)
    }

    fn position(&self, section: Section, name: &str) -> Option<usize> {
        self.entries(section)
            .iter()
            .position(|entry| entry.field("name") == Some(name))
    }

    fn is_changed(&self) -> bool {
        match &self.original {
            Some(original) => *original != self.document,
            None => self.document.root != Node::map([]),
        }
    }

    fn root_mut(&mut self) -> &mut Node {
        let root = &mut self.document.root;
        if *root == Node::map([]) {
            root.set("apiVersion", "v1");
            root.set("kind", "Config");
        }
        root
    }
}

/// Refuses what kubectl refuses too, so that an edit never overwrites what it did not understand.
fn check_shape(root: &Node) -> Result<(), String> {
    if !root.is_map() {
        return Err("it is not a map of keys to values".to_owned());
    }
    if root.field("kind").is_some_and(|kind| kind != "Config") || root.get("clouds").is_some() {
        return Err("it is another kind of file".to_owned());
    }
    for section in [Section::Cluster, Section::Context, Section::User] {
        let (key, body) = section.keys();
        let Some(list) = root.get(key) else { continue };
        let is_entry = |entry: &Node| entry.is_map() && entry.get(body).is_none_or(Node::is_map);
        if !list.is_list() || !list.items().iter().all(is_entry) {
            return Err(format!(
                "`{key}` is not a list of entries with `name` and `{body}`"
            ));
        }
        let mut seen = BTreeSet::new();
        let mut names = list.items().iter().filter_map(|entry| entry.field("name"));
        if let Some(name) = names.find(|name| !seen.insert(*name)) {
            return Err(format!("`{key}` has two entries named {name:?}"));
        }
    }
    Ok(())
}

/// A cluster, context or user, and the file that defines it.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub file: &'a Path,
    body: Option<&'a Node>,
}

impl<'a> Entry<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.body?.get(key)
    }

    pub fn field(&self, key: &str) -> Option<&'a str> {
        self.body?.field(key)
    }

    /// kubectl takes a relative path as relative to the file that holds it.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path)
    }
}

/// The merged view of a list of files. Those that do not exist count as empty.
pub struct Kubeconfig {
    files: Vec<File>,
}

impl Kubeconfig {
    pub fn read(paths: &[PathBuf]) -> Result<Self, KubeconfigError> {
        Ok(Self {
            files: paths
                .iter()
                .map(|path| File::read(path))
                .collect::<Result<_, _>>()?,
        })
    }

    pub fn current_context(&self) -> Option<&str> {
        self.files
            .iter()
            .find_map(|file| file.document.root.field("current-context"))
    }

    pub fn find(&self, section: Section, name: &str) -> Option<Entry<'_>> {
        self.files.iter().find_map(|file| {
            let entry = &file.entries(section)[file.position(section, name)?];
            let body = entry.get(section.keys().1);
            Some(Entry {
                name: entry.field("name")?,
                file: &file.path,
                body,
            })
        })
    }

    pub fn names(&self, section: Section) -> BTreeSet<&str> {
        let entries = self.files.iter().flat_map(|file| file.entries(section));
        entries.filter_map(|entry| entry.field("name")).collect()
    }

    /// The context called `name`, which must exist, or else the current one, if there is one.
    pub fn context(&self, name: Option<&str>) -> Result<Option<Entry<'_>>, KubeconfigError> {
        let found = name
            .or(self.current_context())
            .and_then(|n| self.find(Section::Context, n));
        match (name, found) {
            (Some(name), None) => Err(KubeconfigError::UnknownContext {
                name: name.to_owned(),
                known: self
                    .names(Section::Context)
                    .into_iter()
                    .map(str::to_owned)
                    .collect(),
            }),
            _ => Ok(found),
        }
    }

    pub fn user_of(&self, context: Entry<'_>) -> Option<Entry<'_>> {
        self.find(Section::User, context.field("user")?)
    }

    pub fn cluster_of(&self, context: Entry<'_>) -> Option<Entry<'_>> {
        self.find(Section::Cluster, context.field("cluster")?)
    }

    /// The exec stanza of a [context](Self::context), where it runs this plugin.
    pub fn our_stanza(&self, context: Option<&str>) -> Result<Option<Stanza>, KubeconfigError> {
        let stanza = self
            .context(context)?
            .and_then(|context| Stanza::of(self.user_of(context)?));
        Ok(stanza.filter(|stanza| stanza.plugin_args().is_some()))
    }

    /// The body of an entry, to change. A new one goes into the file that defines `context`.
    pub fn entry_mut(
        &mut self,
        section: Section,
        name: &str,
        context: &str,
    ) -> Result<&mut Node, KubeconfigError> {
        let defining = |section, name| {
            self.files
                .iter()
                .position(|f| f.position(section, name).is_some())
        };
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

    /// Removes the entry that is in force under this name.
    pub fn remove(&mut self, section: Section, name: &str) {
        let found = self
            .files
            .iter_mut()
            .find_map(|f| Some((f.position(section, name)?, f)));
        if let Some((position, file)) = found {
            file.root_mut()
                .entry(section.keys().0)
                .items_mut()
                .remove(position);
        }
    }

    pub fn set_current_context(&mut self, name: &str) -> Result<(), KubeconfigError> {
        let setting = |file: &File| file.document.root.field("current-context").is_some();
        let file = self.file_mut(self.files.iter().position(setting))?;
        file.root_mut().set("current-context", name);
        Ok(())
    }

    /// The files that differ from what was read.
    pub fn changed_files(&self) -> Vec<PathBuf> {
        self.files
            .iter()
            .filter(|file| file.is_changed())
            .map(|file| file.path.clone())
            .collect()
    }

    /// Without an index, the file in which kubectl would put a new entry.
    fn file_mut(&mut self, index: Option<usize>) -> Result<&mut File, KubeconfigError> {
        let index = index
            .or_else(|| self.files.iter().position(|file| file.original.is_some()))
            .or(self.files.len().checked_sub(1));
        index
            .map(|index| &mut self.files[index])
            .ok_or(KubeconfigError::Nowhere)
    }
}
