//! Sets up users, projects and credentials in a Keystone.
//!
//! It speaks plain HTTP and JSON, so that a fault in our own client cannot hide itself.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use chrono::{DateTime, TimeDelta, Utc};
use reqwest::Method;
use reqwest::blocking::Response;
use serde_json::{Value, json};

use crate::{Account, ApplicationCredential, Named, http_client, unique};

#[derive(Debug, Clone)]
pub struct Admin {
    url: String,
    /// The last token, and when it expires.
    token: Arc<Mutex<(String, DateTime<Utc>)>>,
    roles: Arc<Mutex<BTreeMap<String, Named>>>,
}

impl Admin {
    pub(crate) fn new(url: String) -> Self {
        Self { url, token: Arc::default(), roles: Arc::default() }
    }

    /// Any call below `/v3` as the cloud's admin. It must succeed.
    #[track_caller]
    pub fn call(&self, method: &str, path: &str, body: Value) -> Value {
        self.call_as(&self.admin_token(), method, path, body)
    }

    /// Any call below `/v3` with this token. It must succeed. A null body is not sent.
    #[track_caller]
    pub fn call_as(&self, token: &str, method: &str, path: &str, body: Value) -> Value {
        let method = Method::from_bytes(method.as_bytes()).expect("the method is valid");
        let request = http_client()
            .request(method, format!("{}{path}", self.url))
            .header("x-auth-token", token);
        let request = if body.is_null() { request } else { request.json(&body) };
        successful(request.send()).json().unwrap_or_default()
    }

    /// Reused while it has minutes left. Some tests make tokens last seconds.
    pub fn admin_token(&self) -> String {
        let mut last = self.token.lock().unwrap_or_else(PoisonError::into_inner);
        if last.1 - Utc::now() < TimeDelta::minutes(5) {
            let user = json!({ "name": "admin", "domain": { "id": "default" }, "password": "admin-password" });
            *last = self.log_in(json!({
                "identity": { "methods": ["password"], "password": { "user": user } },
                "scope": { "project": { "name": "admin", "domain": { "id": "default" } } },
            }));
        }
        last.0.clone()
    }

    /// Makes a `kind` such as `"group"` from its fields.
    #[track_caller]
    pub fn create(&self, kind: &str, fields: Value) -> Named {
        named(&self.call("POST", &format!("/{kind}s"), json!({ kind: fields }))[kind])
    }

    pub fn default_domain(&self) -> Named {
        Named { id: "default".to_owned(), name: "Default".to_owned() }
    }

    pub fn domain(&self, name: &str) -> Named {
        self.create("domain", json!({ "name": name }))
    }

    pub fn project(&self, name: &str, domain: &Named) -> Named {
        self.create("project", json!({ "name": name, "domain_id": domain.id }))
    }

    pub fn user(&self, name: &str, domain: &Named, password: &str) -> Named {
        self.create("user", json!({ "name": name, "domain_id": domain.id, "password": password }))
    }

    pub fn group(&self, name: &str, domain: &Named) -> Named {
        self.create("group", json!({ "name": name, "domain_id": domain.id }))
    }

    pub fn add_to_group(&self, user: &Named, group: &Named) {
        self.call("PUT", &format!("/groups/{}/users/{}", group.id, user.id), Value::Null);
    }

    /// The role of this name, made if it is new. `member` implies `reader`.
    pub fn role(&self, name: &str) -> Named {
        let find_or_create = || {
            let roles = self.call("GET", "/roles", Value::Null);
            let mut roles = roles["roles"].as_array().into_iter().flatten();
            let known = roles.find(|role| role["name"] == name);
            known.map_or_else(|| self.create("role", json!({ "name": name })), named)
        };
        let mut roles = self.roles.lock().unwrap_or_else(PoisonError::into_inner);
        roles.entry(name.to_owned()).or_insert_with(find_or_create).clone()
    }

    pub fn grant(&self, user: &Named, project: &Named, role: &str) {
        self.call("PUT", &self.assignment(user, project, role), Value::Null);
    }

    pub fn withdraw(&self, user: &Named, project: &Named, role: &str) {
        self.call("DELETE", &self.assignment(user, project, role), Value::Null);
    }

    /// A new account in the default domain, whose user's name starts with `stem`.
    pub fn account(&self, stem: &str) -> Account {
        let [user, project, password] = [stem, "project", "s3cret-pw-"].map(unique);
        let request = json!({
            "user": { "name": user, "password": password },
            "project": { "name": project },
            "role_id": self.role("member").id,
        });
        let made = self.call_as("", "POST", "/stack/account", request);
        let named = |id: &str, name| Named { id: text(&made[id]), name };
        Account {
            user: named("user_id", user),
            password,
            project: named("project_id", project),
            domain: self.default_domain(),
        }
    }

    /// A new user of exactly this name, as a member of an existing project.
    pub fn account_in(&self, name: &str, project: &Named, domain: &Named) -> Account {
        let password = unique("s3cret-pw-");
        let user = self.user(name, domain, &password);
        self.grant(&user, project, "member");
        Account { user, password, project: project.clone(), domain: domain.clone() }
    }

    /// A token for the account's project.
    pub fn token(&self, account: &Account) -> String {
        self.token_for(account, json!({ "project": { "id": account.project.id } }))
    }

    /// A token with any scope, such as `json!("unscoped")`.
    pub fn token_for(&self, account: &Account, scope: Value) -> String {
        let user = json!({ "id": account.user.id, "password": account.password });
        self.issue(json!({ "identity": { "methods": ["password"], "password": { "user": user } }, "scope": scope }))
    }

    /// `fields` may hold `roles` or `access_rules`.
    pub fn application_credential(
        &self,
        account: &Account,
        mut fields: Value,
    ) -> ApplicationCredential {
        fields["name"] = unique("credential").into();
        let path = format!("/users/{}/application_credentials", account.user.id);
        let reply = self.call_as(
            &self.token(account),
            "POST",
            &path,
            json!({ "application_credential": fields }),
        );
        let made = &reply["application_credential"];
        let Named { id, name } = named(made);
        ApplicationCredential { id, name, secret: text(&made["secret"]) }
    }

    pub fn application_credential_token(&self, credential: &ApplicationCredential) -> String {
        self.issue(json!({ "identity": {
            "methods": ["application_credential"],
            "application_credential": { "id": credential.id, "secret": credential.secret },
        } }))
    }

    /// The id of a trust that gives `trustee` the trustor's role `member`.
    pub fn trust(&self, trustor: &Account, trustee: &Account, impersonation: bool) -> String {
        let trust = json!({ "trust": {
            "trustor_user_id": trustor.user.id,
            "trustee_user_id": trustee.user.id,
            "project_id": trustor.project.id,
            "impersonation": impersonation,
            "roles": [{ "name": "member" }],
        } });
        text(&self.call_as(&self.token(trustor), "POST", "/OS-TRUST/trusts", trust)["trust"]["id"])
    }

    /// Logs in with this `auth` object.
    #[track_caller]
    pub fn issue(&self, auth: Value) -> String {
        self.log_in(auth).0
    }

    #[track_caller]
    fn log_in(&self, auth: Value) -> (String, DateTime<Utc>) {
        let request = http_client().post(self.tokens_url());
        let response = successful(request.json(&json!({ "auth": auth })).send());
        let token = response.headers()["x-subject-token"].to_str();
        let token = token.expect("a token is text").to_owned();
        let body: Value = response.json().expect("the reply is JSON");
        let expiry = text(&body["token"]["expires_at"]).parse();
        (token, expiry.expect("a token has an expiry"))
    }

    /// Keystone's `token` object, or nothing if the token is not valid.
    pub fn inspect(&self, token: &str) -> Option<Value> {
        match self.about(Method::GET, token) {
            Ok(response) if response.status() == 404 => None,
            other => {
                Some(successful(other).json::<Value>().expect("the reply is JSON")["token"].take())
            }
        }
    }

    pub fn revoke(&self, token: &str) {
        successful(self.about(Method::DELETE, token));
    }

    fn about(&self, method: Method, token: &str) -> reqwest::Result<Response> {
        let request = http_client().request(method, self.tokens_url());
        request.header("x-auth-token", self.admin_token()).header("x-subject-token", token).send()
    }

    fn tokens_url(&self) -> String {
        format!("{}/auth/tokens?nocatalog", self.url)
    }

    fn assignment(&self, user: &Named, project: &Named, role: &str) -> String {
        format!("/projects/{}/users/{}/roles/{}", project.id, user.id, self.role(role).id)
    }
}

#[track_caller]
fn successful(outcome: reqwest::Result<Response>) -> Response {
    let response = outcome.expect("Keystone answers");
    let (status, url) = (response.status(), response.url().clone());
    assert!(status.is_success(), "{url}: {status} {}", response.text().unwrap_or_default());
    response
}

fn named(object: &Value) -> Named {
    Named { id: text(&object["id"]), name: text(&object["name"]) }
}

fn text(value: &Value) -> String {
    value.as_str().expect("Keystone's reply has the field").to_owned()
}
