//! The smoke test of the GitHub workflow, and the builds that `.ci/platforms` makes.

use std::os::unix::fs::symlink;
use std::process::Command;
use std::{env, fs};

use keystone_stack::{
    Authority, Home, Issuer, Keystone, Run, Terminal, Webhook, free_port, plugin_binary, tool,
    unique, wait_until,
};
use serde_json::json;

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

/// With the plugin and `tests/platforms/peer.c` in the working folder.
fn under_wine(mut home: Home) -> Home {
    home.set("WINEPREFIX", env::var("WINEPREFIX").unwrap())
        .set("WINEDEBUG", "-all")
        .set("LANG", "C.UTF-8")
        .set("KUBECTL_KEYSTONE_CACHE_DIR", ".cache/kubectl-keystone");
    for program in ["kubectl-keystone.exe", "peer.exe"] {
        symlink(built(program), home.files.path(program)).unwrap();
    }
    home
}

#[track_caller]
fn wine(home: &Home, words: &[&str]) -> Run {
    Run::of(home.command("wine").args(words)).success()
}

#[test]
#[ignore = "needs a cross build; .ci/platforms runs it"]
fn windows_keeps_a_long_cluster_token_in_the_keyring_and_tells_its_callers_apart() {
    let (keystone, mut home) = (Keystone::shared(), under_wine(Home::new()));
    let (admin, issuer) = (keystone.admin(), Issuer::start(&keystone.url(), &["--allow-all"]));
    let account = admin.account("windows");
    for _ in 0..40 {
        let group = admin.group(&unique(&"g".repeat(50)), &account.domain);
        admin.call("PUT", &format!("/groups/{}/users/{}", group.id, account.user.id), json!(null));
    }
    let cluster = json!({ "server": "https://cluster.test" });
    let request =
        json!({ "apiVersion": "client.authentication.k8s.io/v1", "spec": { "cluster": cluster } });
    home.set_all(account.openrc(&keystone.url()))
        .set("OS_ISSUER_URL", &issuer.url)
        .set("OS_CACERT", Authority::shared().file())
        .set("KUBERNETES_EXEC_INFO", request.to_string());
    let first = wine(&home, &["kubectl-keystone.exe"]);
    assert!(first.json()["status"]["token"].as_str().unwrap().len() > 2560);
    assert_eq!((first.stderr.as_str(), home.cache_files(".json").len()), ("", 0));

    // Both parents are alive at once, so they cannot have the same id.
    for (line, exchanges) in [
        ("kubectl-keystone.exe & cmd /c kubectl-keystone.exe", 1.0),
        ("kubectl-keystone.exe & kubectl-keystone.exe", 2.0),
    ] {
        home.set_renewal_in(200);
        home.cache_files(".callers").iter().for_each(|file| fs::remove_file(file).unwrap());
        wine(&home, &["cmd", "/c", line]);
        assert_eq!(issuer.issued(), exchanges, "{line}");
    }
    wine(&home, &["kubectl-keystone.exe", "logout"]);
}

#[test]
#[ignore = "needs a cross build; .ci/platforms runs it"]
fn windows_lets_no_agent_keep_the_clients_pipe_open() {
    let mut home = under_wine(user());
    let vault = format!("./peer.exe vault '{}'", home.variables()["OS_PASSWORD"]);
    home.unset("OS_PASSWORD").set("OS_PASSWORD_COMMAND", vault);
    let stay = home.files.write("stay", "");
    let reply = wine(&home, &["peer.exe", "client", "kubectl-keystone.exe --cache=file"]).json();
    fs::remove_file(stay).unwrap();
    assert_eq!(reply["kind"], "ExecCredential");
}

#[test]
#[ignore = "needs a cross build; .ci/platforms runs it"]
fn windows_exec_waits_for_a_tool_that_stops_after_ctrl_c() {
    let home = under_wine(user());
    let line = "exec wine kubectl-keystone.exe exec --cache=file -- ./peer.exe tool >said";
    home.files.write("said", "");
    let mut terminal = Terminal::run(&home, line);
    wait_until("the tool works", || home.files.read("said").contains("working"));
    terminal.type_keys("\x03").finish(7);
}

#[test]
#[ignore = "needs a cross build; .ci/platforms runs it"]
fn windows_passes_the_smoke_test() {
    let mut home = under_wine(user());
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
