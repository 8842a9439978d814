//! Runs the examples of the README and of getting started, and checks the manual's links and flags.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use keystone_stack::{
    Authority, Cluster, Demo, Home, Keystone, Run, Terminal, Webhook, free_port, plugin_binary,
    webhook_binary,
};
use regex::Regex;
use serde_json::json;

use super::archive::archive;
use super::node::{filled_in, node};
use super::{assert_logs_in, blocks, read_source, source};

/// Without what differs from run to run: ids, times and spacing.
fn stable(text: &str) -> String {
    let varying =
        Regex::new(r"[0-9a-f]{32}|AuditID=[\w-]+|LS0t\S+|\S+Z, in .*|(?m)\b(\d+[ms])+\r?$")
            .expect("the pattern is valid");
    varying.replace_all(text, "…").split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Turns the manual's made-up addresses into those of the running demo.
fn localized(text: &str, demo: &Demo, home: &Home) -> String {
    text.replace("https://keystone.example.com", &demo.keystone.origin())
        .replace("keystone.example.com", demo.keystone.origin().trim_start_matches("http://"))
        .replace("https://cluster.example.com:6443", &demo.cluster.url())
        .replace("/home/alice", &home.files.root().display().to_string())
}

/// Types a transcript's commands into a shell on a terminal, and compares what that shows.
fn replay(transcript: &str, demo: &Demo, home: &Home) {
    let transcript = localized(transcript, demo, home);
    let (commands, output): (Vec<_>, Vec<_>) =
        transcript.lines().partition(|line| line.starts_with("$ "));
    let script: Vec<_> = commands.iter().map(|command| &command[2..]).collect();
    let mut terminal = Terminal::run(home, &format!("{}\ntrue", script.join("\n")));
    if transcript.contains("Enter the password of") {
        terminal.expect("Enter the password of").type_secret(&demo.alice.password);
    }
    assert_eq!(stable(&terminal.finish(0)), stable(&output.join("\n")));
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_a_new_user_can_follow_getting_started_and_the_readme() {
    let demo = Demo::start(false);
    follow_getting_started(&demo);
    follow_the_readme(&demo);
    follow_the_ci_guide(&demo);
}

/// Runs every block of the page, in an unpacked archive, for a user who has only kubectl.
fn follow_getting_started(demo: &Demo) {
    let (page, mut home) = ("docs/getting-started.md", Home::with_bin_dir("/absent"));
    let bin = home.files.path(".local/bin");
    home.set("PATH", format!("{bin}:{}", home.variables()["PATH"]));
    home.shell(&format!("tar -xzf '{}' --strip-components 1", archive())).success();
    home.files
        .write(".config/openstack/clouds.yaml", localized(&blocks(page, "yaml")[0], demo, &home));
    home.files.write("ca.pem", Authority::shared().pem());
    let openrc = demo.alice.openrc(&demo.keystone.url());
    let exports = openrc.iter().map(|(name, value)| format!("export {name}={value}\n"));
    home.files.write("demo-openrc.sh", exports.collect::<String>());

    let [install, uninstall] = &blocks(page, "sh")[..] else {
        panic!("{page} has a block of commands that is not run");
    };
    home.shell(install).success();
    for transcript in blocks(page, "console") {
        replay(&transcript, demo, &home);
    }
    home.shell(&format!("set -e\n{uninstall}")).success();
    assert!(!Path::new(&bin).join("kubectl-keystone").exists());
}

fn follow_the_readme(demo: &Demo) {
    let mut home = Home::new();
    home.set_all(demo.alice.openrc(&demo.keystone.url()));
    let steps = localized(&blocks("README.md", "sh")[1], demo, &home);
    let said = home.shell(&steps).success().stdout;
    assert!(said.contains(&demo.alice.user.id), "{said}");
}

/// The job's script, and then another credential in its variables.
fn follow_the_ci_guide(demo: &Demo) {
    let mut home = Home::new();
    home.files.write("ca.pem", Authority::shared().pem());
    let steps = blocks("docs/logging-in.md", "sh");
    let steps = steps.iter().find(|it| it.contains("OS_APPLICATION_CREDENTIAL_ID")).unwrap();
    let [first, second] =
        [(); 2].map(|()| demo.keystone.admin().application_credential(&demo.alice, json!({})));
    let steps = localized(steps, demo, &home)
        .replace("_ID=...", &format!("_ID={}", first.id))
        .replace("_SECRET=...", &format!("_SECRET={}", first.secret));
    assert!(home.shell(&format!("set -e\n{steps}")).success().stdout.contains(&first.id));
    let user = home.set_all(second.openrc(&demo.keystone.url())).whoami();
    assert!(user.to_string().contains(&second.id), "{user}");
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_the_readmes_webhook_command_and_flags_admit_a_user() {
    let (node, port, keystone) = (node(), free_port(), Keystone::shared());
    let account = keystone.admin().account("readme");
    let on_node = |text: &str| {
        filled_in(text, &account, port).replace("/etc/kubernetes", &node.path("etc/kubernetes"))
    };
    node.write(
        "etc/kubernetes/keystone/webhook.kubeconfig",
        on_node(&read_source("deploy/apiserver/webhook.kubeconfig")),
    );

    let mut home = Home::new();
    let line = format!("exec {}", on_node(&blocks("README.md", "sh")[2]));
    let _webhook = Webhook::run(home.command("sh").args(["-c", &line]), port);
    let flags = on_node(&blocks("README.md", "text")[0]);
    let cluster = Cluster::start(&flags.lines().collect::<Vec<_>>());
    assert_logs_in(&mut home, &cluster, &account);
}

/// The files of the checkout at these paths, and below them.
fn files_at(paths: &[&str]) -> Vec<PathBuf> {
    let mut pending: Vec<_> = paths.iter().map(|it| PathBuf::from(source(it))).collect();
    let mut files = Vec::new();
    while let Some(path) = pending.pop() {
        match fs::read_dir(&path) {
            Ok(entries) => pending.extend(entries.map(|entry| entry.unwrap().path())),
            Err(_) => files.push(path),
        }
    }
    files
}

#[test]
fn the_readme_links_to_every_page() {
    let readme = read_source("README.md");
    for page in files_at(&["docs"]) {
        let link = format!("](docs/{})", page.file_name().unwrap().display());
        assert!(readme.contains(&link), "the README has no {link}");
    }
}

/// Whether the file exists, and has the heading that `anchor` names.
fn leads_somewhere(file: &Path, anchor: Option<regex::Match>) -> bool {
    let anchor_of = |heading: &str| {
        let kept = heading
            .trim_start_matches(['#', ' '])
            .chars()
            .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    file.exists()
        && anchor.is_none_or(|wanted| {
            let text = fs::read_to_string(file).unwrap();
            // A comment in a code block is no heading.
            let mut prose = text.split("```").step_by(2).flat_map(str::lines);
            prose.any(|line| line.starts_with('#') && anchor_of(line) == wanted.as_str())
        })
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let link = Regex::new(r"\]\(([^:)#]*)(?:#([^)]*))?\)").unwrap();
    let mut broken = Vec::new();
    for page in files_at(&["README.md", "CHANGELOG.md", "docs"]) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = match &found[1] {
                "" => page.clone(),
                name => page.with_file_name(name),
            };
            if !leads_somewhere(&target, found.get(2)) {
                broken.push(format!("{}: {}", page.display(), &found[0]));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_page_that_an_error_a_chart_or_a_script_names_exists() {
    let link = Regex::new(r"\b(docs/[\w-]+\.md)(?:#([\w-]+))?").unwrap();
    let (mut named, mut broken) = (0, Vec::new());
    let places = "cli shared webhook deploy release install.sh .ci .github";
    for file in files_at(&Vec::from_iter(places.split(' '))) {
        for found in link.captures_iter(&String::from_utf8_lossy(&fs::read(&file).unwrap())) {
            named += 1;
            if !leads_somewhere(Path::new(&source(&found[1])), found.get(2)) {
                broken.push(format!("{}: {}", file.display(), &found[0]));
            }
        }
    }
    assert!(named >= 5, "the sources were misread");
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_file_that_contributing_names_exists() {
    let path =
        Regex::new(r"`((?:cli|shared|webhook|tests|release|deploy|\.ci)/[\w./-]*)`").unwrap();
    let page = read_source("docs/contributing.md");
    let mut named: Vec<_> = path.captures_iter(&page).map(|it| it[1].to_owned()).collect();
    assert!(named.len() > 10, "the page was misread");
    named.retain(|path| !Path::new(&source(path)).exists());
    assert_eq!(named, [""; 0]);
}

/// Flags of the API server and helm, by how they start.
const OTHER_PROGRAMS_FLAGS: [&str; 4] =
    ["--wait", "--authentication-", "--authorization-", "--set-file"];

#[test]
fn every_flag_in_the_text_is_one_that_a_program_takes() {
    let flag = Regex::new(r"`(--[a-z][a-z0-9-]*[a-z0-9])[^a-z0-9-]").unwrap();
    let mut named = BTreeSet::new();
    let pages = files_at(&["README.md", "docs"]);
    for page in pages.iter().filter(|p| !p.ends_with("contributing.md")) {
        let text = fs::read_to_string(page).unwrap();
        named.extend(flag.captures_iter(&text).map(|found| found[1].to_owned()));
    }
    assert!(named.len() > 100);

    // Another test holds the reference to `--help`. Hidden flags are tried on the programs.
    let installer = Run::of(Command::new("sh").args([&source("install.sh"), "--help"]));
    let reference = read_source("docs/reference.md");
    let (_, generated) = reference.split_once("<!--").unwrap();
    let listed = installer.success().stdout + generated;
    let listed: BTreeSet<_> = listed.split([' ', '`', '[', '\n']).collect();
    let is_taken = |flag: &str| {
        [plugin_binary(), webhook_binary()].iter().any(|program| {
            let run = Run::of(Command::new(program).env_clear().args([flag, "1", "--help"]));
            run.code == Some(0)
        })
    };
    named.retain(|flag| {
        let is_foreign = OTHER_PROGRAMS_FLAGS.iter().any(|f| flag.starts_with(f));
        !(is_foreign || listed.contains(flag.as_str()) || is_taken(flag))
    });
    assert_eq!(named, BTreeSet::new());
}
