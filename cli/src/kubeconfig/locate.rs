//! Where kubectl finds its kubeconfig, and the programs that it names.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

/// The files that kubectl would read, in order: the one of `--kubeconfig`, else the list in
/// `KUBECONFIG`, else `.kube/config` in the home folder.
pub fn locate(flag: Option<&Path>, variable: Option<&OsStr>, home: Option<&Path>) -> Vec<PathBuf> {
    if let Some(path) = flag {
        return vec![path.to_owned()];
    }
    let Some(list) = variable.filter(|list| !list.is_empty()) else {
        return home
            .map(|home| home.join(".kube").join("config"))
            .into_iter()
            .collect();
    };
    let mut paths = Vec::new();
    for path in std::env::split_paths(list) {
        if !path.as_os_str().is_empty() && !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

/// The file that would run for a bare command name, given the value of `PATH`.
pub fn find_on_path(name: &str, path: Option<&OsStr>) -> Option<PathBuf> {
    let suffix = std::env::consts::EXE_SUFFIX;
    let name = format!("{}{suffix}", name.strip_suffix(suffix).unwrap_or(name));
    // Like kubectl, this runs nothing from the working folder.
    let folders = std::env::split_paths(path?).filter(|folder| folder.is_absolute());
    folders
        .map(|folder| folder.join(&name))
        .find(|file| is_program(file))
}

fn is_program(file: &Path) -> bool {
    let Ok(metadata) = file.metadata() else {
        return false;
    };
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::mode(&metadata) & 0o111 == 0 {
        return false;
    }
    metadata.is_file()
}
