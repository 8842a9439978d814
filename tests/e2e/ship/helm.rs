//! Runs helm with one of our charts.

use std::process::Command;
use std::sync::Once;

use keystone_stack::{Cluster, Keystone, Run, Scratch, tool, unique};
use serde_json::{Value, json};

use super::{cluster, source};

/// By its folder's name.
pub struct Chart(pub &'static str);

impl Chart {
    /// Runs helm with the chart, and these values on top of the required ones.
    pub fn helm(&self, arguments: &[&str], values: &Value) -> Run {
        let files = Scratch::new("helm");
        let required = json!({ "image": { "repository": "example.com/webhook" }, "keystone": { "url": Keystone::shared().url() } });
        let mut command = Command::new(tool("helm"));
        command
            .env_clear()
            .env("HOME", files.root())
            .args(arguments)
            .arg(source(&format!("deploy/helm/{}", self.0)));
        command.args(["--values", &files.write("required.json", required.to_string())]);
        Run::of(command.args(["--values", &files.write("values.json", values.to_string())]))
    }

    /// Lints and installs a release, and gives the spec of its pod as the API server stored it.
    pub fn install(&self, release: &str, values: &Value, cluster: &Cluster) -> Value {
        self.helm(&["lint", "--strict"], values).success();
        self.helm(
            &[
                "install",
                "--kubeconfig",
                &cluster.admin_kubeconfig(),
                "--namespace=kube-system",
                release,
            ],
            values,
        )
        .success();
        let selector = format!("app.kubernetes.io/instance={release}");
        let workloads = cluster.kubectl(&[
            "get",
            "daemonsets,deployments",
            "-n=kube-system",
            "-o=json",
            "-l",
            &selector,
        ]);
        workloads.success().json()["items"][0]["spec"]["template"]["spec"].take()
    }
}

/// The shared cluster must take this pod into a namespace that enforces the `restricted` standard.
pub fn assert_restricted(spec: &Value) {
    // Admission would see a label that came after the namespace only a moment later.
    let (name, labels) =
        (unique("restricted"), json!({ "pod-security.kubernetes.io/enforce": "restricted" }));
    for (kind, metadata, spec) in [
        ("Namespace", json!({ "name": name, "labels": labels }), &json!({})),
        ("Pod", json!({ "name": "pod", "namespace": name }), spec),
    ] {
        cluster().apply(
            &json!({ "apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec })
                .to_string(),
        );
    }
}

/// Stands in for the Prometheus operator's definitions, with no schema.
pub fn define_monitoring() {
    static DEFINED: Once = Once::new();
    let define = |kind: &str| {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({ "openAPIV3Schema": { "type": "object", "x-kubernetes-preserve-unknown-fields": true } });
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": { "name": format!("{plural}.monitoring.coreos.com") },
            "spec": {
                "group": "monitoring.coreos.com",
                "scope": "Namespaced",
                "names": { "kind": kind, "plural": plural },
                "versions": [{ "name": "v1", "served": true, "storage": true, "schema": schema }],
            },
        });
        cluster().apply(&definition.to_string());
        cluster()
            .kubectl_line(&format!(
                "wait --for=condition=Established crd/{plural}.monitoring.coreos.com"
            ))
            .success();
    };
    DEFINED.call_once(|| {
        ["ServiceMonitor", "PodMonitor", "PrometheusRule"].into_iter().for_each(define)
    });
}
