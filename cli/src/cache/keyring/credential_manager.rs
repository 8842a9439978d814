//! The Credential Manager of Windows. Its items are small, so a long secret takes several.

use std::collections::HashMap;

use keyring_core::api::CredentialStoreApi;
use keyring_core::{Entry, Error};
use sha2::{Digest, Sha256};
use windows_native_keyring_store::Store;

use super::{Fault, Items, SERVICE};

const MAX_PART_BYTES: usize = 2560;
/// Room for the longest token that the webhook takes.
const MAX_PARTS: usize = 26;
/// Starts a long secret, and no text. Its digest follows, so a mix of two writes is never served.
const LONG: u8 = 0xff;

pub struct System;

impl Items for System {
    fn ensure_unlocked(&self) -> Result<(), Fault> {
        Store::new().map(drop).map_err(Fault::other)
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Fault> {
        let parts = parts(name)?;
        let bytes = parts.concat();
        let Some(long) = bytes.strip_prefix(&[LONG]) else {
            return Ok(parts.into_iter().next());
        };
        let whole = long.split_at_checked(Sha256::output_size());
        let whole = whole.filter(|(digest, secret)| Sha256::digest(secret)[..] == **digest);
        Ok(whole.map(|(_, secret)| secret.to_vec()))
    }

    /// As bytes: Windows would store a password as UTF-16, and then hold only half as much.
    fn write(&self, name: &str, secret: &[u8]) -> Result<(), Fault> {
        let bytes = match secret.len() {
            ..=MAX_PART_BYTES => secret.to_vec(),
            _ => [&[LONG], &Sha256::digest(secret)[..], secret].concat(),
        };
        let chunks = bytes.chunks(MAX_PART_BYTES);
        if chunks.len() > MAX_PARTS {
            return Err(Fault::other("the secret is over 64 KiB"));
        }
        delete_from(name, chunks.len())?;
        (chunks.enumerate())
            .try_for_each(|(index, chunk)| part(name, index)?.set_secret(chunk))
            .map_err(Fault::other)
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        delete_from(name, 0)
    }
}

fn parts(name: &str) -> Result<Vec<Vec<u8>>, Fault> {
    let read = |index| match part(name, index).and_then(|part| part.get_secret()) {
        Err(Error::NoEntry) => None,
        outcome => Some(outcome.map_err(Fault::other)),
    };
    (0..MAX_PARTS).map_while(read).collect()
}

/// The last goes first, so that an interruption leaves no part behind a gap.
fn delete_from(name: &str, first: usize) -> Result<(), Fault> {
    (first..parts(name)?.len()).rev().try_for_each(|index| {
        match part(name, index).and_then(|part| part.delete_credential()) {
            Err(Error::NoEntry) => Ok(()),
            outcome => outcome.map_err(Fault::other),
        }
    })
}

fn part(name: &str, index: usize) -> Result<Entry, Error> {
    let name = if index == 0 { name.to_owned() } else { format!("{name}+{index}") };
    // By default an item would roam to every machine that has the user's profile.
    Store::new()?.build(SERVICE, &name, Some(&HashMap::from([("persistence", "Local")])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_of_any_length_replaces_any_other_and_leaves_no_part() {
        let name = format!("test-lengths-{}", std::process::id());
        for length in [2560, 2561, 65_536, 5087, 5088, 10, 9000] {
            let secret: Vec<u8> = (b'a'..=b'z').cycle().take(length).collect();
            System.write(&name, &secret).unwrap();
            assert_eq!(System.read(&name).unwrap(), Some(secret), "{length}");
        }
        assert!(System.write(&name, &vec![b'x'; 70_000]).is_err());
        System.delete(&name).unwrap();
        assert!((0..MAX_PARTS).all(|index| part(&name, index).unwrap().get_secret().is_err()));
    }

    #[test]
    fn a_mix_of_two_secrets_is_not_served() {
        let name = format!("test-mix-{}", std::process::id());
        System.write(&name, &[b'a'; 9000]).unwrap();
        part(&name, 1).unwrap().set_secret(&[b'b'; MAX_PART_BYTES]).unwrap();
        assert_eq!(System.read(&name).unwrap(), None);
        System.delete(&name).unwrap();
    }
}
