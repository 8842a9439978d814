//! The links from the kubeconfig to the cluster's answer.

use std::path::PathBuf;

use serde_json::Value;

use super::kubectl::{Cause, Failure, Kubectl};
use super::refusal::{Refusal, SEND_LINE};
use super::report::{self, Check, OrBroken, skew};
use super::token::{Subject, check_reach, claimed_time};
use crate::cache::{Entry, EntryKey};
use crate::environment::Environment;
use crate::error::{Error, Kind, Result};
use crate::invocation::{ContextFlags, Invocation};
use crate::kubeconfig::exec::{V1, V1BETA1};
use crate::kubeconfig::{self, Program, Section, Stanza};
use crate::obtain::{Request, ensure_never_had_issuer, obtain_for_cluster, obtain_for_issuer};
use crate::program;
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

impl Context<'_> {
    fn kubeconfig_line(&self, flags: &[&str]) -> String {
        let command = self.flags.command_line("keystone kubeconfig", &self.name);
        format!("{command} {}", shell_line(flags))
    }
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
            session.line_with_settings("kubeconfig"),
            shell_line(flags.args(context).into_iter().chain(more))
        )
    };
    let config = flags.read(environment)?;
    let context = config.context(flags.context.as_deref().or(config.current_context()));
    let none = || Error::usage("the kubeconfig has no current context");
    let context = context.and_then(|it| it.ok_or_else(none)).map_err(|error| {
        let choose = |name: &str| {
            let words = ["kubectl", "config", "use-context"].map(String::from).into_iter();
            let words = words.chain(flags.args(None)).chain(["--".to_owned(), name.to_owned()]);
            format!("to choose one, run: {}", shell_line(words))
        };
        error.with_hint(match Vec::from_iter(config.names(Section::Context))[..] {
            [] => fix_in(None, &["--server=https://HOST:6443", "--certificate-authority=FILE"]),
            [sole] => choose(sole),
            _ => choose("NAME"),
        })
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
        _ => return Err(format!("has an exec stanza whose apiVersion is not {V1BETA1}")),
    }
    let command = &stanza.command;
    let program = match command.contains(std::path::is_separator) {
        true => Some(user.resolve(command)).filter(|path| path.is_file()),
        false => program::find(command, environment),
    };
    program.ok_or_else(|| format!("runs {command}, which kubectl cannot find"))
}

pub struct Sent {
    /// What the cluster gets.
    entry: Entry,
    subject: Subject,
    issuer_skew: Option<String>,
}

/// Which token the cluster gets, and what its holder could do with it.
pub fn check_token(context: &Context, session: &Session) -> Result<Sent> {
    let request = Request::default().rechecked();
    let confined = obtain_for_issuer(session, request).or_broken(Check::Token)?;
    let subject = Subject::of(session, &confined).or_broken(Check::Token)?;
    let cluster = context.flags.recipient(context.environment);
    let issuer = session.login.issuer.clone().map_err(|it| session.with_hint_to_pin_issuer(it));
    let Some(issuer) = issuer.or_broken(Check::Issuer)? else {
        ensure_never_had_issuer(session, &cluster).or_broken(Check::Issuer)?;
        obtain_for_cluster(session, &cluster, Request::default()).or_broken(Check::Token)?;
        check_reach(session, "the cluster", &confined)?;
        if session.login.plain_token {
            Check::Issuer.warn("--plain-token sends this cluster a Keystone token")?;
        }
        return Ok(Sent { entry: confined, subject, issuer_skew: None });
    };
    check_reach(session, "the issuer", &confined)?;

    let pin = context.kubeconfig_line(&[&format!("--os-issuer-url={issuer}")]);
    if !context.provides_cluster_info {
        let error =
            Error::usage("the exec stanza lacks `provideClusterInfo: true`, which an issuer needs");
        return Err(Check::Issuer.broken(error.with_hint(format!("run: {pin}"))));
    }
    let entry = match obtain_for_cluster(session, &cluster, request).or_broken(Check::Issuer) {
        Err(error) if matches!(error.kind, Kind::Refused | Kind::NotAdmitted) => {
            subject.print_refusal(session)?;
            return Err(error.with_hint(format!("{SEND_LINE} the issuer's operators")));
        }
        outcome => outcome?,
    };
    let life = span(entry.metadata.life.left(session.now()));
    Check::Issuer.ok(format_args!("{issuer} gives the cluster a token for {life}"))?;
    report::detail(format_args!("audience: {}", cluster.audience?))?;
    let issuer_skew =
        claimed_time(&entry, "iat").and_then(|time| skew(time, subject.keystone_time(session)));
    if let Some(skew) = &issuer_skew {
        Check::Issuer.warn(format_args!("its clock is {skew}"))?;
    }
    let origin = session.login.settings.get(Key::IssuerUrl).map(|url| &url.origin);
    if let Some(origin) = origin.filter(|origin| !matches!(origin, Origin::Flag(_))) {
        Check::Issuer.warn(format_args!(
            "only {origin} names it, and without that the login fails; run: {pin}"
        ))?;
    }
    Ok(Sent { entry, subject, issuer_skew })
}

pub fn check_answer(context: &Context, session: &Session, sent: &Sent) -> Result<()> {
    let Some(program) = program::find("kubectl", context.environment) else {
        return Check::Cluster.warn("not checked: kubectl is not on PATH");
    };
    let Context { flags, name, server, .. } = context;
    let kubectl =
        Kubectl { program, context: flags.args(Some(name)), limit: session.login.timeout * 2 };
    // Every version has this path, and to be forbidden it one has to be known.
    let answer = kubectl.run(&["get", "--raw=/api"]);
    let answer = answer.map_err(|cause| Error::failed(format!("cannot run kubectl: {cause}")));
    match answer.or_broken(Check::Cluster)?.map_err(|failure| (failure.cause(), failure)) {
        Ok(_) | Err((Cause::Forbidden, _)) => {}
        Err((Cause::Unauthorized, _)) => {
            Check::Cluster.fail()?;
            let Sent { entry: sent, subject, issuer_skew } = sent;
            let (server_time, issuer_skew) = (kubectl.time_of_refusal(), issuer_skew.as_deref());
            return Refusal { session, server, server_time, sent, subject, issuer_skew }.explain();
        }
        Err((_, failure)) => return Err(Check::Cluster.broken(no_answer(context, &failure))),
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

fn no_answer(context: &Context, failure: &Failure) -> Error {
    let Context { flags, name, server, .. } = context;
    let hint = match failure.cause() {
        Cause::Certificate => format!(
            "to give it the cluster's CA, run: {}",
            context
                .kubeconfig_line(&[&format!("--server={server}"), "--certificate-authority=FILE"])
        ),
        Cause::Plugin => format!(
            "kubectl could not use the plugin; to see all that it says, run: {}",
            flags.command_line("get --raw=/api", name)
        ),
        _ => {
            "check the server's URL in the kubeconfig, your network or VPN, and HTTPS_PROXY".into()
        }
    };
    let said = failure.last_line();
    Error::failed(format!("kubectl got no answer from {server}: {said}")).with_hint(hint)
}
