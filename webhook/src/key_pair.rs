//! Whether a key goes with a certificate. rustls has this check too, but it refuses the version 1
//! certificates that MicroK8s and a plain `openssl x509` make.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, KeyProvider, aws_lc_rs};
use rustls::pki_types::PrivateKeyDer;
use rustls::sign::{Signer, SigningKey};
use rustls::{SignatureAlgorithm, SignatureScheme};

pub fn certifies(certificate: &[u8], key: &dyn SigningKey) -> bool {
    key.public_key().is_some_and(|public| {
        certificate.windows(public.len()).any(|window| window == public.as_ref())
    })
}

/// For the Kubernetes client, which builds its own TLS settings, and alone uses the process's
/// provider. Whoever calls this must ask [`certifies`].
pub fn leave_the_check_to_us() {
    let provider = CryptoProvider { key_provider: &Unchecked, ..aws_lc_rs::default_provider() };
    // It fails only on a second call.
    _ = provider.install_default();
}

#[derive(Debug)]
struct Unchecked;

impl KeyProvider for Unchecked {
    fn load_private_key(
        &self,
        der: PrivateKeyDer<'static>,
    ) -> Result<Arc<dyn SigningKey>, rustls::Error> {
        Ok(Arc::new(WithoutPublicHalf(aws_lc_rs::sign::any_supported_type(&der)?)))
    }
}

/// rustls does not read the certificate of a key whose `public_key` is unknown.
#[derive(Debug)]
struct WithoutPublicHalf(Arc<dyn SigningKey>);

impl SigningKey for WithoutPublicHalf {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn Signer>> {
        self.0.choose_scheme(offered)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        self.0.algorithm()
    }
}
