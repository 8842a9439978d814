use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use keystone_shared::{Error, MAX_REPLY_BYTES, TlsOptions};
use keystone_stack::{Answer, Authority, Fake, Webhook, free_port, wait_until};
use serde_json::json;

use super::{client, client_with, runtime, wait};

fn validation_at(url: &str) -> Error {
    wait(client(url).validate(&"a-token".into())).expect_err("the validation fails")
}

fn validation_answered(answer: Answer) -> Error {
    validation_at(&Fake::start(move |_| answer.clone()).url())
}

#[test]
fn follows_no_redirect() {
    let elsewhere = Fake::start(|_| Answer::text(200, ""));
    let error =
        validation_answered(Answer::text(307, "").with_header("Location", &elsewhere.url()));
    assert!(error.to_string().contains(&format!("redirects to {}", elsewhere.url())), "{error}");
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn names_each_fault() {
    assert!(matches!(
        validation_at(&format!("http://127.0.0.1:{}", free_port())),
        Error::Unreachable { .. }
    ));
    assert!(matches!(validation_answered(Answer::half()), Error::Broken { .. }));
    assert!(matches!(
        validation_answered(Answer::text(503, "busy")),
        Error::Unavailable { status: 503, .. }
    ));
    assert!(matches!(validation_answered(Answer::text(200, "<html>")), Error::NotKeystone { .. }));
    assert!(matches!(validation_answered(Answer::text(404, "<html>")), Error::NotKeystone { .. }));
    let huge = Answer::text(200, vec![b' '; MAX_REPLY_BYTES + 1]);
    assert!(matches!(validation_answered(huge), Error::TooLarge { .. }));
}

#[test]
fn gives_up_on_silence() {
    let silent = Fake::start(|_| Answer::Silence);
    let client =
        client_with(&silent.url(), TlsOptions::default(), Duration::from_millis(200)).unwrap();
    assert!(matches!(wait(client.version()), Err(Error::Timeout { .. })));
}

/// A TCP load balancer before `port`. Gives its own port, and a call after which the connections
/// so far stay open and carry nothing, as when their backend has died.
fn balancer(port: u16) -> (u16, impl Fn()) {
    let listener = TcpListener::bind("127.0.0.1:0").expect("a port is free");
    let own = listener.local_addr().expect("it has an address").port();
    let deaths = Arc::new(AtomicUsize::new(0));
    let seen = Arc::clone(&deaths);
    thread::spawn(move || -> io::Result<()> {
        loop {
            let (front, back) = (listener.accept()?.0, TcpStream::connect(("127.0.0.1", port))?);
            for (mut from, mut to) in [(front.try_clone()?, back.try_clone()?), (back, front)] {
                let (deaths, at_start) = (Arc::clone(&seen), seen.load(Ordering::SeqCst));
                thread::spawn(move || -> io::Result<()> {
                    let mut bytes = [0; 4096];
                    while let count @ 1.. = from.read(&mut bytes)? {
                        if deaths.load(Ordering::SeqCst) == at_start {
                            to.write_all(&bytes[..count])?;
                        }
                    }
                    Ok(())
                });
            }
        }
    });
    (own, move || _ = deaths.fetch_add(1, Ordering::SeqCst))
}

#[test]
fn leaves_a_connection_that_has_gone_silent() {
    // The only server of the stack that offers HTTP/2, as the proxies before many Keystones do.
    let server = Webhook::start(&Fake::start(|_| Answer::Silence).url(), &["--allow-all"]);
    let (port, kill_backend) = balancer(server.port);
    let tls =
        TlsOptions { ca_file: Some(Authority::shared().file().into()), ..TlsOptions::default() };
    let url = format!("https://127.0.0.1:{port}");
    let client = client_with(&url, tls, Duration::from_secs(2)).unwrap();
    // Pooled connections live as long as their runtime.
    let runtime = runtime();
    let answers = || {
        let outcome = runtime.block_on(client.validate(&"a-token".into()));
        matches!(outcome, Err(Error::NotKeystone { .. }))
    };
    wait_until("the server answers", answers);
    kill_backend();
    wait_until("it answers on a new connection", answers);
}

#[test]
fn a_cloud_with_only_v2_does_not_answer_like_keystone() {
    let old = Fake::start(|request| match request.target.as_str() {
        "/" => Answer::json(300, &json!({ "versions": { "values": [{ "id": "v2.0" }] } })),
        _ => Answer::keystone_error(404, "The resource could not be found."),
    });
    let client = client(&format!("{}/v2.0", old.origin()));
    assert!(matches!(wait(client.login(&[], None, None)), Err(Error::NotKeystone { .. })));
}

#[test]
fn a_token_cannot_add_a_header() {
    let server = Fake::start(|_| Answer::text(200, ""));
    let error = wait(client(&server.url()).validate(&"hunter2\r\nX-Other: 1".into())).unwrap_err();
    assert!(matches!(error, Error::Setup(_)) && !error.to_string().contains("hunter2"));
    assert_eq!(server.connections(), 0);
}
