//! Checks docs/reference.md against `--help` and `/metrics`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use keystone_stack::fake_keystone;
use keystone_stack::{Fake, Issuer, Run, Scratch, Webhook, plugin_binary, webhook_binary};
use regex::Regex;

use super::{cluster, read_source, source};

const PAGE: &str = "docs/reference.md";
const REGENERATE: &str = "UPDATE_DOCS=1 cargo test --workspace --test e2e ship::reference";

/// A command, argument or flag, under its heading in `--help`.
#[derive(Clone, PartialEq)]
struct Entry {
    heading: String,
    name: String,
    help: String,
}

fn entries(help: &str) -> Vec<Entry> {
    let (mut found, mut heading) = (Vec::<Entry>::new(), None);
    for line in help.lines().filter(|line| !line.trim().is_empty()) {
        let text = line.trim();
        match (line.len() - line.trim_start().len(), heading) {
            (0, _) => heading = text.strip_suffix(':').filter(|h| !h.starts_with("Example")),
            (_, None) => {}
            (..=6, Some(heading)) => {
                let (name, help) = text.split_once("  ").unwrap_or((text, ""));
                let [heading, name, help] = [heading, name, help.trim()].map(str::to_owned);
                found.push(Entry { heading, name, help });
            }
            _ => found.last_mut().unwrap().help += &format!(" {text}"),
        }
    }
    found.retain(|entry| !["help", "-h, --help", "-V, --version"].contains(&&*entry.name));
    found
}

/// The variable that `--help` names, or the one that goes with an `--os-*` flag.
fn variable(entry: &Entry) -> Option<String> {
    let named = Regex::new(r"\[env: (\w+)").unwrap().captures(&entry.help);
    named.map(|found| found[1].to_owned()).or_else(|| {
        let setting = entry.name.strip_prefix("--os-")?.split(' ').next()?;
        Some(format!("OS_{}", setting.to_uppercase().replace('-', "_")))
    })
}

fn table(entries: &[Entry]) -> String {
    let has_variables = entries.iter().any(|entry| variable(entry).is_some());
    let mut table = format!("\n| {} |", entries[0].heading);
    table += match has_variables {
        true => " Variable | Meaning |\n|---|---|---|\n",
        false => " Meaning |\n|---|---|\n",
    };
    let env_note = Regex::new(r" \[env: [^\]]*\]").unwrap();
    for entry in entries {
        let variable = variable(entry).map_or(String::new(), |name| format!("`{name}`"));
        let help = env_note.replace(&entry.help, "").trim().replace('*', r"\*");
        let mut cells = vec![format!("`{}`", entry.name), variable, help];
        if !has_variables {
            cells.remove(1);
        }
        let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', r"\|")).collect();
        table += &format!("| {} |\n", cells.join(" | "));
    }
    table
}

/// The sections of a command and of those below it, without the flags that they inherit.
fn sections(program: &Path, words: &[&str], inherited: &[Entry]) -> String {
    let help = Run::of(Command::new(program).env_clear().args(words).arg("--help"));
    let help = help.success().stdout;
    let (about, rest) = help.split_once("\n\nUsage: ").unwrap();
    let usage = rest.split("\n\n").next().unwrap().replace("\n       ", "\n");
    let name = program.file_name().unwrap().to_str().unwrap();
    let title = [&[name], words].concat().join(" ");
    let level = if words.is_empty() { "##" } else { "###" };
    let mut text = format!("\n{level} {title}\n\n{about}\n\n```text\n{usage}\n```\n");

    let all = entries(&help);
    let mut own = all.clone();
    own.retain(|entry| !inherited.contains(entry));
    text.extend(own.chunk_by(|a, b| a.heading == b.heading).map(table));
    for command in own.iter().filter(|entry| entry.heading == "Commands") {
        text += &sections(program, &[words, &[&command.name]].concat(), &all);
    }
    text
}

#[test]
fn the_reference_is_what_help_prints() {
    let marker = format!("<!-- The rest is generated from --help by: {REGENERATE} -->\n");
    let page = read_source(PAGE);
    let (introduction, written) = page.split_once(&marker).expect("the page has the marker");
    let generated = [plugin_binary(), webhook_binary()].map(|path| sections(&path, &[], &[]));
    let generated = generated.concat();
    for row in ["| `OS_PASSWORD` |", "| `TLS_CERT_FILE` |", "| `--strict` |"] {
        assert!(generated.contains(row), "--help was misread: no {row}");
    }
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(source(PAGE), [introduction, &marker, &generated].concat()).unwrap();
    }
    let difference = written.lines().zip(generated.lines()).find(|(a, b)| a != b);
    assert!(
        written == generated,
        "{PAGE} differs from --help at {difference:?}; run: {REGENERATE}"
    );
}

/// Those of an issuer, and of a webhook that has all that can be configured.
fn first_metrics() -> String {
    let (keystone, files) = (Fake::start(fake_keystone::answer), Scratch::new("metrics"));
    let issuer = Issuer::start(&keystone.url(), &["--allow-all"]);
    let flags = vec![
        "--allow-all".to_owned(),
        format!("--keystone-policy-file={}", files.write("policy.json", "[]")),
        format!(
            "--sync-config-file={}",
            files.write("sync.yaml", "data-types-to-sync: [projects]")
        ),
        format!("--kubeconfig={}", cluster().admin_kubeconfig()),
    ];
    let webhook = Webhook::start(&keystone.url(), &[flags, issuer.webhook_flags("a")].concat());
    issuer.server.metrics() + &webhook.metrics()
}

/// By metric: its type, and the names and values of its labels.
type Metrics<'a> = BTreeMap<String, (&'a str, BTreeSet<&'a str>, BTreeSet<&'a str>)>;

fn exported(text: &str) -> Metrics<'_> {
    let label = Regex::new(r#"(\w+)="([^"]*)""#).unwrap();
    let read = |family| {
        let (head, series) = str::split_once(family, '\n').unwrap();
        let (name, kind) = head.split_once(' ').unwrap();
        let name = name.strip_prefix("keystone_webhook_").unwrap();
        let suffix = if kind == "counter" { "_total" } else { "" };
        let labels = label.captures_iter(series).map(|found| found.extract().1);
        let (names, values) =
            labels.filter(|[name, _]| *name != "le").map(|[name, value]| (name, value)).unzip();
        (format!("{name}{suffix}"), (kind, names, values))
    };
    text.split("# TYPE ").skip(1).map(read).collect()
}

/// Reads rows such as ``| `a_total` | counter | `result`: `hit`, `miss`; `call`: `x` | … |``.
fn documented(page: &str) -> Metrics<'_> {
    let read = |row| {
        let cells: Vec<_> = str::split(row, '|').map(str::trim).collect();
        let (mut names, mut values) = (BTreeSet::new(), BTreeSet::new());
        for label in cells[3].split(';') {
            let mut quoted = label.split('`').skip(1).step_by(2);
            names.extend(quoted.next());
            values.extend(quoted);
        }
        (cells[1].replace('`', ""), (cells[2], names, values))
    };
    let rows = page.lines().filter(|row| row.starts_with("| `"));
    rows.map(read).collect()
}

#[test]
fn every_series_of_the_reference_exists_from_the_start() {
    let (text, page) = (first_metrics(), read_source(PAGE));
    let (_, rest) = page.split_once("\n## Metrics\n").unwrap();
    let (section, _) = rest.split_once("\n## ").unwrap();
    let (exported, documented) = (exported(&text), documented(section));
    assert_eq!(Vec::from_iter(exported.keys()), Vec::from_iter(documented.keys()));
    for (name, (kind, labels, values)) in &exported {
        let row = &documented[name];
        assert_eq!((kind, labels), (&row.0, &row.1), "{name}");
        assert!(*values == row.2 || name == "build_info", "{name} has {values:?}");
    }
}
