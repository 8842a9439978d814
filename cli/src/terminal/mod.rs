//! The user's side of the program: what is printed, and what is asked.

#[cfg_attr(unix, path = "unix.rs")]
#[cfg_attr(not(unix), path = "windows.rs")]
pub mod device;
pub mod output;
pub mod prompt;

/// Why nobody can be asked.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[cfg_attr(not(unix), expect(dead_code))]
pub enum Obstacle {
    #[error("there is no terminal")]
    NoTerminal,
    #[error("a background job has no terminal")]
    Background,
    #[error("another program is reading the keys, so there is no terminal")]
    InUse,
}

/// `--debug`: one line on stderr for each step and request. Callers pass no secret.
pub mod debug {
    use std::fmt::Display;
    use std::sync::OnceLock;
    use std::time::Instant;

    use super::output::line;

    static START: OnceLock<Instant> = OnceLock::new();

    pub fn enable() {
        START.get_or_init(Instant::now);
    }

    pub fn step(what: impl Display) {
        if let Some(start) = START.get() {
            let seconds = start.elapsed().as_secs_f64();
            line(format_args!("debug: {seconds:.3}s {what}"));
        }
    }
}
