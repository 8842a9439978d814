//! What Magnum says of a cluster. All of it is someone else's text.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

const LABEL: &str = "keystone_auth_enabled";
const MAX_ID_BYTES: usize = 64;

#[derive(Deserialize)]
pub struct Cluster {
    #[serde(rename = "uuid", deserialize_with = "plain_id")]
    pub id: String,
    name: Option<String>,
    pub status: Option<String>,
    pub api_address: Option<String>,
    pub project_id: Option<String>,
    #[serde(default)]
    labels: Labels,
    /// The template's, which one driver applies too.
    #[serde(default)]
    labels_skipped: Labels,
    /// Whether another cluster of the project has its name.
    #[serde(skip)]
    pub has_namesake: bool,
}

/// The one label that matters here.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
struct Labels(Option<bool>);

impl From<Value> for Labels {
    fn from(labels: Value) -> Self {
        let label = &labels[LABEL];
        let text = label.as_str().map_or_else(|| label.to_string(), str::to_ascii_lowercase);
        Self(match text.trim() {
            "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
            "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
            _ => None,
        })
    }
}

/// It goes into URLs and command lines.
fn plain_id<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let id = String::deserialize(deserializer)?;
    let is_plain = id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    match is_plain && (1..=MAX_ID_BYTES).contains(&id.len()) {
        true => Ok(id),
        false => Err(D::Error::custom("no id")),
    }
}

impl Cluster {
    pub fn name(&self) -> &str {
        self.name.as_deref().filter(|name| !name.is_empty()).unwrap_or(&self.id)
    }

    /// The name with the start of the id, which tells it from a namesake.
    pub fn unique_name(&self) -> String {
        format!("{}-{:.8}", self.name(), self.id)
    }

    /// Without the label, the cloud's driver decides.
    pub fn takes_keystone_logins(&self) -> Option<bool> {
        self.labels.0.or(self.labels_skipped.0)
    }

    /// Its address, or why it cannot be used.
    pub fn server(&self) -> Result<&str, String> {
        let status = self.status.as_deref().unwrap_or_default();
        match self.api_address.as_deref().filter(|address| !address.is_empty()) {
            _ if status == "CREATE_IN_PROGRESS" => Err("it is still being created".to_owned()),
            _ if status.starts_with("DELETE_") => Err("it is being deleted".to_owned()),
            _ if self.takes_keystone_logins() == Some(false) => {
                Err(format!("its label {LABEL} turns Keystone login off"))
            }
            None => Err(format!("it has no address, and its status is {status:?}")),
            Some(address) => Ok(address),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn with_labels(labels: Value, skipped: Value) -> Option<bool> {
        let cluster = json!({ "uuid": "1", "labels": labels, "labels_skipped": skipped });
        Cluster::deserialize(cluster).unwrap().takes_keystone_logins()
    }

    #[test]
    fn its_own_label_beats_the_templates_in_any_spelling() {
        for off in [json!("False"), json!(false), json!(0), json!(" no ")] {
            assert_eq!(with_labels(json!({ LABEL: off }), json!({ LABEL: "true" })), Some(false));
            assert_eq!(with_labels(json!({}), json!({ LABEL: off })), Some(false));
        }
        assert_eq!(with_labels(json!({ LABEL: "TRUE" }), json!({ LABEL: "false" })), Some(true));
        assert_eq!(with_labels(json!(null), json!("text")), None);
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn an_id_that_is_taken_needs_no_quotes(id in "[a1./ é$-]{0,4}", name in ".{0,4}") {
            if let Ok(cluster) = Cluster::deserialize(json!({ "uuid": id, "name": name })) {
                prop_assert_eq!(&crate::terminal::output::shell_line([&id]), &id);
                prop_assert!(!id.contains(['.', '/']) && !cluster.name().is_empty());
                prop_assert!(cluster.unique_name().ends_with(&id));
            }
        }
    }
}
