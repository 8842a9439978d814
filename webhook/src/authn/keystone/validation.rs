//! One validation: asks Keystone about a token and its user's groups, and admits it.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::maybe_done;
use keystone_shared::Groups;
use secrecy::SecretString;
use tokio::time::Instant;

use super::api::Dated;
use super::cache::{Cache, Listing};
use super::calls::{Inquiry, Refusals};
use crate::authn::audit;
use crate::authn::verdict::{Call, CallError, Rejection};
use crate::clock::Skew;
use crate::identity::names::is_usable_group;
use crate::identity::{Account, Admission, Refusal};

/// A `Date` header has whole seconds, so Keystone's clock may be ahead of it by this much.
const DATE_PRECISION: Duration = Duration::from_secs(1);
/// Keeps the clock arithmetic in range, whatever expiry Keystone names.
const MAX_LIFE: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// An account, dated by the oldest answer that went into it.
pub struct Accepted {
    pub account: Dated<Arc<Account>>,
    pub expires: Instant,
}

/// The validation of one token, once it has its turn.
pub struct Validation<'a> {
    pub token: &'a SecretString,
    pub inquiry: Inquiry<'a>,
    pub admission: &'a Admission,
    pub lists_groups: bool,
    pub cache: &'a Cache,
}

impl Validation<'_> {
    /// It writes the audit line of a token that is not accepted.
    pub async fn run(&self) -> Result<Accepted, Rejection> {
        let Self { token, inquiry, .. } = self;
        let known_user = inquiry.known.map(|known| &*known.account.user_id);
        let refusals = known_user.map_or(Refusals::Believe, |_| Refusals::Confirm);
        // The user of a known token is known, so its two requests go out together.
        let mut early = pin!(maybe_done(async {
            let known = inquiry.known?;
            let listing = self.list(&known.account.user_id, Refusals::Believe).await;
            if listing.as_ref().is_ok_and(|it| known.account.has_left_a_group(&it.value.groups)) {
                known.doubt();
            }
            Some(listing)
        }));
        let answer = tokio::select! {
            biased;
            answer = inquiry.call(Call::Validate, refusals, |over| inquiry.api().validate(token, over)) => answer,
            never = async { early.as_mut().await; std::future::pending().await } => never,
        };
        let answer = answer.map_err(|error| {
            let refusal = error.refusal(inquiry.known.is_some());
            refusal.map_or(Rejection::Failed(error), Rejection::Refused)
        });
        let answer = answer.inspect_err(|rejection| audit::record(None, rejection.into()))?;

        let info = &answer.value.info;
        let mut account = Account::of(info, chrono::Utc::now() - answer.asked.elapsed());
        // A proxy may write the `Date`, and Keystone's own time is no earlier than its token.
        let date = answer.value.server_time.map(|date| date.max(info.issued_at.unwrap_or(date)));
        account.skew = Skew::of(date, account.validated_at, chrono::Utc::now());
        if let Some(known) = inquiry.known.filter(|known| !known.account.is_still(&account)) {
            known.doubt();
        }
        let listing = async {
            early.as_mut().await;
            match early.take_output().flatten().filter(|_| known_user == Some(&info.user.id)) {
                // Only an answer for this very token can take its refusal back.
                Some(Err(error)) if error.is_refusal() => {
                    self.fetch(&info.user.id, Refusals::Confirm).await
                }
                Some(listing) => listing,
                None => self.list(&info.user.id, Refusals::Confirm).await,
            }
        };
        let life = answer.value.life(chrono::Utc::now());
        let life = life.to_std().unwrap_or_default().min(MAX_LIFE);
        let admitted = async {
            Refusal::of_kind(info).map_err(Rejection::Refused)?;
            self.admission.admit(&account).map_err(Rejection::Refused)?;
            let listing = listing.await.map_err(Rejection::Failed)?;
            self.cache.share_listing(&info.user.id, &listing);
            match answer.asked.elapsed() < life {
                true => Ok(listing),
                false => Err(Rejection::Refused(Refusal::Invalid)),
            }
        };
        let listing = (admitted.await)
            .inspect_err(|rejection| audit::record(Some(&account), rejection.into()))?;
        account.join(&listing.value.groups, info);
        Ok(Accepted {
            account: Dated { value: Arc::new(account), asked: listing.asked.min(answer.asked) },
            expires: answer.asked + life.saturating_sub(DATE_PRECISION),
        })
    }

    async fn list(&self, user_id: &str, refusals: Refusals) -> Result<Listing, CallError> {
        if !self.lists_groups {
            return Ok(Dated { value: Arc::default(), asked: Instant::now() });
        }
        match self.cache.listing(user_id) {
            Some(listing) => Ok(listing),
            None => self.fetch(user_id, refusals).await,
        }
    }

    async fn fetch(&self, user_id: &str, refusals: Refusals) -> Result<Listing, CallError> {
        let Self { token, inquiry, .. } = self;
        let request = |over| inquiry.api().groups(token, user_id, over);
        let Dated { mut value, asked } = inquiry.call(Call::ListGroups, refusals, request).await?;
        value.groups.shrink_to_fit();
        self.warn_of_lost_groups(user_id, &value);
        Ok(Dated { value: Arc::new(value), asked })
    }

    fn warn_of_lost_groups(&self, user_id: &str, listing: &Groups) {
        if listing.truncated {
            tracing::warn!(
                user_id,
                listed = listing.groups.len(),
                "Keystone's list_limit cut the user's groups short"
            );
        }
        for group in &listing.groups {
            if !is_usable_group(&group.domain_id, &group.name) {
                tracing::warn!(
                    group = group.name,
                    group_id = group.id,
                    "dropped a group for its name"
                );
            }
        }
    }
}
