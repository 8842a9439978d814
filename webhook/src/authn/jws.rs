//! Checks a JWS token's signature and expiry with Keystone's public keys.
//!
//! Passing proves only that Keystone once issued the token; names, roles and revocation still
//! need its answer. The tokens name no key, so each key is tried.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use arc_swap::ArcSwap;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{DecodingKey, Validation};
use serde::de::IgnoredAny;
use tokio::sync::Mutex;
use tokio::task::JoinError;
use tokio::time::{Instant, sleep_until};

use super::screen::Screened;

const REREAD_PERIOD: Duration = Duration::from_millis(250);
const MAX_KEY_FILE_BYTES: usize = 16 * 1024;
/// Each key costs a forged token one more signature check.
const MAX_KEYS: usize = 64;
const P521_POINT_BYTES: usize = 133;

/// Why a folder of keys cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum KeysError {
    #[error("cannot read the folder {}: {cause}", folder.display())]
    Unreadable { folder: PathBuf, cause: io::Error },
    #[error("{} holds no readable ECDSA or Ed25519 public key in PEM", .0.display())]
    NoKey(PathBuf),
    #[error("{} holds more than {MAX_KEYS} keys", .0.display())]
    TooMany(PathBuf),
    #[error("{} holds a key for ES512; only ES256, ES384 and EdDSA can be checked", .0.display())]
    Es512(PathBuf),
    #[error(transparent)]
    Interrupted(#[from] JoinError),
}

/// The public keys in a folder, which is read again when no key fits a token.
pub struct JwsKeys {
    folder: PathBuf,
    keys: ArcSwap<Vec<Key>>,
    last_read: Mutex<LastRead>,
}

struct Key {
    pem: String,
    decoding: DecodingKey,
    validation: Validation,
}

struct LastRead {
    began: Instant,
    failed: bool,
}

impl JwsKeys {
    /// Reads the folder for the first time.
    pub fn load(folder: PathBuf) -> Result<Self, KeysError> {
        Ok(Self {
            last_read: Mutex::new(LastRead {
                began: Instant::now(),
                failed: false,
            }),
            keys: ArcSwap::from_pointee(read_folder(&folder)?),
            folder,
        })
    }

    /// Passes a token that one of the keys signed, and that has not expired.
    pub async fn verify(&self, token: &str) -> Result<(), Screened> {
        // A Keystone issues one format only, and no new key would make this a JWS.
        if !token.contains('.') {
            return Err(Screened::Signature);
        }
        let tried = self.keys.load_full();
        match verify_with(tried.iter(), token) {
            Err(Screened::Signature) => self.reread().await,
            settled => return settled,
        }
        let keys = self.keys.load();
        let is_new = |key: &&Key| tried.iter().all(|old| old.pem != key.pem);
        verify_with(keys.iter().filter(is_new), token)
    }

    /// Returns once the folder has been read after this call began. If it skipped a read that is
    /// not yet due, forged tokens could use up the reads and get a new key's first token refused.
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
            Err(error) => {
                let error = error.to_string();
                tracing::warn!(error, "keeping the old JWS keys");
            }
        }
        *last = LastRead { began, failed };
    }
}

fn verify_with<'a>(keys: impl Iterator<Item = &'a Key>, token: &str) -> Result<(), Screened> {
    for key in keys {
        match jsonwebtoken::decode::<IgnoredAny>(token, &key.decoding, &key.validation) {
            Ok(_) => return Ok(()),
            Err(error) if *error.kind() == ErrorKind::ExpiredSignature => {
                return Err(Screened::Expired);
            }
            Err(_) => {}
        }
    }
    Err(Screened::Signature)
}

/// The public keys in `folder`. Other entries, such as a mounted Secret's `..data`, are skipped.
fn read_folder(folder: &Path) -> Result<Vec<Key>, KeysError> {
    let keys: Vec<Key> = std::fs::read_dir(folder)
        .map_err(|cause| KeysError::Unreadable {
            folder: folder.into(),
            cause,
        })?
        .filter_map(|entry| read_key(&entry.ok()?.path()))
        .take(MAX_KEYS + 1)
        .collect();
    let is_p521 = |key: &Key| {
        key.decoding
            .try_get_as_bytes()
            .is_ok_and(|point| point.len() == P521_POINT_BYTES)
    };
    match keys.len() {
        0 => Err(KeysError::NoKey(folder.into())),
        count if count > MAX_KEYS => Err(KeysError::TooMany(folder.into())),
        _ if keys.iter().any(is_p521) => Err(KeysError::Es512(folder.into())),
        _ => Ok(keys),
    }
}

fn read_key(path: &Path) -> Option<Key> {
    if !path.is_file() {
        return None;
    }
    let pem = keystone_shared::text::read(path, MAX_KEY_FILE_BYTES).ok()?;
    let decoding = DecodingKey::from_ec_pem(pem.as_bytes())
        .or_else(|_| DecodingKey::from_ed_pem(pem.as_bytes()))
        .ok()?;
    let mut validation = Validation::new_for_family(decoding.family());
    validation.leeway = 0;
    validation.validate_aud = false;
    Some(Key {
        pem,
        decoding,
        validation,
    })
}

#[cfg(test)]
mod tests {
    use jsonwebtoken::{Algorithm, EncodingKey, Header};
    use rcgen::{KeyPair, SignatureAlgorithm};
    use serde_json::json;
    use tempfile::TempDir;

    use super::*;

    fn add_key(folder: &TempDir, name: &str, kind: &'static SignatureAlgorithm) -> KeyPair {
        let key = KeyPair::generate_for(kind).unwrap();
        std::fs::write(folder.path().join(name), key.public_key_pem()).unwrap();
        key
    }

    fn token(algorithm: Algorithm, key: &EncodingKey, life: i64) -> String {
        let claims = json!({ "exp": chrono::Utc::now().timestamp() + life });
        jsonwebtoken::encode(&Header::new(algorithm), &claims, key).unwrap()
    }

    #[tokio::test]
    async fn each_algorithm_works_beside_the_others_and_a_public_key_is_no_hmac_secret() {
        let folder = TempDir::new().unwrap();
        let p256 = add_key(&folder, "p256", &rcgen::PKCS_ECDSA_P256_SHA256);
        let p384 = add_key(&folder, "p384", &rcgen::PKCS_ECDSA_P384_SHA384);
        let ed25519 = add_key(&folder, "ed25519", &rcgen::PKCS_ED25519);
        let mut keys = JwsKeys::load(folder.path().into()).unwrap();
        // A reread is due, so that the forged token below does not wait for one.
        keys.last_read.get_mut().began -= REREAD_PERIOD;
        for (algorithm, key) in [
            (
                Algorithm::ES256,
                EncodingKey::from_ec_der(p256.serialized_der()),
            ),
            (
                Algorithm::ES384,
                EncodingKey::from_ec_der(p384.serialized_der()),
            ),
            (
                Algorithm::EdDSA,
                EncodingKey::from_ed_der(ed25519.serialized_der()),
            ),
        ] {
            assert_eq!(keys.verify(&token(algorithm, &key, 3600)).await, Ok(()));
            assert_eq!(
                keys.verify(&token(algorithm, &key, -2)).await,
                Err(Screened::Expired)
            );
        }
        let public = EncodingKey::from_secret(p256.public_key_raw()).unwrap();
        let confused = token(Algorithm::HS256, &public, 3600);
        assert_eq!(keys.verify(&confused).await, Err(Screened::Signature));
    }

    #[test]
    fn a_key_that_would_refuse_every_token_stops_the_start() {
        let folder = TempDir::new().unwrap();
        add_key(&folder, "p521", &rcgen::PKCS_ECDSA_P521_SHA512);
        let error = JwsKeys::load(folder.path().into()).err().unwrap();
        assert!(format!("{error:#}").contains("ES512"), "{error:#}");
    }
}
