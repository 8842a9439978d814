//! A Keystone with a bad node, a dead domain, or an outage.

use std::time::Duration;

use tokio::time::sleep;

use super::cloud::{DEFAULTS, Fault, SECOND, World, junk, tokens};
use crate::authn::keystone::Config;

const WITH_GRACE: Config = Config { outage_grace: Duration::from_secs(900), ..DEFAULTS };
const OUTAGES: [Fault; 3] = [Fault::Hang, Fault::Status(503), Fault::Unreachable];
const TOKEN: &str = "a-0-0";

#[tokio::test(start_paused = true)]
async fn one_bad_request_in_three_fails_few_reviews_on_a_busy_or_a_quiet_cluster() {
    for (fault, percent) in
        OUTAGES.map(|fault| (fault, 3)).into_iter().chain([(Fault::Status(401), 5)])
    {
        let known = tokens("a", 600);
        let world = World::knowing(DEFAULTS, &known).await;
        world.cloud.set_faults(move |asked| (asked.die < 2).then_some(fault));
        for rate in [300, 1] {
            let failures = world.failures(&known, rate).await;
            assert!(failures * 100 <= percent * known.len(), "{fault:?} at {rate}: {failures}");
            sleep(31 * SECOND).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_leaves_the_pool_since_that_may_be_stuck_with_a_bad_node() {
    for fault in [Fault::Hang, Fault::Status(502), Fault::Status(401)] {
        let world = World::knowing(DEFAULTS, &tokens("a", 1)).await;
        world
            .cloud
            .set_faults(move |asked| (asked.is_pooled && !asked.is_for_groups).then_some(fault));
        assert_eq!((world.outcome(TOKEN).await.as_str(), world.requests()), ("accepted", 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_known_tokens_refusal_is_confirmed_and_one_that_cannot_be_is_an_error() {
    let world = World::knowing(WITH_GRACE, &tokens("a", 2)).await;
    assert_eq!((world.outcome("junk").await.as_str(), world.requests()), ("refused", 1));
    world.cloud.set_faults(|_| Some(Fault::Status(401)));
    assert_eq!((world.outcome("a-1-0").await.as_str(), world.requests()), ("refused", 1 + 5));

    world.cloud.set_faults(|asked| Some(Fault::Status(if asked.is_pooled { 401 } else { 503 })));
    assert!(world.outcome(TOKEN).await.contains("a refusal is unconfirmed"));
    world.cloud.set_faults(|_| Some(Fault::Status(503)));
    assert!(world.outcome(TOKEN).await.contains("503"), "the refusal has ended the grace");

    world.cloud.set_faults(|_| None);
    assert_eq!(world.outcome(TOKEN).await, "accepted");
    world.cloud.set_faults(|_| Some(Fault::Status(503)));
    sleep(31 * SECOND).await;
    assert_eq!(world.outcome(TOKEN).await, "accepted");
}

#[tokio::test(start_paused = true)]
async fn a_hanging_domain_fails_nobody_else() {
    for concurrency in [None, Some(32)] {
        let (dead, others) = (tokens("ldap", 300), tokens("a", 150));
        let world = World::knowing(
            Config { concurrency, ..DEFAULTS },
            &[dead.clone(), others.clone()].concat(),
        )
        .await;
        world.cloud.set_faults(|asked| asked.token.starts_with("ldap").then_some(Fault::Hang));
        let new = tokens("b", 30);
        let failures = tokio::join!(
            world.failures(&dead, 10),
            world.failures(&others, 5),
            world.failures(&new, 1)
        );
        assert_eq!(failures, (dead.len(), 0, 0));
        assert_eq!((world.metric("silent_domains"), world.metric("keystone_silent")), (1, 0));
    }
}

#[tokio::test(start_paused = true)]
async fn new_tokens_of_a_hanging_domain_fail_no_other_new_token() {
    let (world, dead, others) = (World::new(DEFAULTS), tokens("ldap", 300), tokens("a", 60));
    world.cloud.set_faults(|asked| asked.token.starts_with("ldap").then_some(Fault::Hang));
    assert_eq!(tokio::join!(world.failures(&dead, 10), world.failures(&others, 2)).1, 0);
}

#[tokio::test(start_paused = true)]
async fn an_outage_costs_at_most_four_requests_for_a_review_and_ends_with_a_probe() {
    for fault in OUTAGES {
        let world = World::knowing(DEFAULTS, &tokens("a", 10)).await;
        world.cloud.set_faults(move |_| Some(fault));
        for token in [tokens("a", 10), tokens("new", 10)].concat() {
            let before = world.requests();
            assert!(!["accepted", "refused"].contains(&world.outcome(&token).await.as_str()));
            sleep(10 * SECOND).await;
            assert!(world.requests() - before <= 4, "{fault:?}");
        }
        assert_eq!(world.metric("keystone_silent"), usize::from(fault == Fault::Hang));
        world.cloud.set_faults(|_| None);
        assert_eq!(world.failures(&[tokens("a", 10), tokens("new", 10)].concat(), 1).await, 0);
        assert_eq!(world.metric("keystone_silent") + world.metric("silent_domains"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn with_grace_no_known_user_notices_an_outage_and_no_new_token_gets_in() {
    for fault in OUTAGES {
        let known = [tokens("a", 2500), tokens("b", 20)].concat();
        let world = World::knowing(WITH_GRACE, &known).await;
        world.cloud.set_faults(move |_| Some(fault));
        for _ in 0..2 {
            assert_eq!(world.failures(&known, 320).await, 0, "{fault:?}");
            assert_eq!(world.failures(&["a-0-1".into(), "c-0-0".into()], 1).await, 2);
            sleep(600 * SECOND).await;
        }
        assert_eq!(world.metric("outage_grace_uses_total"), 2 * known.len());
        assert_eq!(world.failures(&known, 320).await, known.len(), "the grace is over");
    }
}

#[tokio::test(start_paused = true)]
async fn only_an_outage_earns_grace() {
    for status in [403, 429] {
        let world = World::knowing(WITH_GRACE, &tokens("a", 1)).await;
        world.cloud.set_faults(move |_| Some(Fault::Status(status)));
        assert!(world.outcome(TOKEN).await.contains(&status.to_string()));
    }

    let known = tokens("a", 1000);
    let world = World::knowing(Config { concurrency: Some(40), ..WITH_GRACE }, &known).await;
    assert!(world.failures(&known, u32::MAX).await > 0, "our own queue is too slow");
    assert_eq!(world.metric("outage_grace_uses_total"), 0);
}

#[tokio::test(start_paused = true)]
async fn grace_does_not_keep_a_role_that_keystone_has_shown_to_be_gone() {
    let world = World::knowing(WITH_GRACE, &tokens("a", 1)).await;
    world.cloud.set_faults(|asked| asked.is_for_groups.then_some(Fault::Hang));
    assert_eq!(world.outcome(TOKEN).await, "accepted");
    world.cloud.state().version += 1;
    assert!(world.outcome(TOKEN).await.contains("list the user's groups"));
}

#[tokio::test(start_paused = true)]
async fn grace_does_not_keep_a_group_that_keystone_has_shown_to_be_gone() {
    let world = World::knowing(WITH_GRACE, &tokens("a", 1)).await;
    world.cloud.set_faults(|asked| (!asked.is_for_groups).then_some(Fault::Hang));
    assert_eq!(world.outcome(TOKEN).await, "accepted");
    world.cloud.state().version += 1;
    sleep(31 * SECOND).await;
    assert!(world.outcome(TOKEN).await.contains("validate the token"));
}

#[tokio::test(start_paused = true)]
async fn a_domains_past_failures_earn_no_grace_while_others_fill_the_queue() {
    let (busy, failed) = (tokens("a", 300), tokens("b", 5));
    let config = Config { concurrency: Some(20), ..WITH_GRACE };
    let world = World::knowing(config, &[&busy[..], &failed].concat()).await;
    world.cloud.set_faults(|_| Some(Fault::Status(503)));
    assert_eq!(world.failures(&failed, 1).await, 0);
    world.cloud.set_faults(|asked| asked.token.starts_with('b').then_some(Fault::Status(401)));
    assert_eq!(world.outcome("c-0-0").await, "accepted");
    let revoked = async {
        sleep(SECOND).await;
        world.outcome(&failed[0]).await
    };
    assert_eq!(tokio::join!(world.failures(&busy, u32::MAX), revoked).1, "refused");
}

#[tokio::test(start_paused = true)]
async fn silence_ends_for_every_domain_with_the_outage() {
    let known = tokens("b", 6);
    let world = World::knowing(DEFAULTS, &known).await;
    world.cloud.set_faults(|_| Some(Fault::Hang));
    world.failures(&known, u32::MAX).await;
    assert_eq!(world.metric("silent_domains"), 1);
    world.cloud.set_faults(|_| None);
    assert_eq!(world.outcome("a-0-0").await, "accepted");
    assert_eq!(world.failures(&known, u32::MAX).await, 0);
}

#[tokio::test(start_paused = true)]
async fn on_a_quiet_cluster_a_hanging_domains_new_tokens_do_not_take_every_probe() {
    let (world, dead) = (World::new(DEFAULTS), vec![tokens("ldap", 8); 60].concat());
    world.cloud.set_faults(|asked| asked.token.starts_with("ldap").then_some(Fault::Hang));
    let others = async {
        for token in tokens("a", 4) {
            sleep(20 * SECOND + SECOND / 10).await;
            assert_eq!(world.metric("keystone_silent"), 1);
            assert_eq!(world.outcome(&token).await, "accepted");
        }
    };
    tokio::join!(world.failures(&dead, 5), others);
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_hangs_is_sent_again_for_a_known_or_a_new_token_even_in_a_flood() {
    let world = World::knowing(DEFAULTS, &tokens("a", 1)).await;
    world.cloud.set_faults(|asked| (asked.is_for_groups && asked.is_pooled).then_some(Fault::Hang));
    let (junk, users) = (junk(400), [TOKEN.to_owned(), "b-0-0".to_owned()]);
    let reviews = async {
        sleep(SECOND).await;
        world.waits(|_| None, &users, 1).await
    };
    for wait in tokio::join!(world.failures(&junk, 110), reviews).1 {
        assert!(wait.is_some_and(|wait| wait < 2 * SECOND), "{wait:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn old_failures_are_forgotten_though_nobody_reads_the_metrics() {
    let world = World::knowing(DEFAULTS, &tokens("a", 6)).await;
    world.cloud.set_faults(|_| Some(Fault::Hang));
    world.failures(&tokens("a", 6), u32::MAX).await;
    assert!(world.outcome(TOKEN).await.contains("stopped answering"));
    sleep(100 * SECOND).await;
    for _ in 0..2 {
        assert!(world.outcome(TOKEN).await.contains("did not answer"));
    }
}
