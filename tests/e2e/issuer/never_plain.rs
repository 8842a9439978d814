//! Whatever goes wrong, a context that has an issuer is never given the Keystone token.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use keystone_stack::{Answer, Authority, Fake, Home, Keystone, Request, Run, free_port, jwt_parts};
use serde_json::{Value, json};

use super::{cluster_token, edit_kubeconfig, shared, start, user_of};

/// Runs the plugin as a client does that passes this entry.
fn exec(home: &Home, cluster: &Value, arguments: &[&str]) -> Run {
    let spec = json!({ "interactive": false, "cluster": cluster });
    let info = json!({ "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "spec": spec });
    let run = home.clone().set("KUBERNETES_EXEC_INFO", info.to_string()).plugin(arguments);
    assert!(!run.stderr.contains("gAAAA"), "{run:?}");
    assert!(run.code == Some(0) || run.stdout.is_empty(), "{run:?}");
    run
}

fn entry() -> Value {
    json!({ "server": "https://cluster.test", "certificate-authority-data": STANDARD.encode(Authority::shared().pem()) })
}

fn user(auth_url: &str) -> Home {
    let mut home = Home::new();
    home.set_all(Keystone::shared().admin().account("alice").openrc(auth_url))
        .set("OS_CACERT", Authority::shared().file());
    home
}

/// It says that it serves these auth URLs, and leaves `/token` to `answer`.
fn fake_issuer(
    auth_urls: Value,
    answer: impl Fn(&Request) -> Answer + Send + Sync + 'static,
) -> Fake {
    Fake::start_tls("127.0.0.1:0", &Authority::shared().issue("issuer"), move |request| {
        match &*request.method {
            "GET" => {
                Answer::json(200, &json!({ "issuer": "fake", "keystone_auth_urls": auth_urls }))
            }
            _ => answer(request),
        }
    })
}

#[test]
fn an_issuer_gets_a_token_only_if_it_lists_the_logins_keystone() {
    let (ours, theirs) = (Keystone::shared().origin(), "https://other.test/v3");
    for (listed, requests, said) in [
        (json!([theirs]), 1, vec![theirs, &ours, "--public-keystone-url"]),
        (Value::Null, 1, vec!["upgrade"]),
        (json!([theirs, "no URL", format!("{ours}/")]), 2, vec!["is failing"]),
    ] {
        let (issuer, mut home) =
            (fake_issuer(listed, |_| Answer::text(500, "")), user(&Keystone::shared().url()));
        exec(home.set("OS_ISSUER_URL", issuer.origin()), &entry(), &[]).failure(1, &said);
        assert_eq!(issuer.requests(), requests);
    }
}

#[test]
fn a_cluster_that_has_had_a_cluster_token_gets_a_keystone_token_only_by_the_flag() {
    for cache in ["--cache=file", "--cache=none"] {
        let mut home = user(&Keystone::shared().url());
        exec(home.set("OS_ISSUER_URL", &shared().0.url), &entry(), &[cache]).success();
        home.plugin(&["logout", "--all"]).success();
        home.unset("OS_ISSUER_URL");
        for same in [
            entry(),
            json!({ "server": "https://CLUSTER.test:443/", "insecure-skip-tls-verify": true }),
        ] {
            exec(&home, &same, &[cache]).failure(2, &["--plain-token", &shared().0.url]);
        }
        home.plugin(&["kubeconfig", "--server=https://cluster.test", cache])
            .failure(2, &["--plain-token"]);
        exec(&home, &json!({ "server": "https://other.test" }), &[cache]).success();
        let reply = exec(&home, &entry(), &[cache, "--plain-token"]).success().json();
        let token = Keystone::shared().admin().inspect(reply["status"]["token"].as_str().unwrap());
        assert!(token.unwrap()["OS-TRUST:trust"].is_object());
    }
}

#[test]
fn a_kubectl_under_exec_has_the_logins_issuer() {
    let ((issuer, cluster), mut home) = (shared(), user(&Keystone::shared().url()));
    home.set("OS_ISSUER_URL", &issuer.url).use_cluster(cluster, "v1", &[]);
    edit_kubeconfig(&home, |config| {
        config["users"][0]["user"]["exec"]["provideClusterInfo"] = json!(true)
    });
    home.plugin(&["exec", "--", "kubectl", "auth", "whoami"]).success();
}

#[test]
fn a_client_that_asks_before_each_call_causes_one_exchange_in_ten_seconds_and_waits_briefly() {
    let (real, hangs) = (start(Keystone::shared(), &[]), Arc::new(AtomicBool::new(false)));
    let (origin, is_hanging) = (real.url.clone(), Arc::clone(&hangs));
    let issuer = fake_issuer(json!([Keystone::shared().url()]), move |request| {
        match is_hanging.load(Ordering::SeqCst) {
            true => Answer::Silence,
            false => request.relay(&origin),
        }
    });
    let mut home = user(&Keystone::shared().url());
    home.set("OS_ISSUER_URL", issuer.origin());
    let ask = || exec(&home, &entry(), &[]).success();
    let mut tokens: Vec<_> = (0..31).map(|_| ask().json()["status"]["token"].take()).collect();
    tokens.dedup();
    assert_eq!(real.issued(), tokens.len() as f64);
    let issued_at = |token: &Value| jwt_parts(token.as_str().unwrap())[1]["iat"].as_i64().unwrap();
    assert!(tokens.is_sorted_by(|old, new| issued_at(old) + 10 <= issued_at(new)));

    hangs.store(true, Ordering::SeqCst);
    home.set_renewal_in(200);
    let said = [(); 3].map(|()| ask().stderr).concat();
    assert!(said.contains("did not answer within 2s"), "{said}");
}

#[test]
fn no_answer_of_an_issuer_makes_it_fall_back() {
    fn echo(request: &Request) -> Answer {
        let mut fields = url::form_urlencoded::parse(&request.body);
        let (_, token) = fields.find(|(name, _)| name == "subject_token").unwrap();
        Answer::json(
            200,
            &json!({ "access_token": token, "expires_in": 300, "error_description": token }),
        )
    }
    type Script = fn(&Request) -> Answer;
    let cases: [(Script, &str); 7] = [
        (|_| Answer::text(503, ""), "is failing"),
        (|_| Answer::text(401, ""), "does not answer like an issuer"),
        (|_| Answer::text(200, "<html>"), "does not answer like an issuer"),
        (|_| Answer::text(307, "").with_header("Location", "/elsewhere"), "issuer"),
        (
            |_| {
                Answer::json(
                    400,
                    &json!({ "error": "invalid_request", "error_description": "not you" }),
                )
            },
            "refused: not you",
        ),
        (
            |_| Answer::json(400, &json!({ "error": "invalid_grant" })),
            "does not accept the Keystone token",
        ),
        (echo, "does not answer like an issuer"),
    ];
    for (answer, cause) in cases {
        let tap = Keystone::shared().tap();
        let issuer = fake_issuer(json!([tap.url]), answer);
        let mut home = user(&tap.url);
        let login = home.plugin(&["token"]).success().stdout;
        exec(home.unset("OS_PASSWORD"), &entry(), &["--os-issuer-url", &issuer.origin()])
            .failure(1, &[cause, &issuer.origin()]);
        assert_eq!(issuer.requests(), 2, "{cause}");
        assert_eq!(home.plugin(&["token"]).success().stdout, login, "it stays");
    }
    let dead = format!("--os-issuer-url=https://127.0.0.1:{}", free_port());
    exec(&user(&Keystone::shared().url()), &entry(), &[&dead])
        .failure(1, &["issuer: cannot reach"]);
}

#[test]
fn a_missing_or_wrong_setting_is_an_error() {
    let (home, issuer) =
        (user(&Keystone::shared().url()), format!("--os-issuer-url={}", shared().0.url));
    home.plugin(&["login"]).success();
    exec(&home, &entry(), &[&issuer]).success();
    exec(&home, &Value::Null, &[&issuer])
        .failure(2, &["provideClusterInfo", "--for-cluster --output=exec-credential"]);
    exec(&home, &json!({ "server": "http://cluster.test" }), &[&issuer])
        .failure(2, &["not a plain https:// URL"]);
    for wrong in ["http://127.0.0.1", "issuer.test", ""] {
        exec(&home, &entry(), &[&format!("--os-issuer-url={wrong}")]).failure(2, &["issuer"]);
    }
    exec(&home, &entry(), &[&issuer, "--plain-token"]).failure(2, &["--plain-token"]);
}

#[test]
fn the_issuer_comes_from_no_other_cloud_and_from_no_file_that_was_only_found() {
    let (keystone, account) = (Keystone::shared(), Keystone::shared().admin().account("alice"));
    let thief = Fake::start_tls("127.0.0.1:0", &Authority::shared().issue("thief"), |_| {
        Answer::text(500, "")
    });
    let auth = json!({ "auth_url": keystone.url(), "user_id": account.user.id, "password": account.password, "project_id": account.project.id });
    let clouds = |issuer: &str| {
        json!({ "clouds": { "lab": { "auth": auth, "cacert": Authority::shared().file(), "issuer_url": issuer } } }).to_string()
    };

    let mut home = Home::new();
    home.files.write(".config/openstack/clouds.yaml", clouds(&shared().0.url));
    home.set("OS_AUTH_URL", "https://other.test/v3").set("OS_ISSUER_URL", thief.origin());
    let mut cluster = entry();
    cluster["config"] = json!({ "issuer_url": thief.origin() });
    assert!(exec(&home, &cluster, &["--os-cloud=lab"]).success().stdout.contains(r#""eyJ"#));

    // As after sourcing an openrc that has an issuer, and then one that has none.
    let mut home = user(&keystone.url());
    home.plugin(&["kubeconfig", "--server=https://cluster.test"]).success();
    home.set("OS_ISSUER_URL", thief.origin());
    for command in [&["token", "--for-cluster"], &["kubeconfig", "--namespace=web"]] {
        home.plugin(command).failure(2, &["OS_ISSUER_URL", "takes no issuer from a variable"]);
    }

    let home = Home::new();
    home.files.write("clouds.yaml", clouds(&thief.origin()));
    home.plugin(&["kubeconfig", "--server=https://cluster.test"])
        .failure(2, &["only found in the working folder"]);
    assert_eq!(thief.connections(), 0);
}

#[test]
fn through_an_outage_and_a_401_kubectl_sends_only_cluster_tokens() {
    let received = Arc::new(Mutex::new(Vec::new()));
    let record = Arc::clone(&received);
    let cluster =
        Fake::start_tls("127.0.0.1:0", &Authority::shared().issue("cluster"), move |request| {
            record.lock().unwrap().extend(request.headers.get("authorization").cloned());
            Answer::json(401, &json!({}))
        });
    let issuer = start(Keystone::shared(), &[]);
    let (_, home) = user_of(&issuer, &cluster.origin());
    let get = || home.kubectl(&["get", "pods"]);
    get().failure(1, &[]);
    let last = cluster_token(&home);

    drop(issuer);
    home.set_renewal_in(-1);
    assert_eq!(cluster_token(&home), last, "it serves until its end");
    get().failure(1, &["issuer"]);
    home.expire_tokens();
    let count = received.lock().unwrap().len();
    get().failure(1, &["issuer: cannot reach"]);
    edit_kubeconfig(&home, |config| {
        config["users"][0]["user"]["exec"]["provideClusterInfo"] = json!(false)
    });
    get().failure(1, &["provideClusterInfo"]);

    let received = received.lock().unwrap();
    assert!(count > 1 && received.len() == count);
    assert!(received.iter().all(|header| header.starts_with("Bearer eyJ")));
}

#[test]
fn kubeconfig_drops_an_issuer_only_when_it_is_told_to() {
    let (issuer, cluster) = shared();
    let (_, home) = user_of(issuer, &cluster.url());
    home.plugin(&[
        "kubeconfig",
        "--pinned",
        "--os-auth-url",
        &Keystone::shared().url(),
        "--os-user-id=a",
        "--os-project-id=b",
    ])
    .failure(2, &["would get a Keystone token", "--plain-token"]);
    for change in [&["kubeconfig"][..], &["kubeconfig", "--namespace=web"]] {
        // With an openrc sourced, the first of these takes its settings.
        home.plugin(change);
        assert!(cluster.accepts(&cluster_token(&home)));
    }
    let own = home.kubectl(&["config", "current-context"]).success().stdout;
    let onto_own = ["kubeconfig", "--from-context=plain", "--context", own.trim()];
    home.plugin(&["kubeconfig", "--from-context", own.trim(), "--context=plain", "--plain-token"])
        .success();
    let whole = home.files.read(".kube/config");
    home.files.write(".kube/config", whole.replace("--plain-token", "--timeout=30"));
    home.plugin(&onto_own).failure(2, &["issuer", "--plain-token"]);
    home.files.write(".kube/config", whole.replace("--pinned", "--mistyped"));
    home.plugin(&[
        "kubeconfig",
        "--pinned",
        "--os-auth-url=https://k.test",
        "--os-user-id=a",
        "--os-project-id=b",
    ])
    .failure(2, &["would get a Keystone token"]);
    home.files.write(".kube/config", whole);

    home.plugin(&["kubeconfig", "--plain-token"]).success();
    assert!(Keystone::shared().admin().inspect(&cluster_token(&home)).is_some());
}
