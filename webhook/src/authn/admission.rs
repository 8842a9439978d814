//! Which of the cloud's users may log in to this cluster at all.

use std::collections::HashSet;

use super::names::warn_unless_id;
use super::refusal::Refusal;
use crate::args::{IdentityArgs, Usage};

/// An empty set does not restrict.
pub struct Admission {
    projects: HashSet<String>,
    user_domains: HashSet<String>,
}

impl Admission {
    pub fn new(args: &IdentityArgs) -> Result<Self, Usage> {
        if !args.allow_all && args.allow_project.is_empty() && args.allow_domain.is_empty() {
            return Err(Usage {
                problem: "no flag says who may log in".into(),
                hint: "pass --allow-project ID or --allow-domain ID, \
                       or --allow-all to admit every user of the cloud"
                    .into(),
            });
        }
        for project in &args.allow_project {
            warn_unless_id("--allow-project", "project", project);
        }
        for domain in &args.allow_domain {
            warn_unless_id("--allow-domain", "domain", domain);
        }
        Ok(Self {
            projects: args.allow_project.iter().cloned().collect(),
            user_domains: args.allow_domain.iter().cloned().collect(),
        })
    }

    pub fn check(&self, project_id: &str, user_domain_id: &str) -> Result<(), Refusal> {
        let lacking: Vec<String> = [
            ("--allow-project", &self.projects, project_id),
            ("--allow-domain", &self.user_domains, user_domain_id),
        ]
        .into_iter()
        .filter(|(_, admitted, id)| !admitted.is_empty() && !admitted.contains(*id))
        .map(|(flag, _, id)| format!("{flag} {id}"))
        .collect();
        if lacking.is_empty() {
            Ok(())
        } else {
            Err(Refusal::NotAdmitted {
                flags: lacking.join(" "),
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;
    use crate::args::Cli;

    /// The flags that a user of domain `d` in project `p` lacks.
    fn lacking(flags: &str) -> String {
        let args = Cli::parse_from(["w"].into_iter().chain(flags.split(' ')))
            .serve
            .identity;
        match Admission::new(&args).unwrap().check("p", "d") {
            Ok(()) => String::new(),
            Err(Refusal::NotAdmitted { flags }) => flags,
            Err(other) => panic!("{other}"),
        }
    }

    #[test]
    fn each_kind_that_is_given_must_hold() {
        assert_eq!(lacking("--allow-all"), "");
        assert_eq!(lacking("--allow-project q --allow-project p"), "");
        assert_eq!(lacking("--allow-domain d"), "");
        assert_eq!(lacking("--allow-domain p"), "--allow-domain d");
        assert_eq!(
            lacking("--allow-project p --allow-domain e"),
            "--allow-domain d"
        );
        assert_eq!(
            lacking("--allow-project q --allow-domain d"),
            "--allow-project p"
        );
        assert_eq!(
            lacking("--allow-project q --allow-domain e"),
            "--allow-project p --allow-domain d"
        );
    }
}
