//! Where Keystone's catalog says that Magnum is.

use std::collections::BTreeSet;

use keystone_shared::{Endpoint, Service, ServiceEndpoint};
use url::Url;

use crate::error::{Error, Result};

const TYPES: [&str; 3] =
    ["container-infra", "container-infrastructure", "container-infrastructure-management"];

/// The URL of Magnum's v1 API. A login token goes there, so it must be as private as Keystone's.
pub fn locate(
    catalog: &[Service],
    keystone: &Endpoint,
    region: Option<&str>,
    interface: Option<&str>,
) -> Result<Url> {
    let services = catalog.iter().filter(|service| TYPES.contains(&&*service.kind));
    let mut found: Vec<_> = services.flat_map(|service| &service.endpoints).collect();
    if found.is_empty() {
        return Err(Error::failed(format!("the cloud at {} has no Magnum", keystone.host()))
            .with_hint(
                "ask a teammate for the line that `kubectl keystone share` prints, or the cluster's \
                 operators for its address and CA, which `kubeconfig --server` takes",
            ));
    }

    let interface = interface.map_or("public", |name| name.trim_end_matches("URL"));
    let interfaces = listed(&found, |it| Some(&it.interface));
    found.retain(|it| it.interface == interface);
    if found.is_empty() {
        return Err(Error::usage(format!(
            "Magnum has no {interface} endpoint, only: {interfaces}"
        ))
        .with_hint("set OS_INTERFACE, or `interface` in clouds.yaml"));
    }

    let regions = listed(&found, |it| it.region_id.as_deref());
    found.retain(|it| region.is_none() || it.region_id.as_deref() == region);
    let choose = |message| Err(Error::usage(message).with_hint("choose one with --os-region-name"));
    match (&found[..], region) {
        ([], Some(region)) => choose(format!("Magnum is not in {region:?}, only in: {regions}")),
        ([first, others @ ..], _)
            if others.iter().all(|it| it.region_id == first.region_id || it.url == first.url) =>
        {
            api_url(&first.url, keystone)
        }
        _ => choose(format!("no region is set, and Magnum is in several: {regions}")),
    }
}

fn listed(found: &[&ServiceEndpoint], name: fn(&ServiceEndpoint) -> Option<&str>) -> String {
    Vec::from_iter(BTreeSet::from_iter(found.iter().filter_map(|it| name(it)))).join(", ")
}

fn api_url(text: &str, keystone: &Endpoint) -> Result<Url> {
    let unusable = |why: &dyn std::fmt::Display| {
        Error::failed(format!("Magnum's URL in the catalog {why}"))
            .with_hint("tell the cloud's operators")
    };
    // Keystone's URL has to pass the same checks.
    let checked: Endpoint = text.parse().map_err(|why| unusable(&why))?;
    if keystone.is_private() && !checked.is_private() {
        return Err(unusable(&format!("is not https, so no token is sent to {}", checked.host())));
    }
    let mut url = Url::parse(text).map_err(|why| unusable(&why))?;
    let root = url.path().trim_end_matches('/').trim_end_matches("/v1").to_owned();
    url.set_path(&format!("{root}/v1"));
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(rows: &[[&str; 3]], region: Option<&str>, interface: Option<&str>) -> String {
        let service = |(index, [url, interface, region]): (usize, &[&str; 3])| Service {
            kind: TYPES[index % TYPES.len()].to_owned(),
            endpoints: vec![ServiceEndpoint {
                url: url.to_string(),
                interface: interface.to_string(),
                region_id: Some(region.to_string()),
            }],
        };
        let catalog: Vec<_> = rows.iter().enumerate().map(service).collect();
        let found = locate(&catalog, &"https://keystone.test".parse().unwrap(), region, interface);
        found.map_or_else(|error| error.message, String::from)
    }

    #[test]
    fn the_region_and_the_interface_choose_and_nothing_is_guessed() {
        let rows = [
            ["https://a/magnum/v1/", "public", "one"],
            ["https://b:9511", "public", "two"],
            ["https://c/v1", "internal", "two"],
        ];
        for (region, interface, expected) in [
            (Some("one"), None, "https://a/magnum/v1"),
            (Some("two"), None, "https://b:9511/v1"),
            (None, Some("internalURL"), "https://c/v1"),
            (None, None, "no region is set, and Magnum is in several: one, two"),
            (Some("one"), Some("internal"), "Magnum is not in \"one\", only in: two"),
            (None, Some("admin"), "Magnum has no admin endpoint, only: internal, public"),
        ] {
            assert_eq!(find(&rows, region, interface), expected);
        }
        assert_eq!(find(&[], None, None), "the cloud at keystone.test has no Magnum");
    }

    #[test]
    fn no_token_goes_to_an_odd_or_open_url() {
        for (url, why) in
            [("http://a/v1", "not https"), ("https://u:p@a", "password"), ("a", "must start")]
        {
            assert!(find(&[[url, "public", "one"]], None, None).contains(why), "{url}");
        }
    }
}
