//! Programs other than kubectl, across the end of a token.

use std::thread;
use std::time::Duration;

use keystone_stack::{Account, Home, Run, Tap, Terminal, tool, unique, wait_until};

use super::brief_cloud;

fn user_of(program: &str) -> (Account, Tap, Home) {
    let (keystone, cluster) = brief_cloud();
    let (account, tap, mut home) = (keystone.admin().account(program), keystone.tap(), Home::new());
    home.set_all(account.openrc(&tap.url)).install(program).use_cluster(cluster, "v1", &[]);
    (account, tap, home)
}

fn start_k9s(home: &Home) -> Terminal {
    home.files
        .write(".config/k9s/config.yaml", "k9s: {skipLatestRevCheck: true, maxConnRetry: 100}");
    let line = "stty rows 50 cols 200; TERM=xterm exec k9s --splashless --command configmaps --namespace default";
    let mut terminal = Terminal::run(home, line);
    assert_shows_a_new_config_map(&mut terminal);
    terminal
}

#[track_caller]
fn assert_shows_a_new_config_map(terminal: &mut Terminal) {
    // k9s draws only the cells that change, so the name goes into a new row at the end.
    let name = unique("zz-fresh-");
    brief_cloud().1.kubectl(&["create", "configmap", &name]).success();
    terminal.expect(&name);
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn k9s_goes_on_with_a_password_command() {
    let (account, tap, mut home) = user_of("k9s");
    home.files.write("vault", &account.password);
    let mut terminal =
        start_k9s(home.unset("OS_PASSWORD").set("OS_PASSWORD_COMMAND", "cat ~/vault"));
    wait_until("two tokens have ended", || !terminal.screen().is_empty() && tap.logins() >= 3);
    assert_shows_a_new_config_map(&mut terminal);
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn k9s_keeps_its_keys_when_a_password_is_needed() {
    let (_, tap, home) = user_of("k9s");
    home.plugin(&["login"]).success();
    let mut terminal = start_k9s(home.clone().unset("OS_PASSWORD"));
    let has_ended = || home.plugin(&["status"]).stdout.contains("expired");
    wait_until("the token ends", || !terminal.screen().is_empty() && has_ended());
    for _ in 0..5 {
        terminal.type_keys(":ns\r");
        thread::sleep(Duration::from_secs(2));
        terminal.screen();
    }
    assert!(!terminal.screen().contains("Enter the password"));
    assert_eq!(tap.logins(), 1);
    terminal.type_keys("\x1b").type_keys("\x03").finish(0);
}

const PLAN: &str = r#"
provider "kubernetes" {
  config_path = "~/.kube/config"
}
resource "kubernetes_config_map_v1" "before" {
  metadata { generate_name = "before-" }
  provisioner "local-exec" { command = "sleep 16" }
}
resource "kubernetes_config_map_v1" "after" {
  metadata { generate_name = "after-" }
  depends_on = [kubernetes_config_map_v1.before]
}
"#;

#[test]
#[ignore = "run by .ci/real-parts"]
fn opentofu_shows_the_prompt_before_and_after_a_tokens_end() {
    let (account, tap, mut home) = user_of("tofu");
    let provider = tool("terraform-provider-kubernetes").canonicalize().unwrap();
    let folder = provider.parent().unwrap().display();
    let config = format!(
        "provider_installation {{ dev_overrides {{ \"hashicorp/kubernetes\" = \"{folder}\" }} }}"
    );
    home.files.write(".tofurc", config);
    home.files.write("main.tf", PLAN);
    let mut terminal =
        Terminal::run(home.unset("OS_PASSWORD"), "tofu apply -auto-approve -no-color");
    for _ in 0..2 {
        terminal.expect("Enter the password of").type_secret(&account.password);
    }
    terminal.expect("2 added").finish(0);
    assert_eq!(tap.logins(), 2);
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn helm_logs_in_and_python_renews() {
    let (_, tap, mut home) = user_of("helm");
    home.shell("helm list").success();
    assert_eq!(tap.logins(), 1);
    let script = "import time, kubernetes as k\nk.config.load_kube_config()\napi = k.client.CoreV1Api()\n\
                  api.list_namespace()\ntime.sleep(16)\napi.list_namespace()";
    home.set("PYTHONPATH", tool("kubernetes").display().to_string());
    Run::of(home.command(tool("python")).args(["-c", script])).success();
    assert!(tap.logins() >= 2);
}
