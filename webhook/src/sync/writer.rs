//! Sync's requests to the cluster. Each reads first, and writes only what is missing.
//!
//! Replicas need no lock: finding that another has made the same change is success.

use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::{RoleBinding, RoleRef, Subject};
use kube::api::{DeleteParams, ListParams, ObjectList, ObjectMeta, PostParams, Preconditions};
use kube::{Api, ResourceExt};

use crate::cluster::{ClientError, Cluster, MAX_REQUEST_TIME, describe};
use crate::identity::names::{is_usable, role_group};
use crate::metrics::metrics;

/// The label on all that sync creates.
pub const MANAGED_BY: (&str, &str) = ("app.kubernetes.io/managed-by", "keystone-webhook");
const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

const MAX_PAGE_ITEMS: u32 = 500;

/// Why sync did not do something.
#[derive(Debug, thiserror::Error)]
pub enum SyncError {
    #[error(transparent)]
    NoClient(#[from] ClientError),
    #[error("the webhook needs {needs}: {answer}")]
    Forbidden { needs: String, answer: String },
    /// Another attempt would end the same way.
    #[error("{0}")]
    Refused(String),
    #[error("{0}")]
    Transient(String),
}

pub struct Writer {
    cluster: Cluster,
}

impl Writer {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster }
    }

    /// Whether it had to be created.
    pub async fn keep_namespace(&self, name: &str) -> Result<bool, SyncError> {
        let api = Api::<Namespace>::all(self.cluster.client().await?);
        let needs = "get and create on namespaces";
        if send(needs, api.get_opt(name)).await?.is_some() {
            return Ok(false);
        }
        let namespace = Namespace { metadata: managed(name), ..Namespace::default() };
        let post = PostParams::default();
        let create = api.create(&post, &namespace);
        self.write(["namespace", "create"], name, name, needs, create).await
    }

    /// Whether it had to be created. A binding of that name is left as it is.
    pub async fn keep_binding(
        &self,
        namespace: &str,
        binding: &RoleBinding,
    ) -> Result<bool, SyncError> {
        let name = binding.name_any();
        if self.binding(namespace, &name).await?.is_some() {
            return Ok(false);
        }
        let role = &binding.role_ref.name;
        let needs = format!("create on rolebindings, and bind on the ClusterRole {role}");
        let (api, post) = (self.bindings_in(namespace).await?, PostParams::default());
        let create = api.create(&post, binding);
        self.write(["rolebinding", "create"], namespace, &name, &needs, create).await
    }

    /// It lists by name, so that sync can do without the verb `get`.
    pub async fn binding(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<RoleBinding>, SyncError> {
        let name = name.replace('\\', r"\\").replace(',', r"\,").replace('=', r"\=");
        let only = ListParams::default().fields(&format!("metadata.name={name}"));
        let api = self.bindings_in(namespace).await?;
        let mut found = send("list on rolebindings", api.list(&only)).await?;
        Ok(found.items.pop())
    }

    /// One page of all the cluster's bindings. `after` is the `continue` of the page before.
    pub async fn all_bindings(
        &self,
        after: Option<String>,
    ) -> Result<ObjectList<RoleBinding>, SyncError> {
        let page =
            ListParams { continue_token: after, ..ListParams::default().limit(MAX_PAGE_ITEMS) };
        let api = Api::all(self.cluster.client().await?);
        send("list on rolebindings, in all namespaces", api.list(&page)).await
    }

    /// Fails if the binding was edited since it was listed.
    pub async fn delete(&self, binding: &RoleBinding) -> Result<bool, SyncError> {
        let as_listed = DeleteParams::default().preconditions(Preconditions {
            uid: binding.uid(),
            resource_version: binding.resource_version(),
        });
        let (namespace, name) = (binding.namespace().unwrap_or_default(), binding.name_any());
        let api = self.bindings_in(&namespace).await?;
        let (delete, needs) = (api.delete(&name, &as_listed), "delete on rolebindings");
        self.write(["rolebinding", "delete"], &namespace, &name, needs, delete).await
    }

    async fn bindings_in(&self, namespace: &str) -> Result<Api<RoleBinding>, ClientError> {
        Ok(Api::namespaced(self.cluster.client().await?, namespace))
    }

    /// False if another replica was first.
    async fn write<T>(
        &self,
        [object, action]: [&'static str; 2],
        namespace: &str,
        name: &str,
        needs: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<bool, SyncError> {
        let unless_done = async {
            match request.await {
                Err(kube::Error::Api(status))
                    if status.is_already_exists()
                        || (action == "delete" && status.is_not_found()) =>
                {
                    Ok(false)
                }
                outcome => outcome.map(|_| true),
            }
        };
        let wrote = send(needs, unless_done).await?;
        if wrote {
            metrics().sync_writes.with([object, action]).inc();
            tracing::info!(object, action, name, namespace, "sync wrote");
        }
        Ok(wrote)
    }
}

/// `needs` names the permission that the request takes.
async fn send<T>(
    needs: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T, SyncError> {
    let Ok(outcome) = tokio::time::timeout(MAX_REQUEST_TIME, request).await else {
        let problem = "the API server did not answer in time";
        return Err(SyncError::Transient(problem.into()));
    };
    outcome.map_err(|error| {
        let answer = describe(&error);
        match error {
            // Who may not bind a ClusterRole is told if it does not exist.
            kube::Error::Api(status) if status.code == 403 || is_missing_role(&status) => {
                let needs = needs.to_owned();
                SyncError::Forbidden { needs, answer }
            }
            kube::Error::Api(status) if matches!(status.code, 400 | 404 | 422) => {
                SyncError::Refused(answer)
            }
            _ => SyncError::Transient(answer),
        }
    })
}

fn is_missing_role(status: &kube::core::Status) -> bool {
    let kind = status.details.as_ref().map(|details| details.kind.as_str());
    status.code == 404 && kind != Some("namespaces")
}

/// Gives the ClusterRole of a role's name to the tokens that have this role in this project.
/// Kubernetes' own roles are out of Keystone's reach, and some names no ClusterRole can have.
pub fn group_binding(project_id: &str, role: &str) -> Option<RoleBinding> {
    if !is_usable(role) || role.contains(['/', '%']) || matches!(role, "." | "..") {
        return None;
    }
    let group = role_group(project_id, role);
    Some(RoleBinding {
        metadata: managed(&group),
        role_ref: RoleRef {
            api_group: RBAC_GROUP.to_owned(),
            kind: "ClusterRole".to_owned(),
            name: role.to_owned(),
        },
        subjects: Some(vec![Subject {
            api_group: Some(RBAC_GROUP.to_owned()),
            kind: "Group".to_owned(),
            name: group,
            namespace: None,
        }]),
    })
}

fn managed(name: &str) -> ObjectMeta {
    let (key, value) = MANAGED_BY;
    ObjectMeta {
        name: Some(name.to_owned()),
        labels: Some([(key.to_owned(), value.to_owned())].into()),
        ..ObjectMeta::default()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_binding_is_pinned() {
        let expected = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "keystone:p1:member", "labels": {"app.kubernetes.io/managed-by": "keystone-webhook"}},
            "roleRef": {"apiGroup": RBAC_GROUP, "kind": "ClusterRole", "name": "member"},
            "subjects": [{"apiGroup": RBAC_GROUP, "kind": "Group", "name": "keystone:p1:member"}],
        });
        assert_eq!(json!(group_binding("p1", "member")), expected);
    }

    #[test]
    fn a_reserved_or_invalid_role_is_not_bound() {
        for role in ["system:node", "a/b", "50%", "..", " admin"] {
            assert_eq!(group_binding("p1", role), None, "{role}");
        }
    }
}
