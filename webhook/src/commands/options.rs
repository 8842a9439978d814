//! The flags of a server, which `serve`, `issuer serve` and `check` share. A flag is one field here.
//!
//! clap prints the doc comments of the fields as help.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::{ArgAction, Args, ValueEnum, ValueHint, value_parser};
use keystone_shared::cluster_token::{IssuerUrl, MAX_AUDIENCE_BYTES, is_audience};
use keystone_shared::text::shell_word;
use keystone_shared::{Endpoint, Variables};

use super::UsageError;

use crate::authn::cluster_token::Discovery;
use crate::authn::keystone::{ClientConfig, Config};
use crate::cluster::Cluster;
use crate::identity::names::{DEFAULT_DOMAIN_ID, HomeDomains, is_shaped_like_id};
use crate::identity::{Admission, Naming};
use crate::issuer::MAX_TOKEN_TTL;
use crate::logging::{self, Log};
use crate::server::TlsFiles;
use crate::watch::Source;

const ONE_KEYSTONE: &str =
    "one webhook serves one Keystone, so put several nodes behind a load balancer";
const MAX_CACHE_TTL: Duration = Duration::from_secs(24 * 60 * 60);
const MAX_KEYSTONE_TIMEOUT: Duration = Duration::from_secs(60);
const ALL_DOMAINS: &str = "*";
const MIN_TOKEN_TTL: Duration = Duration::from_secs(5);
const MAX_CONVERSION_DELAY: Duration = Duration::from_secs(24 * 3600);
/// The verbosity at which Kubernetes' own programs start to print debugging detail.
const DEBUG_VERBOSITY: u32 = 4;

// What a webhook and an issuer both take.
#[derive(Args)]
pub struct CommonOptions {
    #[command(flatten)]
    pub server: ServerOptions,
    #[command(flatten)]
    pub keystone: KeystoneOptions,
    #[command(flatten)]
    pub identity: IdentityOptions,
    #[command(flatten)]
    pub log: LogOptions,
}

#[derive(Args)]
pub struct WebhookOptions {
    /// While Keystone is down, reuse an accepted verdict for this long after its TTL
    #[arg(long, value_name = "DURATION", default_value = "0s", help_heading = "Keystone")]
    #[arg(value_parser = duration(Duration::ZERO, MAX_CACHE_TTL))]
    pub outage_grace: Duration,
    #[command(flatten)]
    pub cluster_tokens: ClusterTokenOptions,
    #[command(flatten)]
    pub documents: DocumentOptions,
}

#[derive(Args)]
pub struct IssuerOptions {
    /// The folder that `issuer new-key` fills, reloaded when it changes
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub signing_keys: PathBuf,
    /// How long a token lives, from 5s to 1h; never past the Keystone token's expiry
    #[arg(long, value_name = "DURATION", default_value = "5m", requires = "signing_keys")]
    #[arg(value_parser = duration(MIN_TOKEN_TTL, MAX_TOKEN_TTL))]
    pub token_ttl: Duration,
    /// Keystone's URL as users have it, if that is not --keystone-url (repeatable)
    #[arg(long, value_name = "URL", value_parser = PUBLIC_KEYSTONE_URL, requires = "signing_keys")]
    pub public_keystone_url: Vec<Endpoint>,
}

#[derive(Args)]
#[command(next_help_heading = "Server")]
pub struct ServerOptions {
    /// Address to listen on; with port 0, the log names the port that was chosen
    #[arg(long, value_name = "HOST:PORT", default_value = "0.0.0.0:8443")]
    pub listen: String,
    /// Also serve /metrics and the health checks here, over plain HTTP
    #[arg(long, value_name = "HOST:PORT")]
    pub metrics_listen: Option<String>,
    /// The server's certificate chain (PEM), reloaded when it changes [required]
    #[arg(long, env = "TLS_CERT_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub tls_cert_file: Option<OsString>,
    /// The certificate's private key (PEM: PKCS#1, PKCS#8 or SEC1) [required]
    #[arg(long, env = "TLS_PRIVATE_KEY_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub tls_private_key_file: Option<OsString>,
    /// Require a client certificate from one of these CAs on /webhook, or on an issuer's /token
    #[arg(long, value_name = "FILE")]
    pub client_ca_file: Option<PathBuf>,
}

impl ServerOptions {
    /// Fails if the certificate or the key is not given.
    pub fn tls_files(&self) -> Result<TlsFiles, UsageError> {
        let certificate = path_if_set(self.tls_cert_file.as_ref())
            .ok_or_else(|| UsageError::missing("--tls-cert-file", "TLS_CERT_FILE"))?;
        let key = path_if_set(self.tls_private_key_file.as_ref())
            .ok_or_else(|| UsageError::missing("--tls-private-key-file", "TLS_PRIVATE_KEY_FILE"))?;
        Ok(TlsFiles { certificate, key, client_ca: self.client_ca_file.clone() })
    }
}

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
    #[arg(long, value_name = "DURATION", default_value = "8s", value_parser = duration(Duration::from_millis(1), MAX_KEYSTONE_TIMEOUT))]
    pub keystone_timeout: Duration,
    /// A fixed cap on the validations that are at Keystone at one time [default: what Keystone can take]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(2..=4096))]
    pub keystone_concurrency: Option<u16>,
    /// Ask Keystone for each user's groups; false is for a cloud that forbids it
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    #[arg(value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub keystone_groups: bool,
    /// How long a verdict is reused, never past the token's expiry; 0s turns reuse off
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration(Duration::ZERO, MAX_CACHE_TTL))]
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
        let url = self.url().ok_or_else(|| UsageError::missing("--keystone-url", "OS_AUTH_URL"))?;
        if url.matches("://").count() > 1 || url.contains(',') {
            return Err(UsageError::new(
                "--keystone-url (OS_AUTH_URL) takes one URL, and this looks like a list",
                ONE_KEYSTONE,
            ));
        }
        if self.keystone_url.iter().any(|other| other != url) {
            tracing::warn!(
                "--keystone-url is given more than once, and only the last counts; {ONE_KEYSTONE}"
            );
        }
        let endpoint = url.parse().map_err(|error| {
            UsageError::new(
                format!("--keystone-url (OS_AUTH_URL) {error}"),
                "it looks like https://keystone.example.com:5000/v3",
            )
        })?;
        Ok(ClientConfig {
            endpoint,
            ca_file: path_if_set(self.keystone_ca_file.as_ref()),
            variables: Variables::among(std::env::vars_os()),
            timeout: self.keystone_timeout,
            user_agents: self.user_agent.clone(),
        })
    }

    /// The limits on validations and on their cache.
    pub fn config(&self, outage_grace: Duration) -> Config {
        Config {
            timeout: self.keystone_timeout,
            concurrency: self.keystone_concurrency.map(usize::from),
            outage_grace,
            lists_groups: self.keystone_groups,
            cache_ttl: self.cache_ttl,
            cache_bytes: u64::from(self.cache_mib) << 20,
        }
    }
}

fn user_agent(text: &str) -> Result<String, &'static str> {
    if text.chars().any(char::is_control) {
        return Err("a header cannot hold control characters");
    }
    Ok(text.to_owned())
}

#[derive(Args)]
#[command(next_help_heading = "Who is admitted, under which name")]
pub struct IdentityOptions {
    #[command(flatten)]
    pub admission: AdmissionOptions,
    /// Domain whose names stay bare, or '*' for all (repeatable) [default: default]
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub home_domain: Vec<String>,
    /// Add the group keystone:PROJECT_ID:ROLE for each role; always on where sync binds it [default: true]
    #[arg(
        long,
        value_name = "BOOL",
        action = ArgAction::Set,
        value_parser = BoolishValueParser::new(),
        hide_possible_values = true
    )]
    pub role_groups: Option<bool>,
    /// Started as k8s-keystone-auth, whose users keep their identities where that is safe.
    #[arg(skip)]
    pub is_stand_in: bool,
    /// That name stands in for --allow-all.
    #[arg(skip)]
    pub is_admission_assumed: bool,
}

impl IdentityOptions {
    pub fn naming(&self) -> Naming {
        let named = self.home_domain.iter().filter(|id| *id != ALL_DOMAINS);
        warn_of_names("--home-domain", IdKind::Domain, named);
        let home = match &self.home_domain[..] {
            [] => HomeDomains::Only(vec![DEFAULT_DOMAIN_ID.to_owned()]),
            ids if ids.iter().any(|id| id == ALL_DOMAINS) => HomeDomains::All,
            ids => HomeDomains::Only(ids.to_vec()),
        };
        Naming {
            home,
            has_home_projects: self.is_stand_in && self.home_domain.is_empty(),
            is_admission_assumed: self.is_admission_assumed,
            role_groups: self.role_groups.unwrap_or(true),
            credential_extras: !self.is_stand_in,
        }
    }
}

#[derive(Args)]
pub struct AdmissionOptions {
    /// Admit tokens of this project (repeatable)
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub allow_project: Vec<String>,
    /// Admit users of this domain (repeatable); with --allow-project, both must hold
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub allow_domain: Vec<String>,
    /// Admit every user of the cloud
    #[arg(long, conflicts_with_all = ["allow_project", "allow_domain"])]
    pub allow_all: bool,
}

impl AdmissionOptions {
    /// Whether any flag says who is admitted.
    pub fn is_given(&self) -> bool {
        self.allow_all || !self.allow_project.is_empty() || !self.allow_domain.is_empty()
    }

    /// Fails if no flag says who is admitted.
    pub fn admission(&self) -> Result<Admission, UsageError> {
        if !self.is_given() {
            return Err(UsageError::new(
                "no flag says who may log in",
                "pass --allow-project ID or --allow-domain ID, \
                       or --allow-all to admit every user of the cloud",
            ));
        }
        warn_of_names("--allow-project", IdKind::Project, &self.allow_project);
        warn_of_names("--allow-domain", IdKind::Domain, &self.allow_domain);
        Ok(self.as_given())
    }

    pub fn as_given(&self) -> Admission {
        let if_given = |ids: &[String]| (!ids.is_empty()).then(|| ids.iter().cloned().collect());
        Admission {
            projects: if_given(&self.allow_project),
            user_domains: if_given(&self.allow_domain),
            ..Admission::default()
        }
    }
}

/// A name in place of an id matches nothing, and would leave the operator guessing why.
fn warn_of_names<'a>(flag: &str, kind: IdKind, ids: impl IntoIterator<Item = &'a String>) {
    for value in ids.into_iter().filter(|id| !kind.is_id(id)) {
        tracing::warn!(
            value,
            hint = kind.hint(value),
            "{flag} takes an id, and this looks like a name"
        );
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum IdKind {
    Project,
    Domain,
}

impl IdKind {
    pub fn is_id(self, text: &str) -> bool {
        (is_shaped_like_id(text) && !text.contains(char::is_uppercase))
            || (self == Self::Domain && text == DEFAULT_DOMAIN_ID)
    }

    /// How to get the id for a text that is none.
    pub fn hint(self, text: &str) -> String {
        let tidied = text.to_lowercase().replace('-', "");
        if self.is_id(&tidied) {
            return format!("write: {tidied}");
        }
        let kind = if self == Self::Project { "project" } else { "domain" };
        format!("for the id, run: openstack {kind} show {} -f value -c id", shell_word(text))
    }
}

/// The hint at a cluster's audience. With no `server`, it is the one in the operator's kubeconfig.
pub fn audience_hint(server: Option<&str>) -> String {
    const VIEW: &str = "kubectl config view --minify --flatten -o jsonpath";
    let server = server.map_or_else(|| format!("\"$({VIEW}='{{..server}}')\""), shell_word);
    format!(
        "for the audience of your current context, run: {VIEW}='{{..certificate-authority-data}}' \
         | base64 -d | keystone-webhook issuer cluster-config --output audiences \
         --certificate-authority /dev/stdin --server {server}"
    )
}

#[derive(Args)]
#[command(next_help_heading = "Cluster tokens")]
pub struct ClusterTokenOptions {
    /// Accept this issuer's tokens; without --keystone-url, accept no others
    #[arg(long, value_name = "URL", value_parser = ISSUER_URL)]
    pub issuer_url: Option<IssuerUrl>,
    /// Trust these CAs for the issuer, in place of the system's
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "issuer_url")]
    pub issuer_ca_file: Option<PathBuf>,
    /// This cluster's audience, from `issuer cluster-config --output audiences` (repeatable)
    #[arg(long, value_name = "AUDIENCE", value_parser = audience, requires = "issuer_url")]
    pub audience: Vec<String>,
}

impl ClusterTokenOptions {
    /// The way to the issuer, if one is named.
    pub fn discovery(&self) -> anyhow::Result<Option<Discovery>> {
        let discovery = |url: &IssuerUrl| {
            let variables = Variables::among(std::env::vars_os());
            Discovery::new(url.clone(), self.issuer_ca_file.clone(), variables)
        };
        self.issuer_url.as_ref().map(discovery).transpose().context("--issuer-ca-file")
    }
}

/// clap's own parser would quote a wrong URL, which may hold a password.
#[derive(Clone)]
pub struct UrlParser<T>(fn(&str) -> Result<T, String>);

pub const ISSUER_URL: UrlParser<IssuerUrl> =
    UrlParser(|text| text.parse().map_err(|why| format!("--issuer-url is wrong: {why}")));

const PUBLIC_KEYSTONE_URL: UrlParser<Endpoint> = UrlParser(|text| {
    if text.matches("://").count() > 1 || text.contains(',') {
        return Err("--public-keystone-url takes one URL; repeat the flag for more".into());
    }
    text.parse().map_err(|why| format!("--public-keystone-url {why}"))
});

impl<T: Clone + Send + Sync + 'static> clap::builder::TypedValueParser for UrlParser<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        text: &std::ffi::OsStr,
    ) -> Result<T, clap::Error> {
        self.0(&text.to_string_lossy()).map_err(|problem| {
            clap::Error::raw(clap::error::ErrorKind::InvalidValue, problem + "\n").with_cmd(command)
        })
    }
}

fn audience(text: &str) -> Result<String, String> {
    let problem =
        || format!("an audience has 1 to {MAX_AUDIENCE_BYTES} ASCII characters, and no space");
    is_audience(text).then(|| text.to_owned()).ok_or_else(problem)
}

#[derive(Args)]
#[command(next_help_heading = "Policy and sync")]
pub struct DocumentOptions {
    /// Authorization policy (JSON), reloaded when it changes; beats the ConfigMap
    #[arg(long, env = "KEYSTONE_POLICY_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    keystone_policy_file: Option<OsString>,
    /// ConfigMap in kube-system with the policy under the key "policies"
    #[arg(long, env = "KEYSTONE_POLICY_CONFIGMAP_NAME", value_name = "NAME", value_parser = config_map_name)]
    policy_configmap_name: Option<String>,
    /// Role mappings and sync settings (YAML), reloaded when they change; beats the ConfigMap
    #[arg(long, env = "KEYSTONE_SYNC_CONFIG_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    sync_config_file: Option<OsString>,
    /// ConfigMap in kube-system with the sync config under the key "syncConfig"
    #[arg(long, env = "KEYSTONE_SYNC_CONFIGMAP_NAME", value_name = "NAME", value_parser = config_map_name)]
    sync_configmap_name: Option<String>,
    /// How long sync keeps per-user RoleBindings beside the group bindings that replace them
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = duration(Duration::from_secs(1), MAX_CONVERSION_DELAY))]
    pub sync_conversion_delay: Duration,
    /// How to reach the cluster, for ConfigMaps and sync [default: the pod's service account]
    #[arg(long, env = "KEYSTONE_KUBECONFIG_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Option<OsString>,
}

impl DocumentOptions {
    /// Where the policy is, if there is one.
    pub fn policy(&self) -> Option<Source> {
        source(self.keystone_policy_file.as_ref(), self.policy_configmap_name.as_ref())
    }

    /// Where the sync config is, if there is one.
    pub fn sync_config(&self) -> Option<Source> {
        source(self.sync_config_file.as_ref(), self.sync_configmap_name.as_ref())
    }

    /// The cluster, with no client built yet.
    pub fn cluster(&self) -> Cluster {
        Cluster::new(path_if_set(self.kubeconfig.as_ref()))
    }
}

fn source(file: Option<&OsString>, config_map: Option<&String>) -> Option<Source> {
    let config_map = config_map.filter(|name| !name.is_empty()).cloned();
    let Some(file) = path_if_set(file) else {
        return config_map.map(Source::ConfigMap);
    };
    if let Some(name) = config_map {
        tracing::warn!("configmap/{name} is ignored, because a file is given too");
    }
    Some(Source::File(file))
}

/// The name goes into a field selector, where other characters have a meaning.
fn config_map_name(name: &str) -> Result<String, &'static str> {
    if name.len() > 253
        || !name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    {
        return Err("give the bare name: up to 253 lower-case letters, digits, '-' and '.'");
    }
    Ok(name.to_owned())
}

#[derive(Args)]
#[command(next_help_heading = "Log")]
pub struct LogOptions {
    /// Verbosity; 4 and above adds each token refused locally and each failed connection
    #[arg(short = 'v', long = "v", value_name = "N", default_value_t = 0)]
    pub verbosity: u32,
    /// Format of the lines on stderr
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Text,
    Json,
}

impl LogOptions {
    pub fn start(&self) -> anyhow::Result<Log> {
        logging::start(self.verbosity >= DEBUG_VERBOSITY, matches!(self.log_format, Format::Json))
    }
}

/// The path in a flag or variable. Manifests write an empty one for "not set".
fn path_if_set(value: Option<&OsString>) -> Option<PathBuf> {
    value.filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Reads a duration with a unit, from `min` to `max`.
fn duration(min: Duration, max: Duration) -> impl Fn(&str) -> Result<Duration, String> + Clone {
    move |text| match humantime::parse_duration(text).map_err(|error| error.to_string())? {
        short if short < min => Err(format!("the least is {}", humantime::format_duration(min))),
        long if long > max => Err(format!("the most is {}", humantime::format_duration(max))),
        duration => Ok(duration),
    }
}

/// Parses one group of flags from a command line that starts with the program's name.
#[cfg(test)]
pub fn parse<T: Args>(line: &str) -> Result<T, clap::Error> {
    let command = T::augment_args(clap::Command::new("test"));
    T::from_arg_matches(&command.try_get_matches_from(line.split(' '))?)
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::identity::{Account, Refusal};

    #[test]
    fn durations_have_a_unit_and_a_range() {
        let cache_ttl = duration(Duration::ZERO, MAX_CACHE_TTL);
        let keystone_timeout = duration(Duration::from_millis(1), MAX_KEYSTONE_TIMEOUT);
        assert_eq!(cache_ttl("0s"), Ok(Duration::ZERO));
        assert_eq!(cache_ttl("1m30s"), Ok(Duration::from_secs(90)));
        assert_eq!(cache_ttl("500000000000y").ok(), None);
        assert!(cache_ttl("30").unwrap_err().contains("unit"));
        assert_eq!(keystone_timeout("61s").unwrap_err(), "the most is 1m");
        assert_eq!(keystone_timeout("0s").unwrap_err(), "the least is 1ms");
    }

    #[test]
    fn a_repeated_flag_overrides_and_a_list_grows() {
        let line = "w --listen a:1 --listen b:2 --allow-project p,q --allow-project r";
        let options = crate::commands::Cli::parse_from(line.split(' ')).common;
        assert_eq!(options.server.listen, "b:2");
        assert_eq!(options.identity.admission.allow_project, ["p", "q", "r"]);
    }

    /// The flags that would have to be added to admit a user of domain `d` in project `p`.
    fn missing(flags: &str) -> String {
        let options: AdmissionOptions = parse(&format!("w {flags}")).unwrap();
        let mut account = Account::example(&[]);
        (account.project_id, account.user_domain_id) = ("p".into(), "d".into());
        match options.admission().unwrap().admit(&account) {
            Ok(()) => String::new(),
            Err(Refusal::NotAdmitted(flags)) => flags,
            Err(other) => panic!("{other}"),
        }
    }

    #[test]
    fn each_kind_that_is_given_must_hold() {
        assert_eq!(missing("--allow-all"), "");
        assert_eq!(missing("--allow-project q --allow-project p"), "");
        assert_eq!(missing("--allow-domain d"), "");
        assert_eq!(missing("--allow-domain p"), "--allow-domain d");
        assert_eq!(missing("--allow-project p --allow-domain e"), "--allow-domain d");
        assert_eq!(missing("--allow-project q --allow-domain d"), "--allow-project p");
        assert_eq!(
            missing("--allow-project q --allow-domain e"),
            "--allow-project p --allow-domain d"
        );
    }

    fn policy(flags: &str) -> Result<Option<Source>, clap::Error> {
        Ok(parse::<DocumentOptions>(&format!("w {flags}"))?.policy())
    }

    #[test]
    fn a_file_beats_a_config_map_and_an_empty_value_is_unset() {
        let both = policy("--keystone-policy-file=f --policy-configmap-name=c");
        assert_eq!(both.unwrap(), Some(Source::File("f".into())));
        let empty_file = policy("--keystone-policy-file= --policy-configmap-name=c");
        assert_eq!(empty_file.unwrap(), Some(Source::ConfigMap("c".into())));
        assert_eq!(policy("--keystone-policy-file= --policy-configmap-name=").unwrap(), None);
    }

    #[test]
    fn rejects_a_name_that_no_config_map_has() {
        assert!(policy("--policy-configmap-name=kube-system/policy").is_err());
        assert!(policy("--policy-configmap-name=a,b=c").is_err());
    }
}
