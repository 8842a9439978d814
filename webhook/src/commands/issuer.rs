//! `issuer`: its keys, its server, and the config of a cluster that trusts it.

use std::collections::BTreeSet;
use std::path::{self, Path, PathBuf};

use anyhow::{Context, bail};
use chrono::Utc;
use clap::{Args, Subcommand, ValueEnum, ValueHint};
use keystone_shared::cluster_token::{IssuerUrl, MAX_BUNDLE_BYTES, audience};
use keystone_shared::{read_certificates_as_pem, text};

use super::options::{AdmissionOptions, CommonOptions, ISSUER_URL, IssuerOptions};
use super::serve::{self, RoleOptions};
use super::{UsageError, print};
use crate::document::Document;
use crate::identity::Admission;
use crate::identity::names::RESERVED_PREFIXES;
use crate::issuer::{ClusterConfig, KeyAlgorithm, KeyFolder};
use crate::logging;
use crate::sync::SyncConfig;

const SERVE_EXAMPLE: &str = "\
Example:
  keystone-webhook issuer serve --issuer-url https://login.example.com \\
    --signing-keys keys --keystone-url https://keystone.example.com/v3 --allow-all \\
    --tls-cert-file tls.crt --tls-private-key-file tls.key";

#[derive(Subcommand)]
pub enum IssuerCommand {
    /// Add a signing key; the first signs at once, and a later one after 10 minutes
    #[command(after_help = "Example:\n  keystone-webhook issuer new-key /etc/keystone-issuer/keys")]
    NewKey {
        /// The folder of keys, which is made if it is missing
        #[arg(value_hint = ValueHint::DirPath)]
        dir: PathBuf,
        /// RS256 is for clusters that take no other [default: that of the folder's newest key, or ES256]
        #[arg(long, value_enum, value_name = "NAME", ignore_case = true)]
        algorithm: Option<KeyAlgorithm>,
    },
    /// Trade Keystone tokens for short tokens that are good at one cluster
    #[command(args_override_self = true, after_help = SERVE_EXAMPLE)]
    Serve(Box<ServeOptions>),
    /// Print the file for a cluster's --authentication-config, or its --oidc-* flags
    #[command(after_help = CLUSTER_CONFIG_EXAMPLE)]
    ClusterConfig(Box<ClusterConfigOptions>),
}

#[derive(Args)]
pub struct ServeOptions {
    /// The https URL at which users and clusters reach this issuer
    #[arg(long, value_name = "URL", value_parser = ISSUER_URL)]
    issuer_url: IssuerUrl,
    #[command(flatten)]
    issuer: IssuerOptions,
    #[command(flatten)]
    common: CommonOptions,
}

impl IssuerCommand {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::NewKey { dir, algorithm } => new_key(&dir, algorithm),
            Self::Serve(options) => {
                serve::run(options.common, RoleOptions::Issuer(options.issuer, options.issuer_url))
            }
            Self::ClusterConfig(options) => cluster_config(&options),
        }
    }
}

fn new_key(folder: &Path, algorithm: Option<KeyAlgorithm>) -> anyhow::Result<()> {
    let (path, key) = KeyFolder::add_key(folder, algorithm, Utc::now())?;
    let (time, algorithm) = (key.signs_from, key.algorithm.jws());
    let line = format!("{} signs from {time} with {algorithm:?}\n", path.display());
    Ok(print(line.as_bytes())?)
}

const MAX_PREFIX_BYTES: usize = 128;

const CLUSTER_CONFIG_EXAMPLE: &str = "\
Example:
  keystone-webhook issuer cluster-config --issuer-url https://login.example.com \\
    --server https://k8s.example.com:6443 --certificate-authority /etc/kubernetes/pki/ca.crt \\
    --allow-project 8d3c1f0a5b7e4c29a6f1d2e3b4c5a697 > authentication.yaml";

#[derive(Args)]
pub struct ClusterConfigOptions {
    /// The issuer's URL [required, except for --output audiences]
    #[arg(long, value_name = "URL", value_parser = ISSUER_URL)]
    issuer_url: Option<IssuerUrl>,
    /// Let the API server trust these CAs for the issuer, in place of its system's
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    issuer_ca_file: Option<PathBuf>,
    /// The cluster's URL, as users' kubeconfigs have it (repeatable)
    #[arg(long, value_name = "URL", required = true)]
    server: Vec<String>,
    /// The cluster's CA bundle, as users' kubeconfigs have it (repeatable) [default: the system's CAs]
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    certificate_authority: Vec<PathBuf>,
    /// The tls-server-name in users' kubeconfigs, which stands in for each URL's host (repeatable)
    #[arg(long, value_name = "NAME")]
    tls_server_name: Vec<String>,
    #[command(flatten)]
    admission: AdmissionOptions,
    /// Also enforce this sync config's admission, as it is now
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    sync_config_file: Option<PathBuf>,
    /// Put this before each username and group, for an API server that trusts several issuers
    #[arg(long, value_name = "TEXT", value_parser = prefix)]
    prefix: Option<String>,
    /// The file's version; v1 needs Kubernetes 1.34
    #[arg(long, value_name = "VERSION", default_value = "v1beta1", value_parser = ["v1", "v1beta1"])]
    api_version: String,
    /// The file, the API server's --oidc-* flags, or only the audiences
    #[arg(long, short, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Yaml,
    Flags,
    Audiences,
}

/// It sends no request.
fn cluster_config(options: &ClusterConfigOptions) -> anyhow::Result<()> {
    let _log = logging::start(false, false)?;
    let audiences = audiences(options)?;
    let text = match options.output {
        Format::Audiences => audiences.iter().map(|it| format!("{it}\n")).collect(),
        Format::Yaml => config(options, audiences)?.yaml()?,
        Format::Flags => {
            let ca_file = options.issuer_ca_file.as_ref().map(path::absolute).transpose()?;
            config(options, audiences)?.flags(ca_file.as_deref()).map_err(|what| {
                let hint = "leave that out, or give the cluster the file of --output yaml";
                UsageError::new(format!("the --oidc-* flags cannot {what}"), hint)
            })?
        }
    };
    Ok(print(text.as_bytes())?)
}

fn config(
    options: &ClusterConfigOptions,
    audiences: BTreeSet<String>,
) -> anyhow::Result<ClusterConfig> {
    let issuer = options.issuer_url.clone().ok_or_else(|| {
        UsageError::new("--issuer-url is required", "pass the URL that the issuer is started with")
    })?;
    let flags = &options.admission;
    let mut ids = flags.allow_project.iter().chain(&flags.allow_domain);
    if let Some(id) = ids.find(|id| !id.bytes().all(|byte| byte.is_ascii_graphic())) {
        let hint = "--allow-project and --allow-domain take ids, and not names";
        return Err(UsageError::new(format!("{id:?} is not an id"), hint).into());
    }
    let mut admissions = vec![flags.admission()?];
    if let Some(path) = &options.sync_config_file {
        admissions.push(admission_in(path).context("--sync-config-file")?);
    }
    Ok(ClusterConfig {
        api_version: options.api_version.clone(),
        issuer,
        issuer_ca: options
            .issuer_ca_file
            .as_deref()
            .map(read_certificates_as_pem)
            .transpose()
            .context("--issuer-ca-file")?,
        audiences,
        admissions,
        prefix: options.prefix.clone().unwrap_or_default(),
    })
}

fn admission_in(path: &Path) -> anyhow::Result<Admission> {
    let (config, findings) = SyncConfig::from_file(path)?;
    let name = path.display().to_string();
    if let Some(error) = findings.errors.first(&name) {
        bail!(error);
    }
    // Such as a whole ConfigMap, whose admission would be lost.
    if let Some(warning) = findings.warnings.first(&name)
        && config.admission == Admission::default()
    {
        bail!("it has no admission, and may not be a sync config: {warning}");
    }
    for warning in findings.warnings.located(&name) {
        tracing::warn!(warning, "the sync config may be wrong");
    }
    if !config.role_mappings.is_empty() || config.writes_to_cluster() {
        tracing::warn!(
            "only the sync config's admission is copied; role mappings and sync need the webhook"
        );
    }
    Ok(config.admission)
}

fn prefix(text: &str) -> Result<String, String> {
    if !(1..=MAX_PREFIX_BYTES).contains(&text.len())
        || !text.bytes().all(|it| it.is_ascii_graphic())
    {
        return Err(format!("a prefix has 1 to {MAX_PREFIX_BYTES} ASCII characters, and no space"));
    }
    let overlaps = |reserved: &&str| reserved.starts_with(text) || text.starts_with(reserved);
    match RESERVED_PREFIXES.into_iter().find(overlaps) {
        Some(reserved) => Err(format!("it could make a name that starts with {reserved}")),
        None => Ok(text.to_owned()),
    }
}

/// One for each mix of a server, a name and a bundle.
fn audiences(options: &ClusterConfigOptions) -> anyhow::Result<BTreeSet<String>> {
    let bundles =
        options.certificate_authority.iter().map(|path| text::read(path, MAX_BUNDLE_BYTES));
    let bundles: Vec<String> = bundles.collect::<Result<_, _>>()?;
    let mut audiences = BTreeSet::new();
    for server in &options.server {
        for name in each_or_none(&options.tls_server_name) {
            for bundle in each_or_none(&bundles) {
                audiences.insert(audience(server, name, bundle.map(str::as_bytes)).map_err(|why| UsageError::new(format!("the cluster has no audience, since {why}"), "copy --server, --certificate-authority and --tls-server-name from a kubeconfig that works"))?);
            }
        }
    }
    Ok(audiences)
}

fn each_or_none(values: &[String]) -> impl Iterator<Item = Option<&str>> {
    values.iter().map(|it| Some(it.as_str())).chain(values.is_empty().then_some(None))
}
