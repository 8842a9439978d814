//! Measures the webhook on a large cloud and a bad day, and prints the figures as a Markdown table.

mod capacity;
mod cloud;
mod faults;
mod peers;
mod sync;
mod traffic;

use std::path::PathBuf;
use std::thread;

use clap::{Parser, ValueEnum};
use keystone_stack::release_bin_dir;

/// Benchmarks keystone-webhook against a fake Keystone that takes 100 to 300 ms
#[derive(Parser)]
struct Args {
    /// The cases to run [default: all]
    cases: Vec<Case>,
    /// Also time an aged verdict with this k8s-keystone-auth binary
    #[arg(long, value_name = "FILE")]
    incumbent: Option<PathBuf>,
    /// Length of the outage with --outage-grace
    #[arg(long, default_value_t = 2, value_parser = clap::value_parser!(u32).range(1..15))]
    outage_minutes: u32,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    Aged,
    Known,
    Large,
    Burst,
    Junk,
    Long,
    BadNode,
    Domain,
    Slow,
    Outage,
    Grace,
    Issuer,
    Sync,
    Conversion,
}

/// These mostly wait, so they run side by side.
const LIGHT: [Case; 4] = [Case::Aged, Case::Domain, Case::Slow, Case::Outage];

fn main() {
    let args = Args::parse();
    let binary = &release_bin_dir().join("keystone-webhook");
    println!("| Case | Result |\n|---|---|");
    let is_wanted = |case: &&Case| args.cases.is_empty() || args.cases.contains(case);
    let cases = Case::value_variants().iter().filter(is_wanted);
    let (light, heavy): (Vec<_>, Vec<_>) = cases.partition(|case| LIGHT.contains(case));
    let run = |case: &Case| {
        let rows = match case {
            Case::Aged => capacity::aged(binary, args.incumbent.as_deref()),
            Case::Known => capacity::known(binary, 10_000, &[]),
            Case::Large => capacity::known(
                binary,
                100_000,
                &["--cache-mib=256", "--keystone-concurrency=2000"],
            ),
            Case::Burst => capacity::burst(binary),
            Case::Junk => capacity::junk(binary),
            Case::Long => capacity::long(binary),
            Case::BadNode => faults::bad_node(binary),
            Case::Domain => faults::domain(binary),
            Case::Slow => faults::slow(binary),
            Case::Outage => faults::outage(binary),
            Case::Grace => faults::grace(binary, args.outage_minutes),
            Case::Issuer => peers::floods(binary),
            Case::Sync => sync::logins(binary),
            Case::Conversion => sync::conversion(binary),
        };
        for (name, result) in rows {
            println!("| {name} | {result} |");
        }
    };
    thread::scope(|scope| light.into_iter().for_each(|case| _ = scope.spawn(move || run(case))));
    heavy.into_iter().for_each(run);
}
