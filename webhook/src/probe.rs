//! Finds out, with nobody's token, whether Keystone answers at its URL.

use std::time::Duration;

use chrono::Utc;
use keystone_shared::{Client, Error};

use crate::clock::Skew;
use crate::readiness::Readiness;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const MAX_PAUSE: Duration = Duration::from_secs(5);
const NO_TOKEN: &str = "keystone-webhook-probe";

/// Why Keystone did not answer.
#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct ProbeError(Error);

impl ProbeError {
    /// What the operator can do about it.
    pub fn hint(&self) -> String {
        let own = match self.0 {
            Error::UnknownCa { .. } => "pass the CA that signed it as --keystone-ca-file",
            Error::Tls { .. } => {
                "check the scheme and port of --keystone-url, and that the certificate is valid \
                 for its host"
            }
            Error::Unavailable { .. } => "check Keystone, and the load balancer before it",
            _ if self.0.is_outage() => {
                "check --keystone-url, and the DNS, firewall and HTTPS_PROXY on the way to it"
            }
            _ => "set --keystone-url to Keystone's URL; run: openstack catalog show identity",
        };
        self.0.remedy().unwrap_or_else(|| own.to_owned())
    }
}

/// Asks once, and compares the clocks if the answer allows that.
pub async fn ask(client: &Client) -> Result<Skew, ProbeError> {
    let asked = Utc::now();
    // The version comes first, since any OpenStack service refuses a token in Keystone's words.
    let error = match client.version().await {
        Ok(version) => return Ok(Skew::of(version.server_time, asked, Utc::now())),
        Err(error) => error,
    };
    // Some fronts hide or redirect that page, and pass on all that a login needs.
    let is_hidden = matches!(
        error,
        Error::NotKeystone { .. }
            | Error::Redirected { .. }
            | Error::Refused { status: 402.., .. }
            | Error::Unavailable { .. }
    );
    if is_hidden {
        let answer = client.validate(&NO_TOKEN.into()).await;
        if answer.is_err_and(|error| error.is_rejection()) {
            return Ok(Skew::default());
        }
    }
    Err(ProbeError(error))
}

/// Asks in the background until Keystone answers, and logs each new cause.
pub fn start(client: Client, readiness: &Readiness) {
    let answered = readiness.require("Keystone has not answered yet".into());
    tokio::spawn(async move {
        let (mut pause, mut last_problem) = (FIRST_PAUSE, String::new());
        while let Err(error) = ask(&client).await {
            let problem = error.to_string();
            if problem != last_problem {
                tracing::error!(
                    problem,
                    hint = error.hint(),
                    "nobody can log in until Keystone answers; retrying"
                );
                answered.explain(format!("Keystone has not answered yet: {problem}"));
                last_problem = problem;
            }
            tokio::time::sleep(pause).await;
            pause = MAX_PAUSE.min(pause * 2);
        }
        tracing::info!(url = %client.endpoint(), "Keystone answers");
        answered.meet();
    });
}
