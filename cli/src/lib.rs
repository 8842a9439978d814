//! The kubectl plugin that logs in to Kubernetes with an OpenStack account.
//!
//! Each line imports only the lines below it:
//!
//! | Module | Job |
//! |---|---|
//! | `commands` | The command tree, and each command |
//! | `invocation` | Flags and the kubeconfig's context, turned into a session |
//! | `obtain` | The one flow, and the three kinds of token |
//! | `methods` | The login methods |
//! | `secrets` | Where a secret comes from |
//! | `session` | A login, a cache and a terminal |
//! | `cache`, `kubeconfig`, `magnum` | What is stored; the cloud's clusters |
//! | `settings`, `keystone` | Who logs in and where; the connection |
//! | `program` | Other programs |
//! | `terminal` | Output and prompts |
//! | `environment`, `deadline`, `interrupt`, `error` | Small pieces that the others share |

mod cache;
mod commands;
mod deadline;
mod environment;
mod error;
mod interrupt;
mod invocation;
mod keystone;
mod kubeconfig;
mod magnum;
mod methods;
mod obtain;
mod program;
mod secrets;
mod session;
mod settings;
mod terminal;

pub use commands::main;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
