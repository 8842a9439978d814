//! The API server's reviews: [`Review::parse`] reads one, and [`Reviewer::answer`] replies to it.

mod wire;

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

pub use self::wire::Review;
use self::wire::{AccessReview, TokenReview};
use crate::authn::audit::{self, Outcome};
use crate::authn::{Authenticator, Verdict};
use crate::identity::{Account, Live, Naming, Refusal, UserInfo};
use crate::metrics::{Part, metrics};
use crate::policy::Policy;
use crate::sync::{SyncConfig, Syncer};
use crate::watch::Watched;

const CONFIG_POLL_PERIOD: Duration = Duration::from_secs(1);

/// Answers reviews, and counts the answers.
pub struct Reviewer {
    pub authenticator: Arc<Authenticator>,
    policy: Option<Arc<Watched<Policy>>>,
    syncer: Option<Syncer>,
    /// Stands in where no sync config is given.
    no_config: SyncConfig,
}

impl Reviewer {
    /// There is a `policy` or a `syncer` only if its config is given.
    pub fn new(
        authenticator: Authenticator,
        policy: Option<Arc<Watched<Policy>>>,
        syncer: Option<Syncer>,
    ) -> Self {
        metrics().export(Part::Webhook);
        Self {
            authenticator: Arc::new(authenticator),
            policy,
            syncer,
            no_config: SyncConfig::default(),
        }
    }

    /// The JSON of the reply.
    pub async fn answer(&self, review: Review) -> Vec<u8> {
        match review {
            Review::Token(review) => self.answer_token(review).await,
            Review::Access(review) => self.answer_access(&review),
        }
    }

    /// Whatever is not allowed is left to the API server's next authorizer.
    fn answer_access(&self, review: &AccessReview) -> Vec<u8> {
        let (started, subject, request) = (Instant::now(), review.subject(), review.request());
        // Service accounts and nodes have extras too, and must not match a rule for everyone.
        let policy = self.policy.as_ref().filter(|_| !subject.project_ids.is_empty());
        let (outcome, reason) = match policy.map(|it| it.current()) {
            None => ("not_applicable", String::new()),
            Some(None) => ("not_loaded", "the Keystone policy has not loaded yet".into()),
            Some(Some(policy)) => match policy.decide(&subject, &request) {
                Some(origin) => ("allowed", format!("allowed by {origin} of the Keystone policy")),
                None => ("no_rule", "no rule of the Keystone policy allows this".into()),
            },
        };
        metrics().access_reviews.with([outcome]).inc();
        metrics().access_review_duration_seconds.observe(started.elapsed().as_secs_f64());
        tracing::debug!(
            user = subject.user_name,
            request = request.to_string(),
            outcome,
            reason,
            "access reviewed"
        );
        review.reply(outcome == "allowed", &reason)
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
        metrics().token_review_duration_seconds.observe(started.elapsed().as_secs_f64());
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
        if (naming.depends_on_project(account) || naming.confines(&config.role_mappings, account))
            && !config.admission.names_project(&account.project_id)
        {
            policy = match self.policy.as_ref().map(|it| it.current()) {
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

/// For a webhook whose admission is only assumed. Warns each time that its two configs come to
/// let a role mapping apply all over the cloud. It never returns.
pub async fn warn_of_open_mappings(
    policy: Option<Arc<Watched<Policy>>>,
    config: Arc<Watched<SyncConfig>>,
) {
    let mut was_open = false;
    loop {
        let confines =
            |policy: &Arc<Watched<Policy>>| policy.current().is_none_or(|it| it.names_projects);
        let is_open = !policy.as_ref().is_some_and(confines)
            && config.current().is_some_and(|it| {
                it.admission.projects.is_none() && it.role_mappings.iter().any(|it| it.is_open())
            });
        if is_open && !was_open {
            tracing::warn!(
                "a role mapping with no projects applies in every project of the cloud; \
                 give it projects, or pass --allow-project"
            );
        }
        was_open = is_open;
        tokio::time::sleep(CONFIG_POLL_PERIOD).await;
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
        names_projects: policy.is_some_and(|policy| policy.names_projects),
        binds_role_groups: config.keeps_bindings,
        mappings: &config.role_mappings,
    };
    Ok(naming.user_info(account, live))
}
