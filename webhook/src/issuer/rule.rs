//! The rules of a printed configuration: their text in CEL, and what an API server makes of them.
//!
//! Nothing here interprets CEL. An expression is known only if it is one that we print.

use std::collections::{BTreeSet, HashSet};

use keystone_shared::text::shell_word;
use serde_json::Value;

use super::MAX_TOKEN_TTL;
use crate::identity::Admission;
use crate::identity::names::is_shaped_like_id;

/// A header drops the spaces around a name, so they must not hide a prefix.
const IS_FREE: &str =
    r#"!name.trim().startsWith("system:") && !name.trim().startsWith("kubeadm:")"#;
const OWN_NAMES: &str = r#"[string(claims.sub), string(claims.user_name), string(claims.user_domain_id) + "/" + string(claims.user_name)]"#;

type Names = BTreeSet<String>;

/// What must hold for a token.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    Lifetime,
    Projects(Names),
    Domains(Names),
    Roles(Names),
    DeniedUsers(Names),
    DeniedTrustors(Names),
    NoTrust,
    FreeUsername(Seen),
    FreeGroups(Seen),
}

/// Where a rule looks at a name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Seen {
    InClaims,
    /// Behind its prefix.
    InUser,
}

/// What the API server has made of a token's claims.
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

impl Rule {
    /// They decide as [`Admission::check`] does.
    pub fn of(admission: &Admission) -> Vec<Self> {
        let sorted = |names: &HashSet<String>| names.iter().cloned().collect::<Names>();
        let mut rules = Vec::new();
        rules.extend(admission.projects.as_ref().map(sorted).map(Self::Projects));
        rules.extend(admission.user_domains.as_ref().map(sorted).map(Self::Domains));
        rules.extend(admission.roles.as_ref().map(sorted).map(Self::Roles));
        let denied = sorted(&admission.denied_users);
        if !denied.is_empty() {
            rules.push(Self::DeniedUsers(denied.clone()));
            // A token has only a trustor's id, so any name in the list may be the trustor's.
            rules.push(match denied.iter().all(|it| is_shaped_like_id(it)) {
                true => Self::DeniedTrustors(denied),
                false => Self::NoTrust,
            });
        }
        rules
    }

    pub fn free_names(seen: Seen) -> [Self; 2] {
        [Self::FreeUsername(seen), Self::FreeGroups(seen)]
    }

    pub fn expression(&self) -> String {
        match self {
            Self::Lifetime => format!("claims.exp - claims.iat <= {}", MAX_TOKEN_TTL.as_secs()),
            Self::Projects(ids) => format!("claims.project_id in {}", list(ids)),
            Self::Domains(ids) => format!("claims.user_domain_id in {}", list(ids)),
            Self::Roles(names) => {
                format!("dyn(claims.roles).exists(role, role in {})", list(names))
            }
            Self::DeniedUsers(ids) => format!("!{OWN_NAMES}.exists(it, it in {})", list(ids)),
            Self::DeniedTrustors(ids) => format!(
                "!has(claims.trust_id) || has(claims.trustor_id) && !(claims.trustor_id in {})",
                list(ids)
            ),
            Self::NoTrust => "!has(claims.trust_id)".into(),
            Self::FreeUsername(Seen::InClaims) => all_free("[string(claims.username)]"),
            Self::FreeUsername(Seen::InUser) => all_free("[user.username]"),
            Self::FreeGroups(Seen::InClaims) => all_free("dyn(claims.groups)"),
            Self::FreeGroups(Seen::InUser) => all_free("user.groups"),
        }
    }

    /// What the API server logs if it does not hold.
    pub fn message(&self) -> &'static str {
        match self {
            Self::Lifetime => "the token lives too long",
            Self::Projects(_) => "the project is not admitted",
            Self::Domains(_) => "the user's domain is not admitted",
            Self::Roles(_) => "the token has no admitted role",
            Self::DeniedUsers(_) => "the user is denied",
            Self::DeniedTrustors(_) | Self::NoTrust => "the user who gave the trust may be denied",
            Self::FreeUsername(_) => "the user's name is reserved",
            Self::FreeGroups(_) => "a group's name is reserved",
        }
    }

    /// The rule that is printed as `expression`, with any list of plain strings in its place.
    pub fn parse(expression: &str) -> Option<Self> {
        let expression = expression.trim();
        let Some((before, rest)) = expression.split_once(" in [") else {
            let names = [Seen::InClaims, Seen::InUser].into_iter().flat_map(Self::free_names);
            let mut rules = names.chain([Self::Lifetime, Self::NoTrust]);
            return rules.find(|rule| rule.expression() == expression);
        };
        let (names, after) = read_list(rest)?;
        let emptied = format!("{before} in []{after}");
        [Self::Projects, Self::Domains, Self::Roles, Self::DeniedUsers, Self::DeniedTrustors]
            .into_iter()
            .find(|rule| rule(Names::new()).expression() == emptied)
            .map(|rule| rule(names))
    }

    /// Whether it belongs under `userValidationRules`.
    pub fn is_about_user(&self) -> bool {
        matches!(self, Self::FreeUsername(Seen::InUser) | Self::FreeGroups(Seen::InUser))
    }

    /// As in CEL, no rule holds that reads a claim which is missing.
    pub fn holds(&self, claims: &Value, user: &User) -> bool {
        let text = |name: &str| claims[name].as_str();
        let texts = |name: &str| claims[name].as_array().map(|all| all.iter().map(Value::as_str));
        let is_in = |name, names: &Names| text(name).is_some_and(|it| names.contains(it));
        let is_free =
            |name: &str| !["system:", "kubeadm:"].iter().any(|it| name.trim().starts_with(it));
        let has_trust = claims.get("trust_id").is_some();
        match self {
            Self::Lifetime => (claims["exp"].as_f64().zip(claims["iat"].as_f64()))
                .is_some_and(|(end, start)| end - start <= MAX_TOKEN_TTL.as_secs_f64()),
            Self::Projects(ids) => is_in("project_id", ids),
            Self::Domains(ids) => is_in("user_domain_id", ids),
            Self::Roles(names) => {
                texts("roles").is_some_and(|roles| roles.flatten().any(|it| names.contains(it)))
            }
            Self::DeniedUsers(denied) => match ["sub", "user_name", "user_domain_id"].map(text) {
                [Some(id), Some(name), Some(domain)] => {
                    ![id, name, &format!("{domain}/{name}")].iter().any(|it| denied.contains(*it))
                }
                _ => false,
            },
            Self::DeniedTrustors(denied) => {
                !has_trust || text("trustor_id").is_some_and(|id| !denied.contains(id))
            }
            Self::NoTrust => !has_trust,
            Self::FreeUsername(Seen::InClaims) => text("username").is_some_and(is_free),
            Self::FreeUsername(Seen::InUser) => is_free(&user.name),
            Self::FreeGroups(Seen::InClaims) => {
                texts("groups").is_some_and(|mut all| all.all(|it| it.is_some_and(is_free)))
            }
            Self::FreeGroups(Seen::InUser) => user.groups.iter().all(|it| is_free(it)),
        }
    }

    /// Whether it holds for every token of this user and project.
    pub fn spares(&self, user_id: &str, project_id: &str) -> bool {
        match self {
            Self::Projects(ids) => ids.contains(project_id),
            Self::DeniedUsers(denied) => {
                denied.iter().all(|it| is_shaped_like_id(it) && it != user_id)
            }
            _ => false,
        }
    }

    /// How to let in a token that it refuses.
    pub fn hint(&self, user_id: &str, project_id: &str, domain_id: Option<&str>) -> String {
        const AGAIN: &str = "print the configuration again";
        let (user, project) = (shell_word(user_id), shell_word(project_id));
        match self {
            Self::Projects(_) => format!(
                "{AGAIN}, with the id in any admission.projects, and add: --allow-project {project}"
            ),
            Self::Domains(_) => {
                let look_up = || format!("\"$(openstack user show {user} -f value -c domain_id)\"");
                let domain = domain_id.map_or_else(look_up, shell_word);
                format!(
                    "{AGAIN}, with the id in any admission.domains, and add: --allow-domain {domain}"
                )
            }
            Self::Roles(names) => match names.first().map(|role| shell_word(role)) {
                Some(role) => format!(
                    "grant a role of admission.roles, and have the user log in again; run: \
                     openstack role add --user {user} --project {project} {role}"
                ),
                None => format!("list a role in admission.roles, and {AGAIN}"),
            },
            Self::DeniedUsers(_) => {
                format!("take {user} and that user's name out of admission.deny-users, and {AGAIN}")
            }
            Self::DeniedTrustors(_) | Self::NoTrust => {
                format!("list only ids in admission.deny-users, and not the trustor's, and {AGAIN}")
            }
            Self::Lifetime | Self::FreeUsername(_) | Self::FreeGroups(_) => {
                "our issuer signs no such token; check the prefix, and who else has its keys".into()
            }
        }
    }
}

fn all_free(names: &str) -> String {
    format!("{names}.all(name, {IS_FREE})")
}

/// In CEL, and all in printable ASCII.
fn list(texts: &Names) -> String {
    let escaped = |c| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.to_string(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    let string = |text: &String| format!("\"{}\"", text.chars().map(escaped).collect::<String>());
    format!("[{}]", Vec::from_iter(texts.iter().map(string)).join(","))
}

/// The strings of a [`list`] whose bracket has been read, and what follows it.
fn read_list(mut rest: &str) -> Option<(Names, &str)> {
    let mut names = Names::new();
    loop {
        if let Some(after) = rest.trim_start().strip_prefix(']') {
            return Some((names, after));
        }
        let (mut name, mut chars) = (String::new(), rest.trim_start().strip_prefix('"')?.chars());
        loop {
            name.push(match chars.next()? {
                '"' => break,
                '\\' => match chars.next()? {
                    plain @ ('"' | '\\') => plain,
                    'U' => {
                        let digits: String = chars.by_ref().take(8).collect();
                        char::from_u32(u32::from_str_radix(&digits, 16).ok()?)?
                    }
                    _ => return None,
                },
                plain => plain,
            });
        }
        names.insert(name);
        rest = chars.as_str().trim_start();
        if !rest.starts_with(']') {
            rest = rest.strip_prefix(',')?;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::hash_set;
    use proptest::option;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;
    use crate::identity::Account;

    const NAME: &str = r#"p1|u1|alice|default(/alice)?|member|b{32}|(["\\\],é😀\n]| in \[){0,4}"#;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn the_printed_rules_are_read_back_and_decide_as_the_admission_does(
            projects in option::of(hash_set(NAME, 0..6)),
            user_domains in option::of(hash_set(NAME, 0..6)),
            roles in option::of(hash_set(NAME, 0..6)),
            denied_users in hash_set(NAME, 0..2),
            trust in option::of(option::of("b{32}|c{32}")),
        ) {
            let admission = Admission { projects, user_domains, roles, denied_users };
            let mut account = Account::example(&["member"]);
            account.trust_id = trust.as_ref().map(|_| "t1".into());
            account.trustor_id = trust.flatten().map(Box::from);
            let (claims, user) = (json!(account), User { name: "alice".into(), groups: Vec::new() });

            let rules = Rule::of(&admission);
            for rule in &rules {
                prop_assert_eq!(Rule::parse(&rule.expression()), Some(rule.clone()));
                prop_assert!(rule.holds(&claims, &user) || !rule.spares("u1", "p1"));
            }
            let holds = rules.iter().all(|rule| rule.holds(&claims, &user));
            prop_assert_eq!(holds, admission.check(&account).is_ok());
        }

        #[test]
        fn any_text_is_read_without_a_panic(text in r#"claims.project_id in \[["\\U0d8é, \]]{0,24}"#) {
            Rule::parse(&text);
        }
    }

    #[test]
    fn a_list_may_be_edited_and_nothing_else() {
        let edited = Rule::parse(r#"claims.project_id in [ "b", "a", ]"#);
        assert_eq!(edited, Some(Rule::Projects(["a".into(), "b".into()].into())));
        for other in [
            r#"claims.project_id in ["a"] || true"#,
            r#"!(claims.project_id in ["a"])"#,
            r#"claims.project_id in ["a" + "b"]"#,
            r#"claims.project_id in ["a" "b"]"#,
            r#"claims.project_id in ["\x61"]"#,
            "claims.project_id in [claims.sub]",
            "claims.exp - claims.iat <= 60",
        ] {
            assert_eq!(Rule::parse(other), None, "{other}");
        }
    }
}
