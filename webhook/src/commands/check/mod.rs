//! `check`: tries all that the server needs, once and without listening. It writes to nothing.

mod issuer;
mod permissions;
mod report;
mod token;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use clap::{Args, ValueHint};

use self::report::{PEM_HINT, Report};
use super::compat::Program;
use super::options::{PUBLIC_KEYSTONE_URL, token_ttl};
use super::runtime;
use super::serve::ServeOptions;
use super::sources::Sources;
use crate::authn::Authenticator;
use crate::cluster::Cluster;
use crate::document::Document;
use crate::policy::Policy;
use crate::probe;
use crate::sync::SyncConfig;
use crate::watch::{self, Source};

const MIN_CERTIFICATE_LIFE: TimeDelta = TimeDelta::days(14);
const MAX_WARNINGS: usize = 20;

pub const EXAMPLE: &str = "\
Example:
  kubectl keystone token | keystone-webhook check --token-stdin \\
    --keystone-url https://keystone.example.com/v3 --allow-domain default \\
    --tls-cert-file tls.crt --tls-private-key-file tls.key";

#[derive(Args)]
pub struct CheckOptions {
    /// Also show the identity of the token on stdin, or why it is refused
    #[arg(long)]
    token_stdin: bool,
    /// Check the flags of `issuer serve`, with this folder of keys
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath, requires = "issuer_url")]
    #[arg(conflicts_with_all = ["audience", "outage_grace"])]
    signing_keys: Option<PathBuf>,
    /// As for `issuer serve`
    #[arg(long, value_name = "DURATION", value_parser = token_ttl, requires = "signing_keys")]
    token_ttl: Option<Duration>,
    /// As for `issuer serve`
    #[arg(long, value_name = "URL", value_parser = PUBLIC_KEYSTONE_URL, requires = "signing_keys")]
    public_keystone_url: Vec<keystone_shared::Endpoint>,
    #[command(flatten)]
    serve: ServeOptions,
}

pub fn run(mut options: CheckOptions, program: Program) -> anyhow::Result<ExitCode> {
    let mut report = Report::start();
    program.fill_defaults(&mut options.serve.identity);
    runtime::block_on(async {
        check_all(&options, &mut report).await;
        Ok(ExitCode::from(u8::from(report.has_fault)))
    })
}

async fn check_all(options: &CheckOptions, report: &mut Report) {
    let CheckOptions {
        token_stdin, serve, ..
    } = options;
    let authenticator = sources(options, report).await;
    if let Some(folder) = &options.signing_keys {
        issuer::check_own_keys(folder, &serve.cluster_tokens, report).await;
    }
    tls(serve, report);
    let (cluster, documents) = (serve.documents.cluster(), &serve.documents);
    let (policy, sync) = (documents.policy(), documents.sync_config());
    let rules = document::<Policy>(policy.as_ref(), &cluster, report).await;
    let config = document::<SyncConfig>(sync.as_ref(), &cluster, report).await;
    permissions::check([&policy, &sync], config.as_ref(), &cluster, report).await;
    if *token_stdin {
        match authenticator.zip(rules.zip(config)) {
            Some((authenticator, (rules, config))) => {
                token::check(&authenticator, &rules, &config, report).await
            }
            None => report.warn("token", "not checked, because of the faults above"),
        }
    }
}

/// Nothing unless each of them answers.
async fn sources(options: &CheckOptions, report: &mut Report) -> Option<Authenticator> {
    let serve = &options.serve;
    let built = match options.signing_keys {
        Some(_) => Sources::authenticator(
            &serve.keystone,
            &serve.keystone.config(),
            None,
            &serve.identity,
        ),
        None => serve.authenticator(),
    };
    let (authenticator, sources) = built
        .map_err(|error| report.fail("flags", error, PEM_HINT))
        .ok()?;
    let named = match (&sources.keystone, &sources.issuer) {
        (_, None) => "a Keystone",
        (None, _) => "an issuer",
        _ => "a Keystone, an issuer",
    };
    report.ok(
        "flags",
        format_args!("they name {named}, and who may log in"),
    );
    if let Some(client) = &sources.keystone {
        match probe::ask(client).await {
            Ok(()) => report.ok(
                "Keystone",
                format_args!("it answers at {}", client.endpoint()),
            ),
            Err(error) => report.fail("Keystone", &error, &error.hint()),
        }
    }
    if let Some((discovery, _)) = sources.issuer {
        issuer::check_published_keys(discovery, report).await;
    }
    (!report.has_fault).then_some(authenticator)
}

fn tls(options: &ServeOptions, report: &mut Report) {
    let load = || -> anyhow::Result<i64> {
        let files = options.server.config()?.tls;
        Ok(files.load(&files.read()?)?.expires_at)
    };
    match load().map(|expiry| DateTime::from_timestamp(expiry, 0).unwrap_or_default()) {
        Err(error) => report.fail(
            "TLS",
            error,
            "give a certificate and its own key, both in PEM",
        ),
        Ok(end) if end < Utc::now() => report.fail(
            "TLS",
            format_args!("the certificate expired at {end}"),
            "renew it",
        ),
        Ok(end) if end < Utc::now() + MIN_CERTIFICATE_LIFE => report.warn(
            "TLS",
            format_args!("the certificate expires soon, at {end}"),
        ),
        Ok(end) => report.ok(
            "TLS",
            format_args!("the key fits the certificate, which lasts until {end}"),
        ),
    }
}

/// Nothing if it is broken. With no source it is the empty document.
async fn document<T: Document>(
    source: Option<&Source>,
    cluster: &Cluster,
    report: &mut Report,
) -> Option<T> {
    let Some(source) = source else {
        return Some(T::default());
    };
    let hint = "check its name, that it exists, and that the webhook may read it";
    let read = watch::read_once::<T>(source, cluster).await;
    let (value, findings) = read
        .map_err(|error| report.fail(T::NAME, error, hint))
        .ok()?;
    let from = source.to_string();
    for warning in findings.warnings.located(&from).take(MAX_WARNINGS) {
        report.warn(T::NAME, warning);
    }
    if let Some(error) = findings.errors.first(&from) {
        report.fail(
            T::NAME,
            error,
            "correct that line; the server does not load it as it is",
        );
        return None;
    }
    report.ok(
        T::NAME,
        format_args!("{from} loads; rules: {}", value.rules()),
    );
    Some(value)
}
