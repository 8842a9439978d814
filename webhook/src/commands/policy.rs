//! The subcommands `policy check` and `policy explain`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use clap::{Args, Subcommand};
use keystone_shared::text::shell_word;

use super::compat::Program;
use super::{UsageError, print};
use crate::document::{Document, Findings};
use crate::identity::names::is_shaped_like_id;
use crate::policy::{BuiltIn, Policy, Request, ResourceRequest, Subject, explain};

const CHECK_EXAMPLES: &str = "\
Examples:
  keystone-webhook policy check policy.json
  kubectl -n kube-system get configmap k8s-auth-policy -o jsonpath='{.data.policies}' \\
    | keystone-webhook policy check /dev/stdin";

const EXPLAIN_EXAMPLES: &str = "\
Examples:
  keystone-webhook policy explain policy.json --project demo --role member -n dev create pods/exec
  keystone-webhook policy explain policy.json --project demo --user alice list deployments.apps
  keystone-webhook policy explain policy.json --project demo get /healthz";

#[derive(Subcommand)]
pub enum PolicyCommand {
    /// List a policy's errors, warnings and differences from k8s-keystone-auth; exit 1 if the server would refuse it
    #[command(after_help = CHECK_EXAMPLES)]
    Check {
        /// The policy (JSON)
        file: PathBuf,
        /// Exit 1 on warnings too
        #[arg(long)]
        strict: bool,
    },
    /// Name the rule that allows a request, or say why none does and exit 1
    #[command(after_help = EXPLAIN_EXAMPLES)]
    Explain(Box<ExplainOptions>),
}

#[derive(Args)]
pub struct ExplainOptions {
    /// The policy (JSON)
    file: PathBuf,
    /// Such as get, list, create or delete
    verb: String,
    /// RESOURCE[.API_GROUP][/SUBRESOURCE] as kubectl names it, or a path that starts with /
    target: String,
    /// The request's namespace [default: none, as for a node or for all namespaces]
    #[arg(short, long, value_name = "NAME")]
    namespace: Option<String>,
    /// The token's project, by name or id; give both if the policy uses both
    #[arg(long, value_name = "NAME|ID", required = true)]
    project: Vec<String>,
    /// The user, by name or id; give both if the policy uses both
    #[arg(long, value_name = "NAME|ID")]
    user: Vec<String>,
    /// A role in the project, implied ones included (repeatable)
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    role: Vec<String>,
    /// A group, as `kubectl auth whoami` shows it (repeatable)
    #[arg(long, value_name = "NAME")]
    group: Vec<String>,
}

impl PolicyCommand {
    /// Prints the report. The exit status is 1 if the answer is no.
    pub fn run(self, program: Program) -> anyhow::Result<ExitCode> {
        let (passed, report) = match self {
            Self::Check { file, strict } => check(&file, strict, program)?,
            Self::Explain(options) => options.answer()?,
        };
        print(report.as_bytes()).context("cannot write to stdout")?;
        Ok(ExitCode::from(u8::from(!passed)))
    }
}

fn check(file: &Path, strict: bool, program: Program) -> anyhow::Result<(bool, String)> {
    let (policy, Findings { errors, warnings }) = Policy::from_file(file)?;
    let name = file.display().to_string();
    let mut report = String::new();
    for (origin, note) in policy.differences(program == Program::Incumbent) {
        let (line, rule) = (origin.line, origin.rule);
        report += &format!("note: {name}:{line}: rule {rule}: {note}\n");
    }
    for (severity, findings) in [("warning", &warnings), ("error", &errors)] {
        report.extend(findings.located(&name).map(|finding| format!("{severity}: {finding}\n")));
    }
    let counts =
        [(policy.rules(), "rule"), (errors.count(), "error"), (warnings.count(), "warning")];
    let counts =
        counts.map(|(count, noun)| format!("{count} {noun}{}", if count == 1 { "" } else { "s" }));
    report += &format!("{name}: {}\n", counts.join(", "));
    Ok((errors.count() == 0 && !(strict && warnings.count() > 0), report))
}

impl ExplainOptions {
    fn answer(&self) -> anyhow::Result<(bool, String)> {
        // Exit status 1 is the answer "no", so a policy that gives no answer is wrong usage.
        let name = self.file.display().to_string();
        let list_all = format!("run: keystone-webhook policy check {}", shell_word(&name));
        let (policy, findings) = Policy::from_file(&self.file)
            .map_err(|error| UsageError::new(error.to_string(), "name a policy's file"))?;
        if let Some(error) = findings.errors.first(&name) {
            return Err(UsageError::new(error, list_all).into());
        }

        let (project_ids, project_names): (Vec<_>, Vec<_>) =
            self.project.iter().cloned().partition(|project| is_shaped_like_id(project));
        let user = |by_id| {
            self.user
                .iter()
                .rfind(|user| is_shaped_like_id(user) == by_id)
                .map_or("", String::as_str)
        };
        let subject = Subject {
            user_name: user(false),
            user_id: user(true),
            // A project's id is always one of its users' groups.
            groups: &[self.group.as_slice(), &project_ids].concat(),
            roles: &self.role,
            project_names: &project_names,
            project_ids: &project_ids,
        };
        let (allowed, mut text) = explain(&policy, &subject, &self.request()?);
        if !allowed && findings.warnings.count() > 0 {
            text += &format!("The policy has warnings; {list_all}\n");
        }
        Ok((allowed, text))
    }

    /// The one that kubectl would send.
    fn request(&self) -> Result<Request<'_>, UsageError> {
        let (verb, target) = (self.verb.as_str(), self.target.as_str());
        if target.starts_with('/') {
            return Ok(Request::Path { verb, path: target });
        }
        let namespace = self.namespace.as_deref().unwrap_or_default();
        let (name, subresource) = target.split_once('/').unwrap_or((target, ""));
        let (resource, group) = match name.split_once('.') {
            Some((resource, rest)) => (resource, Some(without_version(rest))),
            None => (name, None),
        };
        let mut request = ResourceRequest { verb, namespace, group: "", resource, subresource };
        match (BuiltIn::called(resource, group), group) {
            (Some(found), _) => {
                (request.resource, request.group) = (found.name, found.group);
                // A request for one namespace counts as made in it.
                let is_one_namespace =
                    found.name == "namespaces" && !["list", "watch", "create"].contains(&verb);
                if !found.is_namespaced && !is_one_namespace {
                    request.namespace = "";
                }
            }
            (None, Some(group)) => request.group = group,
            (None, None) if resource == "*" => {}
            (None, None) => {
                let problem = format!("{resource:?} is not built in, so it needs its API group");
                let pattern = shell_word(resource);
                let hint = format!("run: kubectl api-resources -o name | grep -i -e {pattern}");
                return Err(UsageError::new(problem, hint));
            }
        }
        Ok(Request::Resource(request))
    }
}

/// kubectl also takes `deployments.v1.apps`.
fn without_version(group: &str) -> &str {
    let (first, rest) = group.split_once('.').unwrap_or((group, ""));
    let number = first.strip_prefix('v').unwrap_or_default();
    if number.starts_with(|c: char| c.is_ascii_digit()) { rest } else { group }
}
