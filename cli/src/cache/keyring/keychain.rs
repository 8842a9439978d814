//! The Keychain of macOS. An item belongs to the build that wrote it, so after an upgrade each use
//! of it would open a dialog.

use security_framework::base::Error;
use security_framework::item::{ItemClass, ItemSearchOptions};
use security_framework::os::macos::keychain::{SecKeychain, SecPreferencesDomain};

use super::{Fault, Items, SERVICE};

const INVALID_OWNER_EDIT: i32 = -25244;
const AUTH_FAILED: i32 = -25293;
const DUPLICATE_ITEM: i32 = -25299;
const ITEM_NOT_FOUND: i32 = -25300;
const INTERACTION_NOT_ALLOWED: i32 = -25308;

pub struct System;

impl Items for System {
    /// Only a change shows the lock, so this adds an item and deletes it.
    fn ensure_unlocked(&self) -> Result<(), Fault> {
        let name = format!("probe-{}", std::process::id());
        let probe = |keychain: &SecKeychain| {
            keychain
                .add_generic_password(SERVICE, &name, b"-")
                .map(|()| _ = delete(keychain, &name))
        };
        without_dialogs(probe).or_else(|error| match error.code() {
            DUPLICATE_ITEM => Ok(()),
            AUTH_FAILED | INTERACTION_NOT_ALLOWED => Err(Fault::Locked),
            _ => Err(Fault::other(error)),
        })
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Fault> {
        match without_dialogs(|keychain| keychain.find_generic_password(SERVICE, name)) {
            Ok((secret, _)) => Ok(Some(secret.to_vec())),
            Err(error) if error.code() == ITEM_NOT_FOUND => Ok(None),
            Err(error) => Err(explain(error)),
        }
    }

    fn write(&self, name: &str, secret: &[u8]) -> Result<(), Fault> {
        let set = |keychain: &SecKeychain| keychain.set_generic_password(SERVICE, name, secret);
        let outcome = without_dialogs(|keychain| match set(keychain) {
            // It could not read the old item, and so tried to add a second.
            Err(error) if error.code() == DUPLICATE_ITEM => {
                delete(keychain, name).and_then(|()| set(keychain))
            }
            outcome => outcome,
        });
        outcome.map_err(explain)
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        without_dialogs(|keychain| delete(keychain, name)).map_err(explain)
    }
}

/// By a query, which does not read the secret.
fn delete(keychain: &SecKeychain, name: &str) -> Result<(), Error> {
    let mut query = ItemSearchOptions::new();
    query.keychains(std::slice::from_ref(keychain)).class(ItemClass::generic_password());
    match query.service(SERVICE).account(name).delete() {
        Err(error) if error.code() == ITEM_NOT_FOUND => Ok(()),
        outcome => outcome,
    }
}

fn without_dialogs<T>(action: impl FnOnce(&SecKeychain) -> Result<T, Error>) -> Result<T, Error> {
    let _until_done = SecKeychain::disable_user_interaction()?;
    action(&SecKeychain::default_for_domain(SecPreferencesDomain::User)?)
}

/// A lock and another build's item give the same codes.
fn explain(error: Error) -> Fault {
    match error.code() {
        INVALID_OWNER_EDIT | AUTH_FAILED | DUPLICATE_ITEM | INTERACTION_NOT_ALLOWED => {
            System.ensure_unlocked().err().unwrap_or(Fault::OfOtherBuild)
        }
        _ => Fault::other(error),
    }
}
