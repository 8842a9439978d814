//! The flags of the two ends of a cluster token: the issuer that signs, and the webhook that checks.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{Args, ValueHint};
use keystone_shared::cluster_token::{IssuerUrl, MAX_AUDIENCE_BYTES, is_audience};
use keystone_shared::{Endpoint, Variables};

use super::values::duration_up_to;
use crate::authn::cluster_token::Discovery;
use crate::issuer::MAX_TOKEN_TTL;

pub const DEFAULT_TOKEN_TTL: &str = "5m";
const MIN_TOKEN_TTL: Duration = Duration::from_secs(5);

#[derive(Args)]
#[command(next_help_heading = "Cluster tokens")]
pub struct ClusterTokenOptions {
    /// Accept this issuer's tokens; without --keystone-url, accept no others
    #[arg(long, value_name = "URL", value_parser = ISSUER_URL)]
    pub issuer_url: Option<IssuerUrl>,
    /// Trust these CAs for the issuer, in place of the system's
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath, requires = "issuer_url")]
    pub issuer_ca_file: Option<PathBuf>,
    /// This cluster's audience, from `issuer cluster-config --output audiences` (repeatable)
    #[arg(long, value_name = "AUDIENCE", value_parser = audience, requires = "issuer_url")]
    pub audience: Vec<String>,
}

impl ClusterTokenOptions {
    /// The way to the issuer, if one is named.
    pub fn discovery(&self) -> anyhow::Result<Option<Discovery>> {
        let discovery = |url: &IssuerUrl| {
            let variables = Variables::among(std::env::vars_os());
            Discovery::new(url.clone(), self.issuer_ca_file.clone(), variables)
        };
        self.issuer_url
            .as_ref()
            .map(discovery)
            .transpose()
            .context("--issuer-ca-file")
    }
}

/// clap's own parser would quote a wrong URL, which may hold a password.
#[derive(Clone)]
pub struct UrlParser<T>(fn(&str) -> Result<T, String>);

pub const ISSUER_URL: UrlParser<IssuerUrl> = UrlParser(|text| {
    text.parse()
        .map_err(|why| format!("--issuer-url is wrong: {why}"))
});

pub const PUBLIC_KEYSTONE_URL: UrlParser<Endpoint> = UrlParser(|text| {
    if text.matches("://").count() > 1 || text.contains(',') {
        return Err("--public-keystone-url takes one URL; repeat the flag for more".into());
    }
    text.parse()
        .map_err(|why| format!("--public-keystone-url {why}"))
});

impl<T: Clone + Send + Sync + 'static> clap::builder::TypedValueParser for UrlParser<T> {
    type Value = T;

    fn parse_ref(
        &self,
        command: &clap::Command,
        _: Option<&clap::Arg>,
        text: &std::ffi::OsStr,
    ) -> Result<T, clap::Error> {
        self.0(&text.to_string_lossy()).map_err(|problem| {
            clap::Error::raw(clap::error::ErrorKind::InvalidValue, problem + "\n").with_cmd(command)
        })
    }
}

pub fn token_ttl(text: &str) -> Result<Duration, String> {
    match duration_up_to(text, MAX_TOKEN_TTL)? {
        ttl if ttl < MIN_TOKEN_TTL => Err(format!("the least is {MIN_TOKEN_TTL:?}")),
        ttl => Ok(ttl),
    }
}

fn audience(text: &str) -> Result<String, String> {
    let problem =
        || format!("an audience has 1 to {MAX_AUDIENCE_BYTES} ASCII characters, and no space");
    is_audience(text)
        .then(|| text.to_owned())
        .ok_or_else(problem)
}
