//! The log on stderr: its flags, format and levels.

use clap::{Args, ValueEnum};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

/// The target of the line that each validation writes.
pub const AUDIT: &str = "audit";

/// The verbosity at which Kubernetes' own programs start to print debugging detail.
const DEBUG_VERBOSITY: u32 = 4;

#[derive(Args)]
#[command(next_help_heading = "Log")]
pub struct LogArgs {
    /// Verbosity; 4 and above adds each token refused locally and each failed connection
    #[arg(short = 'v', long = "v", value_name = "N", default_value_t = 0)]
    pub verbosity: u32,
    /// Format of the lines on stderr
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

pub fn start(args: &LogArgs) {
    let own_level = if args.verbosity >= DEBUG_VERBOSITY {
        Level::DEBUG
    } else {
        Level::INFO
    };
    // Libraries stay at warnings whatever the verbosity: below that, they may print headers.
    let levels = Targets::new()
        .with_default(Level::WARN)
        // These repeat at every retry what `source` and `sync` report once, with the cause.
        .with_target("kube_client::client::builder", LevelFilter::OFF)
        .with_target("kube_runtime::watcher", LevelFilter::OFF)
        .with_target(env!("CARGO_CRATE_NAME"), own_level)
        .with_target(AUDIT, Level::INFO);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(false)
        // Reporting a failed write to stderr on stderr would panic.
        .log_internal_errors(false);
    let lines = match args.log_format {
        Format::Text => lines.boxed(),
        Format::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(levels)
        .init();
}
