//! Keeps a secret from reaching any cloud, or standing for any user, but that of its source.

use std::fmt;

use keystone_shared::Endpoint;

use super::extra;
use super::key::{CREDENTIAL, DOMAIN, Key, PROJECT, Pair, Risk, Topic, USER, USER_DOMAIN};
use super::layer::Layer;
use super::value::{Origin, Value};

/// Whose a secret is.
const OWNERS: [Pair; 6] = [
    USER,
    USER_DOMAIN,
    CREDENTIAL,
    (Key::IdentityProvider, Key::IdentityProvider),
    (Key::ClientId, Key::ClientId),
    (Key::Oauth2ClientId, Key::Oauth2ClientId),
];

/// A secret or command that was on offer, and why it is not used.
#[derive(Clone, Debug)]
pub struct Withheld {
    pub key: Key,
    pub origin: Origin,
    reason: Reason,
}

#[derive(Clone, Debug)]
enum Reason {
    Conflict {
        theirs: String,
        ours: String,
    },
    WorkingFolder,
    /// The usual folders have a cloud of the same name, which is not the one in use.
    UsualCloud(Box<Reason>),
}

impl Withheld {
    /// A command in a file that could be anyone's.
    pub(super) fn in_working_folder(key: Key, origin: Origin) -> Self {
        let reason = Reason::WorkingFolder;
        Self {
            key,
            origin,
            reason,
        }
    }

    pub fn is_in_working_folder(&self) -> bool {
        matches!(self.reason, Reason::WorkingFolder)
    }

    pub fn is_for_usual_cloud(&self) -> bool {
        matches!(self.reason, Reason::UsualCloud(_))
    }
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            key,
            origin,
            reason,
        } = self;
        write!(
            f,
            "the {} from {origin} is not used, since {reason}",
            key.name()
        )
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
            Self::UsualCloud(conflict) => {
                write!(
                    f,
                    "{conflict} (if you trust that file, name it with --clouds-file)"
                )
            }
        }
    }
}

/// Takes the variables' secrets back out of `settings`, which are a cloud's of the working folder,
/// if they would go elsewhere than to the `usual` cloud of that name.
pub fn keep_for_usual_cloud(usual: &Layer, settings: &mut Layer) -> Vec<Withheld> {
    let conflict =
        other_destination(usual, settings).or_else(|| added_destination(usual, settings));
    let Some(conflict) = conflict else {
        return Vec::new();
    };
    let is_variable = |value: &Value| matches!(value.origin, Origin::Variable(_));
    (settings.extras).retain(|name, value| !(extra::is_secret(name, value) && is_variable(value)));
    let withheld: Vec<_> = (settings.iter())
        .filter(|(key, value)| key.is_bound() && is_variable(value))
        .map(|(key, value)| Withheld {
            key,
            origin: value.origin.clone(),
            reason: Reason::UsualCloud(conflict.clone().into()),
        })
        .collect();
    settings.retain(|key| withheld.iter().all(|it| it.key != key));
    withheld
}

/// Takes the secret or command `key` into `settings` from the first of `sources` that fits them.
pub fn admit(key: Key, sources: &[&Layer], settings: &mut Layer) -> Vec<Withheld> {
    let mut withheld = Vec::new();
    for source in sources {
        let Some(secret) = source.get(key) else {
            continue;
        };
        let Some(reason) = conflict(secret, source, settings) else {
            settings.set(key, secret.clone());
            break;
        };
        let origin = secret.origin.clone();
        withheld.push(Withheld {
            key,
            origin,
            reason,
        });
    }
    withheld
}

/// The same for an extra setting that looks like a secret.
pub fn admit_extra(name: &str, sources: &[&Layer], settings: &mut Layer) {
    let secret = sources.iter().find_map(|source| {
        let fits = |secret: &&Value| conflict(secret, source, settings).is_none();
        source.extras.get(name).filter(fits).cloned()
    });
    settings
        .extras
        .extend(secret.map(|secret| (name.to_owned(), secret)));
}

fn conflict(secret: &Value, source: &Layer, settings: &Layer) -> Option<Reason> {
    other_destination(source, settings).or_else(|| match secret.origin {
        Origin::File(_) => added_destination(source, settings),
        Origin::Variable(_) => other_owner(source, settings),
        _ => None,
    })
}

/// A setting, by its key in clouds.yaml.
type Named<'a> = (String, &'a Value);

fn between(theirs: &Named, ours: &Named) -> Reason {
    let describe = |(name, value): &Named| {
        // What is no plain URL may hold a password.
        let is_safe = !extra::is_destination(name) || value.text().parse::<Endpoint>().is_ok();
        let text = if is_safe { value.text() } else { "…" };
        format!("{name} {text:?} from {}", value.origin)
    };
    Reason::Conflict {
        theirs: describe(theirs),
        ours: describe(ours),
    }
}

/// Every URL in `layer` to which a secret may be sent.
pub fn destinations(layer: &Layer) -> impl Iterator<Item = Named<'_>> {
    // The issuer gets only a token, and its URL has a rule of its own.
    let gets_secrets =
        |key: Key| key.risk() == Risk::Destination && key.topic() != Topic::Connection;
    let known = (layer.iter())
        .filter(move |(key, _)| gets_secrets(*key))
        .map(|(key, url)| (key.name(), url));
    let extras = layer
        .extras
        .iter()
        .filter(|(name, _)| extra::is_destination(name));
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

/// An endpoint that another file adds. A secure.yaml in the working folder could be anyone's.
fn added_destination(source: &Layer, settings: &Layer) -> Option<Reason> {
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
            [id, name]
                .into_iter()
                .find_map(|key| Some((key, layer.get(key)?.clone())))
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
