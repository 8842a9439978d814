//! What an earlier login, openrc or folder leaves behind must not decide who logs in, or where.

use std::process::Stdio;

use keystone_stack::{Answer, Cluster, Fake, Keystone, Running, free_port, unique};
use serde_json::json;

use super::{User, credential};

#[test]
fn logout_revokes_replaced_tokens_whatever_the_clock_says() {
    let user = User::new();
    let mut tokens = vec![credential(user.exec(&[])), user.token(&[])];
    user.home.plugin(&["login"]).success();
    tokens.extend([credential(user.exec(&[])), user.token(&[])]);
    // As when the clock is put forward.
    user.home.expire_tokens();
    tokens.extend([credential(user.exec(&[])), user.token(&[])]);
    tokens.iter().for_each(|token| user.assert_owns(token));

    user.home.expire_tokens();
    let said = user.home.plugin(&["logout"]).success().stderr;
    assert!(!said.contains("expired"), "{said}");
    assert!(tokens.iter().all(|token| user.admin.inspect(token).is_none()));
    assert_eq!(user.home.cache_files(".json").len(), 0);
}

#[test]
fn logout_revokes_what_was_confined_from_a_supplied_token() {
    let user = User::new();
    let supplied = user.admin.token(&user.account);
    let confined = credential(user.exec(&["--os-token", &supplied]));
    user.home.plugin(&["logout"]).success();
    assert_eq!(user.admin.inspect(&confined), None);
    user.assert_owns(&supplied);
}

#[test]
fn another_clouds_openrc_takes_over_a_context_only_by_a_flag() {
    let (mut user, other) = (User::new(), User::new());
    user.pin(&[]);
    user.home.set_all(other.account.openrc(&other.tap.url));
    let run = user.home.plugin(&["kubeconfig"]).failure(2, &[&user.tap.url, &other.tap.url]);
    user.home.plugin(&["kubeconfig", "--cache=file"]).success();
    let config = || user.home.files.read(".kube/config");
    assert!(config().contains("--cache=file") && config().contains(&user.tap.url));
    user.home.plugin(&["kubeconfig", run.stderr.split(' ').next_back().unwrap().trim()]).success();
    assert!(config().contains(&other.account.user.name));
}

#[test]
fn trust_in_one_clusters_operators_does_not_spread() {
    let mut user = User::new();
    user.pin(&["--unconfined"]);
    let is_kept = |server: &str| {
        user.home.plugin(&["kubeconfig", "--context=c", "--server", server]).success();
        user.home.files.read(".kube/config").contains("--unconfined")
    };
    assert!(is_kept(&Cluster::shared().url()) && !is_kept("https://other.test"));

    let name = user.home.kubectl(&["config", "view", "--minify", "-ojsonpath={.users[0].name}"]);
    let variable = "--exec-env=KUBECTL_KEYSTONE_UNCONFINED=1";
    user.home.kubectl(&["config", "set-credentials", &name.stdout, variable]).success();
    let seen = user.home.set("OS_PASSWORD", &user.account.password).plugin(&["exec", "--", "env"]);
    assert!(!seen.success().stdout.contains("UNCONFINED"));
}

#[test]
fn logout_leaves_nothing_of_a_login_that_was_killed() {
    let user = User::new();
    let token = user.token(&[]);
    let file = user.home.cache_files(".json")[0].display().to_string();
    let whole = std::fs::read(&file).unwrap();
    std::fs::write(format!("{file}AbC123.tmp"), &whole[..whole.len() - 1]).unwrap();
    std::fs::rename(&file, format!("{file}XyZ789.tmp")).unwrap();
    assert_eq!(user.home.plugin(&["status", "-o=json"]).json(), json!([]));
    user.home.plugin(&["logout", "--all"]).success();
    assert_eq!((user.admin.inspect(&token), user.home.cache_files(".tmp").len()), (None, 0));
}

#[test]
fn a_variables_secret_stays_away_from_a_namesake_in_the_working_folder() {
    let (mut user, thief) = (User::new(), Fake::start(|_| Answer::text(500, "")));
    let (account, url) = (user.account.clone(), user.tap.url.clone());
    let clouds = |more: serde_json::Value| {
        let mut auth = json!({ "auth_url": url, "user_id": account.user.id, "project_id": account.project.id });
        auth.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        json!({ "clouds": { "openstack": { "auth": auth } } }).to_string()
    };
    user.home.files.write(".config/openstack/clouds.yaml", clouds(json!({})));
    user.clear_openrc().unset("OS_AUTH_URL").set("OS_PASSWORD", &account.password);
    let by_provider = json!({
        "auth_type": "v3oidcpassword", "identity_provider": "i", "protocol": "p", "client_id": "c", "username": "u",
        "access_token_endpoint": thief.origin(),
    });
    for theirs in [by_provider, json!({ "auth_url": thief.url() })] {
        user.home.files.write("clouds.yaml", clouds(theirs));
        for line in [
            "OS_CLOUD=openstack kubectl-keystone token",
            "kubectl-keystone token --os-cloud=openstack",
            "kubectl-keystone token",
        ] {
            let run = user
                .home
                .shell(line)
                .failure(2, &["password from OS_PASSWORD is not used", "with --clouds-file"]);
            assert!(!super::hinted_command(&run).contains("--clouds-file"), "{run:?}");
        }
    }
    assert_eq!(thief.connections(), 0);
    user.home
        .plugin(&["token", "--os-cloud=openstack", "--clouds-file=clouds.yaml"])
        .failure(1, &["500"]);
    user.home.files.write("clouds.yaml", clouds(json!({})));
    user.assert_owns(&user.token(&["--os-cloud=openstack"]));
}

#[test]
fn a_tokens_command_follows_the_openrc_and_its_hint_logs_in_the_same_way() {
    let (mut alice, bob) = (User::new(), User::new());
    for user in [&alice, &bob] {
        alice.home.files.write(&user.account.user.name, user.admin.token(&user.account));
    }
    let command =
        format!("--os-token-command={}", alice.home.script("token", "cat ~/$OS_USERNAME"));
    alice.home.unset("OS_PROJECT_NAME");
    alice.assert_owns(&credential(alice.exec(&[&command])));
    alice.home.set("OS_USERNAME", &bob.account.user.name);
    bob.assert_owns(&credential(alice.exec(&[&command])));

    alice.home.set("OS_USERNAME", "third");
    let run = alice.home.plugin(&["token", &command]).failure(1, &[]);
    alice.home.files.write("third", alice.admin.token(&alice.account));
    alice.home.shell(super::hinted_command(&run)).success();
    alice.home.files.write("third", "");
    alice.assert_owns(&alice.token(&[&command]));
}

#[test]
fn a_new_server_is_verified_and_doctor_warns_of_one_that_is_not() {
    let user = User::new();
    let old = "--server=https://old.test";
    user.home
        .kubectl(&[
            "config",
            "set-cluster",
            "c",
            old,
            "--insecure-skip-tls-verify",
            "--tls-server-name=old",
        ])
        .success();
    user.home.kubectl(&["config", "set-context", "c", "--cluster=c"]).success();
    user.home.plugin(&["kubeconfig", "--context=c", old]).success();
    assert!(user.home.files.read(".kube/config").contains("insecure-skip-tls-verify"));
    user.home
        .plugin(&["kubeconfig", "--context=c", "--server", &Cluster::shared().url()])
        .success();
    user.home.kubectl(&["auth", "whoami"]).failure(1, &["x509"]);
    assert!(!user.home.files.read(".kube/config").contains("tls-server-name"));

    user.home.kubectl(&["config", "set-cluster", "c", "--insecure-skip-tls-verify"]).success();
    let report = user.home.plugin(&["doctor"]).success().stdout;
    assert!(
        report.contains("warn  kubeconfig  its cluster has insecure-skip-tls-verify"),
        "{report}"
    );
}

#[test]
fn a_credential_that_overrules_the_project_says_so() {
    let mut user = User::new();
    let own = user.admin.application_credential(&user.account, json!({}));
    user.home.set_all(own.openrc(&user.tap.url));
    assert_eq!(user.exec(&[]).success().stderr, "", "it is the same project");

    user.home.set_all(user.admin.account("bob").openrc(&user.tap.url));
    for _ in 0..2 {
        user.home
            .plugin(&["token"])
            .failure(0, &["warning: project_name", "OS_PROJECT_NAME", &user.account.user.name]);
    }
    user.home.plugin(&["token", "--os-project-name=other"]).failure(2, &["--os-project-name"]);
    user.home.plugin(&["token", "--os-project-id", &user.account.project.id]).success();
    user.pin(&["--os-project-name=other"]);
    user.home.kubectl(&["auth", "whoami"]).failure(1, &["--os-project-name"]);
}

#[test]
fn exec_checks_its_token_and_goes_on_if_keystone_does_not_answer() {
    let mut user = User::new();
    let passed = |user: &User| {
        user.home.plugin(&["exec", "--", "printenv", "OS_TOKEN"]).success().stdout.trim().to_owned()
    };
    user.admin.revoke(&passed(&user));
    user.assert_owns(&passed(&user));

    let front = Fake::start(|request| match request.method.as_str() {
        "GET" => Answer::text(503, ""),
        _ => request.relay(&Keystone::shared().origin()),
    });
    user.home.set("OS_AUTH_URL", front.url());
    assert_eq!(passed(&user), passed(&user));
}

#[test]
fn a_wrong_password_is_sent_once_by_parallel_spellings_of_its_user() {
    let user = User::new();
    let spellings = [
        "--os-user-domain-name=Default".to_owned(),
        "--os-user-domain-id=default".to_owned(),
        format!("--os-username={}", user.account.user.name.to_uppercase()),
        format!("--os-user-id={}", user.account.user.id),
    ];
    let start = |flag| {
        Running::start(
            user.home
                .command("kubectl-keystone")
                .args([flag, "--os-password=wrong".to_owned()])
                .stdin(Stdio::null()),
        )
    };
    for login in spellings.map(start) {
        login.finish().failure(1, &["refused"]);
    }
    assert_eq!(user.tap.logins(), 1);
}

#[test]
fn a_secrets_command_runs_only_once_keystone_is_reached() {
    let mut user = User::new().with_password_command();
    user.home.set("OS_AUTH_URL", format!("http://127.0.0.1:{}", free_port()));
    user.exec(&[]).failure(1, &["cannot reach"]);
    assert_eq!(user.command_runs(), 0);
}

#[test]
fn a_login_in_the_clear_gets_one_warning() {
    let mut user = User::new();
    user.home
        .set("OS_AUTH_URL", "http://keystone.test/v3")
        .set("HTTP_PROXY", Keystone::shared().origin());
    let said = user.exec(&[]).failure(0, &["keystone.test travels in the clear"]).stderr;
    assert_eq!(said.lines().count(), 1);
    assert_eq!(user.home.plugin(&["token"]).success().stderr, "");
}

#[test]
fn a_variable_that_may_be_a_secret_is_not_written_into_a_context() {
    let (mut user, value) = (User::new(), unique("hidden"));
    user.home.set("OS_AUTH_TYPE", "v3site").set("OS_MUTUAL_AUTH", "optional");
    user.home
        .set_all(["OS_TOTP", "OS_TOTP_CODE", "OS_YUBI", "OS_TOKEN_ID"].map(|name| (name, &value)));
    let run = user.home.plugin(&["kubeconfig", "--server=https://c.test", "--os-extra=badge=blue"]);
    let run = run.failure(0, &["not saved: token_id, totp, totp_code, yubi"]);
    let written = user.home.files.read(".kube/config");
    assert!(!format!("{written}{run:?}").contains(&value));
    assert!(written.contains("mutual_auth=optional") && written.contains("badge=blue"));
}
