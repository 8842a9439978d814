//! The settings in force, checked and in the forms that Keystone's client takes.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use keystone_shared::cluster_token::IssuerUrl;
use keystone_shared::{DomainRef, Endpoint, Ref, Scope, TlsOptions};
use secrecy::SecretString;

use super::auth_type::AuthType;
use super::cloud::Cloud;
use super::key::{
    CREDENTIAL, DOMAIN, Key, PROJECT, PROJECT_DOMAIN, Pair, SUPPLIED_TOKENS, USER, USER_DOMAIN,
};
use super::layer::{Layer, Value};
use super::trust::{self, Withheld};
use crate::environment::Environment;
use crate::error::{Error, Result};

#[derive(Clone, Debug)]
pub struct Login {
    pub endpoint: Endpoint,
    pub auth_type: AuthType,
    /// With none, Keystone picks the user's default project.
    pub scope: Option<Scope>,
    pub tls: TlsOptions,
    /// For one request.
    pub timeout: Duration,
    /// For a person, at a prompt or in a browser.
    pub login_timeout: Duration,
    /// Every value that the method uses, secrets too, with its origin.
    pub settings: Layer,
    /// The secrets that the first request needs. A missing one is asked for.
    pub needed_secrets: Vec<Key>,
    pub withheld: Vec<Withheld>,
    /// Whether a file that was only found in the working folder wants a program run.
    pub has_untrusted_program: bool,
    pub cloud: Option<Cloud>,
    pub pinned: bool,
    /// An error here stops only what is meant for a cluster.
    pub issuer: Result<Option<IssuerUrl>>,
    pub plain_token: bool,
    /// The TLS files in variables of no other cloud, which a pinned login does not read.
    pub ignored: Layer,
    /// For other tools. It is in `settings` only where the login depends on it.
    pub region: Option<Value>,
    /// The project that the settings name beside a credential, which has its own.
    pub claimed_project: Layer,
    /// The variables by which an unpinned token's command may choose its user.
    pub command_variables: Vec<String>,
}

impl Login {
    pub fn text(&self, key: Key) -> Option<&str> {
        self.settings.text(key)
    }

    pub fn secret(&self, key: Key) -> Option<&SecretString> {
        self.settings.get(key).map(Value::secret)
    }

    pub fn required(&self, key: Key) -> Result<String> {
        self.text(key).map(str::to_owned).ok_or_else(|| self.missing(key))
    }

    /// A setting in another form. The error of `parse` says what is wrong with it.
    pub fn parsed<T, E: Display>(
        &self,
        key: Key,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let check =
            |value: &Value| parse(value.text()).map_err(|problem| value.invalid(key, problem));
        self.settings.get(key).map(check).transpose()
    }

    pub fn missing(&self, key: Key) -> Error {
        missing(key, self.cloud.as_ref(), self.pinned)
    }

    pub fn user(&self) -> Result<Ref> {
        reference(&self.settings, USER, USER_DOMAIN).ok_or_else(|| self.missing(Key::Username))
    }

    /// By default two minutes, which is enough for a person who is at another login's prompt.
    pub fn max_lock_wait(&self) -> Duration {
        self.timeout * LOCK_WAIT_IN_TIMEOUTS
    }

    /// The `auth_type`.
    pub fn method(&self) -> &str {
        let external = self.text(Key::AuthType).filter(|_| self.auth_type.is_external);
        external.unwrap_or(self.auth_type.name)
    }

    /// The token that the user gave, or its command, where that is all that says who they are.
    pub fn supplied_token(&self) -> Option<&SecretString> {
        let given = |key: Key| self.secret(key).or_else(|| self.secret(key.command()?));
        SUPPLIED_TOKENS.into_iter().find_map(given)
    }

    /// Every URL to which a secret may be sent, but for the auth URL.
    pub fn other_destinations(&self) -> impl Iterator<Item = (String, &Value)> {
        trust::destinations(&self.settings).filter(|(name, _)| *name != Key::AuthUrl.name())
    }

    pub fn ignored_secure_file(&self) -> Option<&Path> {
        self.cloud.as_ref()?.ignored_secure_file.as_deref()
    }

    pub fn ensure_trusted(&self) -> Result<()> {
        match self.cloud.as_ref().filter(|_| self.has_untrusted_program) {
            Some(Cloud { name, .. }) => Err(Error::usage(format!(
                "the cloud {name:?} needs a program run, and its settings are in a file that was only \
                 found in the working folder"
            ))
            .with_hint(trust::TRUST_IT)),
            None => Ok(()),
        }
    }
}

pub(super) fn missing(key: Key, cloud: Option<&Cloud>, pinned: bool) -> Error {
    let (variable, name, flag) = (key.variable(), key.name(), key.long());
    let ignores_variable = pinned && !key.is_secret();
    match cloud {
        Some(Cloud { name: cloud, file, .. }) => {
            let file = file.display();
            Error::usage(format!("the cloud {cloud:?} in {file} has no {name} ({variable})"))
                .with_hint(format!("add `{name}` under its `auth`"))
        }
        None if ignores_variable => {
            Error::usage(format!("--{flag} is not given, and --pinned ignores {variable}"))
                .with_hint(format!("add --{flag}"))
        }
        None => Error::usage(format!("{variable} is not set")).with_hint(
            "source your cloud's openrc file, or name a cloud of clouds.yaml with OS_CLOUD",
        ),
    }
}

fn domain(settings: &Layer, (id, name): Pair) -> Option<DomainRef> {
    let text = |key| settings.text(key).map(str::to_owned);
    text(id).map(DomainRef::Id).or_else(|| text(name).map(DomainRef::Name))
}

fn reference(settings: &Layer, (id, name): Pair, its_domain: Pair) -> Option<Ref> {
    let text = |key| settings.text(key).map(str::to_owned);
    (text(id).map(Ref::Id))
        .or_else(|| Some(Ref::Name { name: text(name)?, domain: domain(settings, its_domain)? }))
}

pub(super) fn scope(settings: &Layer) -> Result<Option<Scope>> {
    if let Some(system) = settings.get(Key::SystemScope) {
        return match system.text() {
            "all" => Ok(Some(Scope::System)),
            _ => Err(system.invalid(Key::SystemScope, "its only value is `all`")),
        };
    }
    Ok((reference(settings, PROJECT, PROJECT_DOMAIN).map(Scope::Project))
        .or_else(|| settings.text(Key::TrustId).map(|id| Scope::Trust(id.to_owned())))
        .or_else(|| domain(settings, DOMAIN).map(Scope::Domain)))
}

/// Also makes the paths in `settings` absolute, so that they hold in any folder.
pub(super) fn tls(settings: &mut Layer, environment: &Environment) -> Result<TlsOptions> {
    let mut path = |key| -> Option<PathBuf> {
        let value = settings.get(key)?;
        let path = environment.absolute(Path::new(value.text()));
        settings.set(key, Value::new(&path.to_string_lossy(), value.origin.clone()));
        Some(path)
    };
    let (ca_file, client_cert, client_key) =
        (path(Key::Cacert), path(Key::Cert), path(Key::KeyFile));
    let insecure = settings.get(Key::Insecure).map_or(Ok(false), |value| {
        value.boolean().ok_or_else(|| value.invalid(Key::Insecure, "it must be true or false"))
    })?;
    Ok(TlsOptions { ca_file, client_cert, client_key, insecure })
}

impl Login {
    /// Who logs in, and where: `user alice (domain Default) at keystone.example:5000`.
    pub fn who(&self) -> String {
        let either = |(id, name): Pair| self.text(id).or(self.text(name));
        let who = if let Some(credential) = either(CREDENTIAL) {
            format!("application credential {credential}")
        } else if let Some(user) = either(USER) {
            match (either(USER_DOMAIN), self.text(Key::IdentityProvider)) {
                (Some(domain), _) => format!("user {user} (domain {domain})"),
                (_, Some(provider)) => format!("user {user} (identity provider {provider})"),
                _ => format!("user {user}"),
            }
        } else if let Some(client) = either((Key::Oauth2ClientId, Key::ClientId))
            && !self.auth_type.needs_browser
            && !self.auth_type.is_external
        {
            format!("client {client}")
        } else if let Some(provider) = self.text(Key::IdentityProvider) {
            format!("the user of identity provider {provider}")
        } else if self.supplied_token().is_none() {
            format!("the {} user", self.method())
        } else {
            "the supplied token".to_owned()
        };
        format!("{who} at {}", self.endpoint.host())
    }

    /// The scope that is asked for, such as `project demo (domain Default)`.
    pub fn wanted_scope(&self) -> Option<String> {
        let domain = |domain: &DomainRef| match domain {
            DomainRef::Id(text) | DomainRef::Name(text) => format!("domain {text}"),
        };
        Some(match self.scope.as_ref()? {
            Scope::Project(Ref::Id(id)) => format!("project {id}"),
            Scope::Project(Ref::Name { name, domain: of }) => {
                format!("project {name} ({})", domain(of))
            }
            Scope::Domain(wanted) => domain(wanted),
            Scope::System => "the system scope".to_owned(),
            Scope::Trust(id) => format!("trust {id}"),
        })
    }
}

pub const LOCK_WAIT_IN_TIMEOUTS: u32 = 8;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
/// Enough for a first login with a second factor, and as long as Keystone's receipts last.
const DEFAULT_LOGIN_TIMEOUT: Duration = Duration::from_secs(300);
const MAX_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

pub fn timeout(value: Option<&Value>) -> Result<Duration> {
    time_limit(Key::Timeout, value, DEFAULT_TIMEOUT)
}

pub fn login_timeout(settings: &Layer) -> Result<Duration> {
    let value = settings.get(Key::LoginTimeout);
    time_limit(Key::LoginTimeout, value, DEFAULT_LOGIN_TIMEOUT)
}

fn time_limit(key: Key, value: Option<&Value>, default: Duration) -> Result<Duration> {
    let Some(value) = value else {
        return Ok(default);
    };
    match parse_duration(value.text()) {
        Ok(Duration::ZERO) => Err(value.invalid(key, "it must be more than 0")),
        Ok(timeout) => Ok(timeout.min(MAX_TIMEOUT)),
        Err(problem) => Err(value.invalid(key, problem)),
    }
}

/// Seconds, as OpenStack's tools take them, or a duration with units.
pub fn parse_duration(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    (seconds.or_else(|| humantime::parse_duration(text).ok()))
        .ok_or("it must be a number of seconds, or a duration such as 90s or 10m")
}
