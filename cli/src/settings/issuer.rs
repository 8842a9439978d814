//! Which issuer a login has. A Keystone token goes there, so its URL is as closely bound to its
//! source as a secret is.

use keystone_shared::cluster_token::IssuerUrl;

use super::binding::is_same_cloud;
use super::cloud::Cloud;
use super::flags::Flags;
use super::key::Key;
use super::layer::Layer;
use crate::error::Result;

/// Puts the URL that counts into `settings`. Where one is named that must not be used, this
/// fails, since the cluster must not get the Keystone token instead.
pub fn choose(
    settings: &mut Layer,
    flags: &Flags,
    variables: &Layer,
    cloud: Option<&Cloud>,
) -> Result<Option<IssuerUrl>> {
    const KEY: Key = Key::IssuerUrl;
    const NAME_IT: &str = "name this Keystone's issuer with --os-issuer-url, or pass --plain-token";
    settings.remove(KEY);
    if flags.plain_token {
        return Ok(None);
    }
    let of_variables = variables
        .get(KEY)
        .filter(|it| it.origin.is_variable(KEY) && is_same_cloud(variables, settings));
    let of_file = cloud.and_then(|cloud| Some((cloud, cloud.settings.get(KEY)?)));
    let chosen = match (flags.values.get(KEY), of_variables, of_file) {
        (Some(value), ..) => value,
        (_, Some(value), _) if !flags.is_pinned() => value,
        // It may be left over from another cloud's openrc, or it may be this cloud's.
        (_, Some(value), None) => {
            let problem = "a pinned login takes no issuer from a variable";
            return Err(value.invalid(KEY, problem).with_hint(NAME_IT));
        }
        (.., None) => return Ok(None),
        (.., Some((cloud, value))) if cloud.is_from_working_folder(&value.origin) => {
            let problem = "a file that was only found in the working folder may not say where your token goes";
            let hint = "if you trust that file, name it with --clouds-file or --secure-file";
            return Err(value.invalid(KEY, problem).with_hint(hint));
        }
        (.., Some((cloud, value))) if !is_same_cloud(&cloud.settings, settings) => {
            return Err(value
                .invalid(KEY, "it goes with another auth URL than this login has")
                .with_hint(NAME_IT));
        }
        (.., Some((_, value))) => value,
    };
    let url = chosen
        .text()
        .parse()
        .map_err(|problem| chosen.invalid(KEY, problem))?;
    settings.set(KEY, chosen.clone());
    Ok(Some(url))
}
