//! Removes what no login has used for a week, so that the cache does not grow for ever.

use chrono::{DateTime, TimeDelta, Utc};

use super::folder::Folder;
use super::key::is_hash;
use super::{Cache, Slot, Store};

const KEPT_FOR: TimeDelta = TimeDelta::days(7);
/// Each takes a few calls to the keyring, for which a login is waiting.
const MAX_KEYRING_ITEMS: usize = 4;

impl Cache {
    /// Keyring items go only when `working` shows that the keyring has just answered.
    pub(super) fn sweep(&self, folder: &Folder, working: Store, now: DateTime<Utc>) {
        let is_old = |name: &String| {
            let modified = folder
                .path()
                .join(name)
                .symlink_metadata()
                .and_then(|m| m.modified());
            modified.is_ok_and(|modified| now - DateTime::<Utc>::from(modified) > KEPT_FOR)
        };
        let mut keyring_turns = 0..if working == Store::Keyring {
            MAX_KEYRING_ITEMS
        } else {
            0
        };
        let names = folder.names().unwrap_or_default();
        for name in names
            .into_iter()
            .filter(|name| is_ours(name))
            .filter(is_old)
        {
            let can_go = Slot::parse(&name).is_none_or(|slot| {
                !self
                    .stored(&slot)
                    .is_some_and(|stored| stored.facts.life.is_alive(now))
                    && (slot.store == Store::File
                        || (keyring_turns.next().is_some()
                            && self.keyring.delete(slot.key.to_string()).is_ok()))
            });
            if can_go {
                let _ = folder.remove(&name);
            }
        }
    }
}

/// The user may have named a folder that holds other files too.
fn is_ours(name: &str) -> bool {
    match name.split_once('.') {
        Some((family, "lock" | "setbacks")) => is_hash(family),
        Some((key, rest)) => {
            let has_ending =
                ["json", "keyring", "callers"].contains(&rest) || rest.ends_with(".tmp");
            has_ending && super::EntryKey::parse(key).is_some()
        }
        None => false,
    }
}
