//! The sync config: admission, role mappings, and what to create in the cluster.

mod parse;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use super::namespace::NamespaceFormat;
use crate::document::{Document, Findings};
use crate::identity::{Admission, RoleMapping};

/// A checked sync config. The default one maps nothing and writes nothing.
#[derive(Debug, Default)]
pub struct SyncConfig {
    /// False for a deleted config, and for a file with an unknown key, which may be a mangled
    /// `admission`.
    may_remove_admission: bool,
    pub admission: Admission,
    pub role_mappings: Vec<RoleMapping>,
    pub creates_namespaces: bool,
    pub keeps_bindings: bool,
    pub namespace_format: NamespaceFormat,
    pub skipped_project_ids: HashSet<String>,
    pub skipped_project_names: HashSet<String>,
}

impl SyncConfig {
    /// Whether it asks for namespaces or role bindings.
    pub fn writes_to_cluster(&self) -> bool {
        self.creates_namespaces || self.keeps_bindings
    }
}

impl Document for SyncConfig {
    const NAME: &'static str = "sync";
    const CONFIG_MAP_KEY: &'static str = "syncConfig";
    const MAX_BYTES: usize = 1 << 20;

    fn parse(text: &str, findings: &mut Findings) -> Self {
        parse::config(text, findings).unwrap_or_else(|error| {
            findings.error(Some(error.line), error.problem);
            Self::default()
        })
    }

    /// Any key but the policy's may be a misnamed config, with an admission in it.
    fn may_be_absent_beside(key: &str) -> bool {
        key == "policies"
    }

    fn follow(&mut self, previous: &Self, findings: &mut Findings) {
        let open = Admission::default();
        if previous.admission == open || self.admission != open {
            return;
        }
        if self.may_remove_admission {
            let effect = "everybody whom the flags admit can log in";
            findings.warn(None, format_args!("admission was removed, so {effect}"));
        } else {
            self.admission = previous.admission.clone();
            let effect = "stays in force, but only until the webhook restarts";
            findings.warn(None, format_args!("the last admission {effect}"));
        }
    }

    fn rules(&self) -> usize {
        self.role_mappings.len()
    }
}

#[cfg(test)]
impl SyncConfig {
    pub fn from_yaml(text: &str) -> Self {
        let mut findings = Findings::default();
        let config = Self::parse(text, &mut findings);
        assert_eq!(findings.errors.first("s"), None);
        config
    }
}
