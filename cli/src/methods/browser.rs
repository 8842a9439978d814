//! Sends the user to a login page, and waits for the browser to come back.

use std::env;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use chrono::TimeDelta;
use secrecy::SecretString;
use url::Url;

use super::attempt::Attempt;
use super::listener::{Listener, Route};
use crate::cache::{EntryKey, Pause};
use crate::environment::Environment;
use crate::error::{Error, Kind, Result};
use crate::session::Session;
use crate::terminal::output::span;

const TAB_PAUSE: TimeDelta = TimeDelta::hours(1);
const DESKTOP_VARIABLES: [&str; 3] = ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"];

/// The token or code that the browser brings to `route`. `page` is told the port that it got.
pub fn visit(
    attempt: &mut Attempt,
    page: impl FnOnce(u16) -> Url,
    route: Route,
) -> Result<SecretString> {
    let session = attempt.session;
    if command("", &session.environment).is_none() {
        ensure_shown(attempt)?;
    }
    let (keystone, limit) = (session.keystone()?, session.login.login_timeout);
    let listener = keystone.run(Listener::bind(route, limit))?;
    let page = page(listener.port);
    keystone.ensure_reachable()?;
    ration_tabs(attempt)?;
    session.prompt.tell(format_args!("Log in with your browser at {page}"));
    open(&page, &session.environment);

    let arrival = keystone.run_within(limit, listener.arrival()).flatten();
    let (answer, tab) = arrival.ok_or_else(|| unfinished(limit))?;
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

/// Does its best and reports nothing: the user is always shown the URL as well.
///
/// The crates for this may run a text browser on our stdout, which belongs to kubectl.
fn open(url: &Url, environment: &Environment) {
    if let Some(mut command) = command(url.as_str(), environment) {
        let quiet = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        let _ = quiet.spawn();
    }
}

fn command(url: &str, environment: &Environment) -> Option<Command> {
    let is_set = |name: &&str| environment.raw(name).is_some();
    let words: Vec<String> = match environment.text("BROWSER").unwrap_or_default() {
        Some(choice) if Path::new(choice).is_file() => vec![choice.to_owned()],
        Some(choices) => shlex::split(env::split_paths(choices).next()?.to_str()?)?,
        None if cfg!(windows) => vec!["rundll32".into(), "url.dll,FileProtocolHandler".into()],
        None if cfg!(target_os = "macos") => vec!["open".into()],
        None if DESKTOP_VARIABLES.iter().any(is_set) => vec!["xdg-open".into()],
        None => return None,
    };
    let (program, args) = words.split_first()?;
    let mut command = Command::new(program);
    // A browser lives long, and has no use for the OpenStack secrets.
    command.env_clear().envs(environment.without_settings());
    command.args(args.iter().map(|arg| arg.replace("%s", url)));
    if !args.iter().any(|arg| arg.contains("%s")) {
        command.arg(url);
    }
    Some(command)
}
