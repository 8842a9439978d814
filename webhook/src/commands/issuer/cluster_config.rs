//! `issuer cluster-config`: what a cluster needs to accept an issuer's tokens. It sends no request.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use clap::{Args, ValueEnum, ValueHint};
use keystone_shared::cluster_token::{IssuerUrl, MAX_BUNDLE_BYTES, audience};
use keystone_shared::{read_certificates_as_pem, text};

use crate::commands::options::{AdmissionOptions, ISSUER_URL};
use crate::commands::output;
use crate::document::{Document, Findings};
use crate::identity::Admission;
use crate::identity::names::RESERVED_PREFIXES;
use crate::issuer::ClusterConfig;
use crate::logging;
use crate::sync::SyncConfig;
use crate::usage::UsageError;

const MAX_PREFIX_BYTES: usize = 128;

pub const EXAMPLE: &str = "\
Example:
  keystone-webhook issuer cluster-config --issuer-url https://login.example.com \\
    --server https://k8s.example.com:6443 --certificate-authority /etc/kubernetes/pki/ca.crt \\
    --allow-project 8d3c1f0a5b7e4c29a6f1d2e3b4c5a697 > authentication.yaml";

#[derive(Args)]
pub struct Options {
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
    /// v1beta1 is for Kubernetes 1.30 to 1.33
    #[arg(long, value_name = "VERSION", default_value = "v1", value_parser = ["v1", "v1beta1"])]
    api_version: String,
    /// With audiences, only those, one on each line
    #[arg(long, short, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Format {
    #[default]
    Yaml,
    Audiences,
}

pub fn run(options: &Options) -> anyhow::Result<()> {
    let plain = logging::Config {
        debug: false,
        json: false,
    };
    let _log = logging::start(&plain).context("cannot start the log")?;
    let audiences = audiences(options)?;
    let text = match options.output {
        Format::Audiences => audiences.iter().map(|it| format!("{it}\n")).collect(),
        Format::Yaml => config(options, audiences)?.yaml()?,
    };
    Ok(output::print(text.as_bytes())?)
}

fn config(options: &Options, audiences: BTreeSet<String>) -> anyhow::Result<ClusterConfig> {
    let issuer = options.issuer_url.clone().ok_or_else(|| UsageError {
        problem: "--issuer-url is required".into(),
        hint: "pass the URL that the issuer is started with".into(),
    })?;
    let flags = &options.admission;
    let mut ids = flags.allow_project.iter().chain(&flags.allow_domain);
    if let Some(id) = ids.find(|id| !id.bytes().all(|byte| byte.is_ascii_graphic())) {
        let hint = "--allow-project and --allow-domain take ids, and not names".into();
        return Err(UsageError {
            problem: format!("{id:?} is not an id"),
            hint,
        }
        .into());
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
    let (mut findings, name) = (Findings::default(), path.display().to_string());
    let config = SyncConfig::parse(&text::read(path, SyncConfig::MAX_BYTES)?, &mut findings);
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
        return Err(format!(
            "a prefix has 1 to {MAX_PREFIX_BYTES} ASCII characters, and no space"
        ));
    }
    let overlaps = |reserved: &&str| reserved.starts_with(text) || text.starts_with(reserved);
    match RESERVED_PREFIXES.into_iter().find(overlaps) {
        Some(reserved) => Err(format!("it could make a name that starts with {reserved}")),
        None => Ok(text.to_owned()),
    }
}

/// One for each mix of a server, a name and a bundle.
fn audiences(options: &Options) -> anyhow::Result<BTreeSet<String>> {
    let bundles = options
        .certificate_authority
        .iter()
        .map(|path| text::read(path, MAX_BUNDLE_BYTES));
    let bundles: Vec<String> = bundles.collect::<Result<_, _>>()?;
    let mut audiences = BTreeSet::new();
    for server in &options.server {
        for name in each_or_none(&options.tls_server_name) {
            for bundle in each_or_none(&bundles) {
                audiences.insert(audience(server, name, bundle.map(str::as_bytes)).map_err(|why| UsageError {
                    problem: format!("the cluster has no audience, since {why}"),
                    hint: "copy --server, --certificate-authority and --tls-server-name from a kubeconfig that works".into(),
                })?);
            }
        }
    }
    Ok(audiences)
}

fn each_or_none(values: &[String]) -> impl Iterator<Item = Option<&str>> {
    values
        .iter()
        .map(|it| Some(it.as_str()))
        .chain(values.is_empty().then_some(None))
}
