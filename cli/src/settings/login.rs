//! The settings in force, checked and in the forms that Keystone's client takes.

use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::time::Duration;

use keystone_shared::cluster_token::IssuerUrl;
use keystone_shared::{DomainRef, Endpoint, Ref, Scope, TlsOptions};
use secrecy::SecretString;
use url::Url;

use super::auth_type::AuthType;
use super::binding::{self, Withheld};
use super::cloud::Cloud;
use super::duration::{login_timeout, timeout};
use super::key::{DOMAIN, Key, PROJECT, PROJECT_DOMAIN, Pair, SUPPLIED_TOKENS, USER, USER_DOMAIN};
use super::layer::Layer;
use super::value::{Origin, Value};
use super::{command, extra, section};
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
    pub(super) fn new(
        auth_type: AuthType,
        mut settings: Layer,
        withheld: Vec<Withheld>,
        cloud: Option<Cloud>,
        pinned: bool,
        environment: &Environment,
    ) -> Result<Self> {
        let missing = |key| missing(key, cloud.as_ref(), pinned);
        let url = settings
            .get(Key::AuthUrl)
            .ok_or_else(|| missing(Key::AuthUrl))?;
        let endpoint = url.text().parse().map_err(|problem| {
            url.invalid(Key::AuthUrl, format!("it {problem}"))
                .with_hint(
                    "it looks like https://HOST:5000/v3, and is in your openrc or clouds.yaml",
                )
        })?;
        if let Some((key, url)) = settings
            .iter()
            .find(|&(key, value)| !key.is_secret() && is_url_with_password(value))
        {
            return Err(url.invalid(key, "it must not hold a password"));
        }
        if let Some(name) = (settings.extras.iter()).find_map(|(name, value)| {
            (!extra::is_secret(name, value) && is_url_with_password(value)).then_some(name)
        }) {
            return Err(Error::usage(format!("{name} must not hold a password")));
        }
        anchor_commands(&mut settings, environment)?;
        let mut required = (auth_type.required)(&settings).into_iter();
        if let Some(key) =
            required.find(|&key| !settings.has_either(key.pair()) && !settings.provides(key))
        {
            let mut error = missing(key);
            if let Some(withheld) = withheld
                .iter()
                .find(|withheld| withheld.key.subject() == key)
            {
                error.message = withheld.to_string();
            }
            return Err(error);
        }
        Ok(Self {
            endpoint,
            auth_type,
            scope: scope(&settings)?,
            tls: tls(&mut settings, environment)?,
            timeout: timeout(settings.get(Key::Timeout))?,
            login_timeout: login_timeout(&settings)?,
            needed_secrets: (auth_type.secrets)(&settings)?,
            settings,
            withheld,
            cloud,
            pinned,
            issuer: Ok(None),
            plain_token: false,
            ignored: Layer::default(),
            region: None,
            claimed_project: Layer::default(),
            command_variables: Vec::new(),
        })
    }

    pub fn text(&self, key: Key) -> Option<&str> {
        self.settings.text(key)
    }

    pub fn secret(&self, key: Key) -> Option<&SecretString> {
        self.settings.get(key).map(Value::secret)
    }

    pub fn required(&self, key: Key) -> Result<String> {
        self.text(key)
            .map(str::to_owned)
            .ok_or_else(|| self.missing(key))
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

    /// The `auth_type`.
    pub fn method(&self) -> &str {
        let external = self
            .text(Key::AuthType)
            .filter(|_| self.auth_type.is_external);
        external.unwrap_or(self.auth_type.name)
    }

    /// The token that the user gave, or its command, where that is all that says who they are.
    pub fn supplied_token(&self) -> Option<&SecretString> {
        let given = |key: Key| self.secret(key).or_else(|| self.secret(key.command()?));
        SUPPLIED_TOKENS.into_iter().find_map(given)
    }

    /// Every URL to which a secret may be sent, but for the auth URL.
    pub fn other_destinations(&self) -> impl Iterator<Item = (String, &Value)> {
        binding::destinations(&self.settings).filter(|(name, _)| *name != Key::AuthUrl.name())
    }

    pub fn ignored_secure_file(&self) -> Option<&Path> {
        self.cloud.as_ref()?.ignored_secure_file.as_deref()
    }

    pub fn ensure_trusted(&self) -> Result<()> {
        let Some(cloud) = self
            .cloud
            .as_ref()
            .filter(|_| self.wants_untrusted_program())
        else {
            return Ok(());
        };
        let name = &cloud.name;
        Err(Error::usage(format!(
            "the cloud {name:?} needs a program run, and its settings are in a file that was only \
             found in the working folder"
        ))
        .with_hint("if you trust that file, name it with --clouds-file or --secure-file"))
    }

    /// Whether a file that was only found in the working folder wants a program run.
    pub fn wants_untrusted_program(&self) -> bool {
        let origin = self.settings.get(Key::AuthType).map(|value| &value.origin);
        let names_external = self.auth_type.is_external
            && !self.settings.provides(Key::Token)
            && (self.cloud.as_ref().zip(origin))
                .is_some_and(|(cloud, origin)| cloud.is_from_working_folder(origin));
        names_external || self.withheld.iter().any(Withheld::is_in_working_folder)
    }
}

/// Hints, reports and kubeconfigs repeat every setting that is not a secret.
fn is_url_with_password(value: &Value) -> bool {
    let text = value.text();
    text.contains('@') && Url::parse(text).is_ok_and(|url| url.password().is_some())
}

/// Checks each command. A relative path to its program starts at the file that names it.
fn anchor_commands(settings: &mut Layer, environment: &Environment) -> Result<()> {
    for key in section::commands() {
        if let Some(value) = settings.get(key) {
            let folder = match &value.origin {
                Origin::File(path) => path.parent(),
                _ => environment.working_folder.as_deref(),
            };
            let line = command::anchored(value.text(), folder);
            let line = line.map_err(|problem| value.invalid(key, problem))?;
            settings.set(key, Value::new(&line, value.origin.clone()));
        }
    }
    Ok(())
}

fn missing(key: Key, cloud: Option<&Cloud>, pinned: bool) -> Error {
    let (variable, name, flag) = (key.variable(), key.name(), key.long());
    let ignores_variable = pinned && !key.is_secret();
    match cloud {
        Some(Cloud {
            name: cloud, file, ..
        }) => {
            let file = file.display();
            Error::usage(format!(
                "the cloud {cloud:?} in {file} has no {name} ({variable})"
            ))
            .with_hint(format!("add `{name}` under its `auth`"))
        }
        None if ignores_variable => Error::usage(format!(
            "--{flag} is not given, and --pinned ignores {variable}"
        ))
        .with_hint(format!("add --{flag}")),
        None => Error::usage(format!("{variable} is not set")).with_hint(
            "source your cloud's openrc file, or name a cloud of clouds.yaml with OS_CLOUD",
        ),
    }
}

fn domain(settings: &Layer, (id, name): Pair) -> Option<DomainRef> {
    let text = |key| settings.text(key).map(str::to_owned);
    text(id)
        .map(DomainRef::Id)
        .or_else(|| text(name).map(DomainRef::Name))
}

fn reference(settings: &Layer, (id, name): Pair, its_domain: Pair) -> Option<Ref> {
    let text = |key| settings.text(key).map(str::to_owned);
    (text(id).map(Ref::Id)).or_else(|| {
        Some(Ref::Name {
            name: text(name)?,
            domain: domain(settings, its_domain)?,
        })
    })
}

fn scope(settings: &Layer) -> Result<Option<Scope>> {
    if let Some(system) = settings.get(Key::SystemScope) {
        return match system.text() {
            "all" => Ok(Some(Scope::System)),
            _ => Err(system.invalid(Key::SystemScope, "its only value is `all`")),
        };
    }
    Ok(
        (reference(settings, PROJECT, PROJECT_DOMAIN).map(Scope::Project))
            .or_else(|| {
                settings
                    .text(Key::TrustId)
                    .map(|id| Scope::Trust(id.to_owned()))
            })
            .or_else(|| domain(settings, DOMAIN).map(Scope::Domain)),
    )
}

/// Also makes the paths in `settings` absolute, so that they hold in any folder.
fn tls(settings: &mut Layer, environment: &Environment) -> Result<TlsOptions> {
    let mut path = |key| -> Option<PathBuf> {
        let value = settings.get(key)?;
        let path = environment.absolute(Path::new(value.text()));
        settings.set(
            key,
            Value::new(&path.to_string_lossy(), value.origin.clone()),
        );
        Some(path)
    };
    let (ca_file, client_cert, client_key) =
        (path(Key::Cacert), path(Key::Cert), path(Key::KeyFile));
    let insecure = settings.get(Key::Insecure).map_or(Ok(false), |value| {
        value
            .boolean()
            .ok_or_else(|| value.invalid(Key::Insecure, "it must be true or false"))
    })?;
    Ok(TlsOptions {
        ca_file,
        client_cert,
        client_key,
        insecure,
    })
}
