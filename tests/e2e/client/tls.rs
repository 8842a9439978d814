use std::fs;
use std::process::Command;

use keystone_shared::{Error, TlsOptions};
use keystone_stack::{Authority, DEADLINE, Keystone, Pair, Process, Scratch, free_port};
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

use super::{client_with, wait};

fn probe(url: &str, tls: TlsOptions) -> Result<(), Error> {
    wait(client_with(url, tls, DEADLINE)?.version()).map(drop)
}

fn trusting(ca_file: &str) -> TlsOptions {
    TlsOptions { ca_file: Some(ca_file.into()), ..TlsOptions::default() }
}

#[test]
fn trusts_only_the_given_ca() {
    let keystone = Keystone::shared_tls();
    let url = keystone.url();
    probe(&url, trusting(&Authority::shared().file())).unwrap();
    probe(&url, TlsOptions { insecure: true, ..TlsOptions::default() }).unwrap();
    for tls in [TlsOptions::default(), trusting(&Authority::new("another CA").file())] {
        assert!(matches!(probe(&url, tls), Err(Error::UnknownCa { .. })));
    }
    let saved_on_windows = format!("\u{FEFF}{}", Authority::shared().pem().replace('\n', "\r\n"));
    probe(&url, trusting(&Scratch::new("ca").write("ca.pem", saved_on_windows))).unwrap();
}

#[test]
fn names_a_file_that_cannot_be_used() {
    let files = Scratch::new("tls");
    let (one, other) = (Authority::shared().issue("one"), Authority::shared().issue("other"));
    let mismatched = TlsOptions {
        client_cert: Some(one.cert.clone().into()),
        client_key: Some(other.key.into()),
        ..TlsOptions::default()
    };
    for (tls, path) in [
        (trusting(&files.path("absent.pem")), "absent.pem"),
        (trusting(&files.write("empty.pem", "")), "empty.pem"),
        (mismatched, &one.cert),
    ] {
        let error = probe("https://127.0.0.1:1", tls).unwrap_err();
        assert!(matches!(&error, Error::Setup(message) if message.contains(path)), "{error}");
    }
}

/// Python's TLS before a version document, as a Keystone's web server has it.
fn server(pair: &Pair, client_ca: &str) -> (Process, String) {
    server_with(pair, client_ca, "")
}

fn server_with(pair: &Pair, client_ca: &str, ciphers: &str) -> (Process, String) {
    const SCRIPT: &str = "
import http.server, ssl, sys
_, port, cert, key, client_ca, ciphers = sys.argv
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(cert, key)
if ciphers:
    context.set_ciphers(ciphers)
    context.maximum_version = ssl.TLSVersion.TLSv1_2
if client_ca:
    context.load_verify_locations(client_ca)
    context.verify_mode = ssl.CERT_REQUIRED
server = http.server.HTTPServer(('127.0.0.1', int(port)), http.server.SimpleHTTPRequestHandler)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
";
    let (port, files) = (free_port(), Scratch::new("served"));
    files.write("v3", r#"{"version": {"id": "v3.14"}}"#);
    let arguments = ["-c", SCRIPT, &port.to_string(), &pair.cert, &pair.key, client_ca, ciphers];
    let mut process =
        Process::start(Command::new("python3").args(arguments).current_dir(files.root()));
    process.wait_until_ready(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    (process, format!("https://127.0.0.1:{port}"))
}

#[test]
fn an_alert_about_ciphers_gets_its_cause_and_a_remedy() {
    let (_server, url) =
        server_with(&Authority::shared().issue("server"), "", "ECDHE-ECDSA-AES256-SHA384");
    let error = probe(&url, trusting(&Authority::shared().file())).unwrap_err();
    assert!(error.to_string().contains("HandshakeFailure"), "{error}");
    assert!(error.remedy().unwrap().contains("AES-GCM") && !error.is_outage());
}

#[test]
fn shows_a_client_certificate_from_one_file_or_two() {
    let (ca, pair) = (Authority::shared().file(), Authority::shared().issue("client"));
    let (_server, url) = server(&Authority::shared().issue("server"), &ca);
    assert!(probe(&url, trusting(&ca)).is_err());
    let both = [&pair.key, &pair.cert].map(|path| fs::read(path).unwrap()).concat();
    let both = Scratch::new("client").write("both.pem", both);
    probe(&url, TlsOptions { client_cert: Some(both.into()), ..trusting(&ca) }).unwrap();
    probe(
        &url,
        TlsOptions {
            client_cert: Some(pair.cert.into()),
            client_key: Some(pair.key.into()),
            ..trusting(&ca)
        },
    )
    .unwrap();
}

#[test]
fn accepts_a_self_signed_server_only_if_it_is_listed_named_and_current() {
    let self_signed = |host: &str, last_year| {
        let (files, key) = (Scratch::new("self-signed"), KeyPair::generate().unwrap());
        let mut params = CertificateParams::new([host.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.not_after = date_time_ymd(last_year, 1, 1);
        Pair {
            cert: files.write("cert", params.self_signed(&key).unwrap().pem()),
            key: files.write("key", key.serialize_pem()),
        }
    };
    let good = self_signed("127.0.0.1", 2999);
    let (_server, url) = server(&good, "");
    probe(&url, trusting(&good.cert)).unwrap();
    let lookalike = self_signed("127.0.0.1", 2999);
    let error = probe(&url, trusting(&lookalike.cert)).unwrap_err();
    assert!(error.remedy().unwrap().contains("self-signed"), "{error}");

    for (pair, cause) in [
        (self_signed("other.test", 2999), "not valid for name"),
        (self_signed("127.0.0.1", 2001), "expired"),
    ] {
        let (_server, url) = server(&pair, "");
        let error = probe(&url, trusting(&pair.cert)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}
