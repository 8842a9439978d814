//! The default command: builds the webhook's parts from the flags, and runs it.

use std::time::Duration;

use clap::Args;

use super::compat::{IgnoredOptions, Program};
use super::options::{
    ClusterTokenOptions, DocumentOptions, IdentityOptions, KeystoneOptions, LogOptions,
    ServerOptions, cache_ttl,
};
use super::runtime::{self, DRAIN_MARGIN};
use super::sources::Sources;
use crate::authn::Authenticator;
use crate::authn::keystone::Config;
use crate::policy::Authorizer;
use crate::readiness::Readiness;
use crate::review::Reviewer;
use crate::server::{Role, Server};
use crate::sync::Syncer;
use crate::watch::{self};

#[derive(Args)]
pub struct ServeOptions {
    #[command(flatten)]
    pub server: ServerOptions,
    #[command(flatten)]
    pub keystone: KeystoneOptions,
    /// While Keystone is down, reuse an accepted verdict for this long after its TTL
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = cache_ttl, help_heading = "Keystone")]
    pub outage_grace: Duration,
    #[command(flatten)]
    pub cluster_tokens: ClusterTokenOptions,
    #[command(flatten)]
    pub identity: IdentityOptions,
    #[command(flatten)]
    pub documents: DocumentOptions,
    #[command(flatten)]
    pub log: LogOptions,
    #[command(flatten)]
    pub ignored: IgnoredOptions,
}

impl ServeOptions {
    pub fn authenticator(&self) -> anyhow::Result<(Authenticator, Sources)> {
        let config = Config {
            outage_grace: self.outage_grace,
            ..self.keystone.config()
        };
        Sources::authenticator(
            &self.keystone,
            &config,
            Some(&self.cluster_tokens),
            &self.identity,
        )
    }
}

/// Serves until the process is told to stop.
pub fn run(mut options: ServeOptions, program: Program) -> anyhow::Result<()> {
    runtime::serve(&options.log.config(), async {
        program.fill_defaults(&mut options.identity);
        serve(options).await
    })
}

async fn serve(options: ServeOptions) -> anyhow::Result<()> {
    let readiness = Readiness::default();
    let (authenticator, sources) = options.authenticator()?;
    let documents = &options.documents;
    let cluster = documents.cluster();
    let policy = watch::start(documents.policy(), &cluster, &readiness).await?;
    let authorizer = Authorizer::new(policy);
    let syncer = match watch::start(documents.sync_config(), &cluster, &readiness).await? {
        Some(config) => {
            let delay = documents.sync_conversion_delay;
            Some(Syncer::start(config, cluster, delay).await?)
        }
        None => None,
    };
    let reviewer = Reviewer::new(authenticator, authorizer, syncer);
    let server = Server::bind(
        options.server.config()?,
        Role::Webhook(reviewer.into()),
        readiness.clone(),
    )
    .await?;
    sources.follow(&readiness);
    server
        .run(options.keystone.keystone_timeout + DRAIN_MARGIN)
        .await
}
