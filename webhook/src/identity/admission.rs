//! Which tokens may log in to this cluster at all, and the closed list of reasons why not.

use std::collections::HashSet;

use keystone_shared::TokenInfo;
use keystone_shared::text::shell_word;

use super::account::Account;
use super::names::{is_shaped_like_id, is_usable_in};

/// Why a token that Keystone was asked about, or that an issuer signed, may not log in.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("Keystone does not accept the token: it is expired, revoked or not this cloud's")]
    Invalid,
    #[error(
        "the token's trust is void: the user who gave it has lost one of its roles, or is disabled"
    )]
    VoidTrust,
    #[error(
        "the token is of an impersonating trust, or Keystone's policy does not let a token validate itself"
    )]
    Impersonation,
    #[error("the token is not scoped to a project")]
    NoProject,
    #[error("the application credential has access rules, which a cluster cannot enforce")]
    AccessRules,
    #[error("the token is bound to a client certificate, which a webhook cannot check")]
    CertificateBound,
    #[error("the user's name has a reserved prefix, a control character or a space at one end")]
    UnusableName,
    /// With the flags that are missing.
    #[error("not admitted; to admit this user, add {0}")]
    NotAdmitted(String),
    #[error("not admitted; {0}")]
    Excluded(#[from] Excluded),
    #[error("the cluster token is for the audience {given}, and --audience has {own}")]
    Audience { given: String, own: String },
}

impl Refusal {
    /// Refuses a kind of token that no cluster can take, whoever holds it.
    pub fn of_kind(token: &TokenInfo) -> Result<(), Self> {
        // With the role admin, such a token does validate itself, and shows its trustor as the user.
        if token.impersonates() {
            Err(Self::Impersonation)
        } else if token.has_access_rules() {
            Err(Self::AccessRules)
        } else if token.oauth2_credential.is_some() {
            Err(Self::CertificateBound)
        } else {
            Ok(())
        }
    }

    /// The `reason` in the audit line.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Invalid => "invalid",
            Self::VoidTrust => "void_trust",
            Self::Impersonation => "impersonation",
            Self::NoProject => "no_project",
            Self::AccessRules => "access_rules",
            Self::CertificateBound => "certificate_bound",
            Self::UnusableName => "unusable_name",
            Self::NotAdmitted(_) | Self::Excluded(_) => "not_admitted",
            Self::Audience { .. } => "audience",
        }
    }

    /// How to let the token in. `account` is what is known of it.
    pub fn hint(&self, account: Option<&Account>) -> String {
        let text = match self {
            Self::Invalid => {
                "if --keystone-url is the user's cloud, have them run: kubectl keystone login"
            }
            Self::VoidTrust => "with a confined token, have the user run: kubectl keystone login",
            Self::Impersonation => "use a trust without impersonation",
            Self::NoProject => "have the user pick a project from: kubectl keystone projects",
            Self::AccessRules => "use an application credential with no access rules",
            Self::CertificateBound => "use a login without a client certificate",
            Self::UnusableName => "rename the user in Keystone",
            Self::NotAdmitted(flags) => return format!("restart the server, and add: {flags}"),
            Self::Excluded(why) => return why.hint(account.unwrap_or(&Account::default())),
            Self::Audience { given, .. } => {
                let flag = shell_word(given);
                return format!("{IF_OURS}, restart the server, and add: --audience {flag}");
            }
        };
        text.into()
    }
}

/// An issuer signs for any audience, and whoever runs that cluster can send its tokens here.
pub const IF_OURS: &str = "only if that audience is this cluster's own address and CA";

/// A condition of an [`Admission`] that an account fails, in the sync config's words.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Excluded {
    #[error("the user is in the sync config's admission.deny-users")]
    User,
    #[error("the user who gave the trust is in the sync config's admission.deny-users")]
    Trustor,
    #[error(
        "the user who gave the trust may be in the sync config's admission.deny-users; list only ids there, and upgrade the issuer if there is one"
    )]
    UnknownTrustor,
    #[error("the project's id is not in the sync config's admission.projects")]
    Project,
    #[error("the user's domain id is not in the sync config's admission.domains")]
    Domain,
    #[error("the token has no role from the sync config's admission.roles")]
    Roles,
}

impl Excluded {
    fn hint(self, account: &Account) -> String {
        let (user, trustor) = (&account.user_id, account.trustor_id.as_deref().unwrap_or_default());
        match self {
            Self::User => format!("take {user} and that user's name out of admission.deny-users"),
            Self::Trustor => format!("take {trustor} out of admission.deny-users"),
            Self::UnknownTrustor => "list only ids in admission.deny-users".into(),
            Self::Project => format!("add to admission.projects: {}", &*account.project_id),
            Self::Domain => format!("add to admission.domains: {}", &*account.user_domain_id),
            Self::Roles => {
                format!(
                    "grant a role of admission.roles, or add one of: {}",
                    account.roles.join(", ")
                )
            }
        }
    }
}

/// The flags give one, and the sync config a second that narrows it while the server runs.
///
/// All that is given must hold. `None` admits anybody, and an empty set nobody.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Admission {
    pub projects: Option<HashSet<String>>,
    pub user_domains: Option<HashSet<String>>,
    /// The token needs one of them.
    pub roles: Option<HashSet<String>>,
    /// Ids. A name is denied too, in every domain, or as `DOMAIN_ID/NAME` in one.
    pub denied_users: HashSet<String>,
}

impl Admission {
    /// As the flags' admission, which every token must pass first.
    pub fn admit(&self, account: &Account) -> Result<(), Refusal> {
        if account.project_id.is_empty() {
            return Err(Refusal::NoProject);
        }
        if !is_usable_in(&account.user_domain_id, &account.user_name) {
            return Err(Refusal::UnusableName);
        }
        let flags = self.unmet(account).map(|unmet| match unmet {
            Excluded::Project => Ok(format!("--allow-project {}", &*account.project_id)),
            Excluded::Domain => Ok(format!("--allow-domain {}", &*account.user_domain_id)),
            other => Err(other),
        });
        match flags.collect::<Result<Vec<_>, _>>()?.join(" ") {
            flags if flags.is_empty() => Ok(()),
            flags => Err(Refusal::NotAdmitted(flags)),
        }
    }

    /// The first condition that `account` fails.
    pub fn check(&self, account: &Account) -> Result<(), Excluded> {
        self.unmet(account).next().map_or(Ok(()), Err)
    }

    /// Whether `projects` lists this id.
    pub fn names_project(&self, id: &str) -> bool {
        self.projects.as_ref().is_some_and(|ids| ids.contains(id))
    }

    fn unmet(&self, account: &Account) -> impl Iterator<Item = Excluded> {
        let lacks = |list: &Option<HashSet<String>>, value: &str| {
            list.as_ref().is_some_and(|list| !list.contains(value))
        };
        let lacks_roles = (self.roles.as_ref())
            .is_some_and(|roles| !account.roles.iter().any(|role| roles.contains(&**role)));
        [
            self.denial(account),
            lacks(&self.projects, &account.project_id).then_some(Excluded::Project),
            lacks(&self.user_domains, &account.user_domain_id).then_some(Excluded::Domain),
            lacks_roles.then_some(Excluded::Roles),
        ]
        .into_iter()
        .flatten()
    }

    fn denial(&self, account: &Account) -> Option<Excluded> {
        let denied = Some(&self.denied_users).filter(|denied| !denied.is_empty())?;
        let qualified = format!("{}/{}", &*account.user_domain_id, account.user_name);
        let own = [&*account.user_id, &account.user_name, &qualified];
        if own.into_iter().any(|it| denied.contains(it)) {
            return Some(Excluded::User);
        }
        account.trust_id.as_ref()?;
        match account.trustor_id.as_deref() {
            Some(id) if denied.contains(id) => Some(Excluded::Trustor),
            // Keystone tells only a trustor's id, so any name in the list may be the trustor's.
            Some(_) if denied.iter().all(|it| is_shaped_like_id(it)) => None,
            _ => Some(Excluded::UnknownTrustor),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::{hash_set, vec};
    use proptest::option;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_account_is_admitted_only_if_every_given_key_holds(
            projects in option::of(hash_set("p[12]", 0..2)),
            user_domains in option::of(hash_set("default|other", 0..2)),
            roles in option::of(hash_set("[a-c]", 0..3)),
            denied_users in hash_set("u[1-4]", 0..2),
            held in vec("[a-c]", 0..3),
        ) {
            let expected = projects.iter().all(|ids| ids.contains("p1"))
                && user_domains.iter().all(|ids| ids.contains("default"))
                && roles.iter().all(|names| names.iter().any(|name| held.contains(name)))
                && !denied_users.contains("u1");
            let account = Account::example(&Vec::from_iter(held.iter().map(String::as_str)));
            let admission = Admission { projects, user_domains, roles, denied_users };
            prop_assert_eq!(admission.check(&account).is_ok(), expected);
            prop_assert_eq!(admission.admit(&account).is_ok(), expected);
        }
    }

    #[test]
    fn a_denial_reaches_the_user_and_every_trust_that_may_be_theirs() {
        use Excluded::{Trustor, UnknownTrustor, User};
        let (bob, carol) = (&*"b".repeat(32), &*"c".repeat(32));
        for (denied, trust, expected) in [
            (Some("alice"), None, Err(User)),
            (Some("default/alice"), None, Err(User)),
            (Some("partner/alice"), None, Ok(())),
            (Some(bob), Some(Some(bob)), Err(Trustor)),
            (Some(bob), Some(Some(carol)), Ok(())),
            (Some("bob"), Some(Some(carol)), Err(UnknownTrustor)),
            (Some(bob), Some(None), Err(UnknownTrustor)),
            (None, Some(None), Ok(())),
        ] {
            let admission = Admission {
                denied_users: denied.map(String::from).into_iter().collect(),
                ..Admission::default()
            };
            let mut account = Account::example(&[]);
            account.trust_id = trust.map(|_| "t1".into());
            account.trustor_id = trust.flatten().map(Box::from);
            assert_eq!(admission.check(&account), expected, "{denied:?} {trust:?}");
        }
    }
}
