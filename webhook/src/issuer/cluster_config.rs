//! How a stock API server accepts our tokens: by an `AuthenticationConfiguration`, or by flags.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Write;
use std::path::Path;

use anyhow::ensure;
use keystone_shared::cluster_token::IssuerUrl;

use super::rule::{Rule, Seen};
use crate::authn::cluster_token::ALGORITHMS;
use crate::identity::Admission;

/// Each extra's key below `keystone.openstack.org/`, and its claim. The API server refuses to map
/// the webhook's own keys, which are below `kubernetes.io`.
const EXTRAS: [(&str, &str); 10] = [
    ("project-id", "project_id"),
    ("project-name", "project_name"),
    ("project-domain-id", "project_domain_id"),
    ("user-domain-id", "user_domain_id"),
    ("user-domain-name", "user_domain_name"),
    ("roles", "roles"),
    ("methods", "amr"),
    ("audit-id", r#"?audit_id.orValue("")"#),
    ("application-credential-id", r#"?application_credential_id.orValue("")"#),
    ("trust-id", r#"?trust_id.orValue("")"#),
];

/// An API server does not start with a longer one.
const MAX_EXPRESSION_BYTES: usize = 100_000;

pub struct ClusterConfig {
    /// Of the group `apiserver.config.k8s.io`.
    pub api_version: String,
    pub issuer: IssuerUrl,
    /// PEM. With none, the API server trusts its system's CAs.
    pub issuer_ca: Option<String>,
    pub audiences: BTreeSet<String>,
    /// A token must pass each.
    pub admissions: Vec<Admission>,
    /// For the username and each group. It is printable ASCII, and may be empty.
    pub prefix: String,
}

impl ClusterConfig {
    pub fn yaml(&self) -> anyhow::Result<String> {
        let mut out = String::new();
        writeln!(out, "apiVersion: apiserver.config.k8s.io/{}", self.api_version)?;
        writeln!(out, "kind: AuthenticationConfiguration\njwt:\n  - issuer:")?;
        writeln!(out, "      url: {}", quoted(self.issuer.as_str()))?;
        if let Some(pem) = &self.issuer_ca {
            writeln!(out, "      certificateAuthority: |")?;
            pem.lines().try_for_each(|line| writeln!(out, "        {line}"))?;
        }
        writeln!(out, "      audienceMatchPolicy: MatchAny\n      audiences:")?;
        for audience in &self.audiences {
            writeln!(out, "        - {}", quoted(audience))?;
        }
        write_rules(&mut out, "claimValidationRules", &self.claim_rules())?;

        let prefix = quoted(&self.prefix);
        writeln!(out, "    claimMappings:")?;
        writeln!(out, "      username: {{claim: username, prefix: {prefix}}}")?;
        writeln!(out, "      groups: {{claim: groups, prefix: {prefix}}}")?;
        writeln!(out, "      uid: {{claim: sub}}\n      extra:")?;
        for (key, claim) in EXTRAS {
            let value = quoted(&format!("claims.{claim}"));
            writeln!(out, "        - key: keystone.openstack.org/{key}")?;
            writeln!(out, "          valueExpression: {value}")?;
        }
        write_rules(&mut out, "userValidationRules", &Rule::free_names(Seen::InUser))?;
        Ok(out)
    }

    /// The `--oidc-*` flags, one on each line. The error is what those cannot do, and is asked for.
    pub fn flags(&self, issuer_ca_file: Option<&Path>) -> Result<String, &'static str> {
        let [audience] = Vec::from_iter(&self.audiences)[..] else {
            return Err("take a second --server, --certificate-authority or --tls-server-name");
        };
        if self.admissions.iter().any(|it| !it.denied_users.is_empty()) {
            return Err("enforce admission.deny-users");
        }
        if self.admissions.iter().any(|it| it.roles.is_some()) {
            return Err("enforce admission.roles");
        }
        // To the API server, a dash means that a username has no prefix.
        let username_prefix = match self.prefix.as_str() {
            "" => "-",
            "-" => return Err("take a dash as the prefix"),
            prefix => prefix,
        };
        let mut flags = vec![format!("issuer-url={}", self.issuer)];
        flags.extend(issuer_ca_file.map(|path| format!("ca-file={}", path.display())));
        flags.extend([
            format!("client-id={audience}"),
            format!("signing-algs={}", ALGORITHMS.map(|it| format!("{it:?}")).join(",")),
            "username-claim=username".into(),
            format!("username-prefix={username_prefix}"),
            "groups-claim=groups".into(),
        ]);
        flags.extend((!self.prefix.is_empty()).then(|| format!("groups-prefix={}", self.prefix)));
        if let Some(ids) = self.admitted(|it| &it.projects) {
            let [id] = ids[..] else { return Err("admit several projects, or none") };
            flags.push(format!("required-claim=project_id={id}"));
        }
        if let Some(ids) = self.admitted(|it| &it.user_domains) {
            let [id] = ids[..] else { return Err("admit several domains, or none") };
            flags.push(format!("required-claim=user_domain_id={id}"));
        }
        // A shell would make two flags of it. Ids and prefixes have none.
        if flags.iter().any(|flag| flag.contains(|c: char| c.is_whitespace() || c.is_control())) {
            return Err("be printed with a blank in the CA file's path");
        }
        Ok(flags.iter().map(|flag| format!("--oidc-{flag}\n")).collect())
    }

    /// The ids that each admission lets in by this list. `None` if none has the list.
    fn admitted(&self, list: fn(&Admission) -> &Option<HashSet<String>>) -> Option<Vec<&String>> {
        let lists = Vec::from_iter(self.admissions.iter().flat_map(list));
        Some(lists.first()?.iter().filter(|id| lists.iter().all(|it| it.contains(*id))).collect())
    }

    fn claim_rules(&self) -> Vec<Rule> {
        let mut rules = vec![Rule::Lifetime];
        for rule in self.admissions.iter().flat_map(Rule::of) {
            // An API server does not start with the same rule twice.
            if !rules.contains(&rule) {
                rules.push(rule);
            }
        }
        // The rules about the user see each name only behind its prefix.
        if !self.prefix.is_empty() {
            rules.extend(Rule::free_names(Seen::InClaims));
        }
        rules
    }
}

fn write_rules(out: &mut String, key: &str, rules: &[Rule]) -> anyhow::Result<()> {
    writeln!(out, "    {key}:")?;
    for rule in rules {
        let (expression, message) = (rule.expression(), rule.message());
        ensure!(
            expression.len() <= MAX_EXPRESSION_BYTES,
            "the list for \"{message}\" is too long: an API server takes {MAX_EXPRESSION_BYTES} characters in a rule\n\
             hint: shorten it, or let the webhook verify the tokens"
        );
        writeln!(out, "      - expression: {}", quoted(&expression))?;
        writeln!(out, "        message: {message}")?;
    }
    Ok(())
}

/// In YAML, for text of one line with no control character.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}
