//! One login at a time for an account, so that parallel callers share one prompt and one token.

use std::fs::{File, TryLockError};
use std::io::Write;
use std::thread;
use std::time::{Duration, Instant};

use super::folder::Folder;
use crate::error::{Error, Result};
use crate::terminal::output;

const POLL: Duration = Duration::from_millis(10);
const QUIET_WAIT: Duration = Duration::from_secs(2);
/// The file that names the holder. Windows lets nobody else read a locked one.
const HOLDER: &str = if cfg!(windows) { "holder" } else { "lock" };

/// The right to change an account's files. The system frees it when its process ends.
pub struct Lock {
    _file: Option<File>,
}

impl Lock {
    /// In the first of `folders` that can be written. With none, the login goes on without.
    pub(super) fn acquire<'a>(
        mut folders: impl Iterator<Item = &'a Folder>,
        account: &str,
        patience: Duration,
        parent_process: u32,
    ) -> Result<Self> {
        let (name, of_holder) = (format!("{account}.lock"), format!("{account}.{HOLDER}"));
        let opened = folders.find_map(|folder| Some((folder, folder.open_to_update(&name).ok()?)));
        let Some((folder, mut file)) = opened else {
            return Ok(Self { _file: None });
        };
        let (start, mut is_announced) = (Instant::now(), false);
        while let Err(TryLockError::WouldBlock) = file.try_lock() {
            if start.elapsed() >= patience {
                let holder = Holder::of(folder, &of_holder).describe();
                let message = format!("gave up after {patience:?} of waiting for {holder}");
                return Err(Error::failed(message)
                    .with_hint("it may be at a prompt in another terminal: answer it, or end it"));
            }
            if !is_announced && start.elapsed() >= QUIET_WAIT {
                is_announced = true;
                let holder = Holder::of(folder, &of_holder);
                // A sibling shares our terminal, and the note would land in its prompt.
                if holder.parent != Some(parent_process) {
                    output::note(format_args!("waiting for {}", holder.describe()));
                }
            }
            thread::sleep(POLL);
        }
        let holder = format!("{:10} {:10}\n", std::process::id(), parent_process);
        let _ = file.write_all(holder.as_bytes());
        if of_holder != name {
            let _ = folder.replace(&of_holder, holder.as_bytes());
        }
        Ok(Self { _file: Some(file) })
    }
}

struct Holder {
    process: Option<u32>,
    parent: Option<u32>,
}

impl Holder {
    fn of(folder: &Folder, name: &str) -> Self {
        let text = String::from_utf8(folder.read(name).unwrap_or_default()).unwrap_or_default();
        let mut ids = text.split_whitespace().map_while(|id| id.parse().ok());
        Self { process: ids.next(), parent: ids.next() }
    }

    fn describe(&self) -> String {
        let process = self.process.map(|id| format!(" (process {id})")).unwrap_or_default();
        format!("another login of the same user{process}")
    }
}
