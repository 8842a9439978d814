//! The flags that say who logs in, and where.

use std::path::PathBuf;

use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, ValueHint};

use super::key::{Key, Topic};
use super::layer::{Layer, Origin, Value};

#[derive(Args, Clone, Debug, Default)]
#[command(next_help_heading = "Settings")]
pub struct Flags {
    /// A cloud in clouds.yaml; implies --pinned
    #[arg(long = "os-cloud", value_name = "NAME", global = true)]
    pub cloud: Option<String>,

    /// Take from OS_* variables only a secret that is lacking
    #[arg(long, global = true)]
    pub pinned: bool,

    /// The clouds.yaml to read, in place of the search
    #[arg(long, value_name = "FILE", global = true, hide_short_help = true)]
    pub clouds_file: Option<PathBuf>,

    /// The secure.yaml to read, in place of the search
    #[arg(long, value_name = "FILE", global = true, hide_short_help = true)]
    pub secure_file: Option<PathBuf>,

    #[command(flatten)]
    pub values: Layer,
}

impl Flags {
    pub fn cloud(&self) -> Option<&str> {
        self.cloud.as_deref().filter(|name| !name.is_empty())
    }

    pub fn is_pinned(&self) -> bool {
        self.pinned || self.cloud().is_some()
    }

    /// Whether any flag is given but those for `ignored` keys.
    pub fn has_any_but(&self, ignored: impl Fn(Key) -> bool) -> bool {
        self.is_pinned()
            || self.clouds_file.is_some()
            || self.secure_file.is_some()
            || self.values.iter().any(|(key, _)| !ignored(key))
    }
}

fn flag(key: Key) -> Arg {
    let is_common = matches!(
        key,
        Key::AuthUrl | Key::Username | Key::ProjectName | Key::Timeout
    );
    let arg = Arg::new(key.long())
        .long(key.long())
        .aliases(key.aliases())
        .value_name(key.value_name())
        .help(key.help())
        .help_heading("Settings")
        .hide_short_help(!is_common)
        .allow_hyphen_values(key.topic() == Topic::Secret)
        .global(true);
    match key {
        Key::Insecure => arg
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        Key::Cacert | Key::Cert | Key::PrivateKey => arg.value_hint(ValueHint::FilePath),
        _ => arg,
    }
}

impl Args for Layer {
    fn augment_args(command: Command) -> Command {
        command.args(Key::ALL.iter().copied().map(flag))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for Layer {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut layer = Self::default();
        layer.update_from_arg_matches(matches)?;
        Ok(layer)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for &key in Key::ALL {
            if let Some(text) = matches.get_one::<String>(key.long()) {
                self.set(key, Value::new(text, Origin::Flag(key.long())));
            }
        }
        Ok(())
    }
}
