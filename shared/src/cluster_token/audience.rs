//! A cluster's audience: the name, port, path and CAs that kubectl will verify.
//!
//! A hostile cluster writes its own kubeconfig entry. So whatever two clients could read in two
//! ways is refused here, and is never tidied up.

use std::net::Ipv6Addr;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use http::Uri;
use sha2::{Digest, Sha256};

pub const MAX_AUDIENCE_BYTES: usize = 512;
/// The limit for a cluster's CA file.
pub const MAX_BUNDLE_BYTES: usize = 4 << 20;
const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

/// Each completes the sentence "the cluster has no audience, since …".
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum AudienceError {
    #[error("its server is not a plain https:// URL")]
    Server,
    #[error("its tls-server-name is not a host name or an address")]
    Name,
    #[error("its CA bundle must hold certificates, and no other PEM block than plain CERTIFICATE")]
    Bundle,
    #[error("it would be longer than {MAX_AUDIENCE_BYTES} bytes")]
    TooLong,
}

/// `k8s:NAME:PORT[PATH]:HASH`. With no `bundle`, the system's CAs are trusted.
pub fn audience(
    server: &str,
    tls_server_name: Option<&str>,
    bundle: Option<&[u8]>,
) -> Result<String, AudienceError> {
    let (host, port, path) = parts(server).ok_or(AudienceError::Server)?;
    let name = match tls_server_name {
        Some(name) => host_name(name).ok_or(AudienceError::Name)?,
        None => host,
    };
    let hash = match bundle {
        Some(bundle) => hash(bundle).ok_or(AudienceError::Bundle)?,
        None => "system".to_owned(),
    };
    let audience = format!("k8s:{name}:{port}{path}:{hash}");
    is_audience(&audience).then_some(audience).ok_or(AudienceError::TooLong)
}

/// Whether an issuer signs for it.
pub fn is_audience(text: &str) -> bool {
    (1..=MAX_AUDIENCE_BYTES).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_graphic())
}

fn parts(server: &str) -> Option<(String, u16, String)> {
    let uri: Uri = server.parse().ok().filter(|_| !server.contains(['?', '#', '@']))?;
    let host = uri.host().filter(|_| uri.scheme_str() == Some("https"))?;
    let port = match uri.authority()?.as_str().strip_prefix(host)? {
        "" => 443,
        port => port
            .strip_prefix(':')
            .filter(|it| it.bytes().all(|b| b.is_ascii_digit()))?
            .parse()
            .ok()?,
    };
    let path = uri.path().trim_end_matches('/');
    let is_plain = |segment: &str| {
        !matches!(segment, "" | "." | "..")
            && segment.chars().all(|c| c.is_ascii_alphanumeric() || "-._~:".contains(c))
    };
    let is_usable = path.split('/').skip(1).all(is_plain);
    is_usable.then_some((host_name(host)?, port, path.to_owned()))
}

fn host_name(text: &str) -> Option<String> {
    let bare = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    if let Ok(address) = bare.unwrap_or(text).parse::<Ipv6Addr>() {
        return Some(format!("[{address}]"));
    }
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    (is_plain && !text.is_empty()).then(|| text.to_ascii_lowercase())
}

/// A PEM library skips what it does not know, and a client might trust that very block.
fn hash(bundle: &[u8]) -> Option<String> {
    let text = String::from_utf8_lossy(bundle);
    let digest = |(start, _): (usize, &str)| {
        let (body, _) = text[start..].strip_prefix(BEGIN)?.split_once(END)?;
        let der = STANDARD.decode(body.split_ascii_whitespace().collect::<String>());
        Some(Sha256::digest(der.ok().filter(|der| !der.is_empty())?))
    };
    let mut digests: Vec<_> =
        text.match_indices("-----BEGIN").map(digest).collect::<Option<_>>()?;
    digests.sort();
    (!digests.is_empty()).then(|| hex::encode(Sha256::digest(digests.concat())))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn block(content: &[u8]) -> String {
        format!("{BEGIN}\n{}\n{END}\n", STANDARD.encode(content))
    }

    fn of_bundle(bundle: &str) -> Result<String, AudienceError> {
        audience("https://a", None, Some(bundle.as_bytes()))
    }

    #[test]
    fn the_form_is_pinned() {
        for (server, name, expected) in [
            ("https://API.example", None, "k8s:api.example:443:system"),
            ("https://a:6443/k8s/clusters/c-1/", None, "k8s:a:6443/k8s/clusters/c-1:system"),
            ("https://10.0.0.1:6443", Some("Kubernetes"), "k8s:kubernetes:6443:system"),
            ("https://[0::1]:6443", None, "k8s:[::1]:6443:system"),
        ] {
            assert_eq!(audience(server, name, None).unwrap(), expected);
        }
        let hash =
            hex::encode(Sha256::digest([Sha256::digest(b"b"), Sha256::digest(b"a")].concat()));
        assert_eq!(of_bundle(&(block(b"a") + &block(b"b"))).unwrap(), format!("k8s:a:443:{hash}"));
    }

    #[test]
    fn what_could_be_read_in_two_ways_is_refused() {
        for server in [
            "http://a",
            "a:6443",
            "https://good@evil",
            r"https://good\evil",
            "https://a/evil/../good",
            "https://a/%67ood",
            "https://a//good",
            "https://a?b",
            "https://a#b",
            "https://a:+443",
            "https://a:99999",
            "https://",
        ] {
            assert_eq!(audience(server, None, None), Err(AudienceError::Server), "{server}");
        }
        assert_eq!(audience("https://a", Some("good:6443/x"), None), Err(AudienceError::Name));
        let good = block(b"good");
        for more in [
            block(b"evil").replace("CERTIFICATE", "TRUSTED CERTIFICATE"),
            block(b"evil").replace("CERTIFICATE", "X509 CERTIFICATE"),
            block(b"evil").replacen('\n', "\nHeader: 1\n\n", 1),
            block(b"evil").replace(END, ""),
        ] {
            assert_eq!(of_bundle(&format!("{good}{more}")), Err(AudienceError::Bundle), "{more}");
            assert_eq!(of_bundle(&format!("{more}{good}")), Err(AudienceError::Bundle), "{more}");
        }
        assert_eq!(of_bundle("no block"), Err(AudienceError::Bundle));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_the_set_of_certificates_counts(
            contents in prop::collection::hash_set(prop::collection::vec(any::<u8>(), 1..60), 2..5),
            comment in "[a-z é#]{0,12}",
        ) {
            let mut blocks: Vec<_> = contents.iter().map(|content| block(content)).collect();
            let first = of_bundle(&blocks.concat()).unwrap();
            blocks.reverse();
            let resaved = blocks.join(&format!("{comment}\n")).replace('\n', "\r\n");
            prop_assert_eq!(&of_bundle(&resaved).unwrap(), &first);
            prop_assert_ne!(of_bundle(&blocks[1..].concat()).unwrap(), first);
        }

        #[test]
        fn no_server_makes_it_panic(server in r"https://[a1:\[\]/.%é]{0,12}") {
            prop_assert!(audience(&server, None, None).is_ok_and(|it| is_audience(&it)) || parts(&server).is_none());
        }
    }
}
