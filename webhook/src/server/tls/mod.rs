//! The server's TLS settings, reloaded when their files change.

mod pem;

use std::io;
use std::sync::Arc;

use arc_swap::ArcSwap;
use rustls::ServerConfig;
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;

pub use self::pem::TlsFiles;
use self::pem::{Contents, TlsError};
use crate::metrics::metrics;
use crate::watch;

/// The TLS settings that are in force.
pub struct Tls {
    current: Arc<ArcSwap<ServerConfig>>,
    requires_certificate: bool,
}

impl Tls {
    /// Loads the files, and goes on reloading them for as long as the process lives.
    pub fn watch(files: TlsFiles) -> anyhow::Result<Self> {
        let requires_certificate = files.client_ca.is_some();
        let contents = files.read()?;
        let loaded = files.load(&contents)?;
        let current = Arc::new(ArcSwap::from_pointee(loaded.config));
        let mut reloader = Reloader {
            files,
            in_use: contents,
            current: Arc::clone(&current),
        };
        reloader.note_expiry(loaded.expires_at);
        let failing = metrics().certificate_reload_failing.clone();
        let warn = |error: &str| {
            tracing::warn!(error, "the TLS files are broken; keeping the old ones");
        };
        watch::each_second(failing, warn, move || reloader.reload())?;
        Ok(Self {
            current,
            requires_certificate,
        })
    }

    /// Performs the handshake.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream<TcpStream>> {
        TlsAcceptor::from(self.current.load_full())
            .accept(stream)
            .await
    }

    /// Whether the client sent no certificate although one is required. A wrong certificate
    /// fails the handshake, but a missing one passes it, so that health probes work.
    pub fn lacks_required_certificate(&self, stream: &TlsStream<TcpStream>) -> bool {
        self.requires_certificate && stream.get_ref().1.peer_certificates().is_none()
    }
}

struct Reloader {
    files: TlsFiles,
    in_use: Contents,
    current: Arc<ArcSwap<ServerConfig>>,
}

impl Reloader {
    fn reload(&mut self) -> Result<(), TlsError> {
        let contents = self.files.read()?;
        if contents != self.in_use {
            let loaded = self.files.load(&contents)?;
            self.current.store(Arc::new(loaded.config));
            self.in_use = contents;
            self.note_expiry(loaded.expires_at);
            tracing::info!("reloaded the TLS files");
        }
        Ok(())
    }

    fn note_expiry(&self, expires_at: i64) {
        metrics()
            .certificate_expiry_timestamp_seconds
            .set(expires_at);
        if expires_at < chrono::Utc::now().timestamp() {
            tracing::warn!(
                file = ?self.files.certificate,
                "the server's certificate has expired"
            );
        }
    }
}
