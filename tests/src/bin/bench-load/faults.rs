//! A Keystone with a bad node, a dead domain, or an outage.

use std::path::Path;
use std::thread;
use std::time::Duration;

use axum::http::StatusCode;

use crate::cloud::{Cloud, Mood};
use crate::traffic::{PERIOD, Rows, Subject, tokens};

/// Runs the cases side by side, each with its own Keystone and a webhook that knows `tokens`.
fn side_by_side(
    binary: &Path,
    flags: &[&str],
    tokens: &[String],
    cases: &[(&str, Mood)],
    measure: impl Fn(&Subject, &Cloud) -> String + Sync,
) -> Rows {
    let run = |(name, mood): &(&str, Mood)| {
        let cloud = Cloud::start();
        let subject = Subject::knowing(binary, &cloud.url, flags, tokens);
        cloud.set(*mood);
        (name.to_string(), measure(&subject, &cloud))
    };
    thread::scope(|scope| {
        let runs: Vec<_> = cases.iter().map(|case| scope.spawn(|| run(case))).collect();
        runs.into_iter().map(|run| run.join().expect("the case ends")).collect()
    })
}

pub fn bad_node(binary: &Path) -> Rows {
    let cases = [
        ("One request in three hangs", Mood::Fails(1, None)),
        ("One in three gets 503", Mood::Fails(1, Some(StatusCode::SERVICE_UNAVAILABLE))),
        ("One in three gets a wrong 401", Mood::Fails(1, Some(StatusCode::UNAUTHORIZED))),
    ];
    let tokens = tokens("a", 3000);
    side_by_side(binary, &[], &tokens, &cases, |subject, _| {
        subject.review(&tokens, PERIOD, 1).summary()
    })
}

pub fn domain(binary: &Path) -> Rows {
    let (dead, others) = (tokens("ldap", 310), tokens("a", 1000));
    let measure = |subject: &Subject, _: &Cloud| {
        thread::sleep(PERIOD);
        thread::scope(|scope| {
            scope.spawn(|| subject.review(&dead, PERIOD, 1));
            format!("of the others, {}", subject.review(&others, PERIOD, 1).summary())
        })
    };
    let case = [("One domain hangs, at 10 reviews a second", Mood::DomainHangs(None))];
    side_by_side(binary, &[], &[&dead[..], &others].concat(), &case, measure)
}

pub fn slow(binary: &Path) -> Rows {
    let (known, new) = (tokens("a", 8 * 31), tokens("b", 8 * 31));
    let case =
        [("Keystone takes 2.5 s, at 8 reviews a second", Mood::Takes(Duration::from_millis(2500)))];
    side_by_side(binary, &[], &known, &case, |subject, _| {
        let [known, new] = [&known, &new].map(|tokens| subject.review(tokens, PERIOD, 1).summary());
        format!("{known}; of new tokens, {new}")
    })
}

pub fn outage(binary: &Path) -> Rows {
    let cases = [
        ("A full outage, hanging", Mood::Fails(3, None)),
        ("A full outage, with 503", Mood::Fails(3, Some(StatusCode::SERVICE_UNAVAILABLE))),
    ];
    let tokens = tokens("a", 300);
    side_by_side(binary, &[], &tokens, &cases, |subject, cloud| {
        let before = cloud.requests();
        let reviews = subject.review(&tokens, PERIOD, 1).0.len();
        format!(
            "{:.1} requests for each review",
            (cloud.requests() - before) as f64 / reviews as f64
        )
    })
}

pub fn grace(binary: &Path, minutes: u32) -> Rows {
    let names = ["hanging", "with 503"]
        .map(|how| format!("An outage of {minutes} minutes, {how}, with a grace of 15"));
    let cases = [
        (&*names[0], Mood::Fails(3, None)),
        (&*names[1], Mood::Fails(3, Some(StatusCode::SERVICE_UNAVAILABLE))),
    ];
    let (known, new) = (tokens("a", 10_000), tokens("b", 100));
    side_by_side(binary, &["--outage-grace=15m"], &known, &cases, |subject, cloud| {
        let periods = (minutes * 60).div_ceil(PERIOD.as_secs() as u32);
        let during = subject.review(&known, PERIOD, periods);
        let strangers = subject.review(&new, Duration::from_secs(5), 1);
        cloud.set(Mood::Healthy);
        let after = subject.review(&known, PERIOD, 1);
        format!(
            "{}, slowest {:.1} s; {} new tokens get in; afterwards {}; peak {:.0} MiB",
            during.summary(),
            during.milliseconds(100) / 1e3,
            new.len() - strangers.failures(),
            after.summary(),
            subject.webhook.process.peak_memory_mib()
        )
    })
}
