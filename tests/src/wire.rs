//! Talks to the webhook byte by byte.

use std::io::{Read, Write};
use std::net::TcpStream;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use crate::{Authority, DEADLINE, Webhook, token_review};

/// A TLS connection, for what an HTTP client would not do.
pub struct Wire(StreamOwned<ClientConnection, TcpStream>);

impl Wire {
    pub fn open(webhook: &Webhook) -> Self {
        let ca = CertificateDer::from_pem_slice(Authority::shared().pem().as_bytes());
        let mut roots = RootCertStore::empty();
        roots.add(ca.expect("the CA is PEM")).expect("the CA is valid");
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("the provider has the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let host = "127.0.0.1".try_into().expect("an address is a server name");
        let mut tls = ClientConnection::new(config.into(), host).expect("TLS can start");
        let mut socket = connect(webhook);
        tls.complete_io(&mut socket).expect("the handshake succeeds");
        Self(StreamOwned::new(tls, socket))
    }

    /// Opens a connection and sends a review, without waiting for the reply.
    pub fn reviewing(webhook: &Webhook, token: &str) -> Self {
        let body = token_review(token).to_string();
        let mut wire = Self::open(webhook);
        assert!(wire.send(format!("{}{body}", post_head(body.len()))));
        wire
    }

    /// Whether the connection took the bytes.
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> bool {
        self.0.write_all(bytes.as_ref()).and_then(|()| self.0.flush()).is_ok()
    }

    /// Posts a body with no end, and tells whether the server hung up within 100 MiB.
    pub fn cuts_off_an_endless_body(mut self) -> bool {
        const MIB: usize = 1 << 20;
        let chunk = format!("{MIB:x}\r\n{}\r\n", " ".repeat(MIB));
        assert!(
            self.send("POST /webhook HTTP/1.1\r\nHost: w\r\nTransfer-Encoding: chunked\r\n\r\n")
        );
        (0..100).any(|_| !self.send(&chunk))
    }

    /// All that the server sends until it closes the connection.
    pub fn rest(mut self) -> String {
        read_until_closed(&mut self.0)
    }
}

pub fn connect(webhook: &Webhook) -> TcpStream {
    let socket = TcpStream::connect(("127.0.0.1", webhook.port)).expect("the webhook listens");
    socket.set_read_timeout(Some(DEADLINE / 2)).expect("the socket is open");
    socket.set_nodelay(true).expect("the socket is open");
    socket
}

pub fn read_until_closed(stream: &mut impl Read) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_ne!(error.kind(), std::io::ErrorKind::WouldBlock, "the connection stays open");
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The head of an HTTP/1.1 request after which the server closes the connection.
pub fn post_head(length: usize) -> String {
    format!(
        "POST /webhook HTTP/1.1\r\nHost: w\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
    )
}
