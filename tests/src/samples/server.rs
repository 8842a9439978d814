//! A webhook with an operator's policy and sync config, and what it made of some requests.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{json_or_text, machine};
use crate::{
    Answer, Cluster, Fake, Keystone, Run, Webhook, free_port, http_client, unique, wait_until,
};

/// `<TOKEN>`, `<USER>`, `<USER_ID>`, `<PROJECT>` and `<PROJECT_ID>` stand for a new account's.
#[derive(Serialize, Deserialize)]
pub struct Server {
    pub policy: String,
    pub sync_config: String,
    pub requests: BTreeMap<String, Request>,
    /// What [`Server::replay`] gave, under each of the program's names.
    pub outcomes: BTreeMap<String, Value>,
}

/// A GET, unless it has a body.
#[derive(Serialize, Deserialize)]
pub struct Request {
    pub path: String,
    pub body: Option<String>,
}

impl Server {
    /// The recorded outcome, with role groups where a release bound each user by name.
    pub fn expected(&self, program: &str) -> Value {
        let mut outcome = self.outcomes[program].clone();
        let mut role_groups = Vec::new();
        for binding in outcome["role_bindings"].as_array_mut().into_iter().flatten() {
            let line = binding.as_str().expect("a binding is a line");
            if let Some((namespace, rest)) = line.split_once("/<USER_ID>_") {
                let (role, _) = rest.split_once(':').expect("a name ends with a colon");
                let group = format!("keystone:<PROJECT_ID>:{role}");
                *binding = format!("{namespace}/{group}: {role} -> {group}").into();
                role_groups.push(Value::from(group));
            }
        }
        let replies = outcome["replies"].as_object_mut().into_iter().flatten();
        for (_, reply) in replies {
            if let Some(Value::Array(groups)) = reply.pointer_mut("/body/status/user/groups")
                && !role_groups.iter().all(|group| groups.contains(group))
            {
                groups.splice(1..1, role_groups.clone());
            }
        }
        outcome
    }

    /// The replies, the metrics, and what sync wrote to the cluster.
    pub fn replay(&self, program: &str) -> Value {
        let (keystone, cluster, home) = (Keystone::shared(), Cluster::shared(), machine());
        let account = keystone.admin().account("sampled");
        let names = [
            ("<TOKEN>", &keystone.admin().token(&account)),
            ("<USER>", &account.user.name),
            ("<USER_ID>", &account.user.id),
            ("<PROJECT>", &account.project.name),
            ("<PROJECT_ID>", &account.project.id),
        ];
        let filled = |text: &str| {
            (names.iter()).fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
        };
        let blanked = |text: &str| {
            (names.iter()).fold(text.to_owned(), |text, (name, value)| text.replace(*value, name))
        };

        let policy = home.files.write("policy.json", filled(&self.policy));
        let sync_config = home.files.write("sync.yaml", filled(&self.sync_config));
        let port = free_port();
        let mut command = Webhook::command(program.as_ref(), port, &keystone.url());
        command
            .envs(home.variables())
            .args(["--allow-all", "--keystone-timeout=60s"])
            .args(["--keystone-policy-file", &policy, "--sync-config-file", &sync_config])
            .args(["--kubeconfig", &cluster.admin_kubeconfig()]);
        let webhook = Webhook::run(&mut command, port);

        let reply_to = |request: &Request| {
            let url = webhook.url(&request.path);
            let sent = match &request.body {
                Some(body) => http_client().post(url).body(filled(body)).send(),
                None => http_client().get(url).send(),
            };
            let response = sent.expect("the webhook answers");
            let status = response.status().as_u16();
            let text = response.text().expect("the reply is text");
            match json_or_text(&blanked(&text)) {
                Value::String(_) => json!({ "status": status }),
                body => json!({ "status": status, "body": body }),
            }
        };
        let replies: BTreeMap<_, _> =
            (self.requests.iter()).map(|(name, request)| (name, reply_to(request))).collect();

        wait_until("sync has ended", || webhook.metric(r#"syncs_total{result="changed"}"#) == 1.0);
        let rules = ["policy", "sync"]
            .map(|config| webhook.metric(&format!("config_rules{{config=\"{config}\"}}")));
        let check = Run::of(home.command(program).args(["policy", "check", &policy]));
        let synced = role_bindings(cluster, &account.project.id);
        json!({
            "replies": replies,
            "rules": rules,
            "status_of_policy_check": check.code,
            "role_bindings": synced.lines().map(blanked).collect::<Vec<_>>(),
            "metrics": metric_names(&(webhook.metrics() + &metrics_in_an_outage())),
        })
    }
}

/// Some series appear only when Keystone is silent.
fn metrics_in_an_outage() -> String {
    let silent = Fake::start(|_| Answer::Silence);
    let webhook = Webhook::start(&silent.url(), &["--allow-all", "--keystone-timeout=200ms"]);
    wait_until("a validation is shed", || {
        webhook.review(&unique("token"));
        webhook.metrics().contains(r#"{reason="keystone_silent"}"#)
    });
    webhook.metrics()
}

fn role_bindings(cluster: &Cluster, project_id: &str) -> String {
    let format = r#"-o=jsonpath={range .items[*]}{.metadata.namespace}/{.metadata.name}: {.roleRef.name} -> {.subjects[*].name}{"\n"}{end}"#;
    let label = "--selector=app.kubernetes.io/managed-by=keystone-webhook";
    let all = cluster.kubectl(&["get", "rolebindings", "--all-namespaces", label, format]);
    let all = all.success().stdout;
    all.split_inclusive('\n').filter(|line| line.contains(project_id)).collect()
}

/// Each metric with its type, and each series with its labels.
fn metric_names(text: &str) -> BTreeMap<&str, &str> {
    let types = text.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split_once(' '));
    let series = text
        .lines()
        .filter(|line| !line.starts_with('#') && !line.contains("_bucket{"))
        .filter_map(|line| Some((line.rsplit_once(' ')?.0, "series")));
    series.chain(types).collect()
}
