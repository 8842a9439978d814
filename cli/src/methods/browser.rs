//! Sends the user to a login page, and waits for the browser to come back.

use std::path::{PathBuf, is_separator};
use std::process::Command;
use std::time::Duration;
use std::{env, future};

use chrono::TimeDelta;
use secrecy::SecretString;
use tokio::time::sleep;
use url::Url;

use super::attempt::Attempt;
use super::listener::{Listener, Route};
use crate::cache::{EntryKey, Pause};
use crate::environment::Environment;
use crate::error::{Error, Kind, Result};
use crate::program;
use crate::session::Session;
use crate::terminal::output::span;

const TAB_PAUSE: TimeDelta = TimeDelta::hours(1);
const POLL: Duration = Duration::from_millis(50);
const OF_WINDOWS: &str = "rundll32.exe url.dll,FileProtocolHandler";
const OF_DESKTOP: [&str; 3] = ["xdg-open", "gio open", "x-www-browser"];

/// The token or code that the browser brings to `route`. `page` is told the port that it got.
pub fn visit(
    attempt: &mut Attempt,
    page: impl FnOnce(u16) -> Url,
    route: Route,
) -> Result<SecretString> {
    let session = attempt.session;
    let openers = openers(&session.environment);
    if openers.is_empty() {
        ensure_shown(attempt)?;
    }
    let (keystone, limit) = (session.keystone()?, session.login.login_timeout);
    let listener = keystone.run(Listener::bind(route, limit))?;
    let page = page(listener.port);
    keystone.ensure_reachable()?;
    ration_tabs(attempt)?;
    session.prompt.tell(format_args!("Log in with your browser at {page}"));

    let unseen = async {
        if !open(&page, &openers, &session.environment).await {
            ensure_shown(attempt)?;
        }
        future::pending().await
    };
    let arrival = keystone.run_within(limit, async {
        tokio::select! {
            arrival = listener.arrival() => Ok(arrival),
            failure = unseen => failure,
        }
    });
    let arrival: Result<_> = arrival.unwrap_or(Ok(None));
    let (answer, tab) = arrival?.ok_or_else(|| unfinished(limit))?;
    tabs(session).iter().for_each(Pause::end);
    attempt.tab = Some(tab);
    answer
}

/// A job with no terminal must fail at once, not wait minutes for a person who sees nothing.
pub fn ensure_shown(attempt: &Attempt) -> Result<()> {
    let session = attempt.session;
    match session.prompt.obstacle_to_showing() {
        Some(obstacle) if !attempt.is_explicit() => {
            let who = session.login.who();
            Err(session
                .needs_person(format!("{who} logs in with a browser, and {obstacle} to say where")))
        }
        _ => Ok(()),
    }
}

/// The three tabs that may be opened with nobody at a terminal. Each rests once it is used.
fn tabs(session: &Session) -> [Pause<'_>; 3] {
    let account = EntryKey::of(&session.login).account;
    ["tab 1", "tab 2", "tab 3"].map(|tab| Pause::of(&session.cache, [account.as_str(), tab]))
}

/// A tool that polls all night must not fill the browser with tabs.
fn ration_tabs(attempt: &Attempt) -> Result<()> {
    let (session, tabs) = (attempt.session, tabs(attempt.session));
    if attempt.is_explicit() {
        tabs.iter().for_each(Pause::end);
    } else if session.prompt.obstacle_to_showing().is_some() {
        let rest = |tab: &Pause| tab.rest(TAB_PAUSE, session.now());
        let shortest = tabs.iter().filter_map(rest).min().unwrap_or_default();
        let (who, shortest) = (session.login.who(), span(shortest.to_std().unwrap_or_default()));
        let error = session.needs_person(format!(
            "nobody finished the last browser logins of {who}, so no tab is opened for {shortest}"
        ));
        match tabs.iter().find(|tab| rest(tab).is_none()) {
            Some(tab) => tab.start(&error, session.now()),
            None => return Err(error),
        }
    }
    Ok(())
}

pub fn unfinished(limit: Duration) -> Error {
    let limit = span(limit);
    let message = format!("the login in the browser was not finished within {limit}");
    Error::new(Kind::Unanswered, message).with_hint("allow longer with --os-login-timeout")
}

/// Whether one of the openers took the URL. One that is the browser itself does not end.
///
/// The crates for this may run a text browser on our stdout, which belongs to kubectl.
async fn open(url: &Url, openers: &[Opener], environment: &Environment) -> bool {
    for Opener { program, args } in openers {
        let mut command = Command::new(program);
        // A browser lives long, and has no use for the OpenStack secrets.
        command.env_clear().envs(environment.without_settings());
        command.args(args.iter().map(|arg| arg.replace("%s", url.as_str())));
        if !args.iter().any(|arg| arg.contains("%s")) {
            command.arg(url.as_str());
        }
        let Ok(mut child) = program::start(command) else {
            continue;
        };
        while matches!(child.try_wait(), Ok(None)) {
            sleep(POLL).await;
        }
        if child.wait().is_ok_and(|status| status.success()) {
            return true;
        }
    }
    false
}

struct Opener {
    program: PathBuf,
    args: Vec<String>,
}

/// The installed programs that can show a page, the best first.
fn openers(environment: &Environment) -> Vec<Opener> {
    let is_set = |name| environment.raw(name).is_some();
    let lines: Vec<PathBuf> = match environment.raw("BROWSER") {
        Some(choices) => env::split_paths(choices).collect(),
        None if cfg!(windows) => vec![OF_WINDOWS.into()],
        None if cfg!(target_os = "macos") => vec!["open".into()],
        None if is_set("WSL_DISTRO_NAME") => {
            ["wslview", OF_WINDOWS].iter().chain(&OF_DESKTOP).map(PathBuf::from).collect()
        }
        None if is_set("DISPLAY") || is_set("WAYLAND_DISPLAY") => {
            OF_DESKTOP.map(PathBuf::from).into()
        }
        None => Vec::new(),
    };
    let installed = |line: PathBuf| {
        if line.is_absolute() && line.is_file() {
            return Some(Opener { program: line, args: Vec::new() });
        }
        let words = shlex::split(line.to_str()?)?;
        let (name, args) = words.split_first()?;
        let program = match name.contains(is_separator) {
            true => Some(PathBuf::from(name)).filter(|path| path.is_file()),
            false => program::find(name, environment),
        };
        Some(Opener { program: program?, args: args.to_vec() })
    };
    lines.into_iter().filter_map(installed).collect()
}
