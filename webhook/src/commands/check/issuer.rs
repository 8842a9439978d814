//! The issuer's keys: as a webhook fetches them, and as the issuer itself reads them.

use std::collections::BTreeSet;
use std::path::Path;

use super::report::{PEM_HINT, Report};
use crate::authn::cluster_token::Discovery;
use crate::commands::options::ClusterTokenOptions;
use crate::issuer::KeyFolder;

const ISSUER: &str = "issuer";
const KEYS: &str = "signing keys";

pub async fn check_published_keys(discovery: Discovery, report: &mut Report) {
    let url = discovery.issuer.clone();
    match discovery.keys().await {
        Ok(keys) if keys.is_empty() => report.fail(
            ISSUER,
            format_args!("{url} publishes no usable key"),
            "its operators can add one with `keystone-webhook issuer new-key DIR`",
        ),
        Ok(keys) => report.ok(
            ISSUER,
            format_args!("it answers at {url}; keys: {}", keys.len()),
        ),
        Err(error) => report.fail(ISSUER, &error, &error.hint()),
    }
}

pub async fn check_own_keys(folder: &Path, options: &ClusterTokenOptions, report: &mut Report) {
    let own = match KeyFolder::open(folder) {
        Ok(folder) => folder.keys(),
        Err(error) => {
            return report.fail(
                KEYS,
                error,
                "correct or remove it; the issuer does not start with the folder as it is",
            );
        }
    };
    report.ok(KEYS, format_args!("{} loads", folder.display()));
    for (id, signs_from) in own.schedule() {
        report.detail(format_args!("{id} signs from {signs_from}"));
    }
    let discovery = match options.discovery() {
        Ok(Some(discovery)) => discovery,
        Ok(None) => return,
        Err(error) => {
            return report.fail(ISSUER, error, PEM_HINT);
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
            report.ok(ISSUER, format_args!("{url} publishes these keys"));
        }
        Ok(keys) => {
            report.warn(
                ISSUER,
                format_args!("{url} publishes other keys than these"),
            );
            keys.keys().for_each(|id| report.detail(id));
        }
        Err(error) => report.warn(ISSUER, format_args!("{url} gives no keys yet: {error}")),
    }
}
