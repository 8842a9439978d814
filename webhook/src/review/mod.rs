//! The API server's reviews: [`Review::parse`] reads one, and [`Reviewer::answer`] replies to it.

mod access;
mod token;
mod wire;

use std::time::Instant;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use self::access::AccessReview;
use self::token::TokenReview;
use self::wire::{Head, Malformed};
use crate::authn::{Account, Authenticator, Verdict};
use crate::metrics::{self, Counters};
use crate::policy::Authorizer;
use crate::sync::Syncer;

pub enum Review {
    Token(TokenReview),
    Access(Box<AccessReview>),
}

impl Review {
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        let head = Head::parse(body)?;
        match head.kind.as_ref() {
            token::KIND => TokenReview::parse(&head, body).map(Self::Token),
            access::KIND => Ok(Self::Access(AccessReview::parse(&head, body)?.into())),
            _ => Err(Malformed::Kind),
        }
    }
}

pub struct Reviewer {
    authenticator: Authenticator,
    authorizer: Authorizer,
    syncer: Option<Syncer>,
    authenticated: Counter,
    refused: Counter,
    failed: Counter,
    token_latency: Histogram,
}

impl Reviewer {
    pub fn new(
        authenticator: Authenticator,
        authorizer: Authorizer,
        syncer: Option<Syncer>,
        registry: &mut Registry,
    ) -> Self {
        let outcomes = Counters::new(
            registry,
            "token_reviews",
            "TokenReviews answered",
            ["outcome"],
        );
        let help = "Time to answer a TokenReview";
        Self {
            authenticator,
            authorizer,
            syncer,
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
            Review::Access(review) => {
                review.reply(self.authorizer.decide(&review.subject(), &review.request()))
            }
        }
    }

    /// Brings up to date the metrics that are worked out only when somebody asks.
    pub async fn refresh_metrics(&self) {
        self.authenticator.refresh_metrics().await;
    }

    async fn answer_token(&self, review: &TokenReview) -> Vec<u8> {
        let started = Instant::now();
        let (outcome, reply) = match self.authenticator.authenticate(&review.token).await {
            Verdict::Accepted(account) => self.accept(review, &account),
            Verdict::Refused => (&self.refused, review.refuse()),
            Verdict::Undecided(why) => (&self.failed, review.fail(&why)),
        };
        outcome.inc();
        self.token_latency.observe(started.elapsed().as_secs_f64());
        reply
    }

    fn accept(&self, review: &TokenReview, account: &Account) -> (&Counter, Vec<u8>) {
        if let Some(syncer) = &self.syncer {
            let Some(config) = syncer.config() else {
                return (
                    &self.failed,
                    review.fail("the sync config has not loaded yet"),
                );
            };
            let mapped = syncer.admit(&config, &account.into());
            if !mapped.is_empty() {
                let mut identity = account.identity();
                mapped.add_to(&mut identity);
                return (&self.authenticated, review.accept(&identity.json()));
            }
        }
        (&self.authenticated, review.accept(&account.identity_json))
    }
}
