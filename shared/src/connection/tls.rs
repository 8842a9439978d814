//! Whom the client trusts, the certificate that it shows, and what a failed handshake says.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::ClientConfig;
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::sign::{CertifiedKey, SingleCertAndKey};

use super::Variables;
use super::pem::{read_certificates, read_private_key, unusable};
use super::verifier::{Trust, Verifier};
use crate::error::Error;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TlsOptions {
    /// A file or a folder, which replaces the system's CAs.
    pub ca_file: Option<PathBuf>,
    pub client_cert: Option<PathBuf>,
    /// Without it, the key is looked for in `client_cert`.
    pub client_key: Option<PathBuf>,
    /// Trusts any server. It beats `ca_file`.
    pub insecure: bool,
}

pub(super) fn client_config(
    options: &TlsOptions,
    variables: &Variables,
) -> Result<ClientConfig, Error> {
    let provider = Arc::new(aws_lc_rs::default_provider());
    let trust = match &options.ca_file {
        _ if options.insecure => None,
        Some(path) => Some(Trust::only(path)?),
        None => Some(Trust::system(variables)),
    };
    let verifier = Verifier { trust, provider: provider.clone() };
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .map_err(|error| Error::Setup(format!("cannot set up TLS: {error}")))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match (&options.client_cert, &options.client_key) {
        (None, None) => builder.with_no_client_auth(),
        (None, Some(key)) => return Err(unusable(key, "a client key needs a client certificate")),
        (Some(cert), key) => {
            let pair = client_pair(cert, key.as_ref().unwrap_or(cert), &provider)?;
            builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(pair)))
        }
    };
    // HTTP/2 would put every request on one connection, and keep it after it has gone silent.
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    Ok(config)
}

fn client_pair(cert: &Path, key: &Path, provider: &CryptoProvider) -> Result<CertifiedKey, Error> {
    let chain = read_certificates(cert)?;
    let signer =
        (provider.key_provider.load_private_key(read_private_key(key)?)).map_err(|_| {
            unusable(key, "the key must be RSA of at least 2048 bits, ECDSA or Ed25519")
        })?;
    // rustls's own comparison cannot read X.509 version 1, which `openssl x509 -req` long wrote.
    let certified = webpki::anchor_from_trusted_cert(&chain[0])
        .map_err(|_| unusable(cert, "it holds no valid certificate"))?;
    if signer.public_key().is_some_and(|own| own != webpki::spki_for_anchor(&certified)) {
        return Err(unusable(cert, "it does not go with the key"));
    }
    Ok(CertifiedKey::new(chain, signer))
}

/// The library's cause, with what a certificate or a handshake must be like.
pub(super) fn explain(error: &rustls::Error, host: String) -> Error {
    use rustls::Error::{InvalidCertificate, InvalidMessage};

    const CERTIFICATE: &str = "a certificate must be current by this machine's clock, have the host in its \
    subjectAltName, and have no RSA key under 2048 bits; if it is self-signed, marked CA:TRUE or \
    signed with SHA-1, put the server's own certificate into the CA file";
    const HANDSHAKE: &str = "the server must allow TLS 1.3, or TLS 1.2 with ECDHE and AES-GCM; \
    if it wants a client certificate, give a current one";
    let (cause, remedy) = match error {
        InvalidCertificate(rustls::CertificateError::UnknownIssuer) => {
            return Error::UnknownCa { host };
        }
        InvalidCertificate(_) => (error.to_string(), Some(CERTIFICATE)),
        InvalidMessage(_) => ("the server does not speak TLS on this port".into(), None),
        _ => (error.to_string(), Some(HANDSHAKE)),
    };
    Error::Tls { host, cause, remedy }
}
