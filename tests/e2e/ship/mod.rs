//! What a release is made of: the installer, the archives, the manifests and the manual.

mod archive;
mod chart;
pub mod helm;
mod install;
mod issuer_chart;
mod kubeadm;
mod magnum_driver;
mod manual;
mod node;
mod platforms;
mod pod;
mod real_node;
mod reference;
mod troubleshooting;

use keystone_stack::{Account, Cluster, Home, Keystone, repository, wait_until};
use regex::Regex;

/// The path of a file of the checkout.
fn source(path: &str) -> String {
    repository().join(path).display().to_string()
}

fn read_source(path: &str) -> String {
    std::fs::read_to_string(source(path)).expect("the file is in the checkout")
}

/// The code blocks of a page that are marked with this language.
pub fn blocks(page: &str, language: &str) -> Vec<String> {
    let fenced =
        Regex::new(&format!("(?ms)^```{language}\n(.*?)^```")).expect("the pattern is valid");
    let found: Vec<_> =
        fenced.captures_iter(&read_source(page)).map(|block| block[1].to_owned()).collect();
    assert!(!found.is_empty(), "{page} has no {language} block");
    found
}

/// A cluster that accepts the tokens of the shared Keystone.
fn cluster() -> &'static Cluster {
    Cluster::shared()
}

/// Logs in through kubectl with the plugin that is on this user's `PATH`.
#[track_caller]
fn assert_logs_in(home: &mut Home, cluster: &Cluster, account: &Account) {
    home.set_all(account.openrc(&Keystone::shared().url())).use_cluster(cluster, "v1", &[]);
    // With a deployment's own flags, a review can time out at a Keystone that other tests keep busy.
    wait_until("the user is let in", || home.kubectl(&["get", "--raw=/api"]).code == Some(0));
    assert_eq!(home.whoami()["username"], account.user.name);
}
