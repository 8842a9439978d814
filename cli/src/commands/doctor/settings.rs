//! The settings in force, and where each comes from.

use super::report::{self, Check};
use crate::error::Result;
use crate::invocation::Invocation;
use crate::session::Session;
use crate::settings::extra;

pub fn show(invocation: &Invocation, session: &Session) -> Result<()> {
    let login = &session.login;
    let stanza = if invocation.from_stanza {
        ", by the context's exec stanza"
    } else {
        ""
    };
    let cloud = (login.cloud.as_ref()).map(|cloud| format!(", cloud {:?}", cloud.name));
    Check::Settings.ok(format_args!(
        "{}{}{stanza}",
        login.method(),
        cloud.unwrap_or_default()
    ))?;

    let known = (login.settings.iter()).map(|(key, value)| (key.name(), key.is_secret(), value));
    let extras = (login.settings.extras.iter())
        .map(|(name, value)| (name.clone(), extra::is_secret(name, value), value));
    for (name, is_secret, value) in known.chain(extras) {
        let shown = if is_secret { "********" } else { value.text() };
        report::detail(format_args!("{name} = {shown} (from {})", value.origin))?;
    }
    for &key in (login.needed_secrets.iter()).filter(|&&key| !login.settings.provides(key)) {
        let source = match session.cache.remembered(login, key) {
            Some(_) => "is remembered in the keyring",
            None => "is not set, and is asked for",
        };
        report::detail(format_args!("{} {source}", key.name()))?;
    }

    for (key, value) in login.ignored.iter() {
        Check::Settings.warn(format_args!(
            "{} is ignored, since this login is pinned; to use it, pass --{}",
            value.origin,
            key.long()
        ))?;
    }
    for withheld in &login.withheld {
        Check::Settings.warn(withheld)?;
    }
    for (key, file) in login
        .cloud
        .iter()
        .flat_map(|cloud| &cloud.misplaced_commands)
    {
        Check::Settings.warn(format_args!(
            "{} is under `auth` in {}, which breaks the openstack command; move it beside `auth`",
            key.name(),
            file.display()
        ))?;
    }
    Ok(())
}
