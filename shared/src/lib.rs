//! What both programs need: a client for Keystone's v3 API, and the readers of users' files
//! ([`text`], [`yaml`]). [`cluster_token`] has what both ends of an exchange compute alike.
//!
//! An [`Endpoint`] says where Keystone is, a [`Transport`] how to reach it, and a [`Client`]
//! joins the two. Every request has a time-out and a cap on the reply's size, follows no
//! redirect and is sent once. No [`Error`] holds a secret.

mod client;
pub mod cluster_token;
mod connection;
mod endpoint;
mod error;
mod login;
mod refusal;
pub mod text;
mod token;
pub mod yaml;

pub use client::{Client, Version};
pub use connection::{
    MAX_REPLY_BYTES, Reply, TlsOptions, Transport, TransportOptions, Variables,
    certificates_as_pem, read_certificates, read_certificates_as_pem, read_private_key,
};
pub use endpoint::{Endpoint, EndpointError, is_loopback};
pub use error::{Error, Receipt};
pub use login::{Credential, DomainRef, Ref, Scope};
pub use refusal::MAX_USUAL_TOKEN_BYTES;
pub use token::{
    ApplicationCredential, Domain, Federation, Group, Groups, Id, ListedProject, Project, Role,
    Service, ServiceEndpoint, StoredTrust, Token, TokenInfo, Trust, User,
};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
