//! The value that is in force, and how a new version replaces it or is rejected.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use keystone_shared::text::{DecodeError, ReadError};

use super::metrics::{DocumentMetrics, State, WatchMetrics};
use crate::document::{Document, Findings};
use crate::logging::target;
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

/// The last good value of a document.
pub struct Watched<T> {
    value: ArcSwapOption<T>,
    first_load: Prerequisite,
    pub(super) metrics: DocumentMetrics,
}

impl<T: Document> Watched<T> {
    pub(super) fn new(metrics: &WatchMetrics, readiness: &Readiness) -> Self {
        Self {
            value: ArcSwapOption::empty(),
            first_load: readiness.require(format!("the {} config has not loaded yet", T::NAME)),
            metrics: metrics.of(T::NAME),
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
        self.metrics.count_load();
        tracing::info!(
            target: target::WATCH,
            config = T::NAME,
            from,
            rules,
            warnings,
            "config loaded"
        );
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
            tracing::warn!(target: target::WATCH, config = T::NAME, "{warning}");
        }
        let rules = value.rules();
        self.value.store(Some(Arc::new(value)));
        self.metrics.record_value(rules);
        self.metrics.enter(state);
        self.first_load.meet();
    }

    pub(super) fn reject(&self, error: &LoadError) {
        let problem = error.to_string();
        let outcome = match self.current() {
            Some(_) => "the last good one stays in force",
            None => "none is in force",
        };
        tracing::error!(
            target: target::WATCH,
            config = T::NAME,
            problem,
            "config rejected; {outcome}"
        );
        self.explain("it is broken, and the log says where");
        self.metrics.count_rejection();
        self.metrics.enter(State::Broken);
    }
}
