//! The command line: flags, variables and subcommands.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::{ArgAction, Args, Parser, Subcommand, ValueHint, value_parser};

use crate::compat;
use crate::logging::LogArgs;
use crate::policy::PolicyCommand;
use crate::source::SourceArgs;

const LONGEST_CACHE_TTL: Duration = Duration::from_secs(24 * 60 * 60);
const LONGEST_KEYSTONE_TIMEOUT: Duration = Duration::from_secs(60);

const EXAMPLE: &str = "\
Example:
  keystone-webhook --keystone-url https://keystone.example.com/v3 \\
    --tls-cert-file tls.crt --tls-private-key-file tls.key \\
    --allow-project 8d3c1f0a5b7e4c29a6f1d2e3b4c5a697";

/// Lets a Kubernetes API server accept OpenStack Keystone tokens
///
/// With no subcommand, serves the API server's reviews over HTTPS at /webhook.
#[derive(Parser)]
#[command(
    name = "keystone-webhook",
    version,
    after_help = EXAMPLE,
    args_conflicts_with_subcommands = true,
    args_override_self = true
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub serve: ServeArgs,
}

#[derive(Subcommand)]
pub enum Command {
    /// Check an authorization policy, or ask what it allows
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Print shell completions
    #[command(after_help = "Example:\n  source <(keystone-webhook completions bash)")]
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a folder
    #[command(hide = true)]
    Man { dir: PathBuf },
}

#[derive(Args)]
pub struct ServeArgs {
    #[command(flatten)]
    pub server: ServerArgs,
    #[command(flatten)]
    pub keystone: KeystoneArgs,
    #[command(flatten)]
    pub identity: IdentityArgs,
    #[command(flatten)]
    pub sources: SourceArgs,
    #[command(flatten)]
    pub log: LogArgs,
    #[command(flatten)]
    pub ignored: compat::IgnoredArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct ServerArgs {
    /// Address to listen on; with port 0, the log names the port that was chosen
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:8443")]
    pub listen: String,
    /// The server's certificate chain (PEM), reloaded when it changes [required]
    #[arg(long, env = "TLS_CERT_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub tls_cert_file: Option<OsString>,
    /// The certificate's private key (PEM: PKCS#1, PKCS#8 or SEC1) [required]
    #[arg(long, env = "TLS_PRIVATE_KEY_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub tls_private_key_file: Option<OsString>,
    /// Require a client certificate from one of these CAs on /webhook
    #[arg(long, value_name = "FILE")]
    pub client_ca_file: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Keystone")]
pub struct KeystoneArgs {
    /// Keystone's URL, with or without /v3 [required]
    #[arg(long, env = "OS_AUTH_URL", hide_env_values = true, value_name = "URL")]
    pub keystone_url: Option<String>,
    /// Trust these CAs for Keystone, in place of the system's
    #[arg(long, env = "KEYSTONE_CA_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub keystone_ca_file: Option<OsString>,
    /// Time for the whole of one validation, queueing included
    #[arg(long, value_name = "DURATION", default_value = "8s", value_parser = keystone_timeout)]
    pub keystone_timeout: Duration,
    /// Most validations that are at Keystone at one time
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = value_parser!(u16).range(2..=256))]
    pub keystone_concurrency: u16,
    /// How long a verdict is reused, never past the token's expiry; 0s turns reuse off
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = cache_ttl)]
    pub cache_ttl: Duration,
    /// Memory for accepted tokens, in MiB
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u16).range(1..=4096))]
    pub cache_mib: u16,
    /// Folder with Keystone's JWS public keys; tokens that none of them signed are refused locally
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub jws_public_keys: Option<PathBuf>,
    /// Text to put before our own in the User-Agent header (repeatable)
    #[arg(long, value_name = "TEXT", value_parser = user_agent)]
    pub user_agent: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Who is admitted, under which name")]
pub struct IdentityArgs {
    /// Admit tokens of this project (repeatable)
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub allow_project: Vec<String>,
    /// Admit users of this domain (repeatable); with --allow-project, both must hold
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub allow_domain: Vec<String>,
    /// Admit every user of the cloud
    #[arg(long, conflicts_with_all = ["allow_project", "allow_domain"])]
    pub allow_all: bool,
    /// Domain whose names stay bare, or '*' for all (repeatable) [default: default]
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub home_domain: Vec<String>,
    /// Add the group keystone:PROJECT_ID:ROLE for each role [default: true]
    #[arg(
        long,
        value_name = "BOOL",
        action = ArgAction::Set,
        value_parser = BoolishValueParser::new(),
        hide_possible_values = true
    )]
    pub role_groups: Option<bool>,
}

/// A fault in the flags that clap cannot see. Like clap's own, it ends the program with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{problem}\nhint: {hint}")]
pub struct Usage {
    pub problem: String,
    pub hint: String,
}

impl Usage {
    pub fn missing(flag: &str, variable: &str) -> Self {
        Self {
            problem: format!("{flag} is required"),
            hint: format!("pass {flag}, or set {variable}"),
        }
    }
}

/// The path in a flag or variable. Manifests write an empty one for "not set".
pub fn path_if_set(value: Option<&OsString>) -> Option<PathBuf> {
    value.filter(|value| !value.is_empty()).map(PathBuf::from)
}

fn cache_ttl(text: &str) -> Result<Duration, String> {
    duration_up_to(text, LONGEST_CACHE_TTL)
}

fn keystone_timeout(text: &str) -> Result<Duration, String> {
    match duration_up_to(text, LONGEST_KEYSTONE_TIMEOUT)? {
        Duration::ZERO => Err("it must be more than zero".into()),
        timeout => Ok(timeout),
    }
}

fn duration_up_to(text: &str, longest: Duration) -> Result<Duration, String> {
    let duration = humantime::parse_duration(text).map_err(|error| error.to_string())?;
    if duration > longest {
        return Err(format!(
            "the most is {}",
            humantime::format_duration(longest)
        ));
    }
    Ok(duration)
}

fn user_agent(text: &str) -> Result<String, &'static str> {
    if text.chars().any(char::is_control) {
        return Err("a header cannot hold control characters");
    }
    Ok(text.to_owned())
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn the_definition_is_consistent() {
        Cli::command().debug_assert();
    }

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

    #[test]
    fn a_repeated_flag_overrides_and_a_list_grows() {
        let line = "w --listen a:1 --listen b:2 --allow-project p,q --allow-project r";
        let args = Cli::parse_from(line.split(' ')).serve;
        assert_eq!(args.server.listen, "b:2");
        assert_eq!(args.identity.allow_project, ["p", "q", "r"]);
    }
}
