//! Why a cluster says "Unauthorized". It gives no reason, so this names the cause that can be seen
//! from here, or else the few that are left.

use chrono::{DateTime, Utc};
use keystone_shared::cluster_token::IssuerUrl;
use keystone_shared::{Error as ApiError, is_loopback};
use url::Url;

use super::report::{self, skew};
use super::token::{Subject, claimed_time, is_kubectls_too};
use crate::cache::{ClusterTarget, Entry, Metadata};
use crate::error::{Error, Result};
use crate::session::Session;
use crate::settings::Key;

/// Enough to meet a second node behind Keystone's load balancer.
const VALIDATIONS: usize = 3;
pub const SEND_LINE: &str = "send the line that starts with `refused:` to";

pub struct Refusal<'a> {
    pub session: &'a Session,
    pub server: &'a str,
    pub server_time: Option<DateTime<Utc>>,
    /// What the cluster got.
    pub sent: &'a Entry,
    pub subject: &'a Subject,
    /// The issuer's clock against Keystone's, where they differ.
    pub issuer_skew: Option<&'a str>,
}

impl Refusal<'_> {
    /// Ends in the error that says why.
    pub fn explain(&self) -> Result<()> {
        self.ensure_not_ended()?;
        let error = match &self.sent.metadata.cluster {
            Some(target) => self.of_cluster_token(target)?,
            None => self.of_keystone_token()?,
        };
        if let Some(skew) = self.server_skew() {
            report::detail(format_args!("- its clock is {skew}"))?;
        }
        if !is_kubectls_too(self.sent) {
            report::detail("with no cache, kubectl sent a token with another audit id")?;
        }
        self.subject.print_refusal(self.session)?;
        Err(error)
    }

    fn server_skew(&self) -> Option<String> {
        skew(self.server_time?, self.subject.keystone_time(self.session))
    }

    /// The API server judges the end of a cluster token by its own clock.
    fn ensure_not_ended(&self) -> Result<()> {
        let now = self.server_time.unwrap_or_else(|| self.subject.keystone_time(self.session));
        if claimed_time(self.sent, "exp").is_none_or(|end| now < end) {
            return Ok(());
        }
        let (party, skew) = match (self.issuer_skew, self.server_skew()) {
            (Some(skew), _) => ("issuer", skew.to_owned()),
            (None, Some(skew)) => ("cluster", skew),
            (None, None) => return Ok(()),
        };
        Err(Error::failed(format!(
            "the {party}'s clock is {skew}, so {} takes a new token for one that has ended",
            self.server
        ))
        .with_hint(format!("ask the {party}'s operators to set its clock")))
    }

    fn of_keystone_token(&self) -> Result<Error> {
        self.ensure_keystone_agrees()?;
        let Self { session, server, sent: Entry { metadata, .. }, .. } = self;
        let issuer = self.known_issuer();
        let flag = issuer.as_ref().map_or("URL", |(url, _)| url.as_str());
        let pin = session.kubeconfig_line(&[&format!("--os-issuer-url={flag}")]);
        list(&[
            "it takes only cluster tokens, and this context names no issuer".to_owned(),
            not_admitted(metadata),
            format!("it has no webhook, or none that reaches {}", metadata.auth_url),
        ])?;
        let refused = format!("Keystone accepts the token, but {server} does not");
        Ok(match issuer {
            Some((url, source)) => Error::failed(format!(
                "{refused}; it may take only cluster tokens, since {source} the issuer {url}"
            ))
            .with_hint(format!("{SEND_LINE} its operators; or, to use that issuer, run: {pin}")),
            None => Error::failed(refused).with_hint(format!(
                "{SEND_LINE} its operators; if they name an issuer, run: {pin}"
            )),
        })
    }

    /// A webhook asks Keystone about each token, so it shares Keystone's troubles.
    fn ensure_keystone_agrees(&self) -> Result<()> {
        let (keystone, mut refusals) = (self.session.keystone()?, 0);
        for _ in 0..VALIDATIONS {
            match keystone.validate(&self.subject.token.id) {
                Ok(_) => {}
                Err(error) if self.sent.metadata.is_ended_by(&error) => refusals += 1,
                Err(error) => return Err(keystone_fails(error)),
            }
        }
        match refusals {
            0 => Ok(()),
            VALIDATIONS => Err(Error::failed("Keystone has just ended the token")
                .with_hint(format!("run: {}", self.session.command_line("login")))),
            _ => Err(Error::failed("Keystone accepts the token only some of the time")
                .with_hint("tell the cloud's operators; its nodes may have different keys")),
        }
    }

    /// One that this machine knows for the same Keystone, and from where.
    fn known_issuer(&self) -> Option<(IssuerUrl, String)> {
        let Session { login, cache, environment, .. } = self.session;
        let named = |url: &str, source: String| Some((url.parse().ok()?, source));
        let of_cloud = login.cloud.as_ref().and_then(|it| it.settings.get(Key::IssuerUrl));
        let of_token = |token: Metadata| {
            let target = token.cluster.filter(|_| token.auth_url == self.sent.metadata.auth_url)?;
            named(&target.issuer, "your other clusters use".to_owned())
        };
        let variable = Key::IssuerUrl.variable();
        (of_cloud.and_then(|url| named(url.text(), format!("{} names", url.origin))))
            .or_else(|| named(environment.text(&variable).ok()??, format!("{variable} names")))
            .or_else(|| cache.records().ok()?.into_iter().find_map(|it| of_token(it.facts)))
    }

    fn of_cluster_token(
        &self,
        ClusterTarget { issuer, audience }: &ClusterTarget,
    ) -> Result<Error> {
        let Self { session, server, .. } = self;
        let plain = session.kubeconfig_line(&["--plain-token"]);
        list(&[
            format!("it lacks the audience {audience}, which is this context's address and CA"),
            not_admitted(&self.sent.metadata),
            format!("it trusts another issuer than {issuer}, or cannot fetch that one's keys"),
            format!("it trusts no issuer; if its operators say so, run: {plain}"),
        ])?;
        let refused = format!("the issuer gives a token, but {server} does not accept it");
        Ok(match Url::parse(server).is_ok_and(|url| is_loopback(&url)) {
            true => Error::failed(format!(
                "{refused}; if that is a tunnel, the audience has the local name and port: {audience}"
            ))
            .with_hint(format!(
                "forward the cluster's own port, and put its own name into the kubeconfig's \
                 tls-server-name; or {SEND_LINE} its operators, with that audience"
            )),
            false => Error::failed(refused)
                .with_hint(format!("{SEND_LINE} its operators, with the audience {audience}")),
        })
    }
}

fn keystone_fails(cause: ApiError) -> Error {
    let message = format!("Keystone cannot check a token now, so neither can the cluster: {cause}");
    Error { message, ..cause.into() }
}

fn not_admitted(token: &Metadata) -> String {
    format!(
        "it does not admit the project {}, the domain {}, your roles or you",
        token.project().map_or("none", |it| &it.id),
        token.user.domain.id
    )
}

fn list(causes: &[String]) -> Result<()> {
    report::detail("the cluster gives no reason; these are left:")?;
    causes.iter().try_for_each(|cause| report::detail(format_args!("- {cause}")))
}
