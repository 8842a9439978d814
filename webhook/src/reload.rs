//! The one way to follow files: a thread looks at them twice a second. Unlike a file watch, that
//! sees a mounted Secret's symlink swap, an edit in place and a network file system alike.

use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Context;
use tokio::sync::watch;

use crate::document::STACK_BYTES;

const PERIOD: Duration = Duration::from_millis(500);
const MAX_WAIT: Duration = Duration::from_secs(2);

/// Tells when the last finished reload began.
pub struct Reloader(watch::Receiver<Instant>);

/// Calls `reload` now, and then for as long as the process lives. The first call must succeed.
/// After that, `report` hears once of each new problem, and of its end.
pub fn start(
    mut reload: impl FnMut() -> anyhow::Result<()> + Send + 'static,
    report: impl Fn(Option<&str>) + Send + 'static,
) -> anyhow::Result<Reloader> {
    let (first_outcome, first) = mpsc::channel();
    let (finished, reloader) = watch::channel(Instant::now());
    // This thread reads the first version too. glibc gives each thread its own heap, so the memory
    // of a version that another thread had read would lie unused ever after.
    let follow = move || {
        let outcome = reload();
        let has_loaded = outcome.is_ok();
        if first_outcome.send(outcome).is_err() || !has_loaded {
            return;
        }
        let mut last_problem = None;
        loop {
            thread::sleep(PERIOD);
            let began = Instant::now();
            let problem = reload().err().map(|error| format!("{error:#}"));
            if problem != last_problem {
                report(problem.as_deref());
                last_problem = problem;
            }
            finished.send_replace(began);
        }
    };
    let thread = thread::Builder::new().name("reload".into()).stack_size(STACK_BYTES);
    thread.spawn(follow).context("cannot start a thread")?;
    first.recv()?.map(|()| Reloader(reloader))
}

impl Reloader {
    /// Waits for a reload that sees the files as they are now, or later.
    pub async fn catch_up(&self) {
        let (asked, mut reloads) = (Instant::now(), self.0.clone());
        _ = tokio::time::timeout(MAX_WAIT, reloads.wait_for(|began| *began > asked)).await;
    }
}
