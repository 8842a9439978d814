//! Keeps a namespace for each project and a role binding for each role, as the sync config asks.
//!
//! A binding's subject is the role's group, which each token gets from its own roles. So the
//! cluster holds nothing about any user, and nothing has to be taken away.
//!
//! [`Syncer::note`] hands the writes to a background task. So a review neither waits for the
//! cluster nor fails with it.

mod config;
mod conversion;
mod namespace;
mod worker;
mod writer;

use std::sync::Arc;
use std::time::Duration;

pub use self::config::SyncConfig;
use self::conversion::Conversion;
use self::worker::{Plan, Worker};
use self::writer::Writer;
use crate::cluster::{ClientError, Cluster};
use crate::identity::Account;
use crate::metrics::{Part, metrics};
use crate::watch::Watched;

/// The sync config that is in force, and the worker that carries it out.
pub struct Syncer {
    config: Arc<Watched<SyncConfig>>,
    worker: Arc<Worker>,
}

impl Syncer {
    /// Fails if the config asks for writes and there is no Kubernetes client.
    pub async fn start(
        config: Arc<Watched<SyncConfig>>,
        cluster: Cluster,
        conversion_delay: Duration,
    ) -> Result<Self, ClientError> {
        if config.current().is_some_and(|config| config.writes_to_cluster()) {
            cluster.client().await?;
        }
        metrics().export(Part::Sync);
        let worker = Arc::new(Worker::new(Writer::new(cluster)));
        let conversion = Conversion::new(config.clone(), worker.clone());
        tokio::spawn(conversion.run(conversion_delay));
        Ok(Self { config, worker })
    }

    /// The config in force. Its admission and role mappings may apply, so nobody gets in without it.
    pub fn config(&self) -> Option<Arc<SyncConfig>> {
        self.config.current()
    }

    /// Queues the project of an account that `config` admits.
    pub fn note(&self, config: &SyncConfig, account: &Account) {
        if let Some(plan) = Plan::new(config, account) {
            self.worker.offer(plan);
        }
    }
}
