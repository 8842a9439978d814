//! The webhook as an authorizer, with role mappings and sync.

mod admission;
mod client_certificate;
mod commands;
mod config_maps;
mod files;
mod kubectl;
mod mappings;
mod reviews;
pub mod support;
mod sync;
mod sync_conversion;
mod sync_grants;
