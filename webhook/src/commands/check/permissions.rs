//! Asks the API server whether the webhook may do what its flags and sync config ask for.

use std::time::Duration;

use anyhow::{Context, anyhow};
use k8s_openapi::api::authorization::v1::{
    ResourceAttributes, SelfSubjectAccessReview, SelfSubjectAccessReviewSpec,
};
use kube::Api;
use kube::api::PostParams;

use super::report::Report;
use crate::cluster::{Cluster, describe};
use crate::sync::SyncConfig;
use crate::watch::{NAMESPACE, Source};

const CHECK: &str = "permissions";
const RBAC: &str = "rbac.authorization.k8s.io";
const MAX_WAIT: Duration = Duration::from_secs(15);

/// A verb, an API group, a resource, and the name of one such object.
type Need<'a> = (&'a str, &'a str, &'a str, Option<&'a str>);

pub async fn check(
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
                    CHECK,
                    error,
                    "check --kubeconfig, and that the API server is up",
                );
            }
        }
    }
    if !missing.is_empty() {
        let problem = format_args!("the webhook may not {}", missing.join(", "));
        return report.fail(
            CHECK,
            problem,
            "bind the roles in docs/access.md to its account, or set the chart's sync values",
        );
    }
    report.ok(
        CHECK,
        "the webhook has those that its flags and sync config need",
    );
    // Which roles sync binds depends on who logs in. This is the one that nearly everybody has.
    if binds
        && matches!(
            is_allowed(("bind", RBAC, "clusterroles", Some("member")), cluster).await,
            Ok(false)
        )
    {
        report.warn(CHECK, "it may not bind the ClusterRole member");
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
    let (api, post) = (
        Api::<SelfSubjectAccessReview>::all(cluster.client().await?),
        PostParams::default(),
    );
    let answer = tokio::time::timeout(MAX_WAIT, api.create(&post, &review)).await;
    let answer = answer.context("the API server did not answer")?;
    let answer =
        answer.map_err(|error| anyhow!("cannot ask the API server: {}", describe(&error)))?;
    Ok(answer.status.is_some_and(|status| status.allowed))
}
