//! Times what kubectl waits for on every command, and prints the figures as Markdown tables.

mod contender;
mod contexts;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use clap::Parser;
use keystone_stack::{
    Authority, Cluster, Home, Issuer, Keyring, Keystone, KeystoneOptions, Running, Webhook,
    release_bin_dir, tool, wait_until,
};

use contender::Contender;

const RUNS_PER_ROUND: usize = 20;
const EXEC_INFO: &str = r#"{"kind":"ExecCredential","apiVersion":"client.authentication.k8s.io/v1beta1","spec":{"interactive":false}}"#;

/// Benchmarks kubectl-keystone against a real Keystone and a real Secret Service
#[derive(Parser)]
struct Args {
    /// Also measure this client-keystone-auth binary
    #[arg(long, value_name = "FILE")]
    incumbent: Option<PathBuf>,
    /// In each round, the openstack command runs once and every other 20 times
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Have Keystone serve HTTPS
    #[arg(long)]
    tls: bool,
}

fn main() {
    let args = Args::parse();
    let folder = release_bin_dir();
    let ours = folder.join("kubectl-keystone");
    let incumbent_path =
        args.incumbent.map(|path| path.canonicalize().expect("--incumbent must be a file"));
    let keystone =
        Keystone::start(KeystoneOptions { tls: args.tls, ..KeystoneOptions::for_benchmarks() });
    let keyring = Keyring::start();
    let account = keystone.admin().account("bench");
    let user = || {
        let (mut home, tap) = (Home::with_bin_dir(&folder.display().to_string()), keystone.tap());
        home.set_all(account.openrc(&tap.url)).set("KUBERNETES_EXEC_INFO", EXEC_INFO);
        if args.tls {
            home.set("OS_CACERT", Authority::shared().file());
        }
        (home, tap)
    };

    let mut floor = Contender::new("`/bin/true`", user(), "/bin/true", &[]);
    let mut file_hit = Contender::new("File-cache hit, a confined token", user(), &ours, &[]);
    let mut login_hit =
        Contender::new("File-cache hit, the login token", user(), &ours, &["--unconfined"]);

    let (home, tap) = user();
    let cacert = home.variables().get("OS_CACERT");
    let clouds = serde_json::json!({ "clouds": { "bench": { "cacert": cacert, "auth": {
        "auth_url": tap.url,
        "username": account.user.name,
        "project_id": account.project.id,
    } } } });
    home.files.write(".config/openstack/clouds.yaml", clouds.to_string());
    let mut cloud_hit =
        Contender::new("File-cache hit, `--os-cloud`", (home, tap), &ours, &["--os-cloud=bench"]);

    let (mut home, tap) = user();
    home.set("DBUS_SESSION_BUS_ADDRESS", keyring.address());
    let mut keyring_hit = Contender::new("Keyring hit", (home, tap), &ours, &[]);
    assert_eq!(keyring.tokens().len(), 2, "the token must be in the keyring");

    let ca = format!("--keystone-ca-file={}", Authority::shared().file());
    let (mut home, tap) = user();
    let issuer = Issuer::of_binary(
        &folder.join("keystone-webhook"),
        &keystone.url(),
        &["--allow-all", "--token-ttl=1h", &ca, "--public-keystone-url", &tap.url],
    );
    let mut exec_info: serde_json::Value = EXEC_INFO.parse().expect("it is JSON");
    exec_info["spec"]["cluster"] = serde_json::json!({
        "server": "https://cluster.test:6443",
        "certificate-authority-data": STANDARD.encode(Authority::shared().pem()),
    });
    home.set("KUBERNETES_EXEC_INFO", exec_info.to_string())
        .set("OS_ISSUER_URL", &issuer.url)
        .set("OS_CACERT", Authority::shared().file());
    let mut cluster_hit =
        Contender::new("File-cache hit, a cluster token", (home, tap), &ours, &[]);
    // So that any request of a later run fails it.
    drop(issuer);

    let mut first_login = Contender::new("First login on a machine", user(), &ours, &[])
        .each_after(|home| {
            fs::remove_dir_all(home.files.path(".cache")).expect("the last login made a cache")
        });
    let mut renewal = Contender::new("Renewal", user(), &ours, &[]).each_after(Home::expire_tokens);
    let mut incumbent = incumbent_path
        .as_ref()
        .map(|path| Contender::new("`client-keystone-auth`", user(), path, &[]));
    let mut openstack =
        Contender::new("`openstack token issue`", user(), tool("openstack"), &["token", "issue"]);

    let webhook = Webhook::start(&keystone.url(), &["--allow-all", &ca]);
    let cluster = Cluster::start(&webhook.authentication_flags("v1"));
    let kubectl = |name, kubeconfig: Option<serde_json::Value>| {
        let (home, tap) = user();
        home.use_cluster(&cluster, "v1", &[]);
        kubeconfig.inspect(|config| _ = home.files.write(".kube/config", config.to_string()));
        Contender::new(name, (home, tap), "kubectl", &["get", "--raw=/api"])
    };
    let fixed =
        cluster.kubeconfig(serde_json::json!({ "token": keystone.admin().token(&account) }));
    let mut with_token = kubectl("kubectl, with a static token", Some(fixed));
    let mut with_plugin = kubectl("kubectl, with the plugin", None);
    for _ in 0..args.rounds as usize * RUNS_PER_ROUND {
        with_token.measure();
        with_plugin.measure();
    }
    drop((cluster, webhook));

    // In turns, so that a change in the machine's load hits all alike. In bursts, since the first
    // run after a heavy program is slower, which would raise the floor.
    for _ in 0..args.rounds {
        let quick = [
            &mut floor,
            &mut file_hit,
            &mut login_hit,
            &mut cluster_hit,
            &mut cloud_hit,
            &mut keyring_hit,
            &mut first_login,
            &mut renewal,
        ];
        for contender in quick.into_iter().chain(&mut incumbent) {
            (0..RUNS_PER_ROUND).for_each(|_| contender.measure());
        }
        openstack.measure();
    }

    let ours_and_floor = [
        &floor,
        &file_hit,
        &login_hit,
        &cluster_hit,
        &cloud_hit,
        &keyring_hit,
        &first_login,
        &renewal,
    ];
    let all: Vec<_> = ours_and_floor
        .into_iter()
        .chain(&incumbent)
        .chain([&openstack, &with_token, &with_plugin])
        .collect();
    print_times(&all, floor.percentile(50), incumbent.as_ref().map(|it| it.percentile(50)));
    python_client(&folder, &keystone, &ca);
    contexts::from_magnum(&folder, &keystone, args.rounds);
    contexts::in_large_files(&folder);
    println!("\n| Binary | MB |\n|---|---:|");
    for path in [Some(ours), incumbent_path].into_iter().flatten() {
        let bytes = fs::metadata(&path).expect("the binary is there").len();
        let name = path.file_name().unwrap_or_default().display();
        println!("| `{name}` | {:.1} |", bytes as f64 / 1e6);
    }
}

/// That client takes a token in its last five minutes for expired, and runs the plugin for each call.
fn python_client(folder: &Path, keystone: &Keystone, ca: &str) {
    const CALLS: &str = "import time, kubernetes as k
k.config.load_kube_config()
api, start = k.client.VersionApi(), time.monotonic()
for call in range(1000):
    time.sleep(max(0, start + call * 0.059 - time.monotonic()))
    api.get_code()
print(round(time.monotonic() - start))";
    let issuer =
        Issuer::of_binary(&folder.join("keystone-webhook"), &keystone.url(), &["--allow-all", ca]);
    let (cluster, mut home) =
        (issuer.cluster(&["--allow-all"]), Home::with_bin_dir(&folder.display().to_string()));
    home.set_all(keystone.admin().account("python").openrc(&keystone.url()));
    issuer.set_up(home.set("PYTHONPATH", tool("kubernetes").display().to_string()), &cluster.url());
    wait_until("the API server has the keys", || {
        home.kubectl(&["get", "--raw=/api"]).code == Some(0)
    });
    let before = issuer.issued();
    let run = Running::start(home.command(tool("python")).args(["-c", CALLS]))
        .finish_within(Duration::from_mins(5));
    let (seconds, exchanges) = (run.success().stdout, issuer.issued() - before);
    println!(
        "\n1,000 calls of Python's client in {} s cause {exchanges} exchanges.",
        seconds.trim()
    );
}

fn print_times(contenders: &[&Contender], floor: Duration, incumbent: Option<Duration>) {
    println!(
        "| Run | Median, ms | 90th percentile, ms | Times `/bin/true` | Speed-up over `client-keystone-auth` | Keystone requests |"
    );
    println!("|---|---:|---:|---:|---:|---:|");
    for contender in contenders {
        let median = contender.percentile(50);
        let speed_up = incumbent.map(|theirs| format!("{:.2}", theirs.div_duration_f64(median)));
        println!(
            "| {} | {:.2} | {:.2} | {:.2} | {} | {:.1} |",
            contender.name,
            median.as_secs_f64() * 1e3,
            contender.percentile(90).as_secs_f64() * 1e3,
            median.div_duration_f64(floor),
            speed_up.unwrap_or_default(),
            contender.requests_per_run(),
        );
    }
}
