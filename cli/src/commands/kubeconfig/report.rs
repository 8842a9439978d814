//! What `kubeconfig` tells the user.

use std::path::PathBuf;

use keystone_shared::{Ref, Scope};

use super::entries::{Change, OldUser, Plan};
use crate::cache::{EntryKey, Metadata, TokenScope};
use crate::invocation::ContextFlags;
use crate::session::Session;
use crate::settings::{Key, Origin};
use crate::terminal::output::{note, shell_line, warn};

pub fn changes(plans: &[Plan], changes: &[Change], files: &[PathBuf], is_dry_run: bool) {
    let verb = if is_dry_run { "Would write" } else { "Wrote" };
    for file in files {
        note(format_args!("{verb} {}.", file.display()));
    }
    let mut described = Vec::new();
    for (Plan { context, source, template, .. }, change) in plans.iter().zip(changes) {
        let verb = match (change.is_any, is_dry_run) {
            (false, _) => "already logs",
            (true, true) => "would log",
            (true, false) => "now logs",
        };
        let pinned = source.pinned();
        let who = pinned.map_or("whoever the OS_* variables name".to_owned(), who_and_where);
        note(format_args!("The context {context:?} {verb} in as {who}."));
        let identity = |it: &Session| (it.login.who(), it.login.wanted_scope());
        if let Some(before) = source.before.as_ref().filter(|_| change.is_any && template.is_none())
            && pinned.map(identity) != Some(identity(before))
            && (pinned.is_some() || before.login.pinned)
        {
            note(format_args!("It logged in as {}.", who_and_where(before)));
        }
        if change.has_moved {
            note("Its cluster's address or CA is not the one that it had.");
        }
        if let (Some(Ok(Some(issuer))), Some(audience)) =
            (pinned.map(|it| &it.login.issuer), &change.audience)
        {
            note(format_args!(
                "The cluster gets only tokens of {issuer}, for the audience {audience}"
            ));
        }
        if !described.contains(&&source.stanza.args) {
            described.push(&source.stanza.args);
            source.notes.iter().for_each(note);
            if source.stanza.args.iter().any(|arg| arg == "--unconfined") {
                warn("its tokens are not confined, so whoever gets one can take over your account");
            }
            pinned.into_iter().for_each(login);
        }
    }
}

fn login(session: &Session) {
    let login = &session.login;
    if login.scope.is_none()
        && !login.auth_type.has_fixed_scope
        && !login.settings.provides(Key::Token)
    {
        warn("no project is set, so this works only if you have a default project");
    }
    login.withheld.iter().filter(|it| it.key != it.key.subject()).for_each(warn);
    if let Some(cloud) =
        login.cloud.as_ref().filter(|it| it.is_from_working_folder(&Origin::File(it.file.clone())))
    {
        note(format_args!(
            "It reads {}, so whoever can change that file can run commands as you.",
            cloud.file.display()
        ));
    }
    for (are_secret, fate) in [
        (false, "are not kept secret"),
        (true, "may be secrets, so without --os-extra they are not saved"),
    ] {
        let names = login.settings.extras_where(are_secret).map(|(name, _)| name.as_str());
        let names = Vec::from_iter(names).join(", ");
        if !names.is_empty() {
            note(format_args!("These are passed on to openstack, and {fate}: {names}."));
        }
    }
    secrets(session);
}

/// By the names in cached tokens, where the settings have only ids, or no user at all.
fn who_and_where(session: &Session) -> String {
    let Session { login, cache, .. } = session;
    let key = EntryKey::of(login);
    let records = cache.records::<Metadata>().unwrap_or_default().into_iter();
    let records = records.filter(|record| record.key.stage == key.stage);
    let mut tokens: Vec<_> = records.map(|record| (record.key, record.facts)).collect();
    tokens.retain(|(_, token)| token.auth_url == login.endpoint.as_str());
    let own = tokens.iter().find(|(other, _)| other.account == key.account);

    let who = match own {
        Some((_, token)) if login.auth_type.has_fixed_scope => {
            format!("{}, for user {}", login.who(), token.user)
        }
        Some((_, token)) => format!("user {} at {}", token.user, login.endpoint.host()),
        None => login.who(),
    };
    let id = match &login.scope {
        Some(Scope::Project(Ref::Id(id))) => Some(id),
        _ => None,
    };
    let cached = tokens.iter().find_map(|(other, token)| match &token.scope {
        TokenScope::Project(project) if *other == key || id == Some(&project.id) => {
            Some(token.scope.to_string())
        }
        _ => None,
    });
    let named = || Some(format!("project {} (id {})", login.text(Key::ProjectName)?, id?));
    match cached.or_else(named).or_else(|| login.wanted_scope()) {
        Some(scope) => format!("{who}, to {scope}"),
        None => who,
    }
}

/// Says where each secret will come from, as none goes into the kubeconfig.
fn secrets(Session { login, cache, .. }: &Session) {
    let is_used = |&&key: &&Key| {
        key.is_secret() && (login.settings.provides(key) || login.needed_secrets.contains(&key))
    };
    for &key in Key::ALL.iter().filter(is_used) {
        let (name, variable) = (key.name(), key.variable());
        let command = key.command().and_then(|command| login.text(command));
        let can_ask = login.needed_secrets.contains(&key) && login.supplied_token().is_none();
        let file = login.settings.get(key).and_then(|value| match &value.origin {
            Origin::File(path) => Some(path.display()),
            _ => None,
        });
        note(match (file, command) {
            (Some(file), _) => format!("The {name} stays in {file}."),
            (_, Some(command)) => format!("For the {name}, the plugin runs: {command}"),
            _ if cache.remembered(login, key).is_some() => {
                format!("The {name} is remembered in the keyring.")
            }
            _ if can_ask => {
                format!("The {name} is not saved: it comes from {variable}, or a prompt.")
            }
            _ => format!("The {name} is not saved: it must be in {variable}."),
        });
    }
}

pub fn next_steps(flags: &ContextFlags, plans: &[Plan], changes: &[Change]) {
    let config = |verb: &str, name: &str, flag: Option<&str>| {
        let flags = flag.map(str::to_owned).into_iter().chain(flags.args(None));
        let words: Vec<_> = match name.starts_with('-') {
            true => flags.chain(["--".to_owned(), name.to_owned()]).collect(),
            false => [name.to_owned()].into_iter().chain(flags).collect(),
        };
        format!("kubectl config {verb} {}", shell_line(words))
    };
    for (Plan { context, .. }, change) in plans.iter().zip(changes) {
        let Some(OldUser { name, is_unused, holds_secret }) = &change.old_user else { continue };
        let undo = config("set-context", context, Some(&format!("--user={name}")));
        note(format_args!("Its old user is kept. To go back: {undo}"));
        if *is_unused && *holds_secret {
            let delete = config("delete-user", name, None);
            note(format_args!("That user holds a secret. Once you have it elsewhere: {delete}"));
        }
    }
    if let Some(plan) = plans.first() {
        note(format_args!("To try it: {}", flags.command_line("auth whoami", &plan.context)));
    }
}
