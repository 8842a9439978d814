//! `check --authentication-config`: does with the file, and with a token, what an API server would.
//!
//! It understands what `issuer cluster-config` prints. Any other part is named as not evaluated, and
//! no token is then called good.

use std::io::Write;
use std::path::Path;

use chrono::{DateTime, Utc};
use jsonwebtoken::dangerous::insecure_decode_claims;
use jsonwebtoken::jwk::JwkSet;
use jsonwebtoken::{DecodingKey, Validation};
use keystone_shared::cluster_token::IssuerUrl;
use keystone_shared::text::shell_word;
use keystone_shared::yaml::{self, Node};
use keystone_shared::{Error, Variables, text};
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::admission;
use super::issuer::published_keys;
use super::report::Report;
use super::shape::other_keys;
use crate::authn::cluster_token::{ALGORITHMS, Discovery, DiscoveryError};
use crate::identity::IF_OURS;
use crate::issuer::{Rule, User};

const MAX_FILE_BYTES: usize = 16 << 20;
const VERSIONS: [&str; 3] = ["v1", "v1beta1", "v1alpha1"];
const EXTRA_PREFIX: &str = "keystone.openstack.org/";
const PRINT_AGAIN: &str = "print the file again with `keystone-webhook issuer cluster-config`";
const CA_HINT: &str = "print the configuration again, with the issuer's CA as --issuer-ca-file";

/// What is wrong, and its hint.
type Fault = (String, String);

/// The file's entries under `jwt`.
pub struct Issuers {
    ours: Vec<(Entry, JwkSet)>,
    /// The URLs of other providers.
    others: Vec<String>,
}

/// An entry for one of our issuers. Each part has its place, as `FILE:LINE`.
struct Entry {
    url: IssuerUrl,
    place: String,
    ca: Option<String>,
    audiences: (String, Vec<String>),
    /// A claim and its prefix.
    username: Option<(String, String)>,
    groups: Option<(String, String)>,
    /// A token that lacks one of these cannot be mapped.
    needed_claims: Vec<(String, String)>,
    rules: Vec<(String, Rule)>,
    not_evaluated: Vec<String>,
}

/// Nothing unless the file can be read, and each of our issuers in it answers.
pub async fn check(path: &Path, report: &mut Report) -> Option<Issuers> {
    let file = path.display().to_string();
    let read = text::read(path, MAX_FILE_BYTES)
        .map_err(|error| (error.to_string(), "name the API server's file".into()))
        .and_then(|text| entries(&file, &text));
    let (entries, others) =
        read.map_err(|(problem, hint)| report.fail("file", problem, &hint)).ok()?;
    report.ok("file", format_args!("{file} loads; Keystone issuers: {}", entries.len()));
    for url in &others {
        report.warn("file", format_args!("{url} is not checked, since it is no Keystone issuer"));
    }
    let (count, mut ours) = (entries.len(), Vec::new());
    for entry in entries {
        for place in &entry.not_evaluated {
            report.warn(
                "file",
                format_args!("{place} is not evaluated: cluster-config prints no such part"),
            );
        }
        let keys = entry.keys(report).await;
        admission::check_audiences(&entry.audiences.0, &entry.audiences.1, report);
        admission::check_rules(&entry.rules, report);
        ours.extend(keys.map(|keys| (entry, keys)));
    }
    (ours.len() == count).then_some(Issuers { ours, others })
}

/// Those of our issuers, and the URLs of the others.
fn entries(file: &str, text: &str) -> Result<(Vec<Entry>, Vec<String>), Fault> {
    let broken = |problem| (problem, PRINT_AGAIN.to_owned());
    let root =
        yaml::parse(text).map_err(|it| broken(format!("{file}:{}: {}", it.line, it.problem)))?;
    let version =
        root.field("apiVersion").and_then(|it| it.strip_prefix("apiserver.config.k8s.io/"));
    if root.field("kind") != Some("AuthenticationConfiguration")
        || version.is_none_or(|it| !VERSIONS.contains(&it))
    {
        return Err(broken(format!("{file} is no AuthenticationConfiguration of a known version")));
    }
    let (mut ours, mut urls, mut others) = (Vec::new(), Vec::new(), Vec::new());
    for node in items(&root, "jwt") {
        let url = node.get("issuer").and_then(|it| it.field("url")).unwrap_or_default();
        if urls.contains(&url) {
            let problem = format!("{file}:{}: no API server loads one issuer twice", node.line());
            return Err((problem, "print one entry, with a --server for each address".into()));
        }
        urls.push(url);
        match is_ours(node) {
            true => ours.push(Entry::read(file, &root, node)?),
            false => others.push(url.to_owned()),
        }
    }
    if ours.is_empty() {
        return Err(broken(format!(
            "nobody can log in: {file} has no entry for a Keystone issuer"
        )));
    }
    Ok((ours, others))
}

fn is_ours(entry: &Node) -> bool {
    let audiences = entry.get("issuer").into_iter().flat_map(|it| items(it, "audiences"));
    let extras = entry.get("claimMappings").into_iter().flat_map(|it| items(it, "extra"));
    audiences.filter_map(Node::text).any(|it| it.starts_with("k8s:"))
        || extras.filter_map(|it| it.field("key")).any(|it| it.starts_with(EXTRA_PREFIX))
}

fn is_word(text: &str, joint: char) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_lowercase() || c == joint)
}

fn items<'a>(parent: &'a Node, key: &str) -> &'a [Node] {
    parent.get(key).map(Node::items).unwrap_or_default()
}

impl Entry {
    fn read(file: &str, root: &Node, node: &Node) -> Result<Self, Fault> {
        let at = |node: &Node| format!("{file}:{}", node.line());
        let unloadable = |yaml::Error { line, problem }| {
            (format!("{file}:{line}: no API server loads this: {problem}"), PRINT_AGAIN.to_owned())
        };
        let others = [other_keys("file", root), other_keys("entry", node)];
        let others =
            others.into_iter().collect::<Result<Vec<_>, _>>().map_err(unloadable)?.concat();
        let part = |parent, key: &str| {
            Node::given(parent, key)
                .ok_or_else(|| unloadable(parent.error(format!("it lacks {key}"))))
        };
        let (issuer, mappings) = (part(node, "issuer")?, part(node, "claimMappings")?);
        let (url_node, audiences) = (part(issuer, "url")?, part(issuer, "audiences")?);
        let written = url_node.text().unwrap_or_default();
        let url: IssuerUrl = written.parse().map_err(|why| {
            (format!("{}: the url is wrong: {why}", at(url_node)), PRINT_AGAIN.into())
        })?;
        if url.as_str() != written {
            let problem = format!("{}: no token spells its issuer as {written}", at(url_node));
            return Err((problem, format!("write: {url}")));
        }
        let texts =
            Vec::from_iter(audiences.items().iter().map(|it| it.text().unwrap_or_default()));
        let ca = issuer.field("certificateAuthority");
        let problem = match issuer.field("audienceMatchPolicy") {
            _ if texts.is_empty() || texts.contains(&"") => Some("an audience is missing"),
            // Our own reader of PEM forgives that.
            _ if ca.is_some_and(|pem| !pem.lines().any(|it| it.starts_with("-----BEGIN"))) => {
                Some("the certificateAuthority is no PEM, or is indented too far")
            }
            Some("MatchAny") => None,
            None if texts.len() == 1 => None,
            _ => Some("it needs audienceMatchPolicy: MatchAny"),
        };
        problem.map_or(Ok(()), |problem| Err(unloadable(issuer.error(problem))))?;
        let mut entry = Self {
            url,
            place: at(url_node),
            ca: ca.map(Into::into),
            audiences: (at(audiences), texts.into_iter().map(Into::into).collect()),
            username: None,
            groups: None,
            needed_claims: Vec::new(),
            rules: Vec::new(),
            not_evaluated: others.iter().map(|line| format!("{file}:{line}")).collect(),
        };

        part(mappings, "username")?;
        for key in ["username", "groups", "uid"] {
            let Some(mapping) = mappings.given(key) else { continue };
            let Some(claim) = mapping.field("claim").map(String::from) else {
                entry.not_evaluated.push(at(mapping));
                continue;
            };
            if key != "groups" {
                entry.needed_claims.push((at(mapping), claim.clone()));
                // Another claim may be a list, which is no name.
                if !["sub", "username", "user_name"].contains(&&*claim) {
                    entry.not_evaluated.push(at(mapping));
                }
            }
            if key != "uid" {
                let prefix = part(mapping, "prefix")?.text().unwrap_or_default();
                let slot = if key == "groups" { &mut entry.groups } else { &mut entry.username };
                *slot = Some((claim, prefix.into()));
            }
        }
        for extra in items(mappings, "extra") {
            let path = extra.field("valueExpression").and_then(|it| it.strip_prefix("claims."));
            let path = path.unwrap_or_default();
            let optional = path.strip_prefix('?').and_then(|it| it.strip_suffix(r#".orValue("")"#));
            let claim = optional.unwrap_or(path);
            let name = extra.field("key").and_then(|it| it.strip_prefix(EXTRA_PREFIX));
            if !is_word(claim, '_') || !name.is_some_and(|name| is_word(name, '-')) {
                entry.not_evaluated.push(at(extra));
            } else if optional.is_none() {
                entry.needed_claims.push((at(extra), claim.into()));
            }
        }
        for (key, is_about_user) in [("claimValidationRules", false), ("userValidationRules", true)]
        {
            for item in items(node, key) {
                let rule = item.field("expression").and_then(Rule::parse);
                match rule.filter(|rule| rule.is_about_user() == is_about_user) {
                    Some(rule) => entry.rules.push((at(item), rule)),
                    None => entry.not_evaluated.push(at(item)),
                }
            }
        }
        entry.not_evaluated.sort();
        entry.not_evaluated.dedup();
        Ok(entry)
    }

    /// Asks the issuer, trusting only the file's CA if it has one.
    async fn keys(&self, report: &mut Report) -> Option<JwkSet> {
        let discovery = || -> anyhow::Result<Discovery> {
            let mut ca_file = None;
            if let Some(pem) = &self.ca {
                ca_file.insert(tempfile::NamedTempFile::new()?).write_all(pem.as_bytes())?;
            }
            let path = ca_file.as_ref().map(|file| file.path().to_owned());
            // An API server reads neither of Python's variables.
            let variables = std::env::vars_os()
                .filter(|(name, _)| !name.as_encoded_bytes().ends_with(b"_CA_BUNDLE"));
            Ok(Discovery::new(self.url.clone(), path, Variables::among(variables))?)
        };
        // The cause would name the temporary file before its last colon.
        let unusable = |error: anyhow::Error| {
            let cause = error.to_string();
            let cause = cause.rsplit(": ").next().unwrap_or_default();
            format!("cannot use the certificateAuthority for {}: {cause}", self.place)
        };
        let discovery =
            discovery().map_err(|error| report.fail("issuer", unusable(error), CA_HINT)).ok()?;
        let hint = |error: &DiscoveryError| match error {
            DiscoveryError::Connection(Error::UnknownCa { .. }) => CA_HINT.into(),
            DiscoveryError::OtherName(_) => {
                format!("print the configuration again; {}", error.hint())
            }
            _ => error.hint().replace("--issuer-url", &format!("the url at {}", self.place)),
        };
        published_keys(&discovery, hint, report).await
    }

    /// Who the token is, if no part that is evaluated refuses it.
    fn judge(&self, token: &str, keys: &JwkSet, now: DateTime<Utc>) -> Result<User, Fault> {
        let claims = verified(token, keys).ok_or_else(|| {
            let problem = format!("no key that {} publishes now has signed it", self.url);
            (problem, "if a new token fails too, give the issuer's replicas the same keys and --token-ttl".into())
        })?;
        let end = claims["exp"].as_i64().and_then(|it| DateTime::from_timestamp(it, 0));
        let end = end.unwrap_or_default();
        if end < now {
            let hint = "for a new one, run: kubectl keystone token --for-cluster";
            return Err((format!("it expired at {end}"), hint.into()));
        }
        let (given, (place, own)) = (texts(&claims["aud"]), &self.audiences);
        if !given.iter().any(|it| own.iter().any(|own| own == it)) {
            let given = given.join(", ");
            let problem =
                format!("it is for the audience {given}, and {place} has {}", own.join(", "));
            return Err((problem, format!("{IF_OURS}, add to that list: {given}")));
        }
        if let Some((place, claim)) = self.needed_claims.iter().find(|(_, it)| claims[it].is_null())
        {
            return Err((
                format!("it lacks the claim {claim}, which {place} maps"),
                PRINT_AGAIN.into(),
            ));
        }
        let mapped = |mapping: &Option<(String, String)>| match mapping {
            Some((claim, prefix)) => {
                texts(&claims[claim]).iter().map(|it| [prefix, *it].concat()).collect()
            }
            None => Vec::new(),
        };
        let user = User { name: mapped(&self.username).concat(), groups: mapped(&self.groups) };
        match self.rules.iter().find(|(_, rule)| !rule.holds(&claims, &user)) {
            Some((place, rule)) => {
                let [id, project, domain] =
                    ["sub", "project_id", "user_domain_id"].map(|it| claims[it].as_str());
                let hint = rule.hint(id.unwrap_or_default(), project.unwrap_or_default(), domain);
                Err((format!("{}, by the rule at {place}", rule.message()), hint))
            }
            None => Ok(user),
        }
    }
}

/// Says whether the API server would take it.
pub fn check_token(issuers: &Issuers, token: &SecretString, report: &mut Report) {
    let token = token.expose_secret();
    let claims: Value = insecure_decode_claims(token).unwrap_or_default();
    let named = claims["iss"].as_str();
    let Some((entry, keys)) = issuers.ours.iter().find(|(it, _)| Some(it.url.as_str()) == named)
    else {
        if issuers.others.iter().any(|url| Some(url.as_str()) == named) {
            return report.warn("token", "cannot tell, since its issuer is not checked");
        }
        let problem = match named {
            Some(url) => format!("refused: the file does not trust its issuer, {url:.200}"),
            None => "refused: it is no cluster token, so only a webhook could take it".into(),
        };
        let url =
            issuers.ours.first().map(|(it, _)| shell_word(it.url.as_str())).unwrap_or_default();
        let hint = format!("have the user run: kubectl keystone kubeconfig --os-issuer-url {url}");
        return report.fail("token", problem, &hint);
    };
    match entry.judge(token, keys, Utc::now()) {
        Err((problem, hint)) => report.fail("token", format_args!("refused: {problem}"), &hint),
        Ok(user) if entry.not_evaluated.is_empty() => {
            report.ok("token", format_args!("the API server would take it, as {}", user.name));
            report.detail(format_args!("groups: {}", user.groups.join(", ")));
        }
        Ok(_) => {
            let places = entry.not_evaluated.join(", ");
            report.warn(
                "token",
                format_args!("cannot tell: it passes all but {places}, which is not evaluated"),
            );
        }
    }
}

/// Its claims. Unlike a webhook, an API server looks for the whole key id.
fn verified(token: &str, keys: &JwkSet) -> Option<Value> {
    let header = jsonwebtoken::decode_header(token).ok();
    let header = header.filter(|it| ALGORITHMS.contains(&it.alg))?;
    let mut validation = Validation::new(header.alg);
    (validation.validate_exp, validation.validate_aud) = (false, false);
    validation.required_spec_claims.clear();
    let named =
        keys.keys.iter().filter(|key| header.kid.is_none() || key.common.key_id == header.kid);
    let mut named = named.filter_map(|key| DecodingKey::from_jwk(key).ok());
    named.find_map(|key| Some(jsonwebtoken::decode::<Value>(token, &key, &validation).ok()?.claims))
}

/// Of a claim that is one text, or a list.
fn texts(claim: &Value) -> Vec<&str> {
    let all = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    all.iter().filter_map(Value::as_str).collect()
}
