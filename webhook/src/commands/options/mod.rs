//! The groups of flags that a command can take. Each turns itself into a module's plain config.
//!
//! clap prints the doc comments of these structs and their fields as help.

mod admission;
mod documents;
mod identity;
mod issuer;
mod keystone;
mod log;
mod server;
mod values;

pub use self::admission::AdmissionOptions;
pub use self::documents::DocumentOptions;
pub use self::identity::IdentityOptions;
pub use self::issuer::{
    ClusterTokenOptions, DEFAULT_TOKEN_TTL, ISSUER_URL, PUBLIC_KEYSTONE_URL, token_ttl,
};
pub use self::keystone::{KeystoneOptions, cache_ttl};
pub use self::log::LogOptions;
pub use self::server::ServerOptions;
#[cfg(test)]
pub use self::values::parse;
