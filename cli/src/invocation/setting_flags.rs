//! The flags that say who logs in, and where: one for each setting, and a few that find the files.

use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Args, Command, FromArgMatches, ValueHint};

use crate::settings::{Flags, Key, Layer, Origin, Value, extra};

#[derive(Args)]
#[command(next_help_heading = "Settings")]
pub struct SettingFlags {
    /// A cloud in clouds.yaml; implies --pinned
    #[arg(long = "os-cloud", value_name = "NAME", global = true)]
    cloud: Option<String>,

    /// Take from OS_* variables only a secret that is missing
    #[arg(long, global = true)]
    pinned: bool,

    /// Give a cluster a Keystone token, though the cloud or the cluster has an issuer
    #[arg(
        long,
        global = true,
        hide_short_help = true,
        conflicts_with = "os-issuer-url"
    )]
    plain_token: bool,

    /// The clouds.yaml to read, in place of the search
    #[arg(long, value_name = "FILE", global = true, hide_short_help = true)]
    clouds_file: Option<PathBuf>,

    /// The secure.yaml to read, in place of the search
    #[arg(long, value_name = "FILE", global = true, hide_short_help = true)]
    secure_file: Option<PathBuf>,

    #[command(flatten)]
    values: Layer,

    /// A setting of an auth type that the openstack command runs; may be repeated
    #[arg(
        long = "os-extra",
        value_name = "KEY=VALUE",
        global = true,
        hide_short_help = true
    )]
    extras: Vec<String>,
}

impl TryFrom<SettingFlags> for Flags {
    type Error = clap::Error;

    fn try_from(mut flags: SettingFlags) -> Result<Self, clap::Error> {
        // Checked here, since clap would quote the value, which may be a secret.
        for pair in &flags.extras {
            let pair = pair
                .split_once('=')
                .filter(|(name, _)| extra::is_extra(name));
            let (name, text) = pair.ok_or_else(|| {
                let message =
                    "--os-extra takes KEY=VALUE, for a key of clouds.yaml that has no flag\n";
                clap::Error::raw(ErrorKind::ValueValidation, message)
            })?;
            flags
                .values
                .offer(name, Value::new(text, Origin::Flag("os-extra")));
        }
        Ok(Self {
            cloud: flags.cloud,
            pinned: flags.pinned,
            plain_token: flags.plain_token,
            clouds_file: flags.clouds_file,
            secure_file: flags.secure_file,
            values: flags.values,
        })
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
        .allow_hyphen_values(key.is_secret())
        .global(true);
    match key {
        Key::Insecure => arg
            .num_args(0..=1)
            .require_equals(true)
            .default_missing_value("true"),
        Key::Cacert | Key::Cert | Key::KeyFile => arg.value_hint(ValueHint::FilePath),
        // Elsewhere a blank value means none. Here that would give a cluster the Keystone token.
        Key::IssuerUrl => arg.value_parser(|text: &str| match text.trim() {
            "" => Err("it is empty; for no issuer, pass --plain-token"),
            _ => Ok(text.to_owned()),
        }),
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
