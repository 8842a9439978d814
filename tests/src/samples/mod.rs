//! What each release offered and stored, as `record-release` saw it.
//!
//! A sample holds its inputs and what the release made of them. The recorder and the tests replay
//! it with the same code, and differ only in the binaries.

mod interface;
mod login;
mod server;

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Home, Scratch, bin_dir, repository};

pub use interface::{Interface, accepts, help, knows_variable};
pub use login::{HOME, KEYSTONE_ORIGIN, Login, Step};
pub use server::{Request, Server};

/// Each program's own name, and the incumbent's.
pub const PLUGIN_NAMES: [&str; 2] = ["kubectl-keystone", "client-keystone-auth"];
pub const WEBHOOK_NAMES: [&str; 2] = ["keystone-webhook", "k8s-keystone-auth"];

/// The folder that holds a folder of samples for each release.
pub fn root() -> PathBuf {
    repository().join("tests/releases")
}

/// The paths in a folder, which must not be empty.
pub fn list(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).expect("the samples are there");
    let paths: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    assert!(!paths.is_empty(), "{} is empty", folder.display());
    paths
}

pub fn read<T: DeserializeOwned>(path: &Path) -> T {
    let text = fs::read_to_string(path).expect("the sample is there");
    serde_json::from_str(&text).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// A user's machine with both programs, each under both names.
pub fn machine() -> Home {
    let folder = Scratch::new("bin");
    for names in [PLUGIN_NAMES, WEBHOOK_NAMES] {
        for name in names {
            symlink(bin_dir().join(names[0]), folder.path(name)).expect("the link can be made");
        }
    }
    Home::with_bin_dir(&folder.root().display().to_string())
}

/// What `actual` lacks or has changed. An object may have gained fields.
pub fn differences(place: &str, recorded: &Value, actual: &Value) -> Vec<String> {
    match (recorded, actual) {
        (Value::Object(recorded), Value::Object(actual)) => recorded
            .iter()
            .flat_map(|(key, value)| match actual.get(key) {
                Some(found) => differences(&format!("{place} > {key}"), value, found),
                None => vec![format!("{place} > {key} is gone")],
            })
            .collect(),
        (Value::Array(recorded), Value::Array(actual)) if recorded.len() == actual.len() => {
            let pairs = recorded.iter().zip(actual);
            pairs.flat_map(|(old, new)| differences(place, old, new)).collect()
        }
        _ if recorded == actual => Vec::new(),
        _ => vec![format!("{place} was {recorded}, and is {actual}")],
    }
}

/// JSON as a value, so that it may gain fields, and any other text as it is.
fn json_or_text(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|_| text.into())
}
