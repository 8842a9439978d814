//! Role mappings on the identities of a real Keystone.

use keystone_stack::{Keystone, Scratch, Webhook, unique, wait_until};
use serde_json::json;

use super::support::{authenticator, utf16};

fn groups(webhook: &Webhook, token: &str) -> Vec<String> {
    serde_json::from_value(webhook.review(token)["user"]["groups"].take())
        .expect("the user has groups")
}

#[test]
fn a_changed_mapping_applies_to_a_cached_token() {
    let (keystone, files) = (Keystone::shared(), Scratch::new("sync"));
    let (admin, tap) = (keystone.admin(), keystone.tap());
    let account = admin.account("alice");
    let token = admin.token(&account);
    let first = "role-mappings:\r\n- keystone-role: member\r\n  username: shared\r\n  groups: ['system:masters', dev, dev]\r\n";
    let path = files.write("sync.yaml", utf16(first));
    let webhook = Webhook::start(
        &tap.url,
        &["--allow-all", "--cache-ttl=1h", "--role-groups=false", "--sync-config-file", &path],
    );

    let user = &webhook.review(&token)["user"];
    assert_eq!((&user["username"], &user["uid"]), (&json!("shared"), &json!(account.user.id)));
    assert_eq!(user["groups"], json!([account.project.id, "system:masters", "dev"]));

    files.write("sync.yaml", "role-mappings: [{keystone-role: reader, groups: [viewers]}]");
    wait_until("the edit applies", || groups(&webhook, &token) == [&account.project.id, "viewers"]);
    assert_eq!(webhook.review(&token)["user"]["username"], account.user.name);
    assert_eq!(tap.validations(), 1);
}

#[test]
fn a_mapping_for_a_project_skips_its_namesakes() {
    let admin = Keystone::shared().admin();
    let (home, partner) = (admin.default_domain(), admin.domain(&unique("partner")));
    let (by_name, by_id) =
        (admin.project(&unique("project"), &home), admin.project(&unique("project"), &home));
    let mapping = json!({"keystone-role": "member", "groups": ["trusted"], "projects": [by_name.name, by_id.id]});
    let path =
        Scratch::new("sync").write("sync.yaml", json!({"role-mappings": [mapping]}).to_string());
    let webhook = authenticator(&["--sync-config-file", &path]);

    for (project, trusted) in [
        (admin.project(&by_name.name, &partner), false),
        (admin.project(&by_id.id, &home), false),
        (by_name, true),
        (by_id, true),
    ] {
        let token = admin.token(&admin.account_in(&unique("user"), &project, &home));
        assert_eq!(
            groups(&webhook, &token).contains(&"trusted".to_owned()),
            trusted,
            "{project:?}"
        );
    }
}
