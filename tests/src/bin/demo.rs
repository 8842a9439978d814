//! Starts Keystone, Magnum, the webhook or the issuer, and an API server, and logs in through kubectl.

use std::thread;

use clap::Parser;
use keystone_stack::{Account, Authority, Demo, Home, Run, bin_dir, http_client, tool};

/// Logs in to a real Kubernetes API server with a real Keystone account, all on loopback.
#[derive(Parser)]
struct Arguments {
    /// Keep the servers running, and print what to export to use them
    #[arg(long)]
    keep: bool,
    /// Use an issuer and no webhook, and show that the cluster's token is worthless at Keystone
    #[arg(long)]
    issuer: bool,
}

fn main() {
    let arguments = Arguments::parse();
    Demo::prepare();
    let demo = Demo::start(arguments.issuer);
    let mut home = Home::new();
    download_clouds_yaml(&mut home, &demo);
    show(&home, &["keystone", "clusters"]).success();
    show(&home, &["keystone", "kubeconfig", "--cluster", "lab"]).success();
    println!("\nalice is in the Keystone group developers, which RBAC lets read ConfigMaps.");
    show(&home, &["auth", "whoami"]).success();
    show(&home, &["get", "configmaps"]).success();
    show(&home, &["get", "secrets"]).failure(1, &["Forbidden"]);
    if arguments.issuer {
        show_tokens_at_keystone(&home, &demo);
    } else {
        show_takeover(&home, &demo);
    }

    if arguments.keep {
        print_exports(&home, &demo);
        loop {
            thread::park();
        }
    }
}

/// As the dashboard gives it, but for the issuer's two lines.
fn download_clouds_yaml(home: &mut Home, demo: &Demo) {
    let Account { user, project, domain, password } = &demo.alice;
    let mut text = format!(
        "clouds:\n  openstack:\n    auth:\n      auth_url: {}\n      username: {}\n      \
         project_id: {}\n      user_domain_name: {}\n",
        demo.keystone.url(),
        user.name,
        project.id,
        domain.name,
    );
    if let Some(issuer) = &demo.issuer {
        let ca = Authority::shared().file();
        text += &format!("    issuer_url: {}\n    cacert: {ca}\n", issuer.url);
    }
    home.files.write(".config/openstack/clouds.yaml", &text);
    home.set("OS_PASSWORD", password);
    print!("\nalice has her password in OS_PASSWORD, and has downloaded clouds.yaml:\n\n{text}");
}

fn show(home: &Home, arguments: &[&str]) -> Run {
    println!("\n$ kubectl {}", arguments.join(" "));
    let run = home.kubectl(arguments);
    print!("{}{}", run.stdout, run.stderr);
    run
}

fn show_takeover(home: &Home, demo: &Demo) {
    let (admin, alice) = (demo.keystone.admin(), &demo.alice);
    let other = admin.project("payroll", &alice.domain);
    admin.grant(&alice.user, &other, "member");
    let token = home.plugin(&["token", "--for-cluster"]).success().stdout;
    println!(
        "\nalice is also in the project payroll. With the token that it saw, the cluster tries to:"
    );
    for (way, works, status) in demo.keystone.try_takeover(token.trim(), &other.id) {
        let outcome = if status == 200 { "Keystone shows none" } else { "Keystone refuses" };
        assert!(!works, "it can {way}");
        println!("  {way:<34}{outcome} (HTTP {status})");
    }
}

fn show_tokens_at_keystone(home: &Home, demo: &Demo) {
    println!("\nKeystone is asked for the projects of the holder of each token:");
    for (name, flags, expected) in [
        ("The login token, which stays on alice's machine", &["token"][..], 200),
        ("The one that the cluster has seen", &["token", "--for-cluster"], 401),
    ] {
        let token = home.plugin(flags).success().stdout;
        let request = http_client().get(format!("{}/auth/projects", demo.keystone.url()));
        let status =
            request.header("X-Auth-Token", token.trim()).send().expect("Keystone answers").status();
        println!("  {name:<48}{status}");
        assert_eq!(status, expected);
    }
}

fn print_exports(home: &Home, demo: &Demo) {
    let quoted = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    println!("\nTo play, paste this into a shell that has no openrc sourced:\n");
    let variables = [
        ("KUBECONFIG", home.files.path(".kube/config")),
        ("OS_CLIENT_CONFIG_FILE", home.files.path(".config/openstack/clouds.yaml")),
        ("OS_PASSWORD", demo.alice.password.clone()),
        ("KUBECACHEDIR", home.files.path(".kube/cache")),
        ("KUBECTL_KEYSTONE_CACHE_DIR", home.files.path("tokens")),
        ("KUBECTL_KEYSTONE_CACHE", "file".to_owned()),
    ];
    for (name, value) in variables {
        println!("export {name}={}", quoted(&value));
    }
    let kubectl = tool("kubectl");
    let folders = [bin_dir(), kubectl.parent().unwrap_or(&kubectl)]
        .map(|folder| quoted(&folder.display().to_string()));
    println!("export PATH={}:\"$PATH\"", folders.join(":"));
    println!("\nThen try `kubectl keystone whoami` or `kubectl keystone doctor`.");
    println!("The cluster's admin is `kubectl --kubeconfig {}`.", demo.cluster.admin_kubeconfig());
    println!("Ctrl-C stops the servers.");
}
