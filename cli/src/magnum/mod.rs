//! Magnum, OpenStack's service for clusters: which ones a project has, and their CAs.

mod catalog;
mod cluster;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use keystone_shared::{Error as ApiError, Reply};
use reqwest::{Method, StatusCode};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

pub use self::cluster::Cluster;
use crate::error::{Error, Kind, MAX_QUOTED_CHARS, Result, TRY_LATER};
use crate::keystone::Keystone;
use crate::settings::Login;

/// Fewer than Magnum's default, so that clusters with many labels fit into one reply.
const MAX_PAGE_ITEMS: &str = "250";
const MAX_PAGES: usize = 1000;
const MAX_LIST_BYTES: usize = 64 << 20;
const MAX_REQUESTS_AT_ONCE: usize = 8;

pub struct Magnum<'a> {
    keystone: &'a Keystone,
    url: Url,
    token: SecretString,
    project_id: String,
    timeout: Duration,
}

#[derive(Deserialize)]
struct Page {
    clusters: Vec<Cluster>,
    next: Option<String>,
}

#[derive(Deserialize)]
struct Certificate {
    pem: String,
}

impl<'a> Magnum<'a> {
    /// An error of [`Kind::Refused`] says that Keystone takes the token for dead.
    pub fn find(
        keystone: &'a Keystone,
        login: &Login,
        token: &SecretString,
        project_id: &str,
    ) -> Result<Self> {
        let services = keystone.run(keystone.client.catalog(token))?;
        let region = login.region.as_ref().map(|region| region.text());
        let interface = login.settings.interface.as_deref();
        let url = catalog::locate(&services, &login.endpoint, region, interface)?;
        let (token, project_id) = (token.clone(), project_id.to_owned());
        Ok(Self { keystone, url, token, project_id, timeout: login.timeout })
    }

    /// A name for the cluster that no other cloud's can have.
    pub fn url_of(&self, cluster: &Cluster) -> String {
        self.url(&["clusters", &cluster.id]).into()
    }

    /// The project's clusters, by name. All pages together have one time-out.
    pub fn clusters(&self) -> Result<Vec<Cluster>> {
        let late = || ApiError::Timeout { host: self.url.authority().into(), after: self.timeout };
        let pages = self.keystone.run_within(self.timeout, self.pages());
        let mut clusters = pages.ok_or_else(|| of_transport(late()))??;
        clusters.sort_by(|a, b| (a.name(), &a.id).cmp(&(b.name(), &b.id)));
        for namesakes in clusters.chunk_by_mut(|a, b| a.name() == b.name()) {
            let are_several = namesakes.len() > 1;
            namesakes.iter_mut().for_each(|cluster| cluster.has_namesake = are_several);
        }
        Ok(clusters)
    }

    async fn pages(&self) -> Result<Vec<Cluster>> {
        let (mut clusters, mut markers, mut bytes) = (BTreeMap::new(), BTreeSet::new(), 0);
        let mut marker: Option<String> = None;
        loop {
            let mut url = self.url(&["clusters", "detail"]);
            (url.query_pairs_mut().append_pair("limit", MAX_PAGE_ITEMS))
                .extend_pairs(marker.iter().map(|marker| ("marker", marker)));
            let reply = self.get(url).await?;
            let page: Page = self.read(&reply)?;
            // An admin is shown every project's.
            let is_ours = |it: &Cluster| it.project_id.as_ref() == Some(&self.project_id);
            let ours = page.clusters.into_iter().filter(is_ours);
            clusters.extend(ours.map(|cluster| (cluster.id.clone(), cluster)));
            let Some(next) = page.next.filter(|next| !next.is_empty()) else {
                return Ok(clusters.into_values().collect());
            };
            let next = self.marker_of(&next)?;
            bytes += reply.body.len();
            if !markers.insert(next.clone()) {
                return Err(self.fault("its list of clusters leads in a loop"));
            }
            if markers.len() >= MAX_PAGES || bytes > MAX_LIST_BYTES {
                let limit = format!("{MAX_PAGES} pages or {} MiB", MAX_LIST_BYTES >> 20);
                return Err(self.fault(format!("its list of clusters has more than {limit}")));
            }
            marker = Some(next);
        }
    }

    /// Only the marker is taken from the link, since a front may have changed its scheme or path.
    fn marker_of(&self, next: &str) -> Result<String> {
        let link = self.url.join(next).ok();
        let link = link.filter(|it| (it.host(), it.port()) == (self.url.host(), self.url.port()));
        let link = link.ok_or_else(|| self.fault("its next page is on another host"))?;
        let marker = link.query_pairs().find(|(name, _)| name == "marker");
        marker.map(|(_, it)| it.into()).ok_or_else(|| self.fault("its next page has no marker"))
    }

    /// Each cluster's CA as PEM, or `None` where the user may not have it. One that does not
    /// answer fails them all, since the others would take as long.
    pub fn authorities(
        &self,
        clusters: &[&Cluster],
        on_each: impl Fn(),
    ) -> Result<Vec<Result<Option<String>>>> {
        let fetch = async |cluster: &&Cluster| {
            let reply = self.get(self.url(&["certificates", &cluster.id])).await?;
            on_each();
            Ok(match reply.status {
                StatusCode::FORBIDDEN => Ok(None),
                _ => self.read(&reply).map(|it: Certificate| Some(it.pem)),
            })
        };
        let replies = stream::iter(clusters).map(fetch).buffered(MAX_REQUESTS_AT_ONCE);
        self.keystone.run(replies.try_collect())
    }

    fn url(&self, segments: &[&str]) -> Url {
        let mut url = self.url.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.extend(segments);
        }
        url
    }

    async fn get(&self, url: Url) -> Result<Reply> {
        let client = &self.keystone.client;
        let request = client.request_as(&self.token, Method::GET, url)?;
        client.transport().send(request).await.map_err(of_transport)
    }

    fn read<T: DeserializeOwned>(&self, reply: &Reply) -> Result<T> {
        let status = reply.status;
        if status.is_success()
            && let Ok(body) = serde_json::from_slice(&reply.body)
        {
            return Ok(body);
        }
        let body: Value = serde_json::from_slice(&reply.body).unwrap_or_default();
        let said = body["errors"][0]["detail"].as_str().or(body["error"]["message"].as_str());
        let said = said.filter(|text| !text.contains(self.token.expose_secret()));
        let error = self.fault(match said {
            Some(said) => format!("it refused with HTTP {status}: {said:.MAX_QUOTED_CHARS$}"),
            None => format!("its reply is HTTP {status}, without the expected JSON"),
        });
        Err(match status {
            StatusCode::FORBIDDEN => error.with_hint(
                "Magnum wants the role reader or member; a teammate can send you the line that \
                 `kubectl keystone share` prints",
            ),
            _ => error,
        })
    }

    fn fault(&self, what: impl std::fmt::Display) -> Error {
        Error::failed(format!("cannot use Magnum at {}: {what}", self.url)).with_hint(TRY_LATER)
    }
}

fn of_transport(cause: ApiError) -> Error {
    Error { kind: Kind::Other, ..Error::of_transport("Magnum", cause, TRY_LATER) }
}
