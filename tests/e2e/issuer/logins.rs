//! A stock API server that has only the printed configuration.

use keystone_stack::{
    Cluster, Federation, Home, Issuer, Keystone, Running, Webhook, passcode_command, unique,
    wait_until,
};
use serde_json::{Value, json};

use super::{cluster_token, shared, start, trusting, user_of};

/// The user as the cluster sees it, which must be as `webhook` names the Keystone token.
#[track_caller]
fn assert_as_through(
    webhook: &Webhook,
    (issuer, cluster): (&Issuer, &Cluster),
    openrc: Vec<(&str, String)>,
) -> Value {
    let mut home = Home::new();
    issuer.set_up(home.set_all(openrc), &cluster.url());
    let user = home.whoami();
    let mut expected =
        webhook.review(home.plugin(&["token"]).success().stdout.trim())["user"].take();
    expected["groups"].as_array_mut().unwrap().push("system:authenticated".into());
    for field in ["username", "uid", "groups"] {
        assert_eq!(user[field], expected[field]);
    }
    user
}

fn extra<'a>(user: &'a Value, key: &str) -> &'a Value {
    &user["extra"][format!("keystone.openstack.org/{key}")]
}

#[test]
fn password_mfa_and_application_credential_give_the_webhooks_names() {
    let (keystone, (issuer, cluster)) = (Keystone::shared(), shared());
    let (admin, url) = (keystone.admin(), keystone.url());
    let webhook = Webhook::start(&url, &super::PATIENT);
    let log_in = |openrc| assert_as_through(&webhook, (issuer, cluster), openrc);
    let (account, group) =
        (admin.account("alice"), admin.group(&unique("team"), &admin.default_domain()));
    admin.add_to_group(&account.user, &group);

    let user = log_in(account.openrc(&url));
    assert_eq!(user["username"], account.user.name);
    assert!(user["groups"].as_array().unwrap().contains(&json!(group.name)));
    assert_eq!(extra(&user, "project-id"), &json!([account.project.id]));
    assert_eq!(extra(&user, "roles"), &json!(["member", "reader"]));
    assert_eq!(extra(&user, "application-credential-id"), &Value::Null);

    let credential = admin.application_credential(&account, json!({}));
    assert_eq!(
        extra(&log_in(credential.openrc(&url)), "application-credential-id"),
        &json!([credential.id])
    );

    admin.require_methods(&account.user, json!(["password", "totp"]));
    let user =
        log_in([account.openrc(&url), vec![("OS_PASSCODE_COMMAND", passcode_command())]].concat());
    assert!(extra(&user, "methods").as_array().unwrap().contains(&json!("totp")));
}

#[test]
fn oidc_gives_the_webhooks_names() {
    let cloud = Federation::shared();
    let (issuer, webhook) =
        (start(&cloud.keystone, &[]), Webhook::start(&cloud.keystone.url(), &super::PATIENT));
    let cluster = trusting(&issuer, &cloud.keystone, &["--allow-all", "--api-version=v1"]);
    let own = vec![
        ("OS_USERNAME", Federation::USER.into()),
        ("OS_PASSWORD", Federation::PASSWORD.into()),
    ];
    let user = assert_as_through(
        &webhook,
        (&issuer, &cluster),
        [cloud.openrc("v3oidcpassword"), own].concat(),
    );
    assert!(user["groups"].to_string().contains(&cloud.group.id), "{user}");
}

#[test]
fn the_cluster_admits_only_whom_its_configuration_names() {
    let (admin, (issuer, cluster)) = (Keystone::shared().admin(), shared());
    let domain = admin.domain(&unique("other"));
    let stranger = admin.account_in("bob", &admin.project("theirs", &domain), &domain);
    assert!(
        !cluster
            .accepts(&issuer.exchange(&admin.token(&stranger), &Issuer::audience(&cluster.url())))
    );
}

#[test]
#[ignore = "waits for three tokens to end; .ci/slow runs it"]
fn slow_a_watch_and_a_client_that_polls_survive_renewals() {
    let issuer = start(Keystone::shared(), &["--token-ttl=6s"]);
    let cluster = trusting(&issuer, Keystone::shared(), &["--allow-all"]);
    let (account, home) = user_of(&issuer, &cluster.url());
    let binding = format!(
        "create clusterrolebinding all --clusterrole=cluster-admin --user={}",
        account.user.name
    );
    cluster.kubectl_line(&binding).success();
    wait_until("the binding counts", || home.kubectl(&["get", "configmaps"]).code == Some(0));
    let first = cluster_token(&home);

    let run = |line: &str| Running::start(home.command("kubectl").args(line.split(' ')));
    let (watch, poll) =
        (run("get configmaps --watch"), run("wait --for=create --timeout=2m configmap/late"));
    let before = issuer.issued();
    wait_until("three more tokens are issued", || issuer.issued() >= before + 3.0);
    wait_until("the first has ended", || !cluster.accepts(&first));
    cluster.kubectl_line("create configmap late").success();
    wait_until("the watch shows it", || watch.stdout().contains("late"));
    assert_eq!((watch.stderr(), poll.finish().success().stderr), (String::new(), String::new()));
}
