//! Measures the issuer and a cluster that trusts it, and prints the figures as a Markdown table.

use std::cell::LazyCell;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use keystone_stack::fake_keystone::{self, token_of};
use keystone_stack::{
    Cluster, Fake, Home, Issuer, Keystone, KeystoneOptions, Load, Webhook, free_port,
    http_client_builder, release_bin_dir, wait_until,
};

const TOKENS: usize = 50;
const FIRST_REQUESTS: usize = 101;
const API_SERVERS: usize = 3;

/// Benchmarks the issuer with wrk, a real Keystone and real API servers
#[derive(Parser)]
struct Args {
    /// The cases to run [default: all]
    cases: Vec<Case>,
    /// Length of the run of wrk
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    Exchanges,
    ActiveUser,
    FirstRequest,
}

fn main() {
    let args = Args::parse();
    let binary = &release_bin_dir().join("keystone-webhook");
    let keystone = LazyCell::new(|| Keystone::start(KeystoneOptions::for_benchmarks()));
    println!("| Case | Result |\n|---|---|");
    let is_wanted = |case: &&Case| args.cases.is_empty() || args.cases.contains(case);
    for case in Case::value_variants().iter().filter(is_wanted) {
        match case {
            Case::Exchanges => exchanges(binary, &keystone, args.seconds),
            Case::ActiveUser => active_user(binary, &keystone),
            Case::FirstRequest => first_request(binary),
        }
    }
}

fn exchanges(binary: &Path, keystone: &Keystone, seconds: u64) {
    let issuer = Issuer::of_binary(binary, &keystone.url(), &["--allow-all", "--cache-ttl=1h"]);
    let (admin, audience) = (keystone.admin(), Issuer::audience("https://cluster.test:6443"));
    let account = admin.account("bench");
    admin.add_to_group(&account.user, &admin.group("developers", &account.domain));
    let cached_form = |_| {
        let token = admin.token(&account);
        issuer.exchange(&token, &audience);
        Issuer::form(&token, &audience)
    };
    let forms: Vec<_> = (0..TOKENS).map(cached_form).collect();
    let load = Load { connections: 16, seconds };
    let measured =
        load.post_as("application/x-www-form-urlencoded", &issuer.server.url("/token"), &forms);
    println!(
        "| Exchanges, given a cached verdict | {:.0} a second, {} fail; 99th percentile {:.1} ms; peak {:.1} MiB; {} audit lines dropped |",
        measured.rate(),
        measured.failed,
        measured.p99_ms,
        issuer.server.process.peak_memory_mib(),
        issuer.server.metric("log_dropped_lines_total"),
    );
}

/// A token's life is ten times a verdict's, as by default.
fn active_user(binary: &Path, keystone: &Keystone) {
    let tap = keystone.tap();
    let issuer =
        Issuer::of_binary(binary, &tap.url, &["--allow-all", "--token-ttl=10s", "--cache-ttl=1s"]);
    let front = "https://cluster.test:6443";
    let servers = [(); API_SERVERS].map(|()| issuer.cluster(&["--allow-all", "--server", front]));
    let mut home = Home::with_bin_dir(&release_bin_dir().display().to_string());
    issuer.set_up(home.set_all(keystone.admin().account("active").openrc(&tap.url)), front);
    let token = || home.plugin(&["token", "--for-cluster"]).success().stdout.trim().to_owned();
    wait_until("each API server has the keys", || servers.iter().all(|it| it.accepts(&token())));

    let (calls, issued, mut requests) = (tap.calls().len(), issuer.issued(), 0);
    while issuer.issued() < issued + 4.0 {
        let token = token();
        assert!(servers.iter().all(|server| server.accepts(&token)));
        requests += API_SERVERS;
        thread::sleep(Duration::from_millis(100));
    }
    let for_each_life = (tap.calls().len() - calls) as f64 / (issuer.issued() - issued);
    println!(
        "| Keystone's requests for an active user | {for_each_life:.1} in each token's life, over {requests} requests to {API_SERVERS} API servers |"
    );
}

fn first_request(binary: &Path) {
    let keystone = Fake::start(|request| {
        thread::sleep(Duration::from_millis(50));
        fake_keystone::answer(request)
    });
    let (issuer, port) =
        (Issuer::of_binary(binary, &keystone.url(), &["--allow-all"]), free_port());
    let webhook =
        Webhook::run(Webhook::command(binary, port, &keystone.url()).arg("--allow-all"), port);
    let (stock, guarded) =
        (issuer.cluster(&["--allow-all"]), Cluster::start(&webhook.authentication_flags("v1")));
    let (audience, client) =
        (Issuer::audience(&stock.url()), http_client_builder().build().expect("it can be built"));
    let first = issuer.exchange(&token_of("first"), &audience);
    wait_until("the API server has the keys", || stock.accepts(&first));

    let time = |cluster: &Cluster, token: &str| {
        let started = Instant::now();
        let reply = client.get(format!("{}/api", cluster.url())).bearer_auth(token).send();
        assert_eq!(reply.expect("the API server answers").status(), 200);
        started.elapsed()
    };
    let of_new_user = |number| {
        let (token, started) = (token_of(&format!("user{number}")), Instant::now());
        let for_cluster = issuer.exchange(&token, &audience);
        [started.elapsed(), time(&stock, &for_cluster), time(&guarded, &token)]
    };
    let mut times: Vec<_> = (0..FIRST_REQUESTS).map(of_new_user).collect();
    let [exchange, own, through_webhook] = [0, 1, 2].map(|column| {
        times.sort_by_key(|row| row[column]);
        times[FIRST_REQUESTS / 2][column].as_secs_f64() * 1e3
    });
    println!(
        "| The API server's time for a first request, with Keystone 50 ms away | {own:.1} ms, against {through_webhook:.0} ms through the webhook; the exchange before it takes {exchange:.0} ms |"
    );
}
