//! The webhook that lets a Kubernetes API server accept Keystone tokens, and the issuer that trades
//! them for cluster tokens.
//!
//! A module imports only modules in the rows below its own.
//!
//! | Modules | Job |
//! |---|---|
//! | `commands` | Reads the command line, and builds the rest from it |
//! | `server` | TLS, limits and routes |
//! | `review`, `issuer` | Answer the API server's reviews; sign cluster tokens |
//! | `authn` | Turns a token into a verdict |
//! | `policy`, `sync` | Decide what a user may do; create namespaces and role bindings |
//! | `identity` | Decides who is admitted, and under which names. It does no I/O |
//! | `watch` | Keeps the last good value of a file or ConfigMap |
//! | `cluster`, `probe` | The Kubernetes client; the check that Keystone answers |
//! | `readiness`, `reload` | What logins still wait for; the one way to follow a file |
//! | `clock`, `document`, `key_pair`, `logging`, `metrics` | Small pieces that the others share |

mod authn;
mod clock;
mod cluster;
mod commands;
mod document;
mod identity;
mod issuer;
mod key_pair;
mod logging;
mod metrics;
mod policy;
mod probe;
mod readiness;
mod reload;
mod review;
mod server;
mod sync;

mod watch;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use commands::run;

const USER_AGENT: &str = concat!("keystone-webhook/", env!("CARGO_PKG_VERSION"));

/// One task's panic must not fail all later ones.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
