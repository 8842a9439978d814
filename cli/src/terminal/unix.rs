//! The controlling terminal, which is still there when stdin or stderr is a pipe.

use std::fs::{File, OpenOptions};
use std::io::{self, Read, Write};
use std::time::Duration;

use rustix::process::{Signal, getpgrp, kill_current_process_group};
use rustix::termios::{
    LocalModes, OptionalActions, SpecialCodeIndex, Termios, tcgetattr, tcgetpgrp, tcsetattr,
};

use super::Obstacle;
use crate::deadline::within;
use crate::interrupt::Undo;

const CTRL_C: u8 = 3;
/// Not `Interrupted`, after which a reader would try again.
const CANCELLED: io::ErrorKind = io::ErrorKind::ConnectionAborted;

pub fn input() -> io::Result<File> {
    OpenOptions::new().read(true).write(true).open("/dev/tty")
}

pub use input as output;

pub fn obstacle() -> Option<Obstacle> {
    let Ok(terminal) = input() else {
        return Some(Obstacle::NoTerminal);
    };
    if tcgetpgrp(&terminal).is_ok_and(|foreground| foreground != getpgrp()) {
        return Some(Obstacle::Background);
    }
    let is_raw = |modes: Termios| !modes.local_modes.contains(LocalModes::ICANON);
    (tcgetattr(&terminal).is_ok_and(is_raw)).then_some(Obstacle::InUse)
}

/// A child has only the streams that it is given, so there is nothing to do.
pub fn withhold_output() {}

/// Gives the terminal its present modes back in the end.
pub fn keep_modes() -> io::Result<Undo> {
    let terminal = input()?;
    let usual = tcgetattr(&terminal)?;
    let restore = move || _ = tcsetattr(&terminal, OptionalActions::Now, &usual);
    Undo::after(|| Ok(((), restore))).map(|((), undo)| undo)
}

/// Reads a line without echo. `show` runs once the echo is off.
///
/// Left to itself, `rpassword` would end only this process on Ctrl-C, and kubectl would start it
/// again for the next prompt. So it only edits the line here.
pub fn read_hidden(show: impl FnOnce(), max_bytes: u64, limit: Duration) -> io::Result<String> {
    let terminal = input()?;
    let keys = Keys(terminal.try_clone()?, limit).take(max_bytes);
    let mut hidden = tcgetattr(&terminal)?;
    hidden.local_modes -= LocalModes::ECHO | LocalModes::ICANON | LocalModes::ISIG;
    hidden.special_codes[SpecialCodeIndex::VMIN] = 1;
    hidden.special_codes[SpecialCodeIndex::VTIME] = 0;

    let modes = keep_modes()?;
    tcsetattr(&terminal, OptionalActions::Now, &hidden)?;
    show();
    let editor = rpassword::ConfigBuilder::new().input_reader(keys).output_discard();
    let answer = rpassword::read_password_with_config(editor.build());
    drop(modes);
    let _ = (&terminal).write_all(b"\n");
    if (answer.as_ref()).is_err_and(|error| error.kind() == CANCELLED) {
        kill_current_process_group(Signal::INT)?;
    }
    answer
}

/// Each key has the whole limit, so that the rest of a password is never typed into the shell.
struct Keys(File, Duration);

impl Read for Keys {
    fn read(&mut self, mut buffer: &mut [u8]) -> io::Result<usize> {
        let mut terminal = self.0.try_clone()?;
        let next_key = move || {
            let mut key = [0];
            terminal.read(&mut key).map(|length| (length, key))
        };
        match within(self.1, next_key)?? {
            // Half a password would count as a failed login.
            (0, _) => Err(io::Error::other("the terminal has gone")),
            (_, [CTRL_C]) => Err(io::Error::new(CANCELLED, "interrupted")),
            (_, key) => buffer.write(&key),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;

    use super::*;

    #[test]
    fn a_prompt_does_not_end_while_someone_types() {
        let (terminal, mut keyboard) = io::pipe().unwrap();
        let mut keys = Keys(OwnedFd::from(terminal).into(), Duration::from_millis(10));
        let mut next = || keys.read(&mut [0]).map_err(|error| error.kind());
        assert_eq!(next(), Err(io::ErrorKind::TimedOut));
        // A whole limit has passed, and yet a key is taken. A busy machine may miss some.
        keyboard.write_all(&[b'x'; 4096]).unwrap();
        assert!((0..4000).any(|_| next() == Ok(1)));
    }
}
