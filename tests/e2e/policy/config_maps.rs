//! A policy and a sync config in ConfigMaps, on a real API server.

use keystone_stack::{Cluster, Keystone, unique, wait_until};

use super::support::{
    access_review, allows, authenticator, authorizer, delete_config_map, documented, granting,
    log_in_and_sync, service_account, syncs, utf16, wait_for_state,
};

#[test]
fn the_documented_role_is_enough_for_both_config_maps() {
    let cluster = Cluster::shared();
    let kubeconfig = service_account(cluster, &documented("access.md", "kind: Role"));
    let webhook = authenticator(&[
        "--policy-configmap-name=keystone-policy",
        "--sync-configmap-name=keystone-sync",
        "--kubeconfig",
        &kubeconfig,
    ]);
    let admin = Keystone::shared().admin();
    let token = admin.token(&admin.account("alice"));
    let in_group =
        |group: &str| webhook.review(&token)["user"]["groups"].to_string().contains(group);

    wait_until("the log says so", || {
        webhook.log().contains("configmap/keystone-sync is not in kube-system")
    });
    assert!(webhook.review(&token)["error"].is_string());

    for (resource, group) in [("pods", "developers"), ("jobs", "operators")] {
        // Sync is forbidden to this account, which must not affect the rest.
        let sync = format!(
            "role-mappings: [{{keystone-role: member, groups: [{group}]}}]\ndata-types-to-sync: [projects]"
        );
        cluster.put_config_map("keystone-policy", "policies", &granting(resource));
        cluster.put_config_map("keystone-sync", "syncConfig", &sync);
        wait_until("both apply", || allows(&webhook, resource) && in_group(group));
    }
    wait_until("sync is refused", || syncs(&webhook, "refused") >= 1.0);
    assert_eq!(webhook.metric("config_watch_errors_total{config=\"policy\"}"), 0.0);

    cluster.put_config_map("keystone-sync", "syncConfig", "role-mappings: {");
    wait_for_state(&webhook, "sync", "broken");
    assert!(in_group("operators"));

    delete_config_map(cluster, "keystone-sync");
    wait_for_state(&webhook, "sync", "deleted");
    assert_eq!(webhook.review(&token)["authenticated"], true);
    assert!(!in_group("operators"));
}

#[test]
fn a_config_map_that_is_broken_at_the_start_allows_nothing_until_it_is_mended() {
    let (cluster, name) = (Cluster::shared(), unique("policy"));
    cluster.put_config_map(&name, "policies", &granting("pods").replace("]\n", ",7]"));
    let webhook = authorizer(&[
        "--policy-configmap-name",
        &name,
        "--kubeconfig",
        &cluster.admin_kubeconfig(),
    ]);
    wait_for_state(&webhook, "policy", "broken");
    assert!(!allows(&webhook, "pods"));
    assert!(webhook.log().contains(&format!("configmap/{name}:3: rule 2")), "{}", webhook.log());

    cluster.put_config_map(&name, "policies", &granting("pods"));
    wait_until("it is mended", || allows(&webhook, "pods"));

    cluster.put_config_map(&name, "policy.json", &granting("jobs"));
    wait_until("the log says so", || webhook.log().contains("has no key policies"));
    assert!(allows(&webhook, "pods"));
}

#[test]
fn an_empty_or_misnamed_sync_config_admits_nobody_until_it_is_mended() {
    let (cluster, admin) = (Cluster::shared(), Keystone::shared().admin());
    let token = admin.token(&admin.account("bob"));
    for (key, text, logged) in [
        ("syncConfig", "", "the sync config is empty"),
        ("sync.yaml", "admission: {}", "has no key syncConfig, but has sync.yaml"),
    ] {
        let (name, kubeconfig) = (unique("sync"), cluster.admin_kubeconfig());
        cluster.put_config_map(&name, key, text);
        let webhook = authenticator(&["--sync-configmap-name", &name, "--kubeconfig", &kubeconfig]);
        wait_for_state(&webhook, "sync", "broken");
        assert!(webhook.log().contains(logged), "{}", webhook.log());
        assert_eq!(webhook.review(&token)["error"], "the sync config has not loaded yet");

        cluster.put_config_map(&name, "syncConfig", "role-mappings: []");
        wait_for_state(&webhook, "sync", "current");
        assert_eq!(webhook.review(&token)["authenticated"], true);
    }
}

#[test]
fn accepts_a_config_map_made_from_a_utf_16_file_and_one_that_is_bare() {
    let (cluster, name) = (Cluster::shared(), unique("policy"));
    let file =
        format!("--from-file=policies={}", cluster.files.write(&name, utf16(&granting("pods"))));
    cluster.kubectl(&["create", "configmap", &name, "-n", "kube-system", &file]).success();
    let kubeconfig = cluster.admin_kubeconfig();
    let webhook = authorizer(&[
        "--policy-configmap-name",
        &name,
        "--sync-configmap-name",
        &name,
        "--kubeconfig",
        &kubeconfig,
    ]);
    wait_until("it applies", || allows(&webhook, "pods"));
    wait_for_state(&webhook, "sync", "current");
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_starts_before_the_api_server_and_outlives_its_restart() {
    let cluster = Cluster::prepare();
    let files = &cluster.files;
    let webhook = authenticator(&[
        "--policy-configmap-name=policy",
        "--sync-configmap-name=sync",
        "--kubeconfig",
        &files.path("admin.kubeconfig"),
    ]);
    let admin = Keystone::shared().admin();
    let account = admin.account("alice");
    let token = admin.token(&account);

    assert!(webhook.serves("/readyz"));
    wait_for_state(&webhook, "policy", "waiting");
    let status = &webhook.post(&access_review("pods"))["status"];
    assert_eq!(
        (&status["allowed"], &status["reason"]),
        (&false.into(), &"the Keystone policy has not loaded yet".into())
    );
    let status = webhook.review(&token);
    assert_eq!(
        (&status["authenticated"], &status["error"]),
        (&false.into(), &"the sync config has not loaded yet".into())
    );

    // This API server asks the webhook first, even about the webhook's own requests.
    let flags = [
        "--authorization-mode=Webhook,RBAC".to_owned(),
        format!("--authorization-webhook-config-file={}", webhook.kubeconfig()),
    ];
    cluster.start_api_server(&flags);
    cluster.put_config_map("policy", "policies", &granting("pods"));
    cluster.put_config_map("sync", "syncConfig", "data-types-to-sync: [projects]");
    wait_for_state(&webhook, "policy", "current");
    wait_for_state(&webhook, "sync", "current");

    let watch_errors = || webhook.metric("config_watch_errors_total{config=\"policy\"}");
    let before = watch_errors();
    cluster.stop_api_server();
    wait_until("the watch fails", || watch_errors() > before);
    assert!(allows(&webhook, "pods"));
    log_in_and_sync(&webhook, &token, "retried");

    cluster.start_api_server(&flags);
    cluster.put_config_map("policy", "policies", &granting("jobs"));
    wait_until("the edit applies", || allows(&webhook, "jobs"));
    wait_until("sync catches up with no further login", || {
        cluster.kubectl(&["get", "namespace", &account.project.id]).code == Some(0)
    });
}
