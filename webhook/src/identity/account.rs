//! The one record of a token: what Keystone said of it, in Keystone's own names.
//!
//! A cluster token carries the record as its claims, so a webhook admits and names the user by its
//! own rules, whichever kind of token it gets.

use std::collections::HashSet;
use std::sync::atomic::AtomicU8;

use chrono::serde::ts_milliseconds;
use chrono::{DateTime, Utc};
use keystone_shared::{Group, TokenInfo};
use serde::{Deserialize, Serialize};

use super::group_claim::{self, GroupName};
use super::shared::{HeapBytes, Pool, Shared};
use crate::clock::Skew;

/// How the names of roles that only read end, as in Magnum's `k8s_viewer`.
const READING_ROLES: [&str; 4] = ["reader", "viewer", "observer", "auditor"];

static NAMES: Pool<str> = Pool::new();
static LISTS: Pool<[Box<str>]> = Pool::new();
static GROUPS: Pool<[GroupName]> = Pool::new();

/// A user in a project. A confined token has the record of the token that it was made from.
///
/// No claim may start with `openstack_`, which marks a token as one to pass to Keystone.
#[derive(Default, Serialize, Deserialize)]
pub struct Account {
    #[serde(rename = "sub")]
    pub user_id: Box<str>,
    pub user_name: Box<str>,
    pub user_domain_id: Shared<str>,
    pub user_domain_name: Shared<str>,
    /// Empty for a token with no project, which is never admitted.
    pub project_id: Shared<str>,
    pub project_name: Shared<str>,
    pub project_domain_id: Shared<str>,
    pub roles: Shared<[Box<str>]>,
    /// How the user logged in.
    #[serde(rename = "amr")]
    methods: Shared<[Box<str>]>,
    /// Keystone's id for the token. It is no secret.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub audit_id: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub application_credential_id: Option<Box<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trust_id: Option<Box<str>>,
    /// Who gave that trust. An older issuer leaves it out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trustor_id: Option<Box<str>>,
    #[serde(rename = "keystone_groups", with = "group_claim")]
    pub groups: Shared<[GroupName]>,
    /// Ids. Only a federated user has the list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub federated_groups: Option<Box<[Box<str>]>>,
    /// From an application credential, a trust or OAuth, so the user may hold more than `roles`.
    pub delegated: bool,
    #[serde(rename = "validated_at_ms", with = "ts_milliseconds")]
    pub validated_at: DateTime<Utc>,
    /// Of the Keystone token, if that is the one in hand.
    #[serde(skip)]
    pub expires_at: DateTime<Utc>,
    /// From Keystone's clock, at the validation.
    #[serde(skip)]
    pub skew: Skew,
    /// The record came in a cluster token.
    #[serde(skip)]
    pub is_from_issuer: bool,
    /// Stands for the outcome in its last audit line. It is 0 before the first.
    #[serde(skip)]
    pub audited_outcome: AtomicU8,
}

impl Account {
    /// It lacks the groups that Keystone lists, until [`Self::join`].
    pub fn of(token: &TokenInfo, validated_at: DateTime<Utc>) -> Self {
        let (user, is_confined) = (&token.user, token.is_confined());
        let trust = token.trust.as_ref().filter(|_| !is_confined);
        let credential = token.application_credential.as_ref();
        // A step from one token to the next says nothing of how the user logged in.
        let methods = token.methods.iter().filter(|method| *method != "token");
        let mapped = user.federation.as_ref().map(|it| it.groups.iter());
        let mut account = Self {
            user_id: text(&user.id),
            user_name: text(&user.name),
            user_domain_id: NAMES.share(text(&user.domain.id)),
            user_domain_name: NAMES.share(text(&user.domain.name)),
            roles: LISTS.share(sorted(token.roles.iter().map(|role| &role.name))),
            methods: LISTS.share(sorted(methods)),
            groups: GROUPS.share(Box::default()),
            audit_id: token.audit_ids.first().map(text),
            application_credential_id: credential.map(|credential| text(&credential.id)),
            trust_id: trust.map(|trust| text(&trust.id)),
            trustor_id: trust.map(|trust| text(&trust.trustor_user.id)),
            federated_groups: mapped.map(|groups| sorted(groups.map(|group| &group.id))),
            delegated: token.is_delegated() && !is_confined,
            validated_at,
            expires_at: token.expires_at,
            ..Self::default()
        };
        if let Some(project) = &token.project {
            account.project_id = NAMES.share(text(&project.id));
            account.project_name = NAMES.share(text(&project.name));
            account.project_domain_id = NAMES.share(text(&project.domain.id));
        }
        account
    }

    /// Adds the groups that Keystone lists for the user of `token`.
    pub fn join(&mut self, groups: &[Group], token: &TokenInfo) {
        if self.is_read_only() {
            return;
        }
        let name = |group: &Group| GroupName {
            name: text(&group.name),
            domain_id: text(&group.domain_id),
        };
        self.groups = GROUPS.share(groups.iter().map(name).collect());
        // A trust's Fernet token has no room for the mapped groups. The listing marks them.
        if token.is_confined() && self.federated_groups.is_none() {
            let mapped = groups.iter().filter(|it| it.membership_expires_at.is_some());
            let ids = sorted(mapped.map(|group| &group.id));
            self.federated_groups = (!ids.is_empty()).then_some(ids);
        }
    }

    /// Whether it was delegated only to read, and so must not get what is bound to its user.
    pub fn is_read_only(&self) -> bool {
        // Keystone's own policies ignore the case of a role.
        let only_reads = |role: &str| {
            let role = role.to_ascii_lowercase();
            READING_ROLES.iter().any(|end| role.ends_with(end))
        };
        self.delegated && self.roles.iter().all(|role| only_reads(role))
    }

    /// Whether a newer record of the same token has this user, project and roles.
    pub fn is_still(&self, newer: &Self) -> bool {
        self.user_id == newer.user_id
            && self.user_name == newer.user_name
            && self.user_domain_name == newer.user_domain_name
            && self.project_id == newer.project_id
            && self.project_name == newer.project_name
            && self.roles == newer.roles
    }

    /// Whether a newer listing lacks one of its groups.
    pub fn has_left_a_group(&self, groups: &[Group]) -> bool {
        let current: HashSet<_> = groups.iter().map(|it| (&*it.domain_id, &*it.name)).collect();
        let is_current = |it: &GroupName| current.contains(&(&*it.domain_id, &*it.name));
        !self.groups.iter().all(is_current)
    }

    /// An estimate of the memory that it takes.
    pub fn bytes(&self) -> usize {
        let names = [
            &self.user_domain_id,
            &self.user_domain_name,
            &self.project_id,
            &self.project_name,
            &self.project_domain_id,
        ];
        let own = ([&self.user_id, &self.user_name].into_iter())
            .chain(&self.audit_id)
            .chain(&self.application_credential_id)
            .chain(&self.trust_id)
            .chain(&self.trustor_id);
        let parts = (own.map(HeapBytes::heap_bytes))
            .chain(names.map(HeapBytes::heap_bytes))
            .chain([&self.roles, &self.methods].map(HeapBytes::heap_bytes))
            .chain(self.federated_groups.iter().map(HeapBytes::heap_bytes));
        size_of::<Self>() + self.groups.heap_bytes() + parts.sum::<usize>()
    }
}

fn text(text: impl AsRef<str>) -> Box<str> {
    text.as_ref().into()
}

/// Each Keystone process has its own order, which would split the API server's caches.
fn sorted<'a>(texts: impl Iterator<Item = &'a String>) -> Box<[Box<str>]> {
    let mut texts: Box<[_]> = texts.map(text).collect();
    texts.sort_unstable();
    texts
}

#[cfg(test)]
impl Account {
    /// alice, of the default domain, in the project demo.
    pub fn example(roles: &[&str]) -> Self {
        Self {
            user_id: "u1".into(),
            user_name: "alice".into(),
            user_domain_id: "default".into(),
            user_domain_name: "Default".into(),
            project_id: "p1".into(),
            project_name: "demo".into(),
            project_domain_id: "default".into(),
            roles: LISTS.share(roles.iter().map(text).collect()),
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;
    use serde_json::{Value, from_value, json};

    use super::*;
    use crate::identity::{Live, Naming};

    const NAME: &str = "reader|(system:)?[a-c/ é\"]{0,3}";
    const DOMAIN: &str = "default|d1";

    fn account(answer: &Value, groups: &Value) -> Account {
        let token: TokenInfo = from_value(answer.clone()).unwrap();
        let mut account = Account::of(&token, DateTime::UNIX_EPOCH);
        account.join(&from_value::<Vec<Group>>(groups.clone()).unwrap(), &token);
        account
    }

    fn trust(trustor: &str, impersonation: bool) -> Value {
        json!({"id": "t1", "impersonation": impersonation, "trustor_user": {"id": trustor}, "trustee_user": {"id": "u1"}})
    }

    #[test]
    fn a_trust_to_oneself_that_came_from_a_delegation_stays_one() {
        let named = json!({"id": "u1", "name": "n", "domain": {"id": "d", "name": "D"}});
        for method in ["password", "application_credential", "ec2credential", "oauth1"] {
            let answer = json!({
                "user": named, "methods": ["token", method], "OS-TRUST:trust": trust("u1", false),
                "expires_at": "2030-01-01T00:00:00Z",
            });
            assert_eq!(account(&answer, &json!([])).delegated, method != "password");
        }
    }

    prop_compose! {
        /// A validation and a listing.
        fn answers()(
            (user, project) in ((NAME, DOMAIN), (NAME, DOMAIN)),
            roles in vec(NAME, 1..3),
            groups in vec((NAME, DOMAIN), 0..4),
            mapped in option::of(vec("[a-c]{2}", 1..3)),
        ) -> (Value, Value) {
            let named = |id, (name, domain): &(String, String)| json!({"id": id, "name": name, "domain": {"id": domain, "name": "D"}});
            let mut answer = json!({
                "user": named("u1", &user), "project": named("p1", &project), "audit_ids": ["a1", "a0"],
                "roles": Value::from_iter(roles.iter().map(|name| json!({"name": name}))),
                "methods": ["password"], "expires_at": "2030-01-01T00:00:00Z",
            });
            let listed = groups.iter().map(|(name, domain)| json!({"id": "g", "name": name, "domain_id": domain, "membership_expires_at": null}));
            let kept = mapped.iter().flatten().map(|id| json!({"id": id, "name": id, "domain_id": "d1", "membership_expires_at": "2030"}));
            let listing = Value::from_iter(listed.chain(kept));
            if let Some(ids) = mapped {
                answer["user"]["OS-FEDERATION"] = json!({"groups": Value::from_iter(ids.iter().rev().map(|id| json!({"id": id})))});
            }
            (answer, listing)
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_claims_give_the_identity_that_keystones_answers_give(
            (mut answer, groups) in answers(),
            made_from in "OS-TRUST:trust|application_credential|OS-OAUTH1|nothing",
        ) {
            answer[made_from] = trust("u2", false);
            let account = account(&answer, &groups);
            let claims = serde_json::to_string(&account).unwrap();
            let read: Account = serde_json::from_str(&claims).unwrap();
            let user = |account| Naming::default().user_info(account, Live::default()).json();
            prop_assert_eq!(user(&read), user(&account));
            prop_assert_eq!(&read.trustor_id, &account.trustor_id);
            prop_assert!(!claims.contains("openstack_"));
        }

        #[test]
        fn only_a_trust_to_oneself_without_impersonation_has_the_ordinary_record(
            (mut answer, groups) in answers(),
            (trustor, impersonation) in ("u1|u2", any::<bool>()),
            is_fernet: bool,
        ) {
            let ordinary = json!(account(&answer, &groups));
            answer["OS-TRUST:trust"] = trust(&trustor, impersonation);
            answer["methods"] = json!(["token", "password"]);
            if is_fernet {
                answer["user"]["OS-FEDERATION"] = Value::Null;
            }
            let is_confined = trustor == "u1" && !impersonation;
            prop_assert_eq!(json!(account(&answer, &groups)) == ordinary, is_confined);
        }
    }
}
