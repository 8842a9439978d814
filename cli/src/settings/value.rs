//! One setting's value, which knows where it came from.

use std::fmt;
use std::path::PathBuf;

use secrecy::{ExposeSecret, SecretString};

use super::key::Key;
use crate::error::Error;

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
        Self {
            text: text.into(),
            origin,
        }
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
