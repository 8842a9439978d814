//! The commands, flags and variables of one program.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde::{Deserialize, Serialize};

use crate::{Home, Run};

/// A flag that takes a value is written with one that is valid.
#[derive(Serialize, Deserialize)]
pub struct Interface {
    pub flags_of_every_command: Vec<String>,
    /// The other flags of each command. The program without a command is `""`.
    pub commands: BTreeMap<String, Vec<String>>,
    pub variables: Vec<String>,
}

/// Runs a command line with `--help` at its end, which is reached only if all before it parses.
pub fn help(home: &Home, program: &str, line: &str) -> Run {
    Run::of(home.command(program).args(line.split_whitespace()).arg("--help"))
}

pub fn accepts(home: &Home, program: &str, command: &str, flags: &str) -> bool {
    let run = help(home, program, &format!("{command} {flags}"));
    run.code == Some(0) && !run.stdout.is_empty()
}

/// Whether the program lists a variable in its help, or objects when it is not text.
pub fn knows_variable(home: &Home, program: &str, name: &str) -> bool {
    let names_it = |text: &str| {
        let mut words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        words.any(|word| word == name)
    };
    let run = Run::of(home.command(program).env(name, OsStr::from_bytes(b"\xff")));
    if run.stderr.lines().any(|line| line.contains("UTF-8") && names_it(line)) {
        return true;
    }
    let help = help(home, program, "").success().stdout;
    let mut listed = help.split("[env:").skip(1).filter_map(|rest| rest.split(']').next());
    listed.any(names_it)
}
