//! One line of the webhook's log or of an API server's, as text or JSON.

use std::collections::HashMap;

use chrono::{DateTime, Datelike, NaiveDateTime, Utc};
use serde_json::{Map, Value};

pub struct LogLine {
    pub time: DateTime<Utc>,
    /// Such a line is no webhook's, whatever a client has got into it.
    pub is_of_go: bool,
    fields: HashMap<String, String>,
}

impl LogLine {
    /// It may have the prefix of kubectl, a container runtime or the journal. A line with no year is
    /// taken to be of the year of `near`.
    pub fn parse(text: &str, near: DateTime<Utc>) -> Option<Self> {
        // Nothing in a prefix has a quote, so a name that a user chose cannot start the JSON.
        // A tab starts each further line of an API server's error, which may quote a client.
        let start = text.find(['"', '\t']).filter(|&start| text[start..].starts_with('"'))?;
        let (head, fields) = match text[..start].strip_suffix('{') {
            Some(head) => (head, of_json(&text[head.len()..])?),
            None => (&text[..start], of_text(text)),
        };
        let field = |name| fields.get(name).map(String::as_str);
        let mut stamps = head.split(' ').chain(field("timestamp"));
        let time = (stamps.find_map(|word| word.parse().ok()))
            .or_else(|| DateTime::from_timestamp_millis(field("ts")?.parse::<f64>().ok()? as i64))
            .or_else(|| klog_time(head, near.year()))?;
        Some(Self { time, is_of_go: head.contains(".go:"), fields })
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.fields.get(name).map(String::as_str)
    }
}

fn of_json(text: &str) -> Option<HashMap<String, String>> {
    let object: Map<String, Value> = serde_json::from_str(text).ok()?;
    let plain = |(name, value)| match value {
        Value::String(text) => (name, text),
        other => (name, Value::to_string(&other)),
    };
    Some(object.into_iter().map(plain).collect())
}

/// Each `name="value"`. A quoted text with no name is the `msg`.
fn of_text(mut rest: &str) -> HashMap<String, String> {
    let mut fields = HashMap::new();
    while let Some((before, quoted)) = rest.split_once('"') {
        let name = before.strip_suffix('=').and_then(|it| it.rsplit(' ').next()).unwrap_or("msg");
        let (mut value, mut chars) = (String::new(), quoted.chars());
        while let Some(next) = chars.next().filter(|next| *next != '"') {
            match (next, chars.clone().next()) {
                ('\\', Some('"' | '\\')) => value.extend(chars.next()),
                _ => value.push(next),
            }
        }
        fields.entry(name.to_owned()).or_insert(value);
        rest = chars.as_str();
    }
    fields
}

/// As in `E1231 12:00:00.000000`, which in a container is UTC.
fn klog_time(head: &str, year: i32) -> Option<DateTime<Utc>> {
    let time = format!("{year}{}", head.get(1..21)?);
    Some(NaiveDateTime::parse_from_str(&time, "%Y%m%d %H:%M:%S%.f").ok()?.and_utc())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn noon() -> DateTime<Utc> {
        "2026-12-31T12:00:00Z".parse().unwrap()
    }

    #[test]
    fn each_format_gives_its_time_and_fields() {
        for text in [
            r#"2026-12-31T12:00:00.000000Z  INFO audit: validation total=1 err="a \"b\"""#,
            r#"2026-12-31T13:00:00+0100 node kube-apiserver[7]: E1231 13:00:00.000000 7 a.go:75] "No" err="a \"b\"""#,
            r#"[pod/a/b] 2026-12-31T12:00:00Z stderr F {"err":"a \"b\""}"#,
            r#"E1231 12:00:00.000000       1 authentication.go:75] "No" err="a \"b\"""#,
            r#"{"timestamp":"2026-12-31T12:00:00.000000Z","err":"a \"b\""}"#,
            r#"{"ts":1798718400000.25,"msg":"No","err":"a \"b\""}"#,
        ] {
            let line = LogLine::parse(text, noon()).expect(text);
            assert_eq!((line.time, line.get("err")), (noon(), Some(r#"a "b""#)), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_name_passes_for_another_field(name in r#"(["\\ {}é]|audit_id=|"audit_id":){0,9}"#) {
            for text in [
                format!(r#"2026-12-31T12:00:00Z INFO user={name:?} audit_id="own""#),
                json!({"timestamp": noon(), "user": name, "audit_id": "own"}).to_string(),
            ] {
                let line = LogLine::parse(&text, noon()).unwrap();
                prop_assert_eq!([line.get("user"), line.get("audit_id")], [Some(&*name), Some("own")]);
            }
        }

        #[test]
        fn any_text_is_read_without_a_panic(text in r#"[E0-9 :."\\{}=é]{0,40}"#) {
            LogLine::parse(&text, noon());
        }
    }
}
