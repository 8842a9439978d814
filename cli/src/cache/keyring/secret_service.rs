//! The Secret Service on D-Bus. The store for `keyring-core` is not used: it would ask the user to
//! unlock a locked keyring.

use std::collections::HashMap;

use secret_service::EncryptionType;
use secret_service::blocking::{Collection, Item, SecretService};

use super::Fault;
use crate::environment::Environment;

const CONTENT_TYPE: &str = "application/octet-stream";

impl From<secret_service::Error> for Fault {
    fn from(cause: secret_service::Error) -> Self {
        Self::other(cause)
    }
}

/// Why there is no keyring, where that shows without a call.
pub fn absence(environment: &Environment) -> Option<Fault> {
    let has_bus = environment.raw("DBUS_SESSION_BUS_ADDRESS").is_some()
        || (environment.folder("XDG_RUNTIME_DIR")).is_some_and(|run| run.join("bus").exists());
    (!has_bus).then_some(Fault::NoBus)
}

pub fn ensure_unlocked() -> Result<(), Fault> {
    unlocked_collection(&connect()?).map(drop)
}

pub fn read(service: &str, name: &str) -> Result<Option<Vec<u8>>, Fault> {
    let bus = connect()?;
    let item = find(&bus, service, name)?;
    Ok(item.map(|item| item.get_secret()).transpose()?)
}

pub fn write(service: &str, name: &str, secret: &[u8]) -> Result<(), Fault> {
    let bus = connect()?;
    let collection = unlocked_collection(&bus)?;
    if let Some(item) = find(&bus, service, name)? {
        return Ok(item.set_secret(secret, CONTENT_TYPE)?);
    }
    let label = format!("keyring:{name}@{service}");
    collection.create_item(&label, attributes(service, name), secret, true, CONTENT_TYPE)?;
    Ok(())
}

pub fn delete(service: &str, name: &str) -> Result<(), Fault> {
    let bus = connect()?;
    unlocked_collection(&bus)?;
    let item = find(&bus, service, name)?;
    Ok(item.map_or(Ok(()), |item| item.delete())?)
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

fn find<'a>(
    bus: &'a SecretService<'a>,
    service: &str,
    name: &str,
) -> Result<Option<Item<'a>>, Fault> {
    let found = bus.search_items(attributes(service, name))?;
    match found.unlocked.into_iter().next() {
        None if !found.locked.is_empty() => Err(Fault::Locked),
        item => Ok(item),
    }
}

fn attributes<'a>(service: &'a str, name: &'a str) -> HashMap<&'a str, &'a str> {
    [("service", service), ("username", name)].into()
}
