//! The tokens in the cache. One that Keystone may still accept is retired and never dropped, so
//! that `logout` can revoke it.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use chrono::{DateTime, Utc};
use secrecy::ExposeSecret;

use super::entry::{Entry, Metadata};
use super::key::{EntryKey, Stage, hash, hex_hash};
use super::record::{Place, Record};
use super::store::{Cache, MAX_IDLE, Mode};
use crate::error::Result;
use crate::terminal::debug;
use crate::terminal::output::warn;

/// Each takes a few calls to the keyring, for which a login is waiting.
const MAX_SWEPT_KEYRING_ITEMS: usize = 4;

impl Cache {
    /// The first entry for `key` that is `wanted`. Fails if its keyring is out of reach.
    pub fn find(
        &self,
        key: &EntryKey,
        wanted: impl Fn(&Metadata) -> bool,
    ) -> Result<Option<Entry>> {
        if let Some(entry) = self.unsaved.borrow().get(key) {
            return Ok(wanted(&entry.metadata).then(|| entry.clone()));
        }
        (self.records_of(key))
            .filter(|record| self.uses(&record.place) && wanted(&record.facts))
            .find_map(|record| self.open(&record).transpose())
            .transpose()
    }

    /// A record with its token, if that is whole.
    pub fn open(&self, record: &Record<Metadata>) -> Result<Option<Entry>> {
        let is_token =
            |text: &str| !text.is_empty() && text.bytes().all(|it| it.is_ascii_graphic());
        let token = self.reveal(record)?;
        let token = token.filter(|token| is_token(token.expose_secret()));
        Ok(token.map(|token| Entry {
            token,
            metadata: record.facts.clone(),
            place: record.place.clone(),
        }))
    }

    /// What is known of an account's tokens, in the stores that are in use.
    pub fn tokens_of(&self, account: &str) -> Vec<Record<Metadata>> {
        let mut records = self.records().unwrap_or_default();
        records.retain(|record| record.key.account == account && self.uses(&record.place));
        records
    }

    /// Puts `entry` in place of the token that `key` had, and gives it back with its place.
    pub fn save(&self, key: &EntryKey, mut entry: Entry, now: DateTime<Utc>) -> Entry {
        let keystone_time = entry.metadata.expires_at - (entry.metadata.life.ends_at - now);
        // This machine's clock may be wrong, so Keystone's says which tokens have ended. A cluster
        // token does not show that clock.
        let has_ended = |old: &Metadata| {
            entry.metadata.cluster.is_none()
                && old.auth_url == entry.metadata.auth_url
                && old.expires_at < keystone_time
        };
        for old in self.records_of::<Metadata>(key) {
            if (self.uses(&old.place) || old.place != Place::Keyring)
                && old.facts.is_ours_to_revoke()
                && !has_ended(&old.facts)
                && let Ok(Some(old)) = self.open(&old)
                && !old.has_token_of(&entry)
            {
                self.keep_for_logout(&key.account, &old);
            }
        }
        let saved = self.put(key, &entry.metadata, &entry.token, self.mode);
        let place = saved.unwrap_or_else(|error| {
            if self.unsaved.borrow().is_empty() {
                warn(format_args!("the token is not cached: {error}"));
            }
            Place::Nowhere
        });
        debug::step(format_args!("the new token is cached in {place}"));
        self.sweep(has_ended, &place, now);
        entry.place = place;
        if entry.place == Place::Nowhere {
            self.unsaved.borrow_mut().insert(key.clone(), entry.clone());
        }
        entry
    }

    /// For a token that is made without the lock. It serves this run alone.
    pub fn hold(&self, key: &EntryKey, mut entry: Entry) -> Entry {
        if entry.metadata.is_ours_to_revoke() {
            self.keep_for_logout(&key.account, &entry);
        }
        entry.place = Place::Nowhere;
        self.unsaved.borrow_mut().insert(key.clone(), entry.clone());
        entry
    }

    /// Stops serving those of an account's tokens that are `meant`.
    pub fn retire(&self, account: &str, meant: impl Fn(&EntryKey, &Metadata) -> bool) {
        (self.unsaved.borrow_mut()).retain(|key, entry| !meant(key, &entry.metadata));
        for record in self.records::<Metadata>().unwrap_or_default() {
            let Record { key, facts, .. } = &record;
            if key.account != account || key.stage == Stage::Retired || !meant(key, facts) {
                continue;
            }
            if facts.is_ours_to_revoke()
                && let Ok(Some(entry)) = self.open(&record)
            {
                self.keep_for_logout(account, &entry);
            }
            self.remove(&record).unwrap_or_else(warn);
        }
    }

    /// For a token that no entry is to serve. A failure here has its warning at the next save.
    pub fn keep_for_logout(&self, account: &str, entry: &Entry) {
        let key = EntryKey {
            account: account.to_owned(),
            variant: hex_hash([entry.token.expose_secret()]),
            stage: Stage::Retired,
        };
        let _ = self.put(&key, &entry.metadata, &entry.token, self.mode);
    }

    /// Notes that the parent process gets this token, and tells whether to check it first.
    pub fn note_caller(&self, key: &EntryKey, entry: &Entry, now: DateTime<Utc>) -> bool {
        let Some(folder) = self.record_folder().filter(|_| entry.place != Place::Nowhere) else {
            return false;
        };
        let token = entry.token.expose_secret();
        // With no record of callers, only a check every time notices a revoked token.
        (folder.open_to_update(&format!("{key}.callers")))
            .and_then(|table| note_in_table(table, self.parent_process, token, now.timestamp()))
            .unwrap_or(true)
    }

    fn uses(&self, place: &Place) -> bool {
        matches!(
            (self.mode, place),
            (Mode::Auto, _) | (Mode::File, Place::File(_)) | (Mode::Keyring, Place::Keyring)
        )
    }

    /// The keyring is asked only if it has just taken the new token, which is at `place`.
    fn sweep(&self, has_ended: impl Fn(&Metadata) -> bool, place: &Place, now: DateTime<Utc>) {
        let Some(folder) = self.record_folder() else {
            return;
        };
        let can_go = |Record { key, facts, file, .. }: &Record<Metadata>| {
            (key.stage == Stage::Retired && has_ended(facts))
                || (!facts.life.is_alive(now) && folder.is_idle(file, MAX_IDLE, now))
        };
        let records = self.records().unwrap_or_default().into_iter().filter(can_go);
        let (mut in_keyring, in_files): (Vec<_>, Vec<_>) =
            records.partition(|record| record.place == Place::Keyring);
        in_keyring.retain(|_| *place == Place::Keyring);
        for record in in_keyring.iter().take(MAX_SWEPT_KEYRING_ITEMS).chain(&in_files) {
            let _ = self.remove(record);
        }
        self.sweep_notes(now);
    }
}

const SLOTS: u32 = 256;
const SLOT_BYTES: usize = 16;
const SECONDS_BETWEEN_CHECKS: u64 = 10;

/// Notes that `parent` gets `token`, and tells whether to check it first.
///
/// After a 401, kubectl runs the plugin again with the same input, and says no more. So a second
/// request from one parent is the only sign that a token may have been revoked.
///
/// This is written on every hit, so it is a table of fixed slots, changed in place with no lock.
/// A lost or torn slot costs one check too many or too few.
fn note_in_table(mut table: File, parent: u32, token: &str, now: i64) -> io::Result<bool> {
    let place = SeekFrom::Start(u64::from(parent % SLOTS) * SLOT_BYTES as u64);
    let mut slot = [0; SLOT_BYTES];
    table.seek(place)?;
    if table.read(&mut slot)? < SLOT_BYTES {
        slot = [0; SLOT_BYTES];
    }
    let caller = &hash([parent.to_string().as_str(), token])[..8];
    let checked_at = i64::from_le_bytes(std::array::from_fn(|index| slot[8 + index]));
    let is_repeat = slot[..8] == *caller;
    if is_repeat && now.abs_diff(checked_at) < SECONDS_BETWEEN_CHECKS {
        return Ok(false);
    }
    slot[..8].copy_from_slice(caller);
    slot[8..].copy_from_slice(&(if is_repeat { now } else { 0 }).to_le_bytes());
    table.seek(place)?;
    table.write_all(&slot)?;
    Ok(is_repeat)
}

#[cfg(test)]
mod tests {
    #[test]
    fn checks_a_repeated_request_once_in_ten_seconds() {
        let table = tempfile::tempfile().unwrap();
        let due = |parent, token, now| {
            super::note_in_table(table.try_clone().unwrap(), parent, token, now).unwrap()
        };
        assert!(!due(7, "a", 1000), "a first request");
        assert!(!due(8, "a", 1000), "another parent's first request");
        assert!(due(7, "a", 1000));
        assert!(!due(7, "a", 1009));
        assert!(due(8, "a", 1009));
        assert!(due(7, "a", 1010));
        assert!(!due(7, "b", 2000), "a token that it has not had");
        assert!(!due(7 + 256, "b", 2000), "another parent in the same slot");
    }
}
