//! The sync config: admission, role mappings, and what to create in the cluster.

mod admission;
mod fields;
mod file;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use keystone_shared::yaml::{self, Spanned, line_of};

use self::admission::resembles;
use self::fields::{Fields, Mapping};
use self::file::{
    ADMISSION, BAD_DATA_TYPE, DATA_TYPES, FileFields, NAMESPACE_FORMAT, PROJECTS, ROLE,
    RoleMappingFields,
};
use super::namespace::NamespaceFormat;
use crate::document::{Document, Findings};
use crate::identity::names::is_plain_text;
use crate::identity::{Admission, RoleMapping};

/// A checked sync config. The default one maps nothing and writes nothing.
#[derive(Debug, Default)]
pub struct SyncConfig {
    /// False for a deleted config, for the empty file that a failed render leaves, and for a file
    /// with an unknown key, which may be a mangled `admission`.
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
        config(text, findings).unwrap_or_else(|error| {
            findings.error(Some(error.line), error.problem);
            Self::default()
        })
    }

    fn follow(&mut self, previous: &Self, findings: &mut Findings) {
        let open = Admission::default();
        if previous.admission == open || self.admission != open {
            return;
        }
        if self.may_remove_admission {
            let effect = "everybody whom the flags admit can log in";
            findings.warn(None, format_args!("{ADMISSION} was removed, so {effect}"));
        } else {
            self.admission = previous.admission.clone();
            let effect = "stays in force, but only until the webhook restarts";
            findings.warn(None, format_args!("the last {ADMISSION} {effect}"));
        }
    }

    fn rules(&self) -> usize {
        self.role_mappings.len()
    }
}

fn config(text: &str, findings: &mut Findings) -> Result<SyncConfig, yaml::Error> {
    // The syntax and the limits come first, so that what fails afterwards is a value's type.
    let root = yaml::parse(text)?;
    let file: Mapping<FileFields> = yaml::from_str(text).map_err(|error| yaml::Error {
        // The parser gives no position for an error about the root itself.
        line: error.line.max(root.line),
        ..error
    })?;
    file.check_keys(findings);
    if file.keys.is_empty() {
        findings.warn(
            None,
            "it is empty, so no role is mapped and nothing is synced",
        );
    }
    let keys = root.map().unwrap_or_default();
    let is_known = |(key, _): &(yaml::Key, _)| FileFields::KEYS.contains(&key.name.as_str());
    let fields = file.fields;
    let skipped = fields.skipped_ids.iter().chain(&fields.skipped_names);
    warn_of_blanks(skipped, None, findings);
    let mut config = SyncConfig {
        may_remove_admission: !keys.is_empty() && keys.iter().all(is_known),
        admission: admission::read(&root, findings)?,
        skipped_project_ids: fields.skipped_ids.into_iter().collect(),
        skipped_project_names: fields.skipped_names.into_iter().collect(),
        ..SyncConfig::default()
    };
    if let Some(format) = &fields.namespace_format {
        config.namespace_format = NamespaceFormat::new(&format.value)
            .map_err(|error| error_at(format, format!("{NAMESPACE_FORMAT} {error}")))?;
    }
    for data_type in &fields.data_types {
        match data_type.value.as_str() {
            "projects" => config.creates_namespaces = true,
            "role_assignments" => config.keeps_bindings = true,
            _ => return Err(error_at(data_type, format!("{DATA_TYPES} {BAD_DATA_TYPE}"))),
        }
    }
    for written in fields.role_mappings {
        config
            .role_mappings
            .extend(role_mapping(written, findings)?);
    }
    Ok(config)
}

/// `None` for a mapping that names no role.
fn role_mapping(
    written: Spanned<Mapping<RoleMappingFields>>,
    findings: &mut Findings,
) -> Result<Option<RoleMapping>, yaml::Error> {
    let (line, mapping) = (Some(line_of(&written)), written.value);
    mapping.check_keys(findings);
    // Ignoring a misspelt `projects` would apply the mapping in every project.
    if let Some(key) = mapping
        .keys
        .iter()
        .find(|key| is_misspelt_projects(&key.value))
    {
        let problem = format!(
            "{:?} is no key of a role mapping; write {PROJECTS}",
            key.value
        );
        return Err(error_at(key, problem));
    }
    let fields = mapping.fields;
    let Some(role) = fields.role else {
        findings.warn(
            line,
            format_args!("the role mapping has no {ROLE}, so it never applies"),
        );
        return Ok(None);
    };
    if fields.projects.as_ref().is_some_and(Vec::is_empty) {
        findings.warn(
            line,
            format_args!("{PROJECTS} is empty, so the role mapping never applies"),
        );
    }
    let projects = fields.projects.iter().flatten();
    warn_of_blanks(projects.chain([&role.value]), line, findings);
    Ok(Some(RoleMapping {
        role: role.value,
        username: fields.username.map(|name| name.value),
        groups: fields.groups,
        projects: fields.projects,
    }))
}

fn is_misspelt_projects(key: &str) -> bool {
    let lower = key.to_lowercase();
    key != PROJECTS
        && (resembles(key, PROJECTS) || lower.contains("project") || lower.contains("tenant"))
}

fn warn_of_blanks<'a>(
    names: impl Iterator<Item = &'a String>,
    line: Option<usize>,
    findings: &mut Findings,
) {
    for name in names.filter(|name| !is_plain_text(name)) {
        findings.warn(line, format_args!("{name:?} has stray blanks, which count"));
    }
}

fn error_at(value: &Spanned<String>, problem: String) -> yaml::Error {
    yaml::Error {
        line: line_of(value),
        problem,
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
