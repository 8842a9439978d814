//! `check`: tries all that the server needs, once and without listening. It writes to nothing.

mod report;

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use chrono::{DateTime, TimeDelta, Utc};
use clap::Args;
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::Api;
use kube::api::PostParams;
use secrecy::SecretString;
use tokio::time::Instant;

use self::report::{PEM_HINT, Report};
use super::compat::{IgnoredOptions, Program};
use super::options::{
    ClusterTokenOptions, CommonOptions, IssuerOptions, ServerOptions, WebhookOptions,
};
use super::serve;
use crate::authn::cluster_token::Discovery;
use crate::authn::{Authenticator, Verdict};
use crate::cluster::{self, Cluster};
use crate::document::Document;
use crate::identity::UserInfo;
use crate::issuer::KeyFolder;
use crate::policy::Policy;
use crate::probe;
use crate::review::user_info;
use crate::sync::SyncConfig;
use crate::watch::{self, NAMESPACE, Source};

const MIN_CERTIFICATE_LIFE: TimeDelta = TimeDelta::days(14);
const MAX_WARNINGS: usize = 20;
const RBAC: &str = "rbac.authorization.k8s.io";
const MAX_INPUT_BYTES: u64 = 1 << 20;
const MAX_INPUT_WAIT: Duration = Duration::from_secs(300);

pub const EXAMPLE: &str = "\
Example:
  kubectl keystone token | keystone-webhook check --token-stdin \\
    --keystone-url https://keystone.example.com/v3 --allow-domain default \\
    --tls-cert-file tls.crt --tls-private-key-file tls.key";

#[derive(Args)]
#[command(mut_arg("signing_keys", |flag| {
    flag.required(false)
        .requires("issuer_url")
        .conflicts_with_all(["audience", "outage_grace"])
        .help("Check the flags of `issuer serve`, with this folder of keys")
}))]
pub struct CheckOptions {
    /// Also show the identity of the token on stdin, or why it is refused
    #[arg(long)]
    token_stdin: bool,
    #[command(flatten)]
    issuer: Option<IssuerOptions>,
    #[command(flatten)]
    common: CommonOptions,
    #[command(flatten)]
    webhook: WebhookOptions,
    #[command(flatten)]
    ignored: IgnoredOptions,
}

pub fn run(mut options: CheckOptions, program: Program) -> anyhow::Result<ExitCode> {
    let mut report = Report::start();
    program.fill_defaults(&mut options.common.identity);
    serve::block_on(async {
        check_all(&options, &mut report).await;
        Ok(ExitCode::from(u8::from(report.has_fault)))
    })
}

async fn check_all(options: &CheckOptions, report: &mut Report) {
    let webhook = &options.webhook;
    let authenticator = upstreams(options, report).await;
    if let Some(issuer) = &options.issuer {
        own_keys(&issuer.signing_keys, &webhook.cluster_tokens, report).await;
    }
    tls(&options.common.server, report);
    let (cluster, documents) = (webhook.documents.cluster(), &webhook.documents);
    let (policy, sync) = (documents.policy(), documents.sync_config());
    let rules = document::<Policy>(policy.as_ref(), &cluster, report).await;
    let config = document::<SyncConfig>(sync.as_ref(), &cluster, report).await;
    permissions([&policy, &sync], config.as_ref(), &cluster, report).await;
    if options.token_stdin {
        match authenticator.zip(rules.zip(config)) {
            Some((authenticator, (rules, config))) => {
                token(&authenticator, &rules, &config, report).await
            }
            None => report.warn("token", "not checked, because of the faults above"),
        }
    }
}

/// Nothing unless each of them answers.
async fn upstreams(options: &CheckOptions, report: &mut Report) -> Option<Authenticator> {
    let webhook = options.issuer.is_none().then_some(&options.webhook);
    let (authenticator, upstreams) = serve::authenticator(&options.common, webhook)
        .map_err(|error| report.fail("flags", error, PEM_HINT))
        .ok()?;
    let named = match (&upstreams.keystone, &upstreams.issuer) {
        (_, None) => "a Keystone",
        (None, _) => "an issuer",
        _ => "a Keystone, an issuer",
    };
    report.ok("flags", format_args!("they name {named}, and who may log in"));
    if let Some(client) = &upstreams.keystone {
        match probe::ask(client).await {
            Ok(()) => report.ok("Keystone", format_args!("it answers at {}", client.endpoint())),
            Err(error) => report.fail("Keystone", &error, &error.hint()),
        }
    }
    if let Some((discovery, _)) = upstreams.issuer {
        published_keys(discovery, report).await;
    }
    (!report.has_fault).then_some(authenticator)
}

fn tls(options: &ServerOptions, report: &mut Report) {
    let files = options.tls_files().map_err(anyhow::Error::from);
    match files
        .and_then(|files| files.check())
        .map(|expiry| DateTime::from_timestamp(expiry, 0).unwrap_or_default())
    {
        Err(error) => report.fail("TLS", error, "give a certificate and its own key, both in PEM"),
        Ok(end) if end < Utc::now() => {
            report.fail("TLS", format_args!("the certificate expired at {end}"), "renew it")
        }
        Ok(end) if end < Utc::now() + MIN_CERTIFICATE_LIFE => {
            report.warn("TLS", format_args!("the certificate expires soon, at {end}"))
        }
        Ok(end) => {
            report.ok("TLS", format_args!("the key fits the certificate, which lasts until {end}"))
        }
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
    let (value, findings) = read.map_err(|error| report.fail(T::NAME, error, hint)).ok()?;
    let from = source.to_string();
    for warning in findings.warnings.located(&from).take(MAX_WARNINGS) {
        report.warn(T::NAME, warning);
    }
    if let Some(error) = findings.errors.first(&from) {
        report.fail(T::NAME, error, "correct that line; the server does not load it as it is");
        return None;
    }
    report.ok(T::NAME, format_args!("{from} loads; rules: {}", value.rules()));
    Some(value)
}

async fn published_keys(discovery: Discovery, report: &mut Report) {
    let url = discovery.issuer.clone();
    match discovery.keys().await {
        Ok(keys) if keys.is_empty() => report.fail(
            "issuer",
            format_args!("{url} publishes no usable key"),
            "its operators can add one with `keystone-webhook issuer new-key DIR`",
        ),
        Ok(keys) => report.ok("issuer", format_args!("it answers at {url}; keys: {}", keys.len())),
        Err(error) => report.fail("issuer", &error, &error.hint()),
    }
}

async fn own_keys(folder: &Path, options: &ClusterTokenOptions, report: &mut Report) {
    let own = match KeyFolder::open(folder) {
        Ok(folder) => folder.keys(),
        Err(error) => {
            return report.fail(
                "signing keys",
                error,
                "correct or remove it; the issuer needs a key, and warns of any other *.pem file",
            );
        }
    };
    report.ok("signing keys", format_args!("{} loads", folder.display()));
    for (id, signs_from) in own.schedule() {
        report.detail(format_args!("{id} signs from {signs_from}"));
    }
    let discovery = match options.discovery() {
        Ok(Some(discovery)) => discovery,
        Ok(None) => return,
        Err(error) => {
            return report.fail("issuer", error, PEM_HINT);
        }
    };
    // Only a warning, since this check comes before the first start.
    let url = discovery.issuer.clone();
    match discovery.keys().await {
        Ok(keys)
            if own
                .schedule()
                .map(|(id, _)| id)
                .collect::<BTreeSet<_>>()
                .into_iter()
                .eq(keys.keys()) =>
        {
            report.ok("issuer", format_args!("{url} publishes these keys"));
        }
        Ok(keys) => {
            report.warn("issuer", format_args!("{url} publishes other keys than these"));
            keys.keys().for_each(|id| report.detail(id));
        }
        Err(error) => report.warn("issuer", format_args!("{url} gives no keys yet: {error}")),
    }
}

/// A verb, an API group, a resource, and the name of one such object.
type Need<'a> = (&'a str, &'a str, &'a str, Option<&'a str>);

/// Asks the API server whether the webhook may do what its flags and sync config ask for.
async fn permissions(
    sources: [&Option<Source>; 2],
    config: Option<&SyncConfig>,
    cluster: &Cluster,
    report: &mut Report,
) {
    let mut needs: Vec<Need> = Vec::new();
    for source in sources {
        if let Some(Source::ConfigMap(name)) = source {
            needs.extend(
                ["list", "watch"].map(|verb| (verb, "", "configmaps", Some(name.as_str()))),
            );
        }
    }
    if config.is_some_and(|config| config.creates_namespaces) {
        needs.extend(["get", "create"].map(|verb| (verb, "", "namespaces", None)));
    }
    let binds = config.is_some_and(|config| config.keeps_bindings);
    if binds {
        needs.extend(["list", "create", "delete"].map(|verb| (verb, RBAC, "rolebindings", None)));
    }
    if needs.is_empty() {
        return;
    }

    let mut missing = Vec::new();
    for need @ (verb, _, resource, name) in needs {
        match is_allowed(need, cluster).await {
            Ok(true) => {}
            Ok(false) => missing.push(format!(
                "{verb} {resource}{}",
                name.map(|name| format!("/{name}")).unwrap_or_default()
            )),
            Err(error) => {
                return report.fail(
                    "permissions",
                    error,
                    "check --kubeconfig, and that the API server is up",
                );
            }
        }
    }
    if !missing.is_empty() {
        let problem = format_args!("the webhook may not {}", missing.join(", "));
        return report.fail(
            "permissions",
            problem,
            "bind the roles in docs/access.md to its account, or set the chart's sync values",
        );
    }
    report.ok("permissions", "the webhook has those that its flags and sync config need");
    // Which roles sync binds depends on who logs in. This is the one that nearly everybody has.
    if binds
        && matches!(
            is_allowed(("bind", RBAC, "clusterroles", Some("member")), cluster).await,
            Ok(false)
        )
    {
        report.warn("permissions", "it may not bind the ClusterRole member");
    }
}

async fn is_allowed(
    (verb, group, resource, name): Need<'_>,
    cluster: &Cluster,
) -> anyhow::Result<bool> {
    let attributes = ResourceAttributes {
        verb: Some(verb.into()),
        group: Some(group.into()),
        resource: Some(resource.into()),
        name: name.map(Into::into),
        namespace: (resource == "configmaps").then(|| NAMESPACE.into()),
        ..ResourceAttributes::default()
    };
    let review = SelfSubjectAccessReview {
        spec: SelfSubjectAccessReviewSpec {
            resource_attributes: Some(attributes),
            ..Default::default()
        },
        ..Default::default()
    };
    let api = Api::<SelfSubjectAccessReview>::all(cluster.client().await?);
    let answer =
        cluster::answer("ask the API server", api.create(&PostParams::default(), &review)).await?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}

/// What the API server would be told of the token on stdin.
async fn token(
    authenticator: &Authenticator,
    policy: &Policy,
    config: &SyncConfig,
    report: &mut Report,
) {
    let token = match read_token().await {
        Ok(token) => token,
        Err(error) => {
            return report.fail(
                "token",
                error,
                "pipe it in: kubectl keystone token | keystone-webhook check --token-stdin …",
            );
        }
    };
    let hint = "docs/reference.md explains each reason under \"Why a token is refused\"";
    match authenticator.authenticate(token, None, Instant::now()).await {
        Verdict::Accepted(account) => {
            match user_info(&account, &authenticator.naming, Some(policy), config) {
                Ok(user) => show(&user, report),
                Err(excluded) => report.fail("token", format_args!("refused: {excluded}"), hint),
            }
        }
        Verdict::Refused(_) => {
            // The log line also names the user, and says why a token was screened out.
            let fields = report.log.take().into_iter().flat_map(|entry| entry.fields);
            let fields: Vec<_> = fields
                .filter(|(name, _)| *name != "outcome")
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            report.fail("token", format_args!("refused: {}", fields.join(" ")), hint);
        }
        Verdict::Undecided(why) => {
            report.log.take();
            report.fail("token", why, "docs/reference.md lists the causes of this error");
        }
    }
}

async fn read_token() -> anyhow::Result<SecretString> {
    ensure!(!io::stdin().is_terminal(), "stdin is a terminal, which would show the token");
    let reading =
        tokio::task::spawn_blocking(|| io::read_to_string(io::stdin().take(MAX_INPUT_BYTES)));
    let text =
        tokio::time::timeout(MAX_INPUT_WAIT, reading).await.context("stdin did not end")??;
    let text = text.context("cannot read stdin")?;
    ensure!(!text.trim().is_empty(), "stdin is empty");
    Ok(text.trim().into())
}

fn show(user: &UserInfo, report: &mut Report) {
    report.ok("token", format_args!("the user is {}, id {}", user.username, user.uid));
    report.detail(format_args!("groups: {}", user.groups.join(", ")));
    let extra = serde_json::json!(user.extra);
    for (key, values) in extra.as_object().into_iter().flatten() {
        report.detail(format_args!("{key}: {values}"));
    }
}
