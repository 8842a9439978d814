//! Release archives and the krew manifest.

use std::fs;
use std::process::Command;
use std::sync::LazyLock;

use keystone_stack::{Run, Scratch, bin_dir, outside_cargo};
use serde_json::{Value, json};

use super::{read_source, source};

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn package(folder: &Scratch) -> Command {
    let mut command = outside_cargo("python3");
    command.args(["-B", &source("release/package.py"), "--output"]).arg(folder.root());
    command
}

/// The path of an archive of the binaries under test, with its checksum beside it.
pub fn archive() -> &'static str {
    static PATH: LazyLock<String> = LazyLock::new(|| {
        // Each install unpacks and hashes these, and a debug build's symbols are a third of that.
        let stripped = Scratch::new("bin");
        for program in ["kubectl-keystone", "keystone-webhook"] {
            let mut strip = Command::new("strip");
            Run::of(strip.arg(bin_dir().join(program)).args(["-o", &stripped.path(program)]))
                .success();
        }
        let run =
            Run::of(package(&Scratch::new("dist")).arg("--bin-dir").arg(stripped.root())).success();
        run.stdout.lines().next().expect("the archive is named first").to_owned()
    });
    &PATH
}

pub fn checksum() -> String {
    fs::read_to_string(format!("{}.sha256", archive())).expect("the checksum is there")[..64]
        .to_owned()
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_the_krew_manifest_lists_every_archive_with_its_checksum() {
    let folder = Scratch::new("dist");
    for target in ["aarch64-apple-darwin", "x86_64-pc-windows-msvc", "x86_64-unknown-linux-gnu"] {
        fs::copy(archive(), folder.path(&format!("kubectl-keystone-{VERSION}-{target}.tar.gz")))
            .unwrap();
    }
    Run::of(package(&folder).args([
        "--manifest-only",
        "--base-url",
        "https://example.com/releases/",
    ]))
    .success();

    let manifest: Value = serde_json::from_str(&folder.read("keystone.yaml")).unwrap();
    assert_eq!(manifest["metadata"]["name"], "keystone");
    assert_eq!(manifest["spec"]["version"], format!("v{VERSION}"));
    let [mac, windows, linux] = &manifest["spec"]["platforms"].as_array().unwrap()[..] else {
        panic!("not three platforms: {manifest}");
    };
    assert_eq!(mac["selector"]["matchLabels"], json!({ "os": "darwin", "arch": "arm64" }));
    assert_eq!(windows["bin"], "kubectl-keystone.exe");
    let name = format!("kubectl-keystone-{VERSION}-x86_64-unknown-linux-gnu.tar.gz");
    assert_eq!(linux["uri"], format!("https://example.com/releases/{name}"));
    assert_eq!(linux["sha256"], checksum());
    for file in linux["files"].as_array().unwrap() {
        let pattern = file["from"].as_str().unwrap();
        Run::of(Command::new("tar").args(["--wildcards", "-tzf", archive(), pattern])).success();
    }
}

#[test]
fn the_manifests_name_this_version_and_the_minimum_rust() {
    assert!(
        read_source("deploy/helm/keystone-webhook/Chart.yaml")
            .contains(&format!("appVersion: {VERSION}\n"))
    );
    assert!(
        read_source("deploy/static-pod.yaml").contains(&format!("keystone-webhook:{VERSION}\n"))
    );
    let rust = env!("CARGO_PKG_RUST_VERSION");
    assert!(
        read_source("deploy/Containerfile")
            .contains(&format!("FROM docker.io/library/rust:{rust}-"))
    );
    assert!(read_source("README.md").contains(&format!("Rust {rust}")));
}
