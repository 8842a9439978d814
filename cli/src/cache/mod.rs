//! Keeps tokens between runs. A fault here is reported, and never fails a login.
//!
//! A *record* is a secret with its facts, and a *note* holds no secret.
//!
//! | File | Holds |
//! |---|---|
//! | `KEY.json`, `KEY.keyring` | The record of a token, which in the second case is in the keyring |
//! | `KEY.secret` | The record of a [`KeptSecret`] |
//! | `KEY.callers` | Who was given that token |
//! | `ACCOUNT.lock` | The [`Lock`], which whoever changes the account's records holds |
//! | `ACCOUNT.holder` | On Windows, which process that is |
//! | `ACCOUNT.setbacks` | The note of its [`Refusals`] |
//! | `HASH.pause` | The note of a [`Pause`] |
//! | `HASH.trust` | The note of the trust that confines a login |
//! | `HASH.issuer` | The note that a cluster takes cluster tokens |

mod entry;
mod folder;
mod kept;
mod key;
mod keyring;
mod lock;
mod pause;
mod record;
mod refusals;
mod store;
#[cfg(test)]
mod tests;
mod tokens;

pub use entry::{
    ClusterTarget, Entry, Grant, Life, Metadata, QualifiedName, TokenKind, TokenScope,
};
pub use kept::{Grantor, KeptSecret};
pub use key::{EntryKey, Stage, file_name, hash};
pub use lock::Lock;
pub use pause::Pause;
pub use record::{Facts, Place, Record};
pub use refusals::{Guard, Refusals, Spelling};
pub use store::{Cache, Mode};
