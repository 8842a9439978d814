//! Throw-away certificate authorities.

use std::sync::LazyLock;

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};

use crate::{Scratch, unique};

pub struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    files: Scratch,
}

/// The paths of a PEM certificate and its PKCS#8 key.
#[derive(Debug, Clone)]
pub struct Pair {
    pub cert: String,
    pub key: String,
}

impl Authority {
    /// The CA of every server of the stack.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Authority> = LazyLock::new(|| Authority::new("stack CA"));
        &SHARED
    }

    pub fn new(name: &str) -> Self {
        let mut params = parameters(name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        let issuer =
            CertifiedIssuer::self_signed(params, new_key()).expect("the CA can sign itself");
        let files = Scratch::new("ca");
        files.write("ca.pem", issuer.pem());
        Self { issuer, files }
    }

    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// The path of the CA's certificate.
    pub fn file(&self) -> String {
        self.files.path("ca.pem")
    }

    /// A certificate for loopback, good for a server or a client.
    pub fn issue(&self, common_name: &str) -> Pair {
        self.issue_for(common_name, &["127.0.0.1", "localhost"])
    }

    pub fn issue_for(&self, common_name: &str, hosts: &[&str]) -> Pair {
        self.issue_with(parameters(common_name, hosts), &new_key())
    }

    pub fn issue_with(&self, mut params: CertificateParams, key: &KeyPair) -> Pair {
        // Python 3.13 and later demand it.
        params.use_authority_key_identifier_extension = true;
        let certificate = params.signed_by(key, &self.issuer).expect("the CA can sign");
        Pair {
            cert: self.files.write(&unique("cert"), certificate.pem()),
            key: self.files.write(&unique("key"), key.serialize_pem()),
        }
    }
}

pub(crate) fn new_key() -> KeyPair {
    KeyPair::generate().expect("a key can be made")
}

fn parameters(common_name: &str, hosts: &[&str]) -> CertificateParams {
    let hosts: Vec<_> = hosts.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(hosts).expect("the host names are valid");
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}
