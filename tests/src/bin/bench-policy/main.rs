//! Measures SubjectAccessReviews over TLS with a small and a large policy, as a Markdown table.

mod workload;

use std::path::{Path, PathBuf};
use std::thread;

use clap::Parser;
use keystone_stack::{Keystone, Load, Scratch, Webhook, free_port, release_bin_dir, wait_until};
use serde_json::Value;

const CONNECTIONS: u32 = 16;
const SIZES: [usize; 2] = [10, 10_000];

/// Benchmarks keystone-webhook's authorization with wrk
#[derive(Parser)]
struct Args {
    /// Also measure this k8s-keystone-auth binary
    #[arg(long, value_name = "FILE")]
    incumbent: Option<PathBuf>,
    /// Length of each run of wrk
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
}

struct Authorizer {
    webhook: Webhook,
    files: Scratch,
    policy: String,
    reviews: Vec<Value>,
}

fn main() {
    let args = Args::parse();
    let ours = release_bin_dir().join("keystone-webhook");
    let load = Load { connections: CONNECTIONS, seconds: args.seconds };
    println!(
        "{CONNECTIONS} connections, {} s, a rule per project, half of the reviews allowed\n",
        args.seconds
    );
    println!("| Server | Rules | A second | p50 ms | p99 ms | CPU µs each | Peak memory MiB |");
    println!("|---|---|---|---|---|---|---|");

    let own = SIZES.map(|rules| Authorizer::start(&ours, &["--allow-all"], rules));
    let [small, large] =
        [0, 1].map(|size| own[size].measure("keystone-webhook", SIZES[size], load));
    let reloads =
        own[1].reload_during(|| own[1].measure("keystone-webhook, reloading", SIZES[1], load));
    let theirs = args.incumbent.map(|binary| {
        SIZES.map(|rules| {
            Authorizer::start(&binary, &[], rules).measure("k8s-keystone-auth", rules, load)
        })
    });

    let [few, many] = SIZES;
    println!("\n{many} rules keep {:.0}% of the rate of {few}.", 100.0 * large / small);
    println!("The policy was reloaded {reloads} times in the reloading run.");
    if let Some([their_small, their_large]) = theirs {
        println!(
            "The rate is {:.1} times the incumbent's with {few} rules, and {:.0} times with {many}.",
            small / their_small,
            large / their_large
        );
    }
    reload_the_largest(&ours);
}

fn reload_the_largest(binary: &Path) {
    const MAX_POLICY_BYTES: usize = 16 << 20;
    const SAMPLE: usize = 70_000;
    let rules = SAMPLE * MAX_POLICY_BYTES / workload::policy(SAMPLE).len() - 100;
    let largest = Authorizer::start(binary, &["--allow-all"], rules);
    (0..5).for_each(|_| largest.reload());
    println!(
        "A policy of {:.1} MiB and {rules} rules, reloaded five times, peaks at {:.0} MiB.",
        largest.policy.len() as f64 / f64::from(1 << 20),
        largest.webhook.process.peak_memory_mib()
    );
}

impl Authorizer {
    /// A running server that gives the right answer to every review.
    fn start(binary: &Path, flags: &[&str], rules: usize) -> Self {
        let (files, port, policy) = (Scratch::new("policy"), free_port(), workload::policy(rules));
        // No decision needs Keystone, but the incumbent does not start without one.
        let mut command = Webhook::command(binary, port, &Keystone::shared().url());
        command.args(flags).args(["--keystone-policy-file", &files.write("policy.json", &policy)]);
        let webhook = Webhook::run(&mut command, port);
        let checked = |(review, allowed): (Value, bool)| {
            assert_eq!(webhook.post(&review)["status"]["allowed"], allowed, "{review}");
            review
        };
        let reviews = workload::reviews(rules).into_iter().map(checked).collect();
        Self { webhook, files, policy, reviews }
    }

    /// Prints a row, and gives its rate.
    fn measure(&self, name: &str, rules: usize, load: Load) -> f64 {
        let process = &self.webhook.process;
        let cpu_before = process.cpu_time();
        let measured = load.post(&self.webhook.url("/webhook"), &self.reviews);
        assert_eq!(measured.failed, 0, "requests to {name} failed");
        let cpu_each =
            (process.cpu_time() - cpu_before).as_secs_f64() * 1e6 / measured.requests as f64;
        println!(
            "| {name} | {rules} | {:.0} | {:.2} | {:.2} | {cpu_each:.1} | {:.1} |",
            measured.rate(),
            measured.p50_ms,
            measured.p99_ms,
            process.peak_memory_mib()
        );
        measured.rate()
    }

    fn reload(&self) {
        let loads =
            || self.webhook.metric("config_loads_total{config=\"policy\",result=\"loaded\"}");
        let before = loads();
        self.files.write("policy.json", &self.policy);
        wait_until("the policy reloads", || loads() > before);
    }

    /// Rewrites the policy as often as the server takes it up, and gives how often that was.
    fn reload_during(&self, work: impl FnOnce() -> f64 + Send) -> usize {
        thread::scope(|scope| {
            let (working, mut reloads) = (scope.spawn(work), 0);
            while !working.is_finished() {
                self.reload();
                reloads += usize::from(!working.is_finished());
            }
            reloads
        })
    }
}
