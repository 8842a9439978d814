//! What the tests of this target share.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::sync::{Arc, Mutex};

use keystone_stack::{
    Answer, Authority, DEADLINE, Fake, Keystone, Request, Webhook, fake_keystone, token_review,
    webhook_binary,
};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use serde_json::{Value, json};

/// Long enough that no verdict ages and no validation times out on a loaded machine.
pub const PATIENT: [&str; 2] = ["--cache-ttl=1h", "--keystone-timeout=60s"];

/// A webhook that admits everybody. `flags` override those of [`PATIENT`].
pub fn start(keystone_url: &str, flags: &[&str]) -> Webhook {
    Webhook::start(
        keystone_url,
        &[&["--allow-all"], &PATIENT[..], flags].concat(),
    )
}

/// The same before the shared real Keystone.
pub fn start_real(flags: &[&str]) -> Webhook {
    start(&Keystone::shared().url(), flags)
}

/// The same before a fake Keystone that is always healthy.
pub fn start_fake(flags: &[&str]) -> Webhook {
    start(&Fake::start(fake_keystone::answer).url(), flags)
}

/// The command line of a webhook before a healthy fake Keystone, with no admission flag.
pub fn command(port: u16) -> Command {
    Webhook::command(
        &webhook_binary(),
        port,
        &Fake::start(fake_keystone::answer).url(),
    )
}

/// A fake Keystone that is healthy until a test says otherwise.
pub struct Moody {
    pub fake: Fake,
    fault: Arc<Mutex<Option<Answer>>>,
}

impl Moody {
    /// A fault hits only the requests that `affects` picks.
    pub fn start(affects: fn(&Request) -> bool) -> Self {
        let fault = Arc::new(Mutex::new(None));
        let current = Arc::clone(&fault);
        let fake = Fake::start(move |request| {
            let fault = current.lock().expect("no holder panics").clone();
            fault
                .filter(|_| affects(request))
                .unwrap_or_else(|| fake_keystone::answer(request))
        });
        Self { fake, fault }
    }

    pub fn set_fault(&self, fault: Option<Answer>) {
        *self.fault.lock().expect("no holder panics") = fault;
    }
}

/// A fake Keystone that answers the requests that `holds` picks only once the sender is dropped.
pub fn holding_keystone(holds: fn(&Request) -> bool) -> (Fake, std::sync::mpsc::Sender<()>) {
    let (release, released) = std::sync::mpsc::channel();
    let released = Mutex::new(released);
    let fake = Fake::start(move |request| {
        if holds(request) {
            released
                .lock()
                .expect("no holder panics")
                .recv()
                .expect_err("nothing is sent");
        }
        fake_keystone::answer(request)
    });
    (fake, release)
}

#[track_caller]
pub fn assert_user(status: &Value, username: &str) {
    assert_eq!(status["authenticated"], true, "{status}");
    assert_eq!(status["user"]["username"], username);
}

#[track_caller]
pub fn assert_refused(status: &Value) {
    assert_eq!(*status, json!({ "authenticated": false }));
}

#[track_caller]
pub fn assert_error(status: &Value, cause: &str) {
    assert_eq!(status["authenticated"], false, "{status}");
    let error = status["error"].as_str().unwrap_or_default();
    assert!(error.contains(cause), "no {cause:?} in {status}");
}

#[track_caller]
pub fn assert_logged(webhook: &Webhook, text: &str) {
    let log = webhook.log();
    assert!(log.contains(text), "no {text:?} in the log:\n{log}");
}

/// The groups of a status, sorted.
pub fn groups(status: &Value) -> Vec<&str> {
    let groups = status["user"]["groups"].as_array().into_iter().flatten();
    let mut groups: Vec<_> = groups.filter_map(Value::as_str).collect();
    groups.sort_unstable();
    groups
}

/// A TLS connection, for what an HTTP client would not do.
pub struct Wire(StreamOwned<ClientConnection, TcpStream>);

impl Wire {
    pub fn open(webhook: &Webhook) -> Self {
        let ca = CertificateDer::from_pem_slice(Authority::shared().pem().as_bytes());
        let mut roots = RootCertStore::empty();
        roots
            .add(ca.expect("the CA is PEM"))
            .expect("the CA is valid");
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let config = ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .expect("the provider has the default versions")
            .with_root_certificates(roots)
            .with_no_client_auth();
        let host = "127.0.0.1".try_into().expect("an address is a server name");
        let mut tls = ClientConnection::new(config.into(), host).expect("TLS can start");
        let mut socket = connect(webhook);
        tls.complete_io(&mut socket)
            .expect("the handshake succeeds");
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
        self.0
            .write_all(bytes.as_ref())
            .and_then(|()| self.0.flush())
            .is_ok()
    }

    /// All that the server sends until it closes the connection.
    pub fn rest(mut self) -> String {
        read_until_closed(&mut self.0)
    }
}

pub fn connect(webhook: &Webhook) -> TcpStream {
    let socket = TcpStream::connect(("127.0.0.1", webhook.port)).expect("the webhook listens");
    socket
        .set_read_timeout(Some(DEADLINE / 2))
        .expect("the socket is open");
    socket.set_nodelay(true).expect("the socket is open");
    socket
}

pub fn read_until_closed(stream: &mut impl Read) -> String {
    let mut bytes = Vec::new();
    if let Err(error) = stream.read_to_end(&mut bytes) {
        assert_ne!(
            error.kind(),
            std::io::ErrorKind::WouldBlock,
            "the connection stays open"
        );
    }
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The head of an HTTP/1.1 request after which the server closes the connection.
pub fn post_head(length: usize) -> String {
    format!(
        "POST /webhook HTTP/1.1\r\nHost: w\r\nConnection: close\r\nContent-Length: {length}\r\n\r\n"
    )
}
