//! `check`: tries all that a server needs, once and without listening. It changes nothing.

mod admission;
mod api_server;
mod issuer;
mod report;
mod shape;

use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;

use chrono::{DateTime, TimeDelta, Utc};
use clap::{Args, ValueHint};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use keystone_shared::text::shell_word;
use kube::Api;
use kube::api::PostParams;
use secrecy::SecretString;
use tokio::time::Instant;

pub use self::admission::is_a_clusters;
use self::issuer::{own_keys, published_keys};
use self::report::{PEM_HINT, Report};
use super::compat::{IgnoredOptions, Program};
use super::options::{CommonOptions, IssuerOptions, ServerOptions, WebhookOptions};
use super::{serve, stdin};
use crate::authn::cluster_token::DiscoveryError;
use crate::authn::{Authenticator, Verdict};
use crate::cluster::{self, Cluster};
use crate::document::Document;
use crate::identity::UserInfo;
use crate::issuer::Rule;
use crate::policy::Policy;
use crate::probe;
use crate::review::user_info;
use crate::sync::SyncConfig;
use crate::watch::{self, NAMESPACE, Source};

const MIN_CERTIFICATE_LIFE: TimeDelta = TimeDelta::days(14);
const MAX_WARNINGS: usize = 20;
const RBAC: &str = "rbac.authorization.k8s.io";
const MAX_INPUT_BYTES: u64 = 1 << 20;

pub const EXAMPLE: &str = "\
Examples:
  kubectl keystone token --for-cluster | keystone-webhook check --token-stdin \\
    --keystone-url https://keystone.example.com/v3 --allow-domain default \\
    --tls-cert-file tls.crt --tls-private-key-file tls.key
  keystone-webhook check --authentication-config authentication.yaml";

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
    /// Check this file of an API server, in place of a webhook's flags
    #[arg(long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    #[arg(conflicts_with_all = [
        "signing_keys", "issuer_url", "allow_project", "allow_domain", "allow_all", "sync_config_file",
    ])]
    authentication_config: Option<PathBuf>,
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
    serve::block_on(async {
        if let Some(path) = &options.authentication_config {
            let issuers = api_server::check(path, &mut report).await;
            if options.token_stdin
                && let Some((issuers, token)) = with_token(issuers, &mut report).await
            {
                api_server::check_token(&issuers, &token, &mut report);
            }
        } else {
            program.fill_defaults(&mut options.common.identity);
            check_server(&options, &mut report).await;
        }
        Ok(ExitCode::from(u8::from(report.has_fault)))
    })
}

async fn check_server(options: &CheckOptions, report: &mut Report) {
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
    let flags = Rule::of(&options.common.identity.admission.as_given());
    let flags = flags.into_iter().map(|rule| match rule {
        Rule::Projects(_) => ("--allow-project".into(), rule),
        _ => ("--allow-domain".into(), rule),
    });
    let synced = config.iter().flat_map(|it| Rule::of(&it.admission)).map(|rule| match rule {
        Rule::Projects(_) => ("admission.projects".into(), rule),
        Rule::Domains(_) => ("admission.domains".into(), rule),
        _ => ("admission.roles".into(), rule),
    });
    admission::check_rules(&Vec::from_iter(flags.chain(synced)), report);
    admission::check_audiences("--audience", &webhook.cluster_tokens.audience, report);
    if options.token_stdin
        && let Some(((authenticator, (rules, config)), token)) =
            with_token(authenticator.zip(rules.zip(config)), report).await
    {
        check_token(token, &authenticator, &rules, &config, report).await;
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
    let server = &options.common.server;
    let metrics = server.metrics_listen.as_ref().filter(|it| !it.is_empty());
    for address in [&server.listen].into_iter().chain(metrics) {
        if address.rsplit_once(':').is_none_or(|(_, port)| port.parse::<u16>().is_err()) {
            let problem = format_args!("no server can listen on {address}");
            report.fail("flags", problem, "write a host and a port, as in 0.0.0.0:8443");
            return None;
        }
    }
    report.ok("flags", format_args!("they name {named}, and who may log in"));
    if let Some(client) = &upstreams.keystone {
        match probe::ask(client).await {
            Ok(skew) => {
                report.ok("Keystone", format_args!("it answers at {}", client.endpoint()));
                // A webhook counts a Keystone token's life by Keystone's own clock.
                if options.issuer.is_some() {
                    report.clock(skew, "Keystone");
                }
            }
            Err(error) => report.fail("Keystone", &error, &error.hint()),
        }
    }
    if let Some((discovery, _)) = upstreams.issuer {
        published_keys(&discovery, DiscoveryError::hint, report).await;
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

/// Adds the token on stdin to what is to judge it, unless a fault has left no `judge`.
async fn with_token<T>(judge: Option<T>, report: &mut Report) -> Option<(T, SecretString)> {
    let Some(judge) = judge else {
        report.warn("token", "not checked, because of the faults above");
        return None;
    };
    let problem = match stdin::read(|input| io::read_to_string(input.take(MAX_INPUT_BYTES))).await {
        Ok(text) if text.trim().is_empty() => "stdin is empty".into(),
        Ok(text) => return Some((judge, text.trim().into())),
        Err(error) => format!("{error:#}"),
    };
    // A URL that is overridden, and so never refused, may hold a password.
    let words = std::env::args_os().map(|it| it.to_string_lossy().into_owned());
    let word = |it: String| {
        if it.contains("://") && it.contains('@') { "URL".into() } else { shell_word(&it) }
    };
    let words = Vec::from_iter(words.map(word));
    let hint = format!("run: kubectl keystone token --for-cluster | {}", words.join(" "));
    report.fail("token", problem, &hint);
    None
}

/// What the API server would be told of it.
async fn check_token(
    token: SecretString,
    authenticator: &Authenticator,
    policy: &Policy,
    config: &SyncConfig,
    report: &mut Report,
) {
    match authenticator.authenticate(token, None, Instant::now()).await {
        Verdict::Accepted(account) => {
            match user_info(&account, &authenticator.naming, Some(policy), config) {
                Ok(user) => show(&user, report),
                Err(why) => {
                    report.fail("token", format_args!("refused: {why}"), &why.hint(Some(&account)))
                }
            }
        }
        Verdict::Refused(why) => {
            // The log line also names the user, and says why a token was screened out.
            let entries = report.log.take();
            let fields = Vec::from_iter(entries.iter().flat_map(|entry| &entry.fields));
            let field =
                |wanted| fields.iter().find(|(name, _)| *name == wanted).map(|it| it.1.clone());
            let detail = field("detail").unwrap_or_else(|| why.to_string());
            let hint = field("hint").unwrap_or_else(|| why.hint(None));
            let whose = field("user").zip(field("user_id"));
            let whose = whose.map(|(name, id)| format!(" for {name}, id {id}")).unwrap_or_default();
            report.fail("token", format_args!("refused{whose}: {detail}"), &hint);
        }
        Verdict::Undecided(why) => {
            report.log.take();
            report.fail("token", why, "see docs/reference.md#errors-from-the-webhook");
        }
    }
}

fn show(user: &UserInfo, report: &mut Report) {
    report.ok("token", format_args!("the user is {}, id {}", user.username, user.uid));
    report.detail(format_args!("groups: {}", user.groups.join(", ")));
    let extra = serde_json::json!(user.extra);
    for (key, values) in extra.as_object().into_iter().flatten() {
        report.detail(format_args!("{key}: {values}"));
    }
}
