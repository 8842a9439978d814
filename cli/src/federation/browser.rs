//! Opens a page in the user's browser.
//!
//! The crates for this may run a text browser on our stdout, which belongs to kubectl.

use std::env;
use std::process::{Command, Stdio};

use url::Url;

pub fn is_available() -> bool {
    command("").is_some()
}

/// Does its best and reports nothing: the user is always shown the URL as well.
pub fn open(url: &Url) {
    let Some(mut command) = command(url.as_str()) else {
        return;
    };
    let quiet = command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    // A browser lives long, and has no use for the OpenStack secrets.
    for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"OS_"))
    {
        quiet.env_remove(name);
    }
    let _ = quiet.spawn();
}

fn command(url: &str) -> Option<Command> {
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let words: Vec<String> = match env::var("BROWSER") {
        Ok(choice) if std::path::Path::new(&choice).is_file() => vec![choice],
        Ok(choices) if !choices.is_empty() => {
            shlex::split(env::split_paths(&choices).next()?.to_str()?)?
        }
        _ if cfg!(windows) => vec!["rundll32".into(), "url.dll,FileProtocolHandler".into()],
        _ if cfg!(target_os = "macos") => vec!["open".into()],
        _ if ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"]
            .into_iter()
            .any(is_set) =>
        {
            vec!["xdg-open".into()]
        }
        _ => return None,
    };
    let (program, args) = words.split_first()?;
    let mut command = Command::new(program);
    command.args(args.iter().map(|arg| arg.replace("%s", url)));
    if !args.iter().any(|arg| arg.contains("%s")) {
        command.arg(url);
    }
    Some(command)
}
