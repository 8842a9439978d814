//! The hints that depend on how this run was started, each as a line that can be pasted.

use std::path::PathBuf;

use super::Session;
use crate::error::{Error, Kind};
use crate::settings::key::SCOPES;
use crate::settings::{Key, Origin, Shell};
use crate::terminal::output::shell_line;

const ANY_CONTEXT: &str = "--context=NAME";

/// A context of the kubeconfig.
#[derive(Clone)]
pub struct Context {
    pub name: String,
    pub file: PathBuf,
    /// The flags that name it.
    pub args: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Contexts {
    /// The one that this run is for. kubectl does not tell, so it may be unknown.
    pub own: Option<Context>,
    /// One whose stanza gives this very login.
    pub alike: Option<Context>,
}

impl Session {
    pub fn contexts(&self) -> Contexts {
        self.contexts.get_or_init(|| (self.find_contexts)(self)).clone()
    }

    /// A shell line that runs `command` on this very login and cache.
    pub fn command_line(&self, command: &str) -> String {
        match self.contexts().alike {
            Some(context) => self.line(command, context.args),
            None => self.line_with_settings(command),
        }
    }

    /// The same, with no need for a context.
    pub fn line_with_settings(&self, command: &str) -> String {
        let settings = self.login.args_in(self.environment.working_folder.as_deref());
        self.line(command, [settings, self.flags.choice_args(&self.environment)].concat())
    }

    /// A shell line that gives these flags to the context that this run is for.
    pub fn kubeconfig_line(&self, flags: &[&str]) -> String {
        self.changing(self.contexts().own, flags)
    }

    fn changing(&self, context: Option<Context>, flags: &[&str]) -> String {
        let mut args = context.map_or_else(|| vec![ANY_CONTEXT.to_owned()], |it| it.args);
        args.extend(flags.iter().map(ToString::to_string));
        self.line("kubeconfig", args)
    }

    fn line(&self, command: &str, args: Vec<String>) -> String {
        let program = match &self.program {
            Some(path) => vec![path.as_str()],
            None => vec!["kubectl", "keystone"],
        };
        shell_line(program.into_iter().chain([command]).chain(args.iter().map(String::as_str)))
    }

    /// How to give a setting this value where it is set now, such as "run: export …".
    pub fn how_to_set(&self, key: Key, value: &str) -> String {
        let scopes = SCOPES.concat();
        let rivals = if scopes.contains(&key) { scopes } else { vec![key.pair().0, key.pair().1] };
        let origins = rivals.iter().filter_map(|&key| Some(&self.login.settings.get(key)?.origin));
        let origins: Vec<_> = origins.collect();
        let has_flag = origins.iter().any(|origin| matches!(origin, Origin::Flag(_)));
        let variables = Vec::from_iter(origins.iter().filter_map(|origin| match origin {
            Origin::Variable(name) => Some(name.as_str()),
            _ => None,
        }));
        let flag = format!("--{}={value}", key.long());
        let is_by_flags = has_flag || self.login.pinned;
        match (self.contexts().own.filter(|_| is_by_flags), &self.login.cloud) {
            (Some(context), _) => format!("run: {}", self.changing(Some(context), &[&flag])),
            (_, Some(cloud)) if !has_flag && variables.is_empty() => format!(
                "write `{}: {value:?}` for the cloud {:?} in {}, in place of the old setting",
                key.name(),
                cloud.name,
                cloud.file.display()
            ),
            _ if is_by_flags => format!("pass {} in place of the old setting", shell_line([flag])),
            _ => {
                let unset = variables.iter().filter(|name| **name != key.variable());
                let unset: String = unset.map(|name| format!("unset {name}; ")).collect();
                format!("run: {unset}export {}={}", key.variable(), shell_line([value]))
            }
        }
    }

    /// A hint to run `doctor`, such as "to list your projects, run: …".
    pub fn doctor_hint(&self, purpose: &str) -> String {
        if self.is_diagnosis {
            "check the settings above; if they are right, ask the cloud's operators".to_owned()
        } else {
            format!("{purpose}, run: {}", self.command_line("doctor"))
        }
    }

    pub fn projects_hint(&self) -> String {
        format!("to list your projects, run: {}", self.command_line("projects"))
    }

    /// For the error of a cluster's entry, whose reader knows neither the context nor its file.
    pub fn with_known_values(&self, mut error: Error, server: Option<&str>) -> Error {
        let flag = |name: &str, value: &str| shell_line([format!("--{name}={value}")]);
        let mut known = Vec::from_iter(server.map(|url| ("--server=URL", flag("server", url))));
        if let Some(Context { name, file, args }) = self.contexts().own {
            let file = flag("kubeconfig", &self.environment.absolute(&file).to_string_lossy());
            let with_file = format!("{} {file}", flag("context", &name));
            known.push(("--context=NAME --kubeconfig=FILE", with_file));
            known.push((ANY_CONTEXT, shell_line(args)));
        }
        for (placeholder, value) in known {
            error.hint = error.hint.map(|hint| hint.replacen(placeholder, &value, 1));
        }
        error
    }

    /// For the error of an issuer that a pinned context does not take from a variable.
    pub fn with_hint_to_pin_issuer(&self, error: Error) -> Error {
        match (Shell::ignored_issuer(&self.login, &self.environment), self.contexts().own) {
            (Some(url), Some(context)) => error.with_hint(format!(
                "if the cluster takes Keystone tokens, give the context --plain-token; if it \
                 trusts that issuer, run: {}",
                self.changing(Some(context), &[&format!("--os-issuer-url={url}")])
            )),
            _ => error,
        }
    }

    /// How to take over a context that came from a teammate, if the shell names another user.
    pub fn how_to_take_over(&self) -> Option<String> {
        let shell = Shell::of(&self.environment).filter(|it| it.has_other_user(&self.login))?;
        let Contexts { own, alike } = self.contexts();
        let mut flags = vec![shell.flag()];
        flags.extend(self.login.text(Key::IssuerUrl).map(|url| format!("--os-issuer-url={url}")));
        let flags = Vec::from_iter(flags.iter().map(String::as_str));
        let line = self.changing(Some(own.or(alike)?), &flags);
        Some(format!("your settings name another user; to make the context your own, run: {line}"))
    }

    /// For a login that failed, perhaps because it is a teammate's.
    pub fn with_hint_to_take_over(&self, error: Error) -> Error {
        let lacks_secret = matches!(error.kind, Kind::NeedsPerson | Kind::Command | Kind::Refused);
        match lacks_secret.then(|| self.how_to_take_over()).flatten() {
            Some(way) => {
                let login = self.command_line("login");
                error.with_hint(format!("`{login}` logs in as the context says, but {way}"))
            }
            None => error,
        }
    }

    /// The usual hint for an unknown CA, to set `OS_CACERT`, helps no login that has a CA file or
    /// ignores that variable.
    pub fn with_fitting_hint(&self, error: Error) -> Error {
        if let (Kind::UnknownCa, Some(file)) = (error.kind, self.login.settings.get(Key::Cacert)) {
            return error.with_hint(format!(
                "add that server's CA to {} (from {}), which replaces the system's CAs",
                file.text(),
                file.origin
            ));
        }
        if error.kind != Kind::UnknownCa || !self.login.pinned {
            return error;
        }
        let ignored = self.login.ignored.text(Key::Cacert);
        let path = ignored.unwrap_or("CA_FILE");
        let arg = format!("--os-cacert={path}");
        let flag = shell_line([&arg]);
        let way = match &self.login.cloud {
            _ if self.contexts().own.is_some() => format!("run: {}", self.kubeconfig_line(&[&arg])),
            Some(cloud) => {
                format!(
                    "pass {flag}, or add `cacert: {path:?}` to the cloud {:?} in {}",
                    cloud.name,
                    cloud.file.display()
                )
            }
            _ => {
                format!("pass {flag}; for a context, pass it once to `kubectl keystone kubeconfig`")
            }
        };
        let why = ignored.map_or(
            "name the cloud's CA file",
            |_| "this login is pinned, so it ignores OS_CACERT",
        );
        error.with_hint(format!("{why}: {way}"))
    }

    /// The error for a login that only a person at a terminal can finish.
    pub fn needs_person(&self, message: String) -> Error {
        Error::new(Kind::NeedsPerson, message).with_hint(match self.cache.folder() {
            Some(_) => format!("in a terminal, run: {}", self.command_line("login")),
            None => "run this in a terminal: with no cache, no earlier login can serve it".into(),
        })
    }
}
