//! What exists only so that this program can stand in for `k8s-keystone-auth`.

use std::ffi::OsString;
use std::path::Path;

use clap::Args;

use super::options::IdentityOptions;

const INCUMBENT: &str = "k8s-keystone-auth";

/// The name that the program was started under.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Program {
    Own,
    Incumbent,
}

impl Program {
    /// Tells by the file name in the first argument.
    pub fn named(first_argument: Option<&OsString>) -> Self {
        match first_argument.and_then(|path| Path::new(path).file_stem()) {
            Some(name) if name == INCUMBENT => Self::Incumbent,
            _ => Self::Own,
        }
    }

    /// Under the incumbent's name, gives each flag that was left out that program's behaviour, as
    /// far as that is safe.
    pub fn fill_defaults(self, options: &mut IdentityOptions) {
        if self == Self::Own {
            return;
        }
        options.is_stand_in = true;
        let mut assumed = Vec::new();
        if !options.admission.is_given() {
            options.admission.allow_all = true;
            options.is_admission_assumed = true;
            assumed.push("--allow-all (every user of the cloud is admitted)");
        }
        if options.home_domain.is_empty() {
            assumed.push(
                "--home-domain default (names from other domains get a prefix, except in a project \
                 whose id is in the policy or in admission.projects)",
            );
        }
        if options.role_groups.is_none() {
            options.role_groups = Some(false);
            assumed.push("--role-groups false");
        }
        if !assumed.is_empty() {
            let assumed = assumed.join(", ");
            tracing::warn!("started as {INCUMBENT}, so assuming {assumed}");
        }
    }
}

// Flags of Kubernetes' logging library, which a manifest may still pass.
#[derive(Args)]
pub struct IgnoredOptions {
    #[arg(long, hide = true)]
    vmodule: Option<String>,
    #[arg(long, hide = true)]
    log_flush_frequency: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::options;

    fn parse(line: &str) -> IdentityOptions {
        let program = line.split(' ').next().map(OsString::from);
        let mut identity = options::parse(line).unwrap();
        Program::named(program.as_ref()).fill_defaults(&mut identity);
        identity
    }

    #[test]
    fn the_incumbents_name_brings_its_defaults() {
        let identity = parse("./bin/k8s-keystone-auth");
        assert!(identity.admission.allow_all);
        assert!(identity.naming().has_home_projects && identity.naming().is_admission_assumed);
        assert_eq!(identity.role_groups, Some(false));
        assert!(!parse("/k8s-keystone-auth/keystone-webhook").admission.allow_all);
    }

    #[test]
    fn a_flag_beats_the_incumbents_default() {
        let line = "k8s-keystone-auth --allow-domain d --home-domain d --role-groups true";
        let identity = parse(line);
        assert!(!identity.admission.allow_all && !identity.naming().is_admission_assumed);
        assert!(!identity.naming().has_home_projects);
        assert_eq!(identity.role_groups, Some(true));
    }
}
