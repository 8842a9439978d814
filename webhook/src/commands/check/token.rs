//! `--token-stdin`: what the API server would be told of one token.

use std::io::{self, IsTerminal, Read};
use std::time::Duration;

use anyhow::{Context, ensure};
use secrecy::SecretString;
use tokio::time::Instant;

use super::report::Report;
use crate::authn::{Authenticator, Verdict};
use crate::identity::UserInfo;
use crate::policy::Policy;
use crate::review::user_info;
use crate::sync::SyncConfig;

const CHECK: &str = "token";
const MAX_INPUT_BYTES: u64 = 1 << 20;
const MAX_INPUT_WAIT: Duration = Duration::from_secs(300);

pub async fn check(
    authenticator: &Authenticator,
    policy: &Policy,
    config: &SyncConfig,
    report: &mut Report,
) {
    let token = match read().await {
        Ok(token) => token,
        Err(error) => {
            return report.fail(
                CHECK,
                error,
                "pipe it in: kubectl keystone token | keystone-webhook check --token-stdin …",
            );
        }
    };
    let hint = "docs/reference.md explains each reason under \"Why a token is refused\"";
    match authenticator
        .authenticate(token, None, Instant::now())
        .await
    {
        Verdict::Accepted(account) => {
            match user_info(&account, &authenticator.naming, Some(policy), config) {
                Ok(user) => show(&user, report),
                Err(excluded) => report.fail(CHECK, format_args!("refused: {excluded}"), hint),
            }
        }
        Verdict::Refused(_) => {
            // The log line also names the user, and says why a token was screened out.
            let fields = report.log.take().into_iter().flat_map(|entry| entry.fields);
            let fields: Vec<_> = fields
                .filter(|(name, _)| *name != "outcome")
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            report.fail(CHECK, format_args!("refused: {}", fields.join(" ")), hint);
        }
        Verdict::Undecided(why) => {
            report.log.take();
            report.fail(
                CHECK,
                why,
                "docs/reference.md lists the causes of this error",
            );
        }
    }
}

async fn read() -> anyhow::Result<SecretString> {
    ensure!(
        !io::stdin().is_terminal(),
        "stdin is a terminal, which would show the token"
    );
    let reading =
        tokio::task::spawn_blocking(|| io::read_to_string(io::stdin().take(MAX_INPUT_BYTES)));
    let text = tokio::time::timeout(MAX_INPUT_WAIT, reading)
        .await
        .context("stdin did not end")??;
    let text = text.context("cannot read stdin")?;
    ensure!(!text.trim().is_empty(), "stdin is empty");
    Ok(text.trim().into())
}

fn show(user: &UserInfo, report: &mut Report) {
    report.ok(
        CHECK,
        format_args!("the user is {}, id {}", user.username, user.uid),
    );
    report.detail(format_args!("groups: {}", user.groups.join(", ")));
    let extra = serde_json::json!(user.extra);
    for (key, values) in extra.as_object().into_iter().flatten() {
        report.detail(format_args!("{key}: {values}"));
    }
}
