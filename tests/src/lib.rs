//! Real Keystone and Kubernetes on loopback, for the tests, the demo and the benchmarks.
//!
//! Programs are installed on first use ([`tool`]) and listen on free ports. All that is started
//! ends when its value is dropped or, at the latest, with this process. A fault of the stack is
//! a panic that shows the log of the server concerned.
//!
//! ```no_run
//! use keystone_stack::{Cluster, Home, Keystone, Webhook};
//!
//! let keystone = Keystone::shared();
//! let account = keystone.admin().account("alice");
//! let webhook = Webhook::start(&keystone.url(), &["--allow-all"]);
//! let cluster = Cluster::start(&webhook.authentication_flags("v1"));
//! let mut home = Home::new();
//! home.set_all(account.openrc(&keystone.url()));
//! home.use_cluster(&cluster, "v1", &[]);
//! home.kubectl(&["auth", "whoami"]).success();
//! ```

mod account;
mod admin;
pub mod browser;
mod certs;
mod cluster;
mod demo;
mod fake;
pub mod fake_keystone;
mod federation;
mod home;
mod http;
mod issuer;
mod keyring;
mod keystone;
mod load;
mod magnum;
mod process;
mod run;
pub mod samples;
mod scratch;
mod spare_cluster;
mod takeover;
mod tap;
mod terminal;
mod tools;
mod totp;
mod usage;
mod webhook;
pub mod wire;

pub use account::{Account, ApplicationCredential, Named};
pub use admin::Admin;
pub use certs::{Authority, Pair};
pub use cluster::{Cluster, kubeconfig};
pub use demo::Demo;
pub use fake::{Answer, Fake, Request};
pub use federation::Federation;
pub use home::Home;
pub use http::{free_port, http_client, http_client_builder};
pub use issuer::{Issuer, jwt_parts};
pub use keyring::{Keyring, KeyringItem};
pub use keystone::{Keystone, KeystoneOptions};
pub use load::{Load, Measured};
pub use magnum::Magnum;
pub use process::{DEADLINE, Process, wait_until};
pub use run::{Run, Running};
pub use scratch::{Scratch, unique};
pub use spare_cluster::SpareCluster;
pub use tap::{Call, Tap};
pub use terminal::Terminal;
pub use tools::{
    bin_dir, outside_cargo, plugin_binary, release_bin_dir, repository, tool, webhook_binary,
};
pub use totp::{passcode, passcode_command};
pub use webhook::{Webhook, token_review};
