//! A [`Login`] written out again: as the flags that pin it, and as the variables of other tools.

use std::collections::BTreeMap;
use std::path::Path;

use secrecy::SecretString;

use super::auth_type;
use super::cloud::Cloud;
use super::key::{Key, Risk, Topic, variable_of};
use super::layer::{Origin, Value};
use super::login::Login;
use super::search::{Location, candidates};
use super::trust::Reason;

impl Login {
    /// `--pinned` and every setting but the secrets.
    pub fn pinned_args(&self) -> Vec<String> {
        let mut args = vec!["--pinned".to_owned(), self.auth_type_arg()];
        args.extend(self.args_where(|key, _| key != Some(Key::RegionName)));
        args
    }

    /// `--os-cloud` and what overrides that cloud, if the login has one; else
    /// [`pinned_args`](Self::pinned_args).
    pub fn args(&self) -> Vec<String> {
        let Some(cloud) = &self.cloud else {
            return self.pinned_args();
        };
        let mut args = vec![format!("--os-cloud={}", cloud.name)];
        if cloud.location != Location::Usual {
            args.push(path_arg("clouds-file", &cloud.file));
        }
        if let Some((path, location)) = &cloud.secure_file {
            let is_beside = path.parent() == cloud.file.parent();
            if *location == Location::Named || (*location == Location::WorkingFolder && !is_beside)
            {
                args.push(path_arg("secure-file", path));
            }
        }
        let overrides = |value: &Value| !matches!(value.origin, Origin::File(_) | Origin::Default);
        // A flag that names a user or a credential would change which method is inferred.
        let overrides_identity = (self.settings.iter()).any(|(key, value)| {
            (key.topic() == Topic::Identity || key.risk() == Risk::Command) && overrides(value)
        });
        let is_clouds_type = auth_type::requested(&[&cloud.settings]).is_some_and(|name| {
            name.text() == self.method() || self.auth_type.answers_to(name.text())
        });
        if overrides_identity || !is_clouds_type {
            args.push(self.auth_type_arg());
        }
        args.extend(self.args_where(|_, value| overrides(value)));
        args
    }

    /// [`args`](Self::args) with the region, which `exec` passes on to other tools, and with the
    /// issuer, which no change to a file may then take away.
    pub fn stanza_args(&self) -> Vec<String> {
        let mut args = self.args();
        let region =
            self.region.as_ref().filter(|region| !matches!(region.origin, Origin::File(_)));
        for (key, value) in
            [(Key::RegionName, region), (Key::IssuerUrl, self.settings.get(Key::IssuerUrl))]
        {
            let arg = value.map(|value| format!("--{}={}", key.long(), value.text()));
            args.extend(arg.filter(|arg| !args.contains(arg)));
        }
        args
    }

    /// [`args`](Self::args) for a command typed in `folder`, whose own clouds.yaml would win.
    pub fn args_in(&self, folder: Option<&Path>) -> Vec<String> {
        if !self.command_variables.is_empty() {
            // Pinned, it would be another login than the one that those variables name.
            return self.pinned_args().split_off(1);
        }
        let mut args = self.args();
        if self.has_untrusted_program
            || self.withheld.iter().any(|it| matches!(it.reason, Reason::UsualCloud(_)))
            || self.ignored_secure_file().is_some()
            || self.issuer.is_err()
        {
            // Following a hint must not be what makes that file trusted.
            args.retain(|arg| {
                !arg.starts_with("--clouds-file=") && !arg.starts_with("--secure-file=")
            });
        }
        if let (Some(Cloud { file, location: Location::Usual, .. }), Some(folder)) =
            (&self.cloud, folder)
            && candidates(folder, "clouds").iter().any(|other| other != file && other.exists())
        {
            args.push(path_arg("clouds-file", file));
        }
        args
    }

    fn auth_type_arg(&self) -> String {
        format!("--{}={}", Key::AuthType.long(), self.method())
    }

    /// An extra setting has no key.
    fn args_where(&self, wanted: impl Fn(Option<Key>, &Value) -> bool) -> Vec<String> {
        // A credential has its own project, and the flag goes on refusing any other.
        let claimed = self.claimed_project.iter().filter(|(_, value)| value.is_own_flag());
        let known = (self.settings.iter().chain(claimed))
            .filter(|&(key, value)| {
                !key.is_secret() && key != Key::AuthType && wanted(Some(key), value)
            })
            .map(|(key, value)| format!("--{}={}", key.long(), value.text()));
        let extras = (self.settings.extras_where(false))
            .filter(|(_, value)| wanted(None, value))
            .map(|(name, value)| format!("--os-extra={name}={}", value.text()));
        let plain = self.plain_token.then(|| "--plain-token".to_owned());
        known.chain(extras).chain(plain).collect()
    }
}

fn path_arg(flag: &str, path: &Path) -> String {
    format!("--{flag}={}", path.display())
}

/// Values by the name of their variable.
pub type Variables = BTreeMap<String, SecretString>;

impl Login {
    /// How to reach the cloud and its services, with nothing of who logs in.
    pub fn connection_variables(&self) -> Variables {
        let services =
            self.settings.services.iter().map(|(name, it)| (variable_of(name), Some(it.text())));
        let files =
            [Key::Cacert, Key::Cert, Key::KeyFile].map(|key| (key.variable(), self.text(key)));
        let others = [
            (Key::AuthUrl.variable(), Some(self.endpoint.as_str())),
            (Key::Insecure.variable(), self.tls.insecure.then_some("true")),
            (Key::RegionName.variable(), self.region.as_ref().map(|region| region.text())),
            (Key::IssuerUrl.variable(), self.text(Key::IssuerUrl)),
            (variable_of("interface"), self.settings.interface.as_deref()),
            (variable_of("identity_api_version"), Some("3")),
        ];
        (services.chain(files).chain(others))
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
