//! The Kubernetes client, built only when a ConfigMap or sync first needs it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use keystone_shared::{text, yaml};
use kube::config::{AuthInfo, InClusterError, KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};
use rustls::crypto::aws_lc_rs::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use secrecy::ExposeSecret;
use tokio::sync::OnceCell;

use crate::key_pair;

/// A watch is renewed this often, so that a dead connection cannot hide an edit for long.
pub const WATCH_SECONDS: u32 = 50;
const MAX_READ_TIME: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);
const MAX_CONNECT_TIME: Duration = Duration::from_secs(5);
pub const MAX_REQUEST_TIME: Duration = Duration::from_secs(15);
const MAX_KUBECONFIG_BYTES: usize = 1 << 20;

/// Why there is no client.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error(
        "ConfigMaps and sync need the cluster, and this is no pod: {0}\n\
         hint: pass --kubeconfig, or set KEYSTONE_KUBECONFIG_FILE"
    )]
    NotInPod(InClusterError),
    #[error(transparent)]
    Unreadable(#[from] text::ReadError),
    #[error("{}:{}: {}", path.display(), cause.line, cause.problem)]
    NotYaml { path: PathBuf, cause: yaml::Error },
    /// The parser's message is left out: it quotes the file, which holds credentials.
    #[error("{} is YAML, but not a kubeconfig", .0.display())]
    NotKubeconfig(PathBuf),
    #[error("cannot use the kubeconfig {}: {cause}", path.display())]
    Unusable { path: PathBuf, cause: Box<KubeconfigError> },
    #[error("cannot use the kubeconfig {}: its client key does not go with its certificate", .0.display())]
    OtherKey(PathBuf),
    #[error("cannot use the cluster's credentials: {}", describe(.0))]
    Credentials(Box<kube::Error>),
}

/// The cluster that holds the ConfigMaps, and that sync writes to.
pub struct Cluster {
    kubeconfig: Option<PathBuf>,
    client: OnceCell<Client>,
}

impl Cluster {
    /// With no `kubeconfig`, the client uses the pod's service account.
    pub fn new(kubeconfig: Option<PathBuf>) -> Self {
        Self { kubeconfig, client: OnceCell::new() }
    }

    /// The client. Building it sends no request, so this works while the API server is down.
    pub async fn client(&self) -> Result<Client, ClientError> {
        self.client.get_or_try_init(|| self.build()).await.cloned()
    }

    async fn build(&self) -> Result<Client, ClientError> {
        key_pair::leave_the_check_to_us();
        let mut config = match &self.kubeconfig {
            Some(path) => from_file(path).await?,
            None => Config::incluster().map_err(ClientError::NotInPod)?,
        };
        config.connect_timeout = Some(MAX_CONNECT_TIME);
        config.read_timeout = Some(MAX_READ_TIME);
        config.reset_reader_on_write = true;
        // Callers back off by themselves.
        config.default_retry = false;
        // HTTPS_PROXY is meant for Keystone. The API server is reached directly.
        config.proxy_url = None;
        Client::try_from(config).map_err(|error| ClientError::Credentials(error.into()))
    }
}

async fn from_file(path: &Path) -> Result<Config, ClientError> {
    let text = text::read(path, MAX_KUBECONFIG_BYTES)?;
    yaml::Document::parse(&text)
        .map_err(|cause| ClientError::NotYaml { path: path.into(), cause })?;
    let unusable = |error| match error {
        KubeconfigError::Parse(_) => ClientError::NotKubeconfig(path.into()),
        cause => ClientError::Unusable { path: path.into(), cause: cause.into() },
    };
    let kubeconfig = Kubeconfig::read_from(path).map_err(unusable)?;
    let options = KubeConfigOptions::default();
    let config = Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(unusable)?;
    match is_key_certified(&config.auth_info) {
        Some(false) => Err(ClientError::OtherKey(path.into())),
        _ => Ok(config),
    }
}

/// `None` if there is no pair, or one whose fault the Kubernetes client will name.
fn is_key_certified(user: &AuthInfo) -> Option<bool> {
    let pem = |data: Option<&str>, file: &Option<String>| match data {
        Some(data) => STANDARD.decode(data).ok(),
        None => {
            Some(text::read(Path::new(file.as_ref()?), MAX_KUBECONFIG_BYTES).ok()?.into_bytes())
        }
    };
    let certificate = pem(user.client_certificate_data.as_deref(), &user.client_certificate)?;
    let key = pem(user.client_key_data.as_ref().map(|it| it.expose_secret()), &user.client_key)?;
    let key = any_supported_type(&PrivateKeyDer::from_pem_slice(&key).ok()?).ok()?;
    Some(key_pair::certifies(&CertificateDer::from_pem_slice(&certificate).ok()?, &*key))
}

/// The answer to one request, which is made to `purpose`.
pub async fn answer<T>(
    purpose: &str,
    request: impl Future<Output = kube::Result<T>>,
) -> anyhow::Result<T> {
    let answer = tokio::time::timeout(MAX_REQUEST_TIME, request).await;
    let answer = answer.context("the API server did not answer")?;
    answer.map_err(|error| anyhow!("cannot {purpose}: {}", describe(&error)))
}

/// The API server's own words, or else the innermost cause.
pub fn describe(error: &kube::Error) -> String {
    if let kube::Error::Api(status) = error {
        return format!("{} (HTTP {})", status.message, status.code);
    }
    let mut cause: &dyn std::error::Error = error;
    while let Some(deeper) = cause.source() {
        cause = deeper;
    }
    cause.to_string()
}
