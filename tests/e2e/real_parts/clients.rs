//! Programs other than kubectl, across the end of a token.

use std::io::{self, Write};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fs, thread};

use keystone_stack::{
    Account, Authority, Cluster, Home, Issuer, Run, Running, Tap, Terminal, free_port, repository,
    tool, unique, wait_until,
};
use kube::config::Kubeconfig;
use serde_json::json;

use super::{ALLOW_ALL, brief_cloud};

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
fn helm_logs_in() {
    let (_, tap, home) = user_of("helm");
    home.shell("helm list").success();
    assert_eq!(tap.logins(), 1);
}

/// Makes one call, and gives its HTTP status.
type Client = Box<dyn FnMut() -> String>;

/// A cluster that trusts an issuer of the brief cloud, and lets every user do everything.
fn with_issuer() -> &'static (Issuer, Cluster) {
    static SHARED: LazyLock<(Issuer, Cluster)> = LazyLock::new(|| {
        let keystone = brief_cloud().0;
        let issuer = Issuer::start(&keystone.url(), &["--allow-all"]);
        let cluster = issuer.cluster(&["--allow-domain=default"]);
        cluster.kubectl_line(ALLOW_ALL).success();
        let (account, audience) =
            (keystone.admin().account("holder"), Issuer::audience(&cluster.url()));
        wait_until("the API server has the keys", || {
            cluster.accepts(&issuer.exchange(&keystone.admin().token(&account), &audience))
        });
        (issuer, cluster)
    });
    &SHARED
}

/// For a confined and for a cluster token: starts a client on what `kubeconfig` writes, sees it
/// work, and hands it to `check` once its token has ended.
fn after_a_tokens_end(names_cluster: bool, start: impl Fn(&Home) -> Client, check: fn(Client)) {
    let ((keystone, of_webhook), (issuer, of_issuer)) = (brief_cloud(), with_issuer());
    for (cluster, has_issuer) in [(of_webhook, false), (of_issuer, true)] {
        let (mut home, url) = (Home::new(), cluster.url());
        home.set_all(keystone.admin().account("client").openrc(&keystone.url()));
        let ca = Authority::shared().file();
        match has_issuer {
            true => issuer.set_up(&home, &url),
            false => home
                .plugin(&["kubeconfig", "--server", &url, "--certificate-authority", &ca])
                .success(),
        };
        let own = home.clone();
        let mut file = home.files.path(".kube/config");
        if has_issuer && !names_cluster {
            let context = home.kubectl(&["config", "current-context"]).success().stdout;
            let line = format!(
                "token --for-cluster --output exec-credential --context {} --kubeconfig {file}",
                context.trim()
            );
            let exec = json!({
                "apiVersion": "client.authentication.k8s.io/v1beta1",
                "command": "kubectl-keystone",
                "args": Vec::from_iter(line.split(' ')),
            });
            file =
                home.files.write("second", cluster.kubeconfig(json!({ "exec": exec })).to_string());
        }
        let mut client = start(home.set("KUBECONFIG", file));
        assert_eq!(client(), "200", "issuer: {has_issuer}");
        let token = own.plugin(&["token", "--for-cluster"]).success().stdout;
        wait_until("the token ends", || !cluster.accepts(token.trim()));
        check(client);
    }
}

fn goes_on(mut client: Client) {
    assert_eq!(client(), "200");
}

fn is_refused(mut client: Client) {
    assert_eq!(client(), "401");
}

/// A program of `tests/clients`, which makes a call for each line that it reads.
fn driven(command: &mut Command) -> Client {
    let (reader, mut writer) = io::pipe().unwrap();
    let mut program = Running::start(command.stdin(reader));
    Box::new(move || {
        let answers = |program: &Running| program.stdout().lines().count();
        let before = answers(&program);
        writeln!(writer).unwrap();
        wait_until("the client answers", || {
            assert_eq!(program.process.exit_status(), None, "{}", program.stderr());
            answers(&program) > before && program.stdout().ends_with('\n')
        });
        eprint!("{}", program.stderr());
        program.stdout().lines().last().unwrap().to_owned()
    })
}

fn source(name: &str) -> PathBuf {
    repository().join("tests/clients").join(name)
}

fn python(home: &Home, library: &str, script: &str, arguments: &[&str]) -> Client {
    let mut command = home.command(tool("python"));
    driven(command.env("PYTHONPATH", tool(library)).arg(source(script)).args(arguments))
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn python_renews() {
    after_a_tokens_end(true, |home| python(home, "kubernetes", "python_sync.py", &[]), goes_on);
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn pythons_async_clients_renew_only_with_their_refresh_task() {
    for package in ["kubernetes.aio", "kubernetes_asyncio"] {
        let library = package.trim_end_matches(".aio");
        let start = |home: &Home, mode| python(home, library, "python_async.py", &[package, mode]);
        after_a_tokens_end(false, |home| start(home, ""), is_refused);
        after_a_tokens_end(
            false,
            |home| start(home, "refresh"),
            |mut client| wait_until("the task has had its turn", || client() == "200"),
        );
    }
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn node_renews() {
    let start = |home: &Home| {
        // An import is looked up from the script's own folder.
        symlink(tool("client-node").join("node_modules"), home.files.path("node_modules")).unwrap();
        fs::copy(source("node.mjs"), home.files.path("node.mjs")).unwrap();
        driven(home.command(tool("node")).arg("node.mjs"))
    };
    after_a_tokens_end(false, start, goes_on);
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn fabric8_renews() {
    let start = |home: &Home| {
        let mut java = home.command("java");
        driven(java.arg("-cp").arg(tool("fabric8").join("*")).arg(source("Fabric8.java")))
    };
    after_a_tokens_end(false, start, goes_on);
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn kube_rs_renews() {
    let start = |home: &Home| -> Client {
        let mut config = Kubeconfig::read_from(&home.variables()["KUBECONFIG"]).unwrap();
        // It runs in this process, so only the stanza can give the plugin the user's variables.
        let exec = config.auth_infos[0].auth_info.as_mut().unwrap().exec.as_mut().unwrap();
        let variable = |(name, value): (&String, &String)| {
            [("name".to_owned(), name.clone()), ("value".to_owned(), value.clone())].into()
        };
        exec.env = Some(home.variables().iter().map(variable).collect());
        let ours = env::vars().map(|(name, _)| name);
        exec.drop_env = Some(ours.filter(|name| !home.variables().contains_key(name)).collect());

        let runtime = tokio::runtime::Runtime::new().unwrap();
        let client = runtime.block_on(async { kube::Client::try_from(config) }).unwrap();
        Box::new(move || match runtime.block_on(client.list_core_api_versions()) {
            Ok(_) => "200".to_owned(),
            Err(error) => error.to_string(),
        })
    };
    after_a_tokens_end(true, start, goes_on);
}

#[test]
#[ignore = "run by .ci/real-parts"]
fn kubectl_proxy_renews_for_a_dashboard_as_the_manual_says() {
    let manual = fs::read_to_string(repository().join("docs/logging-in.md")).unwrap();
    let recipe = manual.split("```").find(|block| block.contains("\nkubectl proxy")).unwrap();
    let start = |home: &Home| -> Client {
        let script = recipe.trim_start_matches("sh\n").replace("8001", &free_port().to_string());
        let proxy = Running::start(home.command("sh").args(["-ec", &script]).stdin(Stdio::null()));
        wait_until("the proxy is up", || proxy.stdout().contains("Starting to serve"));
        let mut dashboard = home.clone();
        dashboard.set("PATH", "/absent");
        Box::new(move || {
            let mut kubectl = dashboard.command(tool("kubectl"));
            let run = Run::of(kubectl.args(["--context=proxy", "get", "--raw=/api/v1/namespaces"]));
            if run.code == Some(0) { "200".to_owned() } else { run.stderr + &proxy.stderr() }
        })
    };
    after_a_tokens_end(true, start, goes_on);
}
