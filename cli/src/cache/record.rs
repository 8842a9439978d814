//! The one form in which a secret is stored: a file of facts, with the secret in it or in the keyring.

use std::fmt;
use std::path::{Path, PathBuf};

use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::folder::UNFINISHED;
use super::key::{EntryKey, Stage};

const VERSION: u32 = 1;

/// What a record says beside its secret, and the form in which it is stored.
pub trait Facts: Serialize + DeserializeOwned {
    /// Of the file when it holds the secret, and when the keyring does.
    const EXTENSIONS: [&str; 2];
    const SECRET_FIELD: &str;
    /// With none, the facts stand beside the secret.
    const FACTS_FIELD: Option<&str>;

    fn belongs_at(&self, stage: &Stage) -> bool;
    fn describe(&self) -> String;
}

/// A record as its file has it. Reading that needs no keyring.
pub struct Record<T> {
    pub key: EntryKey,
    pub facts: T,
    pub place: Place,
    pub(super) file: String,
    pub(super) secret: Option<SecretString>,
    /// The name of its item in the keyring.
    pub(super) item: String,
}

/// What a file has beside the facts.
#[derive(Default)]
pub(super) struct Content {
    pub secret: Option<SecretString>,
    /// Only where the item could not have its file's name.
    pub item: Option<String>,
}

/// Where a secret is.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "store", content = "path", rename_all = "lowercase")]
pub enum Place {
    File(#[serde(serialize_with = "lossy")] PathBuf),
    Keyring,
    #[serde(rename = "none")]
    Nowhere,
}

pub(super) fn parse_name(file: &str) -> Option<(EntryKey, &str)> {
    let (key, rest) = file.split_once('.')?;
    Some((EntryKey::parse(key)?, rest))
}

/// A file whose writer was killed is never served, and may hold a secret to revoke.
pub(super) fn key_of<T: Facts>(file: &str) -> Option<EntryKey> {
    let (key, rest) = parse_name(file)?;
    if T::EXTENSIONS.contains(&rest) {
        return Some(key);
    }
    (rest.starts_with(T::EXTENSIONS[0]) && rest.ends_with(UNFINISHED))
        .then(|| key.at(Stage::Retired))
}

/// The usual name of a file's item in the keyring.
pub(super) fn item_of(file: &str) -> String {
    file.trim_end_matches(".keyring").to_owned()
}

pub(super) fn encode<T: Facts>(facts: &T, content: &Content) -> serde_json::Result<Vec<u8>> {
    let mut json = serde_json::to_value(facts)?;
    if let Some(field) = T::FACTS_FIELD {
        json = json!({ field: json });
    }
    json["version"] = VERSION.into();
    if let Some(secret) = &content.secret {
        json[T::SECRET_FIELD] = secret.expose_secret().into();
    }
    if let Some(item) = &content.item {
        json["item"] = item.as_str().into();
    }
    serde_json::to_vec(&json)
}

pub(super) fn decode<T: Facts>(bytes: &[u8]) -> Option<(T, Content)> {
    let json: Value = serde_json::from_slice(bytes).ok()?;
    let facts = T::deserialize(T::FACTS_FIELD.map_or(&json, |field| &json[field])).ok()?;
    let secret = json[T::SECRET_FIELD].as_str().map(SecretString::from);
    let item = json["item"].as_str().map(str::to_owned);
    (json["version"] == VERSION).then_some((facts, Content { secret, item }))
}

fn lossy<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    path.to_string_lossy().serialize(serializer)
}

impl Place {
    /// As `--cache` names it.
    pub fn store(&self) -> &'static str {
        match self {
            Self::File(_) => "file",
            Self::Keyring => "keyring",
            Self::Nowhere => "none",
        }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Keyring => f.write_str("the keyring"),
            Self::Nowhere => f.write_str("nowhere"),
        }
    }
}
