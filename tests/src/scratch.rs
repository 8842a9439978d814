//! Folders and names that no other test uses.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::process::scratch_root;

/// `stem` and a number that this process gives out once.
pub fn unique(stem: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(1);
    format!("{stem}{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// An empty folder, removed when this process ends.
#[derive(Debug, Clone)]
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn new(purpose: &str) -> Self {
        let folder = scratch_root().join(unique(purpose));
        fs::create_dir(&folder).expect("the scratch folder is writable");
        Self(folder)
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// The path of a file in the folder, as text for flags and variables.
    pub fn path(&self, name: &str) -> String {
        self.0.join(name).display().to_string()
    }

    /// Writes a file, with the folders above it, and gives its path.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.0.join(name);
        fs::create_dir_all(path.parent().expect("a file has a folder"))
            .expect("the folder can be made");
        fs::write(&path, content).expect("the file can be written");
        self.path(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name))
            .unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }
}
