//! Memory under request bodies that are too large or too deep.

use std::path::Path;

use keystone_stack::wire::{Wire, post_head};
use keystone_stack::{Fake, Webhook, fake_keystone, free_port, http_client, token_review};

const MIB: usize = 1 << 20;
const ROUNDS: usize = 20;
const MAX_GROWTH_MIB: f64 = 16.0;

pub fn watch_memory(binary: &Path) {
    let (keystone, port) = (Fake::start(fake_keystone::answer), free_port());
    let mut command = Webhook::command(binary, port, &keystone.url());
    let webhook = Webhook::run(command.arg("--allow-all"), port);
    let status_of = |body: String| {
        let request = http_client().post(webhook.url("/webhook")).body(body);
        request.send().expect("the webhook answers").status()
    };
    let review = token_review(&fake_keystone::token_of("alice")).to_string();
    assert_eq!(status_of(review.clone() + &" ".repeat(MIB - review.len())), 200);
    let before = webhook.process.peak_memory_mib();

    let nested = format!(r#"{{"x":{}{}}}"#, "[".repeat(400_000), "]".repeat(400_000));
    for _ in 0..ROUNDS {
        assert_eq!(status_of(nested.clone()), 400);
        let mut announced = Wire::open(&webhook);
        announced.send(post_head(MIB + 1));
        assert!(announced.rest().starts_with("HTTP/1.1 413"));
        assert!(Wire::open(&webhook).cuts_off_an_endless_body());
    }
    let after = webhook.process.peak_memory_mib();

    println!("\nBodies that are nested, too long or endless\n");
    println!("| Bodies | Peak MiB before | Peak MiB after |\n|---|---|---|");
    println!("| {} | {before:.1} | {after:.1} |", 3 * ROUNDS);
    assert!(after - before < MAX_GROWTH_MIB, "the bodies are kept");
}
