use proptest::prelude::*;
use secrecy::ExposeSecret;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::*;

const GOOD: &str = "POST /auth/websso/ HTTP/1.1\r\nHost: localhost:9990\r\n\
    Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 11\r\n\
    Sec-Fetch-Mode: navigate\r\nSec-Fetch-Dest: document\r\nSec-Fetch-Site: cross-site\r\n\
    Origin: null\r\n\r\ntoken=a%3Db";

/// The answer that these bytes give, else the status of the reply, else `incomplete`.
fn judged(request: &[u8], url: &str, expected: Expected) -> String {
    let url = url.parse().unwrap();
    let route = Route { url, expected };
    let (mut browser, server) = tokio::io::duplex(4096);
    let mut reply = String::new();
    let exchange = async {
        browser.write_all(request).await.unwrap();
        browser.shutdown().await.unwrap();
        let (sender, mut arrivals) = tokio::sync::mpsc::channel(1);
        let served = async move { serve(server, &route, &sender).await };
        let arrival = async { arrivals.recv().await.map(|(answer, _tab)| answer) };
        let ((), answer) = tokio::join!(served, arrival);
        browser.read_to_string(&mut reply).await.unwrap();
        answer
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
    match runtime.unwrap().block_on(exchange) {
        Some(Ok(secret)) => secret.expose_secret().to_owned(),
        Some(Err(error)) => error.to_string(),
        None => reply.split(' ').nth(1).unwrap_or("incomplete").to_owned(),
    }
}

fn outcome(request: &[u8]) -> String {
    let keystone = Url::parse("https://keystone.test/v3").unwrap().origin();
    judged(request, "http://localhost:9990/auth/websso/", Expected::Token { keystone })
}

#[test]
fn accepts_a_code_or_an_error_only_with_our_state() {
    for (query, expected) in [
        ("code=c%2B&state=ours", "c+"),
        ("code=c&state=other", "400"),
        ("code=c", "400"),
        ("state=ours", "400"),
        ("error=access_denied&state=other", "400"),
        (
            "error=access_denied&state=ours",
            "the identity provider refused the login: access_denied",
        ),
    ] {
        let request = format!("GET /back?{query} HTTP/1.1\r\nHost: localhost:8000\r\n\r\n");
        let code = Expected::Code { state: "ours".to_owned() };
        assert_eq!(judged(request.as_bytes(), "http://localhost:8000/back", code), expected);
    }
}

#[test]
fn accepts_only_what_a_browser_sends_for_keystones_form() {
    for (from, to, expected) in [
        ("", "", "a=b"),
        ("Origin: null", "Origin: https://KEYSTONE.test:443", "a=b"),
        ("Origin: null", "Referer: https://keystone.test/v3/auth", "a=b"),
        ("Origin: null", "Origin: https://keystone.test.other.test", "400"),
        ("Origin: null", "Origin: http://keystone.test", "400"),
        ("Origin: null", "Referer: https://other.test/", "400"),
        ("navigate", "no-cors", "400"),
        ("document", "iframe", "400"),
        ("cross-site", "none", "400"),
        ("localhost", "other.test", "400"),
        ("token=", "other=", "400"),
        ("/auth/websso/", "/favicon.ico", "404"),
        ("POST", "GET", "405"),
        ("Length: 11", "Length: -1", "400"),
        ("Content-Length: 11\r\n", "", "411"),
        ("Length: 11", "Length: 11\r\nTransfer-Encoding: chunked", "411"),
        ("Length: 11", "Length: 262145", "413"),
        ("x-www-form-urlencoded", "json", "415"),
    ] {
        assert_eq!(outcome(GOOD.replacen(from, to, 1).as_bytes()), expected, "{to}");
    }
}

#[test]
fn a_request_that_ends_early_yields_no_token() {
    for end in 0..GOOD.len() {
        let outcome = outcome(&GOOD.as_bytes()[..end]);
        assert!(["incomplete", "400"].contains(&&*outcome), "{end}: {outcome}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_damaged_request_line_yields_no_token(at in 0..18usize, byte: u8) {
        let mut request = GOOD.as_bytes().to_vec();
        prop_assume!(request[at] != byte);
        request[at] = byte;
        prop_assert_ne!(outcome(&request), "a=b");
    }
}
