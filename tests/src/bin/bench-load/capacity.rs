//! A healthy Keystone, and many tokens.

use std::path::Path;
use std::thread;
use std::time::Duration;

use crate::cloud::{Cloud, Mood};
use crate::traffic::{PERIOD, Rows, Subject, tokens};

pub fn aged(binary: &Path, incumbent: Option<&Path>) -> Rows {
    let (cloud, tokens) = (Cloud::start(), tokens("a", 600));
    let ours = Subject::knowing(binary, &cloud.url, &[], &tokens);
    let theirs = incumbent.map(|binary| Subject::start(binary, &cloud.url, &[]));
    let case = |(name, mood)| {
        cloud.set(mood);
        let median = |subject: &Subject| {
            let outcomes = subject.review(&tokens, PERIOD, 1);
            assert_eq!(outcomes.failures(), 0);
            outcomes.milliseconds(50)
        };
        let (own, other) = thread::scope(|scope| {
            let other = theirs.as_ref().map(|theirs| scope.spawn(|| median(theirs)));
            (median(&ours), other.map(|other| other.join().expect("it answers")))
        });
        let beside =
            other.map(|other| format!(", {:.2} times the incumbent's {other:.0} ms", own / other));
        (
            format!("An aged verdict, Keystone takes {name}"),
            format!("median {own:.0} ms{}", beside.unwrap_or_default()),
        )
    };
    [("100 to 300 ms", Mood::Healthy), ("50 ms", Mood::Takes(Duration::from_millis(50)))]
        .map(case)
        .into()
}

/// A new webhook meets the full load at once, as after a restart.
pub fn known(binary: &Path, count: usize, flags: &[&str]) -> Rows {
    let (cloud, tokens) = (Cloud::start(), tokens("a", count));
    let subject = Subject::start(binary, &cloud.url, &[&["--allow-all"], flags].concat());
    let (restart, steady) =
        (subject.review(&tokens, PERIOD, 1), subject.review(&tokens, PERIOD, 1));
    let memory = subject.webhook.process.peak_memory_mib();
    let cache = subject.webhook.metric("cache_bytes") / f64::from(1 << 20);
    vec![
        (format!("The first 31 s after a restart, {count} tokens"), restart.summary()),
        (
            format!("{count} known tokens, each every 31 s"),
            format!(
                "{}; 99th percentile {:.0} ms; peak {memory:.0} MiB, cache {cache:.0} MiB",
                steady.summary(),
                steady.milliseconds(99)
            ),
        ),
    ]
}

/// A tenth of the active tokens fall due together, while the others go on.
pub fn burst(binary: &Path) -> Rows {
    let (cloud, tokens) = (Cloud::start(), tokens("a", 10_000));
    let subject = Subject::knowing(binary, &cloud.url, &[], &tokens);
    let (due, rest) = tokens.split_at(1000);
    let (burst, others) = thread::scope(|scope| {
        let others = scope.spawn(|| {
            thread::sleep(PERIOD / 10);
            subject.review(rest, PERIOD * 9 / 10, 1)
        });
        thread::sleep(PERIOD / 2);
        let burst = subject.review(due, Duration::ZERO, 1);
        (burst, others.join().expect("the reviews end"))
    });
    let result = format!(
        "{}; slowest {:.0} ms; of the others {}; peak {:.0} MiB",
        burst.summary(),
        burst.milliseconds(100),
        others.summary(),
        subject.webhook.process.peak_memory_mib()
    );
    vec![("1000 of 10000 verdicts due together".into(), result)]
}

pub fn junk(binary: &Path) -> Rows {
    let (cloud, known) = (Cloud::start(), tokens("a", 1000));
    let junk: Vec<_> = (0..31_000).map(|number| format!("junk{number}")).collect();
    let subject = Subject::knowing(binary, &cloud.url, &[], &known);
    let before = cloud.requests();
    let outcomes = thread::scope(|scope| {
        scope.spawn(|| subject.review(&junk, PERIOD, 1));
        subject.review(&known, PERIOD, 1)
    });
    let for_junk = cloud.requests() - before - 2 * known.len();
    let memory = subject.webhook.process.peak_memory_mib();
    let result = format!(
        "{for_junk} of 31000 reach Keystone; of known tokens {}; peak {memory:.0} MiB",
        outcomes.summary()
    );
    vec![("1000 junk tokens a second".into(), result)]
}

/// Junk and good tokens of the greatest length, beside known tokens of the usual one.
pub fn long(binary: &Path) -> Rows {
    let (cloud, known) = (Cloud::start(), tokens("a", 1000));
    let lengthen = |start: String| start.clone() + &"=".repeat((64 << 10) - start.len());
    let junk = Vec::from_iter((0..12_400).map(|number| lengthen(format!("junk{number}"))));
    let good = Vec::from_iter(tokens("b", 12_400).into_iter().map(lengthen));
    let subject = Subject::knowing(binary, &cloud.url, &[], &known);
    let flood = |(name, flood): (&str, Vec<String>)| {
        let outcomes = thread::scope(|scope| {
            scope.spawn(|| subject.review(&flood, PERIOD, 1));
            subject.review(&known, PERIOD, 1)
        });
        let memory = subject.webhook.process.peak_memory_mib();
        let result = format!("of known tokens {}; peak {memory:.0} MiB", outcomes.summary());
        (format!("400 {name} tokens of 64 KiB a second"), result)
    };
    [("junk", junk), ("new and good", good)].map(flood).into()
}
