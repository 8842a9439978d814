//! Where the programs are: other people's, installed on first use, and ours, built on first use.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};

/// The root of the checkout.
pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate is inside the workspace")
}

/// The folder of the stack's Python files.
pub(crate) fn python_sources() -> PathBuf {
    repository().join("tests/stack")
}

/// The path of a program that `stack/install.py` lists, such as `kubectl` or `openstack`.
pub fn tool(name: &str) -> PathBuf {
    static FOUND: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let mut found = FOUND.lock().unwrap_or_else(PoisonError::into_inner);
    let install = || {
        let output = Command::new("python3")
            .arg(python_sources().join("install.py"))
            .arg(name)
            .stderr(Stdio::inherit())
            .output()
            .expect("python3 must be on PATH");
        assert!(output.status.success(), "cannot install {name}");
        PathBuf::from(String::from_utf8_lossy(&output.stdout).trim_end())
    };
    found.entry(name.to_owned()).or_insert_with(install).clone()
}

/// The folder with our two binaries: `KEYSTONE_STACK_BIN_DIR`, or else a fresh debug build.
pub fn bin_dir() -> &'static Path {
    static FOLDER: LazyLock<PathBuf> =
        LazyLock::new(|| match env::var_os("KEYSTONE_STACK_BIN_DIR") {
            Some(folder) => {
                std::fs::canonicalize(folder).expect("KEYSTONE_STACK_BIN_DIR must be a folder")
            }
            None => {
                build(&["--workspace", "--bin", "kubectl-keystone", "--bin", "keystone-webhook"])
            }
        });
    &FOLDER
}

pub fn plugin_binary() -> PathBuf {
    bin_dir().join("kubectl-keystone")
}

pub fn webhook_binary() -> PathBuf {
    bin_dir().join("keystone-webhook")
}

/// The folder of the binaries that benchmarks measure: `KEYSTONE_STACK_BIN_DIR`, or else a fresh
/// release build.
pub fn release_bin_dir() -> PathBuf {
    match env::var_os("KEYSTONE_STACK_BIN_DIR") {
        Some(_) => bin_dir().to_owned(),
        None => {
            build(&["--release", "--package", "kubectl-keystone", "--package", "keystone-webhook"])
        }
    }
}

/// A command without the variables that cargo sets for a test. Build scripts watch them, so
/// a nested cargo would rebuild what is fresh.
pub fn outside_cargo(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_")
            || text.starts_with("CARGO_MANIFEST_")
            || text == "OUT_DIR"
        {
            command.env_remove(name);
        }
    }
    command
}

fn build(arguments: &[&str]) -> PathBuf {
    let output = outside_cargo(env!("CARGO"))
        .args(["build", "--message-format=json-render-diagnostics"])
        .args(arguments)
        .current_dir(repository())
        .stderr(Stdio::inherit())
        .output()
        .expect("cargo must run");
    assert!(output.status.success(), "the build failed");
    let executable = |line| {
        let message: serde_json::Value = serde_json::from_str(line).ok()?;
        Some(Path::new(message["executable"].as_str()?).parent()?.to_owned())
    };
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .find_map(executable)
        .expect("cargo names the binaries")
}
