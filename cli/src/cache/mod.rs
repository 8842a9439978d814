//! Keeps tokens between runs. A fault here is reported, and never fails a login.
//!
//! | File | Holds |
//! |---|---|
//! | `FAMILY-MEMBER.json` | An [`Entry`] |
//! | `FAMILY-MEMBER.keyring` | The same without its token, which is in the keyring |
//! | `FAMILY-MEMBER.callers` | Who was given that token |
//! | `FAMILY.lock` | The [`Lock`] |
//! | `FAMILY.setbacks` | [`Setbacks`] |

mod callers;
mod entry;
mod folder;
mod key;
mod keyring;
mod lock;
mod options;
mod setbacks;
mod sweep;
#[cfg(test)]
mod tests;

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use chrono::{DateTime, Utc};
use secrecy::{ExposeSecret, SecretString};

pub use entry::{Entry, Facts, Life, Named, Owned, TokenScope};
pub use key::EntryKey;
pub use lock::Lock;
pub use options::{CacheFlags, Mode};
pub use setbacks::Setbacks;

use crate::environment::Environment;
use crate::error::{Error, Result};
use entry::Stored;
use folder::Folder;
use keyring::Keyring;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Store {
    File,
    Keyring,
}

/// Where one token may be.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Slot {
    pub key: EntryKey,
    pub store: Store,
}

impl Slot {
    fn file_name(&self) -> String {
        match self.store {
            Store::File => format!("{}.json", self.key),
            Store::Keyring => format!("{}.keyring", self.key),
        }
    }

    fn parse(file_name: &str) -> Option<Self> {
        let (key, store) = match file_name.split_once('.')? {
            (key, "json") => (key, Store::File),
            (key, "keyring") => (key, Store::Keyring),
            _ => return None,
        };
        Some(Self {
            key: EntryKey::parse(key)?,
            store,
        })
    }
}

/// Where a token is, for its user.
#[derive(Clone, Debug, PartialEq)]
pub enum Place {
    File(PathBuf),
    Keyring,
    Nowhere,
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

pub struct Cache {
    /// What flags and variables asked for.
    pub flags: CacheFlags,
    folder: Option<Folder>,
    keyring: Keyring,
}

impl Cache {
    /// Touches nothing yet.
    pub fn new(flags: &CacheFlags, environment: &Environment) -> Result<Self> {
        let flags = flags.or_variables(environment)?;
        let folder = (flags
            .folder
            .clone()
            .or_else(|| options::default_folder(environment)))
        .filter(|_| flags.mode != Some(Mode::None));
        Ok(Self {
            flags,
            folder: folder.map(Folder::new),
            keyring: Keyring::new(environment),
        })
    }

    pub fn mode(&self) -> Mode {
        self.flags.mode.unwrap_or_default()
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_ref().map(Folder::path)
    }

    /// Whether the keyring answers without a prompt, or why not.
    pub fn check_keyring(&self) -> Result<(), String> {
        self.keyring.check()
    }

    /// The stores to look in. The file comes first: it is cheaper, and the newer where both exist.
    pub fn stores(&self) -> &'static [Store] {
        match self.mode() {
            Mode::Auto => &[Store::File, Store::Keyring],
            Mode::File => &[Store::File],
            Mode::Keyring => &[Store::Keyring],
            Mode::None => &[],
        }
    }

    /// Every slot in use, in either store.
    pub fn slots(&self) -> Result<Vec<Slot>> {
        let Some(folder) = &self.folder else {
            return Ok(Vec::new());
        };
        let names = folder
            .names()
            .map_err(|cause| fault("read", folder, cause))?;
        let mut slots: Vec<_> = names.iter().filter_map(|name| Slot::parse(name)).collect();
        slots.sort();
        Ok(slots)
    }

    /// The entry in a slot, if it is whole and `wanted`. Fails if its keyring is out of reach.
    pub fn load(&self, slot: &Slot, wanted: impl Fn(&Facts) -> bool) -> Result<Option<Entry>> {
        let Some(Stored { token, facts, .. }) = self.stored(slot).filter(|s| wanted(&s.facts))
        else {
            return Ok(None);
        };
        let token = match slot.store {
            Store::File => token.map(SecretString::from),
            Store::Keyring => self
                .keyring
                .get(slot.key.to_string())
                .map_err(out_of_reach)?,
        };
        let token = token.filter(|token| entry::is_token(token.expose_secret()));
        Ok(token.map(|token| Entry { token, facts }))
    }

    fn stored(&self, slot: &Slot) -> Option<Stored> {
        Stored::decode(&self.folder.as_ref()?.read(&slot.file_name()).ok()?)
    }

    pub fn place(&self, slot: &Slot) -> Place {
        match (slot.store, &self.folder) {
            (Store::File, Some(folder)) => Place::File(folder.path().join(slot.file_name())),
            (Store::Keyring, Some(_)) => Place::Keyring,
            (_, None) => Place::Nowhere,
        }
    }

    pub fn lock(&self, family: &str, patience: Duration) -> Result<Lock> {
        Lock::acquire(self.folder.as_ref(), family, patience)
    }

    pub fn save(&self, _lock: &Lock, key: &EntryKey, entry: &Entry) -> Result<Place> {
        if self.mode() == Mode::None {
            return Ok(Place::Nowhere);
        }
        let homeless = || Error::failed("there is no home folder; name one with --cache-dir");
        let folder = self.folder.as_ref().ok_or_else(homeless)?;
        let unwritable = |cause| fault("write in", folder, cause);
        folder.prepare().map_err(unwritable)?;
        let to_keyring = || self.keyring.set(key.to_string(), entry.token.clone());
        let store = match self.mode() {
            Mode::Keyring => to_keyring()
                .map(|()| Store::Keyring)
                .map_err(|fault| Error::failed(format!("cannot use the keyring: {fault}")))?,
            Mode::Auto if to_keyring().is_ok() => Store::Keyring,
            _ => Store::File,
        };
        let slot = Slot {
            key: key.clone(),
            store,
        };
        let token = (store == Store::File).then_some(&entry.token);
        let bytes =
            Stored::encode(&entry.facts, token).map_err(|cause| unwritable(cause.into()))?;
        folder
            .replace(&slot.file_name(), &bytes)
            .map_err(unwritable)?;
        if store == Store::Keyring {
            let older = Slot {
                key: key.clone(),
                store: Store::File,
            };
            folder.remove(&older.file_name()).map_err(unwritable)?;
        }
        self.sweep(folder, store, entry.facts.life.received_at);
        Ok(self.place(&slot))
    }

    pub fn forget(&self, _lock: &Lock, slot: &Slot) -> Result<()> {
        let Some(folder) = &self.folder else {
            return Ok(());
        };
        if slot.store == Store::Keyring {
            self.keyring
                .delete(slot.key.to_string())
                .map_err(out_of_reach)?;
        }
        folder
            .remove(&slot.file_name())
            .map_err(|cause| fault("write in", folder, cause))
    }

    /// Notes that `parent` gets this token, and tells whether to check it at Keystone first.
    pub fn note_caller(
        &self,
        key: &EntryKey,
        entry: &Entry,
        parent: u32,
        now: DateTime<Utc>,
    ) -> bool {
        let Some(folder) = &self.folder else {
            return false;
        };
        let note =
            |table| callers::note(table, parent, entry.token.expose_secret(), now.timestamp());
        // With no record of callers, only a check every time notices a revoked token.
        folder
            .open_to_update(&format!("{key}.callers"))
            .and_then(note)
            .unwrap_or(true)
    }

    pub fn setbacks(&self, _lock: &Lock, family: &str) -> Setbacks {
        let read = |folder: &Folder| folder.read(&format!("{family}.setbacks")).ok();
        Setbacks::decode(&self.folder.as_ref().and_then(read).unwrap_or_default())
    }

    /// A fault here would only bury the error that is being recorded, so it goes unreported.
    pub fn save_setbacks(&self, _lock: &Lock, family: &str, setbacks: &Setbacks) {
        let (Some(folder), Ok(bytes)) = (&self.folder, serde_json::to_vec(setbacks)) else {
            return;
        };
        let name = format!("{family}.setbacks");
        let _ = if setbacks.is_empty() {
            folder.remove(&name)
        } else {
            folder.replace(&name, &bytes)
        };
    }
}

fn fault(action: &str, folder: &Folder, cause: std::io::Error) -> Error {
    Error::failed(format!(
        "cannot {action} {}: {cause}",
        folder.path().display()
    ))
}

fn out_of_reach(fault: keyring::Fault) -> Error {
    Error::failed(format!(
        "a token is cached in a keyring that cannot be reached: {fault}"
    ))
}
