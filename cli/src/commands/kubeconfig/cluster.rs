//! The cluster that a context is to have.

use url::Url;

use crate::error::{Error, Result};
use crate::kubeconfig::{Authority, Entry, Node, spelling_of};

/// The name of the extension in which a cluster's entry says where it came from.
const EXTENSION: &str = "kubectl-keystone";
const MAGNUM_URL: &str = "magnum-url";

pub struct NewCluster {
    /// As [`checked_server`] gives it.
    pub server: String,
    pub authority: Option<Authority>,
    pub tls_server_name: Option<String>,
    /// By which it is known again when its address has changed.
    pub magnum_url: Option<String>,
    /// Whether it may take the place of a context's other cluster.
    pub may_displace: bool,
}

/// The address in one spelling, if it is one that kubectl would run a plugin for.
pub fn checked_server(text: &str) -> Result<String, &'static str> {
    let is_plain = |url: Url| url.scheme() == "https" && !url.authority().contains('@');
    spelling_of(text)
        .filter(|_| Url::parse(text).is_ok_and(is_plain))
        .ok_or("its address must be an https:// URL, with no user or password in it")
}

pub fn magnum_url_of(cluster: Entry<'_>) -> Option<&str> {
    let mut extensions = cluster.get("extensions")?.items().iter();
    extensions.find(|it| is_our_extension(it))?.get("extension")?.field(MAGNUM_URL)
}

fn is_our_extension(item: &Node) -> bool {
    item.field("name") == Some(EXTENSION)
}

impl NewCluster {
    /// With its port.
    pub fn host(&self) -> String {
        Url::parse(&self.server).map(|url| url.authority().to_owned()).unwrap_or_default()
    }

    /// Whether `old` is this cluster. Magnum's id counts first, since private addresses repeat.
    pub fn is(&self, old: Entry<'_>) -> bool {
        let id = |url: &str| url.rsplit('/').next().map(str::to_owned);
        match (magnum_url_of(old), self.magnum_url.as_deref()) {
            // The URL differs by interface, and alone an id could be another cloud's copy.
            (Some(theirs), Some(ours)) => {
                theirs == ours || (id(theirs) == id(ours) && old.has_server(&self.server))
            }
            _ => old.has_server(&self.server),
        }
    }

    pub fn ensure_fits(&self, context: &str, old: Option<Entry<'_>>) -> Result<()> {
        let Some(old) = old.filter(|&old| !self.may_displace && !self.is(old)) else {
            return Ok(());
        };
        let server = old.field("server").and_then(|it| checked_server(it).ok()).unwrap_or_default();
        let what = if server == self.server { "cluster at" } else { "server," };
        Err(Error::usage(format!("the context {context:?} is for another {what} {server}"))
            .with_hint("to keep both, add --context with another name"))
    }

    /// Whether [`write`](Self::write) would leave `old` as it is.
    pub fn is_met_by(&self, old: Entry<'_>) -> bool {
        old.body.is_some_and(|body| {
            let mut new = body.clone();
            self.write(&mut new);
            new == *body
        })
    }

    pub fn write(&self, cluster: &mut Node) {
        if cluster.field("server").and_then(spelling_of).as_ref() != Some(&self.server) {
            // They said how far to trust the old address.
            cluster.remove("insecure-skip-tls-verify");
            cluster.remove("tls-server-name");
            if self.magnum_url.is_none() && cluster.given("extensions").is_some() {
                cluster.entry("extensions").items_mut().retain(|it| !is_our_extension(it));
            }
        }
        let mut set = |key, text: &str| {
            // kubectl may have written the same text in another style.
            if cluster.field(key) != Some(text) {
                cluster.set(key, text);
            }
        };
        set("server", &self.server);
        self.tls_server_name.iter().for_each(|name| set("tls-server-name", name));
        if let Some(authority) = &self.authority {
            set("certificate-authority-data", authority.as_str());
            // kubectl refuses either beside the data.
            cluster.remove("certificate-authority");
            cluster.remove("insecure-skip-tls-verify");
        }
        if let Some(url) = &self.magnum_url {
            let extensions = cluster.entry("extensions").items_mut();
            let index = extensions.iter().position(is_our_extension).unwrap_or_else(|| {
                extensions.push(Node::map([("name", EXTENSION.into())]));
                extensions.len() - 1
            });
            extensions[index].entry("extension").set(MAGNUM_URL, url.as_str());
        }
    }
}
