//! No mix of retries, shared groups and grace accepts what it must not.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tokio::time::{Instant, sleep};

use super::cloud::{DEFAULTS, Fault, SECOND, World, user_of};
use crate::authn::Verdict;
use crate::authn::keystone::Config;

const TOKENS: [&str; 5] = ["a-1-0", "a-1-1", "a-2-0", "b-1-0", "b-1-1"];

#[derive(Clone, Debug)]
enum Step {
    Review(&'static str),
    Wait(Duration),
    /// For each face of the die, and for validations and listings.
    Faults([[Option<Fault>; 2]; 6]),
    ChangeRolesAndGroups,
}

fn step() -> impl Strategy<Value = Step> {
    let slow = Fault::Slow(3 * SECOND);
    let faults = [Fault::Hang, Fault::Status(503), Fault::Status(401), Fault::Unreachable, slow];
    let fault = || proptest::option::of(select(faults.to_vec()));
    prop_oneof![
        8 => select(TOKENS.to_vec()).prop_map(Step::Review),
        5 => select(vec![50, 400, 2000, 9000, 31_000]).prop_map(|ms| Step::Wait(Duration::from_millis(ms))),
        1 => proptest::array::uniform6([fault(), fault()]).prop_map(Step::Faults),
        1 => fault().prop_map(|fault| Step::Faults([[fault; 2]; 6])),
        1 => Just(Step::Faults([[None; 2]; 6])),
        1 => Just(Step::ChangeRolesAndGroups),
    ]
}

async fn play(steps: Vec<Step>, grace: Duration, lives: [u32; 5]) {
    let world = World::new(Config { outage_grace: grace, ..DEFAULTS });
    let expiries = TOKENS
        .iter()
        .zip(lives)
        .map(|(token, life)| (token.to_string(), Instant::now() + life * SECOND));
    world.cloud.state().expiries.extend(expiries);
    // When each version of the roles and groups was replaced.
    let (mut reviews, ends) = (Vec::new(), Arc::new(Mutex::new(Vec::<Instant>::new())));

    for step in steps {
        match step {
            Step::Wait(time) => sleep(time).await,
            Step::Faults(table) => world
                .cloud
                .set_faults(move |it| table[usize::from(it.die)][usize::from(it.is_for_groups)]),
            Step::ChangeRolesAndGroups => {
                world.cloud.state().version += 1;
                ends.lock().unwrap().push(Instant::now());
            }
            Step::Review(token) => {
                let (review, cloud, ends) =
                    (world.review(token), world.cloud.clone(), Arc::clone(&ends));
                reviews.push(tokio::spawn(async move {
                    let started = Instant::now();
                    let Verdict::Accepted(account) = review.await else {
                        return;
                    };
                    let (group_owner, group_version) =
                        account.groups[0].name.split_once(' ').unwrap();
                    assert_eq!([&*account.user_id, group_owner], [user_of(token); 2]);
                    assert_eq!(&*account.project_id, token);
                    assert!(Instant::now() < cloud.expiry(token), "it has expired");
                    assert!(!cloud.state().refusals.contains_key(token), "its refusal stands");
                    for version in [&*account.roles[0], group_version] {
                        if let Some(end) =
                            ends.lock().unwrap().get(version.parse::<usize>().unwrap())
                        {
                            assert!(
                                started <= *end + DEFAULTS.cache_ttl + grace,
                                "it is out of date"
                            );
                        }
                    }
                }));
            }
        }
    }
    join_all(reviews).await.into_iter().for_each(Result::unwrap);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn an_accepted_token_is_live_unrefused_and_its_own_users(
        steps in vec(step(), 20..120),
        grace in select(vec![0, 40, 900]),
        lives in proptest::array::uniform5(1..400_u32),
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        runtime.unwrap().block_on(play(steps, grace * SECOND, lives));
    }
}
