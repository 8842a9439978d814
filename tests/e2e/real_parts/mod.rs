//! Servers and clients that are slow to install or need root. `.ci/real-parts` runs these.

mod apache;
mod clients;
mod kerberos;
mod openidc;
mod prometheus;

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::thread;
use std::time::Duration;

use keystone_stack::{Cluster, Home, Keystone, Webhook, wait_until};

const ALLOW_ALL: &str =
    "create clusterrolebinding all --clusterrole=cluster-admin --group=system:authenticated";

/// Its tokens last a few seconds, and its cluster lets every user do everything.
fn brief_cloud() -> (&'static Keystone, &'static Cluster) {
    static SHARED: LazyLock<(Keystone, Webhook, Cluster)> = LazyLock::new(|| {
        let keystone = Keystone::with_config("[token]\nexpiration = 15");
        let webhook = Webhook::start(&keystone.url(), &["--allow-all"]);
        let cluster = Cluster::start(&webhook.authentication_flags("v1"));
        cluster.kubectl_line(ALLOW_ALL).success();
        (keystone, webhook, cluster)
    });
    (&SHARED.0, &SHARED.2)
}

#[track_caller]
fn assert_kubectl_works_over_three_renewals(home: &Home, name: &str) {
    home.use_cluster(brief_cloud().1, "v1", &[]);
    let mut tokens = BTreeSet::new();
    wait_until("there has been a fourth token", || {
        thread::sleep(Duration::from_secs(1));
        let user = home.whoami();
        assert!(user["username"].as_str().unwrap().ends_with(name), "{user}");
        tokens.insert(home.plugin(&["token"]).success().stdout);
        tokens.len() == 4
    });
}
