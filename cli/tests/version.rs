//! With a test in this folder, `cargo test` builds the program that the end-to-end tests run.

use std::process::Command;

#[test]
fn it_prints_the_packages_version() {
    let mut program = Command::new(env!("CARGO_BIN_EXE_kubectl-keystone"));
    let printed = program.arg("--version").output().unwrap().stdout;
    let expected = concat!("kubectl-keystone ", env!("CARGO_PKG_VERSION"), "\n");
    assert_eq!(String::from_utf8_lossy(&printed), expected);
}
