//! An issuer's keys, as it publishes them and as its folder has them.

use std::collections::BTreeSet;
use std::path::Path;

use jsonwebtoken::jwk::JwkSet;
use keystone_shared::text::shell_word;

use super::report::{PEM_HINT, Report};
use crate::authn::cluster_token::{Discovery, DiscoveryError, usable};
use crate::commands::options::ClusterTokenOptions;
use crate::issuer::KeyFolder;

/// Nothing unless the issuer answers, and has a key.
pub async fn published_keys(
    discovery: &Discovery,
    hint: impl Fn(&DiscoveryError) -> String,
    report: &mut Report,
) -> Option<JwkSet> {
    let (url, published) = (&discovery.issuer, discovery.published().await);
    let (keys, skew) =
        published.map_err(|error| report.fail("issuer", &error, &hint(&error))).ok()?;
    let count = usable(&keys).len();
    if count == 0 {
        let hint = "ask its operators to add a key to its --signing-keys";
        report.fail("issuer", format_args!("{url} publishes no usable key"), hint);
        return None;
    }
    report.ok("issuer", format_args!("it answers at {url}; keys: {count}"));
    report.clock(skew, "the issuer");
    Some(keys)
}

pub async fn own_keys(folder: &Path, options: &ClusterTokenOptions, report: &mut Report) {
    let own = match KeyFolder::open(folder) {
        Ok(folder) => folder.keys(),
        Err(error) => {
            let hint = match folder.is_dir() {
                true => "correct or remove it; the issuer needs a key, and warns of any other *.pem file".into(),
                false => format!("run: keystone-webhook issuer new-key {}", shell_word(&folder.to_string_lossy())),
            };
            return report.fail("signing keys", error, &hint);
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
