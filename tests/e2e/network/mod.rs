//! Proxies, certificates, and the habits of web servers and identity providers.

mod fronts;
mod set_ups;
mod stanzas;

use std::net::TcpStream;
use std::process::Command;
use std::sync::LazyLock;

use keystone_stack::{Keystone, Process, Run, Scratch, free_port, repository, tool};

/// The files of `certificates.py`.
pub fn certificates() -> &'static Scratch {
    static FILES: LazyLock<Scratch> = LazyLock::new(|| {
        let (files, script) =
            (Scratch::new("certificates"), repository().join("tests/stack/certificates.py"));
        Run::of(Command::new(tool("python")).arg(script).arg(files.root())).success();
        files
    });
    &FILES
}

/// `middlebox.py`.
struct Middlebox {
    process: Process,
    port: u16,
}

impl Middlebox {
    fn proxy(flags: &str) -> Self {
        let port = free_port();
        let mut process = Process::start(
            Command::new(tool("python"))
                .arg(repository().join("tests/stack/middlebox.py"))
                .arg(port.to_string())
                .args(flags.split_whitespace())
                .current_dir(certificates().root()),
        );
        process.wait_until_ready(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        Self { process, port }
    }

    /// Before the shared Keystone.
    fn front(flags: &str) -> Self {
        let origin = Keystone::shared().origin();
        Self::proxy(&format!("--to={} {flags}", origin.rsplit(':').next().unwrap()))
    }

    fn proxied(&self) -> usize {
        self.process.log().matches("proxied").count()
    }
}
