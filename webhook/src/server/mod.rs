//! The HTTPS server: accepts connections until it is told to stop, then drains them.

mod body;
mod connection;
mod limits;
mod listener;
mod routes;
mod slots;
mod tls;

use std::io;
use std::time::Duration;

use anyhow::Context;
use futures_util::future::{OptionFuture, join};
use tokio::sync::watch;

use self::connection::Connections;
use self::listener::Listener;
pub use self::routes::Role;
use self::routes::Routers;
use self::slots::Slots;
use self::tls::Tls;
pub use self::tls::TlsFiles;
use crate::readiness::Readiness;

/// A server that listens, and is ready to run.
pub struct Server {
    main: Listener,
    monitoring: Option<Listener>,
}

impl Server {
    /// Loads the TLS files, and starts to listen. `metrics_listen` is for plain HTTP.
    pub async fn bind(
        listen: &str,
        metrics_listen: Option<&str>,
        tls: TlsFiles,
        role: Role,
        readiness: Readiness,
    ) -> anyhow::Result<Self> {
        let tls = Tls::follow(tls)?;
        let slots = Slots::new(limits::MAX_CONNECTIONS);

        let routers = Routers::new(role, metrics_listen.is_some(), readiness, slots.clone());

        let secure = Connections::new(Some(tls), routers.main, slots);
        let main = Listener::bind(listen, "--listen", secure).await?;
        let mut monitoring = None;
        if let Some(address) = metrics_listen {
            let slots = Slots::new(limits::MAX_METRICS_CONNECTIONS);
            let plain = Connections::new(None, routers.monitoring, slots);
            monitoring = Some(Listener::bind(address, "--metrics-listen", plain).await?);
        }
        Ok(Self { main, monitoring })
    }

    /// Serves until SIGTERM or SIGINT. Requests in progress then get `grace` to finish.
    pub async fn run(self, grace: Duration) -> anyhow::Result<()> {
        let stop = stop_signal().context("cannot listen for signals")?;
        let metrics_address = self.monitoring.as_ref().map(|listener| listener.address);
        tracing::info!(
            address = %self.main.address,
            version = env!("CARGO_PKG_VERSION"),
            metrics_address = metrics_address.map(tracing::field::display),
            "listening"
        );

        let (stopping, _) = watch::channel(());
        let accept = |listener: Listener| listener.accept(&stopping, grace);
        let monitoring = OptionFuture::from(self.monitoring.map(accept));
        tokio::select! {
            _ = join(accept(self.main), monitoring) => {}
            () = stop => {}
        }
        tracing::info!(connections = stopping.receiver_count(), "draining");
        stopping.send_replace(());
        stopping.closed().await;
        tracing::info!("stopped");
        Ok(())
    }
}

#[cfg(unix)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[cfg(windows)]
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
