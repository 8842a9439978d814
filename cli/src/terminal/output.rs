//! Data goes to stdout, and all else to stderr. Neither panics when its reader has gone.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::Value;

use crate::error::{Error, Kind, Result};

static IS_FOR_CLIENT: AtomicBool = AtomicBool::new(false);

pub fn print(data: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(data.as_ref()).and_then(|()| stdout.flush()).map_err(|cause| {
        match cause.kind() {
            io::ErrorKind::BrokenPipe => Error::new(Kind::ReaderGone, cause.to_string()),
            _ => Error::failed(format!("cannot write to stdout: {cause}")),
        }
    })
}

/// JSON allows the control characters from U+007F on as they are, but a terminal obeys some.
pub fn print_json(value: &Value) -> Result<()> {
    print(escape_controls(&format!("{value:#}\n")))
}

fn escape_controls(json: &str) -> String {
    let escape = |c: char| match c {
        '\u{7f}'..='\u{9f}' => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    json.chars().map(escape).collect()
}

/// Rows of cells, in columns.
pub fn print_table<const N: usize>(titles: [&str; N], rows: &[[String; N]]) -> Result<()> {
    let titles = titles.map(str::to_owned);
    let rows = || [&titles].into_iter().chain(rows);
    let width = |column: usize| rows().map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded = |(cell, width): (&String, usize)| {
            printable(cell) + &" ".repeat(width - cell.chars().count() + 3)
        };
        let line: String = row.iter().zip(widths).map(padded).collect();
        format!("{}\n", line.trim_end())
    };
    print(rows().map(line).collect::<String>())
}

/// From now on, notes go only to a terminal: a client may read stderr as part of its credential.
pub fn serve_client() {
    IS_FOR_CLIENT.store(true, Ordering::Relaxed);
}

/// One line for the user, when all is well.
pub fn note(message: impl Display) {
    if !IS_FOR_CLIENT.load(Ordering::Relaxed) || io::stderr().is_terminal() {
        line(message);
    }
}

/// A single write, so parallel plugins do not mix their lines.
pub fn line(message: impl Display) {
    let line = printable(&message.to_string()) + "\n";
    let _ = io::stderr().write_all(line.as_bytes());
}

pub fn warn(message: impl Display) {
    line(format_args!("warning: {message}"));
}

pub fn report(error: &Error) {
    if error.kind == Kind::ReaderGone {
        return;
    }
    line(format_args!("error: {error}"));
    if let Some(hint) = &error.hint {
        line(format_args!("hint: {hint}"));
    }
}

/// Names come from files and servers, and must not steer the terminal or start a line.
pub fn printable(text: &str) -> String {
    let turns_text = |c| matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| c.is_control() || turns_text(c), " ")
}

/// A command line that a shell splits back into these words.
pub fn shell_line(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted: Vec<_> = words.into_iter().map(|word| quote(word.as_ref()).into_owned()).collect();
    quoted.join(" ")
}

fn quote(word: &str) -> Cow<'_, str> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=/.,:@+".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.into();
    }
    // A line may be pasted into another shell. PowerShell ends a text at any kind of single quote,
    // and fish reads a backslash in it.
    let inner = |c: char| match c {
        '\'' | '\u{2018}'..='\u{201b}' if cfg!(windows) => format!("{c}{c}"),
        '\'' | '\u{2018}'..='\u{201b}' => format!("'\"{c}\"'"),
        '\\' if !cfg!(windows) => r"'\\'".to_owned(),
        _ => c.to_string(),
    };
    format!("'{}'", word.chars().map(inner).collect::<String>()).into()
}

/// In whole seconds, such as `59m 58s`.
pub fn span(duration: Duration) -> impl Display {
    humantime::format_duration(Duration::from_secs(duration.as_secs()))
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_shell_splits_a_line_back_into_its_words() {
        let words = ["plain", "", "two words", "it's", "$(id) `id` *", "--name=a;b", "~", r"a\'b’"];
        let script = format!("printf '%s\\n' {}", shell_line(words));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap().lines().collect::<Vec<_>>(), words);
    }

    #[test]
    fn control_characters_do_not_reach_the_terminal() {
        assert_eq!(printable("a\x1b[2J\nhint: b"), "a [2J hint: b");
        let name = Value::from("a\u{9b}2J\u{7f}\x1bé");
        let json = escape_controls(&name.to_string());
        assert_eq!(json, r#""a\u009b2J\u007f\u001bé""#);
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), name);
    }
}
