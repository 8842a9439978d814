//! `whoami`: what Keystone said of the login that kubectl uses, and what its cluster gets.

use chrono::{DateTime, Utc};

use super::describe::{self, Args, Format, View};
use crate::cache::{Entry, Metadata, Place, TokenScope};
use crate::error::Result;
use crate::invocation::Invocation;
use crate::obtain::{Request, obtain, obtain_for_cluster};
use crate::terminal::output::{self, printable, span, warn};

pub fn run(args: &Args, invocation: &Invocation) -> Result<()> {
    let invocation = invocation.on_context(&args.context)?;
    let session = invocation.session()?;
    let Entry { metadata, place, .. } = obtain(&session, Request::default())?;
    let sent = obtain_for_cluster(
        &session,
        &invocation.context.recipient(&invocation.environment),
        Request::default(),
    );
    let cluster_token = sent.as_ref().ok().filter(|it| it.metadata.cluster.is_some());
    if args.output == Format::Json {
        let view = View {
            cluster_token: cluster_token
                .map(|it| View::in_full(&it.metadata, &it.place, Some(&it.metadata)).into()),
            ..View::in_full(&metadata, &place, sent.as_ref().ok().map(|it| &it.metadata))
        };
        if let Err(error) = &sent
            && metadata.project().is_some()
        {
            warn(format_args!("the cluster gets no token: {error}"));
        }
        return view.print();
    }
    let mut rows = rows(&metadata, &place, session.now());
    let gets = match &sent {
        Ok(token) => format!("gets {}", describe::kind(&token.metadata).1),
        Err(error) => format!("gets no token: {error}"),
    };
    rows.push(("Cluster", gets));
    if let Some(Entry { metadata, .. }) = cluster_token
        && let Some(target) = metadata.cluster.clone()
    {
        let until = ending(metadata, session.now());
        rows.extend([("Until", until), ("Issuer", target.issuer), ("Audience", target.audience)]);
    }
    let line = |(label, value): (&str, String)| format!("{label:<11}{}\n", printable(&value));
    output::print(rows.into_iter().map(line).collect::<String>())
}

fn ending(token: &Metadata, now: DateTime<Utc>) -> String {
    format!("{}, in {}", describe::expiry(token), span(token.life.left(now)))
}

fn rows(metadata: &Metadata, place: &Place, now: DateTime<Utc>) -> Vec<(&'static str, String)> {
    let Metadata { user, scope, .. } = metadata;
    let scope = match scope {
        TokenScope::Project(project) => format!("{scope}, id {}", project.id),
        _ => scope.to_string(),
    };
    vec![
        ("User", format!("{}, id {}", user.name, user.id)),
        ("Domain", format!("{}, id {}", user.domain.name, user.domain.id)),
        ("Scope", scope),
        (
            "Roles",
            if metadata.roles.is_empty() { "none".to_owned() } else { metadata.roles.join(", ") },
        ),
        ("Expires", ending(metadata, now)),
        ("Keystone", metadata.auth_url.clone()),
        ("Cached in", place.to_string()),
    ]
}
