//! Takes the loopback port to which the browser returns. Logins to several clouds may share one.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, sleep, timeout};
use url::{Host, Url};

use crate::error::{Error, Kind, Result};
use crate::terminal::output::note;

/// In the `Server` header, by which one login knows another from a stranger.
pub const SERVER_NAME: &str = "kubectl-keystone";
const POLL: Duration = Duration::from_millis(200);
const MAX_PROBE_WAIT: Duration = Duration::from_millis(500);
const MAX_PROBE_BYTES: u64 = 16 << 10;
/// A login that is just starting or ending holds the port, and does not answer.
const MAX_SILENT_PROBES: u32 = 3;

/// A socket for each address of the URL's host. Port 0 stands for any that is free.
pub async fn take(url: &Url, patience: Duration) -> Result<Vec<TcpListener>> {
    let addresses = match url.host_str().filter(|_| url.scheme() == "http") {
        Some(host) => loopback_addresses(host).await,
        None => None,
    };
    let addresses = addresses.ok_or_else(|| {
        Error::usage(format!("the login cannot return to {url}, which is not http on loopback"))
            .with_hint("the token must not leave this machine: use localhost")
    })?;

    let (start, mut is_announced, mut silent_probes) = (Instant::now(), false, 0);
    loop {
        let (address, cause) = match bind(&addresses, url.port().unwrap_or(80)).await {
            Ok(sockets) => return Ok(sockets),
            Err(failure) => failure,
        };
        let error = Error::failed(format!("cannot listen at {address}: {cause}"));
        if cause.kind() != ErrorKind::AddrInUse {
            return Err(error);
        }
        let is_login = matches!(timeout(MAX_PROBE_WAIT, is_login(address)).await, Ok(Ok(true)));
        silent_probes = if is_login { 0 } else { silent_probes + 1 };
        if silent_probes >= MAX_SILENT_PROBES {
            return Err(error.with_hint("another program has that port: end it, or choose another"));
        }
        if is_login && start.elapsed() >= patience {
            return Err(Error { kind: Kind::Unanswered, ..error }
                .with_hint("another login is waiting for its browser: finish or end it"));
        }
        if is_login && !std::mem::replace(&mut is_announced, true) {
            note(format_args!("waiting for another browser login, which has {address}"));
        }
        sleep(POLL).await;
    }
}

async fn bind(
    addresses: &[IpAddr],
    mut port: u16,
) -> Result<Vec<TcpListener>, (SocketAddr, io::Error)> {
    let mut sockets = Vec::new();
    for &address in addresses {
        match TcpListener::bind((address, port)).await {
            Ok(socket) => {
                port = socket.local_addr().map_or(port, |bound| bound.port());
                sockets.push(socket);
            }
            // IPv6 may be off. But where another program listens, it could get the token.
            Err(cause) if !sockets.is_empty() && cause.kind() != ErrorKind::AddrInUse => {}
            Err(cause) => return Err((SocketAddr::new(address, port), cause)),
        }
    }
    Ok(sockets)
}

async fn is_login(address: SocketAddr) -> io::Result<bool> {
    let (mut stream, mut reply) = (TcpStream::connect(address).await?, String::new());
    stream.write_all(b"HEAD / HTTP/1.0\r\n\r\n").await?;
    stream.take(MAX_PROBE_BYTES).read_to_string(&mut reply).await?;
    Ok(reply.lines().any(|line| line.strip_prefix("server: ") == Some(SERVER_NAME)))
}

/// Every address at which a browser may look for `host`, IPv4 first, if all are loopback.
async fn loopback_addresses(host: &str) -> Option<Vec<IpAddr>> {
    let mut addresses: Vec<IpAddr> = match Host::parse(host).ok()? {
        Host::Ipv4(address) => vec![address.into()],
        Host::Ipv6(address) => vec![address.into()],
        // Browsers do not ask the resolver for this name.
        Host::Domain(name) if name == "localhost" => {
            vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]
        }
        Host::Domain(name) => {
            tokio::net::lookup_host((name, 0)).await.ok()?.map(|found| found.ip()).collect()
        }
    };
    addresses.sort();
    addresses.dedup();
    (!addresses.is_empty() && addresses.iter().all(IpAddr::is_loopback)).then_some(addresses)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_loopback_hosts_have_addresses() {
        for host in ["localhost", "LOCALHOST", "127.0.0.1", "127.8.9.1", "[::1]"] {
            assert!(loopback_addresses(host).await.is_some(), "{host}");
        }
        for host in ["0.0.0.0", "[::]", "192.0.2.1", "", "localhost/x", "a@localhost"] {
            assert_eq!(loopback_addresses(host).await, None, "{host}");
        }
    }
}
