//! No module imports another that leads back to it.
//!
//! Modules are compared with their siblings, at every depth, and a folder counts as one module.
//! A module and its own parts may use each other. Unit tests may use anything.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::iter::Peekable;
use std::path::Path;
use std::sync::LazyLock;

use keystone_stack::{Scratch, repository};
use regex::Regex;

/// Such as `["cache", "key"]`.
type Segments = Vec<String>;
/// Each module, with the paths that it names.
type Modules = BTreeMap<Segments, Vec<Segments>>;

fn read_modules(folder: &Path, module: &[String], modules: &mut Modules) {
    for entry in fs::read_dir(folder).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        let child = [module, &[name.to_owned()]].concat();
        match name {
            "tests" | "properties" | "main" => {}
            _ if path.is_dir() => read_modules(&path, &child, modules),
            "lib" | "mod" => _ = modules.insert(module.to_vec(), paths_in(&path)),
            _ => _ = modules.insert(child, paths_in(&path)),
        }
    }
}

fn paths_in(file: &Path) -> Vec<Segments> {
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"//.*|\w+|::|\S").unwrap());
    let text = fs::read_to_string(file).unwrap();
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut tokens = TOKEN.find_iter(code).map(|token| token.as_str()).peekable();
    let mut paths = Vec::new();
    while tokens.peek().is_some() {
        read_path(&mut tokens, &[], &mut paths);
    }
    paths
}

/// Reads `a::b` or `a::{b, c::d}`, or else skips one token.
fn read_path<'a>(
    tokens: &mut Peekable<impl Iterator<Item = &'a str>>,
    prefix: &[String],
    paths: &mut Vec<Segments>,
) {
    let Some(token) = tokens.next() else { return };
    let path = [prefix, &[token.to_owned()]].concat();
    if token == "{" && !prefix.is_empty() {
        while tokens.peek().is_some() && tokens.next_if_eq(&"}").is_none() {
            read_path(tokens, prefix, paths);
        }
    } else if tokens.next_if_eq(&"::").is_some() {
        read_path(tokens, &path, paths);
    } else if !prefix.is_empty() {
        paths.push(path);
    }
}

/// The module that defines what `path` names in `from`, through any re-exports.
fn resolve(modules: &Modules, from: &[String], path: &[String]) -> Segments {
    let mut module = from.to_vec();
    for (index, segment) in path.iter().enumerate() {
        let child = [&module[..], std::slice::from_ref(segment)].concat();
        match segment.as_str() {
            "crate" => module.clear(),
            "super" => _ = module.pop(),
            _ if modules.contains_key(&child) => module = child,
            _ if index == 0 || module == from => break,
            _ => {
                let is_part = |path: &&Segments| {
                    path.last() == Some(segment)
                        && modules.contains_key(&[&module[..], &path[..1]].concat())
                };
                let source = modules.get(&module).and_then(|paths| paths.iter().find(is_part));
                return source.map_or(module.clone(), |path| resolve(modules, &module, path));
            }
        }
    }
    module
}

/// Each import that lies on a cycle, as `a -> b`.
fn cycles(source: &Path) -> Vec<String> {
    let mut modules = Modules::new();
    read_modules(source, &[], &mut modules);
    let mut imports = BTreeSet::new();
    for (from, paths) in &modules {
        for to in paths.iter().map(|path| resolve(&modules, from, path)) {
            if let Some(depth) = from.iter().zip(&to).position(|(one, other)| one != other) {
                imports.insert((from[..=depth].join("::"), to[..=depth].join("::")));
            }
        }
    }
    assert!(!imports.is_empty(), "{} has no imports", source.display());
    let leads_back = |(from, to): &&(String, String)| {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![to]);
        while let Some(module) = pending.pop() {
            let next = imports.iter().filter(|(importer, _)| importer == module);
            pending.extend(next.map(|(_, imported)| imported).filter(|m| reached.insert(*m)));
        }
        reached.contains(from)
    };
    let cyclic = imports.iter().filter(leads_back);
    cyclic.map(|(from, to)| format!("{from} -> {to}")).collect()
}

#[test]
fn no_crate_has_an_import_cycle() {
    let found = ["cli", "shared", "webhook"]
        .map(|name| (name, cycles(&repository().join(name).join("src"))));
    assert!(found.iter().all(|(_, imports)| imports.is_empty()), "{found:#?}");
}

#[test]
fn finds_a_cycle_through_a_group_a_re_export_and_a_folder() {
    let source = Scratch::new("source");
    source.write("lib.rs", "pub use a::A;");
    source.write("a.rs", "use crate::{b::{B, part::C}, leaf};");
    source.write("b/mod.rs", "use part::C;");
    source.write("b/part.rs", "fn f() { super::B::new(); crate::A::new() }");
    source.write("leaf.rs", "// crate::a\n#[cfg(test)]\nmod tests { use crate::a; }");
    assert_eq!(cycles(source.root()), ["a -> b", "b -> a"]);
}
