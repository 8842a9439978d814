//! The smoke test of the GitHub workflow, and the builds that `.ci/platforms` makes.

use std::env;
use std::process::Command;

use keystone_stack::{Authority, Home, Keystone, Run, Webhook, free_port, plugin_binary, tool};

use super::source;

const QEMU: [&str; 3] = ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"];

fn smoke_test(home: &Home, runner: &[&str], plugin: &str) {
    let mut command = home.command(tool("python"));
    let run =
        Run::of(command.arg(source("tests/platforms/smoke.py")).args(runner).arg(plugin)).success();
    println!("{}", run.stdout);
}

/// With the openrc of a new account at the real Keystone, over HTTPS.
fn user() -> Home {
    let (mut home, keystone) = (Home::new(), Keystone::shared_tls());
    home.set_all(keystone.admin().account("smoke").openrc(&keystone.url()));
    home.set("OS_CACERT", Authority::shared().file());
    home
}

fn built(program: &str) -> String {
    format!("{}/{program}", env::var("PLATFORM_BIN_DIR").unwrap())
}

#[test]
fn the_smoke_test_passes_with_its_stand_in_and_with_keystone() {
    for home in [Home::new(), user()] {
        smoke_test(&home, &[], &plugin_binary().display().to_string());
    }
}

#[test]
#[ignore = "needs a cross build; .ci/platforms runs it"]
fn windows_under_wine() {
    let mut home = user();
    home.set("WINEPREFIX", env::var("WINEPREFIX").unwrap())
        .set("WINEDEBUG", "-all")
        .set("LANG", "C.UTF-8");
    smoke_test(&home, &["wine"], &built("kubectl-keystone.exe"));
    Run::of(
        home.unset("OS_CACERT").command("wine").arg(built("kubectl-keystone.exe")).arg("login"),
    )
    .failure(1, &["unknown CA"]);
}

#[test]
#[ignore = "needs a cross build; .ci/platforms runs it"]
fn aarch64_under_qemu() {
    let (home, plugin, port) = (user(), built("kubectl-keystone"), free_port());
    smoke_test(&home, &QEMU, &plugin);

    let token = Run::of(home.command(QEMU[0]).args(&QEMU[1..]).args([&plugin, "token"])).success();
    let server = Webhook::command("".as_ref(), port, &Keystone::shared_tls().url());
    let mut command = Command::new(QEMU[0]);
    command.args(&QEMU[1..]).arg(built("keystone-webhook")).args(server.get_args());
    command.args([
        "--allow-all",
        "--keystone-timeout=60s",
        "--keystone-ca-file",
        &Authority::shared().file(),
    ]);
    let review = Webhook::run(&mut command, port).review(token.stdout.trim());
    assert_eq!(review["user"]["username"], home.variables()["OS_USERNAME"]);
}
