//! A real Secret Service, on a session bus of its own.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use crate::{Process, Run, Running, Scratch, tool};

pub struct Keyring {
    files: Scratch,
    daemon: Process,
    _bus: Process,
}

#[derive(Serialize, Deserialize)]
pub struct KeyringItem {
    pub label: String,
    pub attributes: BTreeMap<String, String>,
    pub secret: String,
}

impl Keyring {
    /// With an unlocked default collection.
    pub fn start() -> Self {
        let files = Scratch::new("keyring");
        // With no service folders, the bus starts nothing of this host's.
        let config = format!(
            "<busconfig><type>session</type><listen>unix:path={}</listen><policy context=\"default\">\
             <allow send_destination=\"*\"/><allow receive_sender=\"*\"/><allow own=\"*\"/>\
             </policy></busconfig>",
            files.path("bus")
        );
        let config = format!("--config-file={}", files.write("bus.conf", config));
        let mut bus =
            Process::start(command(&files, tool("dbus-daemon")).args([&config, "--nofork"]));
        bus.wait_until_ready(|| Path::new(&files.path("bus")).exists());

        let password = File::open(files.write("password", "keyring-password"));
        let log = File::create(files.path("daemon.log")).expect("the log can be made");
        let mut daemon = Process::spawn(
            command(&files, tool("gnome-keyring-daemon"))
                .args(["--foreground", "--unlock", "--components=secrets"])
                .stdin(password.expect("the password is there"))
                .stdout(log.try_clone().expect("the log can be shared"))
                .stderr(log),
        );
        daemon.wait_until_ready(|| {
            call(&files, "ReadAlias", "string:default").stdout.contains("/collection/")
        });
        Self { files, daemon, _bus: bus }
    }

    /// The value for `DBUS_SESSION_BUS_ADDRESS`.
    pub fn address(&self) -> String {
        address(&self.files)
    }

    /// The plugin's tokens, as another client finds them.
    pub fn tokens(&self) -> Vec<String> {
        let found = self.search().stdout;
        values_of("secret", &found).map(str::to_owned).collect()
    }

    /// The plugin's item, if it has one. Of several, the output would not tell which is which.
    pub fn item(&self) -> Option<KeyringItem> {
        let found = self.search();
        let text = found.stdout + &found.stderr;
        assert!(values_of("secret", &text).count() <= 1);
        let attributes = text
            .lines()
            .filter_map(|line| line.strip_prefix("attribute.")?.split_once(" = "))
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        Some(KeyringItem {
            label: values_of("label", &text).next()?.to_owned(),
            attributes: attributes.collect(),
            secret: values_of("secret", &text).next()?.to_owned(),
        })
    }

    pub fn store(&self, item: &KeyringItem) {
        let secret = File::open(self.files.write("secret", &item.secret));
        let mut store = command(&self.files, tool("secret-tool"));
        store
            .args(["store", "--label", &item.label])
            .args(item.attributes.iter().flat_map(|(name, value)| [name, value]))
            .stdin(secret.expect("the secret is there"));
        Running::start(&mut store).finish().success();
    }

    fn search(&self) -> Run {
        let mut search = command(&self.files, tool("secret-tool"));
        Run::of(search.args(["search", "--all", "service", "kubectl-keystone"])).success()
    }

    pub fn lock(&self) {
        call(&self.files, "Lock", "array:objpath:/org/freedesktop/secrets/collection/login")
            .success();
    }

    /// From now on it takes calls and answers none.
    pub fn freeze(&self) {
        self.daemon.signal(Signal::STOP);
    }
}

/// The values in lines of the form `name = value`.
fn values_of<'a>(name: &'a str, text: &'a str) -> impl Iterator<Item = &'a str> {
    text.lines().filter_map(move |line| line.strip_prefix(name)?.strip_prefix(" = "))
}

fn address(files: &Scratch) -> String {
    format!("unix:path={}", files.path("bus"))
}

fn command(files: &Scratch, program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command
        .env_clear()
        .env("HOME", files.root())
        .env("XDG_RUNTIME_DIR", files.root())
        .env("DBUS_SESSION_BUS_ADDRESS", address(files));
    command
}

fn call(files: &Scratch, method: &str, argument: &str) -> Run {
    let mut send = command(files, tool("dbus-send"));
    send.args([
        "--session",
        "--print-reply",
        "--dest=org.freedesktop.secrets",
        "/org/freedesktop/secrets",
    ]);
    Run::of(send.arg(format!("org.freedesktop.Secret.Service.{method}")).arg(argument))
}
