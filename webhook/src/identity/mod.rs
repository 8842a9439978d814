//! Who a Keystone user is in the cluster. An [`Account`] is all that is known of a token.
//! `admission` says whether it gets in, and `user_info` as whom, by the rules of `names`.
//!
//! Everything here is pure. It reads no flag or clock, and writes no log or metric.

mod account;
mod admission;
mod group_claim;
pub mod names;
mod shared;
mod user_info;

pub use self::account::Account;
pub use self::admission::{Admission, IF_OURS, Refusal};
pub use self::user_info::{Live, Naming, ReturnedExtra, RoleMapping, UserInfo};
