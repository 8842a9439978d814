//! The log on stderr: its format and levels.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Context;
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use crate::lock;
use crate::metrics::metrics;

/// How long the exit waits for stderr to take the last lines.
const MAX_FLUSH_TIME: Duration = Duration::from_secs(1);

/// The target of the audit lines. Any other line has its module's path.
pub const AUDIT: &str = "audit";

/// The running log. Dropping it waits briefly for the lines that are not written yet.
pub struct Log(Arc<Backlog>);

impl Drop for Log {
    fn drop(&mut self) {
        self.0.flush(MAX_FLUSH_TIME);
    }
}

/// Takes one formatted event with each write.
struct Events(Arc<Backlog>);

impl Write for Events {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        self.0.add(&escaped(text.trim_end_matches('\n')));
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Sets up the process's log. Call it once.
pub fn start(debug: bool, json: bool) -> anyhow::Result<Log> {
    let backlog = Arc::new(Backlog::default());

    let (source, sink) = (backlog.clone(), backlog.clone());
    std::thread::Builder::new()
        .name("log".into())
        .spawn(move || source.write_forever(io::stderr()))
        .context("cannot start the log")?;

    let lines = tracing_subscriber::fmt::layer()
        .with_writer(move || Events(sink.clone()))
        .with_ansi(false)
        // It would write these to stderr itself, and could block.
        .log_internal_errors(false);
    let lines = if json { lines.json().flatten_event(true).boxed() } else { lines.boxed() };
    let own_level = if debug { Level::DEBUG } else { Level::INFO };
    tracing_subscriber::registry().with(lines).with(levels(own_level)).init();
    Ok(Log(backlog))
}

pub fn levels(own_level: Level) -> Targets {
    // Libraries stay at warnings whatever the verbosity: below that, they may print headers.
    Targets::new()
        .with_default(Level::WARN)
        // These repeat at every retry what `watch` and `sync` report once, with the cause.
        .with_target("kube_client::client::builder", LevelFilter::OFF)
        .with_target("kube_runtime::watcher", LevelFilter::OFF)
        .with_target(env!("CARGO_CRATE_NAME"), own_level)
        .with_target(AUDIT, Level::INFO)
}

/// Keeps names that others chose from moving a terminal's cursor or faking a line.
///
/// `line` with each such character as `\uXXXX`, which means the same inside a JSON string.
pub fn escaped(line: &str) -> Cow<'_, str> {
    if !line.contains(is_harmful) {
        return line.into();
    }
    let mut safe = String::with_capacity(line.len());
    for character in line.chars() {
        if is_harmful(character) {
            safe += &format!("\\u{:04x}", u32::from(character));
        } else {
            safe.push(character);
        }
    }
    safe.into()
}

/// Control characters, Unicode's line separators, and its overrides of the writing direction.
fn is_harmful(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}')
}

/// About 5,000 audit lines.
const MAX_BACKLOG_BYTES: usize = 2 << 20;

/// The lines that wait for stderr. A thread of its own writes them, so a reader that stalls costs
/// lines and never a review. tracing-appender bounds lines and not bytes, and when it cannot flush
/// at exit it says so on stdout, which is often the same stalled pipe.
///
/// Whole lines, each with its line break. `log_backlog_bytes` also counts those being written, and
/// changes only under the lock.
#[derive(Default)]
struct Backlog {
    waiting: Mutex<String>,
    arrived: Condvar,
    written: Condvar,
}

impl Backlog {
    /// Queues `line`, or drops it if there is no room.
    fn add(&self, line: &str) {
        let mut waiting = lock(&self.waiting);
        if metrics().log_backlog_bytes.get() as usize + line.len() >= MAX_BACKLOG_BYTES {
            metrics().log_dropped_lines.inc();
            return;
        }
        waiting.extend([line, "\n"]);
        metrics().log_backlog_bytes.inc_by(line.len() as i64 + 1);
        self.arrived.notify_one();
    }

    /// Writes the lines to `output` as they come. It never returns.
    fn write_forever(&self, mut output: impl Write) {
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
    fn flush(&self, deadline: Duration) {
        let is_busy = |_: &mut String| metrics().log_backlog_bytes.get() > 0;
        drop(self.written.wait_timeout_while(lock(&self.waiting), deadline, is_busy));
    }

    /// Waits for lines and writes them. False if `output` refused one.
    fn write_next(&self, output: &mut impl Write) -> bool {
        let waiting = self.arrived.wait_while(lock(&self.waiting), |text| text.is_empty());
        let lines = std::mem::take(&mut *waiting.unwrap_or_else(PoisonError::into_inner));
        // A write for each line keeps it in one piece on a pipe that others write to.
        let refused = lines
            .split_inclusive('\n')
            .filter(|line| output.write_all(line.as_bytes()).is_err())
            .count();
        let _waiting = lock(&self.waiting);
        metrics().log_dropped_lines.inc_by(refused as u64);
        metrics().log_backlog_bytes.dec_by(lines.len() as i64);
        self.written.notify_all();
        refused == 0
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn json_keeps_its_meaning_and_loses_its_controls(
            name in "[\\x00-\\x{A0}\\x{2028}\\x{202E}é😀]{0,20}",
        ) {
            let json = serde_json::to_string(&name).unwrap();
            let safe = escaped(&json);
            prop_assert!(!safe.contains(char::is_control));
            let (separator, reversal) = ('\u{2028}', '\u{202E}');
            prop_assert!(!safe.contains([separator, reversal]));
            prop_assert_eq!(serde_json::from_str::<String>(&safe).unwrap(), name);
        }
    }

    #[test]
    fn a_full_backlog_drops_whole_lines_and_takes_more_once_it_is_written() {
        let (backlog, line) = (Backlog::default(), "x".repeat(MAX_BACKLOG_BYTES / 4 - 1));
        for _ in 0..6 {
            backlog.add(&line);
        }
        let mut output = Vec::new();
        assert!(backlog.write_next(&mut output));
        backlog.add("last");
        assert!(backlog.write_next(&mut output));
        assert!(output == (format!("{line}\n").repeat(4) + "last\n").as_bytes());
        assert_eq!((metrics().log_dropped_lines.get(), metrics().log_backlog_bytes.get()), (2, 0));
    }

    #[test]
    fn a_line_that_the_output_refuses_counts_as_dropped() {
        let backlog = Backlog::default();
        backlog.add("one");
        backlog.add("two");
        assert!(!backlog.write_next(&mut &mut [0; 4][..]));
        assert_eq!((metrics().log_dropped_lines.get(), metrics().log_backlog_bytes.get()), (1, 0));
    }
}
