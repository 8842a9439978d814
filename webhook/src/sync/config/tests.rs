use proptest::prelude::*;

use super::*;
use crate::identity::Account;

fn findings(text: &str) -> Findings {
    let mut findings = Findings::default();
    SyncConfig::parse(text, &mut findings);
    findings
}

#[test]
fn reads_every_key_and_keeps_numbers_as_typed() {
    let config = SyncConfig::from_yaml(
        "role-mappings:
               - {keystone-role: member, groups: [developers, 007], username: no, projects: [1e3]}
data-types-to-sync: [projects, role_assignments]
namespace-format: 'team-%i'
projects-blacklist: [0123]
projects-name-blacklist: [Demo]",
    );
    let mapping = RoleMapping {
        role: "member".into(),
        username: Some("no".into()),
        groups: vec!["developers".into(), "007".into()],
        projects: Some(vec!["1e3".into()]),
    };
    assert_eq!(config.role_mappings, [mapping]);
    assert!(config.creates_namespaces && config.keeps_bindings);
    assert_eq!(config.namespace_format.name("p", "", ""), "team-p");
    assert!(config.skipped_project_ids.contains("0123"));
    assert!(config.skipped_project_names.contains("Demo"));
}

#[test]
fn empty_values_are_the_defaults() {
    for text in ["role-mappings: []", "role-mappings:\nnamespace-format: ''\nprojects-blacklist: ~"]
    {
        let config = SyncConfig::from_yaml(text);
        assert!(config.role_mappings.is_empty() && !config.writes_to_cluster());
        assert_eq!(config.namespace_format.name("p", "n", "d"), "p");
    }
}

#[test]
fn errors_name_line_and_cause() {
    for (text, error) in [
        ("", "s:1: the sync config is empty"),
        ("# nothing", "s:1: the sync config is empty"),
        ("{}", "s:1: the sync config is empty"),
        ("null", "s:1: the sync config is empty"),
        ("- a", "s:1: the sync config must be a mapping"),
        ("# note\n\n- a", "s:3: the sync config must be a mapping"),
        ("\ndata-types-to-sync: projects", "s:2: data-types-to-sync must be a list"),
        ("data-types-to-sync:\n- projects\n- users", "s:3: data-types-to-sync takes"),
        ("namespace-format: '%n'", "s:1: namespace-format must hold %i"),
        ("role-mappings:\n- member", "s:2: a role mapping must be a mapping"),
        ("role-mappings:\n- keystone-role: [a, b]", "s:2: keystone-role must be one value"),
        (
            "role-mappings:\n- keystone-role: a\n  groups: [[b]]",
            "s:3: groups must list plain names",
        ),
        ("role-mappings:\n- keystone-role: a\n  project: [b]", "s:3: \"project\" is no key"),
        ("a: b\nnamespace-format: %i", "s:2: "),
    ] {
        let given = findings(text).errors.first("s").unwrap_or_default();
        assert!(given.starts_with(error), "{text}: {given}");
    }
}

#[test]
fn a_misspelt_projects_never_opens_a_mapping_to_every_project() {
    let errors = |key| {
        let text = format!("role-mappings: [{{keystone-role: a, {key}: [b]}}]");
        findings(&text).errors.count()
    };
    for key in ["Projects", "porjects", "projcet", "project-ids", "tenants"] {
        assert_eq!(errors(key), 1, "{key}");
    }
    for key in ["projects", "comment", "group"] {
        assert_eq!(errors(key), 0, "{key}");
    }
}

#[test]
fn warns_of_what_has_no_effect() {
    for (text, warning) in [
        (
            "x-common: {roles: [a], domains: [b]}\nrole-mappings: []",
            "s:1: unknown key \"x-common\"",
        ),
        ("role_mappings: []", "s:1: unknown key \"role_mappings\""),
        ("role-mappings: []\nrole-mappings: []", "s:2: role-mappings is repeated"),
        ("role-mappings:\n- groups: [a]", "s:2: the role mapping has no keystone-role"),
        ("role-mappings:\n- keystone-role: a\n  projects:", "s:2: projects is empty"),
        ("role-mappings:\n- keystone-role: a\n  projects: ~", "s:2: projects is empty"),
        ("role-mappings:\n-\n- ~", "s:2: the role mapping has no keystone-role"),
    ] {
        let given = findings(text).warnings.first("s").unwrap_or_default();
        assert!(given.starts_with(warning), "{text}: {given}");
    }
}

#[test]
fn aliases_and_merges_are_read_and_the_last_of_a_repeated_key_counts() {
    let config = SyncConfig::from_yaml(
        "role-mappings:
        - &first {keystone-role: a, groups: &groups [0123], projects: [p]}
        - {<<: *first, keystone-role: b, keystone-role: c}
projects-blacklist: *groups",
    );
    let merged = RoleMapping {
        role: "c".into(),
        username: None,
        groups: vec!["0123".into()],
        projects: Some(vec!["p".into()]),
    };
    assert_eq!(config.role_mappings[1], merged);
    assert!(config.skipped_project_ids.contains("0123"));
}

#[test]
fn bad_syntax_and_limits_are_not_reported_as_a_wrong_type() {
    let deep = format!("projects-blacklist: {}{}", "[".repeat(70), "]".repeat(70));
    let aliases = format!("projects-blacklist: [&a {}{}]", "x".repeat(100_000), ", *a".repeat(700));
    for (text, error) in [
        ("namespace-format: 'a", "s:1: invalid YAML"),
        (&deep, "s:1: nested deeper than the limit"),
        (&aliases, "s:1: aliases expand to more than the limit"),
    ] {
        let given = findings(text).errors.first("s").unwrap_or_default();
        assert!(given.starts_with(error), "{given}");
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_name_stays_as_typed(name in "[+0-9][0-9xobe_.]{0,6}|true|No|off|\\.inf|\\.NaN") {
        let config = SyncConfig::from_yaml(&format!(
            "role-mappings: [{{keystone-role: {name}, groups: [{name}]}}]"
        ));
        prop_assert_eq!(&config.role_mappings[0].role, &name);
        prop_assert_eq!(&config.role_mappings[0].groups, &[name]);
    }

    #[test]
    fn any_error_in_a_damaged_config_has_a_line(
        at: prop::sample::Index,
        damage in "[\\[\\]{}\"',:&*!|<~é\n -]{1,3}",
    ) {
        let mut text = String::from(
            "role-mappings:\n- keystone-role: a\n  groups: [b]\ndata-types-to-sync:\n- projects\n",
        );
        text.insert_str(at.index(text.len()), &damage);
        if let Err(error) = parse::config(&text, &mut Findings::default()) {
            prop_assert!((1..=text.lines().count() + 1).contains(&error.line), "{}", error);
        }
    }
}

#[test]
fn admission_narrows_by_every_key_that_is_given() {
    let admits = |admission: &str| {
        let config = SyncConfig::from_yaml(&format!("admission: {admission}"));
        config.admission.check(&Account::example(&["member"])).is_ok()
    };
    assert!(admits("{}") && admits("{deny-users: []}"));
    assert!(admits(
        "{projects: [p1], domains: [default], roles: [admin, member], deny-users: [u2]}"
    ));
    for narrow in [
        "{projects: []}",
        "{projects: [demo]}",
        "{domains: [d]}",
        "{roles: [admin]}",
        "{deny-users: [u1]}",
    ] {
        assert!(!admits(narrow), "{narrow}");
    }
}

#[test]
fn a_broken_or_misspelt_admission_is_an_error() {
    for text in [
        "admission:",
        "admission: [p1]",
        "admission: {projects: }",
        "admission: {projects: p1}",
        "admission: {projects: [~]}",
        "admission: {project: [p1]}",
        "admission: {deny_users: [u1]}",
        "admission: {deny-users: [u1 u2]}",
        "admission: {roles: [a], roles: [b]}",
        "admission: {roles: [a]}\nadmission: {}",
        "admission: {roles: [a]}\nprojects: [p1]",
        "admision: {projects: [p1]}",
        "addmitions: {roles: [a]}",
        "Admission: {projects: [p1]}",
        "deny-users: [u1]",
        "admit: [u1]",
        "x-common: [{deny-users: [u1]}]",
        "syncConfig: {admission: {projects: [p1]}}",
        "role-mappings: [{keystone-role: a, admission: {projects: [p1]}}]",
    ] {
        assert!(findings(text).errors.count() > 0, "{text}");
    }
}

#[test]
fn only_an_edit_with_no_unknown_key_removes_the_last_admission() {
    let previous = SyncConfig::from_yaml("admission: {projects: []}");
    for (text, admits, warning) in
        [("projects: [p1]", false, "stays in force"), ("role-mappings: []", true, "was removed")]
    {
        let (mut config, mut changes) = (SyncConfig::from_yaml(text), Findings::default());
        config.follow(&previous, &mut changes);
        assert_eq!(config.admission.check(&Account::example(&[])).is_ok(), admits);
        assert!(changes.warnings.first("s").unwrap().contains(warning));
    }
}
