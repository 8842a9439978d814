//! A cluster's CAs, to be copied into a kubeconfig or a command line.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use keystone_shared::cluster_token::MAX_BUNDLE_BYTES;
use keystone_shared::{certificates_as_pem, read_certificates_as_pem, text};

use super::file::Entry;
use crate::error::{Error, Result};

/// Certificates and nothing else, so no private key, as PEM in base64.
#[derive(Clone)]
pub struct Authority(String);

impl Authority {
    /// Linux takes 128 KiB in one variable or argument.
    pub const MAX_PASSED_BYTES: usize = 120 << 10;

    pub fn of_file(path: &Path) -> Result<Self> {
        Ok(Self(STANDARD.encode(read_certificates_as_pem(path)?)))
    }

    pub fn of_pem(text: &str) -> Result<Self, &'static str> {
        Ok(Self(STANDARD.encode(certificates_as_pem(text)?)))
    }

    /// A chat or a mail may have wrapped it.
    pub fn of_base64(data: &str) -> Result<Self, &'static str> {
        let bytes = STANDARD.decode(data.split_whitespace().collect::<String>());
        Self::of_pem(&String::from_utf8_lossy(&bytes.map_err(|_| "it is not whole base64")?))
    }

    pub fn of_entry(cluster: Entry<'_>) -> Result<Option<Self>> {
        let unusable = |why| {
            Error::usage(format!("cannot use the CA of the cluster {:?}: {why}", cluster.name))
        };
        data_of(cluster)?.map(|data| Self::of_base64(&data).map_err(unusable)).transpose()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// A cluster's `certificate-authority-data` as kubectl has it, with a CA file read in.
pub fn data_of(cluster: Entry<'_>) -> Result<Option<String>> {
    let data = cluster.field("certificate-authority-data");
    let Some(path) = cluster.field("certificate-authority").filter(|_| data.is_none()) else {
        return Ok(data.map(str::to_owned));
    };
    let bundle = text::read(&cluster.resolve(path), MAX_BUNDLE_BYTES);
    Ok(Some(STANDARD.encode(bundle.map_err(|error| Error::usage(error.to_string()))?)))
}
