//! Which flags change who a context logs in as, and what `share` passes on.

use keystone_stack::{Authority, Cluster, Home, Keystone, Run, unique};
use serde_json::{Value, json};

use super::{add_cluster, current_user, exec, horizon, sourced, use_user, view};

fn args(home: &Home) -> Vec<Value> {
    current_user(home)["user"]["exec"]["args"].as_array().cloned().unwrap_or_default()
}

#[test]
fn another_keystone_takes_a_flag_that_names_it_and_any_other_flag_changes_only_its_own() {
    let (alice, mut home) = sourced("first");
    add_cluster(&home, &["--context=lab", "--os-passcode-command=otp"]).success();
    let (bob, other) = (Keystone::shared().admin().account("second"), Keystone::shared().tap());
    let clouds =
        json!({ "clouds": { "b": { "auth": { "auth_url": other.url, "username": "b" } } } });
    home.files.write("b.yaml", clouds.to_string());
    home.set_all(bob.openrc(&other.url));

    let mut expected = args(&home);
    home.plugin(&["kubeconfig", "--clouds-file=b.yaml"]).failure(2, &[]);
    let without_openrc = home.clone().unset("OS_AUTH_URL").clone();
    without_openrc.plugin(&["kubeconfig", "--clouds-file=b.yaml"]).failure(2, &["logs in at"]);
    add_cluster(&home, &["--context=lab"]).failure(0, &["already logs in"]);
    let run =
        home.plugin(&["kubeconfig", "--cache", "file", "--os-passcode-command", ""]).success();
    assert!(!run.stderr.contains("It logged in as"), "{run:?}");
    expected.retain(|arg| arg != "--os-passcode-command=otp");
    expected.push(json!("--cache=file"));
    assert_eq!(args(&home), expected);

    let run = home.plugin(&["kubeconfig"]).failure(2, &["logs in at", &other.url]);
    assert_eq!(args(&home), expected);
    let (new, old) = (
        format!("now logs in as user {}", bob.user.name),
        format!("It logged in as user {}", alice.user.name),
    );
    home.shell(run.stderr.split_once("run: ").unwrap().1).failure(0, &[&new, &old]);
    assert_eq!(home.whoami()["uid"], bob.user.id);
}

#[test]
fn an_unpinned_context_follows_the_variables_until_it_is_pinned() {
    let keystone = Keystone::shared();
    let (account, mut home) = (keystone.admin().account("ci"), Home::new());
    add_cluster(&home, &["--unpinned", "--os-cloud=a"]).failure(2, &["exclude each other"]);
    add_cluster(&home, &["--unpinned", "--os-password=s3cret"]).failure(0, &["OS_* variables"]);
    assert_eq!(args(&home), [""; 0]);
    for _ in 0..2 {
        let credential = keystone.admin().application_credential(&account, json!({}));
        home.set_all(credential.openrc(&keystone.url()));
        home.plugin(&["kubeconfig", "--cache=none", "--namespace=ci"]).success();
        assert_eq!(args(&home), ["--cache=none"]);
        assert_eq!(home.whoami()["uid"], account.user.id);
    }

    home.plugin(&["kubeconfig", "--os-issuer-url=https://issuer.test", "--pinned"]).success();
    assert!(args(&home).contains(&json!("--pinned")));
    home.plugin(&["kubeconfig", "--unpinned"]).failure(0, &["It logged in as application"]);
    assert_eq!(args(&home), ["--os-issuer-url=https://issuer.test", "--cache=none"]);
}

#[test]
fn a_stanza_whose_own_variable_names_its_cloud_stays_with_that() {
    let (account, _) = sourced("named");
    let mut home = horizon::clouds_yaml(&account);
    let mut user = exec("kubectl-keystone", &[]);
    user["exec"]["env"] = json!([{ "name": "OS_CLOUD", "value": "openstack" }]);
    use_user(&home, user.clone());
    let mut elsewhere = home.clone();
    elsewhere.set_all(account.openrc(&Keystone::shared().tap().url));
    elsewhere.plugin(&["kubeconfig"]).failure(2, &["logs in at"]);
    elsewhere.plugin(&["kubeconfig", "--namespace=web"]).success();
    assert_eq!(current_user(&home)["user"]["exec"]["env"], user["exec"]["env"]);
    assert_eq!(args(&home), [""; 0]);
    assert_eq!(home.unset("OS_CLOUD").whoami()["uid"], account.user.id);
}

#[test]
fn a_new_ca_for_one_context_keeps_the_rest_of_a_shared_cluster() {
    let (_, home) = sourced("split");
    add_cluster(&home, &["--context=lab", "--tls-server-name=localhost"]).success();
    home.plugin(&["kubeconfig", "--from-context=lab", "--namespace=web"]).success();
    let before = view(&home, &["--minify", "--context=lab-web"])["clusters"].take();
    let ca = format!("--certificate-authority={}", Authority::new("next").file());
    home.plugin(&["kubeconfig", "--context=lab", "--server", &Cluster::shared().url(), &ca])
        .failure(0, &["address or CA"]);
    assert_eq!(
        view(&home, &["--minify"])["clusters"][0]["cluster"]["tls-server-name"],
        "localhost"
    );
    assert_eq!(view(&home, &["--minify", "--context=lab-web"])["clusters"], before);
}

#[test]
fn a_project_by_name_is_in_the_old_projects_domain_where_that_is_not_the_users() {
    let admin = Keystone::shared().admin();
    let (users, projects) = (admin.domain(&unique("people")), admin.domain(&unique("work")));
    let account = admin.account_in("alice", &admin.project("first", &projects), &users);
    let web = admin.project("web", &projects);
    admin.grant(&account.user, &web, "member");

    // The openrc says that domain, and with clouds.yaml only a cached token does.
    let (mut by_openrc, by_file) = (horizon::openrc(&account), horizon::clouds_yaml(&account));
    by_openrc.set("OS_PROJECT_DOMAIN_ID", &projects.id);
    by_file.plugin(&["token"]).success();
    for mut home in [by_openrc, by_file] {
        add_cluster(&home, &["--context=lab"]).success();
        home.unset("OS_PROJECT_DOMAIN_ID");
        home.plugin(&["kubeconfig", "--from-context=lab", "--os-project-name=web"]).success();
        let token = home.plugin(&["token", "--context=lab-web", "-ojson"]).success().json();
        assert_eq!(token["scope"]["id"], web.id);
    }
}

#[test]
fn two_converted_files_keep_their_logins_when_they_are_joined() {
    let [(alice, mut home), (bob, bobs)] = ["left", "right"].map(sourced);
    for (owner, name) in [(&home, "a"), (&bobs, "b")] {
        use_user(owner, exec("/bin/bash", &[]));
        owner.plugin(&["kubeconfig"]).success();
        owner.kubectl(&["config", "rename-context", "stack", name]).success();
    }
    let files = [&home, &bobs].map(|owner| owner.files.path(".kube/config"));
    home.set("KUBECONFIG", files.join(":"));
    for (context, account) in [("a", alice), ("b", bob)] {
        home.set_all(account.openrc(&Keystone::shared().url()));
        let said = home.kubectl(&["auth", "whoami", "--context", context]).success().stdout;
        assert!(said.contains(&account.user.id), "{said}");
    }
}

#[test]
fn share_passes_on_the_cluster_and_the_issuer_and_no_key_or_choice() {
    let ((account, home), (_, mates)) = (sourced("sharer"), sourced("pasting"));
    let key = std::fs::read_to_string(Authority::shared().issue("key").key).unwrap();
    home.files.write(".kube/ca.pem", key + &Authority::shared().pem());
    let more = ["--context=lab", "--os-issuer-url=https://issuer.test", "--unconfined", "-nweb"];
    add_cluster(&home, &[&more[..], &["--tls-server-name=localhost"]].concat()).success();
    let set = |flag| home.kubectl(&["config", "set-cluster", "lab", flag]).success();
    set("--certificate-authority=.kube/ca.pem");
    mates.shell(&home.plugin(&["share"]).success().stdout).success();

    let config = view(&mates, &[]);
    assert_eq!(config["contexts"][0]["context"]["namespace"], "web");
    let cluster = &config["clusters"][0]["cluster"];
    assert_eq!(cluster["server"], Cluster::shared().url());
    assert_eq!(cluster["tls-server-name"], "localhost");
    let template = r#"--output=go-template={{index (index .clusters 0).cluster "certificate-authority-data" | base64decode}}"#;
    let embedded = mates.kubectl(&["config", "view", "--raw", template]).success().stdout;
    assert_eq!(embedded, Authority::shared().pem());
    let args = json!(args(&mates)).to_string();
    assert!(args.contains(&account.project.id) && args.contains("issuer.test"), "{args}");
    assert!(!args.contains("unconfined") && !args.contains(&account.user.name), "{args}");

    let line = home.plugin(&["share"]).success().stdout;
    mates.shell(&line[..line.len() - 200]).failure(2, &["copy all of it again"]);
    set("--insecure-skip-tls-verify");
    home.plugin(&["share"]).failure(2, &["does not verify"]);
    use_user(&home, json!({ "token": "static" }));
    home.plugin(&["share"]).failure(2, &["its project is not known"]);
}

#[test]
fn a_bundle_that_kubectl_could_not_pass_on_is_refused_with_an_issuer() {
    let (_, home) = sourced("bundle");
    let pem = Authority::shared().pem();
    home.files.write("all.pem", pem.repeat(100_000 / pem.len()));
    let add = ["kubeconfig", "--server=https://a.test", "--certificate-authority=all.pem"];
    let with_issuer = [&add[..], &["--os-issuer-url=https://issuer.test"]].concat();
    home.plugin(&with_issuer).failure(2, &["too large", "leave the CA out"]);
    home.plugin(&add).success();
    home.plugin(&["share"]).failure(2, &["too large"]);
}

#[test]
#[ignore = "needs user namespaces; .ci/slow runs it"]
fn slow_a_file_that_is_a_bind_mount_is_written_in_place() {
    let (account, home) = sourced("mounted");
    for folder in ["", "mount --bind -o ro .kube .kube &&"] {
        home.files.write("host", Cluster::shared().kubeconfig(json!({})).to_string());
        home.files.write(".kube/config", "");
        let script =
            format!("{folder} mount --bind host .kube/config && kubectl keystone kubeconfig");
        Run::of(home.command("unshare").args(["-rm", "sh", "-c", &script])).success();
        let said = home.kubectl(&["--kubeconfig=host", "auth", "whoami"]).success().stdout;
        assert!(said.contains(&account.user.id), "{said}");
        assert_eq!(home.shell("ls -A .kube | grep -v cache").stdout, "config\n");
    }
}
