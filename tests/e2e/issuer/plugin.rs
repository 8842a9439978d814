//! The plugin's commands, for a context that has an issuer.

use keystone_stack::{Authority, Home, Issuer, Keystone, Tap, jwt_parts};
use serde_json::json;

use super::{cluster_token, edit_kubeconfig, shared, user_of};

/// A user of an issuer with these flags, whose own requests to Keystone are counted.
fn tapped_user(flags: &[&str]) -> (Tap, Home, Issuer) {
    let (tap, mut home) = (Keystone::shared().tap(), Home::new());
    let own = ["--keystone-timeout=60s", "--public-keystone-url", &tap.url];
    let issuer = Issuer::start(&Keystone::shared().url(), &[&own, flags].concat());
    home.set_all(Keystone::shared().admin().account("alice").openrc(&tap.url));
    issuer.set_up(&home, "https://cluster.test");
    (tap, home, issuer)
}

#[test]
fn a_token_is_cached_for_each_cluster_and_logout_forgets_it() {
    let (tap, mut home) = (Keystone::shared().tap(), Home::new());
    let issuer = Issuer::start(&tap.url, &super::PATIENT);
    home.set_all(Keystone::shared().admin().account("alice").openrc(&tap.url));
    let tokens =
        ["https://a.test", "https://b.test:6443/k8s/", "https://A.test:443/"].map(|server| {
            issuer.set_up(&home, server);
            let token = cluster_token(&home);
            assert_eq!(jwt_parts(&token)[1]["aud"], Issuer::audience(server));
            token
        });
    assert!(tokens[0] != tokens[1] && tokens[0] == tokens[2]);
    // The issuer has also asked for Keystone's version, validated the token and listed its groups.
    assert_eq!(
        (issuer.issued(), tap.logins(), tap.validations(), tap.calls().len()),
        (2.0, 1, 1, 7)
    );

    let run = home.plugin(&["logout"]).success();
    assert_eq!(run.stderr.matches("Forgot the cluster token").count(), 2, "{run:?}");
    assert_eq!(tap.calls().len(), 9, "only Keystone's own two tokens are revoked there");
    assert_eq!(home.plugin(&["status", "--output=json"]).success().json(), json!([]));
}

#[test]
fn a_revoked_keystone_token_leads_to_one_new_login() {
    let (issuer, cluster) = shared();
    let (account, home) = user_of(issuer, &cluster.url());
    let old = home.plugin(&["token"]).success().stdout;
    Keystone::shared().admin().revoke(old.trim());
    assert_eq!(home.whoami()["username"], account.user.name);
    assert_ne!(home.plugin(&["token"]).success().stdout, old);
}

#[test]
fn parallel_runs_after_a_revocation_share_one_login() {
    let (tap, home, _issuer) = tapped_user(&["--allow-all"]);
    Keystone::shared().admin().revoke(home.plugin(&["token"]).success().stdout.trim());
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| cluster_token(&home));
        }
    });
    assert_eq!(tap.logins(), 2);
}

#[test]
fn token_whoami_and_status_show_both_tokens() {
    let (issuer, cluster) = shared();
    let ((_, home), audience) = (user_of(issuer, &cluster.url()), Issuer::audience(&cluster.url()));
    let own = home.plugin(&["token"]).success().stdout;
    assert!(
        Keystone::shared().admin().inspect(own.trim()).is_some() && !cluster.accepts(own.trim())
    );
    assert!(cluster.accepts(&cluster_token(&home)));
    for command in ["whoami", "status"] {
        let text = home.plugin(&[command]).success().stdout;
        assert!(
            [&audience, &issuer.url, &Keystone::shared().origin()]
                .iter()
                .all(|it| text.contains(&it[8..])),
            "{text}"
        );
    }
    assert_eq!(
        home.plugin(&["whoami", "-o=json"]).success().json()["cluster_token"]["audience"],
        audience
    );
    let status = home.plugin(&["status", "-o=json"]).success().json();
    let mut audiences: Vec<_> =
        status.as_array().unwrap().iter().map(|row| row["audience"].as_str()).collect();
    audiences.sort();
    assert_eq!(audiences, [None, Some(&*audience)]);
}

#[test]
fn a_second_context_serves_a_client_that_passes_no_cluster_info_and_leads_commands_to_the_first() {
    let (issuer, cluster) = shared();
    let (account, mut home) = user_of(issuer, &cluster.url());
    let command = ["token", "--for-cluster", "--output=exec-credential"];
    home.plugin(&command).failure(2, &["happens to be current", "--context"]);

    // The usual kubeconfig has a context of the same name, with no issuer.
    let name = home.kubectl(&["config", "current-context"]).success().stdout.trim().to_owned();
    let file = home.files.write("own.yaml", home.files.read(".kube/config"));
    home.plugin(&[
        "kubeconfig",
        "--context",
        &name,
        "--server=https://other.test",
        "--plain-token",
    ])
    .success();
    let (context, in_file) = (format!("--context={name}"), format!("--kubeconfig={file}"));
    let use_second = |home: &Home, flags: &[&str], names_cluster: bool| {
        let exec = json!({
            "apiVersion": "client.authentication.k8s.io/v1beta1", "command": "kubectl-keystone",
            "args": ([&command[..], flags].concat()), "provideClusterInfo": names_cluster,
        });
        home.files.write("second.yaml", cluster.kubeconfig(json!({ "exec": exec })).to_string())
    };
    let whoami = |flags: &[&str], names_cluster| {
        home.kubectl(&["auth", "whoami", "--kubeconfig", &use_second(&home, flags, names_cluster)])
    };
    for names_cluster in [false, true] {
        whoami(&[&context], names_cluster).failure(1, &["add --kubeconfig=FILE"]);
        whoami(&[&context, &in_file], names_cluster).success();
    }

    let second = use_second(&home, &[&context, &in_file], false);
    home.set("KUBECONFIG", second);
    assert_eq!(home.whoami()["username"], account.user.name);
    assert_eq!(home.plugin(&["whoami", "-o=json"]).success().json()["cluster_gets"], "cluster");
    for command in ["login", "doctor", "logout"] {
        home.plugin(&[command]).success();
    }
}

#[test]
fn doctor_passes_and_on_a_wrong_audience_prints_the_one_to_add() {
    let (issuer, cluster) = shared();
    let (account, home) = user_of(issuer, &cluster.url());
    let report = home.plugin(&["doctor"]).success().stdout;
    for part in [&Issuer::audience(&cluster.url()), &account.user.name, "ok    issuer"] {
        assert!(report.contains(part), "{report}");
    }
    let by_name = cluster.url().replace("127.0.0.1", "localhost");
    issuer.set_up(&home, &by_name);
    home.plugin(&["doctor"]).failure(1, &["does not accept it", &Issuer::audience(&by_name)]);
}

#[test]
fn doctor_warns_of_an_issuer_that_only_a_variable_names_and_its_hint_pins_it() {
    let ((issuer, cluster), mut home) = (shared(), Home::new());
    home.set_all(Keystone::shared().admin().account("alice").openrc(&Keystone::shared().url()));
    home.set("OS_ISSUER_URL", &issuer.url)
        .set("OS_CACERT", Authority::shared().file())
        .use_cluster(cluster, "v1", &[]);
    let hint = |text: &str| text.split("run: ").nth(1).unwrap().lines().next().unwrap().to_owned();
    let without_info = home.plugin(&["doctor"]).failure(2, &["provideClusterInfo"]);
    edit_kubeconfig(&home, |config| {
        config["users"][0]["user"]["exec"]["provideClusterInfo"] = json!(true)
    });
    let report = home.plugin(&["doctor"]).success().stdout;
    assert!(report.contains("only OS_ISSUER_URL names it"), "{report}");
    assert_eq!(hint(&report), hint(&without_info.stderr));

    home.shell(&hint(&report)).success();
    assert!(cluster.accepts(&cluster_token(home.unset("OS_ISSUER_URL"))));
}

#[test]
fn a_user_whom_the_issuer_does_not_admit_is_told_so_and_not_logged_in_again() {
    let (tap, home, _issuer) = tapped_user(&["--allow-project", &"0".repeat(32)]);
    home.kubectl(&["get", "pods"]).failure(1, &["refused: not admitted"]);
    assert_eq!(tap.logins(), 1);
}

#[test]
fn a_ca_file_that_lacks_the_issuers_ca_is_named() {
    let (issuer, cluster) = shared();
    let ((_, home), private) = (user_of(issuer, &cluster.url()), Authority::new("private").file());
    home.plugin(&["kubeconfig", "--os-cacert", &private]).success();
    let hint = format!("hint: add that server's CA to {private}");
    home.plugin(&["token", "--for-cluster"]).failure(1, &["issuer: ", "unknown CA", &hint]);

    home.shell(&format!("cat {} >>{private}", Authority::shared().file())).success();
    assert!(cluster.accepts(&cluster_token(&home)));
}
