//! What a process needs before it serves in either role: a log, threads and file descriptors.

use std::num::NonZero;
use std::time::Duration;

use anyhow::Context;

use crate::{document, logging};

/// Each thread costs memory, and four answer more reviews than any API server sends.
const MAX_THREADS: usize = 4;

/// Added to the longest validation, for writing its reply.
pub const DRAIN_MARGIN: Duration = Duration::from_secs(2);

/// Runs `server` to its end.
pub fn serve(
    log: &logging::Config,
    server: impl Future<Output = anyhow::Result<()>>,
) -> anyhow::Result<()> {
    let _log = logging::start(log).context("cannot start the log")?;
    raise_file_limit();
    block_on(server)
}

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_THREADS))
        .thread_stack_size(document::STACK_BYTES)
        .enable_all()
        .build()
        .context("cannot start the runtime")?;
    let outcome = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Each request to Keystone holds a connection, and a slow Keystone can have thousands.
fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        // Where that is refused, a request that finds no descriptor fails like any other.
        _ = setrlimit(
            Resource::Nofile,
            Rlimit {
                current: limit.maximum,
                ..limit
            },
        );
    }
}
