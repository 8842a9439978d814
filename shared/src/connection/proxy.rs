//! Which proxy a request takes. The rules are kubectl's, and `ALL_PROXY` counts too.

use std::fmt;
use std::net::IpAddr;

use ipnet::IpNet;
use url::{Host, Url};

use super::Variables;
use crate::endpoint::host_and_port;
use crate::error::Error;

const SCHEMES: [&str; 6] = ["http", "https", "socks4", "socks4a", "socks5", "socks5h"];

/// It displays without its user and password, and has no `Debug`.
#[derive(Clone)]
pub struct Proxy {
    url: Url,
    variable: String,
}

/// The proxies for both schemes. A variable that is no proxy's URL fails the requests that need it.
pub struct Proxies {
    https: Option<Result<Proxy, Error>>,
    http: Option<Result<Proxy, Error>>,
    exempt: String,
}

impl Proxies {
    pub fn new(variables: &Variables) -> Self {
        let read = |name| variables.in_either_case(name).map(Proxy::parse);
        // Desktops put values into ALL_PROXY that kubectl never reads and nothing here can use.
        let or_all = |own: Option<_>| own.or_else(|| read("ALL_PROXY").filter(Result::is_ok));
        // Under CGI, a request's `Proxy` header arrives as HTTP_PROXY.
        let is_cgi = variables.get("REQUEST_METHOD").is_some();
        Self {
            https: or_all(read("HTTPS_PROXY")),
            http: or_all(read("HTTP_PROXY").filter(|_| !is_cgi)),
            exempt: variables.in_either_case("NO_PROXY").unwrap_or_default().1,
        }
    }

    pub fn for_url(&self, url: &Url) -> Result<Option<&Proxy>, Error> {
        let proxy = match url.scheme() {
            "https" => &self.https,
            _ => &self.http,
        };
        let proxy = proxy.as_ref().filter(|_| !exempts(&self.exempt, url));
        proxy.map(|proxy| proxy.as_ref().map_err(Clone::clone)).transpose()
    }
}

impl Proxy {
    fn parse((variable, text): (String, String)) -> Result<Self, Error> {
        let scheme = if text.contains("://") { "" } else { "http://" };
        // reqwest would connect directly if it could not read the URL in its own way too.
        let is_usable = |url: &Url| {
            SCHEMES.contains(&url.scheme())
                && url.has_host()
                && url.as_str().parse::<http::Uri>().is_ok()
        };
        match Url::parse(&format!("{scheme}{text}")).ok().filter(is_usable) {
            Some(url) => Ok(Self { url, variable }),
            None => Err(Error::Setup(format!(
                "{variable} is not the URL of a proxy, such as http://HOST:3128 or socks5://HOST:1080"
            ))),
        }
    }

    /// As in kubectl, a SOCKS5 proxy resolves names itself: they often exist only behind it.
    pub fn url_for_reqwest(&self) -> Url {
        let mut url = self.url.clone();
        if url.scheme() == "socks5" {
            _ = url.set_scheme("socks5h");
        }
        url
    }
}

impl fmt::Display for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (scheme, host) = (self.url.scheme(), host_and_port(&self.url));
        write!(f, "the proxy {scheme}://{host} from {}", self.variable)
    }
}

/// `NO_PROXY`, as Go and so kubectl read it. Unlike there, loopback is not exempt by itself.
/// Whether any entry of the comma-separated `list` covers the URL's host and port.
fn exempts(list: &str, url: &Url) -> bool {
    list.split(',').any(|entry| covers(entry.trim(), url))
}

fn covers(entry: &str, url: &Url) -> bool {
    let address = match url.host() {
        Some(Host::Ipv4(address)) => Some(IpAddr::from(address)),
        Some(Host::Ipv6(address)) => Some(IpAddr::from(address).to_canonical()),
        _ => None,
    };
    if entry == "*" {
        return true;
    }
    if let Ok(network) = entry.parse::<IpNet>() {
        return address.is_some_and(|address| network.contains(&address));
    }
    let (host, port) = split_port(entry);
    if port.is_some_and(|port| port.parse().ok() != url.port_or_known_default()) {
        return false;
    }
    match (host.trim_matches(['[', ']']).parse::<IpAddr>(), url.domain()) {
        (Ok(listed), _) => Some(listed.to_canonical()) == address,
        (Err(_), Some(name)) => covers_name(host, name),
        (Err(_), None) => false,
    }
}

fn split_port(entry: &str) -> (&str, Option<&str>) {
    match entry.rsplit_once(':') {
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => {
            (host, Some(port).filter(|port| !port.is_empty()))
        }
        _ => (entry, None),
    }
}

/// `example.com` covers itself and its subdomains. With `.` or `*.` in front, only the subdomains.
fn covers_name(listed: &str, name: &str) -> bool {
    let parent = listed.strip_prefix("*.").or(listed.strip_prefix('.'));
    let Ok(Host::Domain(domain)) = Host::parse(parent.unwrap_or(listed)) else {
        return false;
    };
    name.strip_suffix(&domain)
        .is_some_and(|rest| rest.ends_with('.') || (rest.is_empty() && parent.is_none()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn chosen(variables: &str, url: &str) -> String {
        let variables = Variables::among(variables.split(' ').filter_map(|it| it.split_once('=')));
        match Proxies::new(&variables).for_url(&url.parse().unwrap()) {
            Ok(proxy) => proxy.map_or("direct".to_owned(), ToString::to_string),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn the_variables_rank_as_in_kubectl() {
        for (variables, url, expected) in [
            ("https_proxy=a:1 HTTPS_PROXY=b:2", "https://k", "http://b:2 from HTTPS_PROXY"),
            ("https_proxy=a:1 HTTPS_PROXY=", "https://k", "http://a:1 from https_proxy"),
            ("HTTP_PROXY=a:1", "https://k", "direct"),
            ("HTTPS_PROXY=a:1", "http://k", "direct"),
            ("HTTP_PROXY=a:1 REQUEST_METHOD=GET", "http://k", "direct"),
            ("all_proxy=socks5://a HTTP_PROXY=b", "https://k", "socks5://a from all_proxy"),
            ("ALL_PROXY=socks://a:1/", "https://k", "direct"),
            ("HTTPS_PROXY=a:1 NO_PROXY=other", "https://localhost", "http://a:1"),
            ("HTTPS_PROXY=ftp://a no_proxy=k", "https://k", "direct"),
            ("HTTPS_PROXY=ftp://me:secret@a", "https://k", "HTTPS_PROXY is not the URL"),
            ("HTTPS_PROXY=me:secret@a:1", "https://k", "the proxy http://a:1 from"),
        ] {
            let chosen = chosen(variables, url);
            assert!(
                chosen.contains(expected) && !chosen.contains("secret"),
                "{variables}: {chosen}"
            );
        }
    }

    #[test]
    fn matches_as_kubectl_does() {
        for (list, url, expected) in [
            ("*.cloud.test", "https://id.cloud.test", true),
            ("*.cloud.test", "https://cloud.test", false),
            (".cloud.test", "https://cloud.test", false),
            ("cloud.test", "https://cloud.test", true),
            ("other, Cloud.TEST ,", "https://a.b.cloud.test", true),
            ("cloud.test", "https://mycloud.test", false),
            ("cloud.test:443", "https://cloud.test", true),
            ("cloud.test:443", "https://cloud.test:5000", false),
            ("bücher.test", "https://bücher.test", true),
            ("a,*", "https://[::1]", true),
            ("10.0.0.0/8", "http://10.1.2.3:5000", true),
            ("10.1.2.3:5000", "http://10.1.2.3:5000", true),
            ("2.3", "http://10.1.2.3", false),
            ("::1", "https://[::1]:5000", true),
            ("[::1]:5000", "https://[::1]:5000", true),
            ("fd00::/8", "https://[fd00::1]", true),
            ("cloud.test", "https://127.0.0.1", false),
            (",.,:443", "https://cloud.test", false),
        ] {
            assert_eq!(exempts(list, &url.parse().unwrap()), expected, "{list} {url}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_list_exempts_a_host_that_it_does_not_name(list in r"([a-c0-9é.:/\[\], ]|\*\.){0,20}") {
            prop_assert!(!exempts(&list, &"https://keystone.test".parse().unwrap()));
        }
    }
}
