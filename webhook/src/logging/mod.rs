//! The log on stderr: its format and levels.

mod backlog;
mod capture;
mod escape;

use std::io::{self, Write};
use std::sync::Arc;
use std::time::Duration;

use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use self::backlog::Backlog;
pub use self::capture::{Capture, Entry};
pub use self::escape::escaped;

/// How long the exit waits for stderr to take the last lines.
const MAX_FLUSH_TIME: Duration = Duration::from_secs(1);

/// The target of the audit lines. Any other line has its module's path.
pub const AUDIT: &str = "audit";

/// What is logged, and in which format.
pub struct Config {
    pub debug: bool,
    pub json: bool,
}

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
pub fn start(config: &Config) -> io::Result<Log> {
    let backlog = Arc::new(Backlog::default());

    let (source, sink) = (backlog.clone(), backlog.clone());
    std::thread::Builder::new()
        .name("log".into())
        .spawn(move || source.write_forever(io::stderr()))?;

    let lines = tracing_subscriber::fmt::layer()
        .with_writer(move || Events(sink.clone()))
        .with_ansi(false)
        // It would write these to stderr itself, and could block.
        .log_internal_errors(false);
    let lines = if config.json {
        lines.json().flatten_event(true).boxed()
    } else {
        lines.boxed()
    };
    let own_level = if config.debug {
        Level::DEBUG
    } else {
        Level::INFO
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(levels(own_level))
        .init();
    Ok(Log(backlog))
}

fn levels(own_level: Level) -> Targets {
    // Libraries stay at warnings whatever the verbosity: below that, they may print headers.
    Targets::new()
        .with_default(Level::WARN)
        // These repeat at every retry what `watch` and `sync` report once, with the cause.
        .with_target("kube_client::client::builder", LevelFilter::OFF)
        .with_target("kube_runtime::watcher", LevelFilter::OFF)
        .with_target(env!("CARGO_CRATE_NAME"), own_level)
        .with_target(AUDIT, Level::INFO)
}
