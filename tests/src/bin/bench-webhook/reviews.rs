//! Reviews of live tokens against a real Keystone: rate, latency, Keystone's load and memory.

use std::path::Path;
use std::time::{Duration, Instant};

use keystone_stack::{
    Keystone, KeystoneOptions, Load, Measured, Tap, Webhook, free_port, http_client_builder,
    token_review,
};
use reqwest::blocking::Client;
use serde_json::Value;

const TOKENS: usize = 50;
/// Other tokens, each reviewed once.
const FIRST_REVIEWS: usize = 101;
/// Together they fit in the default TTL.
const PAIRS: usize = 11;

struct Subject {
    name: &'static str,
    webhook: Webhook,
    tap: Tap,
    client: Client,
    first_reviews: Vec<Duration>,
}

/// One run of wrk.
struct Row {
    measured: Measured,
    cpu: Duration,
    keystone_calls: usize,
}

pub fn compare(ours: &Path, incumbent: Option<&Path>, load: Load, ttl_seconds: u64) {
    eprintln!("Starting Keystone and issuing tokens");
    let keystone = &Keystone::start(KeystoneOptions::for_benchmarks());
    let mut reviews = live_reviews(keystone, TOKENS + FIRST_REVIEWS);
    let flags = ["--allow-all", &format!("--cache-ttl={ttl_seconds}s")];
    let mut subjects = vec![Subject::start("keystone-webhook", ours, &flags, keystone)];
    subjects.extend(incumbent.map(|path| Subject::start("k8s-keystone-auth", path, &[], keystone)));

    // Who goes first changes with each token, in case Keystone is quicker the second time.
    for (index, review) in reviews.split_off(TOKENS).iter().enumerate() {
        let count = subjects.len();
        for turn in 0..count {
            let subject = &mut subjects[(index + turn) % count];
            subject.first_reviews.push(subject.review(review));
        }
    }

    eprintln!("Running wrk");
    let own = &subjects[0];
    let (started, earlier_calls) = (Instant::now(), own.tap.calls().len());
    for review in &reviews {
        own.review(review);
    }
    let (health, cached) = own.health_and_cached_reviews(&reviews);
    let renewing = own.run(|| load.post(&own.webhook.url("/webhook"), &reviews));
    let ttls = started.elapsed().as_secs() / ttl_seconds + 1;
    let calls_per_token =
        (own.tap.calls().len() - earlier_calls) as f64 / TOKENS as f64 / ttls as f64;
    for outcome in ["refused", "error"] {
        let count = own.webhook.metric(&format!("token_reviews_total{{outcome=\"{outcome}\"}}"));
        assert_eq!(count, 0.0, "good tokens ended as {outcome}");
    }
    let theirs =
        subjects.get(1).map(|it| it.run(|| load.post(&it.webhook.url("/webhook"), &reviews)));

    println!("{} connections, {} s, {TOKENS} live tokens\n", load.connections, load.seconds);
    println!("| Load | A second | p50 ms | p99 ms | CPU µs each | Failed | Keystone calls |");
    println!("|---|---|---|---|---|---|---|");
    health.print("keystone-webhook /healthz");
    cached.print("keystone-webhook reviews, all cached");
    renewing.print("keystone-webhook reviews");
    theirs.iter().for_each(|row| row.print("k8s-keystone-auth reviews"));

    println!("\n| Server | First review of a token, median ms | Peak memory MiB |\n|---|---|---|");
    for subject in &mut subjects {
        subject.first_reviews.sort();
        let median = subject.first_reviews[FIRST_REVIEWS / 2].as_secs_f64() * 1e3;
        println!(
            "| {} | {median:.1} | {:.1} |",
            subject.name,
            subject.webhook.process.peak_memory_mib()
        );
    }

    println!(
        "\nCached reviews run at {:.0}% of the rate of /healthz.",
        100.0 * cached.measured.rate() / health.measured.rate()
    );
    if let Some(theirs) = theirs {
        println!(
            "Reviews run at {:.0} times the incumbent's rate.",
            renewing.measured.rate() / theirs.measured.rate()
        );
    }
    println!("Keystone got {calls_per_token:.1} calls per token per TTL.");
}

fn live_reviews(keystone: &Keystone, count: usize) -> Vec<Value> {
    let admin = keystone.admin();
    let account = admin.account("bench");
    admin.add_to_group(&account.user, &admin.group("developers", &account.domain));
    let review = |_| {
        let mut review = token_review(&admin.token(&account));
        // The API server's default, and the only version that the incumbent answers.
        review["apiVersion"] = "authentication.k8s.io/v1beta1".into();
        review
    };
    (0..count).map(review).collect()
}

impl Subject {
    fn start(name: &'static str, binary: &Path, flags: &[&str], keystone: &Keystone) -> Self {
        let (tap, port) = (keystone.tap(), free_port());
        Self {
            name,
            webhook: Webhook::run(Webhook::command(binary, port, &tap.url).args(flags), port),
            tap,
            client: http_client_builder().build().expect("the client can be built"),
            first_reviews: Vec::new(),
        }
    }

    /// How long one review takes. It must succeed.
    fn review(&self, review: &Value) -> Duration {
        let started = Instant::now();
        let sent = self.client.post(self.webhook.url("/webhook")).json(review).send();
        let reply: Value = sent.and_then(|response| response.json()).expect("the webhook answers");
        let taken = started.elapsed();
        assert_eq!(reply["status"]["authenticated"], true, "{}", self.webhook.log());
        taken
    }

    /// The pair of short runs with the median ratio. The machine's speed drifts over longer ones.
    fn health_and_cached_reviews(&self, reviews: &[Value]) -> (Row, Row) {
        let pair = |_| {
            let health = self.run(|| crate::SLICE.get(&self.webhook.url("/healthz")));
            (health, self.run(|| crate::SLICE.post(&self.webhook.url("/webhook"), reviews)))
        };
        let ratio = |(health, cached): &(Row, Row)| cached.measured.rate() / health.measured.rate();
        let mut pairs: Vec<_> = (0..PAIRS).map(pair).collect();
        pairs.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        pairs.swap_remove(PAIRS / 2)
    }

    fn run(&self, load: impl FnOnce() -> Measured) -> Row {
        let (cpu, calls) = (self.webhook.process.cpu_time(), self.tap.calls().len());
        Row {
            measured: load(),
            cpu: self.webhook.process.cpu_time() - cpu,
            keystone_calls: self.tap.calls().len() - calls,
        }
    }
}

impl Row {
    fn print(&self, name: &str) {
        let Measured { requests, failed, p50_ms, p99_ms, .. } = self.measured;
        let cpu_each = self.cpu.as_secs_f64() * 1e6 / requests as f64;
        println!(
            "| {name} | {:.0} | {p50_ms:.2} | {p99_ms:.2} | {cpu_each:.1} | {failed} | {} |",
            self.measured.rate(),
            self.keystone_calls
        );
    }
}
