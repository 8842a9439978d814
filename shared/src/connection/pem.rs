//! Reads certificates and keys.

use std::fs;
use std::path::Path;

use rustls::RootCertStore;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::error::Error;
use crate::text;

const MAX_PEM_BYTES: usize = 4 << 20;
/// The parser repeats its error for a block that never ends.
const MAX_BLOCKS_IN_FILE: usize = 1 << 14;
const MAX_FILES_IN_FOLDER: usize = 4096;
/// A sequence of 128 bytes or more, read as text.
const START_OF_DER: &str = "0\u{FFFD}";

/// The certificates in a PEM file, or in the PEM files of a folder: at least one.
pub fn read_bundle(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    if !path.is_dir() {
        return read_certificates(path);
    }
    let found = salvage(path);
    if found.is_empty() {
        return Err(unusable(path, "the folder holds no PEM certificate"));
    }
    Ok(found)
}

/// Every certificate that can be read from a file or folder, whatever else is in it.
pub fn salvage(path: &Path) -> Vec<CertificateDer<'static>> {
    let of_file = |path: &Path| {
        let text = unindented(&text::read_lossy(path, MAX_PEM_BYTES).unwrap_or_default());
        CertificateDer::pem_slice_iter(text.as_bytes())
            .take(MAX_BLOCKS_IN_FILE)
            .flatten()
            .collect::<Vec<_>>()
    };
    let Ok(entries) = fs::read_dir(path) else {
        return of_file(path);
    };
    let paths = entries.flatten().take(MAX_FILES_IN_FOLDER).map(|entry| entry.path());
    paths.filter(|path| path.is_file()).flat_map(|path| of_file(&path)).collect()
}

/// The certificates in a PEM file: at least one.
pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, Error> {
    parse_certificates(&read_pem(path, "x509")?).map_err(|why| unusable(path, why))
}

fn parse_certificates(text: &str) -> Result<Vec<CertificateDer<'static>>, &'static str> {
    match CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if certificates.is_empty() => Err("it holds no PEM certificate"),
        Ok(certificates) => Ok(certificates),
        Err(_) => Err("its PEM is damaged"),
    }
}

/// The certificates of a file, to be copied elsewhere. It may hold a private key too, which must not.
pub fn read_certificates_as_pem(path: &Path) -> Result<String, Error> {
    certificates_as_pem(&read_pem(path, "x509")?).map_err(|why| unusable(path, why))
}

/// The same of a text.
pub fn certificates_as_pem(text: &str) -> Result<String, &'static str> {
    let style = pem::EncodeConfig::new().set_line_ending(pem::LineEnding::LF);
    let encode = |der: CertificateDer<'_>| {
        let block = pem::Pem::new("CERTIFICATE", der.as_ref());
        RootCertStore::empty().add(der).map_err(|_| "one of its blocks is no certificate")?;
        Ok(pem::encode_config(&block, style))
    };
    parse_certificates(text)?.into_iter().map(encode).collect()
}

/// The first PKCS#1, PKCS#8 or SEC1 key in a PEM file.
pub fn read_private_key(path: &Path) -> Result<PrivateKeyDer<'static>, Error> {
    PrivateKeyDer::from_pem_slice(read_pem(path, "pkey")?.as_bytes())
        .map_err(|_| unusable(path, "it holds no unencrypted PEM private key"))
}

/// `tool` is the command of `openssl` that reads such a file.
fn read_pem(path: &Path, tool: &str) -> Result<String, Error> {
    let text =
        text::read_lossy(path, MAX_PEM_BYTES).map_err(|error| Error::Setup(error.to_string()))?;
    if text.starts_with(START_OF_DER) {
        let file = text::shell_word(&path.to_string_lossy());
        let convert =
            format!(r#"pem=$(openssl {tool} -inform DER <{file}) && echo "$pem" >{file}"#);
        return Err(unusable(path, &format!("it is DER, not PEM; to convert it, run: {convert}")));
    }
    text::decode(unindented(&text).as_bytes())
        .map_err(|cause| unusable(path, &format!("it is not PEM text: {}", cause.problem(path))))
}

/// A block that was copied out of YAML or a web page keeps its indent.
fn unindented(text: &str) -> String {
    text.lines().flat_map(|line| [line.trim(), "\n"]).collect()
}

pub fn unusable(path: &Path, why: &str) -> Error {
    Error::Setup(format!("cannot use {}: {why}", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const GOOD: &[u8] = b"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    const DAMAGED: &[u8] = b"-----BEGIN CERTIFICATE-----\n!\n-----END CERTIFICATE-----\n";

    #[test]
    fn a_comment_in_latin_1_or_a_damaged_neighbour_hides_no_certificate() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, [b"# Soci\xe9t\xe9\n", GOOD].concat()).unwrap();
        assert_eq!(read_bundle(file.path()).unwrap().len(), 1);

        fs::write(&file, [GOOD, DAMAGED, GOOD, &GOOD[..32]].concat()).unwrap();
        assert_eq!(salvage(file.path()).len(), 2);
        assert!(read_bundle(file.path()).unwrap_err().to_string().contains("damaged"));
    }

    #[test]
    fn an_indented_certificate_is_read_and_der_is_named() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = str::from_utf8(GOOD).unwrap();
        for indent in ["    ", "\t", "\u{a0}"] {
            let indented = text.replace('\n', &format!(" \r\n{indent}"));
            fs::write(&file, format!("{indent}{indented}")).unwrap();
            assert_eq!(read_certificates(file.path()).unwrap(), [vec![0; 3].into()]);
            assert_eq!(salvage(file.path()).len(), 1);
        }
        fs::write(&file, b"\x30\x82\x01\x00\x30").unwrap();
        assert!(read_bundle(file.path()).unwrap_err().to_string().contains("it is DER"));
    }
}
