//! Auth types that the `openstack` command logs in for.

use keystone_stack::Keystone;

use super::User;

/// A cloud's own plugin, whose settings we do not know.
const SITE_PLUGIN: &str = "
from keystoneauth1 import loading
from keystoneauth1.identity import v3

class Loader(loading.BaseV3Loader):
    @property
    def plugin_class(self):
        return lambda badge, badge_secret, **rest: v3.Password(user_id=badge, password=badge_secret, **rest)

    def get_options(self):
        return super().get_options() + [loading.Opt('badge'), loading.Opt('badge-secret', secret=True)]
";

pub fn with_site_method(mut user: User) -> User {
    let files = &user.home.files;
    files.write("site/site_login.py", SITE_PLUGIN);
    files.write("site/site_login-1.dist-info/METADATA", "Name: site-login\nVersion: 1\n");
    files.write(
        "site/site_login-1.dist-info/entry_points.txt",
        "[keystoneauth1.plugin]\nv3badge = site_login:Loader\n",
    );
    let (site, account) = (files.path("site"), user.account.clone());
    user.clear_openrc().install("openstack").set_all([
        ("PYTHONPATH", site.as_str()),
        ("OS_AUTH_TYPE", "v3badge"),
        ("OS_BADGE", &account.user.id),
        ("OS_BADGE_SECRET", &account.password),
        ("OS_PROJECT_ID", &account.project.id),
    ]);
    user
}

/// With a script in place of `openstack`.
fn kerberos_user(body: &str) -> User {
    let mut user = User::without_password();
    user.home.script("bin/openstack", body);
    let path = format!("{}:{}", user.home.files.path("bin"), user.home.variables()["PATH"]);
    user.home.set("PATH", path).set("OS_AUTH_TYPE", "v3fedkerb");
    user
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_a_pinned_context_logs_in_through_openstack_once() {
    let mut user = with_site_method(User::new());
    user.pin(&[&format!("--os-extra=badge={}", user.account.user.id)]);
    assert!(!user.home.files.read(".kube/config").contains(&user.account.password));
    user.home.set("OS_BADGE_SECRET", &user.account.password);
    for _ in 0..2 {
        assert_eq!(user.home.whoami()["uid"], user.account.user.id);
    }
    assert_eq!(user.tap.logins(), 1);
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_a_wrong_secret_is_sent_once() {
    let mut user = with_site_method(User::at(Keystone::shared_strict()));
    user.home.set("OS_BADGE_SECRET", "wrong");
    user.home.plugin(&["token"]).failure(1, &["`openstack token issue`", "exit status: 1"]);
    user.home.plugin(&["token"]).failure(1, &["not sent again"]);
    assert_eq!(user.tap.logins(), 1);
}

#[test]
fn a_supplied_token_is_used_and_a_missing_openstack_is_named() {
    let mut user = User::without_password();
    user.home.set("OS_AUTH_TYPE", "v3fedkerb");
    user.exec(&[]).failure(2, &["needs the openstack command, which is not on PATH"]);
    let token = user.admin.token(&user.account);
    assert_eq!(user.token(&["--os-token-command", &format!("echo {token}")]), token);
    user.home.set("OS_TOKEN", &token);
    assert_eq!(user.token(&[]), token);
}

#[test]
fn its_token_must_be_of_this_keystone_and_project() {
    let user = kerberos_user("cat ~/token");
    let scope = serde_json::json!({ "project": { "id": user.another_project().id } });
    for (token, said) in [
        (user.admin.token_for(&user.account, scope), "is not for project"),
        ("gAAAAAother".to_owned(), "is not one of 127.0.0.1"),
    ] {
        user.home.files.write("token", token);
        user.home.plugin(&["token"]).failure(1, &[said]);
    }
    assert_eq!(user.home.cache_files(".json").len(), 0);
}

#[test]
fn it_cannot_find_a_secret_that_was_withheld() {
    let mut user = kerberos_user(
        "env >~/seen; cat $OS_CLIENT_CONFIG_FILE $OS_CLIENT_SECURE_FILE >>~/seen; exit 1",
    );
    user.home.set("OS_PASSWORD", "withheld").set("OS_BADGE_SECRET", "withheld");
    let other = Keystone::shared().url();
    user.home
        .plugin(&["token", "--os-auth-url", &other, "--os-extra=mutual_auth=optional"])
        .failure(1, &[]);
    let seen = user.home.files.read("seen");
    for line in
        [&format!("OS_AUTH_URL={other}\n"), "OS_MUTUAL_AUTH=optional\n", "clouds: {}\nclouds: {}\n"]
    {
        assert!(seen.contains(line), "no {line} in {seen}");
    }
    assert!(!seen.contains("withheld"), "{seen}");
}

#[test]
fn a_pinned_user_is_not_replaced_by_a_token_in_the_shell_and_no_stray_secret_is_pinned() {
    let (mut user, other) = (kerberos_user("cat ~/token"), User::new());
    user.home.set_all(
        ["OS_PASSWD", "OS_JWT", "OS_CLIENT_ASSERTION", "OS_APITOKEN"].map(|name| (name, "stray")),
    );
    user.pin(&[]);
    assert!(!user.home.files.read(".kube/config").contains("stray"));
    user.home.set("OS_TOKEN", other.admin.token(&other.account)).set("OS_PASSWORD", "left over");
    user.home.plugin(&["token"]).failure(1, &["exit status: 1"]);
    user.home.files.write("token", user.admin.token(&user.account));
    user.assert_owns(&user.token(&[]));
}

#[test]
fn remember_asks_for_the_password_that_openstack_would() {
    let mut user = kerberos_user("test \"$OS_PASSWORD\" = typed && cat ~/token");
    let _keyring = user.start_keyring();
    user.home
        .set("OS_AUTH_TYPE", "v3samlpassword")
        .files
        .write("token", user.admin.token(&user.account));
    let mut terminal =
        keystone_stack::Terminal::run(&user.home, "kubectl keystone login --remember");
    terminal.expect("Enter the password").type_secret("typed").finish(0);
    user.home.expire_tokens();
    user.assert_owns(&user.token(&[]));
}
