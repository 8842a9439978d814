//! `issuer`: its keys, its server, and the config of a cluster that trusts it.

mod cluster_config;
mod serve;

use std::path::{Path, PathBuf};

use chrono::Utc;
use clap::{Subcommand, ValueHint};

use super::output;
use crate::issuer::KeyFolder;

#[derive(Subcommand)]
pub enum IssuerCommand {
    /// Add a signing key; the first signs at once, and a later one after 10 minutes
    #[command(after_help = "Example:\n  keystone-webhook issuer new-key /etc/keystone-issuer/keys")]
    NewKey {
        /// The folder of keys, which is made if it is missing
        #[arg(value_hint = ValueHint::DirPath)]
        dir: PathBuf,
    },
    /// Trade Keystone tokens for short tokens that are good at one cluster
    #[command(args_override_self = true, after_help = serve::EXAMPLE)]
    Serve(Box<serve::Options>),
    /// Print the file for a cluster's --authentication-config
    #[command(after_help = cluster_config::EXAMPLE)]
    ClusterConfig(Box<cluster_config::Options>),
}

impl IssuerCommand {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::NewKey { dir } => new_key(&dir),
            Self::Serve(options) => serve::run(*options),
            Self::ClusterConfig(options) => cluster_config::run(&options),
        }
    }
}

fn new_key(folder: &Path) -> anyhow::Result<()> {
    let (path, signs_from) = KeyFolder::add_key(folder, Utc::now())?;
    let line = format!("{} signs from {signs_from}\n", path.display());
    Ok(output::print(line.as_bytes())?)
}
