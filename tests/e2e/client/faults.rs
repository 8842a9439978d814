use std::time::Duration;

use keystone_api::{Error, MAX_REPLY_BYTES, TlsOptions};
use keystone_stack::{Answer, Fake, free_port};
use serde_json::json;

use crate::{client, client_with, wait};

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
    assert!(
        error
            .to_string()
            .contains(&format!("redirects to {}", elsewhere.url())),
        "{error}"
    );
    assert_eq!(elsewhere.connections(), 0);
}

#[test]
fn names_each_fault() {
    assert!(matches!(
        validation_at(&format!("http://127.0.0.1:{}", free_port())),
        Error::Unreachable { .. }
    ));
    assert!(matches!(
        validation_answered(Answer::half()),
        Error::Broken { .. }
    ));
    assert!(matches!(
        validation_answered(Answer::text(503, "busy")),
        Error::Unavailable { status: 503, .. }
    ));
    assert!(matches!(
        validation_answered(Answer::text(200, "<html>")),
        Error::NotKeystone { .. }
    ));
    assert!(matches!(
        validation_answered(Answer::text(404, "<html>")),
        Error::NotKeystone { .. }
    ));
    let huge = Answer::text(200, vec![b' '; MAX_REPLY_BYTES + 1]);
    assert!(matches!(validation_answered(huge), Error::TooLarge { .. }));
}

#[test]
fn gives_up_on_silence() {
    let silent = Fake::start(|_| Answer::Silence);
    let client = client_with(
        &silent.url(),
        TlsOptions::default(),
        Duration::from_millis(200),
    )
    .unwrap();
    assert!(matches!(wait(client.version()), Err(Error::Timeout { .. })));
}

#[test]
fn says_when_a_cloud_has_only_v2() {
    let old = Fake::start(|request| match request.target.as_str() {
        "/" => Answer::json(
            300,
            &json!({ "versions": { "values": [{ "id": "v2.0" }] } }),
        ),
        _ => Answer::keystone_error(404, "The resource could not be found."),
    });
    let client = client(&format!("{}/v2.0", old.origin()));
    assert!(matches!(
        wait(client.login(&[], None, None)),
        Err(Error::OnlyV2 { .. })
    ));
}

#[test]
fn a_token_cannot_add_a_header() {
    let server = Fake::start(|_| Answer::text(200, ""));
    let error = wait(client(&server.url()).validate(&"hunter2\r\nX-Other: 1".into())).unwrap_err();
    assert!(matches!(error, Error::Setup(_)) && !error.to_string().contains("hunter2"));
    assert_eq!(server.connections(), 0);
}
