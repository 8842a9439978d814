//! The files of a kubeconfig as one.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::Node;
use super::entry::{Entry, Section};
use super::error::KubeconfigError;
use super::file::File;
use super::recipient::Recipient;
use super::stanza::Stanza;
use crate::error::Error;

/// The merged view of a list of files. Those that do not exist count as empty.
pub struct Kubeconfig {
    pub(super) files: Vec<File>,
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

    /// The context's server, if it is one for which kubectl runs a plugin.
    pub fn server_of(&self, context: Entry<'_>) -> Result<&str, KubeconfigError> {
        let name = || context.name.to_owned();
        match self
            .cluster_of(context)
            .and_then(|cluster| cluster.field("server"))
        {
            Some(server) if server.starts_with("http://") => {
                Err(KubeconfigError::PlainHttp(name()))
            }
            Some(server) => Ok(server),
            None => Err(KubeconfigError::NoServer {
                context: name(),
                cluster: context.field("cluster").unwrap_or_default().to_owned(),
            }),
        }
    }

    /// The cluster of a [context](Self::context).
    pub fn recipient(&self, context: Option<&str>) -> Result<Recipient, Error> {
        let cluster = self
            .context(context)?
            .and_then(|context| self.cluster_of(context));
        cluster.map(Recipient::of_entry).ok_or_else(|| {
            Error::usage("a cluster token needs a context with a cluster")
                .with_hint("name one with --context")
        })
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
            .or_else(|| self.files.iter().position(|file| file.exists))
            .or(self.files.len().checked_sub(1));
        index
            .map(|index| &mut self.files[index])
            .ok_or(KubeconfigError::Nowhere)
    }
}
