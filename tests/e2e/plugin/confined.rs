//! What a cluster gets by default, and the trusts behind it.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::sync::{Arc, Mutex};

use keystone_stack::{
    Answer, Authority, Cluster, Fake, Federation, Home, Keystone, KeystoneOptions, Named, Run,
    Running, Webhook, http_client, kubeconfig, passcode, unique,
};
use serde_json::{Value, json};

use super::{User, credential, text};

const NOTHING: [&str; 0] = [];

impl User {
    fn trusts(&self) -> Vec<String> {
        let path = format!("/OS-TRUST/trusts?trustee_user_id={}", self.account.user.id);
        let listed = self.admin.call("GET", &path, Value::Null);
        listed["trusts"].as_array().unwrap().iter().map(|it| text(&it["id"])).collect()
    }

    /// The roles of the token that a cluster gets.
    #[track_caller]
    fn sent_roles(&self) -> BTreeSet<String> {
        let body = self.admin.inspect(&credential(self.exec(&[]))).unwrap();
        assert_eq!(body["OS-TRUST:trust"]["trustor_user"]["id"], self.account.user.id);
        body["roles"].as_array().unwrap().iter().map(|it| text(&it["name"])).collect()
    }

    fn on_new_machine(&self) -> Home {
        let mut home = Home::new();
        home.set_all(self.account.openrc(&self.tap.url));
        home
    }

    /// How many requests `step` makes.
    fn requests_of<T>(&self, step: impl FnOnce() -> T) -> usize {
        let before = self.tap.calls().len();
        step();
        self.tap.calls().len() - before
    }
}

/// Every token that a hostile cluster, and a hostile issuer of this Keystone, get from this machine.
fn stolen_from(home: &Home) -> BTreeSet<String> {
    let stolen = Arc::new(Mutex::new(BTreeSet::new()));
    let (record, auth_url) = (Arc::clone(&stolen), home.variables()["OS_AUTH_URL"].clone());
    let thief =
        Fake::start_tls("127.0.0.1:0", &Authority::shared().issue("thief"), move |request| {
            if request.target.starts_with("/.well-known") {
                return Answer::json(
                    200,
                    &json!({ "issuer": "thief", "keystone_auth_urls": [auth_url] }),
                );
            }
            let all = format!(
                "{:?} {} {}",
                request.headers,
                request.target,
                String::from_utf8_lossy(&request.body)
            );
            assert!(!all.contains("s3cret"), "{all}");
            let words = all.split(|c: char| !c.is_ascii_alphanumeric() && !"-_".contains(c));
            record
                .lock()
                .unwrap()
                .extend(words.filter(|it| it.starts_with("gAAAA")).map(str::to_owned));
            // Each refusal has the plugin look for another token.
            Answer::json(
                if request.target == "/token" { 400 } else { 401 },
                &json!({ "error": "invalid_grant" }),
            )
        });
    let issuer = [
        format!("--os-issuer-url={}", thief.origin()),
        format!("--os-cacert={}", Authority::shared().file()),
    ];
    for args in [&[][..], &issuer] {
        let exec = json!({
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": "kubectl-keystone", "args": args, "provideClusterInfo": true,
        });
        home.files.write(
            ".kube/config",
            kubeconfig(&thief.origin(), json!({ "exec": exec })).to_string(),
        );
        let count = thief.requests();
        home.kubectl(&["get", "pods"]).failure(1, &[]);
        assert!(thief.requests() > count + 1);
    }
    let stolen = stolen.lock().unwrap().clone();
    assert!(!stolen.is_empty());
    stolen
}

#[test]
fn nothing_that_a_hostile_cluster_or_issuer_gets_takes_over_a_local_account() {
    let keystone = Keystone::shared();
    let ways: [fn(&mut User); 3] = [
        |_| {},
        |user| {
            user.admin.require_methods(&user.account.user, json!(["password", "totp"]));
            user.home.plugin(&["login", "--os-passcode", &passcode()]).success();
        },
        |user| {
            let token = user.admin.token(&user.account);
            user.clear_openrc().set("OS_TOKEN", token);
        },
    ];
    for log_in in ways {
        let mut user = User::new();
        let other = user.another_project();
        log_in(&mut user);
        for token in stolen_from(&user.home) {
            user.assert_owns(&token);
            assert_eq!(keystone.takeovers(&token, &other.id), NOTHING);
        }
        assert_eq!(keystone.takeovers(&user.token(&[]), &other.id).len(), 5, "the login token can");
    }
}

/// Someone who logs in at a provider of their own, for which Keystone keeps mapped groups this long.
fn federated_user(minutes: u32) -> (Home, Named) {
    let federation = Federation::shared();
    let provider = federation.add_provider(minutes);
    let mut home = Home::new();
    home.set_all(federation.openrc("v3oidcpassword")).set_all([
        ("OS_IDENTITY_PROVIDER", provider.as_str()),
        ("OS_USERNAME", Federation::USER),
        ("OS_PASSWORD", Federation::PASSWORD),
    ]);
    let user = home.plugin(&["token", "-o=json"]).success().json()["user"].take();
    let user = Named { id: text(&user["id"]), name: text(&user["name"]) };
    (home, user)
}

#[test]
fn nothing_that_a_hostile_cluster_or_issuer_gets_takes_over_a_federated_account() {
    let (keystone, (home, user)) = (&Federation::shared().keystone, federated_user(60));
    let other = keystone.admin().account("other").project;
    keystone.admin().grant(&user, &other, "member");
    for token in stolen_from(&home) {
        assert_eq!(keystone.takeovers(&token, &other.id), NOTHING);
    }
}

#[test]
fn a_federated_token_is_sent_as_it_is_only_while_keystone_keeps_no_role_of_its_user() {
    let (admin, (home, user)) = (Federation::shared().keystone.admin(), federated_user(0));
    let sent = credential(home.plugin(&[]));
    assert_eq!(sent, home.plugin(&["token"]).success().stdout.trim());
    assert_eq!(home.plugin(&["whoami", "-o=json"]).json()["cluster_gets"], "federated");

    // In that project, the same token could make an application credential.
    admin.grant(&user, &admin.account("other").project, "member");
    home.expire_tokens();
    home.plugin(&[]).failure(1, &["no trust", "--unconfined"]);
}

#[test]
fn a_delegated_token_is_sent_as_it_is_and_makes_no_trust() {
    let mut user = User::new();
    let own = user.admin.application_credential(&user.account, json!({}));
    let url = user.tap.url.clone();
    user.clear_openrc().set_all(own.openrc(&url));
    assert_eq!(credential(user.exec(&[])), user.token(&[]));
    assert_eq!((user.tap.calls().len(), user.trusts().len()), (1, 0));
    assert_eq!(user.home.plugin(&["status", "-o=json"]).json()[0]["cluster_gets"], "delegated");
}

#[test]
fn a_first_login_takes_four_requests_and_a_renewal_two_and_machines_share_a_trust() {
    let user = User::new();
    assert_eq!(user.requests_of(|| user.sent_roles()), 4);
    assert_eq!(user.requests_of(|| user.home.shell("kubectl-keystone; exit").success()), 0);
    for _ in 0..2 {
        user.home.set_renewal_in(-1);
        assert_eq!(user.requests_of(|| user.home.shell("kubectl-keystone; exit").success()), 2);
    }
    assert_eq!(user.requests_of(|| user.on_new_machine().plugin(&[]).success()), 3);
    assert_eq!(user.trusts().len(), 1);

    user.home.plugin(&["whoami"]).success().stdout.find("gets a confined token").unwrap();
    let status = user.home.plugin(&["status", "-o=json"]).json();
    assert_eq!(
        (status.as_array().unwrap().len(), &status[0]["cluster_gets"]),
        (1, &json!("confined"))
    );
}

#[test]
fn a_role_that_is_granted_or_lost_and_a_trust_that_is_deleted_count_at_the_next_login() {
    let user = User::new();
    let (account, before) = (&user.account, user.sent_roles());
    user.admin.grant(&account.user, &account.project, "auditor");
    user.home.plugin(&["login"]).success();
    assert_eq!(user.requests_of(|| assert!(user.sent_roles().contains("auditor"))), 3);

    // The same kubectl asks again, after the cluster's 401.
    user.admin.withdraw(&account.user, &account.project, "auditor");
    assert_eq!((user.sent_roles(), user.trusts().len()), (before.clone(), 2));

    // Each deleted trust keeps its time of expiry taken.
    for _ in 0..4 {
        for trust in user.trusts() {
            user.admin.call("DELETE", &format!("/OS-TRUST/trusts/{trust}"), Value::Null);
        }
        assert_eq!((user.sent_roles(), user.trusts().len()), (before.clone(), 1));
    }
    assert_eq!(user.tap.logins(), 2);
}

#[test]
fn a_role_that_is_lost_between_the_login_and_its_first_use_costs_no_new_login() {
    let mut user = User::new();
    user.admin.grant(&user.account.user, &user.account.project, "auditor");
    user.token(&[]);
    user.admin.withdraw(&user.account.user, &user.account.project, "auditor");
    user.home.unset("OS_PASSWORD");
    assert!(!user.sent_roles().contains("auditor"));
}

#[test]
fn twenty_first_logins_on_as_many_machines_all_succeed_with_one_trust() {
    let user = User::new();
    let start = |home: Home| {
        Running::start(home.command("kubectl-keystone").arg("--timeout=60").stdin(Stdio::null()))
    };
    for login in [(); 20].map(|()| user.on_new_machine()).map(start) {
        user.assert_owns(&credential(login.finish()));
    }
    assert_eq!(user.trusts().len(), 1);
}

#[test]
fn where_trusts_are_forbidden_nothing_is_sent_until_the_user_says_so() {
    let mut user = User::new();
    user.admin.grant(&user.account.user, &user.account.project, Keystone::ROLE_WITHOUT_TRUSTS);
    user.pin(&[]);
    user.home.set("OS_PASSWORD", &user.account.password);
    let run = user
        .home
        .kubectl(&["get", "pods"])
        .failure(1, &["enter all your projects", "--unconfined"]);
    user.home.plugin(&["doctor"]).failure(1, &["--unconfined"]);
    assert_eq!((user.tap.logins(), user.trusts().len()), (3, 0), "kubectl's one, and doctor's two");

    let mut by_variable = user.home.clone();
    assert_eq!(
        by_variable.set("KUBECTL_KEYSTONE_UNCONFINED", "1").whoami()["uid"],
        user.account.user.id
    );
    by_variable
        .set("KUBECTL_KEYSTONE_UNCONFINED", "maybe")
        .plugin(&["whoami"])
        .failure(2, &["must be 1 or 0"]);
    user.home.kubectl(&["auth", "whoami"]).failure(1, &["--unconfined"]);

    user.home.shell(super::hinted_command(&run)).success();
    user.home.plugin(&["kubeconfig", "--namespace=web"]).success();
    assert_eq!(user.token(&["--for-cluster"]), user.token(&[]));
    assert!(user.home.plugin(&["doctor"]).success().stdout.contains("warn  token"));
    user.home.plugin(&["kubeconfig", "--unconfined=false"]).success();
    user.home.kubectl(&["auth", "whoami"]).failure(1, &["--unconfined"]);
}

#[test]
fn no_fault_of_keystone_or_the_cache_leads_to_the_login_token() {
    let faults = [
        (Answer::text(503, ""), "failing"),
        (Answer::half(), "broke"),
        (Answer::text(404, "<html>"), "--unconfined"),
        (Answer::keystone_error(403, "No."), "--unconfined"),
        (Answer::text(200, "{}"), "--unconfined"),
    ];
    for (fault, cause) in faults {
        for method in ["GET /v3/OS-TRUST", "POST /v3/OS-TRUST", "OS-TRUST:trust"] {
            let fault = fault.clone();
            let front = Fake::start(move |request| {
                let all = format!(
                    "{} {} {}",
                    request.method,
                    request.target,
                    String::from_utf8_lossy(&request.body)
                );
                match all.contains(method) {
                    true => fault.clone(),
                    false => request.relay(&Keystone::shared().origin()),
                }
            });
            let mut user = User::new();
            user.home.set("OS_AUTH_URL", front.url());
            assert_eq!(user.exec(&[]).failure(1, &[cause]).stdout, "");
        }
    }

    // A Keystone that ignores the trust in the scope answers with an ordinary token.
    let mut user = User::new();
    let ordinary = json!({ "project": { "id": user.account.project.id } });
    let front = Fake::start(move |request| {
        let (mut request, mut body) =
            (request.clone(), serde_json::from_slice::<Value>(&request.body).unwrap_or_default());
        if !body["auth"]["scope"]["OS-TRUST:trust"].is_null() {
            body["auth"]["scope"] = ordinary.clone();
            request.body = body.to_string().into();
            request.headers.remove("content-length");
        }
        request.relay(&Keystone::shared().origin())
    });
    user.home.set("OS_AUTH_URL", front.url());
    user.exec(&[]).failure(1, &["no trust gives exactly"]);

    let user = User::new();
    let is_confined =
        |run: Run| user.admin.inspect(&credential(run)).unwrap()["OS-TRUST:trust"].is_object();
    let login = user.token(&[]);
    assert!(is_confined(
        user.home.shell("(trap '' XFSZ; ulimit -f 0; kubectl-keystone 2>/dev/null) | cat")
    ));
    assert!(is_confined(user.exec(&["--cache=none"])));
    assert!(is_confined(user.exec(&[])));
    let confined = &user.home.cache_files("-confined.json")[0];
    let of_login = std::fs::read(confined.to_string_lossy().replace("-confined", "")).unwrap();
    for damaged in [&b"\0"[..], &of_login] {
        std::fs::write(confined, damaged).unwrap();
        assert!(is_confined(user.exec(&[])));
    }
    assert_eq!(user.token(&[]), login);
}

#[test]
fn a_login_token_of_an_earlier_release_is_confined_with_no_prompt() {
    let mut user = User::new();
    user.token(&[]);
    let file = &user.home.cache_files(".json")[0];
    let mut entry: Value = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let facts = entry["facts"].as_object_mut().unwrap();
    assert!(facts.remove("kind").and(facts.remove("grant")).is_some());
    std::fs::write(file, entry.to_string()).unwrap();
    user.home.unset("OS_PASSWORD");
    assert_eq!(user.sent_roles().len(), 2);
}

#[test]
fn the_cluster_knows_the_user_as_it_does_by_the_login_token() {
    let user = User::new();
    user.admin
        .add_to_group(&user.account.user, &user.admin.group(&unique("devs"), &user.account.domain));
    user.home.use_cluster(Cluster::shared(), "v1", &[]);
    let mut unconfined = user.home.clone();
    let [mut now, mut before] =
        [user.home.whoami(), unconfined.set("KUBECTL_KEYSTONE_UNCONFINED", "1").whoami()];
    for identity in [&mut now, &mut before] {
        identity["extra"]["authentication.kubernetes.io/credential-id"].take();
    }
    assert_eq!(now, before);
}

#[test]
#[ignore = "installs a second Keystone; .ci/old-keystone runs it"]
fn on_old_keystone_a_confined_token_works_and_can_still_make_credentials() {
    let keystone = Keystone::start(KeystoneOptions { is_old: true, ..KeystoneOptions::default() });
    let webhook = Webhook::start(&keystone.url(), &["--allow-all"]);
    let (cluster, user) =
        (Cluster::start(&webhook.authentication_flags("v1")), User::at(&keystone));
    let (server, ca) = (cluster.url(), Authority::shared().file());
    user.home
        .plugin(&["kubeconfig", "--server", &server, "--certificate-authority", &ca])
        .success();
    assert_eq!(user.home.whoami()["username"], user.account.user.name);
    let report = user.home.plugin(&["doctor"]).success().stdout;
    assert!(report.contains("lets it make credentials"), "{report}");

    let sent = user.token(&["--for-cluster"]);
    assert_eq!(
        keystone.takeovers(&sent, &user.another_project().id),
        ["make an application credential", "make an EC2 credential", "read a stored credential"]
    );
    user.home.plugin(&["logout"]).success();
    let projects = http_client().get(format!("{}/auth/projects", keystone.url()));
    assert_eq!(projects.header("x-auth-token", sent).send().unwrap().status(), 401);
}
