//! The table of the plugin's own flags, which every command takes beside one for each setting.
//!
//! A row gives the flag its help and its variable, and says what stanzas and hints make of it.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;

use super::key::Key;
use super::layer::{Layer, Value};
use crate::environment::Environment;
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// It says which login is meant, so it cannot be added to a context's.
    Source,
    /// It goes with any login. Stanzas and hints keep it.
    Choice,
    /// It is for this run alone.
    Run,
}

#[derive(Clone, Copy)]
pub enum Takes {
    Nothing,
    /// Nothing, or else `=false`.
    Boolean,
    Text(&'static str),
    Path(&'static str),
    OneOf(&'static str, &'static [&'static str]),
}

pub struct Row {
    pub long: &'static str,
    pub role: Role,
    pub takes: Takes,
    /// It counts where the flag is absent, even for a pinned login.
    pub variable: Option<&'static str>,
    pub help: &'static str,
}

macro_rules! flags {
    ($($flag:ident $long:literal $role:ident [$takes:expr] $(($variable:literal))? $help:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Flag { $($flag),* }

        impl Flag {
            pub const ALL: &[Self] = &[$(Self::$flag),*];

            pub fn row(self) -> Row {
                use Takes::*;
                match self { $(Self::$flag => Row {
                    long: $long, role: Role::$role, takes: $takes, variable: None$(.or(Some($variable)))?, help: $help,
                }),* }
            }
        }
    };
}

flags! {
    Cloud "os-cloud" Source [Text("NAME")] "A cloud in clouds.yaml; implies --pinned"
    Pinned "pinned" Source [Nothing] "Take from OS_* variables only a secret that is missing"
    PlainToken "plain-token" Source [Nothing] "Give a cluster a Keystone token, though the cloud or the cluster has an issuer"
    CloudsFile "clouds-file" Source [Path("FILE")] "The clouds.yaml to read, in place of the search"
    SecureFile "secure-file" Source [Path("FILE")] "The secure.yaml to read, in place of the search"
    Cache "cache" Choice [OneOf("STORE", &["auto", "keyring", "file", "none"])] ("KUBECTL_KEYSTONE_CACHE") "Where tokens are kept [default: auto]"
    CacheDir "cache-dir" Choice [Path("DIR")] ("KUBECTL_KEYSTONE_CACHE_DIR") "The cache's folder"
    Unconfined "unconfined" Choice [Boolean] ("KUBECTL_KEYSTONE_UNCONFINED") "Give a cluster or an issuer the login token, with which its holder can take over the account"
    Debug "debug" Run [Nothing] ("KUBECTL_KEYSTONE_DEBUG") "Print each step and request on stderr"
}

/// What a command line says.
#[derive(Clone, Debug, Default)]
pub struct Flags {
    /// One that takes nothing has the value `true`.
    pub own: BTreeMap<Flag, OsString>,
    pub values: Layer,
    /// The settings whose flag is empty, which takes them out of a stanza.
    pub emptied: Vec<Key>,
    /// Whether it is written for `client-keystone-auth`.
    pub is_compatible: bool,
}

impl Flags {
    pub fn has(&self, flag: Flag) -> bool {
        self.own.contains_key(&flag)
    }

    pub fn is_on(&self, flag: Flag) -> bool {
        self.text(flag) == Some("true")
    }

    pub fn text(&self, flag: Flag) -> Option<&str> {
        self.own.get(&flag)?.to_str().filter(|text| !text.is_empty())
    }

    pub fn path(&self, flag: Flag) -> Option<&Path> {
        self.own.get(&flag).map(Path::new)
    }

    pub fn is_pinned(&self) -> bool {
        self.is_on(Flag::Pinned) || self.text(Flag::Cloud).is_some()
    }

    /// Whether they say anything of which login is meant, but by the `ignored` keys.
    pub fn name_login(&self, ignored: impl Fn(Key) -> bool) -> bool {
        (self.own.iter()).any(|(flag, value)| flag.row().role == Role::Source && !value.is_empty())
            || !self.values.extras.is_empty()
            || self.values.iter().any(|(key, _)| !ignored(key))
    }

    /// Lays the flags of a command over these, which are a stanza's.
    pub fn adjust(&mut self, mut higher: Self) {
        if higher.has(Flag::PlainToken) {
            self.values.remove(Key::IssuerUrl);
        } else if higher.values.has(Key::IssuerUrl) {
            self.own.remove(&Flag::PlainToken);
        }
        higher.own.retain(|_, value| !value.is_empty());
        self.own.extend(higher.own);
        self.values.retain(|key| !higher.emptied.contains(&key));
        self.values.adjust(higher.values);
    }

    /// These flags, with the variable of each that is absent.
    pub fn or_variables(&self, environment: &Environment) -> Result<Self> {
        let mut flags = self.clone();
        for &flag in Flag::ALL.iter().filter(|&&flag| !self.has(flag)) {
            let Row { takes, variable, .. } = flag.row();
            let Some((name, raw)) = variable.and_then(|name| Some((name, environment.raw(name)?)))
            else {
                continue;
            };
            let text = raw.to_string_lossy().trim().to_ascii_lowercase();
            let wrong = |choices: &str| Error::usage(format!("{name} must be {choices}"));
            let value = match (takes, Value::by_default(&text).boolean()) {
                (Takes::Text(_) | Takes::Path(_), _) => raw.to_owned(),
                (Takes::OneOf(_, words), _) if words.contains(&&*text) => text.into(),
                (Takes::OneOf(_, words), _) => {
                    return Err(wrong(&format!("one of {}", words.join(", "))));
                }
                (Takes::Boolean, None) => return Err(wrong("1 or 0")),
                (_, is_on) => is_on.unwrap_or(true).to_string().into(),
            };
            flags.own.insert(flag, value);
        }
        Ok(flags)
    }

    /// The arguments that make the same choices again, in any folder.
    pub fn choice_args(&self, environment: &Environment) -> Vec<String> {
        let arg = |(&flag, value): (&Flag, &OsString)| {
            let Row { long, role, takes, .. } = flag.row();
            let with = |value: &OsStr| Some(format!("--{long}={}", value.display()));
            match takes {
                _ if role != Role::Choice => None,
                Takes::Nothing | Takes::Boolean => self.is_on(flag).then(|| format!("--{long}")),
                Takes::Path(_) => with(environment.absolute(Path::new(value)).as_os_str()),
                Takes::Text(_) | Takes::OneOf(..) => with(value),
            }
        };
        self.own.iter().filter_map(arg).collect()
    }
}
