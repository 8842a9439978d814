//! The end-to-end tests. They are one program, so that all suites share the stack's servers.

// Lets clippy treat helpers as test code.
#![cfg(test)]

mod client;
mod cluster;
mod commands;
mod imports;
mod issuer;
mod network;
mod operator;
mod plugin;
mod policy;
mod promises;
mod real_parts;
mod ship;
mod webhook;
