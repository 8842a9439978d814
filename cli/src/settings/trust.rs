//! Where a setting may come from, and so where a secret or a token may go.
//!
//! [`Sources::objection`] is the rule. It goes by each setting's [`Risk`]:
//! - A file that was only found in the working folder runs no program, and gets no secret or token
//!   that is not its own.
//! - A secret goes only to the URLs of its source, and stands only for that source's user.

use std::fmt;
use std::path::Path;

use keystone_shared::Endpoint;
use keystone_shared::cluster_token::IssuerUrl;

use super::auth_type::AuthType;
use super::cloud::{self, Cloud};
use super::flags::{Flag, Flags};
use super::key::{
    CREDENTIAL, DOMAIN, Key, PROJECT, Pair, Risk, SUPPLIED_TOKENS, Topic, USER, USER_DOMAIN,
};
use super::layer::{Layer, Origin, Value, is_destination_extra};
use super::search::{Finder, Search};
use crate::environment::Environment;
use crate::error::Result;

pub const TRUST_IT: &str = "if you trust that file, name it with --clouds-file or --secure-file";

/// Whose a secret is.
const OWNERS: [Pair; 6] = [
    USER,
    USER_DOMAIN,
    CREDENTIAL,
    (Key::IdentityProvider, Key::IdentityProvider),
    (Key::ClientId, Key::ClientId),
    (Key::Oauth2ClientId, Key::Oauth2ClientId),
];

/// A setting that was on offer, and why it is not used.
#[derive(Clone, Debug)]
pub struct Withheld {
    pub key: Key,
    pub origin: Origin,
    pub reason: Reason,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    Conflict {
        theirs: String,
        ours: String,
    },
    WorkingFolder,
    /// The usual folders have a cloud of the same name, which is not the one in use.
    UsualCloud(Box<Reason>),
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { key, origin, reason } = self;
        write!(f, "the {} from {origin} is not used, since {reason}", key.name())
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Conflict { theirs, ours } => {
                write!(f, "it goes with {theirs}, and this login has {ours}")
            }
            Self::WorkingFolder => f.write_str(
                "a file in the working folder may run a command only if --clouds-file or \
                 --secure-file names it",
            ),
            Self::UsualCloud(conflict) => write!(f, "{conflict} ({TRUST_IT})"),
        }
    }
}

pub struct Sources<'a> {
    flags: &'a Flags,
    /// With the URLs and user of the cloud that `OS_CLOUD` names, whose secrets they hold.
    variables: Layer,
    cloud: Option<&'a Cloud>,
    /// What the usual folders have under the name of a cloud from the working folder.
    usual: Option<Cloud>,
}

impl<'a> Sources<'a> {
    /// Reads other clouds' files only if the variables hold something that may be theirs.
    pub fn new(
        flags: &'a Flags,
        variables: Layer,
        cloud: Option<&'a Cloud>,
        environment: &Environment,
        search: Search,
    ) -> Result<Self> {
        let has_secret = variables.iter().any(|(key, _)| key.is_bound())
            || variables.extras_where(true).next().is_some();
        let has_connection = [Key::Cacert, Key::Cert, Key::KeyFile, Key::IssuerUrl]
            .iter()
            .any(|&key| variables.has(key));
        let load = |name: &str, search| {
            let (none, finder) = (Flags::default(), Finder::new(environment, search));
            if !cloud::may_exist(name, &none, &finder) {
                return Ok(None);
            }
            cloud::load(Some(name), variables.get(Key::RegionName), &none, &finder)
        };

        let is_local = |it: &&Cloud| {
            destinations(&it.settings).any(|(_, url)| it.is_from_working_folder(&url.origin))
        };
        let usual = match cloud.filter(is_local) {
            Some(ours) if has_secret && !variables.has(Key::AuthUrl) => {
                load(&ours.name, Search::NotInWorkingFolder)?
            }
            _ => None,
        };
        let name = cloud::in_variables(environment).unwrap_or(Some(""));
        let theirs = name.filter(|_| has_secret || has_connection).map(|name| {
            let namesake = cloud.filter(|cloud| cloud.name == name);
            // Horizon calls every cloud `openstack`, so in a file of its own the name proves nothing.
            let may_differ =
                namesake.is_none() || (flags.is_pinned() && flags.has(Flag::CloudsFile));
            let found = may_differ.then(|| load(name, search).ok()?).flatten();
            let url = namesake.map_or(Some("unknown"), |cloud| cloud.settings.text(Key::AuthUrl));
            found.map_or_else(
                || Layer::from_iter([(Key::AuthUrl, Value::by_default(url.unwrap_or_default()))]),
                |it| it.settings,
            )
        });
        Ok(Self {
            flags,
            variables: theirs.map_or(variables.clone(), |theirs| on_top_of(theirs, variables)),
            cloud,
            usual,
        })
    }

    /// Why `value`, which `source` offers, may not join `settings`.
    fn objection(
        &self,
        risk: Risk,
        value: &Value,
        source: &Layer,
        settings: &Layer,
    ) -> Option<Reason> {
        let is_local = self.cloud.is_some_and(|cloud| cloud.is_from_working_folder(&value.origin));
        match (risk, &value.origin) {
            (Risk::Command | Risk::Destination, _) if is_local => Some(Reason::WorkingFolder),
            (Risk::Secret | Risk::Command, Origin::File(_)) => elsewhere(source, settings),
            (Risk::Secret | Risk::Command, Origin::Variable(_)) => {
                let of_usual = || elsewhere(&self.usual.as_ref()?.settings, settings);
                (other_destination(source, settings).or_else(|| other_owner(source, settings)))
                    .or_else(|| of_usual().map(|conflict| Reason::UsualCloud(conflict.into())))
            }
            _ => other_destination(source, settings),
        }
    }

    /// The first value that a source offers and the rule allows, and those before it that it does not.
    fn first(
        &self,
        risk: Risk,
        settings: &Layer,
        get: impl Fn(&Layer) -> Option<&Value>,
    ) -> (Option<Value>, Vec<(Origin, Reason)>) {
        // A secret in clouds.yaml is bound to that file's URL, whatever secure.yaml says.
        let file = self.cloud.map(|cloud| {
            let origin = |layer| get(layer).map(|value| &value.origin);
            match origin(&cloud.settings) == origin(&cloud.without_secure) {
                true => &cloud.without_secure,
                false => &cloud.settings,
            }
        });
        let mut sources = [Some(&self.flags.values), Some(&self.variables), file];
        if self.flags.is_pinned() {
            sources.swap(1, 2);
        }
        let mut refused = Vec::new();
        for (source, value) in sources.into_iter().flatten().filter_map(|it| Some((it, get(it)?))) {
            match self.objection(risk, value, source, settings) {
                None => return (Some(value.clone()), refused),
                Some(reason) => refused.push((value.origin.clone(), reason)),
            }
        }
        (None, refused)
    }

    /// Adds the secrets and commands that belong to `settings`, and lists those that do not.
    pub fn admit_secrets(&self, auth_type: AuthType, settings: &mut Layer) -> Vec<Withheld> {
        let mut withheld = Vec::new();
        for &key in Key::ALL.iter().filter(|key| key.is_bound() && auth_type.uses(**key)) {
            let (value, refused) = self.first(key.risk(), settings, |layer| layer.get(key));
            withheld.extend(refused.into_iter().map(|(origin, reason)| Withheld {
                key,
                origin,
                reason,
            }));
            value.into_iter().for_each(|value| settings.set(key, value));
        }
        let layers = [&self.flags.values, &self.variables]
            .into_iter()
            .chain(self.cloud.map(|it| &it.settings));
        for (name, _) in
            layers.filter(|_| auth_type.is_external).flat_map(|layer| layer.extras_where(true))
        {
            let (value, _) = self.first(Risk::Secret, settings, |layer| layer.extras.get(name));
            settings.extras.extend(value.map(|value| (name.clone(), value)));
        }

        // A token says who logs in, so one in the shell must not replace a pinned user or command.
        let is_variable = |key| Some(matches!(settings.get(key)?.origin, Origin::Variable(_)));
        let has_user = auth_type.is_external && settings.has_either(USER);
        let is_overruled = |&key: &Key| {
            let has_command = SUPPLIED_TOKENS.contains(&key)
                && key.command().and_then(is_variable) == Some(false);
            self.flags.is_pinned()
                && is_variable(key) == Some(true)
                && (has_command || (has_user && key.subject() == Key::Token))
        };
        let overruled: Vec<_> = Key::ALL.iter().copied().filter(is_overruled).collect();
        settings.retain(|key| !overruled.contains(&key));
        withheld
    }

    /// Adds what the login's own sources say of other services. A tool sends the token to an
    /// endpoint that they name.
    pub fn admit_services(&self, settings: &mut Layer) {
        let is_openrc =
            self.variables.get(Key::AuthUrl).is_some_and(|it| it.origin.is_variable(Key::AuthUrl));
        let counts = |value: &&Value| {
            !self.flags.is_pinned() || is_openrc || matches!(value.origin, Origin::File(_))
        };
        let layers = [&self.variables].into_iter().chain(self.cloud.map(|it| &it.settings));
        for name in layers.flat_map(|layer| layer.services.keys()) {
            let risk = if name.ends_with("_override") { Risk::Destination } else { Risk::Plain };
            let (value, _) = self.first(risk, settings, |it| it.services.get(name).filter(counts));
            settings.services.extend(value.map(|value| (name.clone(), value)));
        }
    }

    /// Whether a file that was only found in the working folder wants a program run.
    pub fn has_untrusted_program(&self, auth_type: AuthType, settings: &Layer) -> bool {
        self.cloud.is_some_and(|cloud| {
            let runs_openstack = auth_type.is_external && !settings.provides(Key::Token);
            let commands = cloud.settings.iter().filter(|(key, _)| key.risk() == Risk::Command);
            (commands.map(|(_, value)| value))
                .chain(settings.get(Key::AuthType).filter(|_| runs_openstack))
                .any(|value| cloud.is_from_working_folder(&value.origin))
        })
    }

    /// Puts the issuer that counts into `settings`. Where one is named that must not be used, this
    /// fails, since the cluster must not get a Keystone token instead.
    pub fn admit_issuer(&self, settings: &mut Layer) -> Result<Option<IssuerUrl>> {
        const KEY: Key = Key::IssuerUrl;
        const NAME_IT: &str =
            "name this Keystone's issuer with --os-issuer-url, or pass --plain-token";
        settings.remove(KEY);
        if self.flags.has(Flag::PlainToken) {
            return Ok(None);
        }
        // One that `OS_CLOUD` leads to is that cloud's, and no variable.
        let is_own = |value: &&Value| {
            !matches!(value.origin, Origin::Variable(_)) || value.origin.is_variable(KEY)
        };
        let (chosen, refused) =
            self.first(KEY.risk(), settings, |layer| layer.get(KEY).filter(is_own));
        let invalid = |origin, problem| Value::new("", origin).invalid(KEY, problem);
        match (refused.into_iter().find(|(origin, _)| matches!(origin, Origin::File(_))), chosen) {
            (Some((origin, Reason::WorkingFolder)), _) => {
                let problem = "a file that was only found in the working folder may not say where your token goes";
                Err(invalid(origin, problem).with_hint(TRUST_IT))
            }
            (Some((origin, _)), _) => {
                Err(invalid(origin, "it goes with another auth URL than this login has")
                    .with_hint(NAME_IT))
            }
            // It may be left over from another cloud's openrc, or it may be this cloud's.
            (_, Some(value)) if self.flags.is_pinned() && value.origin.is_variable(KEY) => {
                Err(value
                    .invalid(KEY, "a pinned login takes no issuer from a variable")
                    .with_hint(NAME_IT))
            }
            (_, Some(value)) => {
                let url = value.text().parse().map_err(|problem| value.invalid(KEY, problem))?;
                settings.set(KEY, value);
                Ok(Some(url))
            }
            (None, None) => Ok(None),
        }
    }

    /// The TLS files in variables of no other cloud, which a pinned login does not read.
    pub fn ignored_files(&self, settings: &Layer, environment: &Environment) -> Layer {
        let groups = [&[Key::Cacert][..], &[Key::Cert, Key::KeyFile]].into_iter();
        let unset = groups.filter(|group| !group.iter().any(|&key| settings.has(key)));
        let exported = |&key: &Key| {
            let value = self.variables.get(key).filter(|value| value.origin.is_variable(key))?;
            let path = environment.absolute(Path::new(value.text()));
            (self.objection(key.risk(), value, &self.variables, settings).is_none())
                .then(|| (key, Value::new(&path.to_string_lossy(), value.origin.clone())))
        };
        unset.flatten().filter_map(exported).collect()
    }
}

fn on_top_of(cloud: Layer, variables: Layer) -> Layer {
    let by_variable =
        |value: &Value| Value::new(value.text(), Origin::Variable("OS_CLOUD".to_owned()));
    let mut theirs: Layer = cloud.iter().map(|(key, value)| (key, by_variable(value))).collect();
    theirs.extras = cloud.extras;
    let mut merged = Layer::merged(&[&variables, &theirs]);
    merged.overlay(variables);
    merged
}

/// A setting, by its key in clouds.yaml.
type Named<'a> = (String, &'a Value);

fn between(theirs: &Named, ours: &Named) -> Reason {
    let describe = |(name, value): &Named| {
        // What is no plain URL may hold a password.
        let is_safe = !is_destination_extra(name) || value.text().parse::<Endpoint>().is_ok();
        let text = if is_safe { value.text() } else { "…" };
        format!("{name} {text:?} from {}", value.origin)
    };
    Reason::Conflict { theirs: describe(theirs), ours: describe(ours) }
}

/// Every URL in `layer` to which a secret may be sent.
pub fn destinations(layer: &Layer) -> impl Iterator<Item = Named<'_>> {
    // The issuer gets only a token, and its URL has a rule of its own.
    let gets_secrets =
        |key: Key| key.risk() == Risk::Destination && key.topic() != Topic::Connection;
    let known = (layer.iter())
        .filter(move |(key, _)| gets_secrets(*key))
        .map(|(key, url)| (key.name(), url));
    let extras = layer.extras.iter().filter(|(name, _)| is_destination_extra(name));
    known.chain(extras.map(|(name, url)| (name.clone(), url)))
}

/// Whether `source` names no other cloud than `settings` do.
pub fn is_same_cloud(source: &Layer, settings: &Layer) -> bool {
    other_destination(source, settings).is_none()
}

fn other_destination(source: &Layer, settings: &Layer) -> Option<Reason> {
    destinations(source).find_map(|theirs| {
        let ours = destinations(settings).find(|(name, _)| *name == theirs.0)?;
        let normal = |value: &Value| value.text().parse::<Endpoint>().ok();
        let is_same = theirs.1.text() == ours.1.text()
            || (ours.0 == Key::AuthUrl.name()
                && normal(theirs.1).is_some_and(|url| Some(url) == normal(ours.1)));
        (!is_same).then(|| between(&theirs, &ours))
    })
}

/// The same, or an endpoint that another file adds, as one in the working folder might.
fn elsewhere(source: &Layer, settings: &Layer) -> Option<Reason> {
    if let Some(conflict) = other_destination(source, settings) {
        return Some(conflict);
    }
    let url = (Key::AuthUrl.name(), source.get(Key::AuthUrl)?);
    let added = destinations(settings).find(|(name, ours)| {
        matches!(ours.origin, Origin::File(_)) && destinations(source).all(|(own, _)| own != *name)
    });
    added.map(|ours| between(&url, &ours))
}

fn other_owner(source: &Layer, settings: &Layer) -> Option<Reason> {
    let mut source = source.clone();
    // With a project, the plain domain is the user's; without, it is the scope.
    if source.has_either(PROJECT) {
        source.fill_pair(USER_DOMAIN, &source.clone(), DOMAIN);
    }
    OWNERS.into_iter().find_map(|(id, name)| {
        let first = |layer: &Layer| {
            [id, name].into_iter().find_map(|key| Some((key, layer.get(key)?.clone())))
        };
        let (theirs, ours) = (first(&source)?, first(settings)?);
        let equal = |key| Some(source.text(key)? == settings.text(key)?);
        let is_default = |(_, value): &(Key, Value)| value.text().eq_ignore_ascii_case("default");
        // Keystone's first domain has the id `default` and the name `Default`.
        let both_default = (id, name) == USER_DOMAIN && is_default(&theirs) && is_default(&ours);
        let is_same = both_default || equal(id).or_else(|| equal(name)).unwrap_or(false);
        (!is_same).then(|| between(&(theirs.0.name(), &theirs.1), &(ours.0.name(), &ours.1)))
    })
}
