//! One signing key, and its file: a line that says when it starts to sign, then PKCS#8 in PEM.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
use chrono::{DateTime, SecondsFormat, Utc};
use jsonwebtoken::jwk::{Jwk, PublicKeyUse, ThumbprintHash};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use pem::{EncodeConfig, LineEnding, Pem};
use secrecy::SecretString;
use serde::Serialize;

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
            line => line
                .strip_prefix(SIGNS_FROM)
                .and_then(|time| time.trim().parse().ok()),
        };
        Self::of(pem, signs_from.ok_or(KeyError::Preamble)?).map_err(|_| KeyError::NotEs256)
    }

    fn of(pem: &str, signs_from: DateTime<Utc>) -> jsonwebtoken::errors::Result<Self> {
        let private = EncodingKey::from_ec_pem(pem.as_bytes())?;
        let mut public = Jwk::from_encoding_key(&private, Algorithm::ES256)?;
        let id = public.thumbprint(ThumbprintHash::SHA256)?;
        public.common.public_key_use = Some(PublicKeyUse::Signature);
        Ok(Self {
            id,
            signs_from,
            public,
            private,
        })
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
        let header = Header {
            kid: Some(kid),
            ..Header::new(Algorithm::ES256)
        };
        jsonwebtoken::encode(&header, claims, &self.private)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use secrecy::ExposeSecret;

    use super::*;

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
        assert_eq!(
            SigningKey::parse(&file.replace('\n', " \r\n")).unwrap().id,
            key.id
        );
        let bare = SigningKey::parse(file.split_once('\n').unwrap().1).unwrap();
        assert_eq!((bare.id, bare.signs_from), (key.id, DateTime::UNIX_EPOCH));
        assert!(serde_json::json!(key.public).get("d").is_none());
    }

    #[test]
    fn a_misspelt_time_never_makes_a_key_sign_early() {
        for text in [
            file().replace("Signs-From", "Sign-From"),
            file().replace("-31T", "-32T"),
        ] {
            assert_eq!(SigningKey::parse(&text).err(), Some(KeyError::Preamble));
        }
    }

    #[test]
    fn a_key_of_another_kind_is_refused() {
        for algorithm in [&rcgen::PKCS_ECDSA_P384_SHA384, &rcgen::PKCS_ED25519] {
            let pem = rcgen::KeyPair::generate_for(algorithm)
                .unwrap()
                .serialize_pem();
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
