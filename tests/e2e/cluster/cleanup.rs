//! The demo, and that the stack leaves nothing behind.

use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use keystone_stack::{Demo, Run, Running, bin_dir, wait_until};
use rustix::process::Signal;

fn demo() -> Command {
    // Or the downloads would count against the deadline.
    Demo::prepare();
    let mut command = Command::new("env");
    // Tests that run in the background of a script inherit an ignored SIGINT.
    command.args(["--default-signal", env!("CARGO_BIN_EXE_demo")]);
    command.env("KEYSTONE_STACK_BIN_DIR", bin_dir());
    command
}

/// `.ci/release` runs it without `--keep`.
#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_the_demo_shows_an_allowed_and_a_forbidden_request_can_be_played_with_and_ends_on_ctrl_c() {
    let mut demo = Running::start(demo().arg("--keep"));
    wait_until("the demo waits", || demo.stdout().contains("Ctrl-C"));
    let printed = demo.stdout();
    for part in ["$ kubectl keystone kubeconfig --cluster lab", "alice", "greeting", "Forbidden"] {
        assert!(printed.contains(part), "no {part:?} in:\n{printed}");
    }
    let exports: Vec<_> = printed.lines().filter(|line| line.starts_with("export ")).collect();
    let shell = |line: &str| {
        let script = format!("{}\n{line}", exports.join("\n"));
        Run::of(Command::new("sh").env_clear().env("PATH", "/usr/bin:/bin").args(["-c", &script]))
            .success()
            .stdout
    };
    assert!(shell("kubectl auth whoami").contains("alice"));
    let kubeconfig = shell("printf %s \"$KUBECONFIG\"");
    let urls = shell(
        "grep -o 'http.*' $OS_CLIENT_CONFIG_FILE; kubectl config view -o 'jsonpath={.clusters[0].cluster.server}'",
    );

    demo.process.signal(Signal::INT);
    demo.process.wait_for_exit();
    for url in urls.lines() {
        let address = url.split('/').nth(2).unwrap();
        wait_until("the server has stopped", || TcpStream::connect(address).is_err());
    }
    wait_until("the scratch folder is gone", || !Path::new(&kubeconfig).exists());
}
