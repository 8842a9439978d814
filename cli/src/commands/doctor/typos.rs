//! Misspelt names. Each is a warning, and is blamed once the link that it bears on breaks.

use super::report::Check;
use crate::error::{Error, Kind, Result};
use crate::invocation::Invocation;
use crate::methods;
use crate::session::Session;
use crate::settings::key::variable_of;
use crate::settings::typos::{self, nearest};
use crate::settings::{Key, Origin, Topic};

pub struct Typos(Vec<Typo>);

struct Typo {
    key: Key,
    finding: String,
    remedy: String,
}

impl Typos {
    pub fn of(invocation: &Invocation, session: Option<&Session>) -> Self {
        let names = typos::typos(&invocation.flags, &invocation.environment, invocation.search());
        let is_used = |it: &typos::Typo| session.is_none_or(|s| s.login.auth_type.uses(it.meant));
        let names = names.into_iter().filter(is_used).map(of_name);
        Self(session.and_then(of_auth_type).into_iter().chain(names).collect())
    }

    pub fn warn(&self) -> Result<()> {
        self.0.iter().try_for_each(|typo| Check::Settings.warn(&typo.finding))
    }

    pub fn blame<T>(&self, check: Check, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| {
            let is_cause = |typo: &&Typo| match (check, typo.key.topic()) {
                _ if error.kind == Kind::Outage => false,
                (Check::Tls, Topic::Connection) => error.kind == Kind::UnknownCa,
                (Check::Login, Topic::Identity | Topic::Detail | Topic::Proof)
                | (Check::Project, Topic::Scope)
                | (Check::Settings, _) => true,
                _ => false,
            };
            match self.0.iter().find(is_cause) {
                Some(Typo { finding, remedy, .. }) => {
                    Error::new(error.kind, format!("{finding}; {error}")).with_hint(remedy)
                }
                None => error,
            }
        })
    }
}

/// The value may be a secret, so the shell moves it.
fn of_name(typos::Typo { name, origin, meant }: typos::Typo) -> Typo {
    let (finding, remedy) = if let Origin::Variable(_) = origin {
        let (wrong, right) = (variable_of(&name), meant.variable());
        (
            format!("{wrong} is no setting, and may be meant for {right}"),
            format!(r#"run: export {right}="${wrong}"; unset {wrong}"#),
        )
    } else {
        let right = meant.name();
        (
            format!("`{name}` in {origin} is no setting, and may be meant for `{right}`"),
            format!("rename it to `{right}`"),
        )
    };
    Typo { key: meant, finding, remedy }
}

fn of_auth_type(session: &Session) -> Option<Typo> {
    let login = &session.login;
    let given = login.settings.get(Key::AuthType).filter(|_| login.auth_type.is_external)?;
    let name = given.text().to_ascii_lowercase();
    // `v2password` and `v1password` are methods of their own.
    if name.starts_with("v1") || name.starts_with("v2") {
        return None;
    }
    let bare = |name: &str| name.trim_start_matches("v3").replace('_', "");
    let known = methods::auth_types().into_iter().map(|it| (bare(it.name), it.name));
    let meant = nearest(&bare(&name), known)?;
    Some(Typo {
        key: Key::AuthType,
        finding: format!("the auth type {name:?} from {} may be meant for {meant}", given.origin),
        remedy: session.how_to_set(Key::AuthType, meant),
    })
}
