//! What the sync config does at a login: role mappings, a namespace per project, a binding per role.
//!
//! [`Syncer::admit`] maps the identity, and leaves a plan of what the cluster should hold with a
//! background worker. So a review neither waits for the cluster nor fails with it.

mod config;
mod mapping;
mod namespace;
mod plan;
mod queue;
mod worker;
mod writer;

use std::sync::Arc;
use std::time::Instant;

use prometheus_client::registry::Registry;

pub use config::SyncConfig;
use mapping::Mapped;
use plan::Plan;
use worker::Worker;

use crate::authn::Account;
use crate::source::{Cluster, Source};

/// An accepted token, before any role mapping.
pub struct Login<'a> {
    pub user_id: &'a str,
    /// As Kubernetes sees it, with the domain where that is not a home domain.
    pub user_name: &'a str,
    pub user_domain_id: &'a str,
    pub project_id: &'a str,
    /// As Kubernetes sees it.
    pub project_name: &'a str,
    /// As it is in Keystone.
    pub raw_project_name: &'a str,
    pub roles: &'a [String],
    /// From an application credential or a trust, which may carry fewer roles than its user.
    pub delegated: bool,
    /// When Keystone was asked.
    pub validated: Instant,
}

impl<'a> From<&'a Account> for Login<'a> {
    fn from(account: &'a Account) -> Self {
        Self {
            user_id: &account.user_id,
            user_name: &account.names.user,
            user_domain_id: &account.user_domain.id,
            project_id: &account.project_id,
            project_name: &account.names.project,
            raw_project_name: &account.project_name,
            roles: &account.roles,
            delegated: account.delegated,
            validated: account.validated,
        }
    }
}

pub struct Syncer {
    source: Arc<Source<SyncConfig>>,
    worker: Arc<Worker>,
}

impl Syncer {
    /// Fails if the config already asks for writes, and there is no way to reach the cluster.
    pub async fn start(
        source: Arc<Source<SyncConfig>>,
        cluster: Cluster,
        registry: &mut Registry,
    ) -> anyhow::Result<Self> {
        if source
            .current()
            .is_some_and(|config| config.writes_to_cluster())
        {
            cluster.client().await?;
        }
        let worker = Arc::new(Worker::new(cluster, registry));
        let running = worker.clone();
        tokio::spawn(async move { running.run().await });
        Ok(Self { source, worker })
    }

    /// Nothing until it has loaded. No identity is known until then, since mappings may change it.
    pub fn config(&self) -> Option<Arc<SyncConfig>> {
        self.source.current()
    }

    /// Queues the login for sync, and gives what the role mappings add to its identity.
    pub fn admit<'a>(&self, config: &'a SyncConfig, login: &Login) -> Mapped<'a> {
        let mapped = mapping::apply(&config.role_mappings, login);
        if let Some(plan) = Plan::new(config, login, mapped.username) {
            self.worker.offer(plan, login.validated);
        }
        mapped
    }
}

#[cfg(test)]
impl<'a> Login<'a> {
    fn example(roles: &'a [String]) -> Self {
        Self {
            user_id: "u1",
            user_name: "alice",
            user_domain_id: "default",
            project_id: "p1",
            project_name: "demo",
            raw_project_name: "demo",
            roles,
            delegated: false,
            validated: Instant::now(),
        }
    }
}
