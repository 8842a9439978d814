//! Which processes were given which token.
//!
//! After a 401, kubectl runs the plugin again with the same input, and says no more. So a second
//! request from one parent is the only sign that a token may have been revoked.
//!
//! This is written on every hit, so it is a table of fixed slots, changed in place with no lock.
//! A lost or torn slot costs one check too many or too few.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};

use super::key::hash;

const SLOTS: u32 = 256;
const SLOT_BYTES: usize = 16;
const SECONDS_BETWEEN_CHECKS: u64 = 10;

/// Notes that `parent` gets `token`, and tells whether to check it at Keystone first.
pub fn note(mut table: File, parent: u32, token: &str, now: i64) -> io::Result<bool> {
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
            super::note(table.try_clone().unwrap(), parent, token, now).unwrap()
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
