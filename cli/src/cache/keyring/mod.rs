//! Tokens in the OS keyring, without ever a prompt to unlock it or an endless wait.

#[cfg_attr(all(unix, not(target_os = "macos")), path = "secret_service.rs")]
#[cfg_attr(not(all(unix, not(target_os = "macos"))), path = "native.rs")]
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
#[cfg_attr(not(all(unix, not(target_os = "macos"))), expect(dead_code))]
pub enum Fault {
    #[error("this session has no D-Bus")]
    NoBus,
    #[error("it has no default collection")]
    NoCollection,
    #[error("it is locked")]
    Locked,
    #[error("{0}")]
    Other(String),
}

impl Fault {
    pub fn other(cause: impl Display) -> Self {
        Self::Other(cause.to_string())
    }
}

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
        let bytes = self.bounded(move || system::read(SERVICE, &name))?;
        Ok(bytes.and_then(|bytes| String::from_utf8(bytes).ok()).map(SecretString::from))
    }

    pub fn set(&self, name: String, token: SecretString) -> Result<(), Fault> {
        self.bounded(move || system::write(SERVICE, &name, token.expose_secret().as_bytes()))
    }

    pub fn delete(&self, name: String) -> Result<(), Fault> {
        self.bounded(move || system::delete(SERVICE, &name))
    }

    fn bounded<T: Send + 'static>(
        &self,
        call: impl FnOnce() -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        if let Some(fault) = self.fault.get() {
            return Err(fault.clone());
        }
        within(MAX_WAIT, call)
            .map_err(Fault::other)
            .flatten()
            .map_err(|fault| self.fault.get_or_init(|| fault).clone())
    }
}
