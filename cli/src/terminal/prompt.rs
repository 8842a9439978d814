//! Questions to the person at the terminal.

use std::fmt::Display;
use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::time::Duration;

use secrecy::SecretString;

use super::output::{note, printable, span};
use super::{Obstacle, device};
use crate::deadline::within;
use crate::error::{Error, Kind, Result};

const MAX_ANSWER_BYTES: u64 = 4096;

#[derive(Clone, Copy, Debug)]
pub struct Prompt {
    interactive: bool,
}

impl Prompt {
    pub fn new(interactive: bool) -> Self {
        Self { interactive }
    }

    /// Asks only where stdin is a terminal, so a script never hangs and its input is never read.
    pub fn on_terminal() -> Self {
        Self::new(io::stdin().is_terminal())
    }

    /// For a command whose stdin is a pipe by design.
    pub fn beside_pipe() -> Self {
        Self::new(io::stderr().is_terminal())
    }

    /// What keeps it from asking at this moment.
    pub fn obstacle(self) -> Option<Obstacle> {
        match self.interactive {
            true => device::obstacle(),
            false => Some(Obstacle::NoTerminal),
        }
    }

    /// What keeps a person from seeing a URL or a code, which needs no typing.
    pub fn obstacle_to_showing(self) -> Option<Obstacle> {
        match io::stderr().is_terminal() {
            true => device::obstacle().filter(|found| *found != Obstacle::NoTerminal),
            false => self.obstacle(),
        }
    }

    /// A line that a person must see, even where the caller swallows stderr.
    pub fn tell(self, message: impl Display) {
        note(&message);
        if !io::stderr().is_terminal() && device::obstacle().is_none() {
            show(&(printable(&message.to_string()) + "\n"));
        }
    }

    /// Asks without echo. `what` follows "the", as in `password for alice`.
    pub fn secret(self, what: &str, limit: Duration) -> Result<SecretString> {
        self.ask(what, limit, read_hidden).map(SecretString::from)
    }

    pub fn text(self, what: &str, limit: Duration) -> Result<String> {
        self.ask(what, limit, read_visible)
    }

    fn ask(
        self,
        what: &str,
        limit: Duration,
        read: fn(&str, Duration) -> io::Result<String>,
    ) -> Result<String> {
        if let Some(obstacle) = self.obstacle() {
            let message = format!("{obstacle} to ask for the {what}");
            return Err(Error::new(Kind::NeedsPerson, message));
        }
        let declined = || Error::new(Kind::Unanswered, format!("got no {what}"));
        match read(&format!("Enter the {}: ", printable(what)), limit) {
            // An empty password would count as a failed login.
            Ok(answer) if answer.is_empty() => Err(declined()),
            Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Err(declined()),
            Ok(answer) => Ok(answer),
            Err(cause) if cause.kind() == io::ErrorKind::TimedOut => {
                let message = format!("nobody typed the {what} within {}", span(limit));
                Err(Error::new(Kind::Unanswered, message))
            }
            Err(cause) => {
                let message = format!("cannot read the {what}: {cause}");
                Err(Error::new(Kind::NeedsPerson, message))
            }
        }
    }
}

fn show(text: &str) {
    let _ = match io::stderr().is_terminal() {
        true => io::stderr().write_all(text.as_bytes()),
        false => device::output().and_then(|mut terminal| terminal.write_all(text.as_bytes())),
    };
}

/// The first line of a stdin that is no terminal. Errors call it the `what`.
pub fn piped_line(what: &str, limit: Duration) -> Result<String> {
    if io::stdin().is_terminal() {
        return Err(Error::usage(format!("stdin is a terminal, which would show the {what}"))
            .with_hint("pipe it in, or leave out --password-stdin to be asked"));
    }
    match read_line(limit) {
        Ok(line) if line.is_empty() => {
            Err(Error::usage(format!("stdin has no {what} on its first line")))
        }
        Ok(line) => Ok(line),
        Err(cause) => Err(Error::usage(format!("cannot read the {what} from stdin: {cause}"))),
    }
}

fn read_line(limit: Duration) -> io::Result<String> {
    within(limit, || {
        let mut line = String::new();
        let mut stdin = io::stdin().lock().take(MAX_ANSWER_BYTES);
        stdin.read_line(&mut line)?;
        if stdin.limit() == 0 && !line.ends_with('\n') {
            return Err(io::Error::other(format!("it is over {MAX_ANSWER_BYTES} bytes")));
        }
        Ok(line.trim_end_matches(['\r', '\n']).to_owned())
    })?
}

fn read_visible(question: &str, limit: Duration) -> io::Result<String> {
    show(question);
    let line = read_line(limit).inspect_err(|_| show("\n"))?;
    Ok(line.trim().to_owned())
}

fn read_hidden(question: &str, limit: Duration) -> io::Result<String> {
    device::read_hidden(|| show(question), MAX_ANSWER_BYTES, limit)
}
