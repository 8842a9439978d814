//! From the sources of settings to the login that they describe.

use std::path::Path;

use super::auth_type::{self, AuthType};
use super::binding::{self, Withheld};
use super::cloud::{self, Cloud};
use super::flags::Flags;
use super::key::{DOMAIN, Key, PROJECT, SUPPLIED_TOKENS, Topic, USER, USER_KEYS};
use super::layer::Layer;
use super::login::Login;
use super::search::{Finder, Search};
use super::value::{Origin, Value};
use super::{issuer, merge};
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
    let is_variables =
        |name| search == Search::Everywhere && is_cloud_of_variables(name, flags, environment);
    if flags.cloud().is_some_and(is_variables) {
        let flags = Flags {
            cloud: None,
            ..flags.clone()
        };
        return resolve(&flags, environment, search, methods);
    }
    let variables = Layer::of_variables(environment)?;
    let mut ambient = if flags.is_pinned() {
        Layer::default()
    } else {
        variables.clone()
    };
    let cloud = find_cloud(flags, &ambient, environment, search)?;
    if let Some(cloud) = &cloud {
        // The command reads the older name only as a setting of the variables' own cloud.
        let is_older = |it: &Value| !it.origin.is_variable(Key::AuthType);
        if cloud.settings.has(Key::AuthType) && ambient.get(Key::AuthType).is_some_and(is_older) {
            ambient.remove(Key::AuthType);
        }
        // As with `openstack`: one cloud's openrc does not switch off the checks of another.
        ambient.remove(Key::Insecure);
    }
    let none = Layer::default();
    let file = cloud.as_ref().map_or(&none, |cloud| &cloud.settings);
    let layers = [&flags.values, &ambient, file];

    // A pinned context that names no credential can still be given a token.
    let last_resort = || match variables.provides(Key::Token) {
        true => Value::by_default(auth_type::TOKEN),
        false => Value::by_default(auth_type::PASSWORD),
    };
    let requested = auth_type::requested(&layers).unwrap_or_else(last_resort);
    let auth_type = auth_type::find(&requested, methods)?;
    let mut settings = merge::settings(&layers);
    if !auth_type.has_fixed_scope {
        merge::choose_scope(&mut settings, &layers)?;
    }
    merge::assign_domains(&mut settings, auth_type);
    let mut region = settings.get(Key::RegionName).cloned();
    region = region.or_else(|| cloud.as_ref()?.region.clone());
    if binding::is_same_cloud(&variables, &settings) && variables.has(Key::AuthUrl) {
        region = region.or_else(|| variables.get(Key::RegionName).cloned());
        settings.interface = settings.interface.or_else(|| variables.interface.clone());
    }
    let mut claimed_project = Layer::default();
    if auth_type.has_fixed_scope {
        claimed_project.fill_pair(PROJECT, &settings, PROJECT);
    }
    drop_leftovers(&mut settings, auth_type, file);

    let usual = usual_namesake(cloud.as_ref(), &variables, environment)?;
    let variables = with_their_cloud(variables, cloud.as_ref(), flags, environment, search);
    let ignored = ignored_files(&variables, &settings, environment);
    let mut withheld = admit_secrets(&mut settings, auth_type, flags, &variables, cloud.as_ref());
    if let Some(usual) = usual {
        withheld.extend(binding::keep_for_usual_cloud(
            &usual.settings,
            &mut settings,
        ));
    }
    let issuer = issuer::choose(&mut settings, flags, &variables, cloud.as_ref());
    let mut login = Login::new(
        auth_type,
        settings,
        withheld,
        cloud,
        flags.is_pinned(),
        environment,
    )?;
    (login.region, login.ignored) = (region, ignored);
    (login.issuer, login.plain_token) = (issuer, flags.plain_token);
    login.claimed_project = claimed_project;
    let is_by_command = |&key: &Key| !login.settings.has(key) && login.settings.provides(key);
    if !login.pinned && SUPPLIED_TOKENS.iter().any(is_by_command) {
        login.command_variables = variables_of_user(&ambient, environment)?;
    }
    Ok(login)
}

/// The variables that name a cloud or a user, each as `NAME=VALUE`. The auth URL is in every key.
fn variables_of_user(variables: &Layer, environment: &Environment) -> Result<Vec<String>> {
    let names_user = |key: Key| key.topic() == Topic::Identity && key != Key::AuthUrl;
    let known = variables
        .iter()
        .filter(|(key, _)| names_user(*key) || key.pair() == DOMAIN);
    let cloud = cloud_in_variables(environment)?.map(|name| format!("OS_CLOUD={name}"));
    let known = known.map(|(key, value)| format!("{}={}", key.variable(), value.text()));
    Ok(known.chain(cloud).collect())
}

/// The cloud that the usual folders have under the name of one from the working folder. Unless the
/// variables name an auth URL, their secrets are that cloud's.
fn usual_namesake(
    ours: Option<&Cloud>,
    variables: &Layer,
    environment: &Environment,
) -> Result<Option<Cloud>> {
    let is_local = |cloud: &&Cloud| {
        binding::destinations(&cloud.settings)
            .any(|(_, url)| cloud.is_from_working_folder(&url.origin))
    };
    let (flags, finder) = (
        Flags::default(),
        Finder::new(environment, Search::NotInWorkingFolder),
    );
    let has_secret = variables.iter().any(|(key, _)| key.is_bound())
        || variables.extras_where(true).next().is_some();
    match ours.filter(is_local) {
        Some(ours)
            if has_secret
                && !variables.has(Key::AuthUrl)
                && cloud::may_exist(&ours.name, &flags, &finder) =>
        {
            cloud::load(
                Some(&ours.name),
                variables.get(Key::RegionName),
                &flags,
                &finder,
            )
        }
        _ => Ok(None),
    }
}

/// Their paths are made absolute.
fn ignored_files(variables: &Layer, settings: &Layer, environment: &Environment) -> Layer {
    let mut ignored = Layer::default();
    for group in [&[Key::Cacert][..], &[Key::Cert, Key::KeyFile]] {
        if group.iter().any(|&key| settings.has(key))
            || !binding::is_same_cloud(variables, settings)
        {
            continue;
        }
        let is_exported =
            |&(key, value): &(Key, &Value)| group.contains(&key) && value.origin.is_variable(key);
        for (key, value) in variables.iter().filter(is_exported) {
            let path = environment.absolute(Path::new(value.text()));
            ignored.set(
                key,
                Value::new(&path.to_string_lossy(), value.origin.clone()),
            );
        }
    }
    ignored
}

/// Adds the secrets and commands that belong to `settings`, and lists those that do not.
fn admit_secrets(
    settings: &mut Layer,
    auth_type: AuthType,
    flags: &Flags,
    variables: &Layer,
    cloud: Option<&Cloud>,
) -> Vec<Withheld> {
    let none = Layer::default();
    let in_order = |file| match flags.is_pinned() {
        true => [&flags.values, file, variables],
        false => [&flags.values, variables, file],
    };
    let mut withheld = cloud
        .map(|cloud| cloud.withheld.clone())
        .unwrap_or_default();
    for &key in Key::ALL
        .iter()
        .filter(|key| key.is_bound() && auth_type.uses(**key))
    {
        let file = cloud.map_or(&none, |cloud| source_in(cloud, |layer| layer.get(key)));
        withheld.extend(binding::admit(key, &in_order(file), settings));
    }
    if auth_type.is_external {
        let layers = in_order(cloud.map_or(&none, |cloud| &cloud.settings));
        for (name, _) in layers.iter().flat_map(|layer| layer.extras_where(true)) {
            let file = cloud.map_or(&none, |cloud| {
                source_in(cloud, |layer| layer.extras.get(name))
            });
            binding::admit_extra(name, &in_order(file), settings);
        }
    }
    // A token says who logs in, so one in the shell must not replace a pinned user or command.
    if flags.is_pinned() && auth_type.is_external && settings.has_either(USER) {
        for key in [Key::Token, Key::TokenCommand] {
            if settings
                .get(key)
                .is_some_and(|it| matches!(it.origin, Origin::Variable(_)))
            {
                settings.remove(key);
            }
        }
    }
    for key in SUPPLIED_TOKENS.into_iter().filter(|_| flags.is_pinned()) {
        let is_variable = |key| Some(matches!(settings.get(key)?.origin, Origin::Variable(_)));
        if is_variable(key) == Some(true) && key.command().and_then(is_variable) == Some(false) {
            settings.remove(key);
        }
    }
    withheld
}

/// Whether the variables say which cloud to log in to.
pub fn names_cloud(environment: &Environment) -> bool {
    ["OS_CLOUD", "OS_AUTH_URL"]
        .iter()
        .any(|name| environment.raw(name).is_some())
}

/// The cloud of clouds.yaml that `OS_CLOUD` names.
pub fn cloud_in_variables(environment: &Environment) -> Result<Option<&str>> {
    let name = environment.text("OS_CLOUD")?.map(str::trim);
    Ok(name.filter(|name| !is_cloud_of_variables(name, &Flags::default(), environment)))
}

/// `openstack` offers the variables themselves as a cloud, called `envvars` by default. A cloud of
/// that name in a file comes first.
fn is_cloud_of_variables(name: &str, flags: &Flags, environment: &Environment) -> bool {
    let finder = || Finder::new(environment, Search::Everywhere);
    environment.raw("OS_AUTH_URL").is_some()
        && name
            == environment
                .raw("OS_CLOUD_NAME")
                .unwrap_or("envvars".as_ref())
        && !cloud::may_exist(name, flags, &finder())
}

/// No file is read where flags and variables give an auth URL and name no cloud.
fn find_cloud(
    flags: &Flags,
    ambient: &Layer,
    environment: &Environment,
    search: Search,
) -> Result<Option<Cloud>> {
    let name = match flags.is_pinned() {
        true => flags.cloud(),
        false => cloud_in_variables(environment)?,
    };
    let given = |key| flags.values.get(key).or(ambient.get(key));
    if name.is_none() && (flags.is_pinned() || given(Key::AuthUrl).is_some()) {
        if flags.clouds_file.is_none() {
            return Ok(None);
        }
        let rival = given(Key::AuthUrl).map_or("--pinned".to_owned(), |url| url.origin.to_string());
        return Err(
            Error::usage(format!("--clouds-file and {rival} each name a login"))
                .with_hint("to use the file, add --os-cloud with the name of its cloud"),
        );
    }
    cloud::load(
        name,
        given(Key::RegionName),
        flags,
        &Finder::new(environment, search),
    )
}

/// A secret, TLS file or issuer that is exported beside `OS_CLOUD` is that cloud's, so it gets its
/// URL and user.
fn with_their_cloud(
    variables: Layer,
    ours: Option<&Cloud>,
    flags: &Flags,
    environment: &Environment,
    search: Search,
) -> Layer {
    let follows_cloud = |key| [Key::Cacert, Key::Cert, Key::KeyFile, Key::IssuerUrl].contains(&key);
    let is_needed = variables
        .iter()
        .any(|(key, _)| key.is_bound() || follows_cloud(key))
        || variables.extras_where(true).next().is_some();
    let name = cloud_in_variables(environment).unwrap_or(Some(""));
    let Some(name) = name.filter(|_| is_needed) else {
        return variables;
    };
    let namesake = ours.filter(|cloud| cloud.name == name);
    // Horizon calls every cloud `openstack`, so in a file of its own the name proves nothing.
    let may_differ = namesake.is_none() || (flags.is_pinned() && flags.clouds_file.is_some());
    let load = || {
        let (region, finder) = (
            variables.get(Key::RegionName),
            Finder::new(environment, search),
        );
        cloud::load(Some(name), region, &Flags::default(), &finder).ok()?
    };
    let theirs = may_differ.then(load).flatten().map(|cloud| cloud.settings);
    let theirs = theirs.unwrap_or_else(|| {
        let url = namesake.map_or(Some("unknown"), |cloud| cloud.settings.text(Key::AuthUrl));
        let mut only_url = Layer::default();
        only_url.set(Key::AuthUrl, Value::by_default(url.unwrap_or_default()));
        only_url
    });
    let mut merged = Layer::default();
    for (key, value) in theirs.iter() {
        merged.set(
            key,
            Value::new(value.text(), Origin::Variable("OS_CLOUD".to_owned())),
        );
    }
    merged.extras = theirs.extras;
    merged = merge::settings(&[&variables, &merged]);
    merged.overlay(variables);
    merged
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

/// A secret in clouds.yaml is bound to that file's URL, whatever secure.yaml says.
fn source_in<'a>(cloud: &'a Cloud, secret: impl Fn(&'a Layer) -> Option<&'a Value>) -> &'a Layer {
    let origin = |layer| secret(layer).map(|value| &value.origin);
    match origin(&cloud.settings) == origin(&cloud.without_secure) {
        true => &cloud.without_secure,
        false => &cloud.settings,
    }
}
