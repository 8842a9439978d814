//! Times `kubeconfig`: with a real Magnum, and on large files.

use std::fs;
use std::path::Path;
use std::time::Instant;

use keystone_stack::{Account, Authority, Home, Keystone, Magnum, tool};
use serde_json::json;

use crate::contender::Contender;

fn home(folder: &Path) -> Home {
    Home::with_bin_dir(&folder.display().to_string())
}

/// Each run starts with no token and no kubeconfig, as `openstack` does.
pub fn from_magnum(folder: &Path, keystone: &Keystone, rounds: u32) {
    let magnum = Magnum::start(keystone, "");
    let contender = |name, account: &Account, program: &Path, line: &str| {
        let (mut home, tap) = (home(folder), keystone.tap());
        home.set_all(account.openrc(&tap.url)).set("OS_CACERT", Authority::shared().file());
        home.set("SHELL", "/bin/sh");
        let quiet = format!("exec \"$0\" {line} 2>/dev/null");
        Contender::new(name, (home, tap), "sh", &["-c", &quiet, &program.to_string_lossy()])
            .each_after(|home| {
                for made in [".kube", ".cache/kubectl-keystone"] {
                    let _ = fs::remove_dir_all(home.files.path(made));
                }
            })
    };
    let [one, many] = ["one", "many"].map(|stem| keystone.admin().account(stem));
    magnum.add(&one, "web", "https://web.test:6443");
    let cluster =
        |n| json!({ "name": format!("c{n}"), "api_address": format!("https://c{n}.test") });
    magnum.add_all(&many, (0..200).map(cluster));

    let ours = folder.join("kubectl-keystone");
    let theirs = "coe cluster config web --use-keystone --force";
    let mut all = [
        contender("`openstack coe cluster config`", &one, &tool("openstack"), theirs),
        contender("`kubeconfig --cluster`", &one, &ours, "kubeconfig --cluster web"),
        contender("`kubeconfig --all`, 200 clusters", &many, &ours, "kubeconfig --all"),
    ];
    for _ in 0..rounds {
        all.iter_mut().for_each(Contender::measure);
    }
    println!("\n| Run | Median, ms |\n|---|---:|");
    for contender in all {
        println!("| {} | {} |", contender.name, contender.percentile(50).as_millis());
    }
}

pub fn in_large_files(folder: &Path) {
    println!("\n| Contexts in the kubeconfig | `kubeconfig`, ms |\n|---:|---:|");
    for count in [5_000, 20_000, 80_000] {
        let mut home = home(folder);
        home.set_all([("OS_AUTH_URL", "https://keystone.test"), ("OS_USERNAME", "alice")]);
        let list = |kind: &str, body: fn(usize) -> String| {
            let entry = |n| format!("- name: c{n}\n  {kind}:\n    {}\n", body(n));
            format!("{kind}s:\n{}", (0..count).map(entry).collect::<String>())
        };
        let text = list("cluster", |n| format!("server: https://c{n}.test"))
            + &list("context", |n| format!("cluster: c{n}\n    user: c{n}"))
            + &list("user", |n| format!("token: t{n}"));
        home.files.write(".kube/config", text);
        let start = Instant::now();
        home.plugin(&["kubeconfig", "--server=https://new.test"]).success();
        println!("| {count} | {} |", start.elapsed().as_millis());
    }
}
