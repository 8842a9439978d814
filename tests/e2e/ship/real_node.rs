//! docs/deploying.md and docs/migrating.md on a real kubeadm node, with containerd and a kubelet.

use std::net::TcpStream;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use keystone_stack::{
    Account, Authority, Home, Keystone, Run, Running, Webhook, repository, tool, wait_until,
};
use serde_json::{Value, json};

use super::node::filled_in;
use super::{blocks, read_source};

const RELEASE: &str = "keystone-webhook deploy/helm/keystone-webhook --namespace=kube-system --wait -f /run/values.json";
const KEY: &str = "/etc/kubernetes/pki/apiserver.key";

/// A line in root's shell on the node.
pub fn root(line: &str) -> Run {
    assert!(env::var_os("SANDBOX").is_some(), "this would change the machine; run .ci/node");
    let folders = ["kubectl", "kube-apiserver", "helm"]
        .map(|name| tool(name).with_file_name("").display().to_string());
    let mut command = Command::new("bash");
    command
        .args(["-euc", line])
        .current_dir(repository())
        .env("PATH", format!("{}:{}", folders.join(":"), env::var("PATH").unwrap()))
        .env("HELM_CACHE_HOME", "/run/helm")
        .env("KUBECACHEDIR", "/run/kubectl")
        .env("KUBECONFIG", "/etc/kubernetes/admin.conf");
    println!("# {line}");
    Running::start(command.stdin(Stdio::null())).finish_within(Duration::from_secs(420))
}

/// With a context for the node.
pub fn home_of(account: &Account) -> Home {
    let mut home = Home::new();
    home.set_all(account.openrc(&Keystone::shared().url()));
    let cluster =
        ["--server=https://192.0.2.1:6443", "--certificate-authority=/etc/kubernetes/pki/ca.crt"];
    home.plugin(&[&["kubeconfig"], &cluster[..]].concat()).success();
    home
}

/// With a new token, so that no cache can answer.
pub fn logs_in(home: &Home) -> bool {
    home.plugin(&["login"]).success();
    let whoami = home.kubectl(&["auth", "whoami"]);
    whoami.stdout.contains(&home.variables()["OS_USERNAME"])
}

fn webhook_pod() -> String {
    root("kubectl get pods -n kube-system -l app.kubernetes.io/name=keystone-webhook -o name")
        .success()
        .stdout
}

#[test]
#[ignore = "needs root and the static binaries; .ci/node runs it"]
fn the_webhook_is_deployed_upgraded_and_swapped_in() {
    root("tests/node/up").success();
    let account = Keystone::shared().admin().account("operator");
    let home = home_of(&account);

    install_the_chart(&account);
    configure_the_api_server();
    wait_until("the user logs in", || logs_in(&home));
    wait_until("the policy allows", || home.kubectl(&["get", "pods"]).code == Some(0));
    home.kubectl(&["get", "secrets"]).failure(1, &["Forbidden"]);

    fail_to_upgrade_the_chart(&home);
    upgrade_the_chart_for_a_key_of_another_user();
    assert!(logs_in(&home));
    upgrade_the_node();
    wait_until("the user logs in", || logs_in(&home));

    root(&format!("helm uninstall keystone-webhook --namespace=kube-system --wait; chown 0 {KEY}"))
        .success();
    wait_until("the webhook has gone", || !logs_in(&home));
    run_the_static_pod(&account);
    wait_until("the user logs in", || logs_in(&home));
    run_the_incumbents_manifest(&account);
}

/// There is no kube-proxy to serve the API server's Service.
fn api_server_variables() -> Value {
    json!([{ "name": "KUBERNETES_SERVICE_HOST", "value": "192.0.2.1" }, { "name": "KUBERNETES_SERVICE_PORT", "value": "6443" }])
}

fn install_the_chart(account: &Account) {
    let policy = json!([{ "resource_permissions": { "default/pods": ["list"] } }]);
    root(&format!(
        "kubectl create configmap policy -n kube-system --from-literal=policies='{policy}'"
    ))
    .success();
    let values = json!({
        "image": { "repository": "localhost/keystone-webhook", "tag": "first", "pullPolicy": "Never" },
        // Over http the CA goes unused, but `check` still has to find its file.
        "keystone": { "url": Keystone::shared().url(), "ca": Authority::shared().pem() },
        "allow": { "projects": [account.project.id] },
        "policyConfigMap": "policy",
        "extraEnv": api_server_variables(),
        "checkSeconds": 20,
    });
    fs::write("/run/values.json", values.to_string()).unwrap();
    root(&format!("helm install {RELEASE} --set policyConfigMap=polciy --timeout=25s"))
        .failure(1, &["not ready"]);
    let test = "helm test --logs keystone-webhook --namespace=kube-system";
    let failed = root(test);
    assert!(failed.stdout.contains("configmap/polciy is not in kube-system"), "{failed:?}");
    root(&format!("helm upgrade {RELEASE}; {test}")).success();
}

fn configure_the_api_server() {
    let recipe = blocks("docs/deploying.md", "yaml").remove(1);
    let config = fs::read_to_string("/etc/kubeadm.yaml").unwrap();
    fs::write("/etc/kubeadm.yaml", config + &recipe[recipe.find("apiServer:").unwrap()..]).unwrap();
    root("cp -r deploy/apiserver /etc/kubernetes/keystone").success();
    let mut commands = blocks("docs/deploying.md", "sh");
    commands.retain(|command| command.starts_with("kubeadm"));
    // The second command needs the API server, which the first one restarts.
    for command in commands {
        wait_until("kubeadm succeeds", || root(&format!("cd /etc; {command}")).code == Some(0));
    }
}

fn fail_to_upgrade_the_chart(home: &Home) {
    let before = webhook_pod();
    for fault in ["image.tag=absent", "keystone.url=http://127.0.0.1:1"] {
        root(&format!("helm upgrade {RELEASE} --set {fault}")).failure(1, &["pre-upgrade"]);
        assert!(webhook_pod() == before && logs_in(home));
    }
}

/// As on Talos.
fn upgrade_the_chart_for_a_key_of_another_user() {
    root(&format!("chown 65534 {KEY}; chmod 400 {KEY}")).success();
    let (before, mut refused) = (webhook_pod(), Duration::ZERO);
    let values = "--set image.tag=second --set securityContext.runAsUser=65534";
    thread::scope(|scope| {
        let upgrade = scope.spawn(|| root(&format!("helm upgrade {RELEASE} {values}")).success());
        while !upgrade.is_finished() {
            let (start, is_refused) =
                (Instant::now(), TcpStream::connect("127.0.0.1:8443").is_err());
            thread::sleep(Duration::from_millis(20));
            refused += start.elapsed() * u32::from(is_refused);
        }
    });
    println!("The upgrade refused connections for {refused:.1?}.");
    assert_ne!(webhook_pod(), before);
}

fn upgrade_the_node() {
    let version = root("kubeadm version -o short | grep -o '^v[0-9.]*'").success().stdout;
    root(&format!(
        "kubeadm upgrade apply {} --force --skip-phases=preflight,addon",
        version.trim()
    ))
    .success();
    let manifest = fs::read_to_string("/etc/kubernetes/manifests/kube-apiserver.yaml").unwrap();
    assert!(manifest.contains(&format!("kube-apiserver:{version}")), "{manifest}");
}

fn run_the_static_pod(account: &Account) {
    let image = format!("example.com/keystone-webhook:{}", env!("CARGO_PKG_VERSION"));
    let manifest = filled_in(&read_source("deploy/static-pod.yaml"), account, 8443);
    let manifest = manifest.replace(&image, "localhost/keystone-webhook:first");
    fs::write("/etc/kubernetes/manifests/keystone-webhook.yaml", manifest).unwrap();
}

/// With its command, its permissions and a ConfigMap, and nothing changed but the image.
fn run_the_incumbents_manifest(account: &Account) {
    let pair = Authority::shared().issue("incumbent");
    let file = |name: &str, path: &str| json!({ "name": name, "hostPath": { "path": path } });
    let pod = json!({
        "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "incumbent", "namespace": "kube-system" },
        "spec": {
            "nodeName": "node", "hostNetwork": true, "serviceAccountName": "incumbent",
            "volumes": [file("cert", &pair.cert), file("key", &pair.key)],
            "containers": [{
                "name": "webhook", "image": "localhost/k8s-keystone-auth:first", "env": api_server_variables(),
                "args": ["./bin/k8s-keystone-auth", "--listen=127.0.0.1:8444", "--tls-cert-file=/cert", "--tls-private-key-file=/key",
                    "--sync-configmap-name=sync", "--keystone-url", Keystone::shared().url().replace("127.0.0.1", "localhost")],
                "volumeMounts": [{ "name": "cert", "mountPath": "/cert" }, { "name": "key", "mountPath": "/key" }],
            }],
        },
    });
    root(&format!(
        "kubectl create serviceaccount incumbent -n kube-system
         kubectl create clusterrole incumbent --verb=get,list,watch --resource=configmaps
         kubectl create clusterrolebinding incumbent --clusterrole=incumbent --serviceaccount=kube-system:incumbent
         kubectl create -f - <<<'{pod}'"
    ))
    .success();
    // The kubelet runs it, so this process is only a handle.
    let webhook = Webhook::run(Command::new("sleep").arg("infinity"), 8444);
    let token = Keystone::shared().admin().token(account);
    for username in ["first", "edited"] {
        let sync =
            json!({ "role-mappings": [{ "keystone-role": "member", "username": username }] });
        root(&format!("kubectl create configmap sync -n kube-system --from-literal=syncConfig='{sync}' --dry-run=client -o yaml | kubectl apply -f -")).success();
        wait_until("the mapping applies", || {
            webhook.review(&token)["user"]["username"] == username
        });
    }
}
