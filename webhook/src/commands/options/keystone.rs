//! The flags for reaching Keystone, and for caching its answers.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::BoolishValueParser;
use clap::{ArgAction, Args, ValueHint, value_parser};
use keystone_shared::Variables;

use super::values::{duration_up_to, path_if_set};
use crate::authn::keystone::{ClientConfig, Config};
use crate::usage::UsageError;

const ONE_KEYSTONE: &str =
    "one webhook serves one Keystone, so put several nodes behind a load balancer";
const MAX_CACHE_TTL: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_KEYSTONE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Args)]
#[command(next_help_heading = "Keystone")]
pub struct KeystoneOptions {
    /// Keystone's URL, with or without /v3 [required, unless a webhook has --issuer-url]
    #[arg(long, env = "OS_AUTH_URL", hide_env_values = true, value_name = "URL")]
    pub keystone_url: Vec<String>,
    /// Trust these CAs for Keystone, in place of the system's
    #[arg(long, env = "KEYSTONE_CA_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub keystone_ca_file: Option<OsString>,
    /// Time for the whole of one validation, queueing included
    #[arg(long, value_name = "DURATION", default_value = "8s", value_parser = keystone_timeout)]
    pub keystone_timeout: Duration,
    /// The most validations that are at Keystone at one time [default: 320, and fewer for junk]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(2..=4096))]
    pub keystone_concurrency: Option<u16>,
    /// Ask Keystone for each user's groups; false is for a cloud that forbids it
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub keystone_groups: bool,
    /// How long a verdict is reused, never past the token's expiry; 0s turns reuse off
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = cache_ttl)]
    pub cache_ttl: Duration,
    /// Memory for accepted tokens, in MiB
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u16).range(1..=4096))]
    pub cache_mib: u16,
    /// Folder with Keystone's JWS public keys; tokens that none of them signed are refused locally
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub jws_public_keys: Option<PathBuf>,
    /// Text to put before our own in the User-Agent header (repeatable)
    #[arg(long, value_name = "TEXT", value_parser = user_agent)]
    pub user_agent: Vec<String>,
}

impl KeystoneOptions {
    pub fn url(&self) -> Option<&String> {
        self.keystone_url.last().filter(|url| !url.is_empty())
    }

    /// Fails if the URL is missing or malformed.
    pub fn client_config(&self) -> Result<ClientConfig, UsageError> {
        let url = self
            .url()
            .ok_or_else(|| UsageError::missing("--keystone-url", "OS_AUTH_URL"))?;
        if url.matches("://").count() > 1 || url.contains(',') {
            return Err(UsageError {
                problem: "--keystone-url (OS_AUTH_URL) takes one URL, and this looks like a list"
                    .into(),
                hint: ONE_KEYSTONE.into(),
            });
        }
        if self.keystone_url.iter().any(|other| other != url) {
            tracing::warn!(
                "--keystone-url is given more than once, and only the last counts; {ONE_KEYSTONE}"
            );
        }
        let endpoint = url.parse().map_err(|error| UsageError {
            problem: format!("--keystone-url (OS_AUTH_URL) {error}"),
            hint: "it looks like https://keystone.example.com:5000/v3".into(),
        })?;
        Ok(ClientConfig {
            endpoint,
            ca_file: path_if_set(self.keystone_ca_file.as_ref()),
            variables: Variables::among(std::env::vars_os()),
            timeout: self.keystone_timeout,
            user_agents: self.user_agent.clone(),
        })
    }

    /// The limits on validations and on their cache, with no outage grace.
    pub fn config(&self) -> Config {
        Config {
            timeout: self.keystone_timeout,
            concurrency: self.keystone_concurrency.map(usize::from),
            outage_grace: Duration::ZERO,
            lists_groups: self.keystone_groups,
            cache_ttl: self.cache_ttl,
            cache_bytes: u64::from(self.cache_mib) << 20,
        }
    }
}

pub fn cache_ttl(text: &str) -> Result<Duration, String> {
    duration_up_to(text, MAX_CACHE_TTL)
}

fn keystone_timeout(text: &str) -> Result<Duration, String> {
    match duration_up_to(text, MAX_KEYSTONE_TIMEOUT)? {
        Duration::ZERO => Err("it must be more than zero".into()),
        timeout => Ok(timeout),
    }
}

fn user_agent(text: &str) -> Result<String, &'static str> {
    if text.chars().any(char::is_control) {
        return Err("a header cannot hold control characters");
    }
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_have_a_unit_and_a_range() {
        assert_eq!(cache_ttl("0s"), Ok(Duration::ZERO));
        assert_eq!(cache_ttl("1m30s"), Ok(Duration::from_secs(90)));
        assert_eq!(cache_ttl("500000000000y").ok(), None);
        assert!(cache_ttl("30").unwrap_err().contains("unit"));
        assert_eq!(keystone_timeout("61s").unwrap_err(), "the most is 1m");
        assert_eq!(
            keystone_timeout("0s").unwrap_err(),
            "it must be more than zero"
        );
    }
}
