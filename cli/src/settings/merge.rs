//! From layers, highest first, to the settings in force. Secrets have rules of their own.

use super::auth_type::AuthType;
use super::key::{
    DEFAULT_DOMAIN, DOMAIN, Key, PAIRS, PROJECT, PROJECT_DOMAIN, Pair, SCOPES, USER, USER_DOMAIN,
};
use super::layer::Layer;
use super::value::Value;
use crate::error::{Error, Result};

/// Key by key, except that an id and its name come from one layer.
pub fn settings(layers: &[&Layer]) -> Layer {
    let mut merged = Layer::default();
    for layer in layers {
        for pair in PAIRS {
            merged.fill_pair(pair, layer, pair);
        }
        let is_paired = |key| PAIRS.iter().any(|&(id, name)| key == id || key == name);
        for (key, value) in layer
            .iter()
            .filter(|&(key, _)| !key.is_bound() && !is_paired(key))
        {
            merged.fill(key, value.clone());
        }
        for (name, value) in layer.extras_where(false) {
            merged
                .extras
                .entry(name.clone())
                .or_insert_with(|| value.clone());
        }
        merged.interface = merged.interface.or_else(|| layer.interface.clone());
    }
    merged
}

/// Keeps the one scope of the highest layer that names any. A domain is the scope only alone.
pub fn choose_scope(merged: &mut Layer, layers: &[&Layer]) -> Result<()> {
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
pub fn assign_domains(merged: &mut Layer, auth_type: AuthType) {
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
    merged.retain(|key| {
        !remove
            .iter()
            .any(|&(id, name): &Pair| key == id || key == name)
    });
}
