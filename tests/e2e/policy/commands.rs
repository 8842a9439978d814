//! `policy check` and `policy explain`.

use std::collections::BTreeSet;
use std::os::unix::process::CommandExt;
use std::process::Command;

use keystone_stack::{Cluster, Run, Scratch, webhook_binary};

use super::support::{documented, utf16};

const FAULTY: &str = r#"[
  {
    "users": {"projects": ["demo"], "roles": ["member"]},
    "resource_permissions": {"web/pods": ["get"], "web/jobs.batch": ["get"]}
  },
  {
    "users": {"projects": ["demo"], "roles": "admin"},
    "resource_permissions": {"*/*": ["*"]}
  }
]"#;

/// Runs a command line in a folder where `policy` is the file policy.json.
fn run(policy: impl AsRef<[u8]>, line: &str) -> Run {
    let files = Scratch::new("policy");
    files.write("policy.json", policy);
    Run::of(Command::new(webhook_binary()).current_dir(files.root()).args(line.split(' ')))
}

/// Replays a console block of docs/access.md, and gives the exit statuses.
fn replay(policy: impl AsRef<[u8]>, marker: &str) -> Vec<i32> {
    let transcript = documented("access.md", marker);
    let replay_one = |step: &str| {
        let (line, output) = step.split_once('\n').expect("a command has output");
        let run = run(&policy, line);
        assert_eq!(run.stdout, output, "{}", run.stderr);
        run.code.expect("it exits")
    };
    transcript.split("$ keystone-webhook ").skip(1).map(replay_one).collect()
}

#[test]
fn check_gives_line_and_rule_however_the_file_was_saved() {
    assert_eq!(replay(FAULTY, "policy check"), [1]);
    assert_eq!(replay(utf16(&FAULTY.replace('\n', "\r\n")), "policy check"), [1]);
}

#[test]
fn check_passes_the_documented_policies() {
    for marker in ["\"match\"", "\"users\""] {
        let run =
            run(documented("access.md", marker), "policy check --strict policy.json").success();
        assert_eq!(run.stdout, "policy.json: 1 rule, 0 errors, 0 warnings\n");
    }
}

#[test]
fn check_fails_on_a_warning_only_if_strict() {
    assert!(run("[{}]", "policy check policy.json").success().stdout.contains("it grants nothing"));
    run("[{}]", "policy check --strict policy.json").failure(1, &[]);
    run("[]", "policy check absent.json").failure(1, &["absent.json", "No such file"]);
}

#[test]
fn explain_names_the_rule_or_what_it_lacks() {
    let policy = documented("access.md", "\"match\"");
    assert_eq!(replay(&policy, "policy explain"), [0, 1]);
    for (question, answer) in [
        ("--project demo -n web get pods", "rule 1 (line 2) needs the role \"reader\""),
        ("--project other --role reader get /logs/a", "needs the project \"demo\" or \"staging\""),
        ("--project demo --role reader list pods", "covers pods, but not across the cluster"),
        ("--project demo --role reader -n db get pods", "but not in the namespace db"),
        (
            "--project demo --role reader -n web get pods.metrics.k8s.io",
            "not in the API group \"metrics.k8s.io\"",
        ),
        ("--project demo --role reader -n web get pods/exec", "does not cover pods/exec"),
        ("--project demo --role reader get /metrics", "does not cover the path /metrics"),
        ("--project other get nodes", "none grants this one to anybody"),
    ] {
        let run = run(&policy, &format!("policy explain policy.json {question}")).failure(1, &[]);
        assert!(run.stdout.contains(answer), "{question}: {}", run.stdout);
    }
}

#[test]
fn explain_resolves_each_resource_of_a_real_cluster_as_kubectl_does() {
    let listing = Cluster::shared().kubectl_line("api-resources --no-headers").success().stdout;
    let (mut seen, is_yes) = (BTreeSet::new(), |word| word == "true");
    for row in listing.lines() {
        let words = Vec::from_iter(row.split_whitespace());
        let [name, short_names @ .., version, namespaced, kind] = &words[..] else {
            panic!("{row}")
        };
        let group =
            version.split_once('/').map(|(group, _)| format!(".{group}")).unwrap_or_default();
        let place = if is_yes(*namespaced) { "in the namespace web" } else { "across the cluster" };
        // kubectl takes a bare name for the first group that has it.
        let given = if seen.insert(*name) { "" } else { &group };
        for alias in short_names.iter().flat_map(|it| it.split(',')).chain([*kind, *name]) {
            let line = format!("policy explain policy.json --project p -n web list {alias}{given}");
            let said = run("[]", &line).stdout;
            assert!(said.contains(&format!("list {name}{group} {place}\n")), "{line}: {said}");
        }
    }
    assert!(seen.len() > 50, "{listing}");
}

#[test]
fn explain_does_not_guess_the_group_of_a_custom_resource() {
    let ask = |target| run("[]", &format!("policy explain policy.json --project p get {target}"));
    ask("certificates").failure(2, &["needs its API group", "run: kubectl api-resources"]);
    for (target, request) in [
        ("certificates.cert-manager.io", "certificates.cert-manager.io across"),
        ("deploy.v1.apps/scale", "deployments.apps/scale across"),
    ] {
        assert!(ask(target).failure(1, &[]).stdout.contains(request));
    }
}

#[test]
fn explain_says_that_a_connection_needs_create() {
    let policy = r#"[{"resource_permissions": {"*/pods": ["get"]}}]"#;
    let run = run(policy, "policy explain policy.json --project demo -n web get pods/exec");
    assert!(run.failure(1, &[]).stdout.contains("lacks the verb create"));
}

#[test]
fn check_notes_names_only_under_the_name_that_prefixes_them_by_project() {
    let file = Scratch::new("policy").write("policy.json", documented("access.md", "\"match\""));
    let mut command = Command::new(webhook_binary());
    command.arg0("k8s-keystone-auth").args(["policy", "check", "--strict", &file]);
    let report = Run::of(&mut command).success().stdout;
    assert!(report.contains(":2: rule 1: a name matches only in the domain default"), "{report}");
}

#[test]
fn explain_tells_ids_from_names() {
    let (user, project) = ("a".repeat(32), "b".repeat(32));
    let entries = [
        ("user", &*user),
        ("user", "alice"),
        ("project", &project),
        ("project", "demo"),
        ("group", &project),
    ];
    let entries = entries.map(|(kind, value)| serde_json::json!({"type": kind, "values": [value]}));
    let policy =
        serde_json::json!([{"match": entries, "nonresource": {"verbs": ["get"], "path": "/"}}]);
    let line = format!(
        "policy explain policy.json --user alice --user {user} --project demo --project {project} get /"
    );
    run(policy.to_string(), &line).success();
}

#[test]
fn explain_gives_no_answer_from_a_broken_policy() {
    let run = run(FAULTY, "policy explain policy.json --project demo get pods").failure(
        2,
        &["policy.json:7: rule 2", "hint: run: keystone-webhook policy check policy.json"],
    );
    assert_eq!(run.stdout, "");
}
