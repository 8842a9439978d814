//! The cluster's answer, asked of kubectl itself, so that all of its rules and settings apply.

use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use super::context::Context;
use super::report::{self, Check, OrBroken};
use crate::cache::{Facts, TokenScope};
use crate::context::ContextFlags;
use crate::environment::Environment;
use crate::error::{Error, Result};
use crate::kubeconfig::find_on_path;
use crate::session::Session;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;
const MAX_QUOTED_CHARS: usize = 500;

pub fn check(
    flags: &ContextFlags,
    context: &Context,
    session: &Session,
    facts: &Facts,
    environment: &Environment,
) -> Result<()> {
    let Some(program) = find_on_path("kubectl", environment.raw("PATH")) else {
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
    if let Err(complaint) = answer.or_broken(Check::Cluster)?
        && !complaint.contains("(Forbidden)")
    {
        return Err(Check::Cluster.broken(explain(&complaint, server, facts)));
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

fn explain(complaint: &str, server: &str, facts: &Facts) -> Error {
    if complaint.contains("You must be logged in") {
        let project = match &facts.scope {
            TokenScope::Project(project) => project.id.as_str(),
            _ => "none",
        };
        return Error::failed(format!("Keystone accepts the token, but {server} does not")).with_hint(format!(
            "ask the cluster's operators whether its webhook reaches {}, and admits project {project} \
             and domain {}; a refusal is remembered for 2 minutes",
            facts.auth_url, facts.user.domain.id
        ));
    }
    let hint = if complaint.contains("x509:") {
        "give the cluster's CA: kubectl keystone kubeconfig --context=NAME --server=URL --certificate-authority=FILE"
    } else if complaint.contains("getting credentials") {
        "kubectl could not use the plugin; run `kubectl get --raw=/api` to see all that it says"
    } else {
        "check the server's URL in the kubeconfig, your network or VPN, and HTTPS_PROXY"
    };
    let last_line = complaint
        .lines()
        .rfind(|line| !line.trim().is_empty())
        .unwrap_or_default();
    let said: String = last_line.chars().take(MAX_QUOTED_CHARS).collect();
    Error::failed(format!("kubectl got no answer from {server}: {said}")).with_hint(hint)
}

struct Kubectl<'a> {
    program: PathBuf,
    flags: &'a ContextFlags,
    context: &'a Context,
    limit: Duration,
}

impl Kubectl<'_> {
    /// Its stdout, or its stderr if it fails.
    fn run(&self, args: &[&str]) -> io::Result<Result<String, String>> {
        let mut command = Command::new(&self.program);
        command
            .args(args)
            .arg(format!("--context={}", self.context.name));
        if let Some(file) = &self.flags.kubeconfig {
            command.arg("--kubeconfig").arg(file);
        }
        // Unlike a pipe, a file cannot fill up, or be held open by a grandchild.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        let mut child = command
            .stdin(Stdio::null())
            .stdout(stdout.try_clone()?)
            .stderr(stderr.try_clone()?)
            .spawn()?;
        let start = Instant::now();
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if start.elapsed() > self.limit {
                child.kill().and_then(|()| child.wait())?;
                return Ok(Err(format!("gave up after {:?}", self.limit)));
            }
            std::thread::sleep(Duration::from_millis(10));
        };
        let mut output = if status.success() { stdout } else { stderr };
        let mut bytes = Vec::new();
        output.rewind()?;
        output.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
        let text = String::from_utf8_lossy(&bytes).into_owned();
        Ok(if status.success() {
            Ok(text)
        } else {
            Err(text)
        })
    }
}
