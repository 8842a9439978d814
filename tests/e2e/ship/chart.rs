//! The webhook's chart, installed into a real API server.

use keystone_stack::{
    Authority, Cluster, Home, Keystone, Run, Webhook, free_port, http_client, unique, wait_until,
};
use serde_json::json;

use super::helm::{Chart, assert_restricted, define_monitoring};
use super::node::node;
use super::{assert_logs_in, cluster, pod};

const CHART: Chart = Chart("keystone-webhook");

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_the_daemon_set_authorizes_and_syncs_with_its_own_service_account() {
    let (cluster, port) = (Cluster::prepare(), free_port());
    let account = Keystone::shared().admin().account("charted");
    let to_webhook =
        keystone_stack::kubeconfig(&format!("https://127.0.0.1:{port}/webhook"), json!({}));
    let to_webhook = cluster.files.write("webhook.kubeconfig", to_webhook.to_string());
    cluster.start_api_server(&[
        format!("--authentication-token-webhook-config-file={to_webhook}"),
        format!("--authorization-webhook-config-file={to_webhook}"),
        "--authorization-webhook-cache-unauthorized-ttl=0s".to_owned(),
        "--authorization-mode=RBAC,Webhook".to_owned(),
    ]);
    let policy = json!([{ "resource_permissions": { "*/namespaces": ["list"] } }]);
    let sync = json!({ "data-types-to-sync": ["projects", "role_assignments"] });
    for line in [
        &format!("create configmap policy -n=kube-system --from-literal=policies={policy}"),
        &format!("create configmap sync -n=kube-system --from-literal=syncConfig={sync}"),
        "create clusterrole member --verb=list --resource=pods",
    ] {
        cluster.kubectl_line(line).success();
    }
    let values = json!({
        "allow": { "projects": [account.project.id] },
        "policyConfigMap": "policy",
        "syncConfigMap": "sync",
        "sync": { "namespaces": true, "bindableRoles": ["member"] },
    });
    let spec = CHART.install("keystone-webhook", &values, &cluster);
    assert_eq!(
        (&spec["hostNetwork"], &spec["automountServiceAccountToken"]),
        (&json!(true), &json!(true))
    );
    assert_eq!(spec["containers"][0]["args"][0], "--listen=127.0.0.1:8443");
    let labels = "get daemonsets -n=kube-system -o=jsonpath={..template.metadata.labels.component}";
    assert_eq!(cluster.kubectl_line(labels).success().stdout, "keystone-webhook");

    let line = format!("create token -n=kube-system {}", pod::text(&spec["serviceAccountName"]));
    let token = cluster.kubectl_line(&line).success().stdout;
    let kubeconfig = cluster
        .files
        .write("pod.kubeconfig", cluster.kubeconfig(json!({ "token": token })).to_string());
    let webhook = pod::run(&spec, port, &cluster, &node(), &["--kubeconfig", &kubeconfig]);
    let user_token = Keystone::shared().admin().token(&account);
    wait_until("the sync config has loaded", || {
        webhook.review(&user_token)["authenticated"] == true
    });

    let mut home = Home::new();
    assert_logs_in(&mut home, &cluster, &account);
    wait_until("the policy allows", || home.kubectl(&["get", "namespaces"]).code == Some(0));
    wait_until("sync has bound the role", || {
        home.kubectl(&["get", "pods", "-n", &account.project.id]).code == Some(0)
    });
    for request in [
        "list configmaps -n=kube-system",
        "get secrets -n=kube-system",
        "bind clusterroles/cluster-admin",
        "delete namespaces",
    ] {
        let arguments: Vec<_> = ["auth", "can-i"].into_iter().chain(request.split(' ')).collect();
        assert!(
            cluster.kubectl_as(&token, &arguments).stdout.starts_with("no"),
            "the webhook may {request}"
        );
    }
}

#[test]
fn the_deployment_meets_the_restricted_standard_and_trusts_keystones_ca() {
    let (cluster, pair) = (cluster(), Authority::shared().issue("webhook"));
    let keystone = Keystone::shared_tls();
    cluster
        .kubectl_line(&format!(
            "create secret tls pair -n=kube-system --cert={} --key={}",
            pair.cert, pair.key
        ))
        .success();
    let sync = json!({ "role-mappings": [{ "keystone-role": "member", "username": "mapped" }] });
    let line = format!("create configmap mounted -n=kube-system --from-literal=sync={sync}");
    cluster.kubectl_line(&line).success();
    define_monitoring();
    let values = json!({
        "kind": "Deployment",
        "keystone": { "url": keystone.url(), "ca": Authority::shared().pem() },
        "allow": { "domains": ["default"] },
        "tls": { "secretName": "pair" },
        "extraArgs": ["--user-agent=a: \"b\" #c", "--sync-config-file=/etc/mounted/sync"],
        "extraVolumes": [{ "name": "mounted", "configMap": { "name": "mounted" } }],
        "extraVolumeMounts": [{ "name": "mounted", "mountPath": "/etc/mounted" }],
        "serviceMonitor": { "enabled": true, "labels": { "team": "a" }, "tlsConfig": { "serverName": "localhost" } },
    });
    let spec = CHART.install("replicated", &values, cluster);
    assert_eq!(spec["automountServiceAccountToken"], false);
    let container = &spec["containers"][0];
    assert!(pod::list(&container["args"]).ends_with(pod::list(&values["extraArgs"])));
    assert_eq!(container["lifecycle"]["preStop"]["sleep"]["seconds"], 5);
    cluster
        .kubectl_line("get -n=kube-system service,pdb,servicemonitor replicated-keystone-webhook")
        .success();

    assert_restricted(&spec);

    let webhook = pod::run(&spec, free_port(), cluster, &node(), &[]);
    let token = keystone.admin().token(&keystone.admin().account("replica"));
    assert_eq!(webhook.review(&token)["user"]["username"], "mapped");
}

#[test]
fn a_daemon_set_on_loopback_can_be_monitored() {
    define_monitoring();
    let on = json!({ "enabled": true });
    let values = json!({
        "allow": { "all": true },
        "outageGrace": "15m",
        "metrics": { "port": 9443 },
        "serviceMonitor": on, "alerts": on, "dashboard": on,
    });
    let spec = CHART.install("watched", &values, cluster());
    for flag in ["--metrics-listen=:9443", "--outage-grace=15m"] {
        assert!(pod::list(&spec["containers"][0]["args"]).contains(&json!(flag)));
    }
    let get = |what: &str| {
        cluster().kubectl_line(&format!("get -n=kube-system -o=json {what}")).success().json()
    };
    let service = get("service watched-keystone-webhook");
    assert_eq!(pod::list(&service["spec"]["ports"]).len(), 1);
    assert_eq!(
        get("servicemonitor watched-keystone-webhook")["spec"]["endpoints"][0]["port"],
        service["spec"]["ports"][0]["name"]
    );
    let rule = &get("prometheusrule watched-keystone-webhook")["spec"]["groups"][0]["rules"][0];
    assert_eq!(rule["alert"], "KeystoneWebhookLoginsFailing");
    let dashboard =
        get("configmap watched-keystone-webhook-dashboard")["data"]["keystone-webhook.json"].take();
    assert_eq!(dashboard, super::read_source("deploy/helm/keystone-webhook/files/dashboard.json"));
}

#[test]
fn a_wrong_url_ca_or_config_map_fails_the_readiness_probe_and_helms_test() {
    let dead = format!("http://127.0.0.1:{}", free_port());
    for (mut values, fault) in [
        (json!({ "keystone": { "url": dead } }), Some("cannot reach")),
        (json!({ "keystone": { "url": Keystone::shared_tls().url() } }), Some("unknown CA")),
        (
            json!({ "policyConfigMap": "misspelt" }),
            Some("configmap/misspelt is not in kube-system"),
        ),
        (json!({}), None),
    ] {
        values["allow"] = json!({ "all": true });
        let command_of = |template: &str, path: &str| {
            let rendered = CHART
                .helm(&["template", &format!("--show-only=templates/{template}.yaml")], &values)
                .success()
                .stdout;
            let file = cluster().files.write(&unique("rendered"), rendered);
            let object = cluster()
                .kubectl(&["create", "--dry-run=client", "-o=json", "-f", &file])
                .success()
                .json();
            let spec = object.pointer(path).unwrap().clone();
            let mut command = pod::command(&spec, cluster(), &node());
            command.args(["--kubeconfig", &cluster().admin_kubeconfig()]);
            (command, spec)
        };
        let test = Run::of(&mut command_of("check", "/spec").0);
        assert_eq!(test.code, Some(fault.is_some().into()), "{test:?}");
        assert!(test.stdout.contains(fault.unwrap_or("it answers")), "{test:?}");

        let ((mut command, spec), port) =
            (command_of("workload", "/spec/template/spec"), free_port());
        let webhook = Webhook::run(command.arg(format!("--listen=127.0.0.1:{port}")), port);
        let probe =
            webhook.url(pod::text(&spec["containers"][0]["readinessProbe"]["httpGet"]["path"]));
        wait_until("the probe gives the cause", || {
            let reply = http_client().get(&probe).send().unwrap();
            reply.status() == fault.map_or(200, |_| 503)
                && reply.text().unwrap().contains(fault.unwrap_or("ok"))
        });
    }
}

#[test]
fn rejects_values_that_cannot_work() {
    let all = json!({ "all": true });
    for (values, cause) in [
        (json!({}), "say who may log in"),
        (json!({ "allow": { "all": true, "projects": ["p"] } }), "say who may log in"),
        (json!({ "allow": { "all": "false" } }), "allow/all"),
        (json!({ "allow": { "projects": [123] } }), "allow/projects"),
        (json!({ "allow": { "domains": ["d"], "project": ["p"] } }), "'project' not allowed"),
        (json!({ "allow": all, "kind": "Deployment" }), "needs tls.secretName"),
        (json!({ "allow": all, "sync": { "namespaces": true } }), "needs syncConfigMap"),
        (
            json!({ "allow": all, "serviceMonitor": { "enabled": true, "tlsConfig": { "serverName": "a" } } }),
            "loopback",
        ),
    ] {
        CHART.helm(&["template"], &values).failure(1, &[cause]);
    }
}
