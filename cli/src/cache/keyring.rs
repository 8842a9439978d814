//! Tokens in the OS keyring, without ever a prompt to unlock it or an endless wait.

use std::cell::OnceCell;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use crate::deadline::within;
use crate::environment::Environment;

const SERVICE: &str = "kubectl-keystone";
const DEADLINE: Duration = Duration::from_secs(3);

/// Why the keyring cannot be used.
pub type Fault = String;

pub struct Keyring {
    /// After one fault it is left alone, so a run waits for it once at most.
    fault: OnceCell<Fault>,
}

impl Keyring {
    pub fn new(environment: &Environment) -> Self {
        let fault = system::absence(environment).map_or_else(OnceCell::new, OnceCell::from);
        Self { fault }
    }

    pub fn check(&self) -> Result<(), Fault> {
        self.bounded(system::ensure_unlocked)
    }

    pub fn get(&self, name: String) -> Result<Option<SecretString>, Fault> {
        let bytes = self.bounded(move || system::read(&name))?;
        Ok(bytes
            .and_then(|bytes| String::from_utf8(bytes).ok())
            .map(SecretString::from))
    }

    pub fn set(&self, name: String, token: SecretString) -> Result<(), Fault> {
        self.bounded(move || {
            system::ensure_unlocked()?;
            // Windows would store a password as UTF-16, and then hold only half as much.
            item(&name)?
                .set_secret(token.expose_secret().as_bytes())
                .map_err(describe)
        })
    }

    pub fn delete(&self, name: String) -> Result<(), Fault> {
        self.bounded(move || {
            system::ensure_unlocked()?;
            match item(&name)?.delete_credential() {
                Err(keyring::Error::NoEntry) => Ok(()),
                outcome => outcome.map_err(describe),
            }
        })
    }

    fn bounded<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        if let Some(fault) = self.fault.get() {
            return Err(fault.clone());
        }
        within(DEADLINE, call)
            .map_err(describe)
            .flatten()
            .map_err(|fault| self.fault.get_or_init(|| fault).clone())
    }
}

fn item(name: &str) -> Result<keyring::Entry, Fault> {
    keyring::Entry::new(SERVICE, name).map_err(describe)
}

fn describe(error: impl std::fmt::Display) -> Fault {
    error.to_string()
}

/// The `keyring` crate asks the user to unlock a locked Secret Service, so this looks first.
#[cfg(all(unix, not(target_os = "macos")))]
mod system {
    use secret_service::EncryptionType;
    use secret_service::blocking::SecretService;

    use super::{Environment, Fault, SERVICE, describe};

    const LOCKED: &str = "it is locked";

    pub fn absence(environment: &Environment) -> Option<Fault> {
        let has_bus = environment.raw("DBUS_SESSION_BUS_ADDRESS").is_some()
            || (environment.folder("XDG_RUNTIME_DIR")).is_some_and(|run| run.join("bus").exists());
        (!has_bus).then(|| "this session has no D-Bus".to_owned())
    }

    /// A key exchange would cost more than the rest of a hit, and hide nothing: whoever can
    /// watch the user's bus can ask it for the token.
    fn connect() -> Result<SecretService<'static>, Fault> {
        SecretService::connect(EncryptionType::Plain).map_err(describe)
    }

    pub fn ensure_unlocked() -> Result<(), Fault> {
        let service = connect()?;
        let collection = service
            .get_default_collection()
            .map_err(|error| match error {
                secret_service::Error::NoResult => "it has no default collection".to_owned(),
                other => describe(other),
            })?;
        if collection.is_locked().map_err(describe)? {
            Err(LOCKED.to_owned())
        } else {
            Ok(())
        }
    }

    pub fn read(name: &str) -> Result<Option<Vec<u8>>, Fault> {
        let service = connect()?;
        let attributes = [("service", SERVICE), ("username", name)];
        let found = service.search_items(attributes.into()).map_err(describe)?;
        match found.unlocked.first() {
            Some(item) => item.get_secret().map(Some).map_err(describe),
            None if found.locked.is_empty() => Ok(None),
            None => Err(LOCKED.to_owned()),
        }
    }
}

#[cfg(not(all(unix, not(target_os = "macos"))))]
mod system {
    use super::{Environment, Fault, describe, item};

    pub fn absence(_: &Environment) -> Option<Fault> {
        None
    }

    pub fn ensure_unlocked() -> Result<(), Fault> {
        keyring::Entry::store_status()
            .as_ref()
            .copied()
            .map_err(describe)
    }

    pub fn read(name: &str) -> Result<Option<Vec<u8>>, Fault> {
        match item(name)?.get_secret() {
            Err(keyring::Error::NoEntry) => Ok(None),
            outcome => outcome.map(Some).map_err(describe),
        }
    }
}
