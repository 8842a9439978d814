//! Keystone's names as Kubernetes names.
//!
//! A Keystone name is unique only within its domain, and a domain's manager may choose any. So
//! outside the home domains a name is `<domain id>/<name>`, and none may pass for a name that
//! Kubernetes or this webhook gives a meaning.

use std::borrow::Cow;

/// The id of the domain that every Keystone starts with.
pub const DEFAULT_DOMAIN_ID: &str = "default";
/// Before the user's name, for a token that was delegated only to read.
pub const READ_ONLY_PREFIX: &str = "keystone:read-only:";

pub const RESERVED_PREFIXES: [&str; 3] = ["system:", "kubeadm:", "keystone:"];

/// The domains whose names get no prefix.
#[derive(Clone, Debug)]
pub enum HomeDomains {
    All,
    /// By id.
    Only(Vec<String>),
}

impl HomeDomains {
    /// The name of a user, group or project. Only a project may have an unusable one, since it can
    /// be neither refused nor dropped, and that always gets its prefix.
    pub fn qualify<'a>(&self, domain_id: &str, name: &'a str) -> Cow<'a, str> {
        let is_at_home = match self {
            Self::All => true,
            // With a slash, an unprefixed name could spell another domain's.
            Self::Only(ids) => ids.iter().any(|id| id == domain_id) && !name.contains('/'),
        };
        if is_at_home && is_usable(name) {
            name.into()
        } else {
            [domain_id, "/", name].concat().into()
        }
    }
}

/// The group of those who hold a role in a project.
pub fn role_group(project_id: &str, role: &str) -> String {
    ["keystone:", project_id, ":", role].concat()
}

/// Whether a name is safe to give to Kubernetes.
///
/// Names travel on in HTTP headers, to aggregated API servers. A header loses the spaces at its
/// ends, which would turn " system:masters" or "admin " into somebody else.
pub fn is_usable(name: &str) -> bool {
    !name.is_empty()
        && name.trim() == name
        && !name.contains(char::is_control)
        && !RESERVED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Whether it is safe both with and without its domain's prefix.
pub fn is_usable_in(domain_id: &str, name: &str) -> bool {
    is_usable(domain_id) && is_usable(name)
}

/// Ids are used as groups too, so a group's name may not look like one.
pub fn is_usable_group(domain_id: &str, name: &str) -> bool {
    is_usable_in(domain_id, name) && !is_shaped_like_id(name)
}

/// Whether a name that an operator typed has none of the blanks that copying and pasting adds.
pub fn is_plain_text(name: &str) -> bool {
    let is_invisible = |c: char| {
        (c != ' ' && c.is_whitespace()) || c.is_control() || matches!(c, '\u{200B}' | '\u{FEFF}')
    };
    !name.is_empty() && name.trim() == name && !name.contains(is_invisible)
}

/// A warning about a typed name that looks like another, which it does not match.
pub fn lookalike_warning(name: &str) -> Option<String> {
    // macOS writes accents apart, and East Asian keyboards have a second, wide alphabet.
    let is_disguised =
        |c| matches!(c, '\u{300}'..='\u{36F}' | '\u{3099}' | '\u{309A}' | '！'..='～');
    if !is_plain_text(name) {
        Some(format!("{name:?} has stray blanks, which count"))
    } else if name.contains(is_disguised) {
        Some(format!(
            "{name:?} has a separate accent or a full-width character, which must be so in Keystone too"
        ))
    } else {
        None
    }
}

/// Keystone's ids are 32 hex digits, or 64 for users and groups from LDAP or federation.
pub fn is_shaped_like_id(text: &str) -> bool {
    matches!(text.len(), 32 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use proptest::prelude::*;

    use super::*;

    const PARTNER: &str = "0123456789abcdef0123456789abcdef";

    fn at_home_in(domain: &str) -> HomeDomains {
        HomeDomains::Only(vec![domain.to_owned()])
    }

    #[test]
    fn a_name_is_unprefixed_only_at_home_and_without_a_slash() {
        let home = at_home_in("default");
        assert_eq!(home.qualify("default", "alice"), "alice");
        assert_eq!(home.qualify(PARTNER, "alice"), format!("{PARTNER}/alice"));
        assert_eq!(home.qualify("default", "a/b"), "default/a/b");
        assert_eq!(home.qualify("default", "system:x"), "default/system:x");
        assert_eq!(HomeDomains::All.qualify(PARTNER, "a/b"), "a/b");
    }

    #[test]
    fn a_name_that_could_pass_for_another_is_unusable_in_any_domain() {
        let reserved = ["system:masters", "kubeadm:x", "keystone:read-only:a"];
        for name in reserved.into_iter().chain([" system:x", "a ", "a\nb", ""]) {
            assert!(!is_usable_in("default", name), "{name:?}");
            assert!(!is_usable_group(PARTNER, name), "{name:?}");
        }
        assert!(!is_usable_group("default", PARTNER));
        assert!(!is_usable_group("default", &PARTNER.repeat(2)));
        assert!(is_usable_in("default", PARTNER) && is_usable_in("default", "systems: Zoë"));
    }

    #[test]
    fn a_name_that_only_looks_like_another_gets_a_warning() {
        for name in ["Zoe\u{308}", "ｍｅｍｂｅｒ", "カ\u{3099}", "member\u{A0}"] {
            assert!(lookalike_warning(name).is_some(), "{name:?}");
        }
        for name in ["Zoë", "member", "ガ", "ผู้ดูแล", "team a"] {
            assert_eq!(lookalike_warning(name), None);
        }
    }

    fn domain() -> impl Strategy<Value = String> {
        prop::sample::select(vec!["default", PARTNER, "a"]).prop_map(str::to_owned)
    }

    /// Names built from the very pieces that qualified and reserved names are made of.
    fn name() -> impl Strategy<Value = String> {
        let mut pieces = vec!["a", "/", " ", "default", "default/", "a/", PARTNER];
        pieces.extend(RESERVED_PREFIXES);
        prop::collection::vec(prop::sample::select(pieces), 0..4).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn two_owners_never_get_one_name(
            home in domain(),
            owners in prop::collection::hash_set((domain(), name()), 0..200),
        ) {
            let (mut in_headers, mut all) = (HashMap::new(), HashMap::new());
            for owner @ (domain, name) in &owners {
                let given = at_home_in(&home).qualify(domain, name);
                if is_usable_in(domain, name) {
                    prop_assert_eq!(in_headers.insert(given.trim().to_owned(), owner), None);
                }
                prop_assert_eq!(all.insert(given, owner), None);
            }
        }

        #[test]
        fn nobody_gets_a_reserved_name(home in domain(), domain in domain(), name in name()) {
            for home in [at_home_in(&home), HomeDomains::All] {
                let given = home.qualify(&domain, &name);
                for prefix in ["system:", "kubeadm:", "keystone:"] {
                    prop_assert!(!given.trim().starts_with(prefix), "{}", given);
                }
            }
        }
    }
}
