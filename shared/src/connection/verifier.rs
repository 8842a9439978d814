//! Judges a server's certificate. Every chain is validated by webpki or by the system.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use CertificateError::{BadSignature, Other, UnknownIssuer, UnsupportedSignatureAlgorithmContext};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::Variables;
use super::pem::{read_bundle, salvage, unusable};

#[derive(Debug)]
pub struct Verifier {
    /// With none, any server will do.
    pub trust: Option<Trust>,
    pub provider: Arc<CryptoProvider>,
}

impl Verifier {
    fn check(
        &self,
        anchors: &Anchors,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        now: UnixTime,
    ) -> Result<(), Error> {
        let parsed = ParsedCertificate::try_from(leaf)?;

        let algorithms = self.provider.signature_verification_algorithms.all;
        match verify_server_cert_signed_by_trust_anchor(
            &parsed,
            &anchors.store,
            chain,
            now,
            algorithms,
        ) {
            Ok(()) => {}
            // Python or Go trusts a certificate that is itself listed. Its dates have passed the
            // check, since webpki looks at them before it looks for an issuer.
            Err(error) if is_about_issuer(&error) && anchors.certificates.contains(leaf) => {}
            Err(error) => return Err(error),
        }
        verify_server_name(&parsed, name)
    }
}

fn is_about_issuer(error: &Error) -> bool {
    match error {
        Error::InvalidCertificate(
            UnknownIssuer | BadSignature | UnsupportedSignatureAlgorithmContext { .. },
        ) => true,
        // `openssl req -x509` marks a self-signed certificate as a CA.
        Error::InvalidCertificate(Other(other)) => {
            other.0.downcast_ref() == Some(&webpki::Error::CaUsedAsEndEntity)
        }
        _ => false,
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some(trust) = &self.trust else {
            return Ok(ServerCertVerified::assertion());
        };
        match self.check(trust.anchors(), leaf, chain, name, now) {
            Ok(()) => Ok(ServerCertVerified::assertion()),
            #[cfg(any(target_os = "macos", windows))]
            Err(own) if trust.includes_system => {
                let system = rustls_platform_verifier::Verifier::new(self.provider.clone())?;
                match system.verify_server_cert(leaf, chain, name, _ocsp, now) {
                    // Only a number of the system's, such as macOS's -67843 for an unknown CA.
                    Err(Error::InvalidCertificate(CertificateError::Other(_))) => Err(own),
                    outcome => outcome,
                }
            }
            Err(error) => Err(error),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        match self.trust {
            Some(_) => crypto::verify_tls12_signature(message, leaf, signature, algorithms),
            // Where any key will do, proof of it adds nothing, and would fail on old certificates.
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        let algorithms = &self.provider.signature_verification_algorithms;
        match self.trust {
            Some(_) => crypto::verify_tls13_signature(message, leaf, signature, algorithms),
            None => Ok(HandshakeSignatureValid::assertion()),
        }
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

/// The certificates that a server's must lead to, or be one of.
#[derive(Debug)]
pub struct Trust {
    /// Whether the store of macOS or Windows counts too.
    #[cfg_attr(not(any(target_os = "macos", windows)), expect(dead_code))]
    includes_system: bool,
    /// Read at the first handshake, since that takes milliseconds. One that is missing is skipped.
    places: Vec<PathBuf>,
    anchors: OnceLock<Anchors>,
}

#[derive(Debug)]
struct Anchors {
    store: RootCertStore,
    certificates: Vec<CertificateDer<'static>>,
}

impl Trust {
    pub fn only(path: &Path) -> Result<Self, crate::Error> {
        let anchors = Anchors::new(read_bundle(path)?);
        if anchors.store.is_empty() {
            return Err(unusable(path, "it holds no valid certificate"));
        }
        Ok(Self { includes_system: false, places: Vec::new(), anchors: anchors.into() })
    }

    /// All that Python's `requests` or Go would trust.
    pub fn system(variables: &Variables) -> Self {
        let of_python = variables.get("REQUESTS_CA_BUNDLE").or(variables.get("CURL_CA_BUNDLE"));
        let (file, folders) = (variables.get("SSL_CERT_FILE"), variables.get("SSL_CERT_DIR"));
        let mut places: Vec<_> =
            [of_python, file].into_iter().flatten().map(PathBuf::from).collect();
        places.extend(folders.into_iter().flat_map(env::split_paths));
        // Each of these two replaces one half of the system's store.
        #[cfg(not(any(target_os = "macos", windows)))]
        if file.is_none() || folders.is_none() {
            places.extend(openssl_probe::candidate_cert_dirs().map(Path::to_owned));
        }
        Self { includes_system: true, places, anchors: OnceLock::new() }
    }

    fn anchors(&self) -> &Anchors {
        let read = |place: &PathBuf| salvage(place);
        self.anchors.get_or_init(|| Anchors::new(self.places.iter().flat_map(read).collect()))
    }
}

impl Anchors {
    fn new(mut certificates: Vec<CertificateDer<'static>>) -> Self {
        // A system's folder has each certificate as a file, as a link, and in a bundle.
        certificates.sort_unstable_by(|one, other| one[..].cmp(other));
        certificates.dedup();
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(certificates.iter().cloned());
        Self { store, certificates }
    }
}
