//! Every metric, in one table. The code that counts calls [`metrics`].

use std::sync::Mutex;

use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::lock;

/// In seconds, from a cached verdict to a Keystone that is timing out.
const LATENCY_BUCKETS: [f64; 12] =
    [0.0001, 0.001, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0];

/// A row is `name: Type = "help", label in [values];`.
macro_rules! table {
    ($($part:ident {
        $($name:ident: $kind:ty = $help:literal $(, $label:ident in $values:expr)*;)*
    })*) => {
        /// A part of the server. Its metrics are exported only where it runs.
        #[derive(Clone, Copy, PartialEq)]
        pub enum Part { $($part),* }

        pub struct Metrics {
            running: Mutex<Vec<Part>>,
            $($(pub $name: $kind,)*)*
        }

        impl Metrics {
            fn new() -> Self {
                Self {
                    running: vec![Part::Server].into(),
                    $($($name: Kind::new(&[$((stringify!($label), &$values)),*]),)*)*
                }
            }

            fn register(&self, part: Part, registry: &mut Registry) {
                match part {
                    $(Part::$part => {
                        $(self.$name.register(stringify!($name), $help, registry);)*
                    })*
                }
            }
        }
    };
}

table! {
    Server {
        build_info: Gauges<1> = "Always 1, with the version", version in [];
        login_ready: Gauge = "1 once Keystone has answered and each config has loaded";
        connections: Gauge = "Open connections";
        connection_evictions: Counter = "Slow or idle clients cut off because all connections were taken";
        rejected_requests: Counters<1> = "Requests to /webhook or /token that ended before a token was looked at",
            reason in ["no_certificate", "unread_body", "malformed"];
        screened_tokens: Counters<1> = "Tokens refused without asking Keystone",
            reason in ["too_long", "alphabet", "bootstrap", "foreign", "signature", "expired",
                "audience", "issuer_key", "claims", "no_keystone"];
        certificate_expiry_timestamp_seconds: Gauge = "When the certificate in use expires";
        certificate_reload_failing: Gauge = "1 while the TLS files are broken and older ones are in use";
        log_dropped_lines: Counter = "Log lines that stderr did not take";
        log_backlog_bytes: Gauge = "Size of the log lines that wait for stderr";
    }
    Keystone {
        cache_lookups: Counters<1> = "Tokens looked up", result in ["hit", "miss"];
        cache_entries: Gauge = "Accepted and refused tokens held";
        cache_bytes: Gauge = "Estimated memory of the cache";
        keystone_requests: Counters<2> = "Requests to Keystone",
            call in ["validate", "list_groups"], result in ["ok", "refused", "timeout", "error"];
        keystone_request_duration_seconds: Histogram = "Time of a request to Keystone";
        keystone_retries: Counters<1> = "Requests that were sent again", reason in ["failed", "late", "refused"];
        keystone_silent: Gauge = "1 while validations fail at once after repeated time-outs";
        silent_domains: Gauge = "Domains whose validations keep timing out";
        validations_queued: Gauge = "Validations waiting for a turn";
        validations_in_flight: Gauge = "Validations at Keystone";
        validations_limit: Gauge = "How many validations may be at Keystone";
        shed_validations: Counters<1> = "Validations that failed without reaching Keystone, to spare it",
            reason in ["queue_full", "queue_timeout", "keystone_silent", "keystone_failing"];
        outage_grace_uses: Counter = "Reviews that were answered from an aged verdict, since Keystone is down";
    }
    Webhook {
        token_reviews: Counters<1> = "TokenReviews answered", outcome in ["authenticated", "refused", "error"];
        token_review_duration_seconds: Histogram = "Time to answer a TokenReview";
        access_reviews: Counters<1> = "SubjectAccessReviews answered",
            outcome in ["allowed", "no_rule", "not_loaded", "not_applicable"];
        access_review_duration_seconds: Histogram = "Time to decide a SubjectAccessReview";
        config_state: Gauges<2> = "1 for the state that a config is in", config in [], state in [];
        config_loaded_timestamp_seconds: Gauges<1> = "When the value in force was loaded", config in [];
        config_rules: Gauges<1> = "Rules or role mappings in force", config in [];
        config_loads: Counters<2> = "Versions read", config in [], result in [];
        config_watch_errors: Counters<1> = "Failed attempts to read or watch a ConfigMap", config in [];
    }
    ClusterTokens {
        issuer_key_fetches: Counters<1> = "Attempts to fetch the issuer's keys", result in ["ok", "error"];
    }
    Sync {
        syncs: Counters<1> = "Attempts to sync",
            result in ["changed", "unchanged", "refused", "retried", "abandoned", "dropped"];
        sync_writes: Counters<2> = "Objects written by sync",
            object in ["namespace", "rolebinding"], action in ["create", "delete"];
        sync_queue_length: Gauge = "Syncs that have not ended";
        sync_user_bindings: Gauge = "Per-user RoleBindings that are not converted, yet or at all";
    }
    Issuer {
        exchanges: Counters<1> = "Token exchanges answered", outcome in ["issued", "refused", "error"];
        exchange_duration_seconds: Histogram = "Time to answer an exchange";
        signing_keys: Gauge = "Keys that the issuer publishes";
        signing_keys_reload_failing: Gauge = "1 while the signing keys' folder has a broken file, or no key";
    }
}

#[cfg(not(test))]
pub fn metrics() -> &'static Metrics {
    static METRICS: std::sync::LazyLock<Metrics> = std::sync::LazyLock::new(Metrics::new);
    &METRICS
}

/// Each test has a thread of its own, and so metrics of its own.
#[cfg(test)]
pub fn metrics() -> &'static Metrics {
    OF_THIS_TEST.get()
}

#[cfg(test)]
thread_local! {
    static OF_THIS_TEST: std::cell::Cell<&'static Metrics> = (&*Box::leak(Metrics::new().into())).into();
}

/// For a test that builds several servers, one after the other.
#[cfg(test)]
pub fn reset() {
    OF_THIS_TEST.set(Box::leak(Metrics::new().into()));
}

impl Metrics {
    /// Adds a part's metrics to [`Self::text`]. Call it once for each.
    pub fn export(&self, part: Part) {
        lock(&self.running).push(part);
    }

    /// In the OpenMetrics format.
    pub fn text(&self) -> Result<String, std::fmt::Error> {
        self.build_info.with([env!("CARGO_PKG_VERSION")]).set(1);
        let (mut registry, mut text) = (Registry::with_prefix("keystone_webhook"), String::new());
        for part in lock(&self.running).iter() {
            self.register(*part, &mut registry);
        }
        encode(&mut text, &registry).map(|()| text)
    }
}

pub type Counters<const N: usize> = Labelled<Counter, N>;
pub type Gauges<const N: usize> = Labelled<Gauge, N>;

/// Series told apart by `N` labels. The values are static, so no request can invent one.
pub struct Labelled<M, const N: usize> {
    labels: [&'static str; N],
    family: Family<[(&'static str, &'static str); N], M>,
}

impl<M: Clone + Default, const N: usize> Labelled<M, N> {
    /// The series with these values. It is exported from the first call on.
    pub fn with(&self, values: [&'static str; N]) -> M {
        let labels = std::array::from_fn(|index| (self.labels[index], values[index]));
        self.family.get_or_create_owned(&labels)
    }
}

/// A label's name and values.
type Label<'a> = (&'static str, &'a [&'static str]);

trait Kind {
    fn new(labels: &[Label]) -> Self;
    fn register(&self, name: &str, help: &str, registry: &mut Registry);
}

macro_rules! unlabelled {
    ($($kind:ty = $new:expr),*) => {$(
        impl Kind for $kind {
            fn new(_: &[Label]) -> Self {
                $new
            }

            fn register(&self, name: &str, help: &str, registry: &mut Registry) {
                registry.register(name, help, self.clone());
            }
        }
    )*};
}

unlabelled!(
    Counter = Counter::default(),
    Gauge = Gauge::default(),
    Histogram = Histogram::new(LATENCY_BUCKETS)
);

impl<M: Clone + Default, const N: usize> Kind for Labelled<M, N>
where
    Family<[(&'static str, &'static str); N], M>: prometheus_client::registry::Metric,
{
    /// Starts each mix of the values at 0, since a series that first appears at 1 shows no increase.
    fn new(labels: &[Label]) -> Self {
        let metric = Self {
            labels: std::array::from_fn(|index| labels[index].0),
            family: Family::default(),
        };
        for mut mix in 0..labels.iter().map(|(_, values)| values.len()).product() {
            metric.with(std::array::from_fn(|index| {
                let values = labels[index].1;
                let value = values[mix % values.len()];
                mix /= values.len();
                value
            }));
        }
        metric
    }

    fn register(&self, name: &str, help: &str, registry: &mut Registry) {
        registry.register(name, help, self.family.clone());
    }
}
