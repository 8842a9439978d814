//! Checks a JWS token's signature and expiry with Keystone's public keys.
//!
//! Passing proves only that Keystone once issued the token; names, roles and revocation still
//! need its answer. The tokens name no key, so each key is tried.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use serde::de::IgnoredAny;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

use super::refusal::Screened;

const REREAD_PERIOD: Duration = Duration::from_millis(250);
const KEY_FILE_BYTES: usize = 16 * 1024;
/// Each key costs a forged token one more signature check.
const MOST_KEYS: usize = 64;

pub struct JwsKeys {
    folder: PathBuf,
    keys: ArcSwap<Vec<Key>>,
    last_read: Mutex<Reading>,
    validation: Validation,
}

struct Key {
    pem: String,
    decoding: DecodingKey,
}

struct Reading {
    began: Instant,
    failed: bool,
}

impl JwsKeys {
    pub fn load(folder: PathBuf) -> anyhow::Result<Self> {
        let mut validation = Validation::new(Algorithm::ES256);
        validation.leeway = 0;
        validation.validate_aud = false;
        Ok(Self {
            last_read: Mutex::new(Reading {
                began: Instant::now(),
                failed: false,
            }),
            keys: ArcSwap::from_pointee(read_folder(&folder).context("--jws-public-keys")?),
            folder,
            validation,
        })
    }

    pub async fn verify(&self, token: &str) -> Result<(), Screened> {
        // A Keystone issues one format only, and no new key would make this a JWS.
        if !token.contains('.') {
            return Err(Screened::Signature);
        }
        let tried = self.keys.load_full();
        match self.verify_with(tried.iter(), token) {
            Err(Screened::Signature) => self.reread().await,
            settled => return settled,
        }
        let keys = self.keys.load();
        let is_new = |key: &&Key| tried.iter().all(|old| old.pem != key.pem);
        self.verify_with(keys.iter().filter(is_new), token)
    }

    fn verify_with<'a>(
        &self,
        keys: impl Iterator<Item = &'a Key>,
        token: &str,
    ) -> Result<(), Screened> {
        for key in keys {
            match jsonwebtoken::decode::<IgnoredAny>(token, &key.decoding, &self.validation) {
                Ok(_) => return Ok(()),
                Err(error) if *error.kind() == ErrorKind::ExpiredSignature => {
                    return Err(Screened::Expired);
                }
                Err(_) => {}
            }
        }
        Err(Screened::Signature)
    }

    /// Returns once the folder has been read after this call began. Waiting for that, where
    /// skipping would be quicker, keeps a forger from getting a new key's first token refused.
    async fn reread(&self) {
        let asked = Instant::now();
        let mut last = self.last_read.lock().await;
        if last.began > asked {
            return;
        }
        sleep_until(last.began + REREAD_PERIOD).await;
        let began = Instant::now();
        let folder = self.folder.clone();
        let read = tokio::task::spawn_blocking(move || read_folder(&folder)).await;
        let read = read.unwrap_or_else(|error| Err(error.into()));
        let failed = read.is_err();
        match read {
            Ok(keys) => self.keys.store(keys.into()),
            Err(_) if last.failed => {}
            Err(error) => tracing::warn!(error = format!("{error:#}"), "keeping the old JWS keys"),
        }
        *last = Reading { began, failed };
    }
}

/// The public keys in `folder`. What is none, such as a mounted Secret's `..data`, is passed over.
fn read_folder(folder: &Path) -> anyhow::Result<Vec<Key>> {
    let name = folder.display();
    let keys: Vec<Key> = std::fs::read_dir(folder)
        .with_context(|| format!("cannot read the folder {name}"))?
        .filter_map(|entry| read_key(&entry.ok()?.path()))
        .take(MOST_KEYS + 1)
        .collect();
    ensure!(
        !keys.is_empty(),
        "{name} holds no readable EC public key in PEM"
    );
    ensure!(
        keys.len() <= MOST_KEYS,
        "{name} holds more than {MOST_KEYS} keys"
    );
    Ok(keys)
}

fn read_key(path: &Path) -> Option<Key> {
    if !path.is_file() {
        return None;
    }
    let pem = textfile::read(path, KEY_FILE_BYTES).ok()?;
    let decoding = DecodingKey::from_ec_pem(pem.as_bytes()).ok()?;
    Some(Key { pem, decoding })
}
