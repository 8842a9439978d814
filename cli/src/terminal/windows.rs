//! The console, which is still there when stdin or stderr is a pipe.

use std::fs::{File, OpenOptions};
use std::os::windows::io::AsRawHandle;
use std::sync::Once;
use std::time::Duration;
use std::{io, mem};

use filedescriptor::{FileDescriptor, StdioDescriptor};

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

/// A child inherits our stdout and stderr whichever it is given, and kubectl would wait for a
/// browser or an agent to close them. So each is replaced by a copy that is not inherited.
pub fn withhold_output() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| {
        let (stdout, stderr) = (io::stdout().lock(), io::stderr().lock());
        let is_one_handle = stdout.as_raw_handle() == stderr.as_raw_handle();
        // Each gives the original, which is closed when it is dropped.
        let _first = FileDescriptor::redirect_stdio(&stdout, StdioDescriptor::Stdout);
        let second = FileDescriptor::redirect_stdio(&stderr, StdioDescriptor::Stderr);
        if is_one_handle {
            mem::forget(second);
        }
    });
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
