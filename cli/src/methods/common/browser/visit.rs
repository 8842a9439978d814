//! Sends the user to a login page, and waits for the browser to come back.

use std::time::Duration;

use chrono::TimeDelta;
use secrecy::SecretString;
use url::Url;

use super::callback::Route;
use super::listener::Listener;
use super::open::{is_available, open};
use crate::cache::{EntryKey, Pause};
use crate::error::{Error, Kind, Result};
use crate::methods::common::attempt::Attempt;
use crate::session::Session;
use crate::settings::Key;
use crate::terminal::output::span;

const TAB_PAUSE: TimeDelta = TimeDelta::hours(1);

/// In a browser login, the name only keeps one person's accounts apart in the cache.
pub const KEYS: &[Key] = &[Key::Username];

/// The token or code that the browser brings to `route`. `page` is told the port that it got.
pub fn visit(
    attempt: &mut Attempt,
    page: impl FnOnce(u16) -> Url,
    route: Route,
) -> Result<SecretString> {
    let session = attempt.session;
    if !is_available(&session.environment) {
        ensure_shown(attempt)?;
    }
    let (keystone, limit) = (session.keystone()?, session.login.login_timeout);
    let listener = keystone.run(Listener::bind(route, limit))?;
    let page = page(listener.port);
    keystone.ensure_reachable()?;
    ration_tabs(attempt)?;
    session
        .prompt
        .tell(format_args!("Log in with your browser at {page}"));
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
            Err(session.needs_person(format!(
                "{who} logs in with a browser, and {obstacle} to say where"
            )))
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
        let (who, shortest) = (
            session.login.who(),
            span(shortest.to_std().unwrap_or_default()),
        );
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
