//! A document in a watched file or ConfigMap, and the last good value that it held.
//!
//! [`Source::watch`] starts the watching. Reviews read the value with [`Source::current`], which
//! takes no lock, while a new version is parsed on another thread and then swapped in.

mod args;
mod cluster;
mod config_map;
mod file;
mod findings;
mod status;

use std::path::PathBuf;
use std::sync::Arc;

use arc_swap::ArcSwapOption;

pub use args::SourceArgs;
pub use cluster::{Cluster, describe};
pub use findings::Findings;
pub use status::SourceMetrics;
use status::{State, Status};

/// Warnings logged for each load. `policy check` lists them all.
const LOGGED_WARNINGS: usize = 20;

/// A format that a [`Source`] can hold. The default value stands for a deleted document.
pub trait Document: Default + Send + Sync + 'static {
    /// Its name in logs and metrics.
    const NAME: &'static str;
    const CONFIG_MAP_KEY: &'static str;
    const MAX_BYTES: usize;

    /// The value is of no use if an error was added to `findings`.
    fn parse(text: &str, findings: &mut Findings) -> Self;

    fn rules(&self) -> usize;
}

#[derive(Debug, PartialEq)]
pub enum Place {
    File(PathBuf),
    /// By its name, in `kube-system`.
    ConfigMap(String),
}

pub struct Source<T> {
    value: ArcSwapOption<T>,
    status: Status,
}

impl<T: Document> Source<T> {
    /// A file is read before this returns, and a broken one is an error. A ConfigMap loads in the
    /// background, since the API server may be waiting for this webhook to listen.
    pub async fn watch(
        place: Option<Place>,
        cluster: &Cluster,
        metrics: &SourceMetrics,
    ) -> anyhow::Result<Option<Arc<Self>>> {
        let Some(place) = place else {
            return Ok(None);
        };
        let source = Arc::new(Self {
            value: ArcSwapOption::empty(),
            status: metrics.of(T::NAME),
        });
        match place {
            Place::File(path) => file::watch(source.clone(), path).map_err(anyhow::Error::msg)?,
            Place::ConfigMap(name) => {
                let client = cluster.client().await?;
                tokio::spawn(config_map::watch(source.clone(), client, name));
            }
        }
        Ok(Some(source))
    }

    /// Nothing, until the document has loaded once.
    pub fn current(&self) -> Option<Arc<T>> {
        self.value.load_full()
    }

    /// Puts `text` in force, or gives its first error.
    fn load(&self, place: &str, text: &str) -> Result<(), String> {
        let mut findings = Findings::default();
        let value = T::parse(text, &mut findings);
        if let Some(error) = findings.errors.first(place) {
            return Err(error);
        }
        for warning in findings.warnings.located(place).take(LOGGED_WARNINGS) {
            tracing::warn!(config = T::NAME, "{warning}");
        }
        let (rules, warnings) = (value.rules(), findings.warnings.count());
        self.replace(value, State::Current);
        self.status.count_load();
        tracing::info!(
            config = T::NAME,
            from = place,
            rules,
            warnings,
            "config loaded"
        );
        Ok(())
    }

    fn replace(&self, value: T, state: State) {
        let rules = value.rules();
        self.value.store(Some(Arc::new(value)));
        self.status.replaced(rules);
        self.status.enter(state);
    }

    fn reject(&self, problem: &str) {
        let outcome = match self.current() {
            Some(_) => "the last good one stays in force",
            None => "none is in force",
        };
        tracing::error!(config = T::NAME, problem, "config rejected; {outcome}");
        self.status.count_rejection();
        self.status.enter(State::Broken);
    }
}
