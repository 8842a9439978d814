//! Settings as clouds hand them out, and the logins that they must give.

mod compat;
mod files;
mod precedence;
mod properties;
mod secrets;
mod services;

use std::fs;

use keystone_shared::{DomainRef, Ref, Scope};
use tempfile::TempDir;

use super::{Invocation, parse};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::settings::{Key, Login, Search};

const ALICE: &str = "OS_AUTH_URL=https://a.test OS_USERNAME=alice OS_PASSWORD=pw-env";
const USER_CLOUDS: &str = ".config/openstack/clouds.yaml";

/// A home folder, with a working folder `work` in it.
struct Machine(TempDir);

impl Machine {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn with(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn resolve_args(&self, args: &[String], variables: &str, search: Search) -> Result<Login> {
        let mut environment = Environment::default()
            .with([("HOME", self.0.path()), ("USERPROFILE", self.0.path())])
            .with(variables.split(' ').filter_map(|pair| pair.split_once('=')));
        environment.working_folder = Some(self.0.path().join("work"));
        let invocation = Invocation {
            flags: parse::stanza_flags(args)?,
            environment,
            is_of_stanza: search == Search::NotInWorkingFolder,
            ..Invocation::default()
        };
        invocation.login()
    }

    /// Flags and `NAME=value` pairs are split at blanks.
    fn resolve(&self, flags: &str, variables: &str) -> Result<Login> {
        self.resolve_args(&words(flags), variables, Search::Everywhere)
    }

    #[track_caller]
    fn login(&self, flags: &str, variables: &str) -> Login {
        self.resolve(flags, variables).unwrap()
    }

    #[track_caller]
    fn rejects(&self, flags: &str, variables: &str, parts: &[&str]) -> Error {
        let error = self.resolve(flags, variables).unwrap_err();
        let text = format!("{error} {}", error.hint.as_deref().unwrap_or_default());
        assert_eq!(error.exit_status(), 2, "{text}");
        for part in parts {
            assert!(text.contains(part), "no {part:?} in: {text}");
        }
        error
    }
}

fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}

#[track_caller]
fn login(flags: &str, variables: &str) -> Login {
    Machine::new().login(flags, variables)
}

/// `name` in a domain, which is an id if it starts with `#`.
fn named(name: &str, domain: &str) -> Ref {
    let domain = match domain.strip_prefix('#') {
        Some(id) => DomainRef::Id(id.into()),
        None => DomainRef::Name(domain.into()),
    };
    Ref::Name { name: name.into(), domain }
}

fn project(name: &str, domain: &str) -> Option<Scope> {
    Some(Scope::Project(named(name, domain)))
}

fn project_id(id: &str) -> Option<Scope> {
    Some(Scope::Project(Ref::Id(id.into())))
}
