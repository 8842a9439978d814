//! Records what a release offers and stores, for the tests of `e2e/promises.rs`.

mod cases;
mod interface;
mod logins;
mod server;

use std::fs;
use std::path::Path;

use clap::Parser;
use keystone_stack::samples::{self, PLUGIN_NAMES, WEBHOOK_NAMES};
use serde::Serialize;
use serde_json::{Value, json};

/// Runs the binaries in KEYSTONE_STACK_BIN_DIR, or else this checkout's, and writes the samples
/// into tests/releases/NAME
#[derive(Parser)]
struct Arguments {
    /// The release's version
    name: String,
}

fn main() {
    let folder = samples::root().join(Arguments::parse().name);
    fs::create_dir(&folder).expect("the release has no samples yet");
    for [program, _] in [PLUGIN_NAMES, WEBHOOK_NAMES] {
        let interface = interface::record(program);
        write(&folder.join(format!("{program}.json")), &interface, 3);
    }
    write(&folder.join("server.json"), &server::record(), 4);
    fs::create_dir(folder.join("logins")).expect("the folder can be made");
    for (name, login) in logins::record() {
        write(&folder.join(format!("logins/{name}.json")), &login, 2);
    }
}

fn write(path: &Path, sample: &impl Serialize, levels: usize) {
    let text = outline(&json!(sample), levels);
    fs::write(path, text + "\n").expect("the sample can be written");
    println!("{}", path.display());
}

/// JSON with a line for each member of the first `levels` levels, such as a file or a step.
fn outline(value: &Value, levels: usize) -> String {
    let inner = |member| outline(member, levels - 1);
    let (open, members, close): (_, Vec<_>, _) = match value {
        Value::Array(list) if levels > 0 && !list.is_empty() => {
            ('[', list.iter().map(inner).collect(), ']')
        }
        Value::Object(map) if levels > 0 && !map.is_empty() => {
            let pair = |(key, member)| format!("{}: {}", json!(key), inner(member));
            ('{', map.iter().map(pair).collect(), '}')
        }
        _ => return value.to_string(),
    };
    format!("{open}\n  {}\n{close}", members.join(",\n").replace('\n', "\n  "))
}
