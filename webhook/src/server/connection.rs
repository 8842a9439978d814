//! One connection's life: handshake, requests over HTTP/1.1 or HTTP/2, and its end.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use futures_util::FutureExt;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto::Builder;
use hyper_util::service::TowerToHyperService;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::time::{Instant, sleep, timeout};

use super::limits;
use super::routes::Anonymous;
use super::slots::Slots;
use super::tls::Tls;
use crate::metrics::metrics;

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What all connections of one listener share.
pub struct Connections {
    tls: Option<Tls>,
    routes: TowerToHyperService<Router>,
    http: Builder<TokioExecutor>,
    pub slots: Slots,
}

impl Connections {
    /// With no `tls` they speak plain HTTP.
    pub fn new(tls: Option<Tls>, router: Router, slots: Slots) -> Self {
        let mut http = Builder::new(TokioExecutor::new());
        http.http1().max_buf_size(limits::MAX_HEADER_BYTES);
        http.http2()
            .max_concurrent_streams(limits::MAX_STREAMS)
            .max_header_list_size(limits::MAX_HEADER_BYTES as u32);
        Self { tls, routes: TowerToHyperService::new(router), http, slots }
    }

    /// Serves `stream` to its end. The server waits until `stopping` has no receiver left.
    pub async fn serve(
        self: Arc<Self>,
        stream: TcpStream,
        _slot: OwnedSemaphorePermit,
        mut stopping: watch::Receiver<()>,
        grace: Duration,
    ) {
        let peer = stream.peer_addr().ok().map(tracing::field::display);
        metrics().connections.inc();
        if let Err(error) = self.serve_socket(stream, &mut stopping, grace).await {
            tracing::debug!(peer, error = error.to_string(), "connection failed");
        }
        metrics().connections.dec();
    }

    async fn serve_socket(
        &self,
        stream: TcpStream,
        stopping: &mut watch::Receiver<()>,
        grace: Duration,
    ) -> Result<(), BoxError> {
        stream.set_nodelay(true)?;
        let peer = stream.peer_addr()?.ip();
        let Some(tls) = &self.tls else {
            return self.serve_requests(stream, peer, true, stopping, grace).await;
        };
        let handshake = tls.accept(stream);
        let stream = tokio::select! {
            accepted = self.slots.wait_for(limits::MAX_HANDSHAKE_TIME, handshake) => accepted??,
            _ = stopping.changed() => return Ok(()),
        };
        let anonymous = tls.lacks_required_certificate(&stream);
        self.serve_requests(stream, peer, anonymous, stopping, grace).await
    }

    async fn serve_requests(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
        peer: IpAddr,
        anonymous: bool,
        stopping: &mut watch::Receiver<()>,
        grace: Duration,
    ) -> Result<(), BoxError> {
        // Each request in progress holds a clone.
        let requests = Arc::new(AtomicU64::new(0));
        let service = service_fn(|mut request| {
            requests.fetch_add(1, Ordering::Relaxed);
            request.extensions_mut().insert(peer);
            if anonymous {
                request.extensions_mut().insert(Anonymous);
            }
            let in_progress = Arc::clone(&requests);
            let response = self.routes.call(request);
            response.inspect(|_| drop(in_progress))
        });
        let mut connection = pin!(self.http.serve_connection(TokioIo::new(stream), service));
        tokio::select! {
            biased;
            ended = connection.as_mut() => return ended,
            () = self.idle(&requests) => {}
            _ = stopping.changed() => {}
        }
        if requests.load(Ordering::Relaxed) == 0 {
            return Ok(());
        }
        connection.as_mut().graceful_shutdown();
        if Arc::strong_count(&requests) > 1 {
            return timeout(grace, connection).await?;
        }
        // Only the client's goodbye is missing.
        self.slots.wait_for(grace, connection).await?
    }

    /// Returns once `requests` has stood still for too long. Bytes do not count, or a client
    /// could hold its connection by trickling headers or pings.
    async fn idle(&self, requests: &AtomicU64) {
        let (mut seen, mut since) = (0, Instant::now());
        loop {
            sleep(limits::MAX_CROWDED_WAIT).await;
            let count = requests.load(Ordering::Relaxed);
            if count != seen {
                (seen, since) = (count, Instant::now());
                continue;
            }
            let limit = match count {
                0 => limits::MAX_FIRST_HEADERS_TIME,
                _ => limits::MAX_IDLE_TIME,
            };
            if since.elapsed() >= limit || self.slots.should_evict() {
                return;
            }
        }
    }
}
