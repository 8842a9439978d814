//! A deadline for a blocking call that cannot be cancelled.

use std::sync::mpsc;
use std::time::Duration;
use std::{io, thread};

/// The result of `call`, or [`io::ErrorKind::TimedOut`]. A late call is left behind on its thread.
pub fn within<T: Send + 'static>(
    limit: Duration,
    call: impl FnOnce() -> T + Send + 'static,
) -> io::Result<T> {
    let (sender, receiver) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(call()).is_ok())?;
    receiver.recv_timeout(limit).map_err(|_| {
        let message = format!("it did not answer within {limit:?}");
        io::Error::new(io::ErrorKind::TimedOut, message)
    })
}
