//! Ports on loopback, and a client for the servers behind them.

use std::fs::{self, File};
use std::ops::Range;
use std::sync::{LazyLock, Mutex, PoisonError};

use reqwest::blocking::{Client, ClientBuilder};
use rustix::process::{Resource, getrlimit, getuid, setrlimit};

use crate::{Authority, DEADLINE};

/// A port that stays ours until this process ends, so that a server can restart on it.
///
/// It lies below the range of outgoing connections, and a lock file keeps other runs off it.
pub fn free_port() -> u16 {
    static CLAIMS: LazyLock<Mutex<(Range<u16>, Vec<File>)>> = LazyLock::new(|| {
        // The claims and the tests' sockets together pass the usual soft limit of 1024 files.
        let mut limit = getrlimit(Resource::Nofile);
        limit.current = limit.maximum;
        setrlimit(Resource::Nofile, limit).expect("a soft limit can be raised");
        Mutex::new((21000..32000, Vec::new()))
    });
    let (untried, claims) = &mut *CLAIMS.lock().unwrap_or_else(PoisonError::into_inner);
    let user = getuid().as_raw();
    let folder = std::env::temp_dir().join(format!("keystone-stack-ports-{user}"));
    fs::create_dir_all(&folder).expect("the temporary folder is writable");
    for port in untried {
        let claim = File::create(folder.join(port.to_string())).expect("the lock file can be made");
        if claim.try_lock().is_ok() && can_bind(port) {
            claims.push(claim);
            return port;
        }
    }
    panic!("no port is free");
}

/// It does not listen, since another thread's child holds the socket until its program starts.
fn can_bind(port: u16) -> bool {
    let socket = tokio::net::TcpSocket::new_v4().expect("a socket can be made");
    socket.set_reuseaddr(true).and_then(|()| socket.bind(([127, 0, 0, 1], port).into())).is_ok()
}

/// A client that trusts [`Authority::shared`] and uses no proxy.
pub fn http_client() -> &'static Client {
    static CLIENT: LazyLock<Client> = LazyLock::new(|| {
        // Servers restart on the same port, which would break a pooled connection.
        http_client_builder().pool_max_idle_per_host(0).build().expect("the client can be built")
    });
    &CLIENT
}

/// The start of a client like [`http_client`], to add a certificate or an HTTP version.
pub fn http_client_builder() -> ClientBuilder {
    let ca = reqwest::Certificate::from_pem(Authority::shared().pem().as_bytes())
        .expect("the CA is PEM");
    Client::builder().no_proxy().timeout(DEADLINE).tls_certs_only([ca])
}

pub(crate) fn answers_ok(request: reqwest::blocking::RequestBuilder) -> bool {
    request.send().is_ok_and(|response| response.status().is_success())
}
