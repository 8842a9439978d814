//! kubectl's exec protocol: the request in `KUBERNETES_EXEC_INFO`, and the ExecCredential.

use chrono::{DateTime, SecondsFormat, Utc};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::{Value, json};

use super::recipient::Recipient;
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::terminal::prompt::Prompt;

const VARIABLE: &str = "KUBERNETES_EXEC_INFO";
pub const V1: &str = "client.authentication.k8s.io/v1";
pub const V1BETA1: &str = "client.authentication.k8s.io/v1beta1";

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ExecRequest {
    api_version: String,
    #[serde(default)]
    spec: Spec,
}

#[derive(Debug, Default, Deserialize)]
struct Spec {
    interactive: Option<bool>,
    cluster: Option<Value>,
}

impl ExecRequest {
    /// kubectl before 1.20 sends no request, and expects v1beta1.
    pub fn read(environment: &Environment) -> Result<Self> {
        let Some(text) = environment.text(VARIABLE)? else {
            return Ok(Self { api_version: V1BETA1.to_owned(), spec: Spec::default() });
        };
        let request: Self = serde_json::from_str(text).map_err(|_| {
            Error::usage(format!("{VARIABLE} is not an ExecCredential in JSON"))
                .with_hint("kubectl sets it for its plugins; unset it elsewhere")
        })?;
        if ![V1, V1BETA1].contains(&request.api_version.as_str()) {
            return Err(Error::usage(format!(
                "the exec API {:?} is not supported",
                request.api_version
            ))
            .with_hint(format!("set `apiVersion: {V1BETA1}` in the kubeconfig's exec stanza")));
        }
        Ok(request)
    }

    /// kubectl before 1.22 does not say, and passes its stdin on only if that is a terminal.
    pub fn prompt(&self) -> Prompt {
        self.spec.interactive.map_or_else(Prompt::on_terminal, Prompt::new)
    }

    pub fn names_cluster(&self) -> bool {
        self.spec.cluster.is_some()
    }

    pub fn recipient(&self) -> Recipient {
        let missing = || {
            Error::usage("this login has an issuer, and the client did not say which cluster the token is for").with_hint(
                "add `provideClusterInfo: true` to the exec stanza; a client that ignores it needs a second context, whose stanza runs: \
                 kubectl keystone token --for-cluster --output=exec-credential --context=NAME --kubeconfig=FILE",
            )
        };
        (self.spec.cluster.as_ref())
            .map_or_else(|| Recipient::unknown(missing()), Recipient::of_request)
    }

    /// kubectl keeps no margin of its own, so it is told when to come back for a new token.
    pub fn reply(&self, token: &SecretString, renew_at: DateTime<Utc>) -> String {
        let expiry = renew_at.to_rfc3339_opts(SecondsFormat::Secs, true);
        let credential = json!({
            "apiVersion": self.api_version,
            "kind": "ExecCredential",
            "status": { "token": token.expose_secret(), "expirationTimestamp": expiry },
        });
        format!("{credential}\n")
    }
}
