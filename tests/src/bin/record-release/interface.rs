//! Finds a program's commands, flags and variables in its help, and tries each.

use std::collections::{BTreeMap, BTreeSet};

use keystone_stack::Home;
use keystone_stack::samples::{Interface, accepts, help, knows_variable, machine};
use regex::Regex;

/// What no help shows. Each is recorded where the program accepts it.
const HIDDEN_COMMAND: &str = "man";
const HIDDEN_FLAGS: &str = "\
    --keystone-url --domain-name --user-name --project-name --password --cert --key --cacert \
    --application-credential-id --application-credential-name --application-credential-secret \
    -v --v --vmodule --log-flush-frequency --os-auth-plugin --os-user-name \
    --os-auth-token --os-tenant-name --os-tenant-id --os-default-domain --os-authorization-code \
    --os-scope --os-api-timeout";
const HIDDEN_VARIABLES: &[&str] = &["OS_VERIFY"];
/// One of these suits any flag that takes a value.
const VALUES: [&str; 5] = ["2", "2s", "20s", "true", "https://a.test"];

pub fn record(program: &str) -> Interface {
    let home = machine();
    let mut commands = BTreeMap::new();
    let mut pending = vec![String::new(), HIDDEN_COMMAND.to_owned()];
    while let Some(command) = pending.pop() {
        let text = help(&home, program, &command).success().stdout;
        let listed = text.lines().skip_while(|line| *line != "Commands:").skip(1);
        let names = listed.map_while(|line| line.split_whitespace().next());
        let names = names.filter(|name| *name != "help");
        pending.extend(names.map(|name| format!("{command} {name}").trim().to_owned()));
        let flags = flags_of(&home, program, &command, &text);
        commands.insert(command, flags);
    }
    let variables = variables_of(&home, program, &commands[""]);
    let mut shared = commands[""].clone();
    shared.retain(|flag| commands.values().all(|flags| flags.contains(flag)));
    Interface {
        commands: (commands.into_iter())
            .map(|(name, flags)| (name, flags.difference(&shared).cloned().collect()))
            .collect(),
        flags_of_every_command: shared.into_iter().collect(),
        variables,
    }
}

fn flags_of(home: &Home, program: &str, command: &str, help: &str) -> BTreeSet<String> {
    let heading = pattern(r"(?m)^ +(?:(-\w), )?(--[\w-]+)");
    let choices = pattern(r"\[possible values: (.*)\]");
    let mut flags = BTreeSet::new();
    let mut try_flag = |flag: &str, choices: &[&str]| {
        let works = |word: &String| accepts(home, program, command, word);
        let with = |value: &&str| format!("{flag}={value}");
        let mut forms: Vec<_> = choices.iter().map(with).filter(works).collect();
        // These two end the parsing, so any value would seem to suit them.
        if forms.is_empty() && !["-h", "-V"].contains(&flag) {
            forms.extend(VALUES.iter().map(with).find(works));
        }
        forms.extend(Some(flag.to_owned()).filter(works));
        let is_known = !forms.is_empty();
        flags.extend(forms);
        is_known
    };
    // The examples that follow have flags at the start of a line too.
    let help = help.split("\nExample").next().unwrap_or(help);
    for (found, text) in heading.captures_iter(help).zip(heading.split(help).skip(1)) {
        let listed = choices.captures(text);
        let listed: Vec<_> = listed.iter().flat_map(|list| list[1].split(", ")).collect();
        for flag in found.iter().skip(1).flatten().map(|flag| flag.as_str()) {
            assert!(try_flag(flag, &listed), "no value suits {command} {flag}");
        }
    }
    for flag in HIDDEN_FLAGS.split(' ') {
        try_flag(flag, &[]);
    }
    flags
}

fn variables_of(home: &Home, program: &str, flags: &BTreeSet<String>) -> Vec<String> {
    let of_flag = |flag: &String| {
        let name = flag.split('=').next().unwrap_or(flag);
        let name = name.trim_start_matches('-').trim_start_matches("os-");
        format!("OS_{}", name.replace('-', "_").to_uppercase())
    };
    let help = help(home, program, "").stdout;
    let mut names: BTreeSet<_> = flags.iter().map(of_flag).collect();
    names.extend(HIDDEN_VARIABLES.iter().map(ToString::to_string));
    names.extend(pattern(r"\[env: (\w+)").captures_iter(&help).map(|found| found[1].to_owned()));
    names.into_iter().filter(|name| knows_variable(home, program, name)).collect()
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
