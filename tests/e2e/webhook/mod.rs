//! keystone-webhook's TokenReviews, as a running server against a real Keystone.

mod bodies;
mod cache;
mod check;
mod connections;
mod delegation;
mod faults;
mod flags;
mod grace;
mod identity;
mod jws;
mod load;
mod monitoring;
mod names;
mod operation;
mod screening;
mod support;
mod tls;
