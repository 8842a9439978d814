//! Measures the webhook's TokenReviews over TLS, and prints the figures as Markdown tables.

mod bodies;
mod flood;
mod reviews;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};
use keystone_stack::{Load, release_bin_dir};

const CONNECTIONS: u32 = 16;
const SLICE: Load = Load { connections: CONNECTIONS, seconds: 1 };

/// Benchmarks keystone-webhook with wrk, against a real Keystone
#[derive(Parser)]
struct Args {
    /// The cases to run [default: all]
    cases: Vec<Case>,
    /// Also measure this k8s-keystone-auth binary
    #[arg(long, value_name = "FILE")]
    incumbent: Option<PathBuf>,
    /// Length of the long runs of wrk; the default takes in one renewal of every verdict
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    seconds: u64,
    /// The webhook's --cache-ttl, in seconds
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u64).range(1..))]
    ttl: u64,
    /// How many distinct tokens to send while watching memory
    #[arg(long, value_name = "N", default_value_t = 1_000_000, value_parser = clap::value_parser!(u64).range(1..))]
    distinct_tokens: u64,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Case {
    Reviews,
    Bodies,
    Flood,
}

fn main() {
    let args = Args::parse();
    let ours = release_bin_dir().join("keystone-webhook");
    let load = Load { connections: CONNECTIONS, seconds: args.seconds };
    let is_wanted = |case: &&Case| args.cases.is_empty() || args.cases.contains(case);
    for case in Case::value_variants().iter().filter(is_wanted) {
        match case {
            Case::Reviews => reviews::compare(&ours, args.incumbent.as_deref(), load, args.ttl),
            Case::Bodies => bodies::watch_memory(&ours),
            Case::Flood => flood::watch_memory(&ours, args.distinct_tokens),
        }
    }
}
