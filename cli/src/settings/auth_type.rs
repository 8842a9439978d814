//! What the settings need to know of a login method, and which method a user means.

use super::key::{CREDENTIAL, Key, Topic, USER};
use super::layer::Layer;
use super::layer::Value;
use crate::error::Result;

// The methods that a credential implies where no `auth_type` is set.
pub const PASSWORD: &str = "v3password";
pub const APPLICATION_CREDENTIAL: &str = "v3applicationcredential";
pub const TOKEN: &str = "v3token";

/// A login method's description of itself.
#[derive(Clone, Copy, Debug)]
pub struct AuthType {
    /// Its `auth_type`, as `openstack` spells it. The names of cache entries depend on it.
    pub name: &'static str,
    /// The settings that it reads, besides those of every method. Others are dropped.
    pub keys: &'static [&'static [Key]],
    /// The settings that must be given, since no prompt asks for them. An id may stand for a name.
    pub required: fn(&Layer) -> Vec<Key>,
    /// The secrets that its first request carries. A missing one is asked for.
    pub secrets: fn(&Layer) -> Result<Vec<Key>>,
    /// For Keystone's own users, whose methods share one lock and one lock-out guard.
    pub is_local_user: bool,
    /// The credential has its own scope, and Keystone refuses another.
    pub has_fixed_scope: bool,
    /// A person has to finish each login in a browser.
    pub needs_browser: bool,
    /// It stands for every `auth_type` that no other method has.
    pub is_external: bool,
}

impl AuthType {
    /// A method that reads nothing of its own. Its other fields start from this.
    pub const fn named(name: &'static str) -> Self {
        Self {
            name,
            keys: &[],
            required: |_| vec![],
            secrets: |_| Ok(vec![]),
            is_local_user: false,
            has_fixed_scope: false,
            needs_browser: false,
            is_external: false,
        }
    }

    /// The `v3` is optional, and so are the underscores of `application_credential`.
    pub fn answers_to(&self, name: &str) -> bool {
        let name = name.trim().to_ascii_lowercase().replace('_', "");
        self.name.trim_start_matches("v3") == name.trim_start_matches("v3")
    }

    /// Whether `key` has any bearing on this method.
    pub fn uses(&self, key: Key) -> bool {
        match (key, key.topic()) {
            (Key::AuthUrl | Key::AuthType | Key::RegionName | Key::LoginTimeout, _) => true,
            (_, Topic::Connection) => true,
            (_, Topic::Scope) => !self.has_fixed_scope,
            _ => self.keys.iter().any(|group| group.contains(&key.subject())),
        }
    }
}

/// The `auth_type` that is set, or else that of the highest layer that names a credential.
pub(super) fn requested(layers: &[&Layer]) -> Option<Value> {
    if let Some(value) = layers.iter().find_map(|layer| layer.get(Key::AuthType)) {
        return Some(value.clone());
    }
    let knows_user = layers.iter().any(|layer| layer.has_either(USER));
    let implied = layers.iter().find_map(|layer| implied_by(layer, knows_user));
    implied.map(Value::by_default)
}

fn implied_by(layer: &Layer, knows_user: bool) -> Option<&'static str> {
    let (user, password) = (layer.has_either(USER), layer.provides(Key::Password));
    if user && password {
        Some(PASSWORD)
    } else if layer.has_either(CREDENTIAL) || layer.provides(Key::ApplicationCredentialSecret) {
        Some(APPLICATION_CREDENTIAL)
    } else if layer.provides(Key::Token) {
        Some(TOKEN)
    } else {
        (user || (password && knows_user)).then_some(PASSWORD)
    }
}

/// The one of the `known` methods that has this name.
pub(super) fn find(name: &Value, known: &[AuthType]) -> Result<AuthType> {
    let found = known.iter().find(|it| !it.is_external && it.answers_to(name.text()));
    let found = found.or(known.iter().find(|method| method.is_external));
    (found.copied()).ok_or_else(|| name.invalid(Key::AuthType, "it is not supported"))
}
