//! Starts Keystone, the webhook and an API server, and logs in through kubectl.

use std::thread;

use clap::Parser;
use keystone_stack::{Account, Cluster, Home, Keystone, Run, Webhook, bin_dir, tool};

/// Logs in to a real Kubernetes API server with a real Keystone account, all on loopback.
#[derive(Parser)]
struct Arguments {
    /// Keep the servers running, and print what to export to use them
    #[arg(long)]
    keep: bool,
}

fn main() {
    let arguments = Arguments::parse();
    bin_dir();
    for program in ["keystone.db", "etcd", "kube-apiserver", "kubectl"] {
        tool(program);
    }

    eprintln!("Starting Keystone");
    let keystone = Keystone::shared();
    let alice = add_alice(keystone);
    eprintln!("Starting keystone-webhook, etcd and kube-apiserver");
    let webhook = Webhook::start(&keystone.url(), &["--allow-project", &alice.project.id]);
    let cluster = Cluster::start(&webhook.authentication_flags("v1"));
    grant_developers_the_config_maps(&cluster);

    let mut home = Home::new();
    home.set_all(alice.openrc(&keystone.url()))
        .use_cluster(&cluster, "v1", &[]);
    println!("\nalice is in the Keystone group developers, which RBAC lets read ConfigMaps.");
    show(&home, &["auth", "whoami"]).success();
    show(&home, &["get", "configmaps"]).success();
    show(&home, &["get", "secrets"]).failure(1, &["Forbidden"]);

    if arguments.keep {
        print_exports(&home, &alice, keystone, &cluster);
        loop {
            thread::park();
        }
    }
}

fn add_alice(keystone: &Keystone) -> Account {
    let admin = keystone.admin();
    let domain = admin.default_domain();
    let alice = admin.account_in("alice", &admin.project("demo", &domain), &domain);
    admin.add_to_group(&alice.user, &admin.group("developers", &domain));
    alice
}

fn grant_developers_the_config_maps(cluster: &Cluster) {
    for command in [
        "create configmap greeting --from-literal=text=hello",
        "create role read-config --verb=get,list,watch --resource=configmaps",
        "create rolebinding developers --role=read-config --group=developers",
    ] {
        cluster
            .kubectl(&command.split(' ').collect::<Vec<_>>())
            .success();
    }
}

fn show(home: &Home, arguments: &[&str]) -> Run {
    println!("\n$ kubectl {}", arguments.join(" "));
    let run = home.kubectl(arguments);
    print!("{}{}", run.stdout, run.stderr);
    run
}

fn print_exports(home: &Home, alice: &Account, keystone: &Keystone, cluster: &Cluster) {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    println!("\nTo play, paste this into a shell that has no openrc sourced:\n");
    let files = [
        ("KUBECONFIG", home.files.path(".kube/config")),
        ("KUBECACHEDIR", home.files.path(".kube/cache")),
        ("KUBECTL_KEYSTONE_CACHE_DIR", home.files.path("tokens")),
        ("KUBECTL_KEYSTONE_CACHE", "file".to_owned()),
    ];
    for (name, value) in alice.openrc(&keystone.url()).into_iter().chain(files) {
        println!("export {name}={}", quoted(&value));
    }
    let kubectl = tool("kubectl");
    let folders = [bin_dir(), kubectl.parent().unwrap_or(&kubectl)]
        .map(|folder| quoted(&folder.display().to_string()));
    println!("export PATH={}:\"$PATH\"", folders.join(":"));
    println!("\nThen try `kubectl keystone whoami` or `kubectl keystone doctor`.");
    println!(
        "The cluster's admin is `kubectl --kubeconfig {}`.",
        cluster.admin_kubeconfig()
    );
    println!("Ctrl-C stops the servers.");
}
