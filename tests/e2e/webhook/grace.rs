//! `--outage-grace`, with a real Keystone that stops.

use keystone_stack::{Keystone, Scratch, wait_until};

use super::support::{assert_error, assert_logged, assert_refused, assert_user, start};

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_known_users_stay_in_under_the_current_config_and_nobody_else_gets_in() {
    let (keystone, files) = (Keystone::with_config(""), Scratch::new("grace"));
    let (admin, sync) = (keystone.admin(), files.write("sync.yaml", "role-mappings: []"));
    let account = admin.account("stayer");
    let [known, revoked, new] = [(); 3].map(|()| admin.token(&account));
    let flags = ["--cache-ttl=0s", "--sync-config-file", &sync];
    let (strict, lenient) = (
        start(&keystone.url(), &flags),
        start(&keystone.url(), &[&flags[..], &["--outage-grace=15m"]].concat()),
    );
    let before = lenient.review(&known);
    assert_eq!(strict.review(&known), before);
    assert_user(&lenient.review(&revoked), &account.user.name);
    admin.revoke(&revoked);
    assert_refused(&lenient.review(&revoked));

    keystone.stop();
    assert_eq!(lenient.review(&known), before);
    assert_eq!(lenient.metric("outage_grace_uses_total"), 1.0);
    assert_logged(&lenient, &format!("WARN audit: outage grace user_id=\"{}\"", account.user.id));
    for (webhook, token) in [(&strict, &known), (&lenient, &new), (&lenient, &revoked)] {
        assert_error(&webhook.review(token), "cannot reach");
    }
    assert_logged(&strict, r#"WARN audit: validation outcome="error""#);
    assert!(lenient.serves("/readyz/login"));

    files.write("sync.yaml", "role-mappings: [{keystone-role: member, username: mapped}]");
    wait_until("the mapping applies", || lenient.review(&known)["user"]["username"] == "mapped");
    files.write("sync.yaml", "admission: {roles: [admin]}");
    wait_until("the admission applies", || lenient.review(&known)["authenticated"] == false);
}
