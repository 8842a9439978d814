//! The links from the kubeconfig to the cluster's answer.

use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use keystone_shared::Error::Refused;
use serde_json::Value;

use super::report::{self, Check, OrBroken};
use crate::cache::{ClusterTarget, Entry, EntryKey, Metadata, TokenKind};
use crate::commands::describe;
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::invocation::{ContextFlags, Invocation};
use crate::kubeconfig::exec::{V1, V1BETA1};
use crate::kubeconfig::{self, Program, Stanza};
use crate::obtain::{Request, obtain_for_cluster, obtain_for_issuer};
use crate::program::{self, Access, Fault};
use crate::session::Session;
use crate::settings::{Flags, Key, Origin};
use crate::terminal::output::{shell_line, span};

pub struct Context<'a> {
    flags: &'a ContextFlags,
    /// The shell's, without the stanza's variables.
    environment: &'a Environment,
    name: String,
    server: String,
    provides_cluster_info: bool,
}

/// Whether kubectl would run this plugin. A context that stands for another login is none of our business.
pub fn check_context<'a>(
    own: &'a Invocation,
    flags: &'a ContextFlags,
    session: &Session,
) -> Result<Option<Context<'a>>> {
    let environment = &own.environment;
    let fix_in = |context: Option<&str>, more: &[&str]| {
        let more = more.iter().map(ToString::to_string);
        format!(
            "run: {} {}",
            session.command_line("kubeconfig"),
            shell_line(flags.args(context).into_iter().chain(more))
        )
    };
    let config = flags.read(environment)?;
    let context = config
        .context(flags.context.as_deref().or(config.current_context()))
        .map_err(|error| error.with_hint("choose one with `kubectl config use-context`"))?
        .ok_or_else(|| {
            Error::usage("the kubeconfig has no current context").with_hint(fix_in(
                None,
                &["--server=https://HOST:6443", "--certificate-authority=FILE"],
            ))
        })?;
    let name = context.name;
    let fix = |more: &[&str]| fix_in(Some(name), more);
    let server = config
        .server_of(context)
        .map_err(|error| error.with_hint(fix(&["--server=https://HOST:6443"])))?;
    let faulty =
        |fault: String| Error::usage(format!("the context {name:?} {fault}")).with_hint(fix(&[]));

    let ours = config.user_of(context).and_then(|user| Some((user, Stanza::of(user)?)));
    let ours = ours.filter(|(_, stanza)| stanza.plugin_args().is_some());
    let (user, stanza) =
        ours.ok_or_else(|| faulty("does not log in with this plugin".to_owned()))?;
    let program = runnable(user, &stanza, environment).map_err(faulty)?;

    let (is_compatible, holds_secret) =
        (stanza.program() == Program::Compatible, stanza.holds_secret());
    let provides_cluster_info = stanza.provides_cluster_info;
    let its_own = Invocation { flags: Flags::default(), ..own.clone() }
        .on_stanza(stanza)
        .and_then(|invocation| invocation.session());
    let identity = |it: &Session| (EntryKey::of(&it.login), it.login.issuer.clone().ok());
    if !its_own.is_ok_and(|its_own| identity(&its_own) == identity(session)) {
        let doctor = flags.command_line("keystone doctor", name);
        Check::Kubeconfig.warn(format_args!(
            "the context {name:?} has other settings; to check it, run: {doctor}"
        ))?;
        return Ok(None);
    }

    Check::Kubeconfig.ok(format_args!("context {name:?} in {}", context.file.display()))?;
    let this_program = std::env::current_exe().and_then(|path| path.canonicalize()).ok();
    if is_compatible && program.canonicalize().ok() != this_program {
        let program = program.display();
        Check::Kubeconfig
            .warn(format_args!("it runs {program}, not this program; {}", fix(&[])))?;
    }
    if config.cluster_of(context).is_some_and(|cluster| cluster.is_unverified()) {
        Check::Kubeconfig.warn(format_args!(
            "its cluster has insecure-skip-tls-verify, so anyone on the way can take your token; {}",
            fix(&[&format!("--server={server}"), "--certificate-authority=FILE"])
        ))?;
    }
    if holds_secret {
        Check::Kubeconfig.warn(format_args!("its exec stanza holds a secret; {}", fix(&[])))?;
    }
    Ok(Some(Context {
        flags,
        environment,
        name: name.to_owned(),
        server: server.to_owned(),
        provides_cluster_info,
    }))
}

/// The file that kubectl would run, or what keeps it from doing so.
fn runnable(
    user: kubeconfig::Entry<'_>,
    stanza: &Stanza,
    environment: &Environment,
) -> Result<PathBuf, String> {
    if let Some(key) = user.other_credential() {
        return Err(format!("has a user with `{key}`, which kubectl uses in place of this plugin"));
    }
    let field = |key| user.get("exec")?.field(key);
    match (field("apiVersion"), field("interactiveMode")) {
        (Some(V1), Some(_)) | (Some(V1BETA1), _) => {}
        (Some(V1), None) => return Err("has an exec stanza without `interactiveMode`".to_owned()),
        _ => return Err(format!("has an exec stanza whose apiVersion is not {V1}")),
    }
    let command = &stanza.command;
    let program = match command.contains(std::path::is_separator) {
        true => Some(user.resolve(command)).filter(|path| path.is_file()),
        false => program::find(command, environment),
    };
    program.ok_or_else(|| format!("runs {command}, which kubectl cannot find"))
}

/// Which token the cluster gets, and what its holder could do with it.
pub fn check_token(context: &Context, session: &Session) -> Result<Metadata> {
    let request = Request::default().rechecked();
    let confined = obtain_for_issuer(session, request).or_broken(Check::Token)?;
    let cluster = context.flags.recipient(context.environment);
    let Some(issuer) = session.login.issuer.clone().or_broken(Check::Issuer)? else {
        obtain_for_cluster(session, &cluster, Request::default()).or_broken(Check::Token)?;
        check_reach(session, "the cluster", &confined)?;
        if session.login.plain_token {
            Check::Issuer.warn("--plain-token sends this cluster a Keystone token")?;
        }
        return Ok(confined.metadata);
    };
    check_reach(session, "the issuer", &confined)?;

    let pin = context.flags.command_line("keystone kubeconfig", &context.name);
    if !context.provides_cluster_info {
        let error =
            Error::usage("the exec stanza lacks `provideClusterInfo: true`, which an issuer needs");
        return Err(Check::Issuer.broken(error.with_hint(format!("run: {pin}"))));
    }
    let token = obtain_for_cluster(session, &cluster, request).or_broken(Check::Issuer)?;
    let life = span(token.metadata.life.left(session.now()));
    Check::Issuer.ok(format_args!("{issuer} gives the cluster a token for {life}"))?;
    report::detail(format_args!("audience: {}", cluster.audience?))?;
    let origin = session.login.settings.get(Key::IssuerUrl).map(|url| &url.origin);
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
    Entry { token, metadata, .. }: &Entry,
) -> Result<()> {
    let finding = format!("{holder} gets {}", describe::kind(metadata).1);
    match metadata.kind {
        TokenKind::Confined => Check::Token.ok(finding)?,
        TokenKind::Delegated => return Check::Token.ok(finding),
        _ => return Check::Token.warn(finding),
    }
    // The fixes that keep it from making a credential also keep it from listing them.
    let keystone = session.keystone()?;
    match keystone.run(keystone.client.list_application_credentials(token, &metadata.user.id)) {
        Err(Refused { status: 403, .. }) => Ok(()),
        Ok(()) => Check::Token.warn(
            "this Keystone lets it make credentials that outlast a new password; ask the cloud's \
             operators for Keystone's security fixes of 2026",
        ),
        Err(error) => {
            Check::Token.warn(format_args!("not checked whether it can make credentials: {error}"))
        }
    }
}

const MAX_QUOTED_CHARS: usize = 500;
const MAX_STDERR_BYTES: u64 = 1 << 20;

/// The cluster's answer, asked of kubectl itself, so that all of its rules and settings apply.
pub fn check_answer(context: &Context, session: &Session, sent: &Metadata) -> Result<()> {
    let Some(program) = program::find("kubectl", context.environment) else {
        return Check::Cluster.warn("not checked: kubectl is not on PATH");
    };
    let kubectl = Kubectl { program, context, limit: session.login.timeout * 2 };
    let server = &context.server;
    // Every version has this path, and to be forbidden it one has to be known.
    let answer = kubectl.run(&["get", "--raw=/api"]);
    let answer = answer.map_err(|cause| Error::failed(format!("cannot run kubectl: {cause}")));
    if let Err(failure) = answer.or_broken(Check::Cluster)?
        && failure.cause != Cause::Forbidden
    {
        return Err(Check::Cluster.broken(explain(&failure, server, sent)));
    }
    let review = kubectl.run(&["auth", "whoami", "--output=json"]).ok().and_then(Result::ok);
    let review: Value =
        review.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default();
    let user = &review["status"]["userInfo"];
    let Some(name) = user["username"].as_str() else {
        return Check::Cluster.ok(format_args!("{server} accepts the token"));
    };
    Check::Cluster.ok(format_args!("{server} knows you as {name}"))?;
    let groups: Vec<_> =
        user["groups"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
    report::detail(format_args!("groups: {}", groups.join(", ")))
}

fn explain(failure: &Failure, server: &str, metadata: &Metadata) -> Error {
    if failure.cause == Cause::Unauthorized {
        let project = metadata.project().map_or("none", |it| &it.id);
        if let Some(ClusterTarget { audience, .. }) = &metadata.cluster {
            return Error::failed(format!("the issuer gives a token, but {server} does not accept it")).with_hint(format!(
                "ask the cluster's operators whether it trusts that issuer, admits project {project} and \
                 domain {}, and has this audience: {audience}",
                metadata.user.domain.id
            ));
        }
        return Error::failed(format!("Keystone accepts the token, but {server} does not")).with_hint(format!(
            "ask the cluster's operators whether its webhook reaches {}, and admits project {project} \
             and domain {}; a refusal is remembered for 2 minutes",
            metadata.auth_url, metadata.user.domain.id
        ));
    }
    let hint = match failure.cause {
        Cause::Certificate => {
            "give the cluster's CA: kubectl keystone kubeconfig --context=NAME --server=URL --certificate-authority=FILE"
        }
        Cause::Plugin => {
            "kubectl could not use the plugin; run `kubectl get --raw=/api` to see all that it says"
        }
        _ => "check the server's URL in the kubeconfig, your network or VPN, and HTTPS_PROXY",
    };
    let said = &failure.last_line;
    Error::failed(format!("kubectl got no answer from {server}: {said}")).with_hint(hint)
}

struct Failure {
    cause: Cause,
    last_line: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Cause {
    Forbidden,
    Unauthorized,
    Certificate,
    Plugin,
    Other,
}

impl Failure {
    /// kubectl has one exit status for all causes, so its words are all that tells them apart.
    fn of(stderr: &str) -> Self {
        const SIGNS: [(&str, Cause); 4] = [
            ("(Forbidden)", Cause::Forbidden),
            ("You must be logged in", Cause::Unauthorized),
            ("x509:", Cause::Certificate),
            ("getting credentials", Cause::Plugin),
        ];
        let sign = SIGNS.into_iter().find(|(words, _)| stderr.contains(words));
        let last_line = stderr.lines().rfind(|line| !line.trim().is_empty());
        Self {
            cause: sign.map_or(Cause::Other, |(_, cause)| cause),
            last_line: last_line.unwrap_or_default().chars().take(MAX_QUOTED_CHARS).collect(),
        }
    }
}

struct Kubectl<'a> {
    program: PathBuf,
    context: &'a Context<'a>,
    limit: Duration,
}

impl Kubectl<'_> {
    /// Its stdout, or why it failed.
    fn run(&self, args: &[&str]) -> io::Result<Result<String, Failure>> {
        let mut command = Command::new(&self.program);
        command.args(args).args(self.context.flags.args(Some(&self.context.name)));
        let mut stderr = tempfile::tempfile()?;
        let access = Access::Detached { stderr: stderr.try_clone()?.into() };
        Ok(match program::run(command, access, self.limit) {
            Ok(stdout) => Ok(String::from_utf8_lossy(&stdout).into_owned()),
            Err(Fault::NotRun(cause)) => return Err(cause),
            Err(Fault::Failed(_)) => {
                let mut said = Vec::new();
                stderr.rewind()?;
                stderr.take(MAX_STDERR_BYTES).read_to_end(&mut said)?;
                Err(Failure::of(&String::from_utf8_lossy(&said)))
            }
            Err(Fault::TimedOut(limit)) => Err(Failure::of(&format!("gave up after {limit:?}"))),
            Err(fault @ Fault::TooLong) => Err(Failure::of(&format!("it {fault}"))),
        })
    }
}
