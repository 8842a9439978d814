//! The flags that say where the policy and the sync config are.

use std::ffi::OsString;
use std::time::Duration;

use clap::{Args, ValueHint};

use super::values::{duration_up_to, path_if_set};
use crate::cluster::Cluster;
use crate::watch::Source;

const MAX_CONVERSION_DELAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Args)]
#[command(next_help_heading = "Policy and sync")]
pub struct DocumentOptions {
    /// Authorization policy (JSON), reloaded when it changes; beats the ConfigMap
    #[arg(long, env = "KEYSTONE_POLICY_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    keystone_policy_file: Option<OsString>,
    /// ConfigMap in kube-system with the policy under the key "policies"
    #[arg(long, env = "KEYSTONE_POLICY_CONFIGMAP_NAME", value_name = "NAME", value_parser = config_map_name)]
    policy_configmap_name: Option<String>,
    /// Role mappings and sync settings (YAML), reloaded when they change; beats the ConfigMap
    #[arg(long, env = "KEYSTONE_SYNC_CONFIG_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    sync_config_file: Option<OsString>,
    /// ConfigMap in kube-system with the sync config under the key "syncConfig"
    #[arg(long, env = "KEYSTONE_SYNC_CONFIGMAP_NAME", value_name = "NAME", value_parser = config_map_name)]
    sync_configmap_name: Option<String>,
    /// How long sync keeps per-user RoleBindings beside the group bindings that replace them
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = conversion_delay)]
    pub sync_conversion_delay: Duration,
    /// How to reach the cluster, for ConfigMaps and sync [default: the pod's service account]
    #[arg(long, env = "KEYSTONE_KUBECONFIG_FILE", value_name = "FILE", value_hint = ValueHint::FilePath)]
    kubeconfig: Option<OsString>,
}

impl DocumentOptions {
    /// Where the policy is, if there is one.
    pub fn policy(&self) -> Option<Source> {
        source(
            self.keystone_policy_file.as_ref(),
            self.policy_configmap_name.as_ref(),
        )
    }

    /// Where the sync config is, if there is one.
    pub fn sync_config(&self) -> Option<Source> {
        source(
            self.sync_config_file.as_ref(),
            self.sync_configmap_name.as_ref(),
        )
    }

    /// The cluster, with no client built yet.
    pub fn cluster(&self) -> Cluster {
        Cluster::new(path_if_set(self.kubeconfig.as_ref()))
    }
}

fn source(file: Option<&OsString>, config_map: Option<&String>) -> Option<Source> {
    let config_map = config_map.filter(|name| !name.is_empty()).cloned();
    let Some(file) = path_if_set(file) else {
        return config_map.map(Source::ConfigMap);
    };
    if let Some(name) = config_map {
        tracing::warn!("configmap/{name} is ignored, because a file is given too");
    }
    Some(Source::File(file))
}

fn conversion_delay(text: &str) -> Result<Duration, String> {
    match duration_up_to(text, MAX_CONVERSION_DELAY)? {
        delay if delay.as_secs() == 0 => Err("the least is 1s".into()),
        delay => Ok(delay),
    }
}

/// The name goes into a field selector, where other characters have a meaning.
fn config_map_name(name: &str) -> Result<String, &'static str> {
    if name.len() > 253
        || !name
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
    {
        return Err("give the bare name: up to 253 lower-case letters, digits, '-' and '.'");
    }
    Ok(name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::commands::options::values::parse;

    fn policy(flags: &str) -> Result<Option<Source>, clap::Error> {
        Ok(parse::<DocumentOptions>(&format!("w {flags}"))?.policy())
    }

    #[test]
    fn a_file_beats_a_config_map_and_an_empty_value_is_unset() {
        let both = policy("--keystone-policy-file=f --policy-configmap-name=c");
        assert_eq!(both.unwrap(), Some(Source::File("f".into())));
        let empty_file = policy("--keystone-policy-file= --policy-configmap-name=c");
        assert_eq!(empty_file.unwrap(), Some(Source::ConfigMap("c".into())));
        assert_eq!(
            policy("--keystone-policy-file= --policy-configmap-name=").unwrap(),
            None
        );
    }

    #[test]
    fn rejects_a_name_that_no_config_map_has() {
        assert!(policy("--policy-configmap-name=kube-system/policy").is_err());
        assert!(policy("--policy-configmap-name=a,b=c").is_err());
    }
}
