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
/// What it records for a writer that it does not know.
const UNKNOWN_WRITERS: [&str; 2] = ["unknown", "before-first-apply"];
/// Few, so that the API server has time for its users.
const MAX_DELETIONS_AT_ONCE: usize = 2;
/// Between two looks at a cluster that has nothing to convert.
const MAX_PAUSE: Duration = Duration::from_secs(3600);
const CONFIG_POLL_PERIOD: Duration = Duration::from_secs(1);

/// The per-user bindings that one pass through the cluster has left.
#[derive(Default)]
struct Left {
    count: usize,
    /// Of those that can be converted: when the newest was created, and its namespace.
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
        let mut stay = 0;
        loop {
            let list = || worker.writer.all_bindings(after.clone());
            let page = worker.retrying(None, list).await?;
            let mut alike = BTreeMap::<_, Vec<_>>::new();
            let mut leave = |binding: &RoleBinding, why: &str| {
                stay += 1;
                if !deletes {
                    tracing::warn!(
                        namespace = binding.namespace(),
                        name = binding.name_any(),
                        "sync leaves a per-user binding, since {why}; it grants by name until you \
                         delete it, or replace it with a binding of your own"
                    );
                }
            };
            for binding in page.items {
                match kind_of(&binding) {
                    Kind::Other => continue,
                    Kind::Edited => {
                        leave(&binding, "someone has edited it");
                        continue;
                    }
                    Kind::PerUser => {}
                }
                let namespace = binding.namespace().unwrap_or_default();
                let key = (namespace, binding.role_ref.name.clone());
                alike.entry(key).or_default().push(binding);
            }
            for ((namespace, role), bindings) in alike {
                let config = self.active_config()?;
                let login = worker.project_in(&namespace);
                let replacement = match replacement(&config, &namespace, &role, login) {
                    Ok(replacement) => replacement,
                    Err(why) => {
                        bindings.iter().for_each(|binding| leave(binding, why));
                        continue;
                    }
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
                metrics().sync_user_bindings.set((left.count + stay) as i64);
                return Some(left);
            }
        }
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

/// The group binding for a role in a namespace, or why its per-user bindings stay. `login` has the
/// id and name of the project, if a login has shown them.
fn replacement(
    config: &SyncConfig,
    namespace: &str,
    role: &str,
    login: Option<(String, String)>,
) -> Result<RoleBinding, &'static str> {
    let (format, skipped_names) = (&config.namespace_format, &config.skipped_project_names);
    let id = (login.as_ref().map(|(id, _)| id.as_str()))
        .or_else(|| project_id_in(namespace))
        .ok_or("neither its namespace's name nor a login has shown the project")?;
    if !format.fits(namespace, id, None) {
        return Err("its namespace does not fit namespace-format");
    }
    let has_skipped_name = match &login {
        Some((_, name)) => skipped_names.contains(name),
        None if skipped_names.is_empty() || format.shows_name(namespace, id) => {
            (skipped_names.iter()).any(|name| format.fits(namespace, id, Some(name)))
        }
        None => return Err("no login has shown that the project's name is not blacklisted"),
    };
    if has_skipped_name || config.skipped_project_ids.contains(id) {
        return Err("the project is blacklisted");
    }
    group_binding(id, role).ok_or("the role's name is reserved")
}

#[derive(Debug, PartialEq)]
enum Kind {
    /// A webhook made it, as `<user id>_<role>` for one user.
    PerUser,
    /// It was one, and somebody has made it their own.
    Edited,
    Other,
}

fn kind_of(binding: &RoleBinding) -> Kind {
    let (name, role, labels) = (binding.name_any(), &binding.role_ref, binding.labels());
    let Some(user_id) = name.strip_suffix(&format!("_{}", role.name)) else {
        return Kind::Other;
    };
    let writers = binding.managed_fields().iter();
    let writers: Vec<_> = writers.map(|it| it.manager.as_deref().unwrap_or_default()).collect();
    let may_be_old_program = |it: &&str| *it == OLD_PROGRAM || UNKNOWN_WRITERS.contains(it);
    let manager = labels.get(MANAGED_BY.0);
    let is_ours = manager.map_or(labels.contains_key(USER_LABEL), |it| it == MANAGED_BY.1);
    // An id from LDAP can be any text, which alone would not tell it from `alice_admin`.
    let is_from_old_program = writers.contains(&OLD_PROGRAM)
        || (manager.is_none()
            && is_shaped_like_id(user_id)
            && (writers.is_empty() || writers.iter().any(may_be_old_program)));
    let subjects = binding.subjects.as_deref().unwrap_or_default();
    if !(is_ours || is_from_old_program)
        || role.kind != "ClusterRole"
        || !subjects.iter().any(|it| it.kind == "User")
    {
        return Kind::Other;
    }
    let has_no_other_writer = manager.is_none() && writers.iter().all(may_be_old_program);
    if (is_ours || has_no_other_writer)
        && binding.owner_references().is_empty()
        && subjects.len() == 1
    {
        Kind::PerUser
    } else {
        Kind::Edited
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef";

    fn sort(name: &str, mut metadata: Value, kind: &str, subjects: &[&str]) -> Kind {
        metadata["name"] = name.replace("ID", ID).into();
        let subject = |kind| json!({"kind": kind, "name": "alice"});
        let binding = json!({
            "metadata": metadata,
            "roleRef": {"apiGroup": "", "kind": kind, "name": "lb_member"},
            "subjects": subjects.iter().map(subject).collect::<Vec<_>>(),
        });
        kind_of(&from_value(binding).unwrap())
    }

    #[test]
    fn only_what_a_webhook_made_is_converted() {
        use Kind::{Edited, Other, PerUser};
        let managed_by = |name| json!({"labels": {MANAGED_BY.0: name}});
        let by = |names: &[&str]| json!({"managedFields": Value::from_iter(names.iter().map(|it| json!({"manager": it})))});
        let owner = json!({"apiVersion": "v1", "kind": "K", "name": "n", "uid": "u"});
        for (name, metadata, expected) in [
            ("ID_lb_member", json!({}), PerUser),
            ("IDID_lb_member", by(&["unknown"]), PerUser),
            ("al_lb_member", managed_by("keystone-webhook"), PerUser),
            ("al_lb_member", json!({"labels": {USER_LABEL: "x"}}), PerUser),
            ("al_lb_member", by(&[OLD_PROGRAM]), PerUser),
            ("al_lb_member", by(&["unknown"]), Other),
            ("ID_lb_member", by(&["kubectl-create"]), Other),
            ("ID_lb_member", by(&[OLD_PROGRAM, "kubectl-edit"]), Edited),
            ("ID_lb_member", by(&["before-first-apply", "helm"]), Edited),
            ("ID_lb_member", managed_by("Helm"), Other),
            ("ID_lb_member", json!({"ownerReferences": [owner]}), Edited),
            ("ID_member", managed_by("keystone-webhook"), Other),
            ("ID_more_lb_member", json!({}), Other),
        ] {
            let given = sort(name, metadata.clone(), "ClusterRole", &["User"]);
            assert_eq!(given, expected, "{name} {metadata}");
        }
        for (kind, subjects, expected) in [
            ("Role", &["User"][..], Other),
            ("ClusterRole", &["Group"], Other),
            ("ClusterRole", &["User", "ServiceAccount"], Edited),
            ("ClusterRole", &[], Other),
        ] {
            assert_eq!(sort("ID_lb_member", json!({}), kind, subjects), expected);
        }
    }

    #[test]
    fn only_a_namespace_that_sync_would_keep_gets_a_group_binding() {
        for (format, skipped, namespace, login, why) in [
            ("%n-%i", "", "demo-ID", None, None),
            ("%n-%i", "", "ID", None, None),
            ("%n-%i", "", "audit-ID-private", None, Some("does not fit")),
            ("%i", "", "ci-ID", None, Some("does not fit")),
            ("%d-%n-%i", "My Demo", "d-my-demo-ID", None, Some("is blacklisted")),
            ("%n-%i", "demo", "demo-ID", None, Some("is blacklisted")),
            ("%n-%i", "demo", "demo-ID", Some("Demo"), None),
            ("%n-%i", "demo", "my-demo-ID", None, None),
            ("%n-%i", "demo", "ID", None, Some("no login")),
            ("k-%i", "demo", "k-ID", None, Some("no login")),
            ("%i", "demo", "ID", Some("web"), None),
            ("%i", "demo", "ID", Some("demo"), Some("is blacklisted")),
        ] {
            let config = SyncConfig::from_yaml(&format!(
                "namespace-format: '{format}'\nprojects-name-blacklist: [{skipped}]"
            ));
            let login = login.map(|name: &str| (ID.into(), name.into()));
            let given = replacement(&config, &namespace.replace("ID", ID), "member", login).err();
            let is_right =
                given.map_or(why.is_none(), |it| why.is_some_and(|why| it.contains(why)));
            assert!(is_right, "{format} {namespace}: {given:?}");
        }
    }
}
