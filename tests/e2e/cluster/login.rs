use keystone_stack::{Cluster, Keystone, SpareCluster, Webhook, unique, wait_until};
use serde_json::json;

use super::user_of;

#[test]
fn accepts_each_exec_and_review_version_by_password_and_application_credential() {
    let keystone = Keystone::shared();
    let (admin, url) = (keystone.admin(), keystone.url());
    let account = admin.account("alice");
    let group = admin.group(&unique("team"), &account.domain);
    admin.add_to_group(&account.user, &group);
    let credential = admin.application_credential(&account, json!({}));
    let project = &account.project;

    let webhook = Webhook::start(&url, &["--allow-all"]);
    let with_v1beta1 = SpareCluster::take().asking(&webhook);
    for cluster in [Cluster::shared(), &with_v1beta1] {
        for exec_version in ["v1", "v1beta1"] {
            for openrc in [account.openrc(&url), credential.openrc(&url)] {
                let home = user_of(cluster, openrc);
                home.use_cluster(cluster, exec_version, &[]);
                let user = home.whoami();
                assert_eq!(
                    (&user["username"], &user["uid"]),
                    (&json!(account.user.name), &json!(account.user.id))
                );
                let mut groups: Vec<String> =
                    serde_json::from_value(user["groups"].clone()).unwrap();
                let role_group = |role| format!("keystone:{}:{role}", project.id);
                let mut expected = [
                    group.name.clone(),
                    project.id.clone(),
                    role_group("member"),
                    role_group("reader"),
                    "system:authenticated".to_owned(),
                ];
                groups.sort();
                expected.sort();
                assert_eq!(groups, expected);
                let extra = |key| &user["extra"][format!("alpha.kubernetes.io/identity/{key}")];
                assert_eq!(extra("project/id"), &json!([project.id]));
                assert_eq!(extra("project/name"), &json!([project.name]));
                assert_eq!(extra("user/domain/id"), &json!(["default"]));
                assert_eq!(extra("user/domain/name"), &json!(["Default"]));
            }
        }
    }
}

#[test]
fn accepts_devstacks_variables() {
    let keystone = Keystone::shared();
    let account = keystone.admin().account("devstack");
    let home = user_of(
        Cluster::shared(),
        vec![
            ("OS_AUTH_URL", format!("{}/identity", keystone.origin())),
            ("OS_USERNAME", account.user.name),
            ("OS_PASSWORD", account.password),
            ("OS_TENANT_NAME", account.project.name),
            ("OS_USER_DOMAIN_ID", "default".to_owned()),
            ("OS_PROJECT_DOMAIN_ID", "default".to_owned()),
        ],
    );
    assert_eq!(
        home.whoami()["extra"]["alpha.kubernetes.io/identity/project/id"],
        json!([account.project.id])
    );
}

#[test]
fn a_second_command_makes_no_request_to_keystone() {
    let keystone = Keystone::shared();
    let tap = keystone.tap();
    let home = user_of(Cluster::shared(), keystone.admin().account("twice").openrc(&tap.url));
    let (first, calls) = (home.whoami(), tap.calls().len());
    assert_eq!((home.whoami(), tap.calls().len()), (first, calls));
}

#[test]
fn an_expired_token_is_replaced_unnoticed() {
    let keystone = Keystone::shared();
    let (account, tap) = (keystone.admin().account("aged"), keystone.tap());
    let home = user_of(Cluster::shared(), account.openrc(&tap.url));
    home.whoami();
    home.expire_tokens();
    let run = home.kubectl(&["get", "--raw=/api"]).success();
    assert_eq!((run.stderr, tap.logins()), (String::new(), 2));
}

#[test]
#[ignore = "waits for a token to end; .ci/slow runs it"]
fn slow_a_token_that_really_ends_is_replaced_unnoticed() {
    let keystone = Keystone::with_config("[token]\nexpiration = 30");
    let (admin, tap) = (keystone.admin(), keystone.tap());
    let account = admin.account("brief");
    let webhook = Webhook::start(&keystone.url(), &["--allow-all"]);
    let cluster = SpareCluster::take().asking(&webhook);
    let home = user_of(&cluster, account.openrc(&tap.url));
    let first = home.plugin(&["token"]).success().stdout;
    wait_until("the token has expired", || admin.inspect(first.trim()).is_none());

    let run =
        home.kubectl(&["auth", "whoami", "-o", "jsonpath={.status.userInfo.username}"]).success();
    assert_eq!((run.stdout, run.stderr), (account.user.name, String::new()));
    assert_eq!(tap.logins(), 2);
}

#[test]
fn rejects_a_garbage_token() {
    Cluster::shared()
        .kubectl_as("gAAAAAgarbage", &["auth", "whoami"])
        .failure(1, &["Unauthorized"]);
}
