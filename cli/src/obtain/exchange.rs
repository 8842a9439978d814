//! Makes a cluster token, for which the issuer takes a Keystone token (RFC 8693).

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chrono::TimeDelta;
use keystone_shared::cluster_token::{GRANT_TYPE, INVALID_GRANT, IssuerUrl, SUBJECT_TOKEN_TYPE};
use keystone_shared::{Endpoint, Reply};
use reqwest::{Method, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::Value;

use super::flow::{Flow, MAX_BRIEF_WAIT, Request};
use crate::cache::{Cache, ClusterTarget, Entry, Life, Metadata, Place, file_name};
use crate::error::{Error, Kind, MAX_QUOTED_CHARS, Result, TRY_LATER};
use crate::kubeconfig::Recipient;
use crate::session::Session;

const CHECK_URL: &str =
    "check issuer_url (OS_ISSUER_URL); the cloud's operators know the right one";

#[derive(Deserialize)]
struct Discovery {
    #[expect(dead_code, reason = "it tells an issuer's document from other JSON")]
    issuer: String,
    keystone_auth_urls: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Granted {
    access_token: SecretString,
    expires_in: u32,
}

/// An error of [`Kind::Refused`] says that the issuer takes the Keystone token for dead.
pub fn exchange(
    flow: &Flow,
    issuer: &IssuerUrl,
    target: &ClusterTarget,
    subject: &Entry,
    request: Request,
) -> Result<Entry> {
    let session = flow.session;
    let (keystone, asked) = (session.keystone()?, session.now());
    let transport = keystone.client.transport();
    let limit = match request.has_spare {
        true => MAX_BRIEF_WAIT,
        false => session.login.timeout,
    };
    let send = |call: RequestBuilder| {
        let reply = keystone.run_briefly(limit, issuer.as_str(), transport.send(call));
        reply.map_err(|error| {
            session.with_fitting_hint(Error::of_transport("issuer", error, CHECK_URL))
        })
    };
    let refused = |reply| refusal(session, &reply, issuer, &subject.token);

    let granted = flow.unless_down(issuer.as_str(), request, || {
        let reply = send(transport.request(Method::GET, issuer.discovery()))?;
        let discovery = serde_json::from_slice(&reply.body).ok();
        let discovery = discovery.filter(|_| reply.status.is_success());
        ensure_serves(issuer, discovery.ok_or_else(|| refused(reply))?, &session.login.endpoint)?;

        let reply = send(transport.request(Method::POST, issuer.token()).form(&[
            ("grant_type", GRANT_TYPE),
            ("subject_token_type", SUBJECT_TOKEN_TYPE),
            ("subject_token", subject.token.expose_secret()),
            ("audience", &target.audience),
        ]))?;
        let granted = serde_json::from_slice(&reply.body).ok();
        let is_as_asked =
            |it: &Granted| reply.status.is_success() && is_for(&it.access_token, &target.audience);
        granted.filter(is_as_asked).ok_or_else(|| refused(reply))
    })?;

    let expires_at = asked + TimeDelta::seconds(granted.expires_in.into());
    let metadata = Metadata {
        expires_at,
        life: Life::new(expires_at, None, asked),
        cluster: Some(target.clone()),
        ..subject.metadata.clone()
    };
    Ok(Entry { token: granted.access_token, metadata, place: Place::Nowhere })
}

/// Notes that the cluster takes cluster tokens, for good, and also where no token is cached.
pub fn note_issuer(session: &Session, cluster: &Recipient, target: &ClusterTarget) {
    let cache = Cache::switched_on(&session.flags, &session.environment);
    if let Some(file) = issuer_note(cluster)
        && cache.note::<String>(&file).as_ref() != Some(&target.issuer)
    {
        cache.set_note(&file, Some(&target.issuer));
    }
}

/// A variable that is unset, or a key that is misspelt, must not give that cluster a Keystone token.
pub fn ensure_never_had_issuer(session: &Session, cluster: &Recipient) -> Result<()> {
    let Some(file) = issuer_note(cluster)
        .filter(|_| matches!(session.login.issuer, Ok(None)) && !session.login.plain_token)
    else {
        return Ok(());
    };
    let Some(issuer) =
        Cache::switched_on(&session.flags, &session.environment).note::<String>(&file)
    else {
        return Ok(());
    };
    Err(Error::usage(format!(
        "this cluster has had tokens of the issuer {issuer}, and the settings now name no issuer"
    ))
    .with_hint(format!(
        "to send it a Keystone token, add --plain-token; else set OS_ISSUER_URL or issuer_url again, or run: {}",
        session.kubeconfig_line(&[&format!("--os-issuer-url={issuer}")])
    )))
}

fn issuer_note(cluster: &Recipient) -> Option<String> {
    Some(file_name([cluster.server.as_deref()?], "issuer"))
}

/// An issuer's URL may be left over from another cloud's openrc.
fn ensure_serves(issuer: &IssuerUrl, discovery: Discovery, ours: &Endpoint) -> Result<()> {
    let Some(urls) = discovery.keystone_auth_urls else {
        return Err(Error::failed(format!(
            "the issuer {issuer} does not say which Keystone it serves, so it gets no token"
        ))
        .with_hint("ask its operators to upgrade it"));
    };
    let theirs: Vec<Endpoint> = urls.iter().filter_map(|url| url.parse().ok()).collect();
    if theirs.contains(ours) {
        return Ok(());
    }
    let theirs = Vec::from_iter(theirs.iter().map(Endpoint::as_str)).join(", ");
    let theirs: String = theirs.chars().take(MAX_QUOTED_CHARS).collect();
    Err(Error::failed(format!(
        "the issuer {issuer} serves the Keystone {theirs}, and this login is at {ours}, so it gets no token"
    ))
    .with_hint(format!(
        "if it is another cloud's, unset OS_ISSUER_URL or correct issuer_url; if not, ask its operators to add \
         --public-keystone-url={ours}"
    )))
}

/// What a cluster token says, unverified. Null if it is no JWT.
pub fn claims_of(token: &SecretString) -> Value {
    let part = token.expose_secret().split('.').nth(1).unwrap_or_default();
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(part).unwrap_or_default()).unwrap_or_default()
}

/// A server that only echoes its request must not get the Keystone token passed on.
fn is_for(token: &SecretString, audience: &str) -> bool {
    let claims = claims_of(token);
    token.expose_secret().bytes().all(|byte| byte.is_ascii_graphic())
        && (claims["aud"] == audience || claims["aud"] == Value::from([audience]))
}

fn refusal(session: &Session, reply: &Reply, issuer: &IssuerUrl, sent: &SecretString) -> Error {
    let (status, body) =
        (reply.status, serde_json::from_slice::<Value>(&reply.body).unwrap_or_default());
    let said =
        body["error_description"].as_str().filter(|text| !text.contains(sent.expose_secret()));
    let said: String = said.unwrap_or("it gave no reason").chars().take(MAX_QUOTED_CHARS).collect();
    match body["error"].as_str() {
        _ if reply.outage().is_some() => Error::new(
            Kind::Outage,
            format!("the issuer {issuer} is failing (HTTP {status}): {said}"),
        )
        .with_hint(TRY_LATER),
        Some(INVALID_GRANT) => Error::new(
            Kind::Refused,
            format!("the issuer {issuer} does not accept the Keystone token: {said}"),
        )
        .with_hint("Keystone itself accepts it, so tell the issuer's operators"),
        Some("invalid_request" | "invalid_target") => {
            Error::new(Kind::NotAdmitted, format!("the issuer {issuer} refused: {said}"))
                .with_hint(session.doctor_hint("for the line to send to its operators"))
        }
        _ => Error::failed(format!("{issuer} does not answer like an issuer (HTTP {status})"))
            .with_hint(CHECK_URL),
    }
}
