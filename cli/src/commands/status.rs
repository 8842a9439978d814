//! `status`: every cached login. It reads only the cache's files: no keyring, network or prompt.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::json;

use super::describe::{Args, Details, Format, View};
use crate::cache::{EntryKey, KeptSecret, Metadata, Place, Record, Stage, TokenScope};
use crate::error::Result;
use crate::invocation::Invocation;
use crate::terminal::output::{self, note, span};

const TITLES: [&str; 7] =
    ["USER", "PROJECT", "KEYSTONE", "TIME LEFT", "STORE", "REMEMBERED", "CLUSTER GETS"];
const CLUSTER_TITLES: [&str; 6] = ["USER", "PROJECT", "ISSUER", "TIME LEFT", "STORE", "AUDIENCE"];
const NOTHING: &str = "-";

pub fn run(args: &Args, invocation: &Invocation) -> Result<()> {
    let now = invocation.environment.clock.now();
    let mut stored = Vec::new();
    for cache in invocation.every_cache(&args.context)?.1 {
        stored.push((cache.records()?, cache.records()?));
    }
    let mut views: Vec<_> =
        stored.iter().flat_map(|(tokens, secrets)| views(tokens, secrets, now)).collect();
    views.sort_by_cached_key(cells);
    if args.output == Format::Json {
        return output::print_json(&json!(views));
    }
    if views.is_empty() {
        note("No token is cached.");
        return Ok(());
    }
    let logins = views.iter().filter(|view| view.cluster.is_none());
    output::print_table(TITLES, &Vec::from_iter(logins.map(cells)))?;
    let of_cluster = |view: &View| {
        let ([user, project, _, left, store, ..], target) = (cells(view), view.cluster?.clone());
        Some([user, project, target.issuer, left, store, target.audience])
    };
    let of_clusters = Vec::from_iter(views.iter().filter_map(of_cluster));
    if of_clusters.is_empty() {
        return Ok(());
    }
    output::print("\n")?;
    output::print_table(CLUSTER_TITLES, &of_clusters)
}

/// One for each login or cluster token, and one for an account whose secrets have outlasted its tokens.
fn views<'a>(
    tokens: &'a [Record<Metadata>],
    secrets: &'a [Record<KeptSecret>],
    now: DateTime<Utc>,
) -> Vec<View<'a>> {
    let remembered = |keys: &[&EntryKey]| {
        let own = secrets.iter().filter(|it| keys.iter().any(|key| it.key.account == key.account));
        Some(own.map(|it| it.facts.kind.as_str()).collect())
    };
    let is_listed =
        |it: &&Record<Metadata>| matches!(it.key.stage, Stage::Login | Stage::Cluster(_));
    let mut listed = Vec::from_iter(tokens.iter().filter(is_listed));
    listed.sort_by_key(|it| Reverse(it.facts.life.ends_at));
    let mut accounts = BTreeSet::from_iter(listed.iter().map(|it| &it.key.account));
    let mut views = Vec::new();
    while let Some(&record) = listed.first() {
        let twins = listed.extract_if(.., |other| is_same_login(record, other));
        let keys = Vec::from_iter(twins.map(|it| &it.key));
        let is_sent = |it: &&Record<Metadata>| {
            keys.iter().any(|&key| match key.stage {
                Stage::Login => it.key.is_of_same_login(key) && it.key.stage > Stage::Login,
                _ => it.key == *key,
            })
        };
        let sent = tokens.iter().filter(is_sent).max_by_key(|it| it.facts.life.received_at);
        views.push(View {
            seconds_left: Some(record.facts.life.left(now).as_secs()),
            remembered: remembered(&keys),
            ..View::in_full(&record.facts, &record.place, sent.map(|it| &it.facts))
        });
    }
    for Record { key, facts, .. } in secrets.iter().filter(|it| accounts.insert(&it.key.account)) {
        let details = Details {
            roles: &[],
            auth_url: &facts.auth_url,
            cache: &Place::Nowhere,
            cluster_gets: None,
        };
        views.push(View {
            user: facts.user.as_ref(),
            details: Some(details),
            seconds_left: Some(0),
            remembered: remembered(&[key]),
            ..View::default()
        });
    }
    views
}

/// Settings may name one user or project by id or by name, and each spelling has its own token.
/// Two credentials of one user are two logins.
fn is_same_login(one: &Record<Metadata>, other: &Record<Metadata>) -> bool {
    fn identity(record: &Record<Metadata>) -> impl PartialEq {
        let Record { key, facts, place, .. } = record;
        let credential = facts.grant.as_ref().filter(|it| it.is_delegated).map(|_| &key.account);
        (&facts.auth_url, &facts.user.id, &facts.scope, &facts.cluster, credential, place.store())
    }
    identity(one) == identity(other)
}

fn cells(view: &View) -> [String; 7] {
    let of_token = view.details.as_ref().filter(|_| view.scope.is_some());
    let project = view.scope.map(|scope| match scope {
        TokenScope::Project(project) => project.to_string(),
        other => other.to_string(),
    });
    let left = of_token.and(view.seconds_left).map(|seconds| match seconds {
        0 => "expired".to_owned(),
        _ => span(Duration::from_secs(seconds)).to_string(),
    });
    let remembered = view.remembered.iter().flatten().map(|kind| kind.replace('_', " "));
    [
        view.user.map(ToString::to_string),
        project,
        view.details.as_ref().map(|it| it.auth_url.to_owned()),
        left,
        of_token.map(|it| it.cache.store().to_owned()),
        remembered.reduce(|all, next| format!("{all}, {next}")),
        of_token.and_then(|it| it.cluster_gets).map(str::to_owned),
    ]
    .map(|cell| cell.unwrap_or_else(|| NOTHING.to_owned()))
}
