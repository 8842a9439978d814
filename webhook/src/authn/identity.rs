//! The user as the API server gets to see it.

use std::borrow::Cow;

use serde::Serialize;

use super::Account;

/// A TokenReview's `status.user`. It borrows from the cached account.
#[derive(Serialize)]
pub struct Identity<'a> {
    pub username: Cow<'a, str>,
    uid: &'a str,
    pub groups: Vec<Cow<'a, str>>,
    extra: Extra<'a>,
}

#[derive(Serialize)]
struct Extra<'a> {
    #[serde(rename = "alpha.kubernetes.io/identity/roles")]
    roles: &'a [String],
    #[serde(rename = "alpha.kubernetes.io/identity/project/id")]
    project_id: [&'a str; 1],
    #[serde(rename = "alpha.kubernetes.io/identity/project/name")]
    project_name: [&'a str; 1],
    #[serde(rename = "alpha.kubernetes.io/identity/user/domain/id")]
    user_domain_id: [&'a str; 1],
    #[serde(rename = "alpha.kubernetes.io/identity/user/domain/name")]
    user_domain_name: [&'a str; 1],
}

impl Identity<'_> {
    pub fn json(&self) -> String {
        serde_json::to_string(self).expect("strings and lists always serialise")
    }
}

impl Account {
    pub fn identity(&self) -> Identity<'_> {
        Identity {
            username: Cow::from(&self.names.user),
            uid: &self.user_id,
            groups: self.names.groups.iter().map(Cow::from).collect(),
            extra: Extra {
                roles: &self.roles,
                project_id: [&self.project_id],
                project_name: [&self.names.project],
                user_domain_id: [&self.user_domain.id],
                user_domain_name: [&self.user_domain.name],
            },
        }
    }
}
