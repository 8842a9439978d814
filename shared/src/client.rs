//! Keystone's calls, one method each.

use std::collections::BTreeSet;

use chrono::{DateTime, SecondsFormat, Utc};
use reqwest::header::{ACCEPT, HeaderValue};
use reqwest::{Method, RequestBuilder, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use url::Url;

use crate::connection::{Reply, Transport};
use crate::endpoint::Endpoint;
use crate::error::{Error, Receipt};
use crate::login::{self, Credential, Scope};
use crate::refusal::{self, RECEIPT_HEADER, not_keystone};
use crate::token::{Groups, ListedProject, Service, StoredTrust, Token, TokenInfo};

const CALLER_HEADER: &str = "x-auth-token";
const SUBJECT_HEADER: &str = "x-subject-token";
const TRUSTS: &[&str] = &["OS-TRUST", "trusts"];
const FRONT_REFUSED: &str = "the web server in front of it refused the login";

#[derive(Clone)]
pub struct Client {
    endpoint: Endpoint,
    transport: Transport,
}

#[derive(Debug, Clone)]
pub struct Version {
    /// Such as `v3.14`.
    pub id: String,
    pub server_time: Option<DateTime<Utc>>,
}

#[derive(Deserialize)]
struct Projects {
    projects: Vec<ListedProject>,
}

impl Client {
    pub fn new(endpoint: Endpoint, transport: Transport) -> Self {
        Self { endpoint, transport }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn transport(&self) -> &Transport {
        &self.transport
    }

    /// Logs in with one request. With no scope, Keystone picks the user's default project.
    /// `receipt` continues a login that ended in [`Error::MoreFactors`].
    pub async fn login(
        &self,
        credentials: &[Credential],
        scope: Option<&Scope>,
        receipt: Option<&Receipt>,
    ) -> Result<Token, Error> {
        let mut request = self
            .request(Method::POST, self.tokens_url())
            .json(&login::request_body(credentials, scope));
        let mut sent: Vec<_> = credentials.iter().map(Credential::secret).collect();
        if let Some(receipt) = receipt {
            request = request.header(RECEIPT_HEADER, secret_header(&receipt.id)?);
            sent.push(&receipt.id);
        }
        let reply = self.transport.send(request).await?;
        issued_token(&logged_in(reply, &sent, FRONT_REFUSED)?)
    }

    /// Trades an identity provider's token for an unscoped Keystone token.
    pub async fn federated_login(
        &self,
        identity_provider: &str,
        protocol: &str,
        bearer: &SecretString,
    ) -> Result<Token, Error> {
        let url = self.endpoint.url(&[
            "OS-FEDERATION",
            "identity_providers",
            identity_provider,
            "protocols",
            protocol,
            "auth",
        ]);
        let request = self.request(Method::POST, url).bearer_auth(bearer.expose_secret());
        let reply = self.transport.send(request).await?;
        let refusal = "the identity provider's token was not accepted";
        issued_token(&logged_in(reply, &[bearer], refusal)?)
    }

    /// Logs in by Keystone's OAuth 2.0 client credentials grant, at `url` or the usual place.
    pub async fn oauth2_login(
        &self,
        url: Option<Url>,
        id: &str,
        secret: &SecretString,
    ) -> Result<Token, Error> {
        #[derive(Deserialize)]
        struct Grant {
            access_token: SecretString,
        }
        let url = url.unwrap_or_else(|| self.endpoint.url(&["OS-OAUTH2", "token"]));
        let request = self
            .request(Method::POST, url)
            .basic_auth(id, Some(secret.expose_secret()))
            .form(&[("grant_type", "client_credentials")]);
        let reply = self.transport.send(request).await?;
        // This route refuses in OAuth's format, not in Keystone's.
        if reply.status.is_client_error()
            && parse::<Value>(&reply).is_ok_and(|body| body["error"] == "invalid_client")
        {
            return Err(Error::Refused {
                status: 401,
                message: "the client id or secret is wrong".to_owned(),
            });
        }
        let reply = logged_in(reply, &[secret], FRONT_REFUSED)?;
        self.validate(&parse::<Grant>(&reply)?.access_token).await
    }

    /// Has a token validate itself, so no service account is needed.
    ///
    /// A token with access rules passes too: whoever grants access on the result must check
    /// [`TokenInfo::has_access_rules`].
    pub async fn validate(&self, token: &SecretString) -> Result<Token, Error> {
        let request = self
            .request_as(token, Method::GET, self.tokens_url())?
            .header(SUBJECT_HEADER, secret_header(token)?)
            .header("openstack-identity-access-rules", "1");
        token_in(&self.call(request, &[token]).await?, token.clone())
    }

    /// Revokes a token, and with it those that were rescoped from it.
    pub async fn revoke(&self, token: &SecretString) -> Result<(), Error> {
        let url = self.endpoint.url(&["auth", "tokens"]);
        let request = self
            .request_as(token, Method::DELETE, url)?
            .header(SUBJECT_HEADER, secret_header(token)?);
        let reply = self.call(request, &[token]).await?;
        match reply.status {
            StatusCode::NO_CONTENT => Ok(()),
            _ => Err(refusal::explain(&reply, &[token])),
        }
    }

    pub async fn groups(&self, token: &SecretString, user_id: &str) -> Result<Groups, Error> {
        self.get(token, &["users", user_id, "groups"]).await
    }

    /// The projects that the token's user can log in to.
    pub async fn projects(&self, token: &SecretString) -> Result<Vec<ListedProject>, Error> {
        let body: Projects = self.get(token, &["auth", "projects"]).await?;
        Ok(body.projects)
    }

    /// The same, without those that only a federated token's mapped groups open.
    pub async fn assigned_projects(
        &self,
        token: &SecretString,
        user_id: &str,
    ) -> Result<Vec<ListedProject>, Error> {
        let body: Projects = self.get(token, &["users", user_id, "projects"]).await?;
        Ok(body.projects)
    }

    /// The cloud's services. It works for a token that was issued without them.
    pub async fn catalog(&self, token: &SecretString) -> Result<Vec<Service>, Error> {
        #[derive(Deserialize)]
        struct Body {
            catalog: Vec<Service>,
        }
        Ok(self.get::<Body>(token, &["auth", "catalog"]).await?.catalog)
    }

    /// Only shows whether the token may.
    pub async fn list_application_credentials(
        &self,
        token: &SecretString,
        user_id: &str,
    ) -> Result<(), Error> {
        let path = ["users", user_id, "application_credentials"];
        self.get::<IgnoredAny>(token, &path).await.map(drop)
    }

    pub async fn trusts_of_trustee(
        &self,
        token: &SecretString,
        user_id: &str,
    ) -> Result<Vec<StoredTrust>, Error> {
        #[derive(Deserialize)]
        struct Body {
            trusts: Vec<StoredTrust>,
        }
        let request = self.request_as(token, Method::GET, self.endpoint.url(TRUSTS))?;
        let request = request.query(&[("trustee_user_id", user_id)]);
        Ok(parse::<Body>(&self.call(request, &[token]).await?)?.trusts)
    }

    /// Makes a trust from a user to the same user, without impersonation.
    pub async fn create_own_trust(
        &self,
        token: &SecretString,
        user_id: &str,
        project_id: &str,
        role_ids: &BTreeSet<String>,
        expires_at: DateTime<Utc>,
    ) -> Result<StoredTrust, Error> {
        #[derive(Deserialize)]
        struct Body {
            trust: StoredTrust,
        }
        let trust = json!({ "trust": {
            "trustor_user_id": user_id,
            "trustee_user_id": user_id,
            "project_id": project_id,
            "impersonation": false,
            "roles": Vec::from_iter(role_ids.iter().map(|id| json!({ "id": id }))),
            "expires_at": expires_at.to_rfc3339_opts(SecondsFormat::Micros, true),
        } });
        let request = self.request_as(token, Method::POST, self.endpoint.url(TRUSTS))?;
        Ok(parse::<Body>(&self.call(request.json(&trust), &[token]).await?)?.trust)
    }

    /// Checks, without a secret, that Keystone v3 answers here.
    pub async fn version(&self) -> Result<Version, Error> {
        let get = |path| self.call(self.request(Method::GET, self.endpoint.url(path)), &[]);
        let reply = match get(&[]).await {
            // Some web servers want a slash at the end of this one page.
            Err(error @ Error::Redirected { .. }) => get(&[""]).await.or(Err(error))?,
            reply => reply?,
        };
        let body: Value = parse(&reply)?;
        let is_v3 = |id: &&str| id.starts_with("v3") && id.chars().all(|c| c.is_ascii_graphic());
        match body["version"]["id"].as_str().filter(is_v3) {
            Some(id) => Ok(Version { id: id.to_owned(), server_time: reply.date() }),
            None => Err(not_keystone(&reply, "its reply names no v3 version")),
        }
    }

    fn tokens_url(&self) -> Url {
        let mut url = self.endpoint.url(&["auth", "tokens"]);
        url.set_query(Some("nocatalog"));
        url
    }

    fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.transport.request(method, url).header(ACCEPT, "application/json")
    }

    /// Starts a request that carries `token`, to Keystone or to a service in its catalog.
    pub fn request_as(
        &self,
        token: &SecretString,
        method: Method,
        url: Url,
    ) -> Result<RequestBuilder, Error> {
        Ok(self.request(method, url).header(CALLER_HEADER, secret_header(token)?))
    }

    async fn get<T: DeserializeOwned>(
        &self,
        token: &SecretString,
        path: &[&str],
    ) -> Result<T, Error> {
        let request = self.request_as(token, Method::GET, self.endpoint.url(path))?;
        parse(&self.call(request, &[token]).await?)
    }

    async fn call(&self, request: RequestBuilder, sent: &[&SecretString]) -> Result<Reply, Error> {
        successful(self.transport.send(request).await?, sent)
    }
}

fn successful(reply: Reply, sent: &[&SecretString]) -> Result<Reply, Error> {
    if reply.status.is_success() { Ok(reply) } else { Err(refusal::explain(&reply, sent)) }
}

/// A front may word a login's 401 in its own way. Sending the secret again could still lock an account.
fn logged_in(reply: Reply, sent: &[&SecretString], refusal: &str) -> Result<Reply, Error> {
    let is_unauthorized = reply.status == StatusCode::UNAUTHORIZED;
    match successful(reply, sent) {
        Err(Error::NotKeystone { .. }) if is_unauthorized => {
            Err(Error::Refused { status: 401, message: refusal.to_owned() })
        }
        outcome => outcome,
    }
}

fn secret_header(secret: &SecretString) -> Result<HeaderValue, Error> {
    let mut value = HeaderValue::from_str(secret.expose_secret()).map_err(|_| {
        Error::Setup("the token holds a line break or another control character".to_owned())
    })?;
    value.set_sensitive(true);
    Ok(value)
}

/// The parser's own message is left out, since it may quote the body.
fn parse<T: DeserializeOwned>(reply: &Reply) -> Result<T, Error> {
    serde_json::from_slice(&reply.body).map_err(|_| {
        not_keystone(reply, format!("HTTP {} without the expected JSON", reply.status))
    })
}

fn issued_token(reply: &Reply) -> Result<Token, Error> {
    let id = reply
        .header(SUBJECT_HEADER)
        .ok_or_else(|| not_keystone(reply, "its reply has no X-Subject-Token"))?;
    token_in(reply, id.into())
}

fn token_in(reply: &Reply, id: SecretString) -> Result<Token, Error> {
    #[derive(Deserialize)]
    struct Body {
        token: TokenInfo,
    }
    Ok(Token { id, info: parse::<Body>(reply)?.token, server_time: reply.date() })
}
