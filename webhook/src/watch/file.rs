//! Follows a file by polling, which also sees the symlink swap of a mounted ConfigMap.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::time::{Duration, SystemTime};

use anyhow::Context;
use keystone_shared::text::{self, ReadError};

use super::watched::{LoadError, Watched};
use crate::document::{Document, STACK_BYTES};

const POLL_PERIOD: Duration = Duration::from_millis(500);

/// Loads the file, and then follows it on a thread of its own.
pub fn watch<T: Document>(watched: Arc<Watched<T>>, path: PathBuf) -> anyhow::Result<()> {
    let (opened, outcome) = mpsc::channel();
    // This thread reads the first version too. glibc gives each thread its own heap, so the memory
    // of a version that another thread had read would lie unused ever after.
    let follow = move || {
        let mut file = match WatchedFile::open(path, &watched) {
            Ok(file) => file,
            Err(error) => return drop(opened.send(Err(error))),
        };
        _ = opened.send(Ok(()));
        // A pipe, as in `<(render-policy)`, can be read only once.
        if !file.path.is_file() {
            return;
        }
        loop {
            std::thread::sleep(POLL_PERIOD);
            file.poll(&watched);
        }
    };
    let thread = std::thread::Builder::new()
        .name(format!("watch {}", T::NAME))
        .stack_size(STACK_BYTES);
    thread.spawn(follow).context("cannot start a thread")?;
    Ok(outcome.recv()??)
}

/// What changes when a file is written or replaced.
#[derive(Clone, PartialEq)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
    /// Tools such as `cp -p` keep the time of modification, but cannot keep these.
    #[cfg(unix)]
    inode_and_change_time: (u64, i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;

        let file = fs::metadata(path).ok()?;
        Some(Self {
            length: file.len(),
            modified: file.modified().ok(),
            #[cfg(unix)]
            inode_and_change_time: (file.ino(), file.ctime(), file.ctime_nsec()),
        })
    }
}

struct WatchedFile {
    path: PathBuf,
    at_last_poll: Option<Stamp>,
    /// Of the version that was last loaded or rejected. `None` after a failed read.
    handled: Option<Stamp>,
    last_read_error: Option<String>,
}

impl WatchedFile {
    fn open<T: Document>(path: PathBuf, watched: &Watched<T>) -> Result<Self, LoadError> {
        let stamp = Stamp::of(&path);
        let text = text::read(&path, T::MAX_BYTES)?;
        watched.load(&path.display().to_string(), &text)?;
        Ok(Self {
            path,
            at_last_poll: stamp.clone(),
            handled: stamp,
            last_read_error: None,
        })
    }

    fn poll<T: Document>(&mut self, watched: &Watched<T>) {
        let stamp = Stamp::of(&self.path);
        // Half of a YAML file is often valid YAML, so a file is read only once it stops changing.
        let at_rest = stamp == std::mem::replace(&mut self.at_last_poll, stamp.clone());
        if !at_rest || (stamp.is_some() && stamp == self.handled) {
            return;
        }
        let read = text::read(&self.path, T::MAX_BYTES);
        if Stamp::of(&self.path) != stamp {
            return;
        }
        let outcome = match read {
            // This can clear up with no change to the file, so it is retried, and logged once.
            Err(error @ ReadError::Io { .. }) => {
                self.handled = None;
                let problem = error.to_string();
                if self.last_read_error.as_ref() != Some(&problem) {
                    watched.reject(&error.into());
                    self.last_read_error = Some(problem);
                }
                return;
            }
            Err(error) => Err(error.into()),
            Ok(text) => watched.load(&self.path.display().to_string(), &text),
        };
        (self.handled, self.last_read_error) = (stamp, None);
        if let Err(error) = outcome {
            watched.reject(&error);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::document::Findings;
    use crate::readiness::Readiness;

    /// A JSON list of objects.
    #[derive(Default)]
    struct Objects(Vec<serde_json::Map<String, serde_json::Value>>);

    impl Document for Objects {
        const NAME: &'static str = "objects";
        const CONFIG_MAP_KEY: &'static str = "objects";
        const MAX_BYTES: usize = 1024;

        fn parse(text: &str, findings: &mut Findings) -> Self {
            let parsed = serde_json::from_str(text).map_err(|error| findings.error(None, error));
            Self(parsed.unwrap_or_default())
        }

        fn rules(&self) -> usize {
            self.0.len()
        }
    }

    #[test]
    fn a_file_is_read_once_it_is_at_rest_and_only_a_good_one_counts() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("policy.json");

        let readiness = Readiness::default();
        let watched = Watched::<Objects>::new(&readiness);
        fs::write(&path, "[{}]").unwrap();
        let mut file = WatchedFile::open(path.clone(), &watched).unwrap();
        let mut rules_after_poll = || {
            file.poll(&watched);
            watched.current().unwrap().rules()
        };

        fs::write(&path, "[]").unwrap();
        assert_eq!(rules_after_poll(), 1);
        fs::write(&path, "[{}, {}]").unwrap();
        assert_eq!([rules_after_poll(), rules_after_poll()], [1, 2]);
        fs::write(&path, "[{}, 7, {}]").unwrap();
        assert_eq!([rules_after_poll(), rules_after_poll()], [2, 2]);
        fs::remove_file(&path).unwrap();
        assert_eq!([rules_after_poll(), rules_after_poll()], [2, 2]);
        fs::write(&path, "[{}, {}, {}]").unwrap();
        assert_eq!([rules_after_poll(), rules_after_poll()], [2, 3]);
    }
}
