//! `status`: every cached login. It reads only the cache's files: no keyring, network or prompt.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::describe::{self, Format};
use crate::cache::{Cache, KeptSecret, Metadata, Place, QualifiedName, Record, Stage, TokenScope};
use crate::environment::Environment;
use crate::error::Result;
use crate::invocation::{ContextFlags, Options, caches_of};
use crate::terminal::output::{self, note, span};

const TITLES: [&str; 7] = [
    "USER",
    "PROJECT",
    "KEYSTONE",
    "TIME LEFT",
    "STORE",
    "REMEMBERED",
    "CLUSTER GETS",
];
const CLUSTER_TITLES: [&str; 6] = [
    "USER",
    "PROJECT",
    "ISSUER",
    "TIME LEFT",
    "STORE",
    "AUDIENCE",
];
const NOTHING: &str = "-";

#[derive(clap::Args)]
pub struct Args {
    /// How to print them
    #[arg(long, short, value_enum, default_value_t, value_name = "FORMAT")]
    output: Format,

    #[command(flatten)]
    context: ContextFlags,
}

/// A token, or secrets that have outlasted their tokens.
struct Row {
    account: String,
    auth_url: String,
    user: Option<QualifiedName>,
    token: Option<(Metadata, Place)>,
    remembered: Vec<String>,
    /// The kind of the token that was last made from it for a cluster.
    cluster_gets: Option<Value>,
}

pub fn run(args: &Args, options: Options, environment: Environment) -> Result<()> {
    let now = environment.clock.now();
    let mut rows = Vec::new();
    for cache in caches_of(&args.context.every_invocation(options, environment)?)? {
        rows.extend(rows_of(&cache)?);
    }
    rows.sort_by_cached_key(|row| row.cells(now));
    match args.output {
        Format::Json => output::print_json(&rows.iter().map(|row| row.json(now)).collect()),
        Format::Text if rows.is_empty() => {
            note("No token is cached.");
            Ok(())
        }
        Format::Text => print_tables(&rows, now),
    }
}

fn print_tables(rows: &[Row], now: DateTime<Utc>) -> Result<()> {
    let (mut logins, mut of_clusters) = (Vec::new(), Vec::new());
    for row in rows {
        match row
            .token
            .as_ref()
            .and_then(|(token, _)| token.cluster.clone())
        {
            Some(target) => {
                let [user, project, _, left, store, ..] = row.cells(now);
                of_clusters.push([user, project, target.issuer, left, store, target.audience]);
            }
            None => logins.push(row.cells(now)),
        }
    }
    output::print_table(TITLES, &logins)?;
    if of_clusters.is_empty() {
        return Ok(());
    }
    output::print("\n")?;
    output::print_table(CLUSTER_TITLES, &of_clusters)
}

fn rows_of(cache: &Cache) -> Result<Vec<Row>> {
    let tokens = cache.records::<Metadata>()?;
    let row = |Record {
                   key, facts, place, ..
               }: &Record<Metadata>| {
        let is_made_from_it = |it: &&Record<Metadata>| match key.stage {
            Stage::Login => it.key.is_of_same_login(key) && it.key.stage > Stage::Login,
            _ => it.key == *key,
        };
        let made = tokens.iter().filter(is_made_from_it);
        Row {
            account: key.account.clone(),
            auth_url: facts.auth_url.clone(),
            user: Some(facts.user.clone()),
            token: Some((facts.clone(), place.clone())),
            remembered: Vec::new(),
            cluster_gets: (made.max_by_key(|it| it.facts.life.received_at))
                .map(|it| describe::kind(&it.facts)),
        }
    };
    let is_listed =
        |it: &&Record<Metadata>| matches!(it.key.stage, Stage::Login | Stage::Cluster(_));
    let mut rows: Vec<_> = tokens.iter().filter(is_listed).map(row).collect();
    for Record { key, facts, .. } in cache.records::<KeptSecret>()? {
        if rows.iter().all(|row| row.account != key.account) {
            rows.push(Row {
                account: key.account.clone(),
                auth_url: facts.auth_url,
                user: facts.user,
                token: None,
                remembered: Vec::new(),
                cluster_gets: None,
            });
        }
        for row in &mut rows {
            if row.account == key.account && !row.remembered.contains(&facts.kind) {
                row.remembered.push(facts.kind.clone());
            }
        }
    }
    Ok(rows)
}

impl Row {
    fn cells(&self, now: DateTime<Utc>) -> [String; 7] {
        let token = self.token.as_ref();
        let project = token.map(|(token, _)| match &token.scope {
            TokenScope::Project(project) => project.to_string(),
            other => other.to_string(),
        });
        let left = token.map(|(token, _)| match token.life.left(now) {
            left if left.is_zero() => "expired".to_owned(),
            left => span(left).to_string(),
        });
        [
            self.user.as_ref().map(ToString::to_string),
            project,
            Some(self.auth_url.clone()),
            left,
            token.map(|(_, place)| place.store().to_owned()),
            (!self.remembered.is_empty()).then(|| self.remembered.join(", ").replace('_', " ")),
            self.cluster_gets
                .as_ref()
                .and_then(Value::as_str)
                .map(str::to_owned),
        ]
        .map(|cell| cell.unwrap_or_else(|| NOTHING.to_owned()))
    }

    fn json(&self, now: DateTime<Utc>) -> Value {
        let mut json = match &self.token {
            Some((token, place)) => describe::in_full(token, place),
            None => json!({
                "expires_at": null,
                "user": self.user,
                "scope": null,
                "roles": [],
                "auth_url": self.auth_url,
                "cache": { "store": Place::Nowhere.store() },
            }),
        };
        let left = self.token.as_ref().map(|(token, _)| token.life.left(now));
        json["seconds_left"] = json!(left.unwrap_or_default().as_secs());
        json["remembered"] = json!(self.remembered);
        json["cluster_gets"] = json!(self.cluster_gets);
        json
    }
}
