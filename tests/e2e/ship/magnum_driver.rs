//! The manual's recipe for a Magnum driver, with that driver's own manifests on a real kubeadm node.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::Path;
use std::{env, fs, io, thread};

use keystone_stack::{Account, Authority, Keystone, tool, wait_until};
use serde_json::{Value, json};

use super::pod::{list, text};
use super::real_node::{home_of, logs_in, root};
use crate::policy::support::documented;

/// Where pods look for the API server.
const SERVICE_ADDRESS: &str = "10.96.0.1";

#[test]
#[ignore = "needs root, the static binaries and a driver's checkout; .ci/magnum-driver runs it"]
fn the_drivers_manifests_run_our_image_and_admit_the_project() {
    let admin = Keystone::shared().admin();
    let [member, stranger] = ["member", "stranger"].map(|name| admin.account(name));
    // One driver's policy names the role member, and the other's this one.
    for account in [&member, &stranger] {
        admin.grant(&account.user, &account.project, "k8s_viewer");
    }
    let node = rendered_for(&member);
    let image = text(&node["image"]);
    let page = super::read_source("docs/deploying.md");
    assert!(image.contains("example.com/") && page.contains(image), "the manual lacks {image}");

    root("tests/node/up").success();
    let _logs = LogsAtTheEnd;
    serve_the_service_address();
    root(&format!("ctr --namespace=k8s.io images tag localhost/keystone-webhook:first {image}"))
        .success();
    let objects = json!({ "apiVersion": "v1", "kind": "List", "items": node["objects"] });
    fs::write("/run/objects.json", objects.to_string()).unwrap();
    // magnum-cluster-api gives its nodes this label. The pod comes first, since a restart of the
    // API server stops the controllers for minutes.
    root(
        "kubectl label nodes --all node-role.kubernetes.io/master=
         kubectl apply -n kube-system -f /run/objects.json
         kubectl wait -n kube-system daemonset/k8s-keystone-auth --timeout=5m \
             --for=jsonpath={.status.numberReady}=1",
    )
    .success();
    configure_the_api_server(&node);

    let [member, stranger] = [&member, &stranger].map(home_of);
    wait_until("the member logs in", || logs_in(&member));
    wait_until("the policy allows", || member.kubectl(&["get", "pods"]).code == Some(0));
    member.kubectl(&["get", "secrets", "--namespace=kube-system"]).failure(1, &["Forbidden"]);
    stranger.kubectl(&["get", "pods"]).failure(1, &["Forbidden"]);
}

/// The node leaves nothing behind to look at.
struct LogsAtTheEnd;

impl Drop for LogsAtTheEnd {
    fn drop(&mut self) {
        let line = "tail -n 12 /var/log/kubelet.log /var/log/pods/*{keystone,apiserver}*/*/*.log
                    kubectl get pods,daemonsets --namespace=kube-system";
        let run = root(&format!("set +e; {line}"));
        println!("{}{}", run.stdout, run.stderr);
    }
}

fn rendered_for(account: &Account) -> Value {
    let checkouts = env::var("MAGNUM_DRIVER_CHECKOUTS").expect("run .ci/magnum-driver");
    let marker =
        if checkouts.contains('\n') { "k8sKeystoneAuth" } else { "container_infra_prefix" };
    fs::write("/run/recipe", documented("deploying.md", marker)).unwrap();
    let line = format!(
        r#"mapfile -t checkouts <<<"$MAGNUM_DRIVER_CHECKOUTS"
           '{}' tests/stack/magnum_driver.py {} {} '{}' "$(</run/recipe)" "${{checkouts[@]}}""#,
        tool("python").display(),
        Keystone::shared().url(),
        account.project.id,
        Authority::shared().file(),
    );
    root(&line).success().json()
}

/// In place of kube-proxy, so that the driver's pod needs no change.
fn serve_the_service_address() {
    root(&format!("ip address add {SERVICE_ADDRESS}/32 dev lo")).success();
    let listener = TcpListener::bind((SERVICE_ADDRESS, 443)).unwrap();
    let relay = |from: &TcpStream, to: &TcpStream| {
        let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
        thread::spawn(move || {
            _ = io::copy(&mut from, &mut to);
            _ = to.shutdown(Shutdown::Both);
        });
    };
    thread::spawn(move || {
        for pod in listener.incoming().flatten() {
            if let Ok(server) = TcpStream::connect("127.0.0.1:6443") {
                relay(&pod, &server);
                relay(&server, &pod);
            }
        }
    });
}

/// As Cluster API would: the driver's files, then kubeadm with its patches, then its commands.
fn configure_the_api_server(node: &Value) {
    for (path, content) in node["files"].as_object().unwrap() {
        fs::create_dir_all(Path::new(path).parent().unwrap()).unwrap();
        fs::write(path, text(content)).unwrap();
    }
    fs::create_dir_all("/etc/kubernetes/patches").unwrap();
    let config = fs::read_to_string("/etc/kubeadm.yaml").unwrap();
    let init = "kind: InitConfiguration\n";
    let config =
        config.replace(init, &format!("{init}patches: {{directory: /etc/kubernetes/patches}}\n"));
    fs::write("/etc/kubeadm.yaml", format!("{config}apiServer: {}\n", node["apiServer"])).unwrap();
    root("kubeadm init phase control-plane apiserver --config=/etc/kubeadm.yaml").success();
    for command in list(&node["commands"]) {
        wait_until("the driver's command succeeds", || root(text(command)).code == Some(0));
    }
}
