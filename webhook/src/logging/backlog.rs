//! The lines that wait for stderr. A thread of its own writes them, so a reader that stalls costs
//! lines and never a review.
//!
//! tracing-appender does not fit: it bounds lines and not bytes, and when it cannot flush at exit
//! it says so on stdout, which is often the same stalled pipe.

use std::io::Write;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use crate::metrics::metrics;

/// About 5,000 audit lines.
const MAX_BYTES: usize = 2 << 20;

/// Whole lines, each with its line break. `log_backlog_bytes` also counts those being written, and
/// changes only under the lock.
#[derive(Default)]
pub struct Backlog {
    waiting: Mutex<String>,
    arrived: Condvar,
    written: Condvar,
}

impl Backlog {
    /// Queues `line`, or drops it if there is no room.
    pub fn add(&self, line: &str) {
        let mut waiting = self.lock();
        if metrics().log_backlog_bytes.get() as usize + line.len() >= MAX_BYTES {
            metrics().log_dropped_lines.inc();
            return;
        }
        waiting.extend([line, "\n"]);
        metrics().log_backlog_bytes.inc_by(line.len() as i64 + 1);
        self.arrived.notify_one();
    }

    /// Writes the lines to `output` as they come. It never returns.
    pub fn write_forever(&self, mut output: impl Write) {
        let mut reported = 0;
        loop {
            let is_working = self.write_next(&mut output);
            let dropped = metrics().log_dropped_lines.get();
            if is_working && dropped > reported {
                let lines = dropped - std::mem::replace(&mut reported, dropped);
                tracing::warn!(lines, "stderr did not take all of the log");
            }
        }
    }

    /// Waits until every line is written, for at most `deadline`.
    pub fn flush(&self, deadline: Duration) {
        let is_busy = |_: &mut String| metrics().log_backlog_bytes.get() > 0;
        drop(
            self.written
                .wait_timeout_while(self.lock(), deadline, is_busy),
        );
    }

    /// Waits for lines and writes them. False if `output` refused one.
    fn write_next(&self, output: &mut impl Write) -> bool {
        let waiting = self.arrived.wait_while(self.lock(), |text| text.is_empty());
        let lines = std::mem::take(&mut *waiting.unwrap_or_else(PoisonError::into_inner));
        // A write for each line keeps it in one piece on a pipe that others write to.
        let refused = lines
            .split_inclusive('\n')
            .filter(|line| output.write_all(line.as_bytes()).is_err())
            .count();
        let _waiting = self.lock();
        metrics().log_dropped_lines.inc_by(refused as u64);
        metrics().log_backlog_bytes.dec_by(lines.len() as i64);
        self.written.notify_all();
        refused == 0
    }

    fn lock(&self) -> MutexGuard<'_, String> {
        self.waiting.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_backlog_drops_whole_lines_and_takes_more_once_it_is_written() {
        let (backlog, line) = (Backlog::default(), "x".repeat(MAX_BYTES / 4 - 1));
        for _ in 0..6 {
            backlog.add(&line);
        }
        let mut output = Vec::new();
        assert!(backlog.write_next(&mut output));
        backlog.add("last");
        assert!(backlog.write_next(&mut output));
        assert!(output == (format!("{line}\n").repeat(4) + "last\n").as_bytes());
        assert_eq!(
            (
                metrics().log_dropped_lines.get(),
                metrics().log_backlog_bytes.get()
            ),
            (2, 0)
        );
    }

    #[test]
    fn a_line_that_the_output_refuses_counts_as_dropped() {
        let backlog = Backlog::default();
        backlog.add("one");
        backlog.add("two");
        assert!(!backlog.write_next(&mut &mut [0; 4][..]));
        assert_eq!(
            (
                metrics().log_dropped_lines.get(),
                metrics().log_backlog_bytes.get()
            ),
            (1, 0)
        );
    }
}
