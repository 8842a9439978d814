//! A stanza that follows the variables. It is made of flags alone, since they may not be set yet.

use std::path::Path;

use keystone_shared::cluster_token::IssuerUrl;
use url::Url;

use crate::environment::Environment;
use crate::error::Result;
use crate::settings::flags::Role;
use crate::settings::key::Risk;
use crate::settings::{Flag, Flags, Key, command};

/// Of a stanza's flags, those that say what its cluster gets, and how the plugin works.
pub fn kept(mut old: Flags) -> Flags {
    old.own.retain(|&flag, _| flag.row().role == Role::Choice || flag == Flag::PlainToken);
    let issuer = old.values.remove(Key::IssuerUrl).map(|url| (Key::IssuerUrl, url));
    Flags { own: old.own, values: issuer.into_iter().collect(), ..Flags::default() }
}

/// The flags as they were given, but for secrets, in a form that holds in any folder.
pub fn args(flags: &Flags, environment: &Environment) -> Result<Vec<String>> {
    let mut args = Vec::new();
    for (key, value) in flags.values.iter().filter(|(key, _)| !key.is_secret()) {
        let (text, invalid) = (value.text(), |why: &dyn std::fmt::Display| value.invalid(key, why));
        let text = match (key, key.risk()) {
            _ if Url::parse(text).is_ok_and(|url| url.password().is_some()) => {
                return Err(invalid(&"it must not hold a password"));
            }
            (Key::IssuerUrl, _) => {
                text.parse::<IssuerUrl>().map_err(|why| invalid(&why))?.to_string()
            }
            (Key::Cacert | Key::Cert | Key::KeyFile, _) => {
                environment.absolute(Path::new(text)).display().to_string()
            }
            (_, Risk::Command) => command::anchored(text, environment.working_folder.as_deref())
                .map_err(|why| invalid(&why))?,
            _ => text.to_owned(),
        };
        args.push(format!("--{}={text}", key.long()));
    }
    let extras = flags.values.extras_where(false);
    args.extend(extras.map(|(name, value)| format!("--os-extra={name}={}", value.text())));
    args.extend(flags.has(Flag::PlainToken).then(|| "--plain-token".to_owned()));
    Ok(args)
}
