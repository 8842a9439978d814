//! Finding, reading and changing kubeconfigs by kubectl's rules.
//!
//! [`locate`] names the files. [`Kubeconfig`] is their merged view, in which the first file that
//! defines a name wins; [`Kubeconfig::edit`] writes each change to the file that it belongs in.

mod entry;
mod error;
pub mod exec;
mod file;
mod locate;
mod merged;
mod recipient;
mod save;
mod stanza;
#[cfg(test)]
mod tests;

pub use entry::{Entry, Section};
pub use keystone_shared::yaml::{Document, Node};
pub use locate::{home, locate};
pub use merged::Kubeconfig;
pub use recipient::Recipient;
pub use stanza::{COMPATIBLE_NAMES, Program, Stanza};
