//! Flags, `OS_*` variables and clouds.yaml, resolved into one [`Login`].
//!
//! [`key`] and [`flags`] are the tables. Each source becomes a [`Layer`] of values that know their
//! [`Origin`]. [`resolve`] merges the layers, and `trust` says which secrets belong to the result.

pub mod auth_type;
mod cloud;
pub mod command;
mod export;
pub mod flags;
pub mod key;
mod layer;
mod login;
mod resolve;
mod search;
mod section;
mod shell;
mod trust;
pub mod typos;

pub use auth_type::AuthType;
pub use cloud::{in_variables as cloud_in_variables, lacks_cloud, names_cloud};
pub use export::Variables;
pub use flags::{Flag, Flags};
pub use key::{Key, Topic};
pub use layer::{Layer, Origin, Value, extra_may_name_user, is_extra};
pub use login::{LOCK_WAIT_IN_TIMEOUTS, Login, login_timeout, parse_duration, timeout};
pub use resolve::resolve;
pub use search::Search;
pub use shell::Shell;
