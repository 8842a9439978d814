//! Settings that have no [`Key`]. They matter only to a method that the `openstack` command runs,
//! and all that is known of them is their name.

use super::key::{Key, is_name_of};
use super::value::{Origin, Value};

/// These say where settings come from, or concern other services than Keystone.
const NOT_ABOUT_LOGIN: [&str; 12] = [
    "client_config_file",
    "client_secure_file",
    "cloud",
    "cloud_name",
    "debug",
    "endpoint",
    "endpoint_type",
    "interface",
    "profile",
    "regions",
    "url",
    "verify",
];

/// Whether this key of clouds.yaml may be a setting of a login method that we do not know.
pub fn is_extra(name: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    let mut known = Key::ALL.iter().flat_map(|key| key.spellings());
    !name.is_empty()
        && name.chars().all(is_plain)
        && !known.any(|long| is_name_of(long, name))
        && !NOT_ABOUT_LOGIN.contains(&name)
        && !name.ends_with("_api_version")
        && !name.ends_with("_endpoint_override")
}

fn has_word(name: &str, words: &[&str]) -> bool {
    name.split('_').any(|word| words.contains(&word))
}

/// Whether secrets may be sent there.
pub fn is_destination(name: &str) -> bool {
    has_word(name, &["url", "uri", "endpoint"])
}

/// The user may never have seen a variable, so one whose name says nothing counts as a secret.
pub fn is_secret(name: &str, value: &Value) -> bool {
    const SECRET_PARTS: [&str; 8] = [
        "assertion",
        "cookie",
        "credential",
        "jwt",
        "key",
        "pwd",
        "secret",
        "token",
    ];
    const PLAIN_ENDINGS: [&str; 12] = [
        "auth", "domain", "host", "id", "method", "mode", "name", "port", "region", "scope",
        "timeout", "type",
    ];
    let is_named_so = !may_name_user(name) || SECRET_PARTS.iter().any(|part| name.contains(part));
    let is_doubtful = matches!(value.origin, Origin::Variable(_))
        && !PLAIN_ENDINGS.contains(&name.rsplit('_').next().unwrap_or(name));
    (is_named_so || is_doubtful) && !is_destination(name)
}

/// Whether another value may mean another user. A password or passcode only proves who it is.
pub fn may_name_user(name: &str) -> bool {
    !name.contains("pass")
        && !has_word(name, &["hotp", "otp", "pin", "pw", "pwd", "secret", "totp"])
}
