//! The domain of a project that a flag names, where the login had its project by id.
//!
//! Horizon's files give the id, so nothing made them say that project's domain.

use keystone_shared::{Ref, Scope};

use crate::cache::{EntryKey, Metadata};
use crate::error::Result;
use crate::invocation::Invocation;
use crate::session::Session;
use crate::settings::key::{DOMAIN, PROJECT_DOMAIN, USER_DOMAIN};
use crate::settings::{Key, Layer, Origin, Value};

/// The command without `--os-project-name`, if it has that flag and none for a domain.
pub fn without_name(given: &Invocation) -> Option<Invocation> {
    let mut base = given.clone();
    let values = &mut base.flags.values;
    values.remove(Key::ProjectName)?;
    (!values.has_either(PROJECT_DOMAIN) && !values.has_either(DOMAIN)).then_some(base)
}

/// Gives `new` the old project's domain, else the user's. `base` is the login without the name.
pub fn assume_domain(new: &mut Invocation, base: &Invocation) -> Result<()> {
    let Ok(Session { login, cache, .. }) = base.session() else { return Ok(()) };
    let Some(Scope::Project(Ref::Id(id))) = &login.scope else { return Ok(()) };
    let flag = |key: Key, text: &str| (key, Value::new(text, Origin::Flag(key.long())));

    let (records, account) = (cache.records::<Metadata>(), EntryKey::of(&login).account);
    let tokens = records.iter().flatten().filter(|it| it.key.account == account);
    let old = tokens.filter_map(|it| it.facts.project()).find(|it| it.id == *id);
    let domain = new.login()?.settings.remove(Key::ProjectDomainId);
    let assumed = match old {
        Some(old) => Layer::from_iter([flag(Key::ProjectDomainId, &old.domain.id)]),
        None if domain.is_some_and(|it| it.origin == Origin::Default) => {
            let pairs = [(PROJECT_DOMAIN.0, USER_DOMAIN.0), (PROJECT_DOMAIN.1, USER_DOMAIN.1)];
            pairs.iter().filter_map(|&(key, users)| Some(flag(key, login.text(users)?))).collect()
        }
        None => Layer::default(),
    };
    new.flags.values.adjust(assumed);
    Ok(())
}

/// The flag that keeps the domain which an openrc or a stanza gives beside a project's id.
pub fn domain_arg(session: &Session, invocation: &Invocation) -> Option<String> {
    let variables = Layer::of_variables(&invocation.environment).ok()?;
    let source = match session.login.settings.get(Key::ProjectId)?.origin {
        Origin::Variable(_) => &variables,
        Origin::Flag(_) => &invocation.flags.values,
        _ => return None,
    };
    let arg = |key: Key| Some(format!("--{}={}", key.long(), source.text(key)?));
    arg(PROJECT_DOMAIN.0).or_else(|| arg(PROJECT_DOMAIN.1))
}
