//! A user's machine: an empty home folder and a shell's variables, and nothing of this host's.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;

use chrono::{TimeDelta, Utc};
use serde_json::{Value, json};

use crate::{Cluster, Run, Scratch, bin_dir, tool};

#[derive(Debug, Clone)]
pub struct Home {
    /// `HOME`, which is also the working directory.
    pub files: Scratch,
    env: BTreeMap<String, String>,
}

impl Default for Home {
    fn default() -> Self {
        Self::new()
    }
}

impl Home {
    /// With kubectl and our binaries on `PATH`.
    pub fn new() -> Self {
        Self::with_bin_dir(&bin_dir().display().to_string())
    }

    /// With kubectl and this folder on `PATH`.
    pub fn with_bin_dir(folder: &str) -> Self {
        let files = Scratch::new("home");
        let tools = Scratch::new("bin");
        symlink(tool("kubectl"), tools.path("kubectl")).expect("kubectl can be linked");
        let mut home = Self { files, env: BTreeMap::new() };
        home.set("HOME", home.files.root().display().to_string());
        home.set("PATH", format!("{folder}:{}:/usr/bin:/bin", tools.root().display()));
        // Keeps the plugin away from the keyring of whoever runs the tests.
        home.set("XDG_RUNTIME_DIR", Scratch::new("runtime").root().display().to_string());
        home
    }

    pub fn set(&mut self, name: &str, value: impl Into<String>) -> &mut Self {
        self.env.insert(name.to_owned(), value.into());
        self
    }

    /// Sets several variables, as sourcing an openrc does.
    pub fn set_all<'a>(
        &mut self,
        variables: impl IntoIterator<Item = (&'a str, impl Into<String>)>,
    ) -> &mut Self {
        for (name, value) in variables {
            self.set(name, value);
        }
        self
    }

    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.env.remove(name);
        self
    }

    pub fn variables(&self) -> &BTreeMap<String, String> {
        &self.env
    }

    /// A command as this user's shell would start it, found on this user's `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.files.root());
        command
    }

    #[track_caller]
    pub fn plugin(&self, arguments: &[&str]) -> Run {
        Run::of(self.command("kubectl-keystone").args(arguments))
    }

    #[track_caller]
    pub fn kubectl(&self, arguments: &[&str]) -> Run {
        Run::of(self.command("kubectl").args(arguments))
    }

    /// Runs a line as this user's shell would.
    #[track_caller]
    pub fn shell(&self, line: &str) -> Run {
        Run::of(self.command("sh").args(["-c", line]))
    }

    /// Puts a shell script into the home folder, and gives its path.
    pub fn script(&self, name: &str, body: &str) -> String {
        // A file that this process has had open for writing may be inherited by another thread's
        // child, and cannot be run until that child has started.
        let source = self.files.write(&format!("{name}.source"), format!("#!/bin/sh\n{body}\n"));
        let path = self.files.path(name);
        Run::of(Command::new("install").args(["-m755", &source, &path])).success();
        path
    }

    /// Puts a program of the test stack on `PATH`.
    pub fn install(&mut self, program: &str) -> &mut Self {
        let tools = Scratch::new("bin");
        symlink(tool(program), tools.path(program)).expect("the program can be linked");
        self.set("PATH", format!("{}:{}", tools.root().display(), self.env["PATH"]))
    }

    /// Makes each cached token due for renewal in this many seconds. It ends five minutes later.
    pub fn set_renewal_in(&self, seconds: i64) {
        let renewal = Utc::now() + TimeDelta::seconds(seconds);
        for path in [self.cache_files(".json"), self.cache_files(".keyring")].concat() {
            let bytes = fs::read(&path).expect("the entry is there");
            let mut entry: Value = serde_json::from_slice(&bytes).expect("the entry is JSON");
            entry["facts"]["local"]["received_at"] = json!(Utc::now() - TimeDelta::minutes(50));
            entry["facts"]["local"]["renew_at"] = json!(renewal);
            entry["facts"]["local"]["ends_at"] = json!(renewal + TimeDelta::minutes(5));
            fs::write(path, entry.to_string()).expect("the entry can be written");
        }
    }

    pub fn expire_tokens(&self) {
        self.set_renewal_in(-301);
    }

    pub fn cache_files(&self, extension: &str) -> Vec<PathBuf> {
        let files = fs::read_dir(self.files.path(".cache/kubectl-keystone"));
        let paths = files.into_iter().flatten().flatten().map(|file| file.path());
        paths.filter(|path| path.to_string_lossy().ends_with(extension)).collect()
    }

    /// The `userInfo` that the cluster gives the user of the current context.
    #[track_caller]
    pub fn whoami(&self) -> Value {
        let review = self.kubectl(&["auth", "whoami", "--output=json"]).success();
        review.json()["status"]["userInfo"].take()
    }

    /// Writes `~/.kube/config` with an exec stanza of this version, `v1` or `v1beta1`.
    pub fn use_cluster(&self, cluster: &Cluster, exec_version: &str, plugin_arguments: &[&str]) {
        let user = json!({ "exec": {
            "apiVersion": format!("client.authentication.k8s.io/{exec_version}"),
            "command": "kubectl-keystone",
            "args": plugin_arguments,
            "interactiveMode": "IfAvailable",
        } });
        self.files.write(".kube/config", cluster.kubeconfig(user).to_string());
    }
}
