//! Reads the flags that every command takes, by the tables of flags and of settings.

use std::ffi::{OsStr, OsString};

use clap::builder::{PathBufValueParser, PossibleValuesParser};
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueHint};

use super::compat;
use crate::error::{Error, Result};
use crate::settings::flags::{Role, Takes};
use crate::settings::{Flag, Flags, Key, Origin, Value, is_extra};

const EXTRA: &str = "os-extra";

/// Reads arguments that hold these flags and nothing else.
pub fn flags_alone(args: &[impl AsRef<OsStr>]) -> Result<Flags, clap::Error> {
    if args.is_empty() {
        return Ok(Flags::default());
    }
    let command = Command::new("kubectl-keystone").no_binary_name(true).disable_help_flag(true);
    Flags::from_arg_matches(
        &Flags::augment_args(command.args_override_self(true)).try_get_matches_from(args)?,
    )
}

pub fn stanza_flags(args: &[String]) -> Result<Flags> {
    flags_alone(args).map_err(|error| {
        let flag = unknown_flag(&error).unwrap_or_else(|| "a word".into());
        Error::usage(format!("cannot use {flag} among the args of the context's exec stanza"))
            .with_hint("`kubectl keystone --help` lists the flags; give each as --flag=value")
    })
}

/// The flag that clap does not know, if that is its complaint.
pub fn unknown_flag(error: &clap::Error) -> Option<String> {
    let word = error.get(ContextKind::InvalidArg)?.to_string();
    word.starts_with("--").then_some(word)
}

impl Args for Flags {
    fn augment_args(command: Command) -> Command {
        let extra = (setting_arg(EXTRA).value_name("KEY=VALUE").action(ArgAction::Append))
            .help("A setting of an auth type that the openstack command runs; may be repeated");
        (command.args(Flag::ALL.iter().copied().map(arg_of_flag)))
            .args(Key::ALL.iter().copied().map(arg_of_key))
            .arg(extra)
            .args(compat::args())
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Flags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut flags = Self::default();
        let is_given =
            |flag: &&Flag| matches.value_source(flag.row().long) == Some(ValueSource::CommandLine);
        for &flag in Flag::ALL.iter().filter(is_given) {
            let value = matches.get_raw(flag.row().long).and_then(|mut it| it.next_back());
            flags.own.extend(value.map(|value| (flag, OsString::from(value))));
        }
        for &key in Key::ALL {
            if let Some(text) = matches.get_one::<String>(key.long()) {
                flags.values.set(key, Value::new(text, Origin::Flag(key.long())));
                flags.emptied.extend(Some(key).filter(|&key| !flags.values.has(key)));
            }
        }
        // Checked here, since clap would quote the value, which may be a secret.
        for pair in matches.get_many::<String>(EXTRA).into_iter().flatten() {
            let pair = pair.split_once('=').filter(|(name, _)| is_extra(name));
            let (name, text) = pair.ok_or_else(|| {
                let message =
                    "--os-extra takes KEY=VALUE, for a key of clouds.yaml that has no flag\n";
                clap::Error::raw(ErrorKind::ValueValidation, message)
            })?;
            flags.values.offer(name, Value::new(text, Origin::Flag(EXTRA)));
        }
        compat::read(matches, &mut flags);
        Ok(flags)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

fn setting_arg(long: &'static str) -> Arg {
    Arg::new(long).long(long).global(true).help_heading("Settings").hide_short_help(true)
}

fn optional_boolean(arg: Arg) -> Arg {
    arg.value_name("BOOL").num_args(0..=1).require_equals(true).default_missing_value("true")
}

fn arg_of_flag(flag: Flag) -> Arg {
    let row = flag.row();
    let variable = row.variable.map(|name| format!(" [env: {name}]"));
    let arg = setting_arg(row.long).help(format!("{}{}", row.help, variable.unwrap_or_default()));
    let arg = match flag {
        Flag::Cloud | Flag::Pinned => arg.hide_short_help(false),
        Flag::PlainToken => arg.conflicts_with(Key::IssuerUrl.long()),
        _ if row.role == Role::Source => arg,
        _ => arg.help_heading("For any login").hide_short_help(false),
    };
    match row.takes {
        Takes::Nothing => arg.action(ArgAction::SetTrue),
        Takes::Boolean => {
            optional_boolean(arg).value_parser(["true", "false"]).hide_possible_values(true)
        }
        Takes::Text(name) => arg.value_name(name),
        Takes::Path(name) => arg
            .value_name(name)
            .value_parser(PathBufValueParser::new())
            .value_hint(ValueHint::AnyPath),
        Takes::OneOf(name, words) => {
            arg.value_name(name).value_parser(PossibleValuesParser::new(words))
        }
    }
}

fn arg_of_key(key: Key) -> Arg {
    let arg = (setting_arg(key.long()).aliases(key.aliases()).value_name(key.value_name()))
        .help(key.help())
        .allow_hyphen_values(key.is_secret());
    match key {
        Key::AuthUrl | Key::Username | Key::ProjectName | Key::Timeout => {
            arg.hide_short_help(false)
        }
        Key::Insecure => optional_boolean(arg),
        Key::Cacert | Key::Cert | Key::KeyFile => arg.value_hint(ValueHint::FilePath),
        // Elsewhere a blank value means none. Here that would give a cluster a Keystone token.
        Key::IssuerUrl => arg.value_parser(|text: &str| match text.trim() {
            "" => Err("it is empty; for no issuer, pass --plain-token"),
            _ => Ok(text.to_owned()),
        }),
        _ => arg,
    }
}
