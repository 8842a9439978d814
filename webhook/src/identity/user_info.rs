//! An account as the API server sees it. It is named at each review, since the policy and the sync
//! config have a say, and change while the account is cached.

use std::borrow::Cow;
use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use super::account::Account;
use super::names::{self, DEFAULT_DOMAIN_ID, HomeDomains, READ_ONLY_PREFIX};

/// How the flags say to name users, groups and projects.
#[derive(Clone, Debug)]
pub struct Naming {
    pub home: HomeDomains,
    /// Whether a token has no prefix at all if the operator's files name its project.
    pub has_home_projects: bool,
    /// No flag says who is admitted, so a role may be held in any project of the cloud.
    pub is_admission_assumed: bool,
    /// Whether each role adds a group.
    pub role_groups: bool,
    /// Whether the extras name the token, and its application credential or trust.
    pub credential_extras: bool,
}

impl Default for Naming {
    fn default() -> Self {
        Self {
            home: HomeDomains::Only(vec![DEFAULT_DOMAIN_ID.to_owned()]),
            has_home_projects: false,
            is_admission_assumed: false,
            role_groups: true,
            credential_extras: true,
        }
    }
}

/// What the policy and the sync config say of one account.
#[derive(Clone, Copy, Default)]
pub struct Live<'a> {
    /// One of them has the id of its project.
    pub is_project_named: bool,
    /// The policy has the id of any project.
    pub names_projects: bool,
    /// Sync binds the role groups, so they are needed whatever the flags say.
    pub binds_role_groups: bool,
    pub mappings: &'a [RoleMapping],
}

/// The groups and the name that an operator gives the holders of a role.
#[derive(Debug, PartialEq)]
pub struct RoleMapping {
    pub role: String,
    pub username: Option<String>,
    pub groups: Vec<String>,
    /// Ids or names. `None` means every project.
    pub projects: Option<Vec<String>>,
}

impl RoleMapping {
    /// Whether it gives a group or a name, and lists no projects.
    pub fn is_open(&self) -> bool {
        self.projects.is_none() && (self.username.is_some() || !self.groups.is_empty())
    }

    fn applies_to(&self, account: &Account, project_name: &str) -> bool {
        let is_own = |project: &String| {
            **project == *account.project_id
                || (project == project_name && !names::is_shaped_like_id(project))
        };
        self.projects.as_ref().is_none_or(|it| it.iter().any(is_own))
            && account.roles.iter().any(|role| **role == *self.role)
    }
}

impl Naming {
    /// Whether [`Live::is_project_named`] changes any of the account's names.
    pub fn depends_on_project(&self, account: &Account) -> bool {
        let own = [
            (&account.user_domain_id[..], &account.user_name[..]),
            (&*account.project_domain_id, &*account.project_name),
        ];
        let groups = account.groups.iter().map(|it| (&*it.domain_id, &*it.name));
        self.has_home_projects
            && (own.into_iter().chain(groups))
                .any(|(domain_id, name)| self.home.qualify(domain_id, name) != name)
    }

    /// Whether [`Live::is_project_named`] decides if one of `mappings` applies to the account.
    pub fn confines(&self, mappings: &[RoleMapping], account: &Account) -> bool {
        self.is_admission_assumed
            && (mappings.iter()).any(|it| it.is_open() && it.applies_to(account, ""))
    }

    /// Only for an account that is admitted.
    pub fn user_info<'a>(&self, account: &'a Account, live: Live<'a>) -> UserInfo<'a> {
        let home = match self.has_home_projects && live.is_project_named {
            true => &HomeDomains::All,
            false => &self.home,
        };
        let is_read_only = account.is_read_only();
        let project_name = home.qualify(&account.project_domain_id, &account.project_name);
        let is_stranger =
            self.is_admission_assumed && live.names_projects && !live.is_project_named;
        let applies = |mapping: &&RoleMapping| {
            mapping.applies_to(account, &project_name) && !(is_stranger && mapping.is_open())
        };
        let mappings: Vec<_> = live.mappings.iter().filter(applies).collect();

        let mut own_name = home.qualify(&account.user_domain_id[..], &account.user_name[..]);
        let mut mapped_name = mappings.iter().rev().find_map(|it| it.username.as_deref());
        let mut groups = Vec::new();
        if is_read_only {
            own_name = [READ_ONLY_PREFIX, &own_name].concat().into();
            mapped_name = None;
        } else {
            let listed = account.groups.iter();
            let listed = listed.filter(|it| names::is_usable_group(&it.domain_id, &it.name));
            groups.extend(listed.map(|it| home.qualify(&it.domain_id, &it.name)));
            groups.extend(usable_ids(account.federated_groups.iter().flatten().map(|id| &**id)));
        }
        groups.extend(usable_ids([&*account.project_id]));
        // The role group is how a binding reaches a read-only token.
        if self.role_groups || live.binds_role_groups || is_read_only {
            let roles = account.roles.iter();
            groups.extend(roles.map(|role| names::role_group(&account.project_id, role).into()));
        }
        groups.extend(mappings.iter().flat_map(|it| &it.groups).map(Cow::from));

        let shown = |id: &'a Option<Box<str>>| id.as_deref().filter(|_| self.credential_extras);
        UserInfo {
            username: mapped_name.map_or_else(|| own_name.clone(), Cow::from),
            own_name,
            uid: &account.user_id,
            groups: without_repeats(groups),
            extra: Extra {
                roles: &account.roles,
                project_id: [&account.project_id],
                project_name: [project_name],
                user_domain_id: [&account.user_domain_id],
                user_domain_name: [&account.user_domain_name],
                credential_id: shown(&account.audit_id).map(|id| [format!("KeystoneAuditID={id}")]),
                application_credential_id: shown(&account.application_credential_id).map(|id| [id]),
                trust_id: shown(&account.trust_id).map(|id| [id]),
            },
        }
    }
}

fn usable_ids<'a>(ids: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = Cow<'a, str>> {
    let ids = ids.into_iter().filter(|id| names::is_usable(id));
    ids.map(Cow::from)
}

fn without_repeats(mut groups: Vec<Cow<'_, str>>) -> Vec<Cow<'_, str>> {
    let mut seen = HashSet::with_capacity(groups.len());
    let is_first: Vec<_> = groups.iter().map(|group| seen.insert(&**group)).collect();
    let mut is_first = is_first.into_iter();
    groups.retain(|_| is_first.next() == Some(true));
    groups
}

/// A TokenReview's `status.user`.
#[derive(Serialize)]
pub struct UserInfo<'a> {
    pub username: Cow<'a, str>,
    /// The name before any role mapping.
    #[serde(skip)]
    pub own_name: Cow<'a, str>,
    pub uid: &'a str,
    pub groups: Vec<Cow<'a, str>>,
    pub extra: Extra<'a>,
}

impl UserInfo<'_> {
    /// The JSON that goes into a reply.
    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("strings and lists always serialise")
    }
}

/// Kubernetes makes each value a list, even if there is only one.
#[derive(Serialize)]
pub struct Extra<'a> {
    #[serde(rename = "alpha.kubernetes.io/identity/roles")]
    roles: &'a [Box<str>],
    #[serde(rename = "alpha.kubernetes.io/identity/project/id")]
    project_id: [&'a str; 1],
    #[serde(rename = "alpha.kubernetes.io/identity/project/name")]
    project_name: [Cow<'a, str>; 1],
    #[serde(rename = "alpha.kubernetes.io/identity/user/domain/id")]
    user_domain_id: [&'a str; 1],
    #[serde(rename = "alpha.kubernetes.io/identity/user/domain/name")]
    user_domain_name: [&'a str; 1],
    // The rest are for the cluster's audit log.
    #[serde(rename = "authentication.kubernetes.io/credential-id")]
    #[serde(skip_serializing_if = "Option::is_none")]
    credential_id: Option<[String; 1]>,
    #[serde(rename = "keystone.openstack.org/application-credential-id")]
    #[serde(skip_serializing_if = "Option::is_none")]
    application_credential_id: Option<[&'a str; 1]>,
    #[serde(rename = "keystone.openstack.org/trust-id")]
    #[serde(skip_serializing_if = "Option::is_none")]
    trust_id: Option<[&'a str; 1]>,
}

/// The extras that a policy reads back from a SubjectAccessReview. Go writes an empty list as `null`.
#[derive(Default, Deserialize)]
pub struct ReturnedExtra {
    #[serde(rename = "alpha.kubernetes.io/identity/roles")]
    pub roles: Option<Vec<String>>,
    #[serde(rename = "alpha.kubernetes.io/identity/project/id")]
    pub project_ids: Option<Vec<String>>,
    #[serde(rename = "alpha.kubernetes.io/identity/project/name")]
    pub project_names: Option<Vec<String>>,
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    /// A federated user of another domain than her project's, with groups good and bad.
    fn alice(roles: &[&str]) -> Account {
        let mut account = Account::example(roles);
        account.user_domain_id = "d".into();
        account.project_domain_id = "e".into();
        account.federated_groups = from_value(json!(["g", "g", "system:x"])).unwrap();
        account.groups = from_value(json!([
            { "name": "ops", "domain_id": "default" },
            { "name": "ops", "domain_id": "d" },
            { "name": "system:masters", "domain_id": "default" },
        ]))
        .unwrap();
        account
    }

    /// The username, the project's name, and the groups.
    fn names(naming: &Naming, account: &Account, live: Live) -> String {
        let user = naming.user_info(account, live);
        let extra: ReturnedExtra = from_value(json!(user.extra)).unwrap();
        assert_eq!(json!(extra.roles), json!(account.roles));
        assert_eq!(extra.project_ids.unwrap(), [&*account.project_id]);
        let project = extra.project_names.unwrap().concat();
        format!("{} in {project}: {}", user.username, user.groups.join(" "))
    }

    fn mapping(role: &str, username: Option<&str>, group: &str) -> RoleMapping {
        RoleMapping {
            role: role.into(),
            username: username.map(String::from),
            groups: vec![group.into()],
            projects: None,
        }
    }

    fn mapped(mappings: &[RoleMapping]) -> Live<'_> {
        Live { mappings, ..Live::default() }
    }

    fn without_role_groups() -> Naming {
        Naming { role_groups: false, ..Naming::default() }
    }

    #[test]
    fn each_name_is_qualified_by_its_own_domain_unless_the_project_is_at_home() {
        let (account, mut naming) = (alice(&["member"]), Naming::default());
        let qualified = "d/alice in e/demo: ops d/ops g p1 keystone:p1:member";
        let named = Live { is_project_named: true, ..Live::default() };
        assert_eq!(names(&naming, &account, named), qualified);
        assert!(!naming.depends_on_project(&account));

        naming.has_home_projects = true;
        assert_eq!(names(&naming, &account, Live::default()), qualified);
        let bare = "alice in demo: ops g p1 keystone:p1:member";
        assert_eq!(names(&naming, &account, named), bare);
        assert!(naming.depends_on_project(&account));
        assert!(!naming.depends_on_project(&Account::example(&[])));
    }

    #[test]
    fn mapped_groups_add_up_and_the_last_name_wins() {
        let mappings = [
            mapping("member", Some("first"), "a"),
            mapping("admin", Some("root"), "b"),
            mapping("reader", Some("last"), "a"),
            mapping("member", None, "system:masters"),
        ];
        let account = Account::example(&["reader", "member"]);
        assert_eq!(
            names(&without_role_groups(), &account, mapped(&mappings)),
            "last in demo: p1 a system:masters"
        );
    }

    #[test]
    fn an_assumed_admission_confines_an_open_mapping_to_the_named_projects() {
        let listed =
            RoleMapping { projects: Some(vec!["p1".into()]), ..mapping("admin", None, "listed") };
        let mappings = [mapping("admin", Some("root"), "open"), listed];
        let (account, everything) = (Account::example(&["admin"]), "root in demo: p1 open listed");
        for (is_admission_assumed, names_projects, is_project_named, expected) in [
            (true, true, false, "alice in demo: p1 listed"),
            (true, true, true, everything),
            (true, false, false, everything),
            (false, true, false, everything),
        ] {
            let naming = Naming { is_admission_assumed, ..without_role_groups() };
            let live = Live { names_projects, is_project_named, ..mapped(&mappings) };
            assert_eq!(names(&naming, &account, live), expected);
            assert_eq!(naming.confines(&mappings, &account), is_admission_assumed);
            assert!(!naming.confines(&mappings, &Account::example(&["member"])));
        }
    }

    #[test]
    fn a_list_of_projects_confines_a_mapping() {
        const ID: &str = "0123456789abcdef0123456789abcdef";
        let lists = [("name", &["demo"][..]), ("id", &[ID]), ("none", &[])];
        let mappings = lists.map(|(group, projects)| RoleMapping {
            projects: from_value(json!(projects)).unwrap(),
            ..mapping("member", None, group)
        });
        let groups = |id: &str, domain_id: &str, name: &str| {
            let mut account = Account::example(&["member"]);
            (account.project_id, account.project_name) = (id.into(), name.into());
            account.project_domain_id = domain_id.into();
            let user = without_role_groups().user_info(&account, mapped(&mappings));
            user.groups[1..].join(" ")
        };
        assert_eq!(groups("p", "default", "demo"), "name");
        assert_eq!(groups(ID, "default", "other"), "id");
        assert_eq!(groups("p", "partner", "demo"), "");
        assert_eq!(groups("p", "default", ID), "");
    }

    #[test]
    fn a_token_delegated_only_to_read_has_nothing_that_is_its_users() {
        let mappings = [mapping("reader", Some("d/alice"), "viewers")];
        let names = |roles, delegated| {
            let mut account = alice(roles);
            account.delegated = delegated;
            names(&without_role_groups(), &account, mapped(&mappings))
        };
        assert_eq!(
            names(&["reader"], true),
            "keystone:read-only:d/alice in e/demo: p1 keystone:p1:reader viewers"
        );
        for roles in [&["Reader"][..], &["k8s_viewer", "reader"], &["lb_Observer", "auditor"]] {
            assert!(names(roles, true).starts_with(READ_ONLY_PREFIX));
        }
        assert!(!names(&["viewer_admin"], true).starts_with(READ_ONLY_PREFIX));
        let whole = "d/alice in e/demo: ops d/ops g p1 viewers";
        assert_eq!(names(&["reader"], false), whole);
        assert_eq!(names(&["member", "reader"], true), whole);
    }
}
