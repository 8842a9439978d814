//! Follows one key of one ConfigMap, through restarts of the API server.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{anyhow, bail};
use futures_util::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::runtime::watcher::{self, Event, watcher};
use kube::{Api, Client};

use super::{State, Watched};
use crate::cluster::{self, WATCH_SECONDS, describe};
use crate::document::{Document, Findings};
use crate::metrics::metrics;

pub const NAMESPACE: &str = "kube-system";

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// Short, because logins may be waiting for the first load.
const MAX_PAUSE: Duration = Duration::from_secs(5);

/// What the API server last showed. Listing again, or an edit of another key, changes nothing.
#[derive(Clone, PartialEq)]
enum Content {
    NoConfigMap,
    NoKey,
    /// The document's key is missing, and this one may be it under a wrong name.
    OtherKey(String),
    Bytes(Vec<u8>),
}

/// Keeps `watched` up to date with the ConfigMap `name`. It never returns.
pub async fn watch<T: Document>(watched: Arc<Watched<T>>, client: Client, name: String) {
    let api = Api::<ConfigMap>::namespaced(client, NAMESPACE);
    // Selecting by name lets RBAC grant this one ConfigMap alone.
    let only_ours =
        watcher::Config::default().fields(&format!("metadata.name={name}")).timeout(WATCH_SECONDS);
    let from = format!("configmap/{name}");
    let (mut shown, mut last_problem) = (None, None);
    let mut pause = FIRST_PAUSE;
    loop {
        // After any fault, list afresh: a restored etcd may never reach the version last seen.
        let mut events = pin!(watcher(api.clone(), only_ours.clone()));
        let mut listed = None;
        while let Some(event) = events.next().await {
            let config_map = match event {
                Ok(Event::Init) => continue,
                Ok(Event::InitApply(config_map)) => {
                    listed = Some(config_map);
                    continue;
                }
                Ok(Event::InitDone) => listed.take(),
                Ok(Event::Apply(config_map)) => Some(config_map),
                Ok(Event::Delete(_)) => None,
                Err(error) => {
                    metrics().config_watch_errors.with([T::NAME]).inc();
                    let problem = describe_watch_error(error);
                    if last_problem.as_ref() != Some(&problem) {
                        tracing::warn!(config = T::NAME, problem, "cannot watch {from}; retrying");
                    }
                    watched.explain(&format!("cannot watch {from}: {problem}"));
                    last_problem = Some(problem);
                    break;
                }
            };
            last_problem = None;
            let content = content_of::<T>(config_map);
            if shown.as_ref() != Some(&content) {
                (shown, pause) = (Some(content.clone()), FIRST_PAUSE);
                let (watched, from) = (watched.clone(), from.clone());
                // It fails only if the runtime is shutting down.
                _ = tokio::task::spawn_blocking(move || apply(&watched, &from, content)).await;
            }
        }
        tokio::time::sleep(pause).await;
        pause = MAX_PAUSE.min(pause * 2);
    }
}

/// The document as it is now.
pub async fn read<T: Document>(client: Client, name: &str) -> anyhow::Result<(T, Findings)> {
    let api = Api::<ConfigMap>::namespaced(client, NAMESPACE);
    let only_ours = ListParams::default().fields(&format!("metadata.name={name}"));
    let listed = cluster::answer(&format!("read configmap/{name}"), api.list(&only_ours)).await?;
    match content_of::<T>(listed.into_iter().next()) {
        Content::NoConfigMap => bail!("configmap/{name} is not in {NAMESPACE}"),
        Content::NoKey => {
            let (mut findings, key) = (Findings::default(), T::CONFIG_MAP_KEY);
            findings.warn(None, format_args!("it has no key {key}, so the config is empty"));
            Ok((T::default(), findings))
        }
        Content::OtherKey(other) => Err(misnamed::<T>(&format!("configmap/{name}"), other)),
        Content::Bytes(bytes) => Ok(T::from_text(&keystone_shared::text::decode(&bytes)?)),
    }
}

fn describe_watch_error(error: watcher::Error) -> String {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match error {
        InitialListFailed(cause) | WatchStartFailed(cause) | WatchFailed(cause) => describe(&cause),
        WatchError(status) => status.message,
        other => other.to_string(),
    }
}

fn content_of<T: Document>(config_map: Option<ConfigMap>) -> Content {
    let Some(config_map) = config_map else {
        return Content::NoConfigMap;
    };
    let mut texts = config_map.data.unwrap_or_default();
    // `kubectl create configmap --from-file` puts a UTF-16 file here.
    let mut binaries = config_map.binary_data.unwrap_or_default();
    let text = texts.remove(T::CONFIG_MAP_KEY).map(String::into_bytes);
    if let Some(bytes) = text.or(binaries.remove(T::CONFIG_MAP_KEY).map(|bytes| bytes.0)) {
        return Content::Bytes(bytes);
    }
    let mut others = texts.into_keys().chain(binaries.into_keys());
    let other = others.find(|key| !T::may_be_absent_beside(key));
    other.map_or(Content::NoKey, Content::OtherKey)
}

fn misnamed<T: Document>(from: &str, other: String) -> anyhow::Error {
    anyhow!("{from} has no key {}, but has {other}", T::CONFIG_MAP_KEY)
}

fn apply<T: Document>(watched: &Watched<T>, from: &str, content: Content) {
    let has_loaded = watched.current().is_some();
    let outcome = match content {
        Content::NoConfigMap if has_loaded => {
            tracing::warn!(config = T::NAME, "{from} was deleted, so the config is empty");
            watched.clear(from, State::Deleted);
            Ok(())
        }
        Content::NoConfigMap => {
            tracing::warn!(config = T::NAME, "{from} is not in {NAMESPACE}; waiting for it");
            watched.explain(&format!("{from} is not in {NAMESPACE}"));
            watched.enter(State::Waiting);
            Ok(())
        }
        Content::OtherKey(other) => Err(misnamed::<T>(from, other)),
        Content::NoKey if has_loaded => Err(anyhow!("{from} has no key {}", T::CONFIG_MAP_KEY)),
        // Deployments ship an empty ConfigMap for a feature that they do not use.
        Content::NoKey => {
            let key = T::CONFIG_MAP_KEY;
            tracing::warn!(config = T::NAME, "{from} has no key {key}, so the config is empty");
            watched.clear(from, State::Current);
            Ok(())
        }
        // The API server limits a ConfigMap to 1 MiB, which is within every document's limit.
        Content::Bytes(bytes) => keystone_shared::text::decode(&bytes)
            .map_err(|cause| anyhow!("{from}:{}: {cause}", cause.line))
            .and_then(|text| watched.load(from, &text)),
    };
    if let Err(error) = outcome {
        watched.reject(&error.to_string());
    }
}
