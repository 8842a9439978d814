//! Reads a reply that is not the wanted one: Keystone's own refusal, an outage, or a stranger.

use std::sync::Arc;

use reqwest::StatusCode;
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::{Position, Url};

use crate::connection::Reply;
use crate::endpoint::host_and_port;
use crate::error::{Error, Receipt};

pub(crate) const RECEIPT_HEADER: &str = "openstack-auth-receipt";
/// With its header's name, this is what fits Apache's and nginx's default limit for one header.
pub const MAX_USUAL_TOKEN_BYTES: usize = 8000;
const MAX_MESSAGE_CHARS: usize = 300;
const EXPIRED_PASSWORD: &str = "The password is expired and needs to be changed for user: ";
/// Older Keystones say this, in JSON, of a path that they do not serve.
const UNKNOWN_PATH: &str = "The resource could not be found";

#[derive(Deserialize)]
struct ErrorBody {
    error: KeystoneError,
}

#[derive(Deserialize)]
struct KeystoneError {
    code: u16,
    message: String,
}

#[derive(Deserialize)]
struct ReceiptBody {
    receipt: ReceiptMethods,
    required_auth_methods: Vec<Vec<String>>,
}

#[derive(Deserialize)]
struct ReceiptMethods {
    methods: Vec<String>,
}

/// `sent` are the request's secrets, which Keystone's message may repeat.
pub(crate) fn explain(reply: &Reply, sent: &[&SecretString]) -> Error {
    let status = reply.status;
    if let Some(outage) = reply.outage() {
        return outage;
    }
    if status.is_redirection()
        && let Some(target) = reply.header("location").and_then(|to| reply.url.join(to).ok())
    {
        return redirected(&reply.url, &target, sent);
    }
    if let Some(receipt) = receipt(reply) {
        return Error::MoreFactors(Arc::new(receipt));
    }
    let message = match serde_json::from_slice(&reply.body) {
        Ok(ErrorBody { error })
            if status.is_client_error()
                && status == error.code
                && !error.message.starts_with(UNKNOWN_PATH) =>
        {
            error.message
        }
        _ => return of_web_server(reply, sent),
    };
    if message.starts_with(EXPIRED_PASSWORD) {
        return Error::PasswordExpired;
    }
    let message = printable(&message, sent)
        .unwrap_or_else(|| status.canonical_reason().unwrap_or_default().to_owned());
    Error::Refused { status: status.as_u16(), message }
}

fn redirected(from: &Url, to: &Url, sent: &[&SecretString]) -> Error {
    let target = printable(&public_part(to), sent);
    let is_no_less_secure = to.scheme() == "https" || to.scheme() == from.scheme();
    let root = target.as_ref().and_then(|target| Some(target.rsplit_once("/v3")?.0));
    Error::Redirected {
        url: public_part(from),
        auth_url: root.filter(|_| is_no_less_secure).map(|root| format!("{root}/v3")),
        target: target.unwrap_or_else(|| "another URL".to_owned()),
    }
}

fn of_web_server(reply: &Reply, sent: &[&SecretString]) -> Error {
    let bytes = sent.iter().map(|secret| secret.expose_secret().len()).max();
    match (reply.status.as_u16(), bytes) {
        (status @ (400 | 413 | 414 | 431 | 494), Some(bytes)) if bytes > MAX_USUAL_TOKEN_BYTES => {
            Error::TokenTooLong { host: reply.peer.clone(), bytes, status }
        }
        _ => not_keystone(reply, format!("HTTP {} without Keystone's JSON", reply.status)),
    }
}

pub(crate) fn not_keystone(reply: &Reply, what: impl Into<String>) -> Error {
    let mut what = what.into();
    if reply.peer != host_and_port(&reply.url) {
        what = format!("{what}, from {}", reply.peer);
    }
    Error::NotKeystone { url: public_part(&reply.url), what }
}

fn receipt(reply: &Reply) -> Option<Receipt> {
    let id = reply.header(RECEIPT_HEADER).filter(|_| reply.status == StatusCode::UNAUTHORIZED)?;
    let body: ReceiptBody = serde_json::from_slice(&reply.body).ok()?;
    Some(Receipt { id: id.into(), passed: body.receipt.methods, rules: body.required_auth_methods })
}

fn public_part(url: &Url) -> String {
    format!("{}://{}", url.scheme(), &url[Position::BeforeHost..Position::AfterPath])
}

/// A server's text as one short line, or nothing if it repeats a secret. Masking only the
/// secret would let the words around it give it away.
fn printable(text: &str, sent: &[&SecretString]) -> Option<String> {
    if sent.iter().any(|secret| text.contains(secret.expose_secret())) {
        return None;
    }
    let visible = |character: char| {
        if character.is_control() { ' ' } else { character }
    };
    Some(text.chars().take(MAX_MESSAGE_CHARS).map(visible).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn explained(status: u16, body: &str) -> Error {
        let reply = Reply {
            url: "https://host/v3/auth/tokens?nocatalog".parse().unwrap(),
            peer: "host".to_owned(),
            status: status.try_into().unwrap(),
            headers: Default::default(),
            body: body.into(),
        };
        explain(&reply, &[&"hunter2".into()])
    }

    fn keystone(code: u16, message: &str) -> String {
        json!({ "error": { "code": code, "title": "Title", "message": message } }).to_string()
    }

    #[test]
    fn only_keystones_own_401_or_404_is_a_rejection() {
        assert!(explained(401, &keystone(401, "No.")).is_rejection());
        assert!(explained(404, &keystone(404, "No.")).is_rejection());
        for (status, body) in [
            (404, "<html>Not Found</html>".to_owned()),
            (401, r#"{"error": "unauthorized"}"#.to_owned()),
            (404, keystone(404, "The resource could not be found.")),
            (404, keystone(500, "No.")),
            (403, keystone(403, "No.")),
            (429, keystone(429, "No.")),
            (503, keystone(503, "No.")),
            (200, keystone(200, "No.")),
        ] {
            assert!(!explained(status, &body).is_rejection(), "{status} {body}");
        }
    }

    #[test]
    fn a_message_is_one_line_without_the_secret() {
        let message = |text| explained(404, &keystone(404, text)).to_string();
        assert_eq!(
            message("Could not find token: hunter2."),
            "Keystone refused the request (HTTP 404): Not Found"
        );
        assert!(message("a\nb\u{1b}[2J").ends_with(": a b [2J"));
    }
}
