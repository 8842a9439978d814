//! The server's TLS settings, reloaded when their files change.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, anyhow, ensure};
use arc_swap::ArcSwap;
use keystone_shared::{read_certificates, read_private_key};
use rustls::crypto::{CryptoProvider, aws_lc_rs};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use x509_parser::certificate::X509CertificateParser;
use x509_parser::nom::Parser;

use crate::key_pair::certifies;
use crate::metrics::metrics;
use crate::reload;

/// The TLS settings that are in force.
pub struct Tls {
    current: Arc<ArcSwap<ServerConfig>>,
    requires_certificate: bool,
}

impl Tls {
    /// Loads the files, and goes on reloading them for as long as the process lives.
    pub fn follow(files: TlsFiles) -> anyhow::Result<Self> {
        let requires_certificate = files.client_ca.is_some();
        let mut in_use = files.read()?;
        let current = Arc::new(ArcSwap::from_pointee(files.put_in_use(&in_use)?));
        let shared = Arc::clone(&current);
        let reload = move || {
            let contents = files.read()?;
            if contents != in_use {
                shared.store(files.put_in_use(&contents)?.into());
                in_use = contents;
                tracing::info!("reloaded the TLS files");
            }
            Ok(())
        };
        reload::start(reload, |problem| {
            metrics().certificate_reload_failing.set(problem.is_some().into());
            if let Some(error) = problem {
                tracing::warn!(error, "the TLS files are broken; keeping the old ones");
            }
        })?;
        Ok(Self { current, requires_certificate })
    }

    /// Performs the handshake.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        TlsAcceptor::from(self.current.load_full()).accept(stream).await
    }

    /// Whether the client sent no certificate although one is required. A wrong certificate
    /// fails the handshake, but a missing one passes it, so that health probes work.
    pub fn lacks_required_certificate(&self, stream: &TlsStream<TcpStream>) -> bool {
        self.requires_certificate && stream.get_ref().1.peer_certificates().is_none()
    }
}

const KEY_KINDS: &str = "RSA of 2048 to 8192 bits, P-256, P-384, P-521 or Ed25519";

/// The PEM files of the server's TLS settings.
pub struct TlsFiles {
    pub certificate: PathBuf,
    pub key: PathBuf,
    /// With this, `/webhook` requires a client certificate.
    pub client_ca: Option<PathBuf>,
}

/// What [`TlsFiles`] held at one moment.
#[derive(PartialEq)]
struct Contents {
    chain: Vec<CertificateDer<'static>>,
    key: PrivateKeyDer<'static>,
    client_cas: Option<Vec<CertificateDer<'static>>>,
}

impl TlsFiles {
    /// Checks the files, and gives the certificate's end in seconds since 1970.
    pub fn check(&self) -> anyhow::Result<i64> {
        Ok(self.load(&self.read()?)?.1)
    }

    fn put_in_use(&self, contents: &Contents) -> anyhow::Result<ServerConfig> {
        let (config, expires_at) = self.load(contents)?;
        metrics().certificate_expiry_timestamp_seconds.set(expires_at);
        if expires_at < chrono::Utc::now().timestamp() {
            tracing::warn!(file = ?self.certificate, "the server's certificate has expired");
        }
        Ok(config)
    }

    fn read(&self) -> anyhow::Result<Contents> {
        Ok(Contents {
            chain: read_certificates(&self.certificate)?,
            key: read_private_key(&self.key)?,
            client_cas: self.client_ca.as_deref().map(read_certificates).transpose()?,
        })
    }

    /// Checks that the key and the certificate match, and builds the settings.
    fn load(&self, contents: &Contents) -> anyhow::Result<(ServerConfig, i64)> {
        let (leaf, leaf_file, key_file) =
            (&contents.chain[0], self.certificate.display(), self.key.display());
        let expires_at = expiry(leaf)
            .with_context(|| format!("cannot use {leaf_file}: the certificate is damaged"))?;
        let key = aws_lc_rs::sign::any_supported_type(&contents.key)
            .map_err(|_| anyhow!("cannot use {key_file}: the key must be {KEY_KINDS}"))?;
        ensure!(
            certifies(leaf, key.as_ref()),
            "the key in {key_file} does not belong to the first certificate in {leaf_file}"
        );
        let provider = Arc::new(aws_lc_rs::default_provider());
        let clients = match self.client_ca.as_ref().zip(contents.client_cas.as_ref()) {
            Some((path, cas)) => client_verifier(cas, &provider)
                .with_context(|| format!("cannot use {}", path.display()))?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let pair = SingleCertAndKey::from(CertifiedKey::new(contents.chain.clone(), key));
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_client_cert_verifier(clients)
            .with_cert_resolver(Arc::new(pair));
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        Ok((config, expires_at))
    }
}

fn client_verifier(
    cas: &[CertificateDer],
    provider: &Arc<CryptoProvider>,
) -> anyhow::Result<Arc<dyn ClientCertVerifier>> {
    let mut roots = RootCertStore::empty();
    for ca in cas {
        roots.add(ca.clone()).context("a CA certificate is damaged")?;
    }
    let builder = WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(provider));
    Ok(builder.allow_unauthenticated().build()?)
}

/// The end of a certificate's validity, in seconds since 1970.
fn expiry(certificate: &[u8]) -> Option<i64> {
    let mut parser = X509CertificateParser::new().with_deep_parse_extensions(false);
    let (_, parsed) = parser.parse(certificate).ok()?;
    Some(parsed.validity().not_after.timestamp())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use rcgen::{CertificateParams, DistinguishedName, DnType, KeyPair};

    use super::*;

    const YEAR_2040: i64 = 2_208_988_800;

    fn certificate(common_name: Option<&str>, year: i32) -> Vec<u8> {
        let mut params = CertificateParams::default();
        params.distinguished_name = DistinguishedName::new();
        if let Some(name) = common_name {
            params.distinguished_name.push(DnType::CommonName, name);
        }
        params.not_after = rcgen::date_time_ymd(year, 1, 1);
        let key = KeyPair::generate_for(&rcgen::PKCS_ED25519).unwrap();
        params.self_signed(&key).unwrap().der().to_vec()
    }

    #[test]
    fn reads_both_of_the_formats_for_a_time() {
        assert_eq!(expiry(&certificate(Some("a"), 2040)), Some(YEAR_2040));
        assert_eq!(expiry(&certificate(Some("a"), 2060)), Some(2_840_140_800));
    }

    #[test]
    fn a_name_may_be_empty_or_in_latin_1() {
        assert_eq!(expiry(&certificate(None, 2040)), Some(YEAR_2040));
        // As a TeletexString, and as a PrintableString that breaks its own rules.
        for latin_1 in [b"\x14\x04caf\xE9", b"\x13\x04caf\xE9"] {
            let mut der = certificate(Some("cafe"), 2040);
            while let Some(at) = der.windows(6).position(|bytes| bytes == b"\x0C\x04cafe") {
                der[at..at + 6].copy_from_slice(latin_1);
            }
            assert!(der.windows(6).any(|bytes| bytes == latin_1));
            assert_eq!(expiry(&der), Some(YEAR_2040));
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn damage_never_panics_and_a_cut_is_noticed(at: prop::sample::Index, byte: u8) {
            let mut der = certificate(Some("a"), 2040);
            let at = at.index(der.len());
            prop_assert_eq!(expiry(&der[..at]), None);
            der[at] = byte;
            expiry(&der);
        }
    }
}
