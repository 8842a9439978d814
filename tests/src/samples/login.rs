//! A user's machine after a login, and what commands then did without Keystone.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{LazyLock, mpsc};

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use regex::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{json_or_text, machine};
use crate::{Answer, Fake, Home, Keyring, KeyringItem, Run};

/// An entry's name holds its auth URL, so all samples have this one. `HTTP_PROXY` leads there.
pub const KEYSTONE_ORIGIN: &str = "http://keystone.test";
/// Stands for the home folder.
pub const HOME: &str = "/home/sample";

#[derive(Serialize, Deserialize)]
pub struct Login {
    /// A replay moves every time forward, as if it were this moment again.
    pub recorded_at: DateTime<Utc>,
    pub variables: BTreeMap<String, String>,
    /// By their path in the home folder.
    pub files: BTreeMap<String, String>,
    pub keyring: Option<KeyringItem>,
    pub steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
pub struct Step {
    /// For a shell.
    pub line: String,
    /// Exit status, stdout, and the requests that it made.
    pub outcome: Value,
}

impl Login {
    /// Takes what is on a machine, with no steps yet.
    pub fn of(home: &Home, variables: &[(String, String)], keyring: Option<KeyringItem>) -> Self {
        let root = home.files.root().display().to_string();
        // Locks and the table of callers are about running processes.
        let find = "find . -type f ! -name '*.lock' ! -name '*.callers' -printf '%P\\n'";
        let found = Run::of(home.command("sh").args(["-c", find])).success();
        let file = |name: &str| (name.to_owned(), home.files.read(name).replace(&root, HOME));
        Self {
            recorded_at: Utc::now(),
            variables: variables.iter().cloned().collect(),
            files: found.stdout.lines().map(file).collect(),
            keyring,
            steps: Vec::new(),
        }
    }

    /// The machine again, without its keyring, and with every time later by `shift`.
    pub fn restore(&self, shift: TimeDelta) -> Home {
        let mut home = machine();
        let root = home.files.root().display().to_string();
        for (name, value) in &self.variables {
            home.set(name, value);
        }
        for (name, content) in &self.files {
            let path = home.files.write(name, shifted(&content.replace(HOME, &root), shift));
            let path = Path::new(&path);
            for (path, mode) in [(path, 0o600), (path.parent().unwrap_or(path), 0o700)] {
                fs::set_permissions(path, Permissions::from_mode(mode)).expect("it is ours");
            }
        }
        home
    }

    /// The outcome of each line in turn, on the restored machine.
    pub fn replay<'a>(&self, lines: impl IntoIterator<Item = &'a str>) -> Vec<Value> {
        let keyring = self.keyring.as_ref().map(|item| {
            let keyring = Keyring::start();
            keyring.store(item);
            keyring
        });
        let shift = TimeDelta::seconds((Utc::now() - self.recorded_at).num_seconds());
        let mut home = self.restore(shift);
        if let Some(keyring) = &keyring {
            home.set("DBUS_SESSION_BUS_ADDRESS", keyring.address());
        }
        let (proxy, requests) = noting_proxy();
        // A recorded token is dead by now, so no Keystone could confine it.
        home.set("HTTP_PROXY", proxy.origin()).set("KUBECTL_KEYSTONE_UNCONFINED", "1");
        let root = home.files.root().display().to_string();
        let run = |line: &str| {
            // With `exit`, the shell stays, so each line has a parent process of its own.
            let line = format!("{}; exit", line.replace(HOME, &root));
            let run = Run::of(home.command("sh").args(["-c", &line]));
            eprint!("{}", run.stderr);
            let mut outcome = json!({
                "status": run.code,
                "stdout": json_or_text(&shifted(&run.stdout.replace(&root, HOME), -shift)),
                "requests": requests.try_iter().collect::<Vec<_>>(),
            });
            if let Some(keyring) = &keyring {
                outcome["keyring_items"] = BTreeSet::from_iter(keyring.tokens()).len().into();
            }
            outcome
        };
        lines.into_iter().map(run).collect()
    }
}

/// Grants a revocation and nothing else, and notes each request with the token that it is about.
fn noting_proxy() -> (Fake, mpsc::Receiver<String>) {
    let (note, notes) = mpsc::channel();
    let proxy = Fake::start(move |request| {
        let url = request.target.split('?').next().unwrap_or_default();
        let token = request.headers.get("x-subject-token").map_or("", String::as_str);
        let line = format!("{} {url} {token}", request.method);
        note.send(line.trim_end().to_owned()).expect("the replay goes on");
        Answer::text(if request.method == "DELETE" { 204 } else { 503 }, "")
    });
    (proxy, notes)
}

fn shifted(text: &str, shift: TimeDelta) -> String {
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("[0-9]{4}-[0-9-]{5}T[0-9:]{8}").expect("the pattern is valid"));
    let later = |found: &Captures| {
        let time: NaiveDateTime = found[0].parse().expect("it is a time");
        (time + shift).format("%FT%T").to_string()
    };
    TIME.replace_all(text, later).into_owned()
}
