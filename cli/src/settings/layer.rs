//! The settings of one source, each with its origin.
//!
//! An *extra* setting has no [`Key`]. It matters only to a method that the `openstack` command
//! runs, and all that is known of it is its name.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};

use super::key::{Key, PAIRS, Pair, SCOPES, Topic, is_name_of};
use crate::environment::Environment;
use crate::error::{Error, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// The long flag, without its dashes.
    Flag(&'static str),
    Variable(String),
    File(PathBuf),
    /// The program that printed a secret.
    Command(String),
    Keyring,
    Stdin,
    Prompt,
    Default,
}

impl Origin {
    /// Whether it is the variable of `key`, in its usual spelling.
    pub fn is_variable(&self, key: Key) -> bool {
        *self == Self::Variable(key.variable())
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Flag(long) => write!(f, "--{long}"),
            Self::Variable(name) => f.write_str(name),
            Self::File(path) => path.display().fmt(f),
            Self::Command(program) => write!(f, "the command {program}"),
            Self::Keyring => f.write_str("the keyring"),
            Self::Stdin => f.write_str("stdin"),
            Self::Prompt => f.write_str("the prompt"),
            Self::Default => f.write_str("the defaults"),
        }
    }
}

/// Any value may be a secret, so `Debug` shows none.
#[derive(Clone, Debug)]
pub struct Value {
    text: SecretString,
    pub origin: Origin,
}

impl Value {
    pub fn new(text: &str, origin: Origin) -> Self {
        Self { text: text.into(), origin }
    }

    pub fn by_default(text: &str) -> Self {
        Self::new(text, Origin::Default)
    }

    pub fn text(&self) -> &str {
        self.text.expose_secret()
    }

    pub fn secret(&self) -> &SecretString {
        &self.text
    }

    /// Whether one of the `--os-*` flags gave it.
    pub fn is_own_flag(&self) -> bool {
        matches!(self.origin, Origin::Flag(long) if long.starts_with("os-"))
    }

    pub fn invalid(&self, key: Key, problem: impl fmt::Display) -> Error {
        Error::usage(format!("{} from {}: {problem}", key.name(), self.origin))
    }

    /// A boolean as people type it, in any case.
    pub fn boolean(&self) -> Option<bool> {
        match self.text().trim().to_ascii_lowercase().as_str() {
            "true" | "yes" | "y" | "on" | "1" => Some(true),
            "false" | "no" | "n" | "off" | "0" => Some(false),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Layer {
    values: BTreeMap<Key, Value>,
    /// By their key in clouds.yaml.
    pub extras: BTreeMap<String, Value>,
    /// Which of a service's endpoints other tools are to use. No login depends on it.
    pub interface: Option<String>,
    /// Their other choices, such as `compute_api_version`.
    pub services: BTreeMap<String, Value>,
}

impl FromIterator<(Key, Value)> for Layer {
    fn from_iter<T: IntoIterator<Item = (Key, Value)>>(values: T) -> Self {
        let mut layer = Self::default();
        values.into_iter().for_each(|(key, value)| layer.set(key, value));
        layer
    }
}

impl Layer {
    pub fn of_variables(environment: &Environment) -> Result<Self> {
        let names: Vec<&str> = (environment.variables())
            .filter_map(|(name, _)| name.to_str().filter(|name| name.starts_with("OS_")))
            .filter(|name| !name.contains(|c: char| c.is_ascii_lowercase() || c == '-'))
            .collect();
        let value = |name: &str| {
            // An openrc that was saved with CRLF leaves a carriage return in every value.
            let text = environment.text(name)?.map(|text| text.trim_end_matches('\r'));
            Ok(text.map(|text| Value::new(text, Origin::Variable(name.to_owned()))))
        };
        let mut layer = Self::collect(|long| {
            let name = names.iter().find(|name| is_name_of(long, &name[3..]));
            name.map_or(Ok(None), |name| value(name))
        })?;
        for name in &names {
            if let Ok(Some(value)) = value(name) {
                layer.offer(&name[3..].to_ascii_lowercase(), value);
            }
        }
        Ok(layer)
    }

    /// Highest first and key by key, except that an id and its name come from one layer. Secrets
    /// and commands are left out, since they have a rule of their own.
    pub fn merged(layers: &[&Self]) -> Self {
        let mut merged = Layer::default();
        for layer in layers {
            for pair in PAIRS {
                merged.fill_pair(pair, layer, pair);
            }
            let is_paired = |key| PAIRS.iter().any(|&(id, name)| key == id || key == name);
            for (key, value) in layer.iter().filter(|&(key, _)| !key.is_bound() && !is_paired(key))
            {
                merged.fill(key, value.clone());
            }
            for (name, value) in layer.extras_where(false) {
                merged.extras.entry(name.clone()).or_insert_with(|| value.clone());
            }
            merged.interface = merged.interface.or_else(|| layer.interface.clone());
        }
        merged
    }

    /// Keeps a value that has no [`Key`], if it is of any use.
    pub fn offer(&mut self, name: &str, value: Value) {
        if is_about_service(name) && !value.text().is_empty() {
            self.services.insert(name.to_owned(), value.clone());
        }
        if name == "interface" {
            self.interface = Some(value.text().to_owned());
        } else if is_extra(name) && !value.text().is_empty() {
            self.extras.insert(name.to_owned(), value);
        }
    }

    /// Asks `find` for every spelling of every setting.
    pub fn collect(find: impl Fn(&'static str) -> Result<Option<Value>>) -> Result<Self> {
        let mut layer = Self::default();
        for &key in Key::ALL {
            for long in key.spellings() {
                if let Some(value) = find(long)? {
                    layer.fill(key, value);
                }
            }
        }
        // `verify` is the opposite of `insecure`, or else the path of a CA bundle.
        if let Some(verify) = find("verify")? {
            match verify.boolean() {
                Some(verifies) => {
                    layer.fill(Key::Insecure, Value::new(&(!verifies).to_string(), verify.origin));
                }
                None => layer.fill(Key::Cacert, verify),
            }
        }
        Ok(layer)
    }

    pub fn get(&self, key: Key) -> Option<&Value> {
        self.values.get(&key)
    }

    pub fn text(&self, key: Key) -> Option<&str> {
        self.get(key).map(Value::text)
    }

    pub fn has(&self, key: Key) -> bool {
        self.values.contains_key(&key)
    }

    /// Whether it has this setting, or the command that prints it.
    pub fn provides(&self, key: Key) -> bool {
        self.has(key) || key.command().is_some_and(|command| self.has(command))
    }

    /// Every setting by its key in clouds.yaml, and whether it is a secret.
    pub fn named(&self) -> impl Iterator<Item = (String, &Value, bool)> {
        let known = self.iter().map(|(key, value)| (key.name(), value, key.is_secret()));
        known.chain(
            (self.extras.iter())
                .map(|(name, value)| (name.clone(), value, is_secret_extra(name, value))),
        )
    }

    /// The extra settings that count as secrets, or else the others.
    pub fn extras_where(&self, are_secret: bool) -> impl Iterator<Item = (&String, &Value)> {
        (self.extras.iter()).filter(move |(name, value)| is_secret_extra(name, value) == are_secret)
    }

    pub fn has_either(&self, (id, name): Pair) -> bool {
        self.has(id) || self.has(name)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &Value)> {
        self.values.iter().map(|(key, value)| (*key, value))
    }

    /// An empty value counts as unset. Only a secret keeps the blanks around it.
    pub fn set(&mut self, key: Key, mut value: Value) {
        if !key.is_secret() && value.text().trim() != value.text() {
            value = Value::new(value.text().trim(), value.origin.clone());
        }
        if !value.text().is_empty() {
            self.values.insert(key, value);
        }
    }

    /// Sets a value unless there is one.
    pub fn fill(&mut self, key: Key, value: Value) {
        if !self.has(key) {
            self.set(key, value);
        }
    }

    /// Takes `source`'s id and name for `pair`, unless it has either.
    pub fn fill_pair(&mut self, pair: Pair, source: &Self, from: Pair) {
        if !self.has_either(pair) {
            for (key, from) in [(pair.0, from.0), (pair.1, from.1)] {
                self.values.extend(source.get(from).map(|value| (key, value.clone())));
            }
        }
    }

    /// Lays `higher` over this, key by key.
    pub fn overlay(&mut self, higher: Self) {
        self.values.extend(higher.values);
        self.extras.extend(higher.extras);
        self.services.extend(higher.services);
        self.interface = higher.interface.or(self.interface.take());
    }

    /// Like [`overlay`](Self::overlay), but a name also replaces its id, and a scope any other.
    /// Another user gets none of the old one's secrets or commands.
    pub fn adjust(&mut self, higher: Self) {
        let is_new = |(key, value): (Key, &Value)| {
            key.topic() == Topic::Identity && self.text(key) != Some(value.text())
        };
        if higher.iter().any(is_new) {
            self.retain(|key| !key.is_bound());
        }
        let pairs = PAIRS.map(|(id, name)| vec![id, name]);
        for rivals in pairs.into_iter().chain([SCOPES.concat()]) {
            if rivals.iter().any(|&key| higher.has(key)) {
                self.retain(|key| !rivals.contains(&key));
            }
        }
        self.overlay(higher);
    }

    pub fn remove(&mut self, key: Key) -> Option<Value> {
        self.values.remove(&key)
    }

    pub fn retain(&mut self, keep: impl Fn(Key) -> bool) {
        self.values.retain(|key, _| keep(*key));
    }
}

/// These extras say where settings come from, or concern other services than Keystone.
const NOT_ABOUT_LOGIN: [&str; 12] = [
    "client_config_file",
    "client_secure_file",
    "cloud",
    "cloud_name",
    "debug",
    "endpoint",
    "endpoint_type",
    "interface",
    "profile",
    "regions",
    "url",
    "verify",
];

fn is_plain(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_'
}

/// Whether this key says how other tools are to call a service.
fn is_about_service(name: &str) -> bool {
    const ENDINGS: [&str; 7] = [
        "_api_version",
        "_default_microversion",
        "_endpoint_override",
        "_interface",
        "_service_name",
        "_service_type",
        "endpoint_type",
    ];
    name.chars().all(is_plain) && ENDINGS.iter().any(|ending| name.ends_with(ending))
}

/// Whether this key of clouds.yaml may be a setting of a login method that we do not know.
pub fn is_extra(name: &str) -> bool {
    let mut known = Key::ALL.iter().flat_map(|key| key.spellings());
    !name.is_empty()
        && name.chars().all(is_plain)
        && !known.any(|long| is_name_of(long, name))
        && !NOT_ABOUT_LOGIN.contains(&name)
        && !name.ends_with("_api_version")
        && !name.ends_with("_endpoint_override")
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split('_').any(|word| words.contains(&word))
}

/// Whether secrets may be sent there.
pub fn is_destination_extra(name: &str) -> bool {
    has_word(name, &["url", "uri", "endpoint"])
}

/// The user may never have seen a variable, so one whose name says nothing counts as a secret.
fn is_secret_extra(name: &str, value: &Value) -> bool {
    const SECRET_PARTS: [&str; 8] =
        ["assertion", "cookie", "credential", "jwt", "key", "pwd", "secret", "token"];
    const PLAIN_ENDINGS: [&str; 12] = [
        "auth", "domain", "host", "id", "method", "mode", "name", "port", "region", "scope",
        "timeout", "type",
    ];
    let is_named_so =
        !extra_may_name_user(name) || SECRET_PARTS.iter().any(|part| name.contains(part));
    let is_doubtful = matches!(value.origin, Origin::Variable(_))
        && !PLAIN_ENDINGS.contains(&name.rsplit('_').next().unwrap_or(name));
    (is_named_so || is_doubtful) && !is_destination_extra(name)
}

/// Whether another value may mean another user. A password or passcode only proves who it is.
pub fn extra_may_name_user(name: &str) -> bool {
    !name.contains("pass")
        && !has_word(name, &["hotp", "otp", "pin", "pw", "pwd", "secret", "totp"])
}
