//! An issuer on the open network, with Keystone 300 ms away.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::time::Duration;

use tokio::time::sleep;

use super::cloud::{DEFAULTS, Fault, SECOND, World, junk, tokens};
use crate::authn::keystone::Config;

const ROUND_TRIP: Duration = Duration::from_millis(300);
const FLOOD_SECONDS: u32 = 18;

type Peers = fn(u32) -> Option<IpAddr>;
const ONE_ADDRESS: Peers = |_| Some([192, 0, 2, 1].into());
const EIGHT_ADDRESSES: Peers = |number| Some([192, 0, 2, number as u8 % 8].into());
const ONE_IPV6_NETWORK: Peers =
    |number| Some(Ipv6Addr::from_bits(1 << 125 | number as u128).into());
const AN_OFFICE: Peers = |_| Some([198, 51, 100, 1].into());
/// As a listener on `[::]` sees IPv4 clients.
const HOMES: Peers = |number| Some(Ipv4Addr::from_bits(10 << 24 | number).to_ipv6_mapped().into());

fn hanging(count: usize) -> Vec<String> {
    tokens("ldap", count)
}

/// From 12 s into the flood, all must log in within twice the usual two round trips.
async fn users_get_in(
    config: Config,
    flood: fn(usize) -> Vec<String>,
    rate: u32,
    from: Peers,
    users: Peers,
) {
    let (world, flood) = (World::new(config), flood((rate * FLOOD_SECONDS) as usize));
    world.cloud.set_faults(|asked| match asked.token.starts_with("ldap") {
        true => Some(Fault::Hang),
        false => Some(Fault::Slow(ROUND_TRIP)),
    });
    let logins = async {
        sleep(12 * SECOND).await;
        world.waits(users, &tokens("a", 30), 5).await
    };
    let connections = async {
        for _ in 0..FLOOD_SECONDS {
            sleep(SECOND).await;
            let held = world.metric("validations_in_flight") + world.metric("validations_queued");
            assert!(held <= 432, "{held} of the 512 connections are taken");
        }
    };
    for wait in tokio::join!(world.waits(from, &flood, rate), logins, connections).1 {
        assert!(wait.is_some_and(|wait| wait <= 4 * ROUND_TRIP), "{wait:?} at {rate}");
    }
}

#[tokio::test(start_paused = true)]
async fn junk_keeps_out_nobody_at_another_address() {
    users_get_in(DEFAULTS, junk, 100, ONE_ADDRESS, HOMES).await;
    users_get_in(DEFAULTS, junk, 200, ONE_IPV6_NETWORK, AN_OFFICE).await;
    users_get_in(DEFAULTS, junk, 200, EIGHT_ADDRESSES, HOMES).await;
}

#[tokio::test(start_paused = true)]
async fn a_hanging_domain_keeps_out_nobody_at_another_address() {
    users_get_in(DEFAULTS, hanging, 80, ONE_ADDRESS, AN_OFFICE).await;
    users_get_in(DEFAULTS, hanging, 200, ONE_IPV6_NETWORK, HOMES).await;
    users_get_in(DEFAULTS, hanging, 80, EIGHT_ADDRESSES, HOMES).await;
}

#[tokio::test(start_paused = true)]
async fn behind_a_load_balancer_some_junk_keeps_out_nobody_and_a_given_concurrency_allows_more() {
    users_get_in(DEFAULTS, junk, 100, ONE_ADDRESS, ONE_ADDRESS).await;
    let config = Config { concurrency: Some(320), ..DEFAULTS };
    users_get_in(config, junk, 200, ONE_ADDRESS, ONE_ADDRESS).await;
}
