//! `share`: the command with which a teammate gets a context. It says nothing of who logs in.

use keystone_shared::{Ref, Scope};

use super::kubeconfig::{checked_server, parse_namespace};
use crate::error::{Error, Result};
use crate::invocation::{ContextFlags, Invocation};
use crate::kubeconfig::Authority;
use crate::obtain::{Request, obtain};
use crate::session::Session;
use crate::terminal::output::{self, printable, shell_line};

pub fn run(flags: &ContextFlags, invocation: &Invocation) -> Result<()> {
    let invocation = invocation.on_context(flags)?;
    let config = invocation.context.read(&invocation.environment)?;
    let context = config.context(invocation.context.context.as_deref())?.ok_or_else(|| {
        Error::usage("the kubeconfig has no current context").with_hint("choose one with --context")
    })?;
    let refusal =
        |why: &str| Error::usage(format!("cannot share the context {:?}: {why}", context.name));
    if !invocation.is_of_context && !invocation.flags.name_login(|_| false) {
        let command = invocation.context.command_line("keystone kubeconfig", context.name);
        return Err(refusal("it does not log in with this plugin, so its project is not known")
            .with_hint(format!("to make it do so, run: {command}")));
    }
    let server = checked_server(config.server_of(context)?).map_err(refusal)?;
    let cluster = config.cluster_of(context).ok_or_else(|| refusal("it has no cluster"))?;
    if cluster.is_unverified() {
        let command = invocation.context.command_line("keystone kubeconfig", context.name);
        let flag = shell_line([format!("--server={server}")]);
        return Err(refusal("it does not verify its server")
            .with_hint(format!("give it the CA: {command} {flag} --certificate-authority=FILE")));
    }
    let authority = Authority::of_entry(cluster)?;
    let authority = authority.as_ref().map(Authority::as_str);
    if authority.is_some_and(|data| data.len() > Authority::MAX_PASSED_BYTES) {
        return Err(refusal("its CA bundle is too large for a command line"));
    }
    let namespace = context.field("namespace").map(parse_namespace).transpose().map_err(refusal)?;

    let session = invocation.session()?;
    let issuer = session.login.issuer.clone()?;
    let values = [
        ("context", Some(context.name)),
        ("server", Some(&server)),
        ("tls-server-name", cluster.field("tls-server-name")),
        ("namespace", namespace.as_deref()),
        ("os-project-id", Some(&project_id(&session)?)),
        ("os-issuer-url", issuer.as_ref().map(|url| url.as_str())),
        ("certificate-authority-data", authority),
    ]
    .map(|(flag, value)| Some(format!("--{flag}={}", printable(value?))));
    let words = shell_line(values.into_iter().flatten());
    output::print(format!("kubectl keystone kubeconfig {words}\n"))
}

/// A name would need the project's domain, and may change.
fn project_id(session: &Session) -> Result<String> {
    if let Some(Scope::Project(Ref::Id(id))) = &session.login.scope {
        return Ok(id.clone());
    }
    let entry = obtain(session, Request::default())?;
    Ok(session.ensure_project(&entry.metadata)?.id.clone())
}
