//! What the shell says beside a pinned login, which does not follow it.

use keystone_shared::cluster_token::IssuerUrl;

use super::flags::Flags;
use super::key::{CREDENTIAL, Key, Topic};
use super::layer::{Layer, Value};
use super::login::Login;
use super::resolve::find_cloud;
use super::search::Search;
use super::trust::is_same_cloud;
use crate::environment::Environment;

/// The login of the variables and clouds.yaml, with no flag.
pub struct Shell {
    settings: Layer,
    cloud: Option<String>,
}

impl Shell {
    pub fn of(environment: &Environment) -> Option<Self> {
        let variables = Layer::of_variables(environment).ok()?;
        let search = Search::NotInWorkingFolder;
        let cloud = find_cloud(&Flags::default(), &variables, environment, search).ok()?;
        let layers = [&variables].into_iter().chain(cloud.as_ref().map(|it| &it.settings));
        let settings = Layer::merged(&Vec::from_iter(layers));
        settings.has(Key::AuthUrl).then(|| Self { settings, cloud: cloud.map(|it| it.name) })
    }

    /// The flag with which `kubeconfig` pins a context to it.
    pub fn flag(&self) -> String {
        self.cloud.as_ref().map_or("--pinned".to_owned(), |name| format!("--os-cloud={name}"))
    }

    /// Whether it is somebody else's at the same Keystone. An id and a name may be one user's.
    pub fn has_other_user(&self, login: &Login) -> bool {
        let differs = |(key, theirs): (Key, &Value)| {
            key.topic() == Topic::Identity
                && key != Key::AuthUrl
                && login.text(key).is_some_and(|it| !it.eq_ignore_ascii_case(theirs.text()))
        };
        login.pinned
            && is_same_cloud(&self.settings, &login.settings)
            && self.settings.iter().any(differs)
    }

    /// The variable that names another application credential of the same Keystone. A cache hit
    /// asks this, so it reads no file.
    pub fn ignored_credential(login: &Login, environment: &Environment) -> Option<String> {
        let key = [CREDENTIAL.0, CREDENTIAL.1].into_iter().find(|&key| login.settings.has(key))?;
        let variables = login.pinned.then(|| Layer::of_variables(environment).ok())??;
        let theirs = variables.get(key).filter(|it| Some(it.text()) != login.text(key))?;
        is_same_cloud(&variables, &login.settings).then(|| theirs.origin.to_string())
    }

    /// The issuer in a variable, if that is all that keeps the login from a cluster.
    pub fn ignored_issuer(login: &Login, environment: &Environment) -> Option<IssuerUrl> {
        let is_in_file = login.cloud.as_ref().is_some_and(|it| it.settings.has(Key::IssuerUrl));
        let variables = Layer::of_variables(environment).ok()?;
        let is_cause = login.pinned && login.issuer.is_err() && !is_in_file;
        variables.text(Key::IssuerUrl).filter(|_| is_cause)?.parse().ok()
    }
}
