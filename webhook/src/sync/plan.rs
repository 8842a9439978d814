//! What the cluster should hold after a login, and the changes that bring it there.

use std::collections::BTreeMap;

use k8s_openapi::api::rbac::v1::{RoleBinding, RoleRef, Subject};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::config::SyncConfig;
use super::labels;
use crate::identity::Account;
use crate::identity::names::is_usable;

const RBAC_GROUP: &str = "rbac.authorization.k8s.io";

/// The namespace and role bindings that one user should have in one project.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Plan {
    pub namespace: String,
    pub creates_namespace: bool,
    pub keeps_bindings: bool,
    pub user_id: String,
    /// `None` if a role mapping replaced it: others share that name, and would get the bindings.
    pub user_name: Option<String>,
    /// The id of the domain in which no other user can have that name.
    pub unique_in: Option<String>,
    /// Sorted.
    pub roles: Vec<String>,
    /// The token may carry fewer roles than its user holds.
    pub delegated: bool,
}

/// One write to a role binding.
#[derive(Debug, PartialEq)]
pub enum Change {
    Create(RoleBinding),
    Update(RoleBinding),
    /// An update that only adds the labels, and that sync can do without.
    Label(RoleBinding),
    Delete(RoleBinding),
}

impl Plan {
    /// `None` if the config asks for no writes, or skips the project.
    pub fn new(config: &SyncConfig, account: &Account, user_name: Option<&str>) -> Option<Self> {
        if !config.writes_to_cluster()
            || config.skipped_project_ids.contains(&*account.project_id)
            || config
                .skipped_project_names
                .contains(&*account.project_name)
        {
            return None;
        }
        let mut roles: Vec<_> = account.roles.iter().map(|role| role.to_string()).collect();
        roles.sort_unstable();
        roles.dedup();
        // A delegated token does not say whether its user is federated.
        let is_unique = account.federated_groups.is_none() && !account.delegated;
        Some(Self {
            namespace: config.namespace_format.name(
                &account.project_id,
                &account.project_name,
                &account.user_domain_id,
            ),
            creates_namespace: config.creates_namespaces,
            keeps_bindings: config.keeps_bindings,
            user_id: account.user_id.to_string(),
            user_name: user_name.map(String::from),
            unique_in: is_unique.then(|| account.user_domain_id.to_string()),
            roles,
            delegated: account.delegated,
        })
    }

    /// Whether this is a binding that sync makes for this user. The role is checked as well as the
    /// prefix, since one user's id can be the start of another's.
    pub fn owns(&self, binding: &RoleBinding) -> bool {
        binding.role_ref.kind == "ClusterRole"
            && binding.metadata.name == Some(self.binding_name(&binding.role_ref.name))
    }

    /// The changes to the bindings that the plan [owns](Self::owns), deletions first.
    pub fn changes(&self, owned: Vec<RoleBinding>) -> Vec<Change> {
        let (kept, lost): (Vec<_>, Vec<_>) = owned
            .into_iter()
            .partition(|binding| self.delegated || self.roles.contains(&binding.role_ref.name));
        let mut changes: Vec<Change> = lost.into_iter().map(Change::Delete).collect();
        let Some(user_name) = &self.user_name else {
            return changes;
        };
        let user = Subject {
            api_group: Some(RBAC_GROUP.to_owned()),
            kind: "User".to_owned(),
            name: user_name.clone(),
            namespace: None,
        };

        for role in self.roles.iter().filter(|role| can_bind(role)) {
            if !kept.iter().any(|binding| binding.role_ref.name == *role) {
                changes.push(Change::Create(self.binding(role, &user)));
            }
        }
        changes.extend(kept.into_iter().filter_map(|mut binding| {
            let is_bound = binding
                .subjects
                .iter()
                .flatten()
                .any(|subject| *subject == user);
            let own = binding.metadata.labels.get_or_insert_default();
            let before = own.clone();
            own.remove(labels::NAME);
            own.extend(self.labels());
            if is_bound {
                return (*own != before && !self.delegated).then_some(Change::Label(binding));
            }
            binding.subjects = Some(vec![user.clone()]);
            Some(Change::Update(binding))
        }));
        changes
    }

    /// Whether another user's binding, with this plan's [name label](Self::name_label), is as sync
    /// made it, and so grants its role to this user alone.
    pub fn would_inherit(&self, binding: &RoleBinding) -> bool {
        let subjects = binding.subjects.as_deref().unwrap_or_default();
        matches!(subjects, [only] if only.kind == "User" && Some(&only.name) == self.user_name.as_ref())
    }

    pub fn name_label(&self) -> Option<String> {
        Some(labels::value(&[
            self.unique_in.as_ref()?,
            self.user_name.as_ref()?,
        ]))
    }

    pub fn binding_name(&self, role: &str) -> String {
        format!("{}_{role}", self.user_id)
    }

    fn labels(&self) -> BTreeMap<String, String> {
        let user = (labels::USER.to_owned(), labels::value(&[&self.user_id]));
        let name = self
            .name_label()
            .map(|value| (labels::NAME.to_owned(), value));
        [user].into_iter().chain(name).collect()
    }

    fn binding(&self, role: &str, user: &Subject) -> RoleBinding {
        let mut metadata = managed(self.binding_name(role));
        metadata
            .labels
            .get_or_insert_default()
            .extend(self.labels());
        RoleBinding {
            metadata,
            role_ref: RoleRef {
                api_group: RBAC_GROUP.to_owned(),
                kind: "ClusterRole".to_owned(),
                name: role.to_owned(),
            },
            subjects: Some(vec![user.clone()]),
        }
    }
}

/// Whether sync binds this role. It never binds Kubernetes' own roles, or an invalid name.
pub fn can_bind(role: &str) -> bool {
    is_usable(role) && !role.contains(['/', '%']) && !matches!(role, "." | "..")
}

/// The metadata of an object that sync creates.
pub fn managed(name: String) -> ObjectMeta {
    let label = (
        labels::MANAGED_BY.0.to_owned(),
        labels::MANAGED_BY.1.to_owned(),
    );
    ObjectMeta {
        name: Some(name),
        labels: Some([label].into()),
        ..ObjectMeta::default()
    }
}

#[cfg(test)]
impl Plan {
    pub fn example(roles: &[&str]) -> Self {
        let config = SyncConfig::from_yaml("data-types-to-sync: [role_assignments]");
        Self::new(&config, &Account::example(roles), Some("alice")).unwrap()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The bindings that a first login with these roles leaves.
    fn bindings(roles: &[&str]) -> Vec<RoleBinding> {
        let changes = Plan::example(roles).changes(Vec::new()).into_iter();
        changes
            .map(|change| match change {
                Change::Create(binding) => binding,
                other => panic!("{other:?}"),
            })
            .collect()
    }

    fn summary(plan: &Plan, owned: Vec<RoleBinding>) -> Vec<String> {
        let name = |change| match change {
            Change::Create(binding) => format!("create {}", binding.role_ref.name),
            Change::Update(binding) => format!("update {}", binding.role_ref.name),
            Change::Label(binding) => format!("label {}", binding.role_ref.name),
            Change::Delete(binding) => format!("delete {}", binding.role_ref.name),
        };
        plan.changes(owned).into_iter().map(name).collect()
    }

    #[test]
    fn a_binding_is_pinned() {
        let expected = json!([{
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "RoleBinding",
            "metadata": {"name": "u1_member", "labels": {
                "app.kubernetes.io/managed-by": "keystone-webhook",
                "keystone.openstack.org/user": "b3b63cb33d04f00d79291d37c20e627a",
                "keystone.openstack.org/user-name": "81bd8adc668d357b826ef5fd1cc7b87f",
            }},
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "member"},
            "subjects": [{"apiGroup": "rbac.authorization.k8s.io", "kind": "User", "name": "alice"}],
        }]);
        assert_eq!(
            json!(bindings(&["member", "member", "system:node", "a/b", "50%"])),
            expected
        );
    }

    #[test]
    fn only_the_difference_is_written() {
        let plan = Plan::example(&["member", "reader"]);
        assert_eq!(summary(&plan, bindings(&["reader", "member"])), [""; 0]);
        assert_eq!(
            summary(&plan, bindings(&["admin", "reader"])),
            ["delete admin", "create member"]
        );
    }

    #[test]
    fn a_renamed_user_has_the_subject_replaced() {
        let plan = Plan {
            user_name: Some("alicia".into()),
            ..Plan::example(&["member"])
        };
        assert_eq!(summary(&plan, bindings(&["member"])), ["update member"]);
    }

    #[test]
    fn an_older_binding_gains_the_labels() {
        let mut older = bindings(&["member"]);
        older[0].metadata.labels = None;
        assert_eq!(
            summary(&Plan::example(&["member"]), older),
            ["label member"]
        );
    }

    #[test]
    fn a_delegated_token_deletes_nothing() {
        let plan = Plan {
            delegated: true,
            ..Plan::example(&["reader"])
        };
        assert_eq!(summary(&plan, bindings(&["admin"])), ["create reader"]);
    }

    #[test]
    fn a_mapped_name_gains_no_binding_but_a_lost_role_still_goes() {
        let plan = Plan {
            user_name: None,
            ..Plan::example(&["member", "reader"])
        };
        assert_eq!(
            summary(&plan, bindings(&["admin", "member"])),
            ["delete admin"]
        );
    }

    #[test]
    fn the_bindings_of_others_are_not_owned() {
        let plan = Plan::example(&[]);
        let mut binding = bindings(&["member"]).remove(0);
        assert!(plan.owns(&binding));
        binding.metadata.name = Some("u1_smith_member".into());
        assert!(!plan.owns(&binding));
    }

    #[test]
    fn blacklists_and_the_namespace_use_the_raw_project_name() {
        let mut account = Account::example(&[]);
        account.project_domain_id = "partner".into();
        let namespace = |setting: &str| {
            let config =
                SyncConfig::from_yaml(&format!("data-types-to-sync: [projects]\n{setting}"));
            Plan::new(&config, &account, None).map(|plan| plan.namespace)
        };
        assert_eq!(
            namespace("namespace-format: '%d-%n-%i'").unwrap(),
            "default-demo-p1"
        );
        assert_eq!(namespace("projects-blacklist: [p1]"), None);
        assert_eq!(namespace("projects-name-blacklist: [demo]"), None);
    }
}
