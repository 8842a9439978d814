//! The Keychain of macOS, and the Credential Manager of Windows.

use std::collections::HashMap;

use keyring_core::api::CredentialStoreApi;
use keyring_core::{Entry, Error};

use self::platform::{MODIFIERS, Store, is_duplicate, is_unreadable, without_dialogs};
use super::Fault;
use crate::environment::Environment;

pub fn absence(_: &Environment) -> Option<Fault> {
    None
}

pub fn ensure_unlocked() -> Result<(), Fault> {
    Store::new().map(drop).map_err(Fault::other)
}

/// An item that this build may not read counts as absent, so the next login replaces it.
pub fn read(service: &str, name: &str) -> Result<Option<Vec<u8>>, Fault> {
    with_item(service, name, |item| match item.get_secret() {
        Err(error) if matches!(error, Error::NoEntry) || is_unreadable(&error) => Ok(None),
        outcome => outcome.map(Some),
    })
}

/// As bytes: Windows would store a password as UTF-16, and then hold only half as much.
pub fn write(service: &str, name: &str, secret: &[u8]) -> Result<(), Fault> {
    with_item(service, name, |item| match item.set_secret(secret) {
        Err(error) if is_duplicate(&error) => {
            item.delete_credential().and_then(|()| item.set_secret(secret))
        }
        outcome => outcome,
    })
}

pub fn delete(service: &str, name: &str) -> Result<(), Fault> {
    with_item(service, name, |item| match item.delete_credential() {
        Err(Error::NoEntry) => Ok(()),
        outcome => outcome,
    })
}

fn with_item<T>(
    service: &str,
    name: &str,
    action: impl FnOnce(&Entry) -> Result<T, Error>,
) -> Result<T, Fault> {
    let modifiers = (!MODIFIERS.is_empty()).then(|| HashMap::from_iter(MODIFIERS.iter().copied()));
    let item = Store::new().and_then(|store| store.build(service, name, modifiers.as_ref()));
    item.and_then(|item| without_dialogs(|| action(&item))).map_err(Fault::other)
}

/// An item belongs to the build that wrote it. After an upgrade, each use would open a dialog.
#[cfg(target_os = "macos")]
mod platform {
    pub use apple_native_keyring_store::keychain::Store;
    use keyring_core::Error;
    use security_framework::os::macos::keychain::SecKeychain;

    pub const MODIFIERS: &[(&str, &str)] = &[];
    const AUTH_FAILED: i32 = -25293;
    const DUPLICATE_ITEM: i32 = -25299;
    const INTERACTION_NOT_ALLOWED: i32 = -25308;

    pub fn without_dialogs<T>(action: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
        let _until_done = SecKeychain::disable_user_interaction()
            .map_err(|error| Error::PlatformFailure(error.into()))?;
        action()
    }

    pub fn is_unreadable(error: &Error) -> bool {
        matches!(code(error), Some(AUTH_FAILED | INTERACTION_NOT_ALLOWED))
    }

    /// The store could not read the old item, and so tried to add a second.
    pub fn is_duplicate(error: &Error) -> bool {
        code(error) == Some(DUPLICATE_ITEM)
    }

    fn code(error: &Error) -> Option<i32> {
        let (Error::PlatformFailure(cause) | Error::NoStorageAccess(cause)) = error else {
            return None;
        };
        Some(cause.downcast_ref::<security_framework::base::Error>()?.code())
    }
}

#[cfg(windows)]
mod platform {
    use keyring_core::Error;
    pub use windows_native_keyring_store::Store;

    /// By default an item would roam to every machine that has the user's profile.
    pub const MODIFIERS: &[(&str, &str)] = &[("persistence", "Local")];

    pub fn without_dialogs<T>(action: impl FnOnce() -> T) -> T {
        action()
    }

    pub fn is_unreadable(_: &Error) -> bool {
        false
    }

    pub fn is_duplicate(_: &Error) -> bool {
        false
    }
}
