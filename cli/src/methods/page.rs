//! The browser's tab at the end of a login, and its page. Every name and message goes in as text.

use std::time::Duration;

use html_escape::encode_text;
use tokio::sync::mpsc;

use crate::cache::{Metadata, TokenScope};
use crate::error::Error;
use crate::keystone::Keystone;

/// The page loads nothing and runs nothing.
pub const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'";
const STYLE: &str = include_str!("page.css");
const MAX_DELIVERY_WAIT: Duration = Duration::from_secs(2);

/// A request of the browser's that has no reply yet. Its connection holds the other end.
pub struct Tab(pub mpsc::Sender<String>);

impl Tab {
    /// A tab that was closed meanwhile has still logged in, so this cannot fail.
    pub fn show(self, keystone: &Keystone, outcome: Result<&Metadata, &Error>) {
        let _ = self.0.try_send(outcome.map_or_else(failed, logged_in));
        keystone.run_within(MAX_DELIVERY_WAIT, self.0.closed());
    }
}

fn logged_in(token: &Metadata) -> String {
    let scope = match &token.scope {
        TokenScope::Project(project) => ("Project", project.name.clone()),
        other => ("Scope", other.to_string()),
    };
    let rows = [("User", token.user.name.clone()), scope, ("Keystone", token.auth_url.clone())];
    page(true, "You are logged in", &rows, "You can close this tab and go back to your terminal.")
}

fn failed(error: &Error) -> String {
    let rows = [("Cause", error.message.clone())];
    page(
        false,
        "The login failed",
        &rows,
        "You can close this tab. Your terminal says what to do next.",
    )
}

pub fn not_expected() -> String {
    page(
        false,
        "No login is waiting for this",
        &[],
        "kubectl-keystone refused this request: it is not the end of its login.",
    )
}

fn page(is_good: bool, title: &str, rows: &[(&str, String)], advice: &str) -> String {
    let (class, mark) = if is_good { ("good", "✓") } else { ("bad", "!") };
    let row = |(label, text): &(&str, String)| {
        format!("<dt>{label}</dt><dd><bdi>{}</bdi></dd>", encode_text(text))
    };
    let rows: String = rows.iter().map(row).collect();
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>{STYLE}</style>
<main>
<div class="mark {class}" aria-hidden="true">{mark}</div>
<h1>{title}</h1>
<dl>{rows}</dl>
<p>{advice}</p>
</main>
<footer>kubectl-keystone</footer>
</html>
"#
    )
}
