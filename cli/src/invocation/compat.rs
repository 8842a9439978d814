//! The flags and habits of `client-keystone-auth`, so that its kubeconfigs give the same user and
//! project here.
//!
//! That program has a few settings, each a flag or a variable. Where they name a whole login, it
//! reads nothing else. Otherwise it asks for the rest, or with no terminal turns to `OS_CLOUD` and
//! all the variables.

use std::path::Path;

use clap::{Arg, ArgMatches};
use keystone_shared::Endpoint;

use crate::cache::Pause;
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::kubeconfig::COMPATIBLE_NAMES;
use crate::obtain::PAUSE;
use crate::settings::auth_type::{APPLICATION_CREDENTIAL, PASSWORD};
use crate::settings::key::{CREDENTIAL, PROJECT, PROJECT_DOMAIN, USER, USER_DOMAIN};
use crate::settings::{self, Flag, Flags, Key, Layer, Login, Origin, Topic, Value, login_timeout};
use crate::terminal::output::shell_line;
use crate::terminal::prompt::Prompt;

/// Its flags, each with the setting that it gives and the method that it implies. That program
/// knows no auth type, so that of a sourced openrc must not redirect it.
const FLAGS: [(&str, &[Key], Option<&str>); 11] = [
    ("keystone-url", &[Key::AuthUrl], None),
    ("domain-name", &[USER_DOMAIN.1, PROJECT_DOMAIN.1], None),
    ("user-name", &[Key::Username], None),
    ("project-name", &[Key::ProjectName], None),
    ("password", &[Key::Password], Some(PASSWORD)),
    ("cert", &[Key::Cert], None),
    ("key", &[Key::KeyFile], None),
    ("cacert", &[Key::Cacert], None),
    ("application-credential-id", &[CREDENTIAL.0], Some(APPLICATION_CREDENTIAL)),
    ("application-credential-name", &[CREDENTIAL.1], Some(APPLICATION_CREDENTIAL)),
    ("application-credential-secret", &[Key::ApplicationCredentialSecret], None),
];

pub fn is_started_as(program: &Path) -> bool {
    (program.file_stem()).is_some_and(|stem| COMPATIBLE_NAMES.iter().any(|name| stem == *name))
}

/// With its logging flags, which have no effect here.
pub fn args() -> impl Iterator<Item = Arg> {
    let hidden = |long: &'static str| Arg::new(long).long(long).global(true).hide(true);
    let logging = hidden("v").short('v').aliases(["vmodule", "log-flush-frequency"]);
    let own = FLAGS.map(|(long, keys, _)| hidden(long).allow_hyphen_values(keys[0].is_secret()));
    own.into_iter().chain([logging])
}

/// Adds its flags where none of ours says otherwise. Its URL marks the command line as its own,
/// whatever this program is called.
pub fn read(matches: &ArgMatches, flags: &mut Flags) {
    for (long, keys, method) in FLAGS {
        let Some(text) = matches.get_one::<String>(long).filter(|text| !text.is_empty()) else {
            continue;
        };
        flags.is_compatible |= keys == [Key::AuthUrl];
        let settings = keys.iter().map(|&key| (key, text.as_str()));
        for (key, text) in settings.chain(method.map(|method| (Key::AuthType, method))) {
            flags.values.fill(key, Value::new(text, Origin::Flag(long)));
        }
    }
}

/// The variables that stand in for its flags, but for secrets and the domain. The time-outs are
/// ours alone, and change no identity.
const VARIABLES: [Key; 10] = [
    Key::AuthUrl,
    Key::Username,
    Key::ProjectName,
    CREDENTIAL.0,
    CREDENTIAL.1,
    Key::Cacert,
    Key::Cert,
    Key::KeyFile,
    Key::Timeout,
    Key::LoginTimeout,
];

/// Horizon's stanza has this domain beside an application credential.
const NO_DOMAIN: &str = "none";

/// Pins `flags` to what that program would read, where that is a whole login. Secrets in variables
/// stay there, so the rules for where they may go still apply.
pub fn with_its_sources(mut flags: Flags, environment: &Environment) -> Result<Flags> {
    if !is_its_line(&flags) {
        return Ok(flags);
    }
    let variables = Layer::of_variables(environment)?;
    let mut known = flags.values.clone();
    let own_variable = |key: Key| {
        let is_its_spelling = |it: &&Value| it.origin.is_variable(key);
        variables.get(key).filter(is_its_spelling).cloned()
    };
    let domains = [USER_DOMAIN.1, PROJECT_DOMAIN.1].map(|key| (key, Key::DomainName));
    for (key, source) in VARIABLES.map(|key| (key, key)).into_iter().chain(domains) {
        if let Some(value) = own_variable(source) {
            known.fill(key, value);
        }
    }
    let has_cloud = settings::cloud_in_variables(environment)?.is_some();
    if let Some(method) = whole_login(&known, &variables, has_cloud) {
        known.set(Key::AuthType, Value::by_default(method));
        flags.values = known;
        flags.own.insert(Flag::Pinned, "true".into());
    }
    Ok(flags)
}

/// That program would not start with a flag of ours.
fn is_its_line(flags: &Flags) -> bool {
    let is_own = |(key, value): (Key, &Value)| {
        value.is_own_flag()
            && (key == Key::AuthType || matches!(key.topic(), Topic::Identity | Topic::Scope))
    };
    flags.is_compatible
        && !(flags.is_pinned() || flags.has(Flag::CloudsFile) || flags.values.iter().any(is_own))
}

/// The method, if `known` leaves at most a secret to ask for.
fn whole_login(known: &Layer, variables: &Layer, has_cloud: bool) -> Option<&'static str> {
    let has_user = known.has(Key::Username) && known.has(USER_DOMAIN.1);
    let has_names = has_user && known.has(Key::ProjectName);
    let has_credential = known.has(CREDENTIAL.0) || (known.has(CREDENTIAL.1) && has_user);
    let is_this_users =
        (variables.text(Key::Username)).is_none_or(|it| Some(it) == known.text(Key::Username));
    let has_password = known.has(Key::Password) || variables.has(Key::Password);
    // There a password beats a credential, unless the login with it could only fail.
    let password_works =
        (known.has(Key::Password) || is_this_users) && known.text(USER_DOMAIN.1) != Some(NO_DOMAIN);
    let has_secret = [known, variables].iter().any(|it| it.has(Key::ApplicationCredentialSecret));
    let is_flag = |key| known.get(key).is_some_and(|it| matches!(it.origin, Origin::Flag(_)));
    let names_other_way = has_cloud
        || variables.provides(Key::Token)
        || known.has_either(CREDENTIAL)
        || (variables.text(Key::AuthType)).is_some_and(|name| !PASSWORD.ends_with(name));

    if !known.has(Key::AuthUrl) {
        None
    } else if has_names && has_password && (password_works || !has_credential) {
        Some(PASSWORD)
    } else if has_credential
        && has_secret
        && (is_flag(CREDENTIAL.0) || is_flag(CREDENTIAL.1) || !has_password)
    {
        Some(APPLICATION_CREDENTIAL)
    } else {
        (has_names && !names_other_way).then_some(PASSWORD)
    }
}

/// Refuses a login for which that program has two readings: the stanza's settings with a terminal,
/// and the shell's without.
pub fn ensure_one_identity(flags: &Flags, login: &Login, environment: &Environment) -> Result<()> {
    if !is_its_line(flags) {
        return Ok(());
    }
    let variables = Layer::of_variables(environment)?;
    let pin = login.cloud.as_ref().map(|cloud| format!("--os-cloud={}", cloud.name));
    let pin = shell_line([pin.as_deref().unwrap_or("--pinned")]);
    match other_user(&flags.values, &variables, login).or_else(|| other_cloud(login)) {
        None => Ok(()),
        Some(conflict) => Err(Error::usage(format!("{conflict}, so client-keystone-auth could mean either"))
            .with_hint(format!("unset that variable or OS_CLOUD; or, to pin the current context, run: kubectl keystone kubeconfig {pin}"))),
    }
}

/// A user is named, and the login takes what may be somebody else's credential or project.
fn other_user(flags: &Layer, variables: &Layer, login: &Login) -> Option<String> {
    let user = flags.get(Key::Username).or(variables.get(Key::Username))?;
    let has_domain = flags.has(USER_DOMAIN.1) || variables.has(Key::DomainName);
    let is_shells_user = variables.text(Key::Username).is_none_or(|name| name == user.text());
    let is_rival = |&(key, value): &(Key, &Value)| match (key, &value.origin) {
        (Key::ApplicationCredentialId, Origin::File(_)) => true,
        (Key::Token, Origin::Variable(_)) => has_domain || flags.has(Key::Username),
        (_, Origin::Variable(_)) => {
            !is_shells_user && key.topic() == Topic::Scope && !VARIABLES.contains(&key)
        }
        _ => false,
    };
    let (key, rival) = login.settings.iter().find(is_rival)?;
    Some(format!(
        "{} names the user {:?}, and the {} from {} may be another's",
        user.origin,
        user.text(),
        key.name(),
        rival.origin
    ))
}

/// A cloud of clouds.yaml is mixed with settings that say otherwise.
fn other_cloud(login: &Login) -> Option<String> {
    let cloud = login.cloud.as_ref()?;
    let differs = |&(key, value): &(Key, &Value)| {
        let (id, name) = key.pair();
        let is_same = |own: &str| match key {
            // The cloud's secrets go to no other URL. Its `verify: false` must not either.
            Key::AuthUrl => {
                !login.tls.insecure || own.parse::<Endpoint>().as_ref() == Ok(&login.endpoint)
            }
            _ => own == value.text(),
        };
        matches!(key.topic(), Topic::Identity | Topic::Scope)
            && matches!(value.origin, Origin::Flag(_) | Origin::Variable(_))
            && cloud.settings.has_either((id, name))
            && !cloud.settings.text(key).is_some_and(is_same)
    };
    let (key, value) = login.settings.iter().find(differs)?;
    Some(format!(
        "{} and the cloud {:?} in {} disagree on {}",
        value.origin,
        cloud.name,
        cloud.file.display(),
        key.name()
    ))
}

/// That program asks for names that are not set, and its kubeconfigs rely on it.
pub fn ask_for_names(
    flags: &mut Flags,
    environment: &Environment,
    prompt: Prompt,
    declined: &Pause,
) -> Result<()> {
    let mut known = Layer::of_variables(environment)?;
    known.overlay(flags.values.clone());
    let names_other_way = flags.is_pinned()
        || environment.raw("OS_CLOUD").is_some()
        || known.has_either(CREDENTIAL)
        || [Key::Token, Key::AuthType, Key::TrustId].into_iter().any(|key| known.has(key));
    if names_other_way || prompt.obstacle().is_some() {
        return Ok(());
    }
    let limit = login_timeout(&known)?;
    let mut ask = |what, keys: &[Key]| -> Result<()> {
        declined.ensure_over(PAUSE, environment.clock.now())?;
        let value = Value::new(&prompt.text(what, limit)?, Origin::Prompt);
        keys.iter().for_each(|&key| flags.values.set(key, value.clone()));
        Ok(())
    };
    if !known.has(Key::AuthUrl) {
        ask("Keystone URL", &[Key::AuthUrl])?;
    }
    if !known.has_either(USER) {
        if !known.has_either(USER_DOMAIN) && !known.has(Key::DomainName) {
            ask("domain name", &[USER_DOMAIN.1, PROJECT_DOMAIN.1])?;
        }
        ask("user name", &[Key::Username])?;
    }
    if !known.has_either(PROJECT) {
        ask("project name", &[Key::ProjectName])?;
    }
    Ok(())
}
