//! Keystone's names as Kubernetes names.
//!
//! A Keystone name is unique only within its domain, and a domain's manager may choose any. So
//! outside the home domains a name is `<domain id>/<name>`, and none may pass for a name that
//! Kubernetes or this webhook gives a meaning.

use crate::args::IdentityArgs;

const RESERVED_PREFIXES: [&str; 3] = ["system:", "kubeadm:", "keystone:"];
const DEFAULT_DOMAIN_ID: &str = "default";
const ALL_DOMAINS: &str = "*";

#[derive(Debug)]
pub struct Naming {
    home: Home,
    role_groups: bool,
}

#[derive(Debug)]
enum Home {
    Everywhere,
    Domains(Vec<String>),
}

impl Naming {
    pub fn new(args: &IdentityArgs) -> Self {
        for domain in args.home_domain.iter().filter(|id| *id != ALL_DOMAINS) {
            warn_unless_id("--home-domain", "domain", domain);
        }
        let home = match &args.home_domain[..] {
            [] => Home::Domains(vec![DEFAULT_DOMAIN_ID.to_owned()]),
            ids if ids.iter().any(|id| id == ALL_DOMAINS) => Home::Everywhere,
            ids => Home::Domains(ids.to_vec()),
        };
        Self {
            home,
            role_groups: args.role_groups.unwrap_or(true),
        }
    }

    /// `None` for a user who must be refused.
    pub fn user(&self, domain_id: &str, name: &str) -> Option<String> {
        let qualified = self.qualify(domain_id, name);
        (is_usable(name) && is_usable(&qualified)).then_some(qualified)
    }

    /// `None` for a group that must be dropped. Ids are groups too, so no name may look like one.
    pub fn group(&self, domain_id: &str, name: &str) -> Option<String> {
        self.user(domain_id, name)
            .filter(|_| !is_shaped_like_id(name))
    }

    /// A project cannot be dropped, so one with an unusable name keeps its domain even at home.
    pub fn project(&self, domain_id: &str, name: &str) -> String {
        self.user(domain_id, name)
            .unwrap_or_else(|| format!("{domain_id}/{name}"))
    }

    pub fn role_group(&self, project_id: &str, role: &str) -> Option<String> {
        self.role_groups
            .then(|| format!("keystone:{project_id}:{role}"))
    }

    fn qualify(&self, domain_id: &str, name: &str) -> String {
        let bare = match &self.home {
            Home::Everywhere => true,
            // With a slash, a bare name could spell another domain's.
            Home::Domains(ids) => ids.iter().any(|id| id == domain_id) && !name.contains('/'),
        };
        if bare {
            name.to_owned()
        } else {
            format!("{domain_id}/{name}")
        }
    }
}

/// Names travel on in HTTP headers, to aggregated API servers. A header loses the spaces at its
/// ends, which would turn " system:masters" or "admin " into somebody else.
pub fn is_usable(name: &str) -> bool {
    !name.is_empty()
        && name.trim() == name
        && !name.contains(char::is_control)
        && !RESERVED_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// Keystone's ids are 32 hex digits, or 64 for users and groups from LDAP or federation.
pub fn is_shaped_like_id(text: &str) -> bool {
    matches!(text.len(), 32 | 64) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// A name in place of an id matches nothing, and would leave the operator guessing why.
pub fn warn_unless_id(flag: &str, kind: &str, value: &str) {
    let is_default_domain = kind == "domain" && value == DEFAULT_DOMAIN_ID;
    if !is_default_domain && !is_shaped_like_id(value) {
        tracing::warn!(
            value,
            "{flag} takes an id, and this looks like a name; \
             `openstack {kind} show NAME -f value -c id` prints the id"
        );
    }
}

#[cfg(test)]
mod tests;
