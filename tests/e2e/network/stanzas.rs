//! A context reaches Keystone in the same way under kubectl and under the plugin's own commands.

use keystone_stack::{Account, Authority, Cluster, Home, Keystone};
use serde_json::json;

use super::{Middlebox, certificates};

#[test]
fn every_command_takes_the_proxy_and_the_ca_in_the_stanzas_variables() {
    let (front, proxy) = (Middlebox::front("--certificate=plain"), Middlebox::proxy(""));
    let (mut home, account) = (Home::new(), Keystone::shared().admin().account("tunnelled"));
    let mut variables = account.openrc(&format!("https://keystone.test:{}/v3", front.port));
    variables.push(("HTTPS_PROXY", format!("socks5://127.0.0.1:{}", proxy.port)));
    variables.push(("REQUESTS_CA_BUNDLE", certificates().path("ca.pem")));
    let env = Vec::from_iter(
        variables.iter().map(|(name, value)| json!({ "name": name, "value": value })),
    );
    let exec = json!({ "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "kubectl-keystone", "env": env });
    home.files
        .write(".kube/config", Cluster::shared().kubeconfig(json!({ "exec": exec })).to_string());

    assert_eq!(home.whoami()["username"], account.user.name);
    for command in ["login", "projects", "doctor", "logout", "login", "logout --all"] {
        let before = proxy.proxied();
        let run = home.shell(&format!("kubectl keystone {command}")).success();
        assert!(proxy.proxied() > before, "{command}");
        assert_eq!(run.stdout.contains("through the proxy socks5://"), command == "doctor");
    }
    home.plugin(&["kubeconfig"]).success();
    assert_eq!(home.set("OS_PASSWORD", account.password).whoami()["username"], account.user.name);
}

/// A cloud `c` with a private CA that only `OS_CACERT` names.
fn with_ca_in_a_variable() -> (Home, Account) {
    let (mut home, keystone) = (Home::new(), Keystone::shared_tls());
    let account = keystone.admin().account("private");
    let auth = json!({ "auth_url": keystone.url(), "user_id": account.user.id, "password": account.password, "project_id": account.project.id });
    home.files.write(".config/openstack/clouds.yaml", format!("clouds:\n  c:\n    auth: {auth}\n"));
    home.set("OS_CACERT", Authority::shared().file());
    (home, account)
}

#[test]
fn a_pinned_login_that_ignores_os_cacert_says_what_works() {
    let (home, _) = with_ca_in_a_variable();
    let doctor = home.plugin(&["doctor", "--os-cloud=c"]).failure(1, &["--os-cacert="]);
    assert!(doctor.stdout.contains("OS_CACERT is ignored"), "{doctor:?}");

    let hint = home.plugin(&["token", "--os-cloud=c"]).failure(1, &["unknown CA"]).stderr;
    let flag = hint.split_once(": pass ").unwrap().1.split(',').next().unwrap();
    home.shell(&format!("kubectl keystone token --cache=none --os-cloud=c {flag}")).success();
    let (path, line) = (".config/openstack/clouds.yaml", hint.split('`').nth(1).unwrap());
    home.files.write(path, format!("{}    {line}\n", home.files.read(path)));
    home.plugin(&["token", "--os-cloud=c"]).success();
}

#[test]
fn kubeconfig_records_os_cacert_unless_it_is_another_clouds() {
    let (mut home, account) = with_ca_in_a_variable();
    let command = ["kubeconfig", "--os-cloud=c", "--server=https://cluster.test"];
    home.clone().set("OS_AUTH_URL", "https://other.test").plugin(&command).success();
    assert!(!home.files.read(".kube/config").contains("--os-cacert"));

    assert!(home.plugin(&command).success().stderr.contains("from OS_CACERT"));
    let whoami = home.unset("OS_CACERT").plugin(&["whoami"]).success();
    assert!(whoami.stdout.contains(&account.user.id));
}
