//! A login as the `OS_*` variables that other OpenStack tools read.

use std::collections::BTreeMap;

use secrecy::SecretString;

use super::key::{Key, Topic, variable_of};
use super::login::Login;

/// Values by the name of their variable.
pub type Variables = BTreeMap<String, SecretString>;

impl Login {
    /// How to reach the cloud, with nothing of who logs in.
    pub fn connection_variables(&self) -> Variables {
        let files =
            [Key::Cacert, Key::Cert, Key::KeyFile].map(|key| (key.variable(), self.text(key)));
        let others = [
            (Key::AuthUrl.variable(), Some(self.endpoint.as_str())),
            (
                Key::Insecure.variable(),
                self.tls.insecure.then_some("true"),
            ),
            (
                Key::RegionName.variable(),
                self.region.as_ref().map(|region| region.text()),
            ),
            (Key::IssuerUrl.variable(), self.text(Key::IssuerUrl)),
            (variable_of("interface"), self.settings.interface.as_deref()),
            (variable_of("identity_api_version"), Some("3")),
        ];
        (files.into_iter().chain(others))
            .filter_map(|(name, value)| Some((name, value?.into())))
            .collect()
    }

    /// All that another tool needs to log in the same way, but for the secrets that have a [`Key`].
    pub fn variables(&self) -> Variables {
        let is_passed = |key: Key| {
            matches!(key.topic(), Topic::Identity | Topic::Scope | Topic::Detail)
                && key != Key::LoginTimeout
        };
        let known = self.settings.iter().filter(|(key, _)| is_passed(*key));
        let extras = self.settings.extras.iter();
        let mut variables: Variables = (known.map(|(key, value)| (key.variable(), value)))
            .chain(extras.map(|(name, value)| (variable_of(name), value)))
            .map(|(name, value)| (name, value.secret().clone()))
            .collect();
        variables.insert(Key::AuthType.variable(), self.method().into());
        variables.extend(self.connection_variables());
        variables
    }
}
