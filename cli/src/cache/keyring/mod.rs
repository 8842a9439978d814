//! Tokens in the OS keyring, without ever a prompt to unlock it or an endless wait.

#[cfg_attr(all(unix, not(target_os = "macos")), path = "secret_service.rs")]
#[cfg_attr(target_os = "macos", path = "keychain.rs")]
#[cfg_attr(windows, path = "credential_manager.rs")]
mod system;

use std::cell::OnceCell;
use std::fmt::Display;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};

use crate::deadline::within;
use crate::environment::Environment;

const SERVICE: &str = "kubectl-keystone";
const MAX_WAIT: Duration = Duration::from_secs(3);

/// Why the keyring cannot be used.
#[derive(Clone, Debug, thiserror::Error)]
#[allow(dead_code, reason = "each system has only some of them")]
pub enum Fault {
    #[error("this session has no D-Bus")]
    NoBus,
    #[error("it has no default collection")]
    NoCollection,
    #[error("it is locked")]
    Locked,
    /// This one item cannot be read, changed or deleted. The keyring itself works.
    #[error("the item belongs to another build of the plugin")]
    OfOtherBuild,
    #[error("{0}")]
    Other(String),
}

impl Fault {
    pub fn other(cause: impl Display) -> Self {
        Self::Other(cause.to_string())
    }
}

/// A system's store of named secrets.
pub trait Items: Sync {
    /// Why there is none, where that shows without a call.
    fn absence(&self, _: &Environment) -> Option<Fault> {
        None
    }

    fn ensure_unlocked(&self) -> Result<(), Fault>;
    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Fault>;
    fn write(&self, name: &str, secret: &[u8]) -> Result<(), Fault>;
    fn delete(&self, name: &str) -> Result<(), Fault>;
}

pub struct Keyring {
    items: &'static dyn Items,
    /// After one fault it is left alone, so a run waits for it once at most.
    fault: OnceCell<Fault>,
}

impl Keyring {
    pub fn new(environment: &Environment) -> Self {
        Self::of(&system::System, environment)
    }

    pub fn of(items: &'static dyn Items, environment: &Environment) -> Self {
        Self { items, fault: items.absence(environment).map_or_else(OnceCell::new, OnceCell::from) }
    }

    pub fn check(&self) -> Result<(), Fault> {
        self.bounded(|items| items.ensure_unlocked())
    }

    /// An item that this build may not read counts as absent, so the next login replaces it.
    pub fn get(&self, name: String) -> Result<Option<SecretString>, Fault> {
        let bytes = match self.bounded(move |items| items.read(&name)) {
            Err(Fault::OfOtherBuild) => None,
            outcome => outcome?,
        };
        Ok(bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(SecretString::from))
    }

    pub fn set(&self, name: String, token: SecretString) -> Result<(), Fault> {
        self.bounded(move |items| items.write(&name, token.expose_secret().as_bytes()))
    }

    pub fn delete(&self, name: String) -> Result<(), Fault> {
        self.bounded(move |items| items.delete(&name))
    }

    fn bounded<T: Send + 'static>(
        &self,
        call: impl FnOnce(&dyn Items) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        if let Some(fault) = self.fault.get() {
            return Err(fault.clone());
        }
        let items = self.items;
        let outcome = within(MAX_WAIT, move || call(items)).map_err(Fault::other).flatten();
        outcome.inspect_err(|fault| {
            if !matches!(fault, Fault::OfOtherBuild) {
                self.fault.get_or_init(|| fault.clone());
            }
        })
    }
}
