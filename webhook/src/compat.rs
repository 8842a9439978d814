//! What exists only so that this program can stand in for `k8s-keystone-auth`.

use std::ffi::OsString;
use std::path::Path;

use clap::Args;

use crate::args::IdentityArgs;

const INCUMBENT: &str = "k8s-keystone-auth";

/// The name that the program was started under.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Own,
    Incumbent,
}

impl Program {
    pub fn named(first_argument: Option<&OsString>) -> Self {
        match first_argument.and_then(|path| Path::new(path).file_stem()) {
            Some(name) if name == INCUMBENT => Self::Incumbent,
            _ => Self::Own,
        }
    }

    /// Under the incumbent's name, gives each flag that was left out that program's behaviour.
    pub fn fill_defaults(self, args: &mut IdentityArgs) {
        if self == Self::Own {
            return;
        }
        let mut assumed = Vec::new();
        if !args.allow_all && args.allow_project.is_empty() && args.allow_domain.is_empty() {
            args.allow_all = true;
            assumed.push("--allow-all (every user of the cloud is admitted)");
        }
        if args.home_domain.is_empty() {
            args.home_domain.push("*".into());
            assumed.push("--home-domain '*' (namesakes in two domains are one Kubernetes user)");
        }
        if args.role_groups.is_none() {
            args.role_groups = Some(false);
            assumed.push("--role-groups false");
        }
        if !assumed.is_empty() {
            tracing::warn!("started as {INCUMBENT}, so assuming {}", assumed.join(", "));
        }
    }
}

// Flags of Kubernetes' logging library, which a manifest may still pass.
#[derive(Args)]
pub struct IgnoredArgs {
    #[arg(long, hide = true)]
    vmodule: Option<String>,
    #[arg(long, hide = true)]
    log_flush_frequency: Option<String>,
}

/// Kubernetes' programs read `--tls_cert_file` as `--tls-cert-file`.
pub fn with_dashes(arguments: Vec<OsString>) -> impl Iterator<Item = OsString> {
    arguments
        .into_iter()
        .map(|argument| match argument.to_str() {
            Some(flag) if flag.starts_with("--") => {
                let (name, value) = flag.split_at(flag.find('=').unwrap_or(flag.len()));
                (name.replace('_', "-") + value).into()
            }
            _ => argument,
        })
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::args::{Cli, ServeArgs};

    fn parse(line: &str) -> ServeArgs {
        let arguments: Vec<OsString> = line.split(' ').map(OsString::from).collect();
        let program = Program::named(arguments.first());
        let mut args = Cli::try_parse_from(with_dashes(arguments)).unwrap().serve;
        program.fill_defaults(&mut args.identity);
        args
    }

    #[test]
    fn the_incumbents_name_brings_its_defaults() {
        let identity = parse("./bin/k8s-keystone-auth").identity;
        assert!(identity.allow_all);
        assert_eq!(identity.home_domain, ["*"]);
        assert_eq!(identity.role_groups, Some(false));
        assert!(
            !parse("/k8s-keystone-auth/keystone-webhook")
                .identity
                .allow_all
        );
    }

    #[test]
    fn a_flag_beats_the_incumbents_default() {
        let line = "k8s-keystone-auth --allow-domain d --home-domain d --role-groups true";
        let identity = parse(line).identity;
        assert!(!identity.allow_all);
        assert_eq!(identity.home_domain, ["d"]);
        assert_eq!(identity.role_groups, Some(true));
    }

    #[test]
    fn accepts_the_spellings_of_kubernetes_programs() {
        for verbosity in ["-v 4", "-v4", "-v=4", "--v 4", "--v=4"] {
            assert_eq!(parse(&format!("w {verbosity}")).log.verbosity, 4);
        }
        let args = parse("w --tls_cert_file=a_b --vmodule=x=1 --log-flush-frequency 5s");
        assert_eq!(args.server.tls_cert_file.unwrap(), "a_b");
    }
}
