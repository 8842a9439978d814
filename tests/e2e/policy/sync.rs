//! Namespaces and RoleBindings, from a real Keystone into a real API server.

use std::thread;

use keystone_stack::{Account, Cluster, Issuer, Keystone, Scratch, Webhook, unique, wait_until};

use super::support::{
    authenticator, bindings, documented, log_in_and_sync, service_account, syncs,
};

pub const EVERYTHING: &str = "data-types-to-sync: [projects, role_assignments]\n";

fn syncer(kubeconfig: &str, more_config: &str) -> Webhook {
    let config = Scratch::new("sync").write("sync.yaml", format!("{EVERYTHING}{more_config}"));
    authenticator(&[
        "--role-groups=false",
        "--sync-config-file",
        &config,
        "--kubeconfig",
        kubeconfig,
    ])
}

pub fn syncer_as_admin(more_config: &str) -> Webhook {
    syncer(&Cluster::shared().admin_kubeconfig(), more_config)
}

fn syncer_with(role: &str) -> Webhook {
    syncer(&service_account(Cluster::shared(), role), "")
}

pub fn documented_role() -> String {
    documented("access.md", "kind: ClusterRole")
}

/// A line of [`bindings`].
pub fn group_binding(project_id: &str, role: &str) -> String {
    format!("keystone:{project_id}:{role}: {role} -> keystone:{project_id}:{role}")
}

#[track_caller]
fn assert_bound(account: &Account, roles: &[&str]) {
    let id = &account.project.id;
    let expected: Vec<_> = roles.iter().map(|role| group_binding(id, role)).collect();
    assert_eq!(bindings(Cluster::shared(), id), expected);
}

fn namespace_exists(name: &str) -> bool {
    let line = format!("get namespace {name} --ignore-not-found");
    let found = Cluster::shared().kubectl_line(&line).success();
    !found.stdout.is_empty()
}

#[test]
fn each_role_of_a_project_is_bound_once_for_all_its_users() {
    let admin = Keystone::shared().admin();
    let webhook = syncer_as_admin("role-mappings: [{keystone-role: member, username: shared}]");
    let alice = admin.account("alice");
    let odd_role = "on call, or=not? #1";
    admin.grant(&alice.user, &alice.project, odd_role);
    log_in_and_sync(&webhook, &admin.token(&alice), "changed");

    let bob = admin.account_in(&unique("bob"), &alice.project, &alice.domain);
    log_in_and_sync(&webhook, &admin.token(&bob), "unchanged");
    assert_bound(&alice, &["member", odd_role, "reader"]);
    let created = |object| format!("sync_writes_total{{object=\"{object}\",action=\"create\"}}");
    assert_eq!(webhook.metric(&created("namespace")), 1.0);
    assert_eq!(webhook.metric(&created("rolebinding")), 3.0);
}

#[test]
fn a_cluster_token_is_synced_and_gets_the_role_groups_though_the_flag_is_off() {
    let (keystone, audience) = (Keystone::shared(), "k8s:cluster.test:443:system");
    let issuer = Issuer::start(&keystone.url(), &["--allow-all", "--role-groups=false"]);
    let config = Scratch::new("sync").write("sync.yaml", EVERYTHING);
    let flags = [
        "--allow-all".to_owned(),
        "--role-groups=false".to_owned(),
        format!("--sync-config-file={config}"),
        format!("--kubeconfig={}", Cluster::shared().admin_kubeconfig()),
    ];
    let flags = [&flags[..], &issuer.webhook_flags(audience)].concat();
    let webhook = Webhook::start(&keystone.url(), &flags);
    wait_until("it has the keys", || webhook.serves("/readyz/login"));

    let account = keystone.admin().account("alice");
    let token = issuer.exchange(&keystone.admin().token(&account), audience);
    log_in_and_sync(&webhook, &token, "changed");
    assert_bound(&account, &["member", "reader"]);
    let groups = webhook.review(&token)["user"]["groups"].to_string();
    let group = format!("keystone:{}:member", account.project.id);
    assert!(groups.contains(&group), "{groups}");
}

#[test]
fn any_project_name_makes_a_namespace_unless_it_is_blacklisted() {
    let admin = Keystone::shared().admin();
    let domain = admin.domain(&unique("partner"));
    let [by_id, by_name, odd] = ["a", "b", "My Project_1"].map(|name| admin.project(name, &domain));
    let webhook = syncer_as_admin(&format!(
        "namespace-format: '%n-%i'\nprojects-blacklist: [{}]\nprojects-name-blacklist: [b]",
        by_id.id
    ));
    for project in [&by_id, &by_name, &odd] {
        let token = admin.token(&admin.account_in(&unique("user"), project, &domain));
        assert_eq!(webhook.review(&token)["authenticated"], true);
    }
    wait_until("sync ends", || webhook.metric("sync_queue_length") == 0.0);
    assert!(!namespace_exists(&format!("a-{}", by_id.id)));
    assert!(!namespace_exists(&format!("b-{}", by_name.id)));
    let bound = bindings(Cluster::shared(), &format!("my-project-1-{}", odd.id));
    assert_eq!(bound[0], group_binding(&odd.id, "member"));
}

#[test]
fn replicas_that_race_write_each_object_once() {
    let admin = Keystone::shared().admin();
    let replicas = [(); 3].map(|()| syncer_as_admin(""));
    let account = admin.account("alice");
    let token = admin.token(&account);
    thread::scope(|scope| {
        for replica in &replicas {
            scope.spawn(|| assert_eq!(replica.review(&token)["authenticated"], true));
        }
    });
    let total = |result| replicas.iter().map(|it| syncs(it, result)).sum::<f64>();
    wait_until("all are done", || total("changed") + total("unchanged") == 3.0);
    assert_eq!(total("refused"), 0.0);
    assert_bound(&account, &["member", "reader"]);
    let writes = replicas.iter().map(|replica| replica.log().matches("sync wrote").count());
    assert_eq!(writes.sum::<usize>(), 3);
}

#[test]
fn the_documented_role_is_enough_and_binds_only_the_roles_that_it_names() {
    let (admin, webhook) = (Keystone::shared().admin(), syncer_with(&documented_role()));
    let account = admin.account("alice");
    // `admin` implies `manager`, which the ClusterRole does not name.
    admin.grant(&account.user, &account.project, "admin");
    log_in_and_sync(&webhook, &admin.token(&account), "refused");
    assert_bound(&account, &["admin", "member", "reader"]);
    let log = webhook.log();
    assert!(log.contains("bind on the ClusterRole manager"), "{log}");
}

/// The conversion's test does without `delete`.
#[test]
fn sync_names_each_verb_of_the_documented_role_that_it_lacks() {
    let admin = Keystone::shared().admin();
    for (verbs, fewer, needs) in [
        ("[get, create]", "[create]", "get and create on namespaces"),
        ("[get, create]", "[get]", "get and create on namespaces"),
        ("[list, ", "[", "list on rolebindings"),
        ("create, delete", "delete", "create on rolebindings"),
        ("[bind]", "[get]", "bind on the ClusterRole member"),
    ] {
        assert!(documented_role().contains(verbs));
        let webhook = syncer_with(&documented_role().replace(verbs, fewer));
        let token = admin.token(&admin.account("alice"));
        log_in_and_sync(&webhook, &token, "refused");
        assert!(webhook.log().contains(needs), "{}", webhook.log());
    }
}

#[test]
fn sync_writes_nothing_when_nothing_changed() {
    let admin = Keystone::shared().admin();
    let token = admin.token(&admin.account("alice"));
    log_in_and_sync(&syncer_as_admin(""), &token, "changed");

    // Any write by this one would be refused.
    let read_only =
        documented_role().replace("[get, create]", "[get]").replace(", create, delete", "");
    log_in_and_sync(&syncer_with(&read_only), &token, "unchanged");
}
