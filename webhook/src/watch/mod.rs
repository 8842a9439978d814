//! Follows a document in a file or ConfigMap, and keeps its last good value.
//!
//! Reviews read the value with [`Watched::current`], which takes no lock. A new version is parsed
//! on another thread and then swapped in.

mod config_map;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::bail;
use arc_swap::ArcSwapOption;
use keystone_shared::text::{self, ReadError};

pub use self::config_map::NAMESPACE;
use crate::cluster::Cluster;
use crate::document::{Document, Findings};
use crate::metrics::metrics;
use crate::readiness::{Prerequisite, Readiness};
use crate::reload;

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
        Source::File(path) => follow_file(watched.clone(), path)?,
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
    match source {
        Source::File(path) => Ok(T::from_file(path)?),
        Source::ConfigMap(name) => config_map::read(cluster.client().await?, name).await,
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::ConfigMap(name) => write!(f, "configmap/{name}"),
        }
    }
}

/// For each load. `policy check` lists them all.
const MAX_LOGGED_WARNINGS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// The ConfigMap has not been read yet.
    Waiting,
    Current,
    /// The newest version was rejected.
    Broken,
    Deleted,
}

/// The last good value of a document.
pub struct Watched<T> {
    value: ArcSwapOption<T>,
    first_load: Prerequisite,
}

impl<T: Document> Watched<T> {
    fn new(readiness: &Readiness) -> Self {
        let watched = Self {
            value: ArcSwapOption::empty(),
            first_load: readiness.require(format!("the {} config has not loaded yet", T::NAME)),
        };
        // Only a config that is given has series.
        metrics().config_loads.with([T::NAME, "loaded"]);
        metrics().config_loads.with([T::NAME, "rejected"]);
        metrics().config_watch_errors.with([T::NAME]);
        metrics().config_loaded_timestamp_seconds.with([T::NAME]);
        metrics().config_rules.with([T::NAME]);
        watched.enter(State::Waiting);
        watched
    }

    fn enter(&self, entered: State) {
        for (state, name) in [
            (State::Waiting, "waiting"),
            (State::Current, "current"),
            (State::Broken, "broken"),
            (State::Deleted, "deleted"),
        ] {
            metrics().config_state.with([T::NAME, name]).set((state == entered).into());
        }
    }

    /// `None` until the document has loaded once.
    pub fn current(&self) -> Option<Arc<T>> {
        self.value.load_full()
    }

    /// Puts `text` in force unless it has an error. `from` names the file or ConfigMap.
    fn load(&self, from: &str, text: &str) -> anyhow::Result<()> {
        let (value, findings) = T::from_text(text);
        if let Some(error) = findings.errors.first(from) {
            bail!(error);
        }
        let rules = value.rules();
        self.replace(value, State::Current, from, &findings);
        let warnings = findings.warnings.count();
        metrics().config_loads.with([T::NAME, "loaded"]).inc();
        tracing::info!(config = T::NAME, from, rules, warnings, "config loaded");
        Ok(())
    }

    /// Puts the empty value in force, since `from` holds no document.
    fn clear(&self, from: &str, state: State) {
        self.replace(T::default(), state, from, &Findings::default());
    }

    /// Says why there is no value, if there is none. `cause` must not quote the document.
    fn explain(&self, cause: &str) {
        let name = T::NAME;
        self.first_load.explain(format!("the {name} config has not loaded yet: {cause}"));
    }

    fn replace(&self, mut value: T, state: State, from: &str, findings: &Findings) {
        // Kept apart, so that a flood of other warnings cannot hide these.
        let mut changes = Findings::default();
        if let Some(previous) = self.current() {
            value.follow(&previous, &mut changes);
        }
        let warnings = findings.warnings.located(from).take(MAX_LOGGED_WARNINGS);
        for warning in warnings.chain(changes.warnings.located(from)) {
            tracing::warn!(config = T::NAME, "{warning}");
        }
        let rules = value.rules();
        self.value.store(Some(Arc::new(value)));
        metrics().config_rules.with([T::NAME]).set(rules as i64);
        let now = chrono::Utc::now().timestamp();
        metrics().config_loaded_timestamp_seconds.with([T::NAME]).set(now);
        self.enter(state);
        self.first_load.meet();
    }

    fn reject(&self, problem: &str) {
        let outcome = match self.current() {
            Some(_) => "the last good one stays in force",
            None => "none is in force",
        };
        tracing::error!(config = T::NAME, problem, "config rejected; {outcome}");
        self.explain("it is broken, and the log says where");
        metrics().config_loads.with([T::NAME, "rejected"]).inc();
        self.enter(State::Broken);
    }
}

/// Loads the file, and then follows it.
fn follow_file<T: Document>(watched: Arc<Watched<T>>, path: PathBuf) -> anyhow::Result<()> {
    // A pipe, as in `<(render-policy)`, can be read only once.
    let (is_pipe, reporter) = (!path.is_file(), Arc::clone(&watched));
    let mut file = WatchedFile::new(path);
    let reload = move || match is_pipe && watched.current().is_some() {
        true => Ok(()),
        false => file.poll(&watched),
    };
    reload::start(reload, move |problem| problem.into_iter().for_each(|it| reporter.reject(it)))
        .map(drop)
}

/// What changes when a file is written or replaced.
#[derive(Clone, PartialEq)]
struct Stamp {
    length: u64,
    modified: Option<SystemTime>,
    /// Tools such as `cp -p` keep the time of modification, but cannot keep these.
    #[cfg(unix)]
    inode_and_change_time: (u64, i64, i64),
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        #[cfg(unix)]
        use std::os::unix::fs::MetadataExt;

        let file = fs::metadata(path).ok()?;
        Some(Self {
            length: file.len(),
            modified: file.modified().ok(),
            #[cfg(unix)]
            inode_and_change_time: (file.ino(), file.ctime(), file.ctime_nsec()),
        })
    }
}

struct WatchedFile {
    path: PathBuf,
    at_last_poll: Option<Stamp>,
    /// Of the version that was last loaded or rejected. `None` after a failed read.
    handled: Option<Stamp>,
}

impl WatchedFile {
    fn new(path: PathBuf) -> Self {
        Self { at_last_poll: Stamp::of(&path), handled: None, path }
    }

    /// It fails if the first version is broken, or if the file cannot be read.
    fn poll<T: Document>(&mut self, watched: &Watched<T>) -> anyhow::Result<()> {
        let (stamp, has_loaded) = (Stamp::of(&self.path), watched.current().is_some());
        // Half of a YAML file is often valid YAML, so a file is read only once it stops changing.
        let at_rest = stamp == std::mem::replace(&mut self.at_last_poll, stamp.clone());
        if has_loaded && (!at_rest || (stamp.is_some() && stamp == self.handled)) {
            return Ok(());
        }
        let read = text::read(&self.path, T::MAX_BYTES);
        if has_loaded && Stamp::of(&self.path) != stamp {
            return Ok(());
        }
        // A failed read can clear up with no change to the file, so it is tried again.
        let is_unread = matches!(read, Err(ReadError::Io { .. }));
        self.handled = stamp.filter(|_| !is_unread);
        let from = self.path.display().to_string();
        match read.map_err(Into::into).and_then(|text| watched.load(&from, &text)) {
            Err(error) if has_loaded && !is_unread => watched.reject(&error.to_string()),
            outcome => outcome?,
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A JSON list of objects.
    #[derive(Default)]
    struct Objects(Vec<serde_json::Map<String, serde_json::Value>>);

    impl Document for Objects {
        const NAME: &'static str = "objects";
        const CONFIG_MAP_KEY: &'static str = "objects";
        const MAX_BYTES: usize = 1024;

        fn parse(text: &str, findings: &mut Findings) -> Self {
            let parsed = serde_json::from_str(text).map_err(|error| findings.error(None, error));
            Self(parsed.unwrap_or_default())
        }

        fn rules(&self) -> usize {
            self.0.len()
        }
    }

    #[test]
    fn a_file_is_read_once_it_is_at_rest_and_only_a_good_one_counts() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("policy.json");

        let readiness = Readiness::default();
        let watched = Watched::<Objects>::new(&readiness);
        fs::write(&path, "[{}]").unwrap();
        let mut file = WatchedFile::new(path.clone());
        file.poll(&watched).unwrap();
        let mut rules_after_poll = || {
            _ = file.poll(&watched);
            watched.current().unwrap().rules()
        };

        fs::write(&path, "[]").unwrap();
        assert_eq!(rules_after_poll(), 1);
        fs::write(&path, "[{}, {}]").unwrap();
        assert_eq!([rules_after_poll(), rules_after_poll()], [1, 2]);
        fs::write(&path, "[{}, 7, {}]").unwrap();
        assert_eq!([rules_after_poll(), rules_after_poll()], [2, 2]);
        fs::remove_file(&path).unwrap();
        assert_eq!([rules_after_poll(), rules_after_poll()], [2, 2]);
        fs::write(&path, "[{}, {}, {}]").unwrap();
        assert_eq!([rules_after_poll(), rules_after_poll()], [2, 3]);
    }
}
