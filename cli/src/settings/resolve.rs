//! From the sources of settings to the login that they describe.

use url::Url;

use super::auth_type::{self, AuthType};
use super::cloud::{self, Cloud};
use super::command;
use super::flags::{Flag, Flags};
use super::key::{
    DEFAULT_DOMAIN, DOMAIN, Key, PROJECT, PROJECT_DOMAIN, Pair, SCOPES, SUPPLIED_TOKENS, Topic,
    USER, USER_DOMAIN, USER_KEYS,
};
use super::layer::{Layer, Origin, Value};
use super::login::{self, Login};
use super::search::{Finder, Search};
use super::section;
use super::trust::{self, Sources};
use crate::environment::Environment;
use crate::error::{Error, Result};

/// The login that the settings describe, by one of the `methods`.
pub fn resolve(
    flags: &Flags,
    environment: &Environment,
    search: Search,
    methods: &[AuthType],
) -> Result<Login> {
    // A stanza's cloud is never the shell's, whatever the shell calls its own.
    let mut flags = flags.clone();
    if search == Search::Everywhere
        && flags.text(Flag::Cloud).is_some_and(|it| cloud::is_of_variables(it, &flags, environment))
    {
        flags.own.remove(&Flag::Cloud);
    }
    let pinned = flags.is_pinned();

    // The layers, highest first.
    let variables = Layer::of_variables(environment)?;
    let mut ambient = if pinned { Layer::default() } else { variables.clone() };
    let cloud = find_cloud(&flags, &ambient, environment, search)?;
    let none = Layer::default();
    let file = cloud.as_ref().map_or(&none, |cloud| &cloud.settings);
    if cloud.is_some() {
        // As with `openstack`, one cloud's openrc does not switch off the checks of another, and
        // the auth type's older name is only for the variables' own cloud.
        ambient.remove(Key::Insecure);
        if file.has(Key::AuthType)
            && ambient.get(Key::AuthType).is_some_and(|it| !it.origin.is_variable(Key::AuthType))
        {
            ambient.remove(Key::AuthType);
        }
    }
    let layers = [&flags.values, &ambient, file];

    // The method. A pinned context that names no credential can still be given a token.
    let last_resort =
        if variables.provides(Key::Token) { auth_type::TOKEN } else { auth_type::PASSWORD };
    let requested = auth_type::requested(&layers).unwrap_or_else(|| Value::by_default(last_resort));
    let auth_type = auth_type::find(&requested, methods)?;

    // The settings that it uses.
    let (mut settings, mut claimed_project) = (Layer::merged(&layers), Layer::default());
    match auth_type.has_fixed_scope {
        true => claimed_project.fill_pair(PROJECT, &settings, PROJECT),
        false => choose_scope(&mut settings, &layers)?,
    }
    assign_domains(&mut settings, auth_type);
    let mut region =
        (settings.get(Key::RegionName).cloned()).or_else(|| cloud.as_ref()?.region.clone());
    if variables.has(Key::AuthUrl) && trust::is_same_cloud(&variables, &settings) {
        region = region.or_else(|| variables.get(Key::RegionName).cloned());
        settings.interface = settings.interface.or_else(|| variables.interface.clone());
    }
    drop_leftovers(&mut settings, auth_type, file);

    // The secrets, commands and issuer that belong to them.
    let sources = Sources::new(&flags, variables, cloud.as_ref(), environment, search)?;
    let ignored = sources.ignored_files(&settings, environment);
    let withheld = sources.admit_secrets(auth_type, &mut settings);
    let issuer = sources.admit_issuer(&mut settings);
    sources.admit_services(&mut settings);
    let has_untrusted_program = sources.has_untrusted_program(auth_type, &settings);
    let is_by_command =
        SUPPLIED_TOKENS.iter().any(|&key| !settings.has(key) && settings.provides(key));

    // The checks.
    let missing = |key| {
        let error = login::missing(key, cloud.as_ref(), pinned);
        match withheld.iter().find(|it| it.key.subject() == key) {
            Some(it) if it.reason == trust::Reason::WorkingFolder => {
                Error::usage(it.to_string()).with_hint(trust::TRUST_IT)
            }
            Some(it) => Error { message: it.to_string(), ..error },
            None => error,
        }
    };
    let url = settings.get(Key::AuthUrl).ok_or_else(|| missing(Key::AuthUrl))?;
    let endpoint = url.text().parse().map_err(|problem| {
        url.invalid(Key::AuthUrl, format!("it {problem}"))
            .with_hint("it looks like https://HOST:5000/v3, and is in your openrc or clouds.yaml")
    })?;
    ensure_no_password_in_url(&settings)?;
    anchor_commands(&mut settings, environment)?;
    let mut required = (auth_type.required)(&settings).into_iter();
    if let Some(key) =
        required.find(|&key| !settings.has_either(key.pair()) && !settings.provides(key))
    {
        return Err(missing(key));
    }
    Ok(Login {
        endpoint,
        auth_type,
        scope: login::scope(&settings)?,
        tls: login::tls(&mut settings, environment)?,
        timeout: login::timeout(settings.get(Key::Timeout))?,
        login_timeout: login::login_timeout(&settings)?,
        needed_secrets: (auth_type.secrets)(&settings)?,
        settings,
        withheld,
        has_untrusted_program,
        cloud,
        pinned,
        issuer,
        plain_token: flags.has(Flag::PlainToken),
        ignored,
        region,
        claimed_project,
        command_variables: match is_by_command && !pinned {
            true => variables_of_user(&ambient, environment)?,
            false => Vec::new(),
        },
    })
}

/// No file is read where flags and variables give an auth URL and name no cloud.
pub(super) fn find_cloud(
    flags: &Flags,
    ambient: &Layer,
    environment: &Environment,
    search: Search,
) -> Result<Option<Cloud>> {
    let name = match flags.is_pinned() {
        true => flags.text(Flag::Cloud),
        false => cloud::in_variables(environment)?,
    };
    let given = |key| flags.values.get(key).or(ambient.get(key));
    if name.is_none() && (flags.is_pinned() || given(Key::AuthUrl).is_some()) {
        if !flags.has(Flag::CloudsFile) {
            return Ok(None);
        }
        let rival = given(Key::AuthUrl).map_or("--pinned".to_owned(), |url| url.origin.to_string());
        return Err(Error::usage(format!("--clouds-file and {rival} each name a login"))
            .with_hint("to use the file, add --os-cloud with the name of its cloud"));
    }
    cloud::load(name, given(Key::RegionName), flags, &Finder::new(environment, search))
}

/// Keeps the one scope of the highest layer that names any. A domain is the scope only alone.
fn choose_scope(merged: &mut Layer, layers: &[&Layer]) -> Result<()> {
    for layer in layers {
        let given = |keys: &'static [Key]| Some((keys, keys.iter().find_map(|&k| layer.get(k))?));
        match SCOPES.into_iter().filter_map(given).collect::<Vec<_>>()[..] {
            [] => {}
            [(chosen, _)] => {
                merged.retain(|key| {
                    chosen.contains(&key) || !SCOPES.iter().any(|s| s.contains(&key))
                });
                break;
            }
            [(first, value), (second, other), ..] => {
                let [first, second] = [first, second].map(|keys| keys[keys.len() - 1].name());
                let (one, other) = (&value.origin, &other.origin);
                let message = format!(
                    "a token has one scope, but {one} sets {first} and {other} sets {second}"
                );
                return Err(Error::usage(message).with_hint("unset one of them"));
            }
        }
    }
    Ok(())
}

/// Gives each name its domain, and drops the domains that then mean nothing.
fn assign_domains(merged: &mut Layer, auth_type: AuthType) {
    let domain_is_scope = !auth_type.has_fixed_scope
        && !merged.has_either(PROJECT)
        && !merged.has(Key::SystemScope)
        && !merged.has(Key::TrustId);
    let mut given = merged.clone();
    if !given.has_either(DEFAULT_DOMAIN) {
        given.set(Key::DefaultDomainId, Value::by_default("default"));
    }
    let mut remove = vec![DEFAULT_DOMAIN];
    if !domain_is_scope {
        remove.push(DOMAIN);
    }
    for ((id, name), domain) in [(USER, USER_DOMAIN), (PROJECT, PROJECT_DOMAIN)] {
        if merged.has(id) || !merged.has(name) {
            remove.push(domain);
            continue;
        }
        if !domain_is_scope {
            merged.fill_pair(domain, &given, DOMAIN);
        }
        // The openstack command fails on a user's domain where the method has no such setting.
        if !(auth_type.is_external && domain == USER_DOMAIN) {
            merged.fill_pair(domain, &given, DEFAULT_DOMAIN);
        }
    }
    merged.retain(|key| !remove.iter().any(|&(id, name): &Pair| key == id || key == name));
}

fn drop_leftovers(settings: &mut Layer, auth_type: AuthType, file: &Layer) {
    settings.retain(|key| auth_type.uses(key) && (key != Key::RegionName || file.has(key)));
    if !auth_type.is_external {
        settings.extras.clear();
    }
    if settings.has(Key::ApplicationCredentialId) {
        settings.retain(|key| !USER_KEYS.contains(&key));
    }
}

/// The variables that name a cloud or a user, each as `NAME=VALUE`. The auth URL is in every key.
fn variables_of_user(variables: &Layer, environment: &Environment) -> Result<Vec<String>> {
    let names_user = |key: Key| key.topic() == Topic::Identity && key != Key::AuthUrl;
    let known = variables.iter().filter(|(key, _)| names_user(*key) || key.pair() == DOMAIN);
    let cloud = cloud::in_variables(environment)?.map(|name| format!("OS_CLOUD={name}"));
    let known = known.map(|(key, value)| format!("{}={}", key.variable(), value.text()));
    Ok(known.chain(cloud).collect())
}

/// Hints, reports and kubeconfigs repeat every setting that is not a secret.
fn ensure_no_password_in_url(settings: &Layer) -> Result<()> {
    let has_password = |text: &str| {
        text.contains('@') && Url::parse(text).is_ok_and(|url| url.password().is_some())
    };
    let mut shown = settings.named().filter(|(_, _, is_secret)| !is_secret);
    match shown.find(|(_, value, _)| has_password(value.text())) {
        Some((name, value, _)) => {
            Err(Error::usage(format!("{name} from {}: it must not hold a password", value.origin)))
        }
        None => Ok(()),
    }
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
