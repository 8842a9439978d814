//! Reads the files that people write, however they were saved, within stated limits.
//!
//! [`read`] gives a file's text and [`yaml::parse`] its tree. No error quotes the input,
//! since these files hold passwords.

mod text;
pub mod yaml;

pub use text::{DecodeError, ReadError, decode, read};

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}
