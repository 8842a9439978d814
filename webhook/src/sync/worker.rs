//! What the cluster should hold after a login, and the background tasks that see to it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::Semaphore;

use super::config::SyncConfig;
use super::writer::{SyncError, Writer, group_binding};
use crate::identity::Account;
use crate::lock;
use crate::metrics::metrics;

const MAX_WAITING: i64 = 1000;
const MAX_AT_ONCE: usize = 4;
/// Forgetting them costs only reads of the cluster.
const MAX_REMEMBERED: usize = 20_000;
/// A plan is checked against the cluster no more often than this.
const RECHECK_AFTER: Duration = Duration::from_secs(60);
const RETRY_AFTER_SECONDS: [u64; 7] = [1, 2, 4, 8, 16, 32, 64];

/// A project's namespace and the roles to bind there. Users who have the same roles share it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Plan {
    namespace: String,
    creates_namespace: bool,
    project_id: String,
    project_name: String,
    roles: Box<[Box<str>]>,
}

impl Plan {
    /// `None` if the config asks for no writes, or skips the project.
    pub fn new(config: &SyncConfig, account: &Account) -> Option<Self> {
        let (id, name) = (&*account.project_id, &*account.project_name);
        let is_skipped =
            config.skipped_project_ids.contains(id) || config.skipped_project_names.contains(name);
        (config.writes_to_cluster() && !is_skipped).then(|| Self {
            namespace: (config.namespace_format).name(id, name, &account.user_domain_id),
            creates_namespace: config.creates_namespaces,
            project_id: id.into(),
            project_name: name.into(),
            roles: match config.keeps_bindings {
                true => (*account.roles).into(),
                false => Box::default(),
            },
        })
    }
}

pub struct Worker {
    pub writer: Writer,
    /// When each plan was last queued.
    recent: Mutex<HashMap<Plan, Instant>>,
    turns: Semaphore,
}

impl Worker {
    pub fn new(writer: Writer) -> Self {
        Self { writer, recent: Mutex::default(), turns: Semaphore::new(MAX_AT_ONCE) }
    }

    /// Queues `plan`, unless it is recent or the queue is full. It never waits for the cluster.
    pub fn offer(self: &Arc<Self>, plan: Plan) {
        let mut recent = lock(&self.recent);
        if (recent.get(&plan)).is_some_and(|queued| queued.elapsed() < RECHECK_AFTER) {
            return;
        }
        if metrics().sync_queue_length.get() >= MAX_WAITING {
            metrics().syncs.with(["dropped"]).inc();
            return;
        }
        if recent.len() >= MAX_REMEMBERED {
            recent.clear();
        }
        recent.insert(plan.clone(), Instant::now());
        metrics().sync_queue_length.inc();
        let worker = self.clone();
        tokio::spawn(async move {
            let namespace = Some(plan.namespace.as_str());
            match worker.retrying(namespace, || worker.carry_out(&plan)).await {
                Some(true) => _ = metrics().syncs.with(["changed"]).inc(),
                Some(false) => _ = metrics().syncs.with(["unchanged"]).inc(),
                None => {}
            }
            metrics().sync_queue_length.dec();
        });
    }

    /// The id and name of the project of a recent login to this namespace.
    pub fn project_in(&self, namespace: &str) -> Option<(String, String)> {
        let recent = lock(&self.recent);
        let plan = recent.keys().find(|plan| plan.namespace == namespace)?;
        Some((plan.project_id.clone(), plan.project_name.clone()))
    }

    /// Repeats `attempt` while another may succeed, and reports each failure.
    pub async fn retrying<T, F: Future<Output = Result<T, SyncError>>>(
        &self,
        namespace: Option<&str>,
        attempt: impl Fn() -> F,
    ) -> Option<T> {
        let mut pauses = RETRY_AFTER_SECONDS.into_iter();
        loop {
            let error = match attempt().await {
                Ok(value) => return Some(value),
                Err(error) => error,
            };
            let (result, pause) = match (&error, pauses.next()) {
                (SyncError::Transient(_), Some(seconds)) => ("retried", Some(seconds)),
                (SyncError::Transient(_), None) => ("abandoned", None),
                _ => ("refused", None),
            };
            self.report(namespace, result, &error.to_string());
            tokio::time::sleep(Duration::from_secs(pause?)).await;
        }
    }

    /// Logs and counts a failure.
    pub fn report(&self, namespace: Option<&str>, result: &'static str, problem: &str) {
        tracing::warn!(namespace, result, problem, "sync failed");
        metrics().syncs.with([result]).inc();
    }

    /// Whether anything was written.
    async fn carry_out(&self, plan: &Plan) -> Result<bool, SyncError> {
        let _turn = self.turns.acquire().await;
        let (writer, namespace) = (&self.writer, &plan.namespace);
        // A role that the webhook may not bind must not stop the others.
        let mut steps = Vec::new();
        let mut take = |step| match step {
            Err(error @ SyncError::Transient(_)) => Err(error),
            step => {
                steps.push(step);
                Ok(())
            }
        };
        if plan.creates_namespace {
            take(writer.keep_namespace(namespace).await)?;
        }
        for role in &plan.roles {
            match group_binding(&plan.project_id, role) {
                Some(binding) => take(writer.keep_binding(namespace, &binding).await)?,
                None => tracing::warn!(
                    role,
                    "sync does not bind a role whose name is reserved or invalid"
                ),
            }
        }
        (steps.into_iter()).try_fold(false, |wrote, step| Ok(step? || wrote))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Cluster;

    #[test]
    fn blacklists_and_the_namespace_use_the_raw_project_name() {
        let mut account = Account::example(&[]);
        account.project_domain_id = "partner".into();
        let namespace = |setting: &str| {
            let config =
                SyncConfig::from_yaml(&format!("data-types-to-sync: [projects]\n{setting}"));
            Plan::new(&config, &account).map(|plan| plan.namespace)
        };
        assert_eq!(namespace("namespace-format: '%d-%n-%i'").unwrap(), "default-demo-p1");
        assert_eq!(namespace("projects-blacklist: [p1]"), None);
        assert_eq!(namespace("projects-name-blacklist: [demo]"), None);
    }

    /// It never yields, so no plan leaves the queue.
    #[tokio::test]
    async fn the_queue_holds_each_plan_once_and_is_bounded() {
        let writer = Writer::new(Cluster::new(Some("absent".into())));
        let worker = Arc::new(Worker::new(writer));
        for number in (0..=MAX_WAITING).chain(0..10) {
            worker.offer(Plan {
                namespace: format!("n{number}"),
                creates_namespace: true,
                project_id: format!("p{number}"),
                project_name: "demo".into(),
                roles: Box::default(),
            });
        }
        assert_eq!(metrics().sync_queue_length.get(), MAX_WAITING);
        assert_eq!(metrics().syncs.with(["dropped"]).get(), 1);
        assert_eq!(worker.project_in("n7").unwrap().0, "p7");
        assert_eq!(worker.project_in(&format!("n{MAX_WAITING}")), None);
    }
}
