//! A listening socket, and the loop that hands each of its connections to a task.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio::net::TcpListener;
use tokio::sync::watch;

use super::connection::Connections;

/// The pause after a failed accept, which mostly means that descriptors have run out.
const ACCEPT_PAUSE: Duration = Duration::from_millis(250);

/// It stops listening when it is dropped.
pub struct Listener {
    socket: TcpListener,
    pub address: SocketAddr,
    connections: Arc<Connections>,
}

impl Listener {
    /// Binds `address`, which `flag` gave. No host, as in `:8443`, means every interface.
    pub async fn bind(address: &str, flag: &str, connections: Connections) -> anyhow::Result<Self> {
        let socket = match address.strip_prefix(':') {
            None => TcpListener::bind(address).await,
            Some(port) => match TcpListener::bind(format!("[::]:{port}")).await {
                Ok(socket) => Ok(socket),
                Err(_) => TcpListener::bind(format!("0.0.0.0:{port}")).await,
            },
        };
        let socket =
            socket.with_context(|| format!("cannot listen on {address} ({flag} HOST:PORT)"))?;
        Ok(Self { address: socket.local_addr()?, socket, connections: Arc::new(connections) })
    }

    /// Accepts connections for as long as it is polled.
    pub async fn accept(self, stopping: &watch::Sender<()>, grace: Duration) {
        while let Some(slot) = self.connections.slots.take().await {
            match self.socket.accept().await {
                Ok((stream, _)) => {
                    let connections = Arc::clone(&self.connections);
                    tokio::spawn(connections.serve(stream, slot, stopping.subscribe(), grace));
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }
}
