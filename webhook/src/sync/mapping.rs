//! Role mappings: the groups and the name that an operator gives the holders of a role.

use super::Login;
use crate::authn::Identity;
use crate::authn::names::is_shaped_like_id;

#[derive(Debug, PartialEq)]
pub struct RoleMapping {
    pub role: String,
    pub username: Option<String>,
    pub groups: Vec<String>,
    /// Ids or names. Nothing: every project.
    pub projects: Option<Vec<String>>,
}

/// What the mappings add to one identity.
#[derive(Debug, Default, PartialEq)]
pub struct Mapped<'a> {
    pub username: Option<&'a str>,
    pub groups: Vec<&'a str>,
}

impl<'a> Mapped<'a> {
    pub fn is_empty(&self) -> bool {
        self.username.is_none() && self.groups.is_empty()
    }

    pub fn add_to(self, identity: &mut Identity<'a>) {
        if let Some(username) = self.username {
            identity.username = username.into();
        }
        for group in self.groups {
            if !identity.groups.iter().any(|own| own == group) {
                identity.groups.push(group.into());
            }
        }
    }
}

pub fn apply<'a>(mappings: &'a [RoleMapping], login: &Login) -> Mapped<'a> {
    let is_own = |project: &String| {
        project == login.project_id
            || (project == login.project_name && !is_shaped_like_id(project))
    };
    let mut mapped = Mapped::default();
    for mapping in mappings {
        let in_project = mapping
            .projects
            .as_ref()
            .is_none_or(|projects| projects.iter().any(is_own));
        if in_project && login.roles.contains(&mapping.role) {
            mapped.username = mapping.username.as_deref().or(mapped.username);
            mapped
                .groups
                .extend(mapping.groups.iter().map(String::as_str));
        }
    }
    mapped
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sync::SyncConfig;

    #[test]
    fn groups_add_up_and_the_last_name_wins() {
        let config = SyncConfig::from_yaml(
            "role-mappings:
            - {keystone-role: member, username: first, groups: [a]}
            - {keystone-role: admin, username: root, groups: [b]}
            - {keystone-role: reader, username: last}
            - {keystone-role: member, groups: ['system:masters']}",
        );
        let roles = ["reader".into(), "member".into()];
        let mapped = apply(&config.role_mappings, &Login::example(&roles));
        assert_eq!(mapped.username, Some("last"));
        assert_eq!(mapped.groups, ["a", "system:masters"]);
    }

    #[test]
    fn a_list_of_projects_confines_a_mapping() {
        const ID: &str = "0123456789abcdef0123456789abcdef";
        let config = SyncConfig::from_yaml(&format!(
            "role-mappings:
            - {{keystone-role: member, groups: [by-name], projects: [demo]}}
            - {{keystone-role: member, groups: [by-id], projects: [{ID}]}}
            - {{keystone-role: member, groups: [nowhere], projects: []}}"
        ));
        let roles = ["member".into()];
        let groups = |project_id, project_name| {
            let login = Login {
                project_id,
                project_name,
                ..Login::example(&roles)
            };
            apply(&config.role_mappings, &login).groups
        };
        assert_eq!(groups("p", "demo"), ["by-name"]);
        assert_eq!(groups(ID, "other"), ["by-id"]);
        assert_eq!(groups("p", "partner/demo"), [""; 0]);
        assert_eq!(groups("p", ID), [""; 0]);
    }
}
