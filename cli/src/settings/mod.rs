//! Flags, `OS_*` variables and clouds.yaml, resolved into one [`Login`].
//!
//! Each source becomes a [`Layer`] of values that know their [`Origin`]. [`resolve`] merges the
//! layers, picks the method, drops what the method does not use, and admits the secrets that
//! belong to the result.

pub mod auth_type;
mod binding;
mod cloud;
pub mod command;
mod duration;
pub mod extra;
mod flags;
mod issuer;
pub mod key;
mod layer;
mod login;
mod merge;
mod names;
mod pin;
mod resolve;
mod search;
mod section;
mod value;
mod variables;

pub use auth_type::AuthType;
pub use duration::{login_timeout, parse_duration, timeout};
pub use flags::Flags;
pub use key::{Key, Topic};
pub use layer::Layer;
pub use login::Login;
pub use resolve::{cloud_in_variables, names_cloud, resolve};
pub use search::Search;
pub use value::{Origin, Value};
pub use variables::Variables;
