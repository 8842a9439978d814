//! Checks a JWS token's signature and expiry with Keystone's public keys.
//!
//! Passing proves only that Keystone once issued the token; names, roles and revocation still
//! need its answer. The tokens name no key, so each key is tried.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, ensure};
use arc_swap::ArcSwap;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{DecodingKey, Validation};
use serde::de::IgnoredAny;

use super::screen::Screened;
use crate::reload::{self, Reloader};

const MAX_KEY_FILE_BYTES: usize = 16 * 1024;
/// Each key costs a forged token one more signature check.
const MAX_KEYS: usize = 64;
const P521_POINT_BYTES: usize = 133;

pub struct JwsKeys {
    keys: Arc<ArcSwap<Vec<Key>>>,
    reloader: Reloader,
}

struct Key {
    pem: String,
    decoding: DecodingKey,
    validation: Validation,
}

impl JwsKeys {
    /// Reads the folder, and follows it. The last good keys outlast a broken one.
    pub fn follow(folder: PathBuf) -> anyhow::Result<Self> {
        let keys = Arc::<ArcSwap<_>>::default();
        let current = Arc::clone(&keys);
        let reload = move || read_folder(&folder).map(|keys| current.store(keys.into()));
        let reloader = reload::start(reload, |problem| {
            if let Some(error) = problem {
                tracing::warn!(error, "keeping the old JWS keys");
            }
        })?;
        Ok(Self { keys, reloader })
    }

    /// Passes a token that one of the keys signed, and that has not expired.
    pub async fn verify(&self, token: &str) -> Result<(), Screened> {
        // A Keystone issues one format only, and no new key would make this a JWS.
        if !token.contains('.') {
            return Err(Screened::Signature);
        }
        let tried = self.keys.load_full();
        match verify_with(tried.iter(), token) {
            // The API server would remember the refusal of a new key's first token.
            Err(Screened::Signature) => self.reloader.catch_up().await,
            settled => return settled,
        }
        let keys = self.keys.load();
        let is_new = |key: &&Key| tried.iter().all(|old| old.pem != key.pem);
        verify_with(keys.iter().filter(is_new), token)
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
fn read_folder(folder: &Path) -> anyhow::Result<Vec<Key>> {
    let name = folder.display();
    let keys: Vec<Key> = std::fs::read_dir(folder)
        .with_context(|| format!("cannot read the folder {name}"))?
        .filter_map(|entry| read_key(&entry.ok()?.path()))
        .take(MAX_KEYS + 1)
        .collect();
    let is_p521 = |key: &Key| {
        key.decoding.try_get_as_bytes().is_ok_and(|point| point.len() == P521_POINT_BYTES)
    };
    ensure!(!keys.is_empty(), "{name} holds no readable ECDSA or Ed25519 public key in PEM");
    ensure!(keys.len() <= MAX_KEYS, "{name} holds more than {MAX_KEYS} keys");
    ensure!(
        !keys.iter().any(is_p521),
        "{name} holds a key for ES512; only ES256, ES384 and EdDSA can be checked"
    );
    Ok(keys)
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
    Some(Key { pem, decoding, validation })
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
        let keys = JwsKeys::follow(folder.path().into()).unwrap();

        for (algorithm, key) in [
            (Algorithm::ES256, EncodingKey::from_ec_der(p256.serialized_der())),
            (Algorithm::ES384, EncodingKey::from_ec_der(p384.serialized_der())),
            (Algorithm::EdDSA, EncodingKey::from_ed_der(ed25519.serialized_der())),
        ] {
            assert_eq!(keys.verify(&token(algorithm, &key, 3600)).await, Ok(()));
            assert_eq!(keys.verify(&token(algorithm, &key, -2)).await, Err(Screened::Expired));
        }
        let public = EncodingKey::from_secret(p256.public_key_raw()).unwrap();
        let confused = token(Algorithm::HS256, &public, 3600);
        assert_eq!(keys.verify(&confused).await, Err(Screened::Signature));
    }

    #[test]
    fn a_key_that_would_refuse_every_token_stops_the_start() {
        let folder = TempDir::new().unwrap();
        add_key(&folder, "p521", &rcgen::PKCS_ECDSA_P521_SHA512);
        let error = JwsKeys::follow(folder.path().into()).err().unwrap();
        assert!(format!("{error:#}").contains("ES512"), "{error:#}");
    }
}
