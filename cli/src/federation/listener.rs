//! The listener on loopback to which a browser brings the result of a login.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio::time::timeout;
use url::{Host, Url};

use super::callback::{self, Answer, Expected, Route, Verdict};
use super::{browser, errors};
use crate::error::{Error, Result};
use crate::output;

/// Browsers open spare connections and leave them silent, so several are served at once.
const MAX_CONNECTIONS: usize = 16;
const CONNECTION_LIFE: Duration = Duration::from_secs(10);

/// Listens for as long as it lives.
pub struct Listener {
    answers: mpsc::Receiver<Answer>,
    _tasks: JoinSet<()>,
}

impl Listener {
    /// Listens at the host and port of `url`, for what `expected` describes.
    pub async fn bind(url: &Url, expected: Expected) -> Result<Self> {
        let addresses = match url.host_str().filter(|_| url.scheme() == "http") {
            Some(host) => loopback_addresses(host).await,
            None => None,
        };
        let addresses = addresses.ok_or_else(|| {
            Error::usage(format!(
                "the login cannot return to {url}, which is not http on loopback"
            ))
            .with_hint("the token must not leave this machine: use localhost")
        })?;
        let port = url.port().unwrap_or(80);
        let route = Arc::new(Route {
            url: url.clone(),
            expected,
        });

        let (sender, answers) = mpsc::channel(1);
        let mut tasks = JoinSet::new();
        for (index, &address) in addresses.iter().enumerate() {
            match TcpListener::bind((address, port)).await {
                Ok(socket) => drop(tasks.spawn(accept(socket, route.clone(), sender.clone()))),
                // IPv6 may be off. But where another program listens, it could get the token.
                Err(cause) if index > 0 && cause.kind() != ErrorKind::AddrInUse => {}
                Err(cause) => {
                    let address = SocketAddr::new(address, port);
                    return Err(
                        Error::failed(format!("cannot listen at {address}: {cause}")).with_hint(
                            "another login may be waiting for its browser: finish or end it",
                        ),
                    );
                }
            }
        }
        Ok(Self {
            answers,
            _tasks: tasks,
        })
    }

    /// Sends the user to `page`, and waits for the browser to come back.
    pub async fn visit(mut self, page: &Url, limit: Duration) -> Answer {
        output::note(format_args!("Log in with your browser at {page}"));
        browser::open(page);
        let answer = timeout(limit, self.answers.recv()).await.ok().flatten();
        answer.unwrap_or_else(|| Err(errors::abandoned(limit)))
    }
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
        Host::Domain(name) => tokio::net::lookup_host((name, 0))
            .await
            .ok()?
            .map(|found| found.ip())
            .collect(),
    };
    addresses.sort();
    addresses.dedup();
    (!addresses.is_empty() && addresses.iter().all(IpAddr::is_loopback)).then_some(addresses)
}

async fn accept(socket: TcpListener, route: Arc<Route>, answers: mpsc::Sender<Answer>) {
    let slots = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    while let Ok(slot) = slots.clone().acquire_owned().await {
        let Ok((stream, _)) = socket.accept().await else {
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        let (route, answers) = (route.clone(), answers.clone());
        tokio::spawn(async move {
            if let Ok(Some(answer)) = timeout(CONNECTION_LIFE, serve(stream, &route)).await {
                let _ = answers.try_send(answer);
            }
            drop(slot);
        });
    }
}

async fn serve(mut stream: TcpStream, route: &Route) -> Option<Answer> {
    let mut request = Vec::with_capacity(4096);
    let (status, answer) = loop {
        stream
            .read_buf(&mut request)
            .await
            .ok()
            .filter(|&count| count > 0)?;
        match route.judge(&request) {
            Verdict::Final(answer) => break ("200 OK", Some(answer)),
            Verdict::Refused(status) => break (status, None),
            Verdict::Incomplete if request.len() > callback::MAX_REQUEST_BYTES => return None,
            Verdict::Incomplete => {}
        }
    };
    let page = match answer {
        Some(Err(_)) => "The login failed. Your terminal says why.\n",
        Some(Ok(_)) => "kubectl-keystone has received your login. You can close this tab.\n",
        None => "kubectl-keystone refused this request: it is not the end of its login.\n",
    };
    let reply = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: {}\r\n\
         Cache-Control: no-store\r\nConnection: close\r\n\r\n{page}",
        page.len()
    );
    // A tab that was closed meanwhile has still logged in.
    let _ = stream.write_all(reply.as_bytes()).await;
    answer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_loopback_hosts_have_addresses() {
        for host in ["localhost", "LOCALHOST", "127.0.0.1", "127.8.9.1", "[::1]"] {
            assert!(loopback_addresses(host).await.is_some(), "{host}");
        }
        for host in [
            "0.0.0.0",
            "[::]",
            "192.0.2.1",
            "",
            "localhost/x",
            "a@localhost",
        ] {
            assert_eq!(loopback_addresses(host).await, None, "{host}");
        }
    }
}
