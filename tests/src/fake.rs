//! A scripted HTTP server, for the faults that a real Keystone cannot be made to show.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use serde_json::{Value, json};

use crate::Pair;

#[derive(Debug, Clone)]
pub struct Request {
    pub method: String,
    /// With the query.
    pub target: String,
    /// By lower-case name.
    pub headers: HashMap<String, String>,
    pub body: Vec<u8>,
}

#[derive(Debug, Clone)]
pub enum Answer {
    Reply {
        status: u16,
        headers: Vec<(String, String)>,
        body: Vec<u8>,
    },
    /// These bytes, and then the connection closes.
    Raw(Vec<u8>),
    /// Nothing, until the client gives up.
    Silence,
}

impl Answer {
    /// Sets a field of the token in Keystone's reply, if it has one.
    pub fn with_token_field(mut self, name: &str, value: Value) -> Self {
        if let Self::Reply { headers, body, .. } = &mut self
            && let Ok(mut reply) = serde_json::from_slice::<Value>(body)
            && let Some(token) = reply.get_mut("token")
        {
            token[name] = value;
            *body = reply.to_string().into();
            headers.retain(|(name, _)| name != "content-length");
        }
        self
    }

    pub fn text(status: u16, body: impl Into<Vec<u8>>) -> Self {
        Self::Reply { status, headers: Vec::new(), body: body.into() }
    }

    pub fn json(status: u16, body: &Value) -> Self {
        Self::text(status, body.to_string()).with_header("Content-Type", "application/json")
    }

    /// An error in Keystone's own format.
    pub fn keystone_error(status: u16, message: &str) -> Self {
        Self::json(
            status,
            &json!({ "error": { "code": status, "title": "Error", "message": message } }),
        )
    }

    /// A reply that breaks off in its body.
    pub fn half() -> Self {
        Self::Raw(b"HTTP/1.1 200 OK\r\nContent-Length: 500\r\n\r\n{\"token\": {".to_vec())
    }

    pub fn with_header(mut self, name: &str, value: &str) -> Self {
        if let Self::Reply { headers, .. } = &mut self {
            headers.push((name.to_owned(), value.to_owned()));
        }
        self
    }
}

impl Request {
    /// Whether it asks for Keystone's version, as the webhook does at its start.
    pub fn is_for_version(&self) -> bool {
        self.method == "GET" && self.target.ends_with("/v3")
    }

    /// What the server at `origin` answers to it.
    pub fn relay(&self, origin: &str) -> Answer {
        let method = self.method.parse().expect("the method is one");
        let mut request = crate::http_client().request(method, format!("{origin}{}", self.target));
        for (name, value) in &self.headers {
            request = request.header(name, value);
        }
        let reply = request.body(self.body.clone()).send().expect("the server answers");
        let headers = ["content-type", "date", "x-subject-token"].into_iter().filter_map(|name| {
            Some((name.to_owned(), reply.headers().get(name)?.to_str().ok()?.to_owned()))
        });
        Answer::Reply {
            status: reply.status().as_u16(),
            headers: headers.collect(),
            body: reply.bytes().expect("the reply is whole").to_vec(),
        }
    }
}

/// It listens until this process ends.
pub struct Fake {
    origin: String,
    requests: Arc<AtomicUsize>,
    connections: Arc<AtomicUsize>,
}

impl Fake {
    /// `script` runs on a thread per connection, so it may block.
    pub fn start(script: impl Fn(&Request) -> Answer + Send + Sync + 'static) -> Self {
        Self::listen("127.0.0.1:0", None, script)
    }

    /// The same over TLS, on an address of loopback.
    pub fn start_tls(
        address: &str,
        pair: &Pair,
        script: impl Fn(&Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let certificate =
            CertificateDer::from_pem_file(&pair.cert).expect("the certificate is PEM");
        let key = PrivateKeyDer::from_pem_file(&pair.key).expect("the key is PEM");
        let config = ServerConfig::builder_with_provider(
            rustls::crypto::aws_lc_rs::default_provider().into(),
        )
        .with_safe_default_protocol_versions()
        .expect("the provider has the default versions")
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key);
        Self::listen(address, Some(config.expect("the key fits").into()), script)
    }

    fn listen(
        address: &str,
        tls: Option<Arc<ServerConfig>>,
        script: impl Fn(&Request) -> Answer + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind(address).expect("the port is free");
        let address = listener.local_addr().expect("the listener has an address");
        let fake = Self {
            origin: format!("{}://{address}", if tls.is_some() { "https" } else { "http" }),
            requests: Arc::default(),
            connections: Arc::default(),
        };
        let (requests, connections) = (fake.requests.clone(), fake.connections.clone());
        let counted = Arc::new(move |request: &Request| {
            requests.fetch_add(usize::from(!request.is_for_version()), Ordering::SeqCst);
            script(request)
        });
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                connections.fetch_add(1, Ordering::SeqCst);
                let (script, tls) = (counted.clone(), tls.clone());
                thread::spawn(move || {
                    stream.set_nodelay(true)?;
                    match tls.map(ServerConnection::new).transpose().map_err(io::Error::other)? {
                        Some(tls) => serve(StreamOwned::new(tls, stream), &*script),
                        None => serve(stream, &*script),
                    }
                });
            }
        });
        fake
    }

    pub fn origin(&self) -> String {
        self.origin.clone()
    }

    /// As an auth URL.
    pub fn url(&self) -> String {
        format!("{}/v3", self.origin())
    }

    /// Not counting those for the version.
    pub fn requests(&self) -> usize {
        self.requests.load(Ordering::SeqCst)
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }
}

fn serve(stream: impl Read + Write, script: &impl Fn(&Request) -> Answer) -> io::Result<()> {
    let mut reader = BufReader::new(stream);
    while let Some(request) = read_request(&mut reader)? {
        match script(&request) {
            Answer::Reply { status, headers, body } => {
                let headers: String =
                    headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
                let head = format!(
                    "HTTP/1.1 {status} Scripted\r\n{headers}Content-Length: {}\r\n\r\n",
                    body.len()
                );
                reader.get_mut().write_all(&[head.as_bytes(), &body].concat())?;
            }
            Answer::Raw(bytes) => return reader.get_mut().write_all(&bytes),
            Answer::Silence => return io::copy(&mut reader, &mut io::sink()).map(drop),
        }
    }
    Ok(())
}

fn read_request(reader: &mut impl BufRead) -> io::Result<Option<Request>> {
    let head: Vec<_> =
        reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let mut first_line =
        head.first().into_iter().flat_map(|line| line.split(' ')).map(str::to_owned);
    let (Some(method), Some(target)) = (first_line.next(), first_line.next()) else {
        return Ok(None);
    };
    let fields = head[1..].iter().filter_map(|line| line.split_once(':'));
    let headers: HashMap<_, _> =
        fields.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned())).collect();
    let mut body =
        vec![0; headers.get("content-length").and_then(|length| length.parse().ok()).unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok(Some(Request { method, target, headers, body }))
}
