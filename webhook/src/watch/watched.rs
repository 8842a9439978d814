//! The value that is in force, and how a new version replaces it or is rejected.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use keystone_shared::text::{DecodeError, ReadError};

use crate::document::{Document, Findings};
use crate::metrics::metrics;
use crate::readiness::{Prerequisite, Readiness};

/// For each load. `policy check` lists them all.
const MAX_LOGGED_WARNINGS: usize = 20;

/// Why a version of a document was not put in force.
#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Unreadable(#[from] ReadError),
    #[error("{from} has no key {key}")]
    MissingKey { from: String, key: &'static str },
    #[error("{from} has no key {key}, but has {other}")]
    Misnamed {
        from: String,
        key: &'static str,
        other: String,
    },
    #[error("{from}:{}: {cause}", cause.line)]
    NotText { from: String, cause: DecodeError },
    #[error("{first_error}")]
    Invalid { first_error: String },
}

#[derive(Clone, Copy, PartialEq)]
pub enum State {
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
    pub(super) fn new(readiness: &Readiness) -> Self {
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

    pub(super) fn enter(&self, entered: State) {
        for (state, name) in [
            (State::Waiting, "waiting"),
            (State::Current, "current"),
            (State::Broken, "broken"),
            (State::Deleted, "deleted"),
        ] {
            metrics()
                .config_state
                .with([T::NAME, name])
                .set((state == entered).into());
        }
    }

    /// `None` until the document has loaded once.
    pub fn current(&self) -> Option<Arc<T>> {
        self.value.load_full()
    }

    /// Puts `text` in force unless it has an error. `from` names the file or ConfigMap.
    pub(super) fn load(&self, from: &str, text: &str) -> Result<(), LoadError> {
        let mut findings = Findings::default();
        let value = T::parse(text, &mut findings);
        if let Some(first_error) = findings.errors.first(from) {
            return Err(LoadError::Invalid { first_error });
        }
        let rules = value.rules();
        self.replace(value, State::Current, from, &findings);
        let warnings = findings.warnings.count();
        metrics().config_loads.with([T::NAME, "loaded"]).inc();
        tracing::info!(config = T::NAME, from, rules, warnings, "config loaded");
        Ok(())
    }

    /// Puts the empty value in force, since `from` holds no document.
    pub(super) fn clear(&self, from: &str, state: State) {
        self.replace(T::default(), state, from, &Findings::default());
    }

    /// Says why there is no value, if there is none. `cause` must not quote the document.
    pub(super) fn explain(&self, cause: &str) {
        let name = T::NAME;
        self.first_load
            .explain(format!("the {name} config has not loaded yet: {cause}"));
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
        metrics()
            .config_loaded_timestamp_seconds
            .with([T::NAME])
            .set(now);
        self.enter(state);
        self.first_load.meet();
    }

    pub(super) fn reject(&self, error: &LoadError) {
        let problem = error.to_string();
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
