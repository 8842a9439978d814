//! The console, which is still there when stdin or stderr is a pipe.

use std::fs::{File, OpenOptions};
use std::io;
use std::time::Duration;

use super::Obstacle;
use crate::interrupt::Undo;

pub fn input() -> io::Result<File> {
    OpenOptions::new().read(true).write(true).open("CONIN$")
}

pub fn output() -> io::Result<File> {
    OpenOptions::new().read(true).write(true).open("CONOUT$")
}

/// A program that reads the console's keys is not noticed.
pub fn obstacle() -> Option<Obstacle> {
    input().is_err().then_some(Obstacle::NoTerminal)
}

/// Its shells set the console's modes for each command, so there is nothing to give back.
pub fn keep_modes() -> io::Result<Undo> {
    Undo::after(|| Ok(((), || ()))).map(|((), undo)| undo)
}

/// With no deadline: `rpassword` switches the echo back on only when it returns.
pub fn read_hidden(show: impl FnOnce(), _: u64, _: Duration) -> io::Result<String> {
    show();
    rpassword::read_password()
}
