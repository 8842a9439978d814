//! Reads and writes records and notes, and removes those that nobody needs.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use secrecy::SecretString;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::entry::Entry;
use super::folder::{Folder, UNFINISHED, default_folder, spare_folders};
use super::key::{EntryKey, is_hash};
use super::keyring::{Fault, Keyring};
use super::lock::Lock;
use super::record::{Content, Facts, Place, Record, decode, encode, item_of, key_of, parse_name};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::settings::{Flag, Flags};
use crate::terminal::output::warn;

pub(super) const MAX_IDLE: TimeDelta = TimeDelta::days(7);
pub(super) const MAX_PAUSE: TimeDelta = TimeDelta::hours(1);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Auto,
    Keyring,
    File,
    None,
}

pub struct Cache {
    pub mode: Mode,
    own_folder: Option<Folder>,
    /// For locks and notes, where its own cannot be written.
    spare_folders: Vec<Folder>,
    pub(super) keyring: Keyring,
    /// The tokens that could not be saved, so that one run never logs in twice.
    pub(super) unsaved: RefCell<BTreeMap<EntryKey, Entry>>,
    pub(super) parent_process: u32,
}

impl Cache {
    /// Touches nothing yet. `flags` have their variables' values too.
    pub fn new(flags: &Flags, environment: &Environment) -> Self {
        let folder = flags.path(Flag::CacheDir).map(|path| environment.absolute(path));
        Self {
            mode: match flags.text(Flag::Cache) {
                Some("keyring") => Mode::Keyring,
                Some("file") => Mode::File,
                Some("none") => Mode::None,
                _ => Mode::Auto,
            },
            own_folder: folder.or_else(|| default_folder(environment)).map(Folder::new),
            spare_folders: spare_folders(environment).into_iter().map(Folder::new).collect(),
            keyring: Keyring::new(environment),
            unsaved: RefCell::default(),
            parent_process: environment.parent_process,
        }
    }

    /// The same with all that it holds, whichever store the flags choose for new tokens.
    pub fn switched_on(flags: &Flags, environment: &Environment) -> Self {
        Self { mode: Mode::Auto, ..Self::new(flags, environment) }
    }

    pub fn is_off(&self) -> bool {
        self.mode == Mode::None
    }

    pub fn folder(&self) -> Option<&Path> {
        self.record_folder().map(Folder::path)
    }

    pub(super) fn record_folder(&self) -> Option<&Folder> {
        self.own_folder.as_ref().filter(|_| !self.is_off())
    }

    pub(super) fn note_folders(&self) -> impl DoubleEndedIterator<Item = &Folder> {
        (self.own_folder.iter().chain(&self.spare_folders)).filter(|_| !self.is_off())
    }

    /// Whether the keyring answers without a prompt, or why not.
    pub fn check_keyring(&self) -> Result<(), Fault> {
        self.keyring.check()
    }

    pub fn lock(&self, name: &str, patience: Duration) -> Result<Lock> {
        Lock::acquire(self.note_folders(), name, patience, self.parent_process)
    }

    /// The records of `key`. That in a file comes first: it is the newer where both exist.
    pub fn records_of<T: Facts>(&self, key: &EntryKey) -> impl Iterator<Item = Record<T>> {
        let files = T::EXTENSIONS.map(|extension| format!("{key}.{extension}"));
        files.into_iter().filter_map(|file| self.read(file))
    }

    /// Every whole record of a kind, in either store.
    pub fn records<T: Facts>(&self) -> Result<Vec<Record<T>>> {
        let files = self.files()?.into_iter();
        Ok(files.filter_map(|file| self.read(file)).collect())
    }

    /// The accounts that have a file of a record, whole or not.
    pub fn accounts(&self) -> Result<BTreeSet<String>> {
        let files = self.files()?;
        let keys = files.iter().filter_map(|file| parse_name(file));
        Ok(keys.map(|(key, _)| key.account).collect())
    }

    /// The secret itself. Fails if its keyring is out of reach.
    pub fn reveal<T: Facts>(&self, record: &Record<T>) -> Result<Option<SecretString>> {
        match &record.secret {
            Some(secret) => Ok(Some(secret.clone())),
            None => (self.keyring.get(record.item.clone()))
                .map_err(|fault| out_of_reach(&record.facts.describe(), &fault)),
        }
    }

    /// Writes a record, whose secret goes where `mode` says.
    pub(super) fn put<T: Facts>(
        &self,
        key: &EntryKey,
        facts: &T,
        secret: &SecretString,
        mode: Mode,
    ) -> Result<Place> {
        if mode == Mode::None {
            return Ok(Place::Nowhere);
        }
        let homeless = || Error::failed("there is no home folder; name one with --cache-dir");
        let folder = self.record_folder().ok_or_else(homeless)?;
        let unwritable = |cause| fault("write in", folder, cause);
        let [with_secret, without] = T::EXTENSIONS.map(|extension| format!("{key}.{extension}"));
        let write = |file: &str, content| {
            let bytes = encode(facts, &content).map_err(Into::into);
            (bytes.and_then(|bytes| folder.replace(file, &bytes))).map_err(unwritable)
        };

        if mode != Mode::File {
            let mut outcome = self.keyring.check();
            if outcome.is_ok() {
                let usual = item_of(&without);
                let set = |item: String| {
                    // The file comes first, so that `logout` knows of every item.
                    let unusual = Some(item.clone()).filter(|item| *item != usual);
                    write(&without, Content { secret: None, item: unusual })
                        .map(|()| self.keyring.set(item, secret.clone()))
                };
                let item = self.read::<T>(without.clone()).map_or(usual.clone(), |old| old.item);
                outcome = match set(item.clone())? {
                    Err(Fault::OfOtherBuild) => {
                        warn_of_leftover(&item);
                        set(format!("{usual}-{}", random_name()?))?
                    }
                    outcome => outcome,
                };
                if let (Err(why), Mode::Auto) = (&outcome, mode) {
                    warn(format_args!(
                        "{} goes into a file: the keyring failed: {why}",
                        facts.describe()
                    ));
                }
                let unused = if outcome.is_ok() { &with_secret } else { &without };
                if outcome.is_err() || with_secret != without {
                    folder.remove(unused).map_err(unwritable)?;
                }
            }
            match outcome {
                Ok(()) => return Ok(Place::Keyring),
                Err(_) if mode == Mode::Auto => {}
                Err(why) => return Err(Error::failed(format!("cannot use the keyring: {why}"))),
            }
        }
        write(&with_secret, Content { secret: Some(secret.clone()), item: None })?;
        Ok(Place::File(folder.path().join(with_secret)))
    }

    pub fn remove<T: Facts>(&self, record: &Record<T>) -> Result<()> {
        // A record that moved into its file may have left an older secret in the keyring.
        if record.file.ends_with(T::EXTENSIONS[1])
            && let Err(fault) = self.keyring.delete(record.item.clone())
            && record.place == Place::Keyring
        {
            match fault {
                Fault::OfOtherBuild => warn_of_leftover(&record.item),
                fault => return Err(out_of_reach(&record.facts.describe(), &fault)),
            }
        }
        self.remove_file(&record.file)
    }

    /// Removes the account's files of this kind that are no whole record, yet may hold a secret.
    pub fn remove_damaged<T: Facts>(&self, account: &str) -> Result<()> {
        for file in self.files()? {
            let key = key_of::<T>(&file).filter(|key| key.account == account);
            if key.is_some() && self.read::<T>(file.clone()).is_none() {
                let _ = self.keyring.delete(item_of(&file));
                self.remove_file(&file)?;
            }
        }
        Ok(())
    }

    /// A spare folder has a note only while it is newer than that in the cache's own.
    pub fn note<T: DeserializeOwned>(&self, file: &str) -> Option<T> {
        let bytes = self.note_folders().rev().find_map(|it| it.read(file).ok());
        serde_json::from_slice(&bytes?).ok()
    }

    /// Writes or removes a note, and tells whether that worked, as far as anything is to be kept.
    pub fn set_note<T: Serialize>(&self, file: &str, note: Option<&T>) -> bool {
        let bytes = serde_json::to_vec(&note).unwrap_or_default();
        // Without a note, a file is needed only to hide an old one that cannot be removed.
        let mut needs_file = note.is_some();
        for folder in self.note_folders() {
            if needs_file && folder.replace(file, &bytes).is_ok() {
                needs_file = false;
            } else if folder.read(file).is_ok() && folder.remove(file).is_err() {
                needs_file = true;
            }
        }
        !needs_file || self.is_off()
    }

    /// Removes the notes that have had their day. The user's folder may hold other files too.
    pub(super) fn sweep_notes(&self, now: DateTime<Utc>) {
        for folder in self.note_folders() {
            for file in folder.names().unwrap_or_default() {
                let max_idle = match (file.split_once('.'), parse_name(&file)) {
                    (Some((stem, "pause")), _) if is_hash(stem) => MAX_PAUSE,
                    (Some((stem, "holder" | "lock" | "setbacks" | "trust")), _)
                        if is_hash(stem) =>
                    {
                        MAX_IDLE
                    }
                    (_, Some((_, rest))) if rest == "callers" || rest.ends_with(UNFINISHED) => {
                        MAX_IDLE
                    }
                    _ => continue,
                };
                if folder.is_idle(&file, max_idle, now) {
                    let _ = folder.remove(&file);
                }
            }
        }
    }

    fn files(&self) -> Result<Vec<String>> {
        let Some(folder) = self.record_folder() else {
            return Ok(Vec::new());
        };
        let mut files = folder.names().map_err(|it| fault("read", folder, it))?;
        files.sort();
        Ok(files)
    }

    /// Nothing for a damaged file, or that of another version.
    fn read<T: Facts>(&self, file: String) -> Option<Record<T>> {
        let (key, folder) = (key_of::<T>(&file)?, self.record_folder()?);
        let (facts, Content { secret, item }) = decode::<T>(&folder.read(&file).ok()?)?;
        let place = match secret {
            Some(_) => Place::File(folder.path().join(&file)),
            None if file.ends_with(T::EXTENSIONS[1]) => Place::Keyring,
            None => return None,
        };
        let usual = item_of(&file);
        let item = item.filter(|item| item.starts_with(&usual)).unwrap_or(usual);
        facts.belongs_at(&key.stage).then_some(Record { key, facts, place, file, secret, item })
    }

    fn remove_file(&self, file: &str) -> Result<()> {
        let remove =
            |folder: &Folder| folder.remove(file).map_err(|it| fault("write in", folder, it));
        self.record_folder().map_or(Ok(()), remove)
    }
}

fn fault(action: &str, folder: &Folder, cause: std::io::Error) -> Error {
    let path = folder.path().display();
    Error::failed(format!("cannot {action} {path}: {cause}"))
}

fn random_name() -> Result<String> {
    let number = getrandom::u64().map_err(|cause| Error::failed(cause.to_string()))?;
    Ok(format!("{number:x}"))
}

fn warn_of_leftover(item: &str) {
    warn(format_args!(
        "an earlier build of the plugin left the item {item} in the Keychain; delete it with Keychain Access"
    ));
}

fn out_of_reach(what: &str, fault: &Fault) -> Error {
    Error::failed(format!("{what} is in a keyring that cannot be reached: {fault}"))
}
