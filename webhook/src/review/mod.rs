//! The API server's reviews: [`Review::parse`] reads one, and [`Reviewer::answer`] replies to it.

mod access;
mod token;
mod wire;

use std::sync::Arc;

use tokio::time::Instant;

use self::access::AccessReview;
use self::token::TokenReview;
use self::wire::{Head, Malformed};
use crate::authn::audit::{self, Outcome};
use crate::authn::{Authenticator, Verdict};
use crate::identity::{Account, Live, Naming, Refusal, UserInfo};
use crate::metrics::{Part, metrics};
use crate::policy::{Authorizer, Policy};
use crate::sync::{SyncConfig, Syncer};

/// A request to `/webhook`.
pub enum Review {
    Token(TokenReview),
    Access(Box<AccessReview>),
}

impl Review {
    /// Reads a request's body.
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        let head = Head::parse(body)?;
        match head.kind.as_ref() {
            token::KIND => TokenReview::parse(&head, body).map(Self::Token),
            access::KIND => Ok(Self::Access(AccessReview::parse(&head, body)?.into())),
            _ => Err(Malformed::Kind),
        }
    }
}

/// Answers reviews, and counts the answers.
pub struct Reviewer {
    pub authenticator: Arc<Authenticator>,
    authorizer: Authorizer,
    syncer: Option<Syncer>,
    /// Stands in where no sync config is given.
    no_config: SyncConfig,
}

impl Reviewer {
    /// There is a `syncer` only if a sync config is given.
    pub fn new(
        authenticator: Authenticator,
        authorizer: Authorizer,
        syncer: Option<Syncer>,
    ) -> Self {
        metrics().export(Part::Webhook);
        Self {
            authenticator: Arc::new(authenticator),
            authorizer,
            syncer,
            no_config: SyncConfig::default(),
        }
    }

    /// The JSON of the reply.
    pub async fn answer(&self, review: Review) -> Vec<u8> {
        match review {
            Review::Token(review) => self.answer_token(review).await,
            Review::Access(review) => {
                review.reply(self.authorizer.decide(&review.subject(), &review.request()))
            }
        }
    }

    async fn answer_token(&self, mut review: TokenReview) -> Vec<u8> {
        let token = std::mem::take(&mut review.token);
        let started = Instant::now();
        let (outcome, reply) = match self.authenticator.authenticate(token, None, started).await {
            Verdict::Accepted(account) => self.accept(&review, &account),
            Verdict::Refused(_) => ("refused", review.refuse()),
            Verdict::Undecided(why) => ("error", review.fail(&why.to_string())),
        };
        metrics().token_reviews.with([outcome]).inc();
        metrics()
            .token_review_duration_seconds
            .observe(started.elapsed().as_secs_f64());
        reply
    }

    fn accept(&self, review: &TokenReview, account: &Account) -> (&'static str, Vec<u8>) {
        let not_loaded = |label, why: NotLoaded| {
            audit::record(Some(account), Outcome::Error(label, &why));
            ("error", review.fail(&why.to_string()))
        };
        let synced = self.syncer.as_ref().map(Syncer::config);
        let config = match &synced {
            Some(Some(config)) => config,
            Some(None) => return not_loaded("sync_config", NotLoaded("sync config")),
            None => &self.no_config,
        };
        let (naming, mut policy) = (&self.authenticator.naming, None);
        if naming.depends_on_project(account)
            && !config.admission.names_project(&account.project_id)
        {
            policy = match self.authorizer.policy() {
                Some(None) => return not_loaded("policy", NotLoaded("policy")),
                given => given.flatten(),
            };
        }
        match user_info(account, naming, policy.as_deref(), config) {
            Ok(user) => {
                audit::record(Some(account), Outcome::Authenticated(&user.own_name));
                if let Some(syncer) = &self.syncer {
                    syncer.note(config, account);
                }
                ("authenticated", review.accept(&user.json()))
            }
            Err(refusal) => {
                audit::record(Some(account), Outcome::Refused(&refusal));
                ("refused", review.refuse())
            }
        }
    }
}

/// The API server would remember a wrong name, or a user whom the config keeps out, for minutes.
#[derive(Debug, thiserror::Error)]
#[error("the {0} has not loaded yet")]
struct NotLoaded(&'static str);

/// Who an accepted account is under this policy and sync config, which have the last word.
pub fn user_info<'a>(
    account: &'a Account,
    naming: &Naming,
    policy: Option<&Policy>,
    config: &'a SyncConfig,
) -> Result<UserInfo<'a>, Refusal> {
    config.admission.check(account)?;
    let live = Live {
        is_project_named: config.admission.names_project(&account.project_id)
            || policy.is_some_and(|policy| policy.names_project(&account.project_id)),
        binds_role_groups: config.keeps_bindings,
        mappings: &config.role_mappings,
    };
    Ok(naming.user_info(account, live))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_damage_to_a_review_gets_its_token_quoted(
            at in any::<prop::sample::Index>(),
            cut in 0..12_usize,
            insert in r#"[\[\]{}":,0]{0,3}"#,
        ) {
            let mut body = String::from(
                r#"{"apiVersion":"authentication.k8s.io/v1","kind":"TokenReview","spec":{"token":"SECRET"}}"#,
            );
            let start = at.index(body.len());
            body.replace_range(start..(start + cut).min(body.len()), &insert);
            if let Err(malformed) = Review::parse(body.as_bytes()) {
                prop_assert!(!malformed.to_string().contains("SECRET"));
            }
        }
    }
}
