//! The one way from the flags to a running webhook or issuer.

use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures_util::FutureExt;
use keystone_shared::Client;
use keystone_shared::cluster_token::IssuerUrl;

use super::UsageError;
use super::compat::Program;
use super::options::{CommonOptions, IssuerOptions, WebhookOptions, audience_hint};
use crate::authn::cluster_token::{Discovery, IssuerKeys, Verifier};
use crate::authn::keystone::{Http, Keystone};
use crate::authn::{Authenticator, JwsKeys};
use crate::issuer::{Issuer, KeyFolder};
use crate::readiness::Readiness;
use crate::review::{Reviewer, warn_of_open_mappings};
use crate::server::{Role, Server};
use crate::sync::Syncer;
use crate::{document, probe, watch};

/// Each thread costs memory, and four answer more reviews than any API server sends.
const MAX_THREADS: usize = 4;
/// Added to the longest validation, for writing its reply.
const DRAIN_MARGIN: Duration = Duration::from_secs(2);

pub enum RoleOptions {
    Webhook(WebhookOptions, Program),
    Issuer(IssuerOptions, IssuerUrl),
}

/// Serves until the process is told to stop.
pub fn run(mut common: CommonOptions, role: RoleOptions) -> anyhow::Result<()> {
    let _log = common.log.start()?;
    raise_file_limit();
    block_on(async {
        let readiness = Readiness::default();
        let (role, upstreams) = match role {
            RoleOptions::Webhook(options, program) => {
                program.fill_defaults(&mut common.identity);
                let (authenticator, upstreams) = authenticator(&common, Some(&options))?;
                let (documents, cluster) = (&options.documents, options.documents.cluster());
                let policy = watch::start(documents.policy(), &cluster, &readiness).await?;
                let mut syncer = None;
                if let Some(config) =
                    watch::start(documents.sync_config(), &cluster, &readiness).await?
                {
                    if common.identity.is_admission_assumed {
                        tokio::spawn(warn_of_open_mappings(policy.clone(), config.clone()));
                    }
                    syncer = Some(
                        Syncer::start(config, cluster, documents.sync_conversion_delay).await?,
                    );
                }
                (Role::Webhook(Reviewer::new(authenticator, policy, syncer).into()), upstreams)
            }
            RoleOptions::Issuer(options, url) => {
                let (authenticator, upstreams) = authenticator(&common, None)?;
                let keys = KeyFolder::follow(&options.signing_keys).context("--signing-keys")?;
                let own_url = upstreams.keystone.iter().map(|it| it.endpoint().clone());
                let auth_urls = own_url.chain(options.public_keystone_url).collect();
                let issuer = Issuer::new(url, auth_urls, options.token_ttl, keys, authenticator);
                (Role::Issuer(issuer.into()), upstreams)
            }
        };
        let (options, tls) = (&common.server, common.server.tls_files()?);
        let metrics_listen = options.metrics_listen.as_deref().filter(|it| !it.is_empty());
        let server =
            Server::bind(&options.listen, metrics_listen, tls, role, readiness.clone()).await?;
        if let Some(client) = upstreams.keystone {
            probe::start(client, &readiness);
        }
        if let Some((_, keys)) = upstreams.issuer {
            keys.follow(&readiness);
        }
        server.run(common.keystone.keystone_timeout + DRAIN_MARGIN).await
    })
}

/// The servers whose word an authenticator takes. Logins are not ready until all have answered.
#[derive(Default)]
pub struct Upstreams {
    /// For requests that are not validations.
    pub keystone: Option<Client>,
    pub issuer: Option<(Discovery, Arc<IssuerKeys>)>,
}

/// With no `webhook`, an issuer's. It sends no request.
pub fn authenticator(
    common: &CommonOptions,
    webhook: Option<&WebhookOptions>,
) -> anyhow::Result<(Authenticator, Upstreams)> {
    let (options, mut upstreams) = (&common.keystone, Upstreams::default());
    let issuer = match webhook.map(|it| &it.cluster_tokens) {
        Some(tokens) => tokens.discovery()?.map(|it| (it, &tokens.audience)),
        None => None,
    };
    let mut http = None;
    if issuer.is_none() || options.url().is_some() {
        http =
            Some(Http::new(options.client_config()?).context("cannot set up the Keystone client")?);
    }
    upstreams.keystone = http.as_ref().map(|http| http.unpooled.clone());
    let admission = common.identity.admission.admission()?;
    let mut verifier = None;
    if let Some((discovery, audiences)) = issuer {
        if audiences.is_empty() {
            return Err(
                UsageError::new("--issuer-url needs --audience", audience_hint(None)).into()
            );
        }
        let (source, url) = (discovery.clone(), discovery.issuer.clone());
        let keys = IssuerKeys::new(move || source.clone().keys().boxed());
        upstreams.issuer = Some((discovery, keys.clone()));
        verifier =
            Some(Verifier::new(url, audiences, keys, admission.clone(), options.keystone_groups));
    }
    let config = options.config(webhook.map_or(Duration::ZERO, |it| it.outage_grace));
    let keystone = http.map(|http| Keystone::new(&config, http, admission));
    let jws_keys = options.jws_public_keys.clone().map(JwsKeys::follow);
    let jws_keys = jws_keys.transpose().context("--jws-public-keys")?;
    Ok((Authenticator::new(keystone, jws_keys, verifier, common.identity.naming()), upstreams))
}

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(cores.min(MAX_THREADS))
        .thread_stack_size(document::STACK_BYTES)
        .enable_all()
        .build()
        .context("cannot start the runtime")?;
    let outcome = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    outcome
}

/// Each request to Keystone holds a connection, and a slow Keystone can have thousands.
fn raise_file_limit() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Resource::Nofile);
        // Where that is refused, a request that finds no descriptor fails like any other.
        _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    }
}
