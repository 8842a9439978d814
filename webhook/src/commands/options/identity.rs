//! The flags that say who is admitted, and under which names.

use clap::builder::{BoolishValueParser, NonEmptyStringValueParser};
use clap::{ArgAction, Args};

use super::admission::{AdmissionOptions, warn_unless_id};
use crate::identity::Naming;
use crate::identity::names::{DEFAULT_DOMAIN_ID, HomeDomains};

const ALL_DOMAINS: &str = "*";

#[derive(Args)]
#[command(next_help_heading = "Who is admitted, under which name")]
pub struct IdentityOptions {
    #[command(flatten)]
    pub admission: AdmissionOptions,
    /// Domain whose names stay bare, or '*' for all (repeatable) [default: default]
    #[arg(long, value_name = "ID", value_delimiter = ',', value_parser = NonEmptyStringValueParser::new())]
    pub home_domain: Vec<String>,
    /// Add the group keystone:PROJECT_ID:ROLE for each role; always on where sync binds it [default: true]
    #[arg(
        long,
        value_name = "BOOL",
        action = ArgAction::Set,
        value_parser = BoolishValueParser::new(),
        hide_possible_values = true
    )]
    pub role_groups: Option<bool>,
    /// Started as k8s-keystone-auth, whose users keep their identities where that is safe.
    #[arg(skip)]
    pub is_stand_in: bool,
}

impl IdentityOptions {
    pub fn naming(&self) -> Naming {
        for domain in &self.home_domain {
            if domain != ALL_DOMAINS && domain != DEFAULT_DOMAIN_ID {
                warn_unless_id("--home-domain", "domain", domain);
            }
        }
        let home = match &self.home_domain[..] {
            [] => HomeDomains::Only(vec![DEFAULT_DOMAIN_ID.to_owned()]),
            ids if ids.iter().any(|id| id == ALL_DOMAINS) => HomeDomains::All,
            ids => HomeDomains::Only(ids.to_vec()),
        };
        Naming {
            home,
            has_home_projects: self.is_stand_in && self.home_domain.is_empty(),
            role_groups: self.role_groups.unwrap_or(true),
            credential_extras: !self.is_stand_in,
        }
    }
}
