//! The Secret Service on D-Bus. The store for `keyring-core` is not used: it would ask the user to
//! unlock a locked keyring.

use std::collections::HashMap;

use secret_service::EncryptionType;
use secret_service::blocking::{Collection, Item, SecretService};

use super::{Fault, Items, SERVICE};
use crate::environment::Environment;

const CONTENT_TYPE: &str = "application/octet-stream";

impl From<secret_service::Error> for Fault {
    fn from(cause: secret_service::Error) -> Self {
        Self::other(cause)
    }
}

pub struct System;

impl Items for System {
    fn absence(&self, environment: &Environment) -> Option<Fault> {
        let has_bus = environment.raw("DBUS_SESSION_BUS_ADDRESS").is_some()
            || (environment.folder("XDG_RUNTIME_DIR")).is_some_and(|run| run.join("bus").exists());
        (!has_bus).then_some(Fault::NoBus)
    }

    fn ensure_unlocked(&self) -> Result<(), Fault> {
        unlocked_collection(&connect()?).map(drop)
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Fault> {
        let bus = connect()?;
        let item = find(&bus, name)?;
        Ok(item.map(|item| item.get_secret()).transpose()?)
    }

    fn write(&self, name: &str, secret: &[u8]) -> Result<(), Fault> {
        let bus = connect()?;
        let collection = unlocked_collection(&bus)?;
        if let Some(item) = find(&bus, name)? {
            return Ok(item.set_secret(secret, CONTENT_TYPE)?);
        }
        let label = format!("keyring:{name}@{SERVICE}");
        collection.create_item(&label, attributes(name), secret, true, CONTENT_TYPE)?;
        Ok(())
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        let bus = connect()?;
        unlocked_collection(&bus)?;
        let item = find(&bus, name)?;
        Ok(item.map_or(Ok(()), |item| item.delete())?)
    }
}

/// A key exchange would cost more than the rest of a hit, and hide nothing: whoever can watch the
/// user's bus can ask it for the token.
fn connect() -> Result<SecretService<'static>, Fault> {
    Ok(SecretService::connect(EncryptionType::Plain)?)
}

fn unlocked_collection<'a>(bus: &'a SecretService<'a>) -> Result<Collection<'a>, Fault> {
    match bus.get_default_collection() {
        Ok(collection) if collection.is_locked()? => Err(Fault::Locked),
        Err(secret_service::Error::NoResult) => Err(Fault::NoCollection),
        outcome => Ok(outcome?),
    }
}

fn find<'a>(bus: &'a SecretService<'a>, name: &str) -> Result<Option<Item<'a>>, Fault> {
    let found = bus.search_items(attributes(name))?;
    match found.unlocked.into_iter().next() {
        None if !found.locked.is_empty() => Err(Fault::Locked),
        item => Ok(item),
    }
}

fn attributes(name: &str) -> HashMap<&str, &str> {
    [("service", SERVICE), ("username", name)].into()
}
