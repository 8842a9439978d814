//! The settings in one cloud's map of one file.

use std::collections::BTreeMap;

use keystone_shared::yaml::Node;

use super::command;
use super::key::{Key, Risk, is_name_of, name_of};
use super::layer::Layer;
use super::layer::{Origin, Value};
use super::search::File;
use crate::error::Result;

pub type Section<'a> = (&'a File, &'a Node);

pub fn entries<'a>(
    file: &File,
    node: &'a Node,
    what: &str,
) -> Result<impl DoubleEndedIterator<Item = (&'a str, &'a Node)> + use<'a>> {
    let map = node.as_map().or(node.is_null().then_some(&[]));
    let map =
        map.ok_or_else(|| file.invalid(node, format!("{what} must hold `key: value` lines")))?;
    Ok(map.iter().map(|(key, value)| (key.name(), value)))
}

/// A key may be under `auth` or beside it, and dashes count as underscores.
pub fn layer_of((file, cloud): Section) -> Result<Layer> {
    let mut nodes = BTreeMap::new();
    for (what, map) in [("`auth`", cloud.get("auth")), ("a cloud", Some(cloud))] {
        if let Some(map) = map {
            let given = entries(file, map, what)?.filter(|(_, node)| !node.is_null());
            nodes.extend(given.map(|(name, node)| (name.replace('-', "_"), node)));
        }
    }
    let mut layer = Layer::collect(|long| {
        let name = name_of(long);
        let Some(node) = nodes.get(&name) else {
            return Ok(None);
        };
        let items = (node.as_list()).and_then(|items| items.iter().map(Node::text).collect());
        let joined = items.and_then(|items: Vec<&str>| match long {
            _ if long == Key::AuthMethods.long() => Some(items.join(",")),
            _ if commands().any(|key| key.long() == long) => Some(command::join(items)),
            _ => None,
        });
        let text = joined.as_deref().or(node.text()).ok_or_else(|| {
            file.invalid(node, format!("`{name}` must be text"))
                .with_hint("put its value in quotes")
        })?;
        Ok(Some(Value::new(text, Origin::File(file.path.clone()))))
    })?;
    for (name, node) in &nodes {
        if let Some(text) = node.text() {
            layer.offer(name, Value::new(text, Origin::File(file.path.clone())));
        }
    }
    // kubectl runs in any folder, so a relative path means the file beside this one.
    for key in [Key::Cacert, Key::Cert, Key::KeyFile] {
        let path = layer.text(key).map(|text| file.path.with_file_name("").join(text));
        if let Some(path) = path.filter(|path| path.exists()) {
            layer.set(key, Value::new(&path.to_string_lossy(), Origin::File(file.path.clone())));
        }
    }
    Ok(layer)
}

pub fn commands() -> impl Iterator<Item = Key> {
    (Key::ALL.iter().copied()).filter(|key| key.risk() == Risk::Command)
}

/// The commands under `auth`, where the `openstack` command fails on them.
pub fn commands_in_auth((_, cloud): Section) -> impl Iterator<Item = Key> {
    let auth = cloud.get("auth").and_then(Node::as_map).unwrap_or_default();
    commands().filter(|key| auth.iter().any(|(name, _)| is_name_of(key.long(), name.name())))
}
