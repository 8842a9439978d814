//! The one task that works through the queue, so that no two plans for a user ever race.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::Notify;

use super::plan::Plan;
use super::queue::{Job, Offer, Queue};
use super::writer::{Failure, Writer};
use crate::metrics::{self, Counters};
use crate::source::Cluster;

const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(15);

pub struct Worker {
    cluster: Cluster,
    queue: Mutex<Queue>,
    offered: Notify,
    results: Counters<1>,
    writes: Counters<2>,
    waiting: Gauge,
}

impl Worker {
    pub fn new(cluster: Cluster, registry: &mut Registry) -> Self {
        let results = Counters::new(registry, "syncs", "Attempts to sync a login", ["result"]);
        for result in [
            "changed",
            "unchanged",
            "refused",
            "retried",
            "abandoned",
            "dropped",
        ] {
            results.with([result]);
        }
        Self {
            cluster,
            queue: Mutex::default(),
            offered: Notify::new(),
            results,
            writes: Counters::new(
                registry,
                "sync_writes",
                "Objects written by sync",
                ["object", "action"],
            ),
            waiting: metrics::gauge(
                registry,
                "sync_queue_length",
                "Logins that wait to be synced",
            ),
        }
    }

    /// Never waits for the cluster.
    pub fn offer(&self, plan: Plan, validated: Instant) {
        let mut queue = self.queue();
        match queue.offer(plan, validated, Instant::now()) {
            Offer::Queued => self.offered.notify_one(),
            Offer::Full => _ = self.results.with(["dropped"]).inc(),
            Offer::Needless => return,
        }
        self.waiting.set(queue.len() as i64);
    }

    pub async fn run(&self) {
        loop {
            let (job, next_due) = {
                let mut queue = self.queue();
                let job = queue.take(Instant::now());
                self.waiting.set(queue.len() as i64);
                (job, queue.next_due())
            };
            match (job, next_due) {
                (Some(job), _) => self.attempt(job).await,
                (None, Some(due)) => {
                    _ = tokio::time::timeout_at(due.into(), self.offered.notified()).await
                }
                (None, None) => self.offered.notified().await,
            }
        }
    }

    async fn attempt(&self, job: Job) {
        let outcome = tokio::time::timeout(ATTEMPT_TIMEOUT, self.write(&job.plan)).await;
        let late = |_| {
            Err(Failure::Transient(
                "the API server did not answer in time".to_owned(),
            ))
        };
        let failure = match outcome.unwrap_or_else(late) {
            Ok(wrote) => {
                self.results
                    .with([if wrote { "changed" } else { "unchanged" }])
                    .inc();
                return;
            }
            Err(failure) => failure,
        };
        let (user_id, namespace) = (job.plan.user_id.clone(), job.plan.namespace.clone());
        let result = match failure {
            Failure::Refused(_) => "refused",
            Failure::Transient(_) if self.queue().retry(job, Instant::now()) => "retried",
            Failure::Transient(_) => "abandoned",
        };
        tracing::warn!(
            user_id,
            namespace,
            result,
            problem = failure.to_string(),
            "sync failed"
        );
        self.results.with([result]).inc();
    }

    async fn write(&self, plan: &Plan) -> Result<bool, Failure> {
        let client = self
            .cluster
            .client()
            .await
            .map_err(|error| Failure::Refused(error.to_string()))?;
        Writer {
            client,
            plan,
            writes: &self.writes,
        }
        .run()
        .await
    }

    fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
