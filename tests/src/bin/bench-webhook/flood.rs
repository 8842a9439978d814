//! Memory under a stream of tokens that never repeat, against a fake Keystone.

use std::path::Path;
use std::process::Stdio;

use keystone_stack::{Fake, Process, Webhook, fake_keystone, free_port, token_review};

use crate::SLICE;

pub fn watch_memory(binary: &Path, tokens: u64) {
    eprintln!("Sending {tokens} distinct tokens");
    let keystone = Fake::start(fake_keystone::answer);
    let port = free_port();
    let mut command = Webhook::command(binary, port, &keystone.url());
    // The audit lines would come to hundreds of megabytes.
    let process = Process::spawn(command.arg("--allow-all").stderr(Stdio::null()));
    let webhook = Webhook::attach(process, port);

    println!("\nDistinct tokens, half of them good\n");
    println!(
        "| Tokens | Errors | Cache entries | Cache MiB | Memory MiB | Peak MiB |\n|---|---|---|---|---|---|"
    );
    let (mut sent, mut slices) = (0, 0);
    for mark in [0, tokens / 10, tokens / 2, tokens] {
        while sent < mark {
            slices += 1;
            let name = format!("user-{slices}-{{n}}");
            let reviews = [token_review(&fake_keystone::token_of(&name)), token_review(&name)];
            let measured = SLICE.post(&webhook.url("/webhook"), &reviews);
            assert_eq!(measured.failed, 0, "requests failed");
            sent += measured.requests;
        }
        println!(
            "| {sent} | {} | {} | {:.1} | {:.1} | {:.1} |",
            webhook.metric("token_reviews_total{outcome=\"error\"}"),
            webhook.metric("cache_entries"),
            webhook.metric("cache_bytes") / f64::from(1 << 20),
            webhook.process.memory_mib(),
            webhook.process.peak_memory_mib()
        );
    }
}
