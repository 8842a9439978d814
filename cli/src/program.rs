//! Finds and runs other programs.

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::{self, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{env, thread};

use process_wrap::std::{ChildWrapper, CommandWrap};

use crate::environment::Environment;
use crate::interrupt::Undo;
use crate::terminal::device;
use crate::terminal::output::span;

const MAX_OUTPUT_BYTES: usize = 128 << 10;
const POLL: Duration = Duration::from_millis(2);
/// An agent that the program has started may hold its stdout open for hours.
const MAX_WAIT_AFTER_EXIT: Duration = Duration::from_millis(500);

/// The file that would run for a command with no folder.
pub fn find(name: &str, environment: &Environment) -> Option<PathBuf> {
    // Like kubectl, this runs nothing from the working folder.
    let folders = env::split_paths(environment.raw("PATH")?).filter(|folder| folder.is_absolute());
    let path = env::join_paths(folders).ok().filter(|path| !path.is_empty())?;
    which::which_in_global(name, Some(path)).ok()?.next()
}

/// What a program may use besides its stdout.
pub enum Access {
    /// The user's terminal, as stdin and stderr.
    Terminal,
    /// No input, and no way to open the terminal.
    Detached { stderr: Stdio },
}

/// Each follows the program's name in a sentence, and none holds its output.
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("cannot be run: {0}")]
    NotRun(#[from] io::Error),
    #[error("failed ({0})")]
    Failed(ExitStatus),
    #[error("did not end within {}", span(*.0))]
    TimedOut(Duration),
    #[error("printed more than {} KiB", MAX_OUTPUT_BYTES >> 10)]
    TooLong,
}

/// Starts a program that may outlive this one, with no input or output.
pub fn start(mut command: Command) -> io::Result<process::Child> {
    device::withhold_output();
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// The stdout of a program, which is ended if it takes longer than `limit`.
pub fn run(mut command: Command, access: Access, limit: Duration) -> Result<Vec<u8>, Fault> {
    device::withhold_output();
    command.stdout(Stdio::piped());
    #[cfg(unix)]
    let is_detached = matches!(access, Access::Detached { .. });
    let _modes = match access {
        Access::Terminal => {
            command.stdin(device::input()?).stderr(device::output()?);
            Some(device::keep_modes()?)
        }
        Access::Detached { stderr } => {
            command.stdin(Stdio::null()).stderr(stderr);
            None
        }
    };
    let mut command = CommandWrap::from(command);
    #[cfg(unix)]
    if is_detached {
        command.wrap(process_wrap::std::ProcessSession);
    }
    let ((child, stdout), _child_ends) = Undo::after(|| {
        let mut child = command.spawn()?;
        let stdout = child.stdout().take();
        let child = Child(Arc::new(Mutex::new(child)));
        let twin = child.clone();
        Ok(((child, stdout), move || twin.end()))
    })?;
    collect(&child, &chunks_of(stdout)?, limit)
}

#[derive(Clone)]
struct Child(Arc<Mutex<Box<dyn ChildWrapper>>>);

impl Child {
    fn status(&self) -> io::Result<Option<ExitStatus>> {
        (self.0.lock().unwrap_or_else(PoisonError::into_inner)).try_wait()
    }

    /// What a program leaves running after its own exit is meant to stay.
    fn end(&self) {
        if matches!(self.status(), Ok(None)) {
            let _ = (self.0.lock().unwrap_or_else(PoisonError::into_inner)).kill();
        }
    }
}

fn chunks_of(stdout: Option<ChildStdout>) -> io::Result<Receiver<Vec<u8>>> {
    let mut stdout = stdout.ok_or_else(|| io::Error::other("it has no stdout"))?;
    let (sender, chunks) = mpsc::sync_channel(1);
    thread::Builder::new().spawn(move || {
        let mut buffer = [0; 16 << 10];
        while let Ok(length @ 1..) = stdout.read(&mut buffer)
            && sender.send(buffer[..length].to_vec()).is_ok()
        {}
    })?;
    Ok(chunks)
}

fn collect(child: &Child, chunks: &Receiver<Vec<u8>>, limit: Duration) -> Result<Vec<u8>, Fault> {
    let (start, mut output, mut has_exited) = (Instant::now(), Vec::new(), false);
    loop {
        match chunks.recv_timeout(if has_exited { MAX_WAIT_AFTER_EXIT } else { POLL }) {
            Ok(chunk) => output.extend(chunk),
            Err(_) if has_exited => return Ok(output),
            Err(RecvTimeoutError::Disconnected) => thread::sleep(POLL),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if output.len() > MAX_OUTPUT_BYTES {
            return Err(Fault::TooLong);
        }
        match child.status()? {
            Some(status) if !status.success() => return Err(Fault::Failed(status)),
            _ if start.elapsed() >= limit => return Err(Fault::TimedOut(limit)),
            status => has_exited = status.is_some(),
        }
    }
}

#[cfg(all(test, unix))]
mod tests {
    use std::path::{Component, Path};

    use super::*;

    #[test]
    fn a_relative_folder_on_the_path_is_skipped() {
        let find_in = |path: &Path| find("sh", &Environment::default().with([("PATH", path)]));
        assert_eq!(find_in(Path::new("/bin")), Some("/bin/sh".into()));

        let here = env::current_dir().unwrap();
        let to_root: PathBuf = here.iter().map(|_| Component::ParentDir).collect();
        assert!(to_root.join("bin/sh").exists());
        assert_eq!(find_in(&to_root.join("bin")), None);
    }

    fn run_shell(script: &str, limit: Duration) -> Result<Vec<u8>, Fault> {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]);
        let stderr = Stdio::null();
        run(command, Access::Detached { stderr }, limit)
    }

    #[test]
    fn each_way_to_fail_is_told_apart() {
        let (long, short) = (Duration::from_secs(60), Duration::from_millis(50));
        for (script, limit, expected) in [
            ("echo out; exit 3", long, "failed (exit status: 3)"),
            ("yes", long, "printed more than 128 KiB"),
            ("sleep 600", short, "did not end within 0s"),
            ("exec >&-; sleep 600", short, "did not end within 0s"),
        ] {
            assert_eq!(run_shell(script, limit).unwrap_err().to_string(), expected);
        }
    }

    #[test]
    fn an_agent_that_keeps_stdout_open_is_not_waited_for() {
        let output = run_shell("sleep 5 & echo $!", Duration::from_secs(60)).unwrap();
        let agent = String::from_utf8(output).unwrap();
        let ended = Command::new("/bin/sh").args(["-c", &format!("kill {agent}")]).status();
        assert!(ended.unwrap().success(), "it was still running");
    }
}
