//! Keeps a namespace for each project and a role binding for each role, as the sync config asks.
//!
//! [`Syncer::note`] hands a background worker a plan of what the cluster should hold. So a review
//! neither waits for the cluster nor fails with it.

mod config;
mod labels;
mod lookup;
mod namespace;
mod plan;
mod queue;
mod worker;
mod writer;

use std::sync::Arc;
use std::time::Instant;

use prometheus_client::registry::Registry;

pub use self::config::SyncConfig;
use self::plan::Plan;
use self::worker::Worker;
use crate::cluster::{ClientError, Cluster};
use crate::identity::{Account, UserInfo};
use crate::watch::Watched;

/// The sync config that is in force, and the worker that carries it out.
pub struct Syncer {
    config: Arc<Watched<SyncConfig>>,
    worker: Arc<Worker>,
}

impl Syncer {
    /// Starts the worker. Fails if the config asks for writes and there is no Kubernetes client.
    pub async fn start(
        config: Arc<Watched<SyncConfig>>,
        cluster: Cluster,
        registry: &mut Registry,
    ) -> Result<Self, ClientError> {
        if config
            .current()
            .is_some_and(|config| config.writes_to_cluster())
        {
            cluster.client().await?;
        }
        let worker = Arc::new(Worker::new(cluster, registry));
        let running = worker.clone();
        tokio::spawn(async move { running.run().await });
        Ok(Self { config, worker })
    }

    /// The config in force. Its admission and role mappings may apply, so nobody gets in without it.
    pub fn config(&self) -> Option<Arc<SyncConfig>> {
        self.config.current()
    }

    /// Queues an account that `config` admits.
    pub fn note(&self, config: &SyncConfig, account: &Account, user: &UserInfo) {
        let name =
            Some(&*user.own_name).filter(|own| **own == user.username && !account.is_read_only());
        if let Some(plan) = Plan::new(config, account, name) {
            let (now, age) = (Instant::now(), chrono::Utc::now() - account.validated_at);
            let validated = now.checked_sub(age.to_std().unwrap_or_default());
            self.worker.offer(plan, validated.unwrap_or(now));
        }
    }
}
