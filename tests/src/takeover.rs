//! What a cluster's operator would try at Keystone with a token that a user sent.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{Keystone, http_client, unique};

impl Keystone {
    /// Each way to more or longer access, with whether Keystone allowed it and the reply's status.
    /// `other_project` is the id of another project of the token's user.
    pub fn try_takeover(&self, token: &str, other_project: &str) -> [(&'static str, bool, u16); 5] {
        let body = self.admin().inspect(token).expect("the token is valid");
        let (user, project) =
            (body["user"]["id"].as_str().unwrap_or_default(), &body["project"]["id"]);
        let seed = json!({ "type": "cert", "user_id": user, "project_id": project, "blob": "stored secret" });
        self.admin().call("POST", "/credentials", json!({ "credential": seed }));
        let rescope = json!({ "auth": {
            "identity": { "methods": ["token"], "token": { "id": token } },
            "scope": { "project": { "id": other_project } },
        } });
        let trust = json!({ "trust": {
            "trustor_user_id": user, "trustee_user_id": self.admin().account("operator").user.id,
            "project_id": project, "impersonation": false, "roles": [{ "name": "member" }],
        } });
        let credential = json!({ "application_credential": { "name": unique("stolen") } });
        [
            ("enter another project", "/auth/tokens".to_owned(), rescope),
            (
                "make an application credential",
                format!("/users/{user}/application_credentials"),
                credential,
            ),
            (
                "make an EC2 credential",
                format!("/users/{user}/credentials/OS-EC2"),
                json!({ "tenant_id": project }),
            ),
            ("make a trust", "/OS-TRUST/trusts".to_owned(), trust),
            ("read a stored credential", format!("/credentials?user_id={user}"), Value::Null),
        ]
        .map(|(way, path, body)| {
            let method = if body.is_null() { Method::GET } else { Method::POST };
            let mut request = http_client().request(method, format!("{}{path}", self.url()));
            if !body.is_null() {
                request = request.json(&body);
            }
            let reply = request.header("x-auth-token", token).send().expect("Keystone answers");
            let (status, text) = (reply.status().as_u16(), reply.text().unwrap_or_default());
            (way, status == 201 || text.contains("stored secret"), status)
        })
    }

    /// The ways that work.
    pub fn takeovers(&self, token: &str, other_project: &str) -> Vec<&'static str> {
        let tried = self.try_takeover(token, other_project).into_iter();
        tried.filter_map(|(way, works, _)| works.then_some(way)).collect()
    }
}
