//! The webhook's `--kubeconfig`, with a client certificate.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use keystone_stack::{Cluster, wait_until};
use serde_json::json;

use super::support::{allows, authorizer, failed_start, granting};
use crate::network::certificates;

/// MicroK8s makes such certificates.
#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_one_of_x509_version_1_works_but_not_with_another_key() {
    let files = certificates();
    let cluster = Cluster::start(&[format!("--client-ca-file={}", files.path("ca.pem"))]);
    cluster
        .kubectl_line("create clusterrolebinding a --clusterrole=cluster-admin --user=version-1")
        .success();
    cluster.put_config_map("policy", "policies", &granting("pods"));
    let data = |name| STANDARD.encode(files.read(name));
    for key in ["version-1.key", "plain.key"] {
        for user in [
            json!({ "client-certificate-data": data("version-1.pem"), "client-key-data": data(key) }),
            json!({ "client-certificate": files.path("version-1.pem"), "client-key": files.path(key) }),
        ] {
            let kubeconfig =
                cluster.files.write("kubeconfig", cluster.kubeconfig(user).to_string());
            let flags = ["--policy-configmap-name=policy", "--kubeconfig", &kubeconfig];
            if key == "plain.key" {
                failed_start(&flags).failure(1, &["does not go with its certificate"]);
            } else {
                let webhook = authorizer(&flags);
                wait_until("the policy is read", || allows(&webhook, "pods"));
            }
        }
    }
}
