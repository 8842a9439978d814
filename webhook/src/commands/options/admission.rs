//! The flags that say who is admitted.

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use crate::identity::Admission;
use crate::identity::names::{DEFAULT_DOMAIN_ID, is_shaped_like_id};
use crate::usage::UsageError;

#[derive(Args)]
pub struct AdmissionOptions {
    /// Admit tokens of this project (repeatable)
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub allow_project: Vec<String>,
    /// Admit users of this domain (repeatable); with --allow-project, both must hold
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub allow_domain: Vec<String>,
    /// Admit every user of the cloud
    #[arg(long, conflicts_with_all = ["allow_project", "allow_domain"])]
    pub allow_all: bool,
}

impl AdmissionOptions {
    /// Whether any flag says who is admitted.
    pub fn is_given(&self) -> bool {
        self.allow_all || !self.allow_project.is_empty() || !self.allow_domain.is_empty()
    }

    /// Fails if no flag says who is admitted.
    pub fn admission(&self) -> Result<Admission, UsageError> {
        if !self.is_given() {
            return Err(UsageError {
                problem: "no flag says who may log in".into(),
                hint: "pass --allow-project ID or --allow-domain ID, \
                       or --allow-all to admit every user of the cloud"
                    .into(),
            });
        }
        for project in &self.allow_project {
            warn_unless_id("--allow-project", "project", project);
        }
        for domain in self
            .allow_domain
            .iter()
            .filter(|id| *id != DEFAULT_DOMAIN_ID)
        {
            warn_unless_id("--allow-domain", "domain", domain);
        }
        let if_given = |ids: &[String]| (!ids.is_empty()).then(|| ids.iter().cloned().collect());
        Ok(Admission {
            projects: if_given(&self.allow_project),
            user_domains: if_given(&self.allow_domain),
            ..Admission::default()
        })
    }
}

/// A name in place of an id matches nothing, and would leave the operator guessing why.
pub fn warn_unless_id(flag: &str, kind: &str, value: &str) {
    if !is_shaped_like_id(value) {
        tracing::warn!(
            value,
            "{flag} takes an id, and this looks like a name; \
             `openstack {kind} show NAME -f value -c id` prints the id"
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::options::values::parse;
    use crate::identity::{Account, Refusal};

    /// The flags that would have to be added to admit a user of domain `d` in project `p`.
    fn missing(flags: &str) -> String {
        let options: AdmissionOptions = parse(&format!("w {flags}")).unwrap();
        let mut account = Account::example(&[]);
        (account.project_id, account.user_domain_id) = ("p".into(), "d".into());
        match options.admission().unwrap().admit(&account) {
            Ok(()) => String::new(),
            Err(Refusal::NotAdmitted(flags)) => flags,
            Err(other) => panic!("{other}"),
        }
    }

    #[test]
    fn each_kind_that_is_given_must_hold() {
        assert_eq!(missing("--allow-all"), "");
        assert_eq!(missing("--allow-project q --allow-project p"), "");
        assert_eq!(missing("--allow-domain d"), "");
        assert_eq!(missing("--allow-domain p"), "--allow-domain d");
        assert_eq!(
            missing("--allow-project p --allow-domain e"),
            "--allow-domain d"
        );
        assert_eq!(
            missing("--allow-project q --allow-domain d"),
            "--allow-project p"
        );
        assert_eq!(
            missing("--allow-project q --allow-domain e"),
            "--allow-project p --allow-domain d"
        );
    }
}
