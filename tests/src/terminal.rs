//! A person at a terminal: a shell line on a pseudo-terminal of its own.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::ffi::OsStrExt;

use rustix::fs::{Mode, OFlags, fcntl_setfl, open};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{LocalModes, tcgetattr};

use crate::process::poll;
use crate::{DEADLINE, Home, Process};

/// Dropping it hangs up, which ends what runs there.
pub struct Terminal {
    keyboard: File,
    process: Process,
    screen: Vec<u8>,
    /// How much of the screen earlier prompts took up.
    seen: usize,
}

impl Terminal {
    pub fn run(home: &Home, shell_line: &str) -> Self {
        let open_pair = || -> std::io::Result<(File, File)> {
            let keyboard = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
            grantpt(&keyboard)?;
            unlockpt(&keyboard)?;
            fcntl_setfl(&keyboard, OFlags::NONBLOCK)?;
            let name = ptsname(&keyboard, Vec::new())?;
            let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
            let device = open(OsStr::from_bytes(name.as_bytes()), flags, Mode::empty())?;
            Ok((keyboard.into(), device.into()))
        };
        let (keyboard, device) = open_pair().expect("a pseudo-terminal can be opened");
        let copy = || device.try_clone().expect("the terminal can be shared");
        let mut command = home.command("setsid");
        // Tests that run in the background of a script inherit an ignored SIGINT, and SIGHUP too.
        command.args(["--ctty", "--wait", "env", "--default-signal"]);
        command.args(["sh", "-c", shell_line]);
        let process = Process::spawn(command.stdin(copy()).stdout(copy()).stderr(copy()));
        Self { keyboard, process, screen: Vec::new(), seen: 0 }
    }

    /// All that has been shown so far.
    pub fn screen(&mut self) -> String {
        // This ends in an error whenever there is no more for now.
        let _ = self.keyboard.read_to_end(&mut self.screen);
        String::from_utf8_lossy(&self.screen).into_owned()
    }

    /// Waits until `text` is shown, after all that was waited for before.
    #[track_caller]
    pub fn expect(&mut self, text: &str) -> &mut Self {
        let shows = |terminal: &mut Self| terminal.screen()[terminal.seen..].find(text);
        poll(DEADLINE, || self.process.exit_status().is_some() || shows(self).is_some());
        let Some(start) = shows(self) else { panic!("no {text:?} on: {}", self.screen()) };
        self.seen += start + text.len();
        self
    }

    pub fn type_line(&mut self, line: &str) -> &mut Self {
        self.type_keys(&format!("{line}\n"))
    }

    pub fn type_keys(&mut self, keys: &str) -> &mut Self {
        self.keyboard.write_all(keys.as_bytes()).expect("the terminal takes input");
        self
    }

    /// Asserts that the echo is off, and types.
    #[track_caller]
    pub fn type_secret(&mut self, secret: &str) -> &mut Self {
        assert!(!self.echoes(), "the echo is on at: {}", self.screen());
        self.type_line(secret)
    }

    pub fn echoes(&self) -> bool {
        let modes = tcgetattr(&self.keyboard).expect("it is a terminal").local_modes;
        modes.contains(LocalModes::ECHO)
    }

    /// Asserts the shell line's exit status, and gives the screen.
    #[track_caller]
    pub fn finish(&mut self, code: i32) -> String {
        poll(DEADLINE, || {
            self.screen();
            self.process.exit_status().is_some()
        });
        let (status, screen) = (self.process.exit_status(), self.screen());
        assert_eq!(status.and_then(|status| status.code()), Some(code), "{screen}");
        screen
    }
}
