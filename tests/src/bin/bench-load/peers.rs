//! An issuer that is flooded from one address, while users log in from others.

use std::net::IpAddr;
use std::path::Path;
use std::thread;
use std::time::Duration;

use keystone_stack::Issuer;
use reqwest::header::CONTENT_TYPE;

use crate::cloud::{Cloud, Mood};
use crate::traffic::{Outcomes, RUNTIME, Rows, client, on_schedule, tokens};

const ROUND_TRIP: Duration = Duration::from_millis(300);
const FLOOD_SECONDS: usize = 15;
const USERS: usize = 50;

pub fn floods(binary: &Path) -> Rows {
    let junk = Vec::from_iter((0..100 * FLOOD_SECONDS).map(|number| format!("junk{number}")));
    let hanging = tokens("ldap", 80 * FLOOD_SECONDS);
    let case = |(name, flood, users_from): (&str, &[String], &[u8])| {
        let cloud = Cloud::start();
        cloud.set(Mood::DomainHangs(Some(ROUND_TRIP)));
        let issuer = Issuer::of_binary(binary, &cloud.url, &["--allow-all"]);
        let usual = exchange(&issuer, &tokens("a", 5), 1, users_from);
        let users = thread::scope(|scope| {
            scope.spawn(|| exchange(&issuer, flood, FLOOD_SECONDS, &[2]));
            thread::sleep(Duration::from_secs(5));
            exchange(&issuer, &tokens("b", USERS), FLOOD_SECONDS - 5, users_from)
        });
        let result = format!(
            "of new logins {}; slowest {:.0} ms, usually {:.0}; peak {:.0} MiB",
            users.summary(),
            users.milliseconds(100),
            usual.milliseconds(50),
            issuer.server.process.peak_memory_mib()
        );
        (format!("An issuer gets {name}"), result)
    };
    let others = [3, 4, 5, 6, 7];
    let cases: [(_, &[_], &[_]); 3] = [
        ("100 junk tokens a second", &junk, &others),
        ("80 tokens a second of a hanging domain", &hanging, &others),
        ("100 junk tokens a second from the users' own address", &junk, &[2]),
    ];
    cases.map(case).into()
}

/// Each token on a connection of its own, from 127.0.0.`host` for each of the `hosts` in turn.
fn exchange(issuer: &Issuer, tokens: &[String], seconds: usize, hosts: &[u8]) -> Outcomes {
    let clients = Vec::from_iter(hosts.iter().map(|host| {
        let builder = client().local_address(IpAddr::from([127, 0, 0, *host]));
        let builder = builder.http1_only().pool_max_idle_per_host(0);
        builder.build().expect("a client can be built")
    }));
    let audience = Issuer::audience("https://cluster.test:6443");
    let url = issuer.server.url("/token");
    let requests = tokens.iter().zip(clients.iter().cycle());
    let requests = requests.map(|(token, client)| {
        let request = client.post(&url).body(Issuer::form(token, &audience));
        request.header(CONTENT_TYPE, "application/x-www-form-urlencoded")
    });
    let gap = Duration::from_secs(seconds as u64) / tokens.len() as u32;
    RUNTIME.block_on(on_schedule(requests, gap, "access_token"))
}
