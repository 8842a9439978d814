//! Which key signs, under which id, and what is published. The clock decides all three, so replicas
//! agree with no word between them.
//!
//! An API server fetches the keys only for an id that it does not know, so it would trust a retired
//! key for good. A token's key id is therefore `THUMBPRINT.PERIOD`, and changes with each token life.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use chrono::{DateTime, SecondsFormat, Utc};
use jsonwebtoken::jwk::{Jwk, JwkSet, PublicKeyUse, ThumbprintHash};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use pem::{EncodeConfig, LineEnding, Pem};
use secrecy::SecretString;
use serde::Serialize;

/// A token lives into the period after its own, and a replica's clock may be off by a period.
/// Each further period ahead would keep a retired key working for one more token life.
const PUBLISHED_PERIODS: RangeInclusive<i64> = -2..=1;

/// In the order in which they start to sign.
pub struct SigningKeys(Vec<Arc<SigningKey>>);

impl SigningKeys {
    pub(super) fn new(mut keys: Vec<Arc<SigningKey>>) -> Self {
        keys.sort_by(|a, b| (a.signs_from, &a.id).cmp(&(b.signs_from, &b.id)));
        Self(keys)
    }

    /// The newest key that is due. If none is, as when the older ones are withdrawn, the next one.
    pub(super) fn signer(&self, now: DateTime<Utc>) -> Option<&SigningKey> {
        let due = self.0.iter().rfind(|key| key.signs_from <= now);
        due.or(self.0.first()).map(Arc::as_ref)
    }

    /// Each key's thumbprint, and when it starts to sign.
    pub fn schedule(&self) -> impl Iterator<Item = (&str, DateTime<Utc>)> {
        self.0.iter().map(|key| (key.id.as_str(), key.signs_from))
    }

    /// Each key under its thumbprint, and under its ids of the periods around `now`.
    pub(super) fn published(&self, now: DateTime<Utc>, ttl: Duration) -> JwkSet {
        let mut keys = Vec::new();
        for key in &self.0 {
            let ids = PUBLISHED_PERIODS.map(|offset| id_in(key, period(now, ttl) + offset));
            keys.extend([key.id.clone()].into_iter().chain(ids).map(|id| key.public(id)));
        }
        JwkSet { keys }
    }
}

/// The `kid` of a token that `key` signs at `now`.
pub(super) fn id_at(key: &SigningKey, now: DateTime<Utc>, ttl: Duration) -> String {
    id_in(key, period(now, ttl))
}

fn id_in(key: &SigningKey, period: i64) -> String {
    format!("{}.{period}", key.id)
}

fn period(now: DateTime<Utc>, ttl: Duration) -> i64 {
    now.timestamp_millis() / ttl.as_millis() as i64
}

const SIGNS_FROM: &str = "Signs-From:";

/// Neither quotes the file.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum KeyError {
    #[error("it holds no P-256 private key as PKCS#8 in PEM")]
    NotEs256,
    #[error(
        "all that may stand before the key is a line such as `{SIGNS_FROM} 2030-01-31T12:00:00Z`"
    )]
    Preamble,
}

/// Its file has a line that says when it starts to sign, then PKCS#8 in PEM.
pub struct SigningKey {
    /// Its thumbprint, by RFC 7638.
    pub id: String,
    pub signs_from: DateTime<Utc>,
    public: Jwk,
    private: EncodingKey,
}

impl SigningKey {
    /// The text of a new key's file.
    pub fn generate(signs_from: DateTime<Utc>) -> anyhow::Result<SecretString> {
        let key = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?.to_pkcs8v1()?;
        let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
        let pem = pem::encode_config(&Pem::new("PRIVATE KEY", key.as_ref()), config);
        let time = signs_from.to_rfc3339_opts(SecondsFormat::Secs, true);
        Ok(format!("{SIGNS_FROM} {time}\n{pem}").into())
    }

    /// A key with no time, as openssl writes one, has always signed.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let (preamble, pem) = text.split_at(text.find("-----BEGIN").ok_or(KeyError::NotEs256)?);
        let signs_from = match preamble.trim() {
            "" => Some(DateTime::UNIX_EPOCH),
            line => line.strip_prefix(SIGNS_FROM).and_then(|time| time.trim().parse().ok()),
        };
        Self::of(pem, signs_from.ok_or(KeyError::Preamble)?).map_err(|_| KeyError::NotEs256)
    }

    fn of(pem: &str, signs_from: DateTime<Utc>) -> jsonwebtoken::errors::Result<Self> {
        let private = EncodingKey::from_ec_pem(pem.as_bytes())?;
        let mut public = Jwk::from_encoding_key(&private, Algorithm::ES256)?;
        let id = public.thumbprint(ThumbprintHash::SHA256)?;
        public.common.public_key_use = Some(PublicKeyUse::Signature);
        Ok(Self { id, signs_from, public, private })
    }

    /// Its public half, under this `kid`.
    pub fn public(&self, kid: String) -> Jwk {
        let mut public = self.public.clone();
        public.common.key_id = Some(kid);
        public
    }

    pub fn sign(
        &self,
        kid: String,
        claims: &impl Serialize,
    ) -> jsonwebtoken::errors::Result<String> {
        let header = Header { kid: Some(kid), ..Header::new(Algorithm::ES256) };
        jsonwebtoken::encode(&header, claims, &self.private)
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use proptest::prelude::*;
    use secrecy::ExposeSecret;

    use super::*;
    use crate::issuer::key_folder::MAX_KEYS;

    fn at(milliseconds: i64) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(1_800_000_000_000 + milliseconds).unwrap()
    }

    fn key(signs_from: DateTime<Utc>) -> Arc<SigningKey> {
        let text = SigningKey::generate(signs_from).unwrap();
        SigningKey::parse(text.expose_secret()).unwrap().into()
    }

    #[test]
    fn the_newest_key_that_is_due_signs_or_else_the_next() {
        let minute = |count| at(0) + TimeDelta::minutes(count);
        let (first, second) = (key(minute(0)), key(minute(15)));
        let keys = SigningKeys::new(vec![second.clone(), first.clone()]);
        assert_eq!(
            [-1, 0, 14, 15].map(|it| &keys.signer(minute(it)).unwrap().id),
            [&first.id, &first.id, &first.id, &second.id]
        );
        assert!(SigningKeys::new(Vec::new()).signer(minute(0)).is_none());
    }

    /// Some hosted verifiers take no more than 100 keys.
    #[test]
    fn a_full_folder_makes_a_small_key_set() {
        let keys = SigningKeys::new((0..MAX_KEYS).map(|_| key(at(0))).collect());
        let set = keys.published(at(0), Duration::from_secs(5));
        assert_eq!(set.keys.len(), 80);
        assert!(serde_json::to_string(&set).unwrap().len() < 20 << 10);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_live_tokens_id_is_published_by_a_replica_whose_clock_is_off_by_a_life(
            life in 5_000..=3_600_000i64, signed in 0..7_200_000i64, age in 0..=100i64, skew in -100..=100i64,
        ) {
            let (key, ttl) = (key(at(0)), Duration::from_millis(life as u64));
            let set = SigningKeys::new(vec![key.clone()]).published(at(signed + life * (age + skew) / 100), ttl);
            prop_assert!(set.find(&id_at(&key, at(signed), ttl)).is_some());
            prop_assert!(set.find(&key.id).is_some());
        }

        /// The tokens that are older have ended one life later.
        #[test]
        fn two_lives_after_a_fetch_every_new_token_causes_another(
            life in 5_000..=3_600_000i64, fetched in 0..7_200_000i64, later in 0..7_200_000i64,
        ) {
            let (key, ttl) = (key(at(0)), Duration::from_millis(life as u64));
            let set = SigningKeys::new(vec![key.clone()]).published(at(fetched), ttl);
            for after in [2 * life, 2 * life + later] {
                prop_assert!(set.find(&id_at(&key, at(fetched + after), ttl)).is_none());
            }
        }
    }

    fn file() -> String {
        SigningKey::generate("2030-01-31T12:00:00Z".parse().unwrap())
            .unwrap()
            .expose_secret()
            .into()
    }

    #[test]
    fn is_read_with_any_line_ends_and_without_its_time() {
        let file = file();
        let key = SigningKey::parse(&file).unwrap();
        assert_eq!(key.signs_from.to_string(), "2030-01-31 12:00:00 UTC");
        assert_eq!(SigningKey::parse(&file.replace('\n', " \r\n")).unwrap().id, key.id);
        let bare = SigningKey::parse(file.split_once('\n').unwrap().1).unwrap();
        assert_eq!((bare.id, bare.signs_from), (key.id, DateTime::UNIX_EPOCH));
        assert!(serde_json::json!(key.public).get("d").is_none());
    }

    #[test]
    fn a_misspelt_time_never_makes_a_key_sign_early() {
        for text in [file().replace("Signs-From", "Sign-From"), file().replace("-31T", "-32T")] {
            assert_eq!(SigningKey::parse(&text).err(), Some(KeyError::Preamble));
        }
    }

    #[test]
    fn a_key_of_another_kind_is_refused() {
        for algorithm in [&rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519] {
            let pem = rcgen::KeyPair::generate_for(algorithm).unwrap().serialize_pem();
            assert_eq!(SigningKey::parse(&pem).err(), Some(KeyError::NotEs256));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_file_that_is_cut_short_is_refused(length in 0..260usize) {
            prop_assert!(SigningKey::parse(&file()[..length]).is_err());
        }
    }
}
