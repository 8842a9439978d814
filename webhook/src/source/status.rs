//! The metrics that tell which state each config is in, and since when.

use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use crate::metrics::Counters;

type Gauges<const N: usize> = Family<[(&'static str, &'static str); N], Gauge>;

#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// The ConfigMap has not been read yet.
    Waiting,
    Current,
    /// The newest version was rejected.
    Broken,
    Deleted,
}

const STATES: [(State, &str); 4] = [
    (State::Waiting, "waiting"),
    (State::Current, "current"),
    (State::Broken, "broken"),
    (State::Deleted, "deleted"),
];

#[derive(Clone)]
pub struct SourceMetrics {
    state: Gauges<2>,
    loaded_at: Gauges<1>,
    rules: Gauges<1>,
    loads: Counters<2>,
    watch_errors: Counters<1>,
}

impl SourceMetrics {
    pub fn new(registry: &mut Registry) -> Self {
        fn gauges<const N: usize>(registry: &mut Registry, name: &str, help: &str) -> Gauges<N> {
            let family = Family::default();
            registry.register(name, help, family.clone());
            family
        }
        let loaded_at = "When the value in force was loaded";
        let watch_errors = "Failed attempts to read or watch a ConfigMap";
        Self {
            state: gauges(
                registry,
                "config_state",
                "1 for the state that a config is in",
            ),
            loaded_at: gauges(registry, "config_loaded_timestamp_seconds", loaded_at),
            rules: gauges(registry, "config_rules", "Rules or role mappings in force"),
            loads: Counters::new(
                registry,
                "config_loads",
                "Versions read",
                ["config", "result"],
            ),
            watch_errors: Counters::new(registry, "config_watch_errors", watch_errors, ["config"]),
        }
    }

    pub(super) fn of(&self, config: &'static str) -> Status {
        // A counter that first appears at 1 shows no increase.
        self.loads.with([config, "rejected"]);
        self.watch_errors.with([config]);
        let status = Status {
            config,
            metrics: self.clone(),
        };
        status.enter(State::Waiting);
        status
    }
}

/// The metrics of one config.
pub struct Status {
    config: &'static str,
    metrics: SourceMetrics,
}

impl Status {
    pub fn enter(&self, entered: State) {
        for (state, name) in STATES {
            let labels = [("config", self.config), ("state", name)];
            self.metrics
                .state
                .get_or_create(&labels)
                .set(i64::from(state == entered));
        }
    }

    pub fn replaced(&self, rules: usize) {
        let labels = [("config", self.config)];
        let now = chrono::Utc::now().timestamp();
        self.metrics.loaded_at.get_or_create(&labels).set(now);
        self.metrics.rules.get_or_create(&labels).set(rules as i64);
    }

    pub fn count_load(&self) {
        self.metrics.loads.with([self.config, "loaded"]).inc();
    }

    pub fn count_rejection(&self) {
        self.metrics.loads.with([self.config, "rejected"]).inc();
    }

    pub fn count_watch_error(&self) {
        self.metrics.watch_errors.with([self.config]).inc();
    }
}
