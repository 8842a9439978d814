//! The cluster's answer, asked of kubectl itself, so that all of its rules and settings apply.

use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use serde_json::Value;

use super::context::Context;
use super::report::{self, Check, OrBroken};
use crate::cache::{ClusterTarget, Metadata, TokenScope};
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::invocation::ContextFlags;
use crate::program::{self, Access, Fault};
use crate::session::Session;

const MAX_QUOTED_CHARS: usize = 500;
const MAX_STDERR_BYTES: u64 = 1 << 20;

pub fn check(
    flags: &ContextFlags,
    context: &Context,
    session: &Session,
    sent: &Metadata,
    environment: &Environment,
) -> Result<()> {
    let Some(program) = program::find("kubectl", environment) else {
        return Check::Cluster.warn("not checked: kubectl is not on PATH");
    };
    let kubectl = Kubectl {
        program,
        flags,
        context,
        limit: session.login.timeout * 2,
    };
    let server = &context.server;
    // Every version has this path, and to be forbidden it one has to be known.
    let answer = kubectl.run(&["get", "--raw=/api"]);
    let answer = answer.map_err(|cause| Error::failed(format!("cannot run kubectl: {cause}")));
    if let Err(failure) = answer.or_broken(Check::Cluster)?
        && failure.cause != Cause::Forbidden
    {
        return Err(Check::Cluster.broken(explain(&failure, server, sent)));
    }
    let review = kubectl
        .run(&["auth", "whoami", "--output=json"])
        .ok()
        .and_then(Result::ok);
    let review: Value = review
        .and_then(|text| serde_json::from_str(&text).ok())
        .unwrap_or_default();
    let user = &review["status"]["userInfo"];
    let Some(name) = user["username"].as_str() else {
        return Check::Cluster.ok(format_args!("{server} accepts the token"));
    };
    Check::Cluster.ok(format_args!("{server} knows you as {name}"))?;
    let groups: Vec<_> = user["groups"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
        .collect();
    report::detail(format_args!("groups: {}", groups.join(", ")))
}

fn explain(failure: &Failure, server: &str, metadata: &Metadata) -> Error {
    if failure.cause == Cause::Unauthorized {
        let project = match &metadata.scope {
            TokenScope::Project(project) => project.id.as_str(),
            _ => "none",
        };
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
            last_line: last_line
                .unwrap_or_default()
                .chars()
                .take(MAX_QUOTED_CHARS)
                .collect(),
        }
    }
}

struct Kubectl<'a> {
    program: PathBuf,
    flags: &'a ContextFlags,
    context: &'a Context,
    limit: Duration,
}

impl Kubectl<'_> {
    /// Its stdout, or why it failed.
    fn run(&self, args: &[&str]) -> io::Result<Result<String, Failure>> {
        let mut command = Command::new(&self.program);
        command
            .args(args)
            .arg(format!("--context={}", self.context.name));
        if let Some(file) = &self.flags.kubeconfig {
            command.arg("--kubeconfig").arg(file);
        }
        let mut stderr = tempfile::tempfile()?;
        let access = Access::Detached {
            stderr: stderr.try_clone()?.into(),
        };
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
