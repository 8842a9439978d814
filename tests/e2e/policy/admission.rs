//! `admission` in the sync config.

use keystone_stack::{Cluster, Keystone, Scratch, Webhook, unique, wait_until};

use super::support::{authenticator, delete_config_map, wait_for_state};

#[track_caller]
fn wait_for(webhook: &Webhook, token: &str, is_admitted: bool) {
    wait_until("the edit applies", || {
        let status = webhook.review(token);
        status["authenticated"] == is_admitted && status["error"].is_null()
    });
}

#[test]
fn it_narrows_the_flags_live_and_no_mistake_widens_it() {
    let (admin, files) = (Keystone::shared().admin(), Scratch::new("admission"));
    let (account, outsider) = (admin.account("alice"), admin.account("outsider"));
    let (token, outsiders) = (admin.token(&account), admin.token(&outsider));
    let both =
        format!("admission: {{projects: [{}, {}]}}", account.project.id, outsider.project.id);
    let flags = [
        "--cache-ttl=1h",
        "--allow-project",
        &account.project.id,
        "--sync-config-file",
        &files.write("sync", both),
    ];
    let webhook = Webhook::start(&Keystone::shared().url(), &flags);
    wait_for(&webhook, &token, true);
    wait_for(&webhook, &outsiders, false);

    let rewrite = |text: &str, logged: &str| {
        files.write("sync", text);
        wait_until(logged, || webhook.review(&token).is_object() && webhook.log().contains(logged));
    };
    rewrite(
        &format!("admission: {{deny-users: [{}]}}", account.user.id),
        "is in the sync config's admission.deny-users",
    );
    for (mistake, logged) in [
        ("admision: {}", "config rejected"),
        ("admission:", "must be a mapping"),
        ("", "the sync config is empty"),
    ] {
        rewrite(mistake, logged);
        assert_eq!(webhook.review(&token)["authenticated"], false, "{mistake}");
    }
    rewrite("role-mappings: []", "admission was removed");
    wait_for(&webhook, &token, true);
}

#[test]
fn the_audit_line_waits_for_the_config_and_a_deleted_config_map_keeps_its_admission() {
    let (cluster, admin, name) =
        (Cluster::shared(), Keystone::shared().admin(), unique("admission"));
    let token = admin.token(&admin.account("alice"));
    let webhook = authenticator(&[
        "--sync-configmap-name",
        &name,
        "--kubeconfig",
        &cluster.admin_kubeconfig(),
    ]);
    assert_eq!(webhook.review(&token)["error"], "the sync config has not loaded yet");
    let log = webhook.log();
    assert!(
        log.contains(r#"outcome="error" reason="sync_config""#) && !log.contains("authenticated"),
        "{log}"
    );

    cluster.put_config_map(&name, "syncConfig", "admission: {roles: [admin]}");
    wait_for(&webhook, &token, false);
    delete_config_map(cluster, &name);
    wait_for_state(&webhook, "sync", "deleted");
    assert_eq!(webhook.review(&token)["authenticated"], false);
}
