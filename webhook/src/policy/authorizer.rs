//! Decides by the policy that is in force, and counts the decisions.

use std::sync::Arc;
use std::time::Instant;

use super::clause::Origin;
use super::compiled::Policy;
use super::request::{Request, Subject};
use crate::metrics::metrics;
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
}

impl Authorizer {
    /// With no `policy`, it allows nothing.
    pub fn new(policy: Option<Arc<Watched<Policy>>>) -> Self {
        Self { policy }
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
            Decision::Allowed(_) => "allowed",
            Decision::NoRule => "no_rule",
            Decision::NotLoaded => "not_loaded",
            Decision::NotOurs => "not_applicable",
        };
        metrics().access_reviews.with([outcome]).inc();
        metrics()
            .access_review_duration_seconds
            .observe(started.elapsed().as_secs_f64());
        tracing::debug!(
            user = subject.user_name,
            request = request.to_string(),
            ?decision,
            "access reviewed"
        );
        decision
    }
}
