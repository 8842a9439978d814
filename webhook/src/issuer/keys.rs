//! Which key signs, under which id, and what is published. The clock decides all three, so replicas
//! agree with no word between them.
//!
//! An API server fetches the keys only for an id that it does not know, so it would trust a retired
//! key for good. A token's key id is therefore `THUMBPRINT.PERIOD`, and changes with each token life.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use chrono::{DateTime, SecondsFormat, Utc};
use clap::ValueEnum;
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

    /// That of the key that is the last to start signing.
    pub(super) fn newest_algorithm(&self) -> Option<KeyAlgorithm> {
        self.0.last().map(|key| key.algorithm)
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

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
#[value(rename_all = "UPPER")]
pub enum KeyAlgorithm {
    Es256,
    Rs256,
}

impl KeyAlgorithm {
    /// In the words of JWS.
    pub fn jws(self) -> Algorithm {
        match self {
            Self::Es256 => Algorithm::ES256,
            Self::Rs256 => Algorithm::RS256,
        }
    }
}

const SIGNS_FROM: &str = "Signs-From:";

/// None quotes the file.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum KeyError {
    #[error("it holds no private key as PKCS#8 in PEM, of P-256 or of RSA with 2048 to 8192 bits")]
    NoUsableKey,
    #[error(
        "all that may stand before the key is a line such as `{SIGNS_FROM} 2030-01-31T12:00:00Z`"
    )]
    Preamble,
    #[error("an RSA key may well be a TLS key, so it signs only with a `{SIGNS_FROM}` line")]
    UnmarkedRsa,
}

/// Its file has a line that says when it starts to sign, then PKCS#8 in PEM.
pub struct SigningKey {
    /// Its thumbprint, by RFC 7638.
    pub id: String,
    pub signs_from: DateTime<Utc>,
    pub algorithm: KeyAlgorithm,
    public: Jwk,
    private: EncodingKey,
}

impl SigningKey {
    /// The text of a new key's file.
    pub fn generate(
        algorithm: KeyAlgorithm,
        signs_from: DateTime<Utc>,
    ) -> anyhow::Result<SecretString> {
        let config = EncodeConfig::new().set_line_ending(LineEnding::LF);
        let encode = |der: &[u8]| pem::encode_config(&Pem::new("PRIVATE KEY", der), config);
        let pem = match algorithm {
            KeyAlgorithm::Es256 => encode(
                EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?.to_pkcs8v1()?.as_ref(),
            ),
            KeyAlgorithm::Rs256 => {
                encode(rsa::KeyPair::generate(rsa::KeySize::Rsa2048)?.as_der()?.as_ref())
            }
        };
        let time = signs_from.to_rfc3339_opts(SecondsFormat::Secs, true);
        Ok(format!("{SIGNS_FROM} {time}\n{pem}").into())
    }

    /// A P-256 key with no time, as openssl writes one, has always signed.
    pub fn parse(text: &str) -> Result<Self, KeyError> {
        let (preamble, pem) = text.split_at(text.find("-----BEGIN").ok_or(KeyError::NoUsableKey)?);
        let signs_from = match preamble.trim() {
            "" => Some(DateTime::UNIX_EPOCH),
            line => line.strip_prefix(SIGNS_FROM).and_then(|time| time.trim().parse().ok()),
        };
        match Self::of(pem, signs_from.ok_or(KeyError::Preamble)?) {
            Ok(key) if key.algorithm == KeyAlgorithm::Rs256 && preamble.trim().is_empty() => {
                Err(KeyError::UnmarkedRsa)
            }
            key => key.map_err(|_| KeyError::NoUsableKey),
        }
    }

    fn of(pem: &str, signs_from: DateTime<Utc>) -> jsonwebtoken::errors::Result<Self> {
        let (algorithm, private) = match EncodingKey::from_ec_pem(pem.as_bytes()) {
            Ok(private) => (KeyAlgorithm::Es256, private),
            Err(_) => (KeyAlgorithm::Rs256, EncodingKey::from_rsa_pem(pem.as_bytes())?),
        };
        let mut public = Jwk::from_encoding_key(&private, algorithm.jws())?;
        let id = public.thumbprint(ThumbprintHash::SHA256)?;
        public.common.public_key_use = Some(PublicKeyUse::Signature);
        Ok(Self { id, signs_from, algorithm, public, private })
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
        let header = Header { kid: Some(kid), ..Header::new(self.algorithm.jws()) };
        jsonwebtoken::encode(&header, claims, &self.private)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use chrono::TimeDelta;
    use jsonwebtoken::{DecodingKey, Validation};
    use proptest::prelude::*;
    use secrecy::ExposeSecret;

    use super::*;
    use crate::issuer::key_folder::MAX_KEYS;

    fn at(milliseconds: i64) -> DateTime<Utc> {
        DateTime::from_timestamp_millis(1_800_000_000_000 + milliseconds).unwrap()
    }

    fn key(signs_from: DateTime<Utc>) -> Arc<SigningKey> {
        let text = SigningKey::generate(KeyAlgorithm::Es256, signs_from).unwrap();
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
        SigningKey::generate(KeyAlgorithm::Es256, "2030-01-31T12:00:00Z".parse().unwrap())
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
            assert_eq!(SigningKey::parse(&pem).err(), Some(KeyError::NoUsableKey));
        }
    }

    #[test]
    fn an_rsa_key_signs_with_rs256_and_only_its_public_half_is_published() {
        let text = SigningKey::generate(KeyAlgorithm::Rs256, at(0)).unwrap();
        let key = SigningKey::parse(text.expose_secret()).unwrap();
        let public = key.public("a".into());
        let fields = serde_json::json!(public);
        let fields = BTreeSet::from_iter(fields.as_object().unwrap().keys().map(String::as_str));
        assert_eq!(fields, ["alg", "e", "kid", "kty", "n", "use"].into());

        let token = key.sign("a".into(), &serde_json::json!({ "exp": u32::MAX })).unwrap();
        let (public, rules) =
            (DecodingKey::from_jwk(&public).unwrap(), Validation::new(Algorithm::RS256));
        jsonwebtoken::decode::<serde_json::Value>(&token, &public, &rules).unwrap();

        let (_, stray) = text.expose_secret().split_once('\n').unwrap();
        assert_eq!(SigningKey::parse(stray).err(), Some(KeyError::UnmarkedRsa));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_file_that_is_cut_short_is_refused(length in 0..260usize) {
            prop_assert!(SigningKey::parse(&file()[..length]).is_err());
        }
    }
}
