//! `doctor` on a healthy chain, and with each link broken.

use keystone_stack::{
    Answer, Authority, Cluster, Fake, Home, Issuer, Keystone, Run, Terminal, free_port, unique,
};
use regex::Regex;
use serde_json::json;

use super::{add_cluster, exec, sourced, use_user};

/// The verdict and name of each check, such as `ok login`.
fn verdicts(run: &Run) -> Vec<String> {
    let checks = run.stdout.lines().filter(|line| !line.starts_with([' ', 'r']));
    checks.map(|line| line.split_whitespace().take(2).collect::<Vec<_>>().join(" ")).collect()
}

/// Asserts that `check` is the last and fails, and that the error has each of `parts`.
#[track_caller]
fn assert_broken(home: &Home, check: &str, status: i32, parts: &[&str]) -> Run {
    let run = home.plugin(&["doctor"]).failure(status, parts);
    assert_eq!(verdicts(&run).last(), Some(&format!("FAIL {check}")), "{run:?}");
    assert!(!format!("{run:?}").contains("s3cret"), "{run:?}");
    run
}

/// Runs the command that ends the hint, as the user's shell would.
#[track_caller]
fn follow_hint(home: &Home, run: &Run) -> Run {
    let start = run.stderr.rfind(": kubectl keystone ").unwrap();
    Run::of(home.command("sh").args(["-c", run.stderr[start + 2..].lines().next().unwrap()]))
}

/// `sent` has printed the Keystone token that the cluster or the issuer got.
#[track_caller]
fn assert_has_line_for_operator(run: &Run, sent: &Run) {
    let token = Keystone::shared().admin().inspect(sent.stdout.trim()).unwrap();
    let [user, project, audit] =
        [&token["user"]["id"], &token["project"]["id"], &token["audit_ids"][0]]
            .map(|id| id.as_str().unwrap());
    let time = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ";
    let form =
        format!("^refused: user_id={user} project_id={project} audit_id={audit} time={time}$");
    let lines = Vec::from_iter(run.stdout.lines().filter(|line| line.starts_with("refused:")));
    assert!(matches!(lines[..], [line] if Regex::new(&form).unwrap().is_match(line)), "{run:?}");
    assert!(!format!("{run:?}").contains("gAAAA"), "{run:?}");
}

#[test]
fn shows_a_healthy_chain_with_origins_and_no_secret() {
    let (account, home) = sourced("healthy");
    add_cluster(&home, &[]).success();
    let run = home.kubectl(&["keystone", "doctor"]).success();
    let expected = "ok settings,ok connection,warn TLS,ok clock,ok login,ok project,ok cache,ok kubeconfig,ok token,ok cluster";
    assert_eq!(verdicts(&run).join(","), expected);
    for line in [
        format!("username = {} (from --os-username)", account.user.name),
        "password = ******** (from OS_PASSWORD)".to_owned(),
        "roles member, reader".to_owned(),
        format!("knows you as {}", account.user.name),
    ] {
        assert!(run.stdout.contains(&line), "no {line:?} in {}", run.stdout);
    }
    assert!(!format!("{run:?}").contains(&account.password) && !run.stdout.contains("gAAAA"));
}

#[test]
fn accepts_an_application_credential_its_token_and_no_cache() {
    let (keystone, admin) = (Keystone::shared(), Keystone::shared().admin());
    let account = admin.account("delegate");
    let credential = admin.application_credential(&account, json!({}));
    let token = vec![
        ("OS_AUTH_URL", keystone.url()),
        ("OS_TOKEN", admin.application_credential_token(&credential)),
        ("OS_PROJECT_ID", account.project.id.clone()),
    ];
    for openrc in [credential.openrc(&keystone.url()), token, account.openrc(&keystone.url())] {
        let mut home = Home::new();
        home.set_all(openrc).set("KUBECTL_KEYSTONE_CACHE", "none").use_cluster(
            Cluster::shared(),
            "v1",
            &[],
        );
        let verdicts = verdicts(&home.plugin(&["doctor"]).success());
        assert_eq!(verdicts[6..], ["warn cache", "ok kubeconfig", "ok token", "ok cluster"]);
    }
}

#[test]
fn tells_a_wrong_project_from_a_wrong_password_and_lists_the_projects() {
    let (account, mut home) = sourced("project");
    let refusal = home.set("OS_PROJECT_NAME", "absent").plugin(&["token"]).failure(1, &["doctor"]);
    let run = follow_hint(&home, &refusal).failure(1, &["login itself works", "project absent"]);
    let listed = format!("{} (id {}", account.project.name, account.project.id);
    assert!(run.stdout.contains(&listed), "{run:?}");

    home.unset("OS_PROJECT_NAME");
    assert!(assert_broken(&home, "project", 2, &["needs a project"]).stdout.contains(&listed));
}

#[test]
fn never_makes_the_third_failure_that_locks_an_account() {
    let keystone = Keystone::shared_strict();
    for (commands_before, logins) in [(0, 1), (1, 2), (2, 2)] {
        let (account, tap, mut home) =
            (keystone.admin().account("locked"), keystone.tap(), Home::new());
        home.set_all(account.openrc(&tap.url)).set("OS_PASSWORD", "wrong-s3cret");
        for _ in 0..commands_before {
            home.plugin(&["login"]).failure(1, &["refused"]);
        }
        for _ in 0..3 {
            let run = assert_broken(&home, "login", 1, &["password from OS_PASSWORD is wrong"]);
            assert!(!run.stderr.contains("project"), "{run:?}");
        }
        assert_eq!(tap.logins(), logins);
        home.set("OS_PASSWORD", &account.password).plugin(&["token"]).success();
    }
}

#[test]
fn finds_broken_settings_and_connections() {
    let (_, mut home) = sourced("connection");
    let stranger = Fake::start(|_| Answer::text(200, "<html>"));
    assert_broken(home.set("OS_AUTH_URL", stranger.url()), "connection", 1, &["like Keystone"]);
    let closed = format!("http://127.0.0.1:{}", free_port());
    assert_broken(home.set("OS_AUTH_URL", closed), "connection", 1, &["cannot reach"]);
    assert_broken(home.unset("OS_AUTH_URL"), "settings", 2, &["OS_AUTH_URL", "hint:"]);
}

#[test]
fn finds_an_unknown_ca() {
    let keystone = Keystone::shared_tls();
    let mut home = Home::new();
    home.set_all(keystone.admin().account("tls").openrc(&keystone.url()));
    assert_broken(&home, "TLS", 1, &["unknown CA", "OS_CACERT"]);
    assert_eq!(verdicts(&home.plugin(&["doctor", "--insecure"]))[2], "warn TLS");
    let indented = format!("\n{}", Authority::shared().pem()).replace('\n', "\n    ");
    for file in [Authority::shared().file(), home.files.write("indented.pem", indented)] {
        assert_eq!(verdicts(&home.set("OS_CACERT", file).plugin(&["doctor"]))[2], "ok TLS");
    }
}

#[test]
fn warns_of_a_wrong_clock() {
    let keystone = Fake::start(|_| {
        Answer::json(200, &json!({ "version": { "id": "v3.14" } }))
            .with_header("Date", "Sat, 01 Jan 2000 00:00:00 GMT")
    });
    let (_, mut home) = sourced("clock");
    let run = home.set("OS_AUTH_URL", keystone.url()).plugin(&["doctor"]);
    assert!(
        verdicts(&run)[3] == "warn clock" && run.stdout.contains("ahead of Keystone's"),
        "{run:?}"
    );
}

#[test]
fn finds_each_fault_of_a_kubeconfig_and_its_hint_mends_it() {
    let (_, home) = sourced("kubeconfig");
    assert_broken(&home, "kubeconfig", 2, &["no current context", "--server"]);
    let ours = exec("kubectl-keystone", &[]);
    let with = |pointer: &[&str], value: &str| {
        let mut user = ours.clone();
        *pointer.iter().fold(&mut user, |node, key| &mut node[key]) = json!(value);
        user
    };
    for (user, fault) in [
        (json!({ "token": "s3cret" }), "does not log in with this plugin"),
        (with(&["token"], "s3cret"), "`token`"),
        (with(&["exec", "command"], "gone/kubectl-keystone"), "cannot find"),
        (with(&["exec", "apiVersion"], "client.authentication.k8s.io/v1"), "interactiveMode"),
        (with(&["exec", "apiVersion"], "client.authentication.k8s.io/v1alpha1"), "apiVersion"),
    ] {
        use_user(&home, user);
        follow_hint(&home, &assert_broken(&home, "kubeconfig", 2, &[fault])).success();
        home.plugin(&["doctor"]).success();
    }
}

#[test]
fn does_not_try_the_cluster_of_another_login() {
    let (_, home) = sourced("other");
    home.use_cluster(Cluster::shared(), "v1", &["--os-project-name=another"]);
    let run = home.plugin(&["doctor", "--os-auth-type=v3password"]).success();
    assert_eq!(verdicts(&run)[7..], ["warn kubeconfig", "warn cluster"]);
}

#[test]
fn finds_a_cluster_that_refuses_is_untrusted_or_is_down() {
    let (keystone, admin) = (Keystone::shared(), Keystone::shared().admin());
    let domain = admin.domain(&unique("outside"));
    let outsider = admin.account_in("outsider", &admin.project("theirs", &domain), &domain);
    let mut home = Home::new();
    home.set_all(outsider.openrc(&keystone.url()));

    add_cluster(&home, &[]).success();
    let run = assert_broken(&home, "cluster", 1, &["Keystone accepts the token", "`refused:`"]);
    for cause in ["takes only cluster tokens", &domain.id, "no webhook"] {
        assert!(run.stdout.contains(cause), "{run:?}");
    }
    assert_has_line_for_operator(&run, &home.plugin(&["token", "--for-cluster"]));
    home.plugin(&["kubeconfig", "--context=no-ca", "--server", &Cluster::shared().url()]).success();
    assert_broken(&home, "cluster", 1, &["x509", "--certificate-authority"]);
    home.plugin(&["kubeconfig", &format!("--server=https://127.0.0.1:{}", free_port())]).success();
    assert_broken(&home, "cluster", 1, &["refused", "check the server's URL"]);
}

#[test]
fn asks_for_a_password_once() {
    let (account, mut home) = sourced("prompt");
    add_cluster(home.unset("OS_PASSWORD"), &[]).success();
    let mut terminal = Terminal::run(&home, "kubectl keystone doctor");
    let screen = terminal.expect("Enter the password").type_secret(&account.password).finish(0);
    assert!(screen.contains("knows you as") && !screen.contains(&account.password), "{screen}");
}

#[test]
fn gives_the_line_for_an_issuer_that_refuses_and_a_cluster_that_trusts_none() {
    let strict = Issuer::start(&Keystone::shared().url(), &["--allow-project", &"0".repeat(32)]);
    for (issuer, check) in [(&strict, "issuer"), (&crate::issuer::shared().0, "cluster")] {
        let (_, home) = sourced("refused");
        issuer.set_up(&home, &Cluster::shared().url());
        let run = assert_broken(&home, check, 1, &["`refused:`"]);
        assert_eq!(run.stdout.contains("it trusts no issuer"), check == "cluster", "{run:?}");
        home.plugin(&["kubeconfig", "--plain-token"]).success();
        assert_has_line_for_operator(&run, &home.plugin(&["token", "--for-cluster"]));
    }
}

#[test]
fn says_nothing_when_its_reader_has_gone() {
    let ((_, home), (reader, writer)) = (sourced("head"), std::io::pipe().unwrap());
    drop(reader);
    let output = home.command("kubectl-keystone").arg("doctor").stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), &*output.stderr), (Some(1), &b""[..]));
}

#[test]
fn the_hint_for_a_cluster_with_no_audience_lacks_only_the_ca_file() {
    let ((issuer, cluster), (_, home)) = (crate::issuer::shared(), sourced("unverified"));
    issuer.set_up(&home, &cluster.url());
    let path = ".kube/config";
    let unverified = Regex::new("certificate-authority-data: .*").unwrap();
    let config = home.files.read(path);
    home.files.write(path, &*unverified.replace(&config, "insecure-skip-tls-verify: true"));
    let run = assert_broken(&home, "issuer", 2, &["no cluster token can be made"]);
    let under_kubectl = home.kubectl(&["get", "--raw=/api"]);
    assert!(under_kubectl.stderr.contains(&run.stderr), "{under_kubectl:?}");
    let stderr = run.stderr.replace("=FILE", &format!("={}", Authority::shared().file()));
    follow_hint(&home, &Run { stderr, ..run }).success();
    home.plugin(&["doctor"]).success();
}
