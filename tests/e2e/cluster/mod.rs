//! The whole chain: kubectl, the plugin, Keystone, the API server and the webhook.

mod cleanup;
mod login;
mod rbac;

use keystone_stack::{Cluster, Home};

/// A user of this cluster who has sourced an openrc.
fn user_of(cluster: &Cluster, openrc: Vec<(&str, String)>) -> Home {
    let mut home = Home::new();
    home.set_all(openrc).use_cluster(cluster, "v1", &[]);
    home
}
