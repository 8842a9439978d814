//! `issuer serve`: builds the issuer's parts from the flags, and runs it.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, ValueHint};
use keystone_shared::Endpoint;
use keystone_shared::cluster_token::IssuerUrl;

use crate::commands::options::{
    DEFAULT_TOKEN_TTL, ISSUER_URL, IdentityOptions, KeystoneOptions, LogOptions,
    PUBLIC_KEYSTONE_URL, ServerOptions, token_ttl,
};
use crate::commands::runtime::{self, DRAIN_MARGIN};
use crate::commands::sources::Sources;
use crate::issuer::{Issuer, KeyFolder};
use crate::readiness::Readiness;
use crate::server::{Role, Server};

pub const EXAMPLE: &str = "\
Example:
  keystone-webhook issuer serve --issuer-url https://login.example.com \\
    --signing-keys keys --keystone-url https://keystone.example.com/v3 --allow-all \\
    --tls-cert-file tls.crt --tls-private-key-file tls.key";

#[derive(Args)]
pub struct Options {
    /// The https URL at which users and clusters reach this issuer
    #[arg(long, value_name = "URL", value_parser = ISSUER_URL)]
    issuer_url: IssuerUrl,
    /// The folder that `issuer new-key` fills, reloaded when it changes
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    signing_keys: PathBuf,
    /// How long a token lives, from 5s to 1h; never past the Keystone token's expiry
    #[arg(long, value_name = "DURATION", default_value = DEFAULT_TOKEN_TTL, value_parser = token_ttl)]
    token_ttl: Duration,
    /// Keystone's URL as users have it, if that is not --keystone-url (repeatable)
    #[arg(long, value_name = "URL", value_parser = PUBLIC_KEYSTONE_URL)]
    public_keystone_url: Vec<Endpoint>,
    #[command(flatten)]
    server: ServerOptions,
    #[command(flatten)]
    keystone: KeystoneOptions,
    #[command(flatten)]
    identity: IdentityOptions,
    #[command(flatten)]
    log: LogOptions,
}

/// Serves until the process is told to stop.
pub fn run(options: Options) -> anyhow::Result<()> {
    runtime::serve(&options.log.config(), serve(options))
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let readiness = Readiness::default();
    let config = options.keystone.config();
    let (authenticator, sources) =
        Sources::authenticator(&options.keystone, &config, None, &options.identity)?;
    let folder = KeyFolder::open(&options.signing_keys).context("--signing-keys")?;
    let own_url = sources.keystone.iter().map(|it| it.endpoint().clone());
    let issuer = Issuer::new(
        options.issuer_url,
        own_url.chain(options.public_keystone_url).collect(),
        options.token_ttl,
        folder.watch()?,
        authenticator,
    );
    let role = Role::Issuer(issuer.into());
    let server = Server::bind(options.server.config()?, role, readiness.clone()).await?;
    sources.follow(&readiness);
    server.run(config.timeout + DRAIN_MARGIN).await
}
