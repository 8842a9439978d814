//! A healthy Keystone, and many tokens.

use std::cell::Cell;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::cloud::{DEFAULTS, Fault, SECOND, World, junk, tokens};
use crate::authn::Verdict;
use crate::authn::keystone::Config;

#[tokio::test(start_paused = true)]
async fn an_aged_verdict_takes_one_round_trip_and_a_new_token_two() {
    let world = World::new(DEFAULTS);
    world.cloud.set_faults(|_| Some(Fault::Slow(Duration::from_millis(200))));
    for expected in [400, 200] {
        let started = Instant::now();
        assert_eq!(world.outcome("a-1-0").await, "accepted");
        assert_eq!(started.elapsed().as_millis(), expected);
        sleep(31 * SECOND).await;
    }
    assert_eq!(world.requests(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_users_tokens_share_groups_and_a_verdict_ages_from_its_oldest_input() {
    let world = World::new(DEFAULTS);
    let group_of = async |token| match world.review(token).await {
        Verdict::Accepted(account) => account.groups[0].name.to_string(),
        _ => panic!("{token} is good"),
    };
    assert_eq!(group_of("a-1-0").await, "a-1 0");
    world.cloud.state().version = 1;
    sleep(20 * SECOND).await;
    assert_eq!((group_of("a-1-1").await.as_str(), world.requests()), ("a-1 0", 3));
    assert_eq!(group_of("a-2-0").await, "a-2 1");
    sleep(10 * SECOND).await;
    assert_eq!(group_of("a-1-1").await, "a-1 1");
}

#[tokio::test(start_paused = true)]
async fn a_restart_under_load_and_a_thousand_verdicts_due_together_fail_nobody() {
    assert_eq!(World::new(DEFAULTS).failures(&tokens("a", 2000), 320).await, 0);
    let world = World::knowing(DEFAULTS, &tokens("a", 1000)).await;
    assert_eq!(world.failures(&tokens("a", 1000), u32::MAX).await, 0);
    assert_eq!(world.requests(), 2000);
    assert_eq!((world.metric("validations_in_flight"), world.metric("validations_queued")), (0, 0));
}

#[tokio::test(start_paused = true)]
async fn a_given_concurrency_is_a_fixed_cap() {
    let config = Config { concurrency: Some(20), ..DEFAULTS };
    let world = World::knowing(config, &tokens("a", 200)).await;
    assert_eq!(world.failures(&tokens("a", 200), u32::MAX).await, 0);
    assert_eq!(world.cloud.state().most_in_flight, 2 * 15, "one lane's share");

    let world = World::new(Config { concurrency: Some(20), ..DEFAULTS });
    let known = Vec::from_iter((0..200).map(|domain| format!("{domain}-0-0")));
    assert_eq!(world.failures(&known, 10).await, 0);
    sleep(31 * SECOND).await;
    assert_eq!(world.failures(&known, u32::MAX).await, 0);
    assert_eq!(world.cloud.state().most_in_flight, 2 * 20);
}

#[tokio::test(start_paused = true)]
async fn junk_gets_24_turns_and_crowds_out_nobody_who_is_known() {
    let (known, junk) = (tokens("a", 1000), junk(8000));
    let world = World::knowing(DEFAULTS, &known).await;
    assert_eq!(world.failures(&known, u32::MAX).await, 0);
    sleep(31 * SECOND).await;
    let flood = world.failures(&junk, 500);
    let others = async {
        sleep(2 * SECOND).await;
        world.cloud.state().most_in_flight = 0;
        sleep(2 * SECOND).await;
        assert_eq!(world.cloud.state().most_in_flight, 24);
        world.failures(&known, 100).await
    };
    assert_eq!(tokio::join!(flood, others), (junk.len(), 0));
    assert!(world.metric(r#"shed_validations_total{reason="queue_full"}"#) > 0);
}

#[tokio::test(start_paused = true)]
async fn junk_that_hangs_is_not_sent_again() {
    let world = World::new(DEFAULTS);
    world.cloud.set_faults(|_| Some(Fault::Hang));
    world.failures(&junk(100), u32::MAX).await;
    assert_eq!(world.requests(), 24);
}

#[tokio::test(start_paused = true)]
async fn slow_is_not_silent() {
    let (known, new) = (tokens("a", 400), tokens("b", 400));
    let world = World::knowing(DEFAULTS, &known).await;
    world.cloud.set_faults(|_| Some(Fault::Slow(Duration::from_millis(2500))));
    assert_eq!(world.failures(&known, 8).await, 0);
    let before = world.requests();
    assert_eq!(world.failures(&known, 8).await, 0);
    assert_eq!(world.requests() - before, 2 * known.len(), "it has learnt what is late");

    let restarted = World::new(DEFAULTS);
    restarted.cloud.set_faults(|_| Some(Fault::Slow(Duration::from_millis(2500))));
    assert_eq!(restarted.failures(&new, 8).await, 0);
}

#[tokio::test(start_paused = true)]
async fn the_rate_of_ten_thousand_active_tokens_builds_no_queue_even_when_a_node_hangs() {
    let (world, active) = (World::new(DEFAULTS), tokens("a", 3220));
    assert_eq!(world.failures(&active, 322).await, 0);
    sleep(21 * SECOND).await;
    world.cloud.set_faults(|asked| (asked.die < 2).then_some(Fault::Hang));
    let queued = async {
        sleep(10 * SECOND).await;
        world.metric("validations_queued")
    };
    let (failures, queued) = tokio::join!(world.failures(&active, 322), queued);
    assert!(failures <= 32 && queued < 100, "{failures}, {queued}");
}

#[tokio::test(start_paused = true)]
async fn a_keystone_that_is_too_small_still_answers_some_in_time() {
    let known = tokens("a", 1800);
    let world = World::knowing(DEFAULTS, &known).await;
    // 60 requests a second, in the order of their arrival, even if the caller has gone.
    let busy_until = Cell::new(Instant::now());
    world.cloud.set_faults(move |_| {
        busy_until.set(busy_until.get().max(Instant::now()) + SECOND / 60);
        Some(Fault::Slow(busy_until.get() - Instant::now()))
    });
    world.failures(&known[..1000], 50).await;
    // It has time for 480 of these.
    let accepted = 800 - world.failures(&known[1000..], 50).await;
    assert!(accepted >= 300, "{accepted}");

    world.cloud.set_faults(|_| None);
    assert_eq!(world.failures(&known[..200], 50).await, 0);
    assert_eq!(world.metric("validations_limit"), 320);
}
