//! Replaces the per-user bindings of `k8s-keystone-auth` and of our older releases.
//!
//! It keeps no state in the cluster, and deletes a binding only after it has read the one that
//! replaces it. So it can break off anywhere, and any replica can go on.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::rbac::v1::RoleBinding;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use tokio::time::sleep;

use super::config::SyncConfig;
use super::namespace::project_id_in;
use super::worker::Worker;
use super::writer::{MANAGED_BY, SyncError, group_binding};
use crate::identity::names::is_shaped_like_id;
use crate::metrics::metrics;
use crate::watch::Watched;

/// Our last release with per-user bindings put it on each one that it made or took over.
const USER_LABEL: &str = "keystone.openstack.org/user";
/// The name under which the API server records that program's writes.
const OLD_PROGRAM: &str = "k8s-keystone-auth";
/// Few, so that the API server has time for its users.
const MAX_DELETIONS_AT_ONCE: usize = 2;
/// Between two looks at a cluster that has nothing to convert.
const MAX_PAUSE: Duration = Duration::from_secs(3600);
const CONFIG_POLL_PERIOD: Duration = Duration::from_secs(1);

/// The per-user bindings that one pass through the cluster has left.
#[derive(Default)]
struct Left {
    count: usize,
    /// When the newest was created, and its namespace.
    newest: Option<(Option<Time>, String)>,
}

pub struct Conversion {
    config: Arc<Watched<SyncConfig>>,
    worker: Arc<Worker>,
}

impl Conversion {
    pub fn new(config: Arc<Watched<SyncConfig>>, worker: Arc<Worker>) -> Self {
        Self { config, worker }
    }

    /// Binds the groups at once, and deletes only when no per-user binding has appeared for
    /// `delay`. Until then an older replica may be giving out identities that lack the groups, or
    /// the API server may have those in its cache. It never returns.
    pub async fn run(self, delay: Duration) {
        let (mut newest_before, mut pause) = (None, delay);
        loop {
            while self.active_config().is_none() {
                newest_before = None;
                sleep(CONFIG_POLL_PERIOD).await;
            }
            let Some(left) = self.pass(false).await else {
                sleep(delay).await;
                continue;
            };
            let Some((newest, namespace)) = left.newest else {
                newest_before = None;
                sleep(pause).await;
                pause = (pause * 2).min(MAX_PAUSE).max(delay);
                continue;
            };
            match newest_before.replace(newest.clone()) {
                None => tracing::info!(
                    count = left.count,
                    delay = %humantime::format_duration(delay),
                    "sync found per-user bindings, and deletes them after the delay"
                ),
                Some(before) if newest > before => self.worker.report(
                    Some(&namespace),
                    "abandoned",
                    "a new per-user binding has appeared, so none is deleted yet; \
                     stop every older webhook",
                ),
                Some(_) => _ = self.pass(true).await,
            }
            pause = delay;
            sleep(delay).await;
        }
    }

    /// The groups are given only while the config keeps bindings.
    fn active_config(&self) -> Option<Arc<SyncConfig>> {
        (self.config.current()).filter(|config| config.keeps_bindings)
    }

    /// `None` if it broke off.
    async fn pass(&self, deletes: bool) -> Option<Left> {
        let (worker, mut left, mut after) = (&self.worker, Left::default(), None);
        loop {
            let list = || worker.writer.all_bindings(after.clone());
            let page = worker.retrying(None, list).await?;
            let mut alike = BTreeMap::<_, Vec<_>>::new();
            for binding in page.items.into_iter().filter(is_per_user) {
                let namespace = binding.namespace().unwrap_or_default();
                let key = (namespace, binding.role_ref.name.clone());
                alike.entry(key).or_default().push(binding);
            }
            for ((namespace, role), bindings) in alike {
                let config = self.active_config()?;
                let Some(replacement) = self.replacement(&config, &namespace, &role) else {
                    continue;
                };
                let doomed = if deletes { &bindings[..] } else { &[] };
                let convert = || self.convert(&namespace, &replacement, doomed);
                let outcome = worker.retrying(Some(&namespace), convert).await;
                if !deletes || outcome.is_none() {
                    left.count += bindings.len();
                    let newest = bindings.iter().map(|it| it.creation_timestamp()).max();
                    left.newest = left.newest.max(newest.map(|time| (time, namespace)));
                }
            }
            after = page.metadata.continue_.filter(|token| !token.is_empty());
            if after.is_none() {
                metrics().sync_user_bindings.set(left.count as i64);
                return Some(left);
            }
        }
    }

    /// `None` if the bindings of this role in this namespace stay.
    fn replacement(&self, config: &SyncConfig, namespace: &str, role: &str) -> Option<RoleBinding> {
        let project_id = project_id_in(namespace).map(str::to_owned);
        let why = match project_id.or_else(|| self.worker.project_in(namespace)) {
            None => "neither its name nor a login has shown the namespace's project",
            Some(id) if config.skipped_project_ids.contains(&id) => "the project is blacklisted",
            Some(id) => match group_binding(&id, role) {
                None => "the role's name is reserved",
                binding => return binding,
            },
        };
        tracing::warn!(
            namespace,
            role,
            "sync leaves per-user bindings alone, since {why}"
        );
        None
    }

    async fn convert(
        &self,
        namespace: &str,
        replacement: &RoleBinding,
        doomed: &[RoleBinding],
    ) -> Result<(), SyncError> {
        let (writer, name) = (&self.worker.writer, replacement.name_any());
        writer.keep_binding(namespace, replacement).await?;
        if doomed.is_empty() {
            return Ok(());
        }
        let is_intact = |found: RoleBinding| {
            let subjects = found.subjects.unwrap_or_default();
            found.role_ref == replacement.role_ref
                && (replacement.subjects.iter().flatten()).all(|group| subjects.contains(group))
        };
        if !(writer.binding(namespace, &name).await?).is_some_and(is_intact) {
            return Err(SyncError::Refused(format!(
                "the RoleBinding {name} has another role or subject, so the per-user bindings \
                 stay; delete it, or them"
            )));
        }
        stream::iter(doomed)
            .map(Ok)
            .try_for_each_concurrent(MAX_DELETIONS_AT_ONCE, |binding| async move {
                writer.delete(binding).await.map(drop)
            })
            .await
    }
}

/// Whether a webhook made it, as `<user id>_<role>` for one user, and nobody has added to it.
fn is_per_user(binding: &RoleBinding) -> bool {
    let (name, role) = (binding.name_any(), &binding.role_ref);
    let Some(user_id) = name.strip_suffix(&format!("_{}", role.name)) else {
        return false;
    };
    let is_from_a_webhook = match binding.labels().get(MANAGED_BY.0) {
        Some(manager) => manager == MANAGED_BY.1,
        // An id from LDAP can be any text, which alone would not tell it from `alice_admin`.
        None => {
            let mut writers = binding.managed_fields().iter();
            is_shaped_like_id(user_id)
                || binding.labels().contains_key(USER_LABEL)
                || writers.any(|writer| writer.manager.as_deref() == Some(OLD_PROGRAM))
        }
    };
    is_from_a_webhook
        && role.kind == "ClusterRole"
        && binding.owner_references().is_empty()
        && matches!(binding.subjects.as_deref(), Some([only]) if only.kind == "User")
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef";

    fn is_converted(name: &str, mut metadata: Value, kind: &str, subjects: &[&str]) -> bool {
        metadata["name"] = name.replace("ID", ID).into();
        let subject = |kind| json!({"kind": kind, "name": "alice"});
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"apiGroup": "", "kind": kind, "name": "lb_member"},
            "subjects": subjects.iter().map(subject).collect::<Vec<_>>(),
        });
        is_per_user(&from_value(binding).unwrap())
    }

    #[test]
    fn only_what_a_webhook_made_is_converted() {
        let managed_by = |name| json!({"labels": {MANAGED_BY.0: name}});
        let written_by = |name| json!({"managedFields": [{"manager": name}]});
        let owner = json!({"apiVersion": "v1", "kind": "K", "name": "n", "uid": "u"});
        for (name, metadata, expected) in [
            ("ID_lb_member", json!({}), true),
            ("IDID_lb_member", json!({}), true),
            ("alice_lb_member", managed_by("keystone-webhook"), true),
            (
                "alice_lb_member",
                json!({"labels": {USER_LABEL: "x"}}),
                true,
            ),
            ("alice_lb_member", written_by("k8s-keystone-auth"), true),
            ("alice_lb_member", written_by("kubectl-create"), false),
            ("ID_lb_member", managed_by("Helm"), false),
            ("ID_lb_member", json!({"ownerReferences": [owner]}), false),
            ("ID_member", managed_by("keystone-webhook"), false),
            ("ID_more_lb_member", json!({}), false),
        ] {
            let given = is_converted(name, metadata.clone(), "ClusterRole", &["User"]);
            assert_eq!(given, expected, "{name} {metadata}");
        }
        for (kind, subjects) in [
            ("Role", &["User"][..]),
            ("ClusterRole", &["Group"]),
            ("ClusterRole", &["User", "ServiceAccount"]),
            ("ClusterRole", &[]),
        ] {
            assert!(!is_converted("ID_lb_member", json!({}), kind, subjects));
        }
    }
}
