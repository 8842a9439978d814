//! Validations are kept apart by domain, since one domain's directory can hang while others work.

use std::sync::Arc;

use crate::identity::Account;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Tokens that were accepted before, by the id of their user's domain.
    Domain(Arc<str>),
    /// Tokens that never were, and so may be junk.
    Unknown,
}

impl Lane {
    pub fn of(account: &Account) -> Self {
        Self::Domain(Arc::from(&*account.user_domain_id))
    }
}
