//! From an account to a context, with a real Magnum: `clusters`, `--cluster`, `--all` and `share`.

use std::path::Path;

use keystone_stack::{
    Account, Authority, Cluster, Home, Keystone, Magnum, Terminal, passcode, unique,
};
use serde_json::{Value, json};

use super::{horizon, sourced, view};

/// A new account that has created the shared cluster under the name `web`.
fn creator(stem: &str) -> (Account, Home, String) {
    let (account, home) = sourced(stem);
    let id = Magnum::shared().add(&account, "web", &Cluster::shared().url());
    (account, home, id)
}

pub fn teammate(of: &Account) -> (Account, Home) {
    let keystone = Keystone::shared();
    let account = keystone.admin().account_in(&unique("mate"), &of.project, &of.domain);
    let mut home = Home::new();
    home.set_all(account.openrc(&keystone.url()));
    (account, home)
}

/// Each context's server.
fn servers(home: &Home) -> Value {
    let config = view(home, &[]);
    let all = |list: &str| config[list].as_array().cloned().unwrap_or_default();
    let server = |context: &Value| {
        let cluster = all("clusters").into_iter().find(|it| it["name"] == context["cluster"]);
        cluster.unwrap()["cluster"]["server"].take()
    };
    let row = |it: &Value| (it["name"].as_str().unwrap().to_owned(), server(&it["context"]));
    all("contexts").iter().map(row).collect()
}

#[test]
fn the_creator_needs_one_command_and_a_teammate_one_line() {
    let (alice, home, id) = creator("creator");
    let (cluster, url) = (Cluster::shared(), Cluster::shared().url());
    let namespace = unique("team");
    let binding = json!({
        "metadata": { "name": "view" },
        "roleRef": { "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": [{ "kind": "Group", "name": alice.project.id }],
    });
    cluster.create("/api/v1/namespaces", &json!({ "metadata": { "name": namespace } }));
    let rbac = "/apis/rbac.authorization.k8s.io/v1/namespaces";
    cluster.create(&format!("{rbac}/{namespace}/rolebindings"), &binding);

    let listed = home.plugin(&["clusters", "-ojson"]).success().json();
    let expected = json!({ "name": "web", "id": id, "status": "CREATE_COMPLETE", "server": url });
    assert_eq!(listed, json!([expected]));
    let run = home.plugin(&["kubeconfig", "--cluster=web", "-n", &namespace]).success();
    assert!(run.stderr.ends_with("To try it: kubectl auth whoami --context=web\n"), "{run:?}");
    home.kubectl(&["get", "pods"]).success();
    let table = home.plugin(&["clusters"]).success().stdout;
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, ["web", "CREATE_COMPLETE", &url, "yes", "web"]);

    let (bob, bobs) = teammate(&alice);
    let said = ["only to its creator", "keystone share", "rule:admin_or_project_reader"];
    bobs.plugin(&["kubeconfig", "--cluster=web"]).failure(1, &said);
    assert!(!Path::new(&bobs.files.path(".kube")).exists());
    let line = home.plugin(&["share"]).success().stdout;
    let own = [&alice.user.name, &alice.password, &Keystone::shared().origin(), "/tmp"];
    assert!(line.lines().count() == 1 && !own.iter().any(|it| line.contains(*it)), "{line}");
    bobs.shell(&line).success();
    assert_eq!(bobs.whoami()["uid"], bob.user.id);
    bobs.kubectl(&["get", "pods"]).success();

    // The CA may now come from that context, or else from a file.
    bobs.plugin(&["kubeconfig", "--cluster=web", "--context=second"]).success();
    assert_eq!(bobs.whoami()["uid"], bob.user.id);
    let ca = format!("--certificate-authority={}", Authority::shared().file());
    bobs.plugin(&["kubeconfig", "--cluster=web", "--kubeconfig=new", &ca]).success();
    bobs.kubectl(&["--kubeconfig=new", "auth", "whoami"]).success();
}

#[test]
fn the_policy_line_of_the_hint_gives_a_teammate_the_ca() {
    let (alice, _, _) = creator("opened");
    let (bob, home) = teammate(&alice);
    let hint = home.plugin(&["kubeconfig", "--cluster=web"]).failure(1, &[]).stderr;
    let line = hint.split_once("policy.yaml: ").unwrap().1.trim();
    // Other tests need the default, so the line holds for this project alone.
    let (rule, project) = (line.strip_suffix('"').unwrap(), &alice.project.id);
    let default = "rule:admin_or_project_reader_user";
    let policy = format!("{rule} and project_id:{project} or {default}\"\n");
    Magnum::shared().files.write("next.yaml", policy);
    let files = &Magnum::shared().files;
    std::fs::rename(files.path("next.yaml"), files.path("policy.yaml")).unwrap();
    home.plugin(&["kubeconfig", "--cluster=web"]).success();
    assert_eq!(home.whoami()["uid"], bob.user.id);
}

#[test]
fn the_main_job_a_project_switch_and_share_work_outside_the_default_domain() {
    let (admin, url) = (Keystone::shared().admin(), Cluster::shared().url());
    let domain = admin.domain(&unique("partner"));
    let [first, web] = ["first", "web"].map(|name| admin.project(name, &domain));
    let [alice, bob] = ["alice", "bob"].map(|name| admin.account_in(name, &first, &domain));
    for account in [&alice, &bob] {
        admin.grant(&account.user, &web, "member");
    }
    Magnum::shared().add(&alice, "lab", &url);
    let webhook =
        keystone_stack::Webhook::start(&Keystone::shared().url(), &["--allow-domain", &domain.id]);
    let seen = |home: &Home, context: &str| {
        let token = home.plugin(&["token", "--for-cluster", "--context", context]).success().stdout;
        let user = webhook.review(token.trim())["user"].take();
        (user["uid"].clone(), user["extra"]["alpha.kubernetes.io/identity/project/id"][0].clone())
    };

    for download in [horizon::openrc, horizon::clouds_yaml] {
        let (home, bobs) = (download(&alice), download(&bob));
        home.plugin(&["kubeconfig", "--cluster", "lab"]).success();
        assert_eq!(seen(&home, "lab"), (json!(alice.user.id), json!(first.id)));
        // With and without a cached token, which knows the old project's domain.
        for (name, cache) in [("lab-web", "--cache=file"), ("uncached", "--cache=none")] {
            let copy = ["kubeconfig", "--from-context=lab", "--os-project-name=web", cache];
            if name == "uncached" {
                home.plugin(&["logout", "--all"]).success();
            }
            home.plugin(&[&copy[..], &["--context", name]].concat()).success();
            assert_eq!(seen(&home, name), (json!(alice.user.id), json!(web.id)));
        }
        bobs.shell(&home.plugin(&["share", "--context=lab-web"]).success().stdout).success();
        assert_eq!(seen(&bobs, "lab-web"), (json!(bob.user.id), json!(web.id)));
    }
}

#[test]
fn a_second_run_follows_the_cluster_and_never_takes_another_servers_context() {
    let (account, mut home) = sourced("again");
    let (magnum, add) = (Magnum::shared(), ["kubeconfig", "--cluster=web"]);
    let id = magnum.add(&account, "web", "https://old.test:6443");
    home.plugin(&add).success();
    // kubectl writes the file in its own style.
    home.kubectl(&["config", "set-context", "web", "--namespace=kept"]).success();
    home.plugin(&["kubeconfig", "--from-context=web", "--context=copy"]).success();
    let before = home.files.read(".kube/config");
    home.plugin(&add).failure(0, &["already logs in"]);
    assert_eq!(home.files.read(".kube/config"), before);

    // With no openrc, the current context's login finds the cluster.
    let url = Cluster::shared().url();
    magnum.sql(&format!("UPDATE cluster SET api_address = '{url}' WHERE uuid = '{id}'"));
    home.unset("OS_AUTH_URL").unset("OS_USERNAME").plugin(&add).failure(0, &["address or CA"]);
    assert_eq!(servers(&home), json!({ "web": url, "copy": url }));
    home.kubectl(&["config", "delete-context", "copy"]).success();
    assert_eq!(home.whoami()["uid"], account.user.id);
    let line = home.plugin(&["share"]).success().stdout;

    home.plugin(&["kubeconfig", "--context=web", "--server=https://mine.test"]).success();
    let before = home.files.read(".kube/config");
    let said = ["for another server, https://mine.test"];
    home.shell(&line).failure(2, &said);
    let run = home.plugin(&add).failure(2, &said);
    assert_eq!(home.files.read(".kube/config"), before);
    home.shell(run.stderr.split_once("run: ").unwrap().1).success();
    home.plugin(&add).failure(0, &["already logs in"]);
    let both = json!({ "web": "https://mine.test", format!("web-{id:.8}"): url });
    assert_eq!(servers(&home), both);
}

#[test]
fn a_cluster_of_another_project_with_the_same_name_and_address_takes_no_context() {
    let [(_, mut home, _), (other, _, id)] = ["first", "second"].map(creator);
    home.plugin(&["kubeconfig", "--all", "--unconfined"]).success();
    let before = home.files.read(".kube/config");
    home.set_all(other.openrc(&Keystone::shared().url()));
    let run = home.plugin(&["kubeconfig", "--all", "-nours"]).failure(1, &["another cluster at"]);
    assert_eq!(home.files.read(".kube/config"), before);
    home.shell(run.stderr.split_once("run: ").unwrap().1.lines().next().unwrap()).success();
    assert_eq!(home.whoami()["uid"], other.user.id);
    assert_eq!(view(&home, &["--minify"])["contexts"][0]["context"]["namespace"], "ours");

    // Its context stays its own once the name is free.
    home.kubectl(&["config", "delete-context", "web"]).success();
    home.plugin(&["kubeconfig", "--all"]).success();
    assert_eq!(servers(&home), json!({ format!("web-{id:.8}"): Cluster::shared().url() }));
}

#[test]
fn a_withheld_ca_is_the_contexts_own_or_one_that_all_others_agree_on() {
    let (_, home) = teammate(&creator("withheld").0);
    let (add, server) = (["kubeconfig", "--cluster=web"], Cluster::shared().url());
    let ca = |authority: &Authority| format!("--certificate-authority={}", authority.file());
    for (context, ca) in [("a", ca(&Authority::new("retired"))), ("b", ca(Authority::shared()))] {
        home.plugin(&["kubeconfig", "--server", &server, "--context", context, &ca]).success();
    }
    home.plugin(&add).failure(1, &["only to its creator"]);
    home.plugin(&[&add[..], &[&ca(Authority::shared())]].concat()).success();
    home.plugin(&add).failure(0, &["already logs in"]);
    home.whoami();
}

#[test]
fn a_new_context_inherits_a_login_but_not_what_was_granted_to_another_cluster() {
    let (account, mut home, _) = creator("inherits");
    let flags = ["--server=https://trusted.test", "--unconfined", "--plain-token", "--cache=file"];
    home.plugin(&[&["kubeconfig"], &flags[..]].concat()).success();
    home.unset("OS_AUTH_URL").plugin(&["kubeconfig", "--cluster=web"]).success();
    let args = super::current_user(&home)["user"]["exec"]["args"].to_string();
    assert!(args.contains(&account.user.name) && args.contains("--cache=file"), "{args}");
    assert!(!args.contains("unconfined") && !args.contains("plain-token"), "{args}");
}

#[test]
fn all_adds_what_can_be_used_and_says_why_not_the_rest() {
    let (account, home) = sourced("all");
    let at = |name: &str, host: &str| json!({ "name": name, "api_address": format!("https://{host}.test") });
    let with = |mut cluster: Value, key: &str, value: Value| {
        cluster[key] = value;
        cluster
    };
    let off = json!({ "keystone_auth_enabled": "False" });
    let no_certificate = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    let refused = [
        (json!({ "name": "new", "status": "CREATE_IN_PROGRESS" }), "still being created"),
        (json!({ "name": "failed", "status": "CREATE_FAILED" }), "has no address"),
        (json!({ "name": "open", "api_address": "http://a.test" }), "https://"),
        (with(at("off", "a"), "labels", off.clone()), "turns Keystone login off"),
        (with(with(at("dark", "a"), "labels", json!({})), "template_labels", off), "login off"),
        (with(at("junk", "a"), "ca", json!(no_certificate)), "no certificate"),
    ];
    let magnum = Magnum::shared();
    home.plugin(&["kubeconfig", "--all"]).failure(1, &["has no cluster"]);
    magnum.add_all(&account, refused.iter().map(|(cluster, _)| cluster.clone()));
    let run = home.plugin(&["kubeconfig", "--all"]).failure(1, &["none of the project's"]);
    for (cluster, why) in &refused {
        let start = format!("Skipped the cluster {}", cluster["name"]);
        assert!(run.stderr.lines().any(|it| it.starts_with(&start) && it.contains(why)), "{run:?}");
    }
    home.plugin(&["kubeconfig", "--cluster=new"]).failure(1, &["still being created"]);
    home.plugin(&["kubeconfig", "--cluster=junk"]).failure(1, &["no certificate"]);
    home.plugin(&["kubeconfig", "--cluster=absent"]).failure(2, &["it has dark, failed"]);
    assert!(!Path::new(&home.files.path(".kube")).exists());

    let twins = magnum.add_all(&account, [at("twin", "one"), at("twin", "two")]);
    home.plugin(&["kubeconfig", "--cluster=twin"]).failure(2, &[&twins[0], &twins[1]]);
    home.plugin(&["kubeconfig", "--cluster", &twins[1]]).success();
    let screen = Terminal::run(&home, "kubectl keystone kubeconfig --all").finish(0);
    assert!(screen.contains("Fetching CAs: 3 of 3"), "{screen}");
    assert_eq!(screen.matches("Wrote ").count(), 1, "{screen}");
    let [one, two] = [0, 1].map(|index| format!("twin-{:.8}", twins[index]));
    assert_eq!(servers(&home), json!({ one: "https://one.test", &two: "https://two.test" }));
    assert_eq!(view(&home, &[])["current-context"], two);
}

#[test]
fn an_application_credential_mfa_a_revoked_token_and_an_admin_each_find_their_cluster() {
    let (keystone, add) = (Keystone::shared(), ["kubeconfig", "--cluster=web"]);
    let ((account, home, _), admin) = (creator("kinds"), keystone.admin());
    let mut robot = Home::new();
    robot.set_all(admin.application_credential(&account, json!({})).openrc(&keystone.url()));
    robot.plugin(&add).success();
    assert_eq!(robot.whoami()["uid"], account.user.id);
    let line = robot.plugin(&["share"]).success().stdout;
    assert!(line.contains(&format!("--os-project-id={}", account.project.id)), "{line}");

    admin.revoke(home.plugin(&["token"]).success().stdout.trim());
    home.plugin(&add).success();

    // Magnum shows an admin the other `web` too.
    let (boss, bosses) = sourced("boss");
    admin.grant(&boss.user, &boss.project, "admin");
    Magnum::shared().add(&boss, "web", "https://own.test");
    bosses.plugin(&["kubeconfig", "--all"]).success();
    assert_eq!(servers(&bosses), json!({ "web": "https://own.test" }));

    let (careful, mut home, _) = creator("mfa");
    admin.require_methods(&careful.user, json!(["password", "totp"]));
    let mut terminal =
        Terminal::run(home.unset("OS_PASSWORD"), "kubectl keystone kubeconfig --cluster web");
    terminal.expect("password").type_secret(&careful.password);
    terminal.expect("passcode").type_line(&passcode()).finish(0);
    // With no terminal now, so with no second passcode.
    assert_eq!(home.whoami()["uid"], careful.user.id);
}
