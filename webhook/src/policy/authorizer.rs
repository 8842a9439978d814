//! Decides by the policy that is in force, and counts the decisions.

use std::sync::Arc;
use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use super::clause::Origin;
use super::compiled::Policy;
use super::request::{Request, Subject};
use crate::logging::target;
use crate::metrics::{self, Counters};
use crate::watch::Watched;

/// The answer to a request. Only `Allowed` allows; the others leave it to the next authorizer.
#[derive(Debug, Clone, Copy)]
pub enum Decision {
    Allowed(Origin),
    NoRule,
    NotLoaded,
    /// There is no policy, or the user did not come from Keystone.
    NotOurs,
}

/// Answers access reviews.
pub struct Authorizer {
    policy: Option<Arc<Watched<Policy>>>,
    allowed: Counter,
    no_rule: Counter,
    not_loaded: Counter,
    not_ours: Counter,
    latency: Histogram,
}

impl Authorizer {
    /// With no `policy`, it allows nothing.
    pub fn new(policy: Option<Arc<Watched<Policy>>>, registry: &mut Registry) -> Self {
        let help = "SubjectAccessReviews answered";
        let outcomes = Counters::new(registry, "access_reviews", help, ["outcome"]);
        let help = "Time to decide a SubjectAccessReview";
        Self {
            policy,
            allowed: outcomes.with(["allowed"]),
            no_rule: outcomes.with(["no_rule"]),
            not_loaded: outcomes.with(["not_loaded"]),
            not_ours: outcomes.with(["not_applicable"]),
            latency: metrics::latency(registry, "access_review_duration_seconds", help),
        }
    }

    /// Nothing if no policy is given, and else the one in force, once one has loaded.
    pub fn policy(&self) -> Option<Option<Arc<Policy>>> {
        self.policy.as_ref().map(|policy| policy.current())
    }

    /// Whether the policy lets `subject` make `request`.
    pub fn decide(&self, subject: &Subject, request: &Request) -> Decision {
        let started = Instant::now();
        let decision = match self.policy() {
            // Service accounts and nodes have extras too, and must not match a rule for everyone.
            _ if subject.project_ids.is_empty() => Decision::NotOurs,
            None => Decision::NotOurs,
            Some(None) => Decision::NotLoaded,
            Some(Some(policy)) => policy
                .decide(subject, request)
                .map_or(Decision::NoRule, Decision::Allowed),
        };
        let outcome = match decision {
            Decision::Allowed(_) => &self.allowed,
            Decision::NoRule => &self.no_rule,
            Decision::NotLoaded => &self.not_loaded,
            Decision::NotOurs => &self.not_ours,
        };
        outcome.inc();
        self.latency.observe(started.elapsed().as_secs_f64());
        tracing::debug!(
            target: target::AUTHORIZER,
            user = subject.user_name,
            request = request.to_string(),
            ?decision,
            "access reviewed"
        );
        decision
    }
}
