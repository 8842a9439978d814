//! The settings of one source, each with its origin.

use std::collections::BTreeMap;

use super::extra::{is_extra, is_secret};
use super::key::{Key, PAIRS, Pair, SCOPES, Topic, is_name_of};
use super::value::{Origin, Value};
use crate::environment::Environment;
use crate::error::Result;

#[derive(Clone, Debug, Default)]
pub struct Layer {
    values: BTreeMap<Key, Value>,
    /// The [extra](super::extra) settings, by their key in clouds.yaml.
    pub extras: BTreeMap<String, Value>,
    /// Which of a service's endpoints other tools are to use. No login depends on it.
    pub interface: Option<String>,
}

impl Layer {
    pub fn of_variables(environment: &Environment) -> Result<Self> {
        let names: Vec<&str> = (environment.variables())
            .filter_map(|(name, _)| name.to_str().filter(|name| name.starts_with("OS_")))
            .filter(|name| !name.contains(|c: char| c.is_ascii_lowercase() || c == '-'))
            .collect();
        let value = |name: &str| {
            // An openrc that was saved with CRLF leaves a carriage return in every value.
            let text = environment
                .text(name)?
                .map(|text| text.trim_end_matches('\r'));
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

    /// Keeps a value that has no [`Key`], if it is of any use.
    pub fn offer(&mut self, name: &str, value: Value) {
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
                    layer.fill(
                        Key::Insecure,
                        Value::new(&(!verifies).to_string(), verify.origin),
                    );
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

    /// The extra settings that count as secrets, or else the others.
    pub fn extras_where(&self, are_secret: bool) -> impl Iterator<Item = (&String, &Value)> {
        (self.extras.iter()).filter(move |(name, value)| is_secret(name, value) == are_secret)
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
                self.values
                    .extend(source.get(from).map(|value| (key, value.clone())));
            }
        }
    }

    /// Lays `higher` over this, key by key.
    pub fn overlay(&mut self, higher: Self) {
        self.values.extend(higher.values);
        self.extras.extend(higher.extras);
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
