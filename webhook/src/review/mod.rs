//! The API server's reviews: [`Review::parse`] reads one, and [`Reviewer::answer`] replies to it.

mod token;
mod wire;

use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use self::token::{TokenReview, TokenStatus};
use self::wire::{Head, Malformed};
use crate::authn::{Authenticator, Verdict};
use crate::metrics::{self, Counters};

pub enum Review {
    Token(TokenReview),
}

impl Review {
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        let head = Head::parse(body)?;
        match head.kind.as_ref() {
            token::KIND => TokenReview::parse(&head, body).map(Self::Token),
            _ => Err(Malformed::Kind),
        }
    }
}

pub struct Reviewer {
    authenticator: Authenticator,
    authenticated: Counter,
    refused: Counter,
    failed: Counter,
    token_latency: Histogram,
}

impl Reviewer {
    pub fn new(authenticator: Authenticator, registry: &mut Registry) -> Self {
        let outcomes = Counters::new(
            registry,
            "token_reviews",
            "TokenReviews answered",
            ["outcome"],
        );
        let help = "Time to answer a TokenReview";
        Self {
            authenticator,
            authenticated: outcomes.with(["authenticated"]),
            refused: outcomes.with(["refused"]),
            failed: outcomes.with(["error"]),
            token_latency: metrics::latency(registry, "token_review_duration_seconds", help),
        }
    }

    /// The JSON of the reply.
    pub async fn answer(&self, review: Review) -> Vec<u8> {
        match review {
            Review::Token(review) => self.answer_token(&review).await,
        }
    }

    /// Brings up to date the metrics that are worked out only when somebody asks.
    pub async fn refresh_metrics(&self) {
        self.authenticator.refresh_metrics().await;
    }

    async fn answer_token(&self, review: &TokenReview) -> Vec<u8> {
        let started = Instant::now();
        let (outcome, reply) = match self.authenticator.authenticate(&review.token).await {
            Verdict::Accepted(account) => {
                let identity = account.identity();
                (
                    &self.authenticated,
                    review.reply(&TokenStatus::authenticated(identity)),
                )
            }
            Verdict::Refused => (&self.refused, review.reply(&TokenStatus::refused())),
            Verdict::Undecided(why) => (&self.failed, review.reply(&TokenStatus::error(&why))),
        };
        outcome.inc();
        self.token_latency.observe(started.elapsed().as_secs_f64());
        reply
    }
}
