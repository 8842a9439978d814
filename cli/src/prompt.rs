//! Questions to the person at the terminal.

use std::io::{self, BufRead, IsTerminal, Read, Write};

use secrecy::SecretString;

use crate::error::{Error, Kind, Result};
use crate::output::printable;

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

    pub fn is_interactive(self) -> bool {
        self.interactive
    }

    /// Asks without echo. `what` follows "the", as in `password for alice`.
    pub fn secret(self, what: &str) -> Result<SecretString> {
        self.ask(what, rpassword::read_password)
            .map(SecretString::from)
    }

    pub fn text(self, what: &str) -> Result<String> {
        self.ask(what, || {
            let mut line = String::new();
            io::stdin()
                .lock()
                .take(MAX_ANSWER_BYTES)
                .read_line(&mut line)?;
            Ok(line.trim().to_owned())
        })
    }

    fn ask(self, what: &str, read: impl FnOnce() -> io::Result<String>) -> Result<String> {
        if !self.interactive {
            let message = format!("there is no terminal to ask for the {what}");
            return Err(Error::new(Kind::NeedsPerson, message));
        }
        let _ = io::stderr().write_all(format!("Enter the {}: ", printable(what)).as_bytes());
        match read() {
            // An empty password would count as a failed login.
            Ok(answer) if answer.is_empty() => Err(Error::failed(format!("got no {what}"))),
            Ok(answer) => Ok(answer),
            Err(cause) => {
                let _ = io::stderr().write_all(b"\n");
                Err(Error::new(
                    Kind::NeedsPerson,
                    format!("cannot read the {what}: {cause}"),
                ))
            }
        }
    }
}
