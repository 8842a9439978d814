//! One file of a kubeconfig, and its named entries: clusters, contexts and users.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::path::{Path, PathBuf};

use url::Url;

use super::{Document, Node};
use crate::error::{Error, Result};

pub const MAX_BYTES: usize = 16 << 20;

/// One of the three lists of named entries.
#[derive(Clone, Copy, Debug)]
pub enum Section {
    Cluster,
    Context,
    User,
}

impl Section {
    /// The key of the list, and the key of an entry's body.
    pub(super) fn keys(self) -> (&'static str, &'static str) {
        match self {
            Self::Cluster => ("clusters", "cluster"),
            Self::Context => ("contexts", "context"),
            Self::User => ("users", "user"),
        }
    }
}

/// A cluster, context or user, and the file that defines it.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub name: &'a str,
    pub file: &'a Path,
    pub body: Option<&'a Node>,
}

impl<'a> Entry<'a> {
    pub fn get(&self, key: &str) -> Option<&'a Node> {
        self.body?.given(key)
    }

    pub fn field(&self, key: &str) -> Option<&'a str> {
        self.body?.field(key)
    }

    /// A user's credential other than an exec stanza, by its key.
    pub fn other_credential(&self) -> Option<&'static str> {
        const KEYS: [&str; 9] = [
            "token",
            "tokenFile",
            "client-certificate",
            "client-certificate-data",
            "client-key",
            "client-key-data",
            "username",
            "password",
            "auth-provider",
        ];
        KEYS.into_iter().find(|key| self.get(key).is_some_and(|value| value.text() != Some("")))
    }

    /// Whether a cluster has this address, however it is spelt.
    pub fn has_server(&self, server: &str) -> bool {
        let own = self.field("server").and_then(spelling_of);
        own.is_some() && own == spelling_of(server)
    }

    /// Whether a cluster has `insecure-skip-tls-verify`.
    pub fn is_unverified(&self) -> bool {
        let is_off =
            |text: &str| ["false", "no", "off", "n"].contains(&&*text.to_ascii_lowercase());
        !self.field("insecure-skip-tls-verify").is_none_or(is_off)
    }

    /// kubectl takes a relative path as relative to the file that holds it.
    pub fn resolve(&self, path: &str) -> PathBuf {
        self.file.parent().unwrap_or(Path::new("")).join(path)
    }
}

/// A server's address in one spelling.
pub fn spelling_of(server: &str) -> Option<String> {
    Url::parse(server).ok().map(|url| url.as_str().trim_end_matches('/').to_owned())
}

pub struct File {
    pub path: PathBuf,
    pub document: Document,
    /// Of its text, if it exists. Copies would double the memory.
    text_digest: Option<u64>,
    /// Of the document as it was read.
    digest: u64,
}

impl File {
    pub fn read(path: &Path) -> Result<Self> {
        let invalid = |reason| {
            Error::usage(format!("{} is not a valid kubeconfig: {reason}", path.display()))
        };
        let text = text_of(path)?;
        let document = text.as_deref().map_or(Ok(Node::map([]).into()), parse).map_err(invalid)?;
        let text_digest = text.as_ref().map(digest);
        Ok(Self { path: path.to_owned(), text_digest, digest: digest(&document), document })
    }

    pub fn exists(&self) -> bool {
        self.text_digest.is_some()
    }

    /// Whether another program has written it since it was read.
    pub fn is_stale(&self) -> bool {
        !text_of(&self.path).is_ok_and(|text| text.as_ref().map(digest) == self.text_digest)
    }

    /// The text to write, if it can be read again.
    pub fn into_text(self) -> Result<String, String> {
        let text = self.document.to_string();
        drop(self);
        if text.len() > MAX_BYTES {
            let limit = MAX_BYTES >> 20;
            return Err(format!(
                "it would be larger than {limit} MiB; remove old entries, or name another file with --kubeconfig"
            ));
        }
        parse(&text).map_err(|reason| format!("the result is invalid: {reason}"))?;
        Ok(text)
    }

    fn entries(&self, section: Section) -> &[Node] {
        self.document.root.get(section.keys().0).map_or(&[], Node::items)
    }

    pub fn all(&self, section: Section) -> impl Iterator<Item = Entry<'_>> {
        self.entries(section).iter().filter_map(move |entry| {
            Some(Entry {
                name: entry.field("name")?,
                file: &self.path,
                body: entry.given(section.keys().1),
            })
        })
    }

    pub fn position(&self, section: Section, name: &str) -> Option<usize> {
        self.entries(section).iter().position(|entry| entry.field("name") == Some(name))
    }

    pub fn is_changed(&self) -> bool {
        digest(&self.document) != self.digest
    }

    pub fn root_mut(&mut self) -> &mut Node {
        let root = &mut self.document.root;
        if *root == Node::map([]) {
            root.set("apiVersion", "v1");
            root.set("kind", "Config");
        }
        root
    }
}

fn parse(text: &str) -> Result<Document, String> {
    let document = Document::parse(text).map_err(|error| error.to_string())?;
    check_shape(&document.root).map(|()| document)
}

fn digest(value: &impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}

fn text_of(path: &Path) -> Result<Option<String>> {
    match keystone_shared::text::read(path, MAX_BYTES) {
        Err(error) if error.is_not_found() => Ok(None),
        text => text.map(Some).map_err(|error| Error::usage(error.to_string())),
    }
}

/// Refuses what kubectl refuses too, so that an edit never overwrites what it did not understand.
fn check_shape(root: &Node) -> Result<(), String> {
    if root.as_map().is_none() {
        return Err("it is not a map of keys to values".to_owned());
    }
    if root.field("kind").is_some_and(|kind| kind != "Config") {
        return Err("its `kind` is not `Config`".to_owned());
    }
    if root.given("clouds").is_some() {
        return Err("it is a clouds.yaml".to_owned());
    }
    for section in [Section::Cluster, Section::Context, Section::User] {
        let (key, body) = section.keys();
        let Some(list) = root.given(key) else {
            continue;
        };
        let is_map = |node: &Node| node.as_map().is_some();
        let is_entry = |entry: &Node| is_map(entry) && entry.given(body).is_none_or(is_map);
        if list.as_list().is_none() || !list.items().iter().all(is_entry) {
            return Err(format!("`{key}` is not a list of entries with `name` and `{body}`"));
        }
        let mut seen = BTreeSet::new();
        let mut names = list.items().iter().filter_map(|entry| entry.field("name"));
        if let Some(name) = names.find(|name| !seen.insert(*name)) {
            return Err(format!("`{key}` has two entries named {name:?}"));
        }
    }
    Ok(())
}
