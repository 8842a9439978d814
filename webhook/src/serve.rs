//! The command with no name: builds the server's parts from the flags, and runs it.

use std::num::NonZero;
use std::time::Duration;

use anyhow::Context;

use crate::args::ServeArgs;
use crate::authn::Authenticator;
use crate::compat::Program;
use crate::policy::Authorizer;
use crate::review::Reviewer;
use crate::server::Server;
use crate::source::{Source, SourceMetrics};
use crate::sync::Syncer;
use crate::{logging, metrics};

/// Each thread costs memory, and four answer more reviews than any API server sends.
const MOST_THREADS: usize = 4;

/// Added to the longest review, for writing its reply.
const DRAIN_MARGIN: Duration = Duration::from_secs(2);

pub fn run(mut args: ServeArgs, program: Program) -> anyhow::Result<()> {
    logging::start(&args.log);
    program.fill_defaults(&mut args.identity);
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MOST_THREADS))
        .enable_all()
        .build()
        .context("cannot start the runtime")?;
    let outcome = runtime.block_on(serve(args));
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

async fn serve(args: ServeArgs) -> anyhow::Result<()> {
    let mut registry = metrics::registry();
    let authenticator = Authenticator::new(&args.keystone, &args.identity, &mut registry)?;
    let (cluster, sources) = (args.sources.cluster(), SourceMetrics::new(&mut registry));
    let policy = Source::watch(args.sources.policy(), &cluster, &sources).await?;
    let authorizer = Authorizer::new(policy, &mut registry);
    let syncer = match Source::watch(args.sources.sync_config(), &cluster, &sources).await? {
        Some(config) => Some(Syncer::start(config, cluster, &mut registry).await?),
        None => None,
    };
    let reviewer = Reviewer::new(authenticator, authorizer, syncer, &mut registry);
    let server = Server::bind(&args.server, reviewer, registry).await?;
    server
        .run(args.keystone.keystone_timeout + DRAIN_MARGIN)
        .await
}
