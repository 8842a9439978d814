//! Follows a document in a file or ConfigMap, and keeps its last good value.
//!
//! Reviews read the value with [`Watched::current`], which takes no lock. A new version is parsed
//! on another thread and then swapped in.

mod config_map;
mod file;

mod poll;
mod watched;

use std::path::PathBuf;
use std::sync::Arc;

pub use self::config_map::NAMESPACE;

pub use self::poll::each_second;
pub use self::watched::Watched;
use crate::cluster::Cluster;
use crate::document::{Document, Findings};
use crate::readiness::Readiness;

/// Where a document is.
#[derive(Debug, PartialEq)]
pub enum Source {
    File(PathBuf),
    /// By its name, in `kube-system`.
    ConfigMap(String),
}

/// Starts to follow `source`, if there is one.
///
/// A file is read before this returns, and a broken one is an error. A ConfigMap loads in the
/// background, since the API server may be waiting for this webhook to listen.
pub async fn start<T: Document>(
    source: Option<Source>,
    cluster: &Cluster,

    readiness: &Readiness,
) -> anyhow::Result<Option<Arc<Watched<T>>>> {
    let Some(source) = source else {
        return Ok(None);
    };
    let watched = Arc::new(Watched::new(readiness));
    match source {
        Source::File(path) => file::watch(watched.clone(), path)?,
        Source::ConfigMap(name) => {
            let client = cluster.client().await?;
            tokio::spawn(config_map::watch(watched.clone(), client, name));
        }
    }
    Ok(Some(watched))
}

/// The document as it is now, for a command that does not follow it.
pub async fn read_once<T: Document>(
    source: &Source,
    cluster: &Cluster,
) -> anyhow::Result<(T, Findings)> {
    let mut findings = Findings::default();
    let text = match source {
        Source::File(path) => Some(keystone_shared::text::read(path, T::MAX_BYTES)?),
        Source::ConfigMap(name) => config_map::read::<T>(cluster.client().await?, name).await?,
    };
    let value = match text {
        Some(text) => T::parse(&text, &mut findings),
        None => {
            findings.warn(
                None,
                format_args!(
                    "it has no key {}, so the config is empty",
                    T::CONFIG_MAP_KEY
                ),
            );
            T::default()
        }
    };
    Ok((value, findings))
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::ConfigMap(name) => write!(f, "configmap/{name}"),
        }
    }
}
