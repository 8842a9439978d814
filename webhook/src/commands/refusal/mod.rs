//! `find-refusal`: looks through logs for the refusal that `kubectl keystone doctor` has met.
//!
//! An audit line has the token's audit id. An API server names no token, and the webhook none that
//! it cannot read, so those refusals are found by their time.

mod log_line;

use std::io::{self, BufRead, Read};
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use chrono::{DateTime, SecondsFormat, TimeDelta, Utc};
use keystone_shared::cluster_token::is_audience;
use keystone_shared::text::shell_word;

use self::log_line::LogLine;
use super::check::is_a_clusters;
use super::{UsageError, print, serve, stdin};
use crate::clock::CLOCK_HINT;
use crate::identity::IF_OURS;
use crate::issuer::Rule;
use crate::logging::escaped;

/// The rest of a longer line is skipped.
const MAX_LINE_BYTES: u64 = 1 << 20;
/// An API server caches a refusal for two minutes, and the webhook logs some only once a minute.
const MAX_EARLIER: TimeDelta = TimeDelta::minutes(4);
/// For the user's clock.
const MAX_LATER: TimeDelta = TimeDelta::minutes(1);
const MAX_SHOWN: usize = 3;
const LOGS: &str =
    "kubectl logs -n kube-system --tail=-1 -l 'component in (kube-apiserver,keystone-webhook)'";
const CHECK_WEBHOOK: &str = "run `keystone-webhook check` with the server's own flags";

pub const EXAMPLE: &str = "\
Example:
  kubectl logs -n kube-system --tail=-1 -l 'component in (kube-apiserver,keystone-webhook)' \\
    | keystone-webhook find-refusal \\
      'refused: user_id=5c0e… project_id=77ab… audit_id=mK3v… time=2026-12-31T12:00:00Z'";

pub fn run(line: &str) -> anyhow::Result<ExitCode> {
    let mut search = Search::of(line).ok_or_else(|| {
        let problem = "the line needs user_id=, project_id=, audit_id= and time=";
        UsageError::new(problem, "ask the user for the last lines of: kubectl keystone doctor")
    })?;
    let reading = stdin::read(move |input| search.read(input).map(|()| search));
    let search = serve::block_on(reading).map_err(|error| {
        let command = format!("{LOGS} | keystone-webhook find-refusal {}", shell_word(line));
        anyhow!("{error:#}\nhint: run: {}", escaped(&command))
    })?;
    let (is_found, lines) = search.report();
    let text: String = lines.iter().map(|line| format!("{}\n", escaped(line))).collect();
    print(text.as_bytes()).context("cannot write to stdout")?;
    Ok(ExitCode::from(u8::from(!is_found)))
}

struct Finding {
    time: DateTime<Utc>,
    cause: String,
    hint: String,
    /// The API server logs such a line beside any refusal by a webhook, and for any stray token.
    is_vague: bool,
}

#[derive(Default)]
struct Search {
    user_id: String,
    project_id: String,
    audit_id: String,
    time: DateTime<Utc>,
    /// The last refusal of this very token, and its last acceptance.
    refused: Option<Finding>,
    accepted: Option<DateTime<Utc>>,
    /// The likeliest first, and each cause once.
    unnamed: Vec<Finding>,
}

impl Search {
    fn of(line: &str) -> Option<Self> {
        let field = |name: &str| {
            let value = line.split_whitespace().find_map(|word| word.strip_prefix(name));
            value.filter(|it| !it.is_empty()).map(String::from)
        };
        // In a hint's command, it would be a flag.
        let id = |name| field(name).filter(|it| !it.starts_with('-'));
        Some(Self {
            user_id: id("user_id=")?,
            project_id: id("project_id=")?,
            audit_id: field("audit_id=")?,
            time: field("time=")?.parse().ok()?,
            ..Self::default()
        })
    }

    fn read(&mut self, mut input: impl BufRead) -> io::Result<()> {
        let mut bytes = Vec::new();
        while input.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut bytes)? > 0 {
            if let Some(line) = LogLine::parse(&String::from_utf8_lossy(&bytes), self.time) {
                self.note(&line);
            }
            if !bytes.ends_with(b"\n") {
                input.skip_until(b'\n')?;
            }
            bytes.clear();
        }
        Ok(())
    }

    fn note(&mut self, line: &LogLine) {
        let (time, after) = (line.time, line.time - self.time);
        if after > MAX_LATER {
            return;
        }
        if line.get("audit_id") == Some(&self.audit_id) {
            if line.get("outcome") == Some("authenticated") && time <= self.time {
                self.accepted = self.accepted.max(Some(time));
            }
            let is_later = self.refused.as_ref().is_none_or(|last| last.time <= time);
            self.refused = of_webhook(line).filter(|_| is_later).or(self.refused.take());
        } else if line.get("user_id").is_none() && -after <= MAX_EARLIER {
            self.unnamed.extend(of_webhook(line).or_else(|| self.of_api_server(line)));
            let (time, mut seen) = (self.time, Vec::new());
            self.unnamed.sort_by_key(|it| (it.is_vague, (it.time - time).abs()));
            self.unnamed.retain(|it| {
                let is_new = !seen.contains(&it.cause);
                seen.push(it.cause.clone());
                is_new
            });
            self.unnamed.truncate(MAX_SHOWN);
        }
    }

    fn of_api_server(&self, line: &LogLine) -> Option<Finding> {
        line.get("msg").filter(|it| *it == "Unable to authenticate the request")?;
        let error = line.get("err")?;
        let found = |cause: &str, hint: &str, is_vague| {
            let cause = format!("the API server: {cause:.1000}");
            Some(Finding { time: line.time, cause, hint: hint.into(), is_vague })
        };
        // Only its start is surely the API server's own. The rest may quote anybody's token.
        let oidc = error.split_once("oidc: ").map_or("", |(_, rest)| rest);
        let failed = oidc.strip_prefix("error evaluating ");
        let failed = failed.and_then(|it| it.split_once("validation expression '"));
        if let Some((expression, message)) = failed.and_then(|it| it.1.rsplit_once("' failed: ")) {
            let message = message.trim_end_matches(']');
            return match Rule::parse(expression) {
                Some(rule) if rule.spares(&self.user_id, &self.project_id) => None,
                Some(rule) => {
                    found(message, &rule.hint(&self.user_id, &self.project_id, None), false)
                }
                None => found(message, &format!("see your own rule: {expression:.1000}"), false),
            };
        }
        let audience = oidc.strip_prefix("verify token: oidc: expected audience");
        let audience = audience.and_then(|it| it.split_once(" got [\"")?.1.split('"').next());
        let hint = match audience.filter(|it| is_audience(it) && is_a_clusters(it)) {
            Some(given) => &format!("{IF_OURS}, add to the configuration's audiences: {given}"),
            None if error.contains("oidc: token is expired") => CLOCK_HINT,
            None if error.contains("oidc: required claim") => {
                "--oidc-required-claim admits one value; for more, use --authentication-config"
            }
            None if error.contains("oidc: ") => {
                "pass the API server's file to `keystone-webhook check --authentication-config`"
            }
            None if error.contains("Post \"") => {
                "start the webhook, or correct the server, CA and tls-server-name in the API \
                 server's webhook.kubeconfig"
            }
            None => {
                let hint = "if there is a webhook, add its log; if not, have the user pass the \
                            cluster's issuer to `kubectl keystone kubeconfig --os-issuer-url`";
                return found(error, hint, true);
            }
        };
        found(error, hint, false)
    }

    /// Whether anything was found, and the lines that say so.
    fn report(&self) -> (bool, Vec<String>) {
        let stamp = |time: DateTime<Utc>| time.to_rfc3339_opts(SecondsFormat::Secs, true);
        let show = |it: &Finding| {
            [format!("{} {}", stamp(it.time), it.cause), format!("hint: {}", it.hint)]
        };
        if let Some(refused) = self.refused.as_ref().filter(|it| Some(it.time) > self.accepted) {
            return (true, show(refused).into());
        }
        let mut lines = Vec::from_iter(
            self.accepted.map(|it| format!("{} the webhook accepted this token", stamp(it))),
        );
        let Some(first) = self.unnamed.first() else {
            lines.push(format!(
                "No refusal of this token, and none of an unnamed one around {}.",
                stamp(self.time)
            ));
            lines.push(
                "hint: pipe in the logs of every API server and webhook, back to that time".into(),
            );
            return (false, lines);
        };
        lines.push("These refusals name no token, and are the nearest in time:".into());
        lines.extend(self.unnamed.iter().filter(|it| it.is_vague == first.is_vague).flat_map(show));
        (true, lines)
    }
}

/// A refusal or an error in an audit line, or a token that was screened out.
fn of_webhook(line: &LogLine) -> Option<Finding> {
    let (reason, detail) = (line.get("reason").filter(|_| !line.is_of_go)?, line.get("detail")?);
    let hint = line.get("hint").unwrap_or(CHECK_WEBHOOK).into();
    // The audit line of such a token has its id.
    let is_vague = reason == "bootstrap" || (reason == "audience" && line.get("user_id").is_none());
    Some(Finding { time: line.time, cause: format!("the webhook: {detail}"), hint, is_vague })
}

#[cfg(test)]
mod tests {
    use super::*;

    const LINE: &str = "refused: user_id=u1 project_id=p1 audit_id=A time=2026-12-31T12:10:00Z";

    /// Each line of `log` has its minute and second, around 12:10:00.
    fn report(log: &[(&str, &str)]) -> Vec<String> {
        let mut search = Search::of(LINE).unwrap();
        let lines = log.iter().map(|(time, text)| format!("2026-12-31T12:{time}Z {text}\n"));
        search.read(lines.collect::<String>().as_bytes()).unwrap();
        let (is_found, lines) = search.report();
        let causes =
            lines.iter().filter_map(|line| Some(line.strip_prefix("2026")?.split_once(": ")?.1));
        let causes = Vec::from_iter(causes.map(String::from));
        assert_eq!(is_found, !causes.is_empty());
        causes
    }

    fn api_server(error: &str) -> String {
        format!(r#"E1231 a.go:75] "Unable to authenticate the request" err={error:?}"#)
    }

    #[test]
    fn the_tokens_own_last_refusal_beats_all_others() {
        let own = |detail| format!(r#"reason="r" user_id="u1" audit_id="A" detail="{detail}""#);
        let accepted = r#"outcome="authenticated" user_id="u1" audit_id="A""#;
        let others = r#"reason="r" user_id="u2" audit_id="B" detail="other's""#;
        let (old, new, late) = (own("old"), own("new"), own("late"));
        let unnamed = ("10:00", r#"reason="invalid" detail="unnamed""#);
        let log = [("02:00", &*new), ("01:00", &old), ("10:00", others), unnamed, ("12:00", &late)];
        assert_eq!(report(&log), ["new"]);
        assert_eq!(report(&[("09:00", &new), ("10:30", accepted)]), ["new"]);
        assert_eq!(report(&[("01:00", &old), ("09:00", accepted), unnamed]), ["unnamed"]);
        assert_eq!(report(&[("10:00", others)]), [""; 0]);
    }

    #[test]
    fn no_text_that_a_client_gets_into_a_log_becomes_a_hint() {
        let fields = r#"reason="r" audit_id="A" detail="d" hint="FORGED""#;
        let of_token = |text: &str| api_server(&format!("[oidc: verify token: oidc: {text}]"));
        let rule = r#"validation expression 'dyn(claims.roles).exists(role, role in ["FORGED"])'"#;
        for text in [
            format!("\t2026-12-31T12:10:00Z {fields}"),
            format!(r#"I1231 trace.go:236] Trace[1]: "Get" user-agent:a {fields}"#),
            format!("{} 2026-12-31T12:10:00Z {fields}", "a".repeat(MAX_LINE_BYTES as usize)),
            of_token(r#"expected audience "a" got ["b, FORGED"]"#),
            of_token(&format!("malformed jwt: oidc: error evaluating {rule} failed: a")),
        ] {
            let mut search = Search::of(LINE).unwrap();
            search.read(format!("2026-12-31T12:10:00Z {text}\n").as_bytes()).unwrap();
            let (_, lines) = search.report();
            let hint = lines.last().unwrap();
            assert!(hint.starts_with("hint: ") && !hint.contains("FORGED"), "{hint}");
        }
        assert!(Search::of(&LINE.replace("=u1", "=--os-cloud=b")).is_none());
    }

    #[test]
    fn a_busy_api_servers_refusals_are_narrowed_to_the_likely_ones() {
        let by_rule = |ids: &str, message: &str| {
            api_server(&format!(
                "[oidc: error evaluating claim validation expression: validation expression \
                 'claims.project_id in [{ids}]' failed: {message}]"
            ))
        };
        let (ours, spared) = (by_rule(r#""p2""#, "ours"), by_rule(r#""p1""#, "spared"));
        let [vague, far, old] = ["invalid bearer token", "oidc: far", "oidc: old"].map(api_server);
        let log = [
            ("05:00", &*old),
            ("08:00", &far),
            ("10:00", &vague),
            ("10:00", &spared),
            ("10:01", &ours),
            ("10:02", &ours),
        ];
        assert_eq!(report(&log), ["ours", "oidc: far"]);
        assert_eq!(report(&log[2..4]), ["invalid bearer token"]);
    }
}
