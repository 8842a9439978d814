//! Which token the cluster gets, and what its holder could do with it.

use keystone_shared::Error::Refused;

use super::context::Context;
use super::report::{self, Check, OrBroken};
use crate::cache::{Entry, Metadata, TokenKind};
use crate::commands::describe;
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::invocation::ContextFlags;
use crate::obtain::{Request, obtain_for_cluster, obtain_for_issuer};
use crate::session::Session;
use crate::settings::{Key, Origin};
use crate::terminal::output::span;

/// The facts of the token that the cluster gets.
pub fn check(
    flags: &ContextFlags,
    context: &Context,
    session: &Session,
    environment: &Environment,
) -> Result<Metadata> {
    let request = Request::default().rechecked();
    let confined = obtain_for_issuer(session, request).or_broken(Check::Token)?;
    let cluster = flags.recipient(environment);
    let Some(issuer) = session.login.issuer.clone().or_broken(Check::Issuer)? else {
        obtain_for_cluster(session, &cluster, Request::default()).or_broken(Check::Token)?;
        check_reach(session, "the cluster", &confined)?;
        if session.login.plain_token {
            Check::Issuer.warn("--plain-token sends this cluster a Keystone token")?;
        }
        return Ok(confined.metadata);
    };
    check_reach(session, "the issuer", &confined)?;

    let pin = flags.command_line([
        "keystone",
        "kubeconfig",
        &format!("--context={}", context.name),
    ]);
    if !context.provides_cluster_info {
        let error =
            Error::usage("the exec stanza lacks `provideClusterInfo: true`, which an issuer needs");
        return Err(Check::Issuer.broken(error.with_hint(format!("run: {pin}"))));
    }
    let token = obtain_for_cluster(session, &cluster, request).or_broken(Check::Issuer)?;
    let life = span(token.metadata.life.left(session.now()));
    Check::Issuer.ok(format_args!(
        "{issuer} gives the cluster a token for {life}"
    ))?;
    report::detail(format_args!("audience: {}", cluster.audience?))?;
    let origin = session
        .login
        .settings
        .get(Key::IssuerUrl)
        .map(|url| &url.origin);
    if let Some(origin) = origin.filter(|origin| !matches!(origin, Origin::Flag(_))) {
        Check::Issuer.warn(format_args!(
            "only {origin} names it, and without that the login fails; run: {pin}"
        ))?;
    }
    Ok(token.metadata)
}

fn check_reach(
    session: &Session,
    holder: &str,
    Entry {
        token, metadata, ..
    }: &Entry,
) -> Result<()> {
    let finding = format!("{holder} gets {}", describe::in_words(metadata));
    match metadata.kind {
        TokenKind::Confined => Check::Token.ok(finding)?,
        TokenKind::Delegated => return Check::Token.ok(finding),
        _ => return Check::Token.warn(finding),
    }
    // The fixes that keep it from making a credential also keep it from listing them.
    let keystone = session.keystone()?;
    match keystone.run(
        keystone
            .client
            .list_application_credentials(token, &metadata.user.id),
    ) {
        Err(Refused { status: 403, .. }) => Ok(()),
        Ok(()) => Check::Token.warn(
            "this Keystone lets it make credentials that outlast a new password; ask the cloud's \
             operators for Keystone's security fixes of 2026",
        ),
        Err(error) => Check::Token.warn(format_args!(
            "not checked whether it can make credentials: {error}"
        )),
    }
}
