//! Child processes that cannot outlive this one.

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::Scratch;
use crate::tools::python_sources;

/// The longest that anything is waited for. Generous, since tests share few cores.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// Polls until `condition` holds, and panics at the deadline.
#[track_caller]
pub fn wait_until(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(DEADLINE, condition), "gave up waiting until {what}");
}

pub(crate) fn poll(deadline: Duration, mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > deadline {
            return false;
        }
        thread::sleep(
            (start.elapsed() / 8).clamp(Duration::from_millis(2), Duration::from_millis(250)),
        );
    }
    true
}

/// `stack/reaper.py`: destructors run neither for statics nor on Ctrl-C, but its pipe always closes.
struct Reaper {
    scratch: PathBuf,
    child: Mutex<Child>,
}

static REAPER: LazyLock<Reaper> = LazyLock::new(|| {
    let scratch = tempfile::Builder::new()
        .prefix("ks-")
        .tempdir()
        .expect("a temporary folder can be made")
        .keep();
    let child = Command::new("python3")
        .arg(python_sources().join("reaper.py"))
        .arg(&scratch)
        .stdin(Stdio::piped())
        // In a group of its own, Ctrl-C does not reach it.
        .process_group(0)
        .spawn()
        .expect("python3 must be on PATH");
    Reaper { scratch, child: Mutex::new(child) }
});

fn tell_reaper(change: char, group: u32) {
    let mut reaper = REAPER.child.lock().unwrap_or_else(PoisonError::into_inner);
    let pipe = reaper.stdin.as_mut().expect("the reaper's stdin is a pipe");
    pipe.write_all(format!("{change}{group}\n").as_bytes()).expect("the reaper is running");
}

pub(crate) fn scratch_root() -> &'static Path {
    &REAPER.scratch
}

/// A child in its own process group. Dropping it kills the group.
pub struct Process {
    name: String,
    child: Child,
    log: Option<PathBuf>,
}

impl Process {
    /// Starts a server, with no input and both outputs in its log.
    pub fn start(command: &mut Command) -> Self {
        let log = Scratch::new("log").root().join("output");
        let file = File::create(&log).expect("the log can be made");
        let copy = file.try_clone().expect("the log can be shared");
        let mut process = Self::spawn(command.stdin(Stdio::null()).stdout(file).stderr(copy));
        process.log = Some(log);
        process
    }

    /// Starts a command with the input and outputs that it has been given.
    pub fn spawn(command: &mut Command) -> Self {
        let name = command.get_program().display().to_string();
        let child = command
            .process_group(0)
            .spawn()
            .unwrap_or_else(|error| panic!("cannot start {name}: {error}"));
        tell_reaper('+', child.id());
        Self { name, child, log: None }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("the process is there");
    }

    /// All that a server has printed.
    pub fn log(&self) -> String {
        let bytes = self.log.as_ref().and_then(|path| fs::read(path).ok());
        String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().expect("the child can be waited for")
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> ExitStatus {
        self.wait_for_exit_within(DEADLINE)
    }

    #[track_caller]
    pub fn wait_for_exit_within(&mut self, deadline: Duration) -> ExitStatus {
        poll(deadline, || self.exit_status().is_some());
        let Some(status) = self.exit_status() else {
            panic!("{} did not exit within {deadline:?}\n{}", self.name, self.log_tail());
        };
        status
    }

    /// Waits until `ready` holds, and panics with the log if the process exits first.
    #[track_caller]
    pub fn wait_until_ready(&mut self, mut ready: impl FnMut() -> bool) {
        let in_time = poll(DEADLINE, || self.exit_status().is_some() || ready());
        let exit = self.exit_status();
        assert!(
            in_time && exit.is_none(),
            "{} is not ready (exit: {exit:?})\n{}",
            self.name,
            self.log_tail()
        );
    }

    fn log_tail(&self) -> String {
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(30)..].join("\n")
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Either fails only if the process has ended already.
        let _ = kill_process_group(Pid::from_child(&self.child), Signal::KILL);
        let _ = self.child.wait();
        tell_reaper('-', self.id());
    }
}
