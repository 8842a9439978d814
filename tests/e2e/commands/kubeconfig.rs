//! From a downloaded file to a working context.

use std::path::Path;

use keystone_stack::{Authority, Cluster, Home, Keystone, Run, plugin_binary, tool};
use serde_json::json;

use super::{add_cluster, current_user, sourced, view};

#[test]
fn pins_a_sourced_openrc_so_that_another_changes_nothing() {
    let (account, mut home) = sourced("pinned");
    let run = add_cluster(&home, &[]).success();
    assert!(run.stdout.is_empty() && run.stderr.contains(&account.user.name), "{run:?}");
    assert!(!home.files.read(".kube/config").contains(&account.password));
    assert_eq!(
        view(&home, &[])["current-context"],
        Cluster::shared().url().replace("https://", "")
    );
    assert_eq!(
        current_user(&home)["user"],
        json!({ "exec": {
            "apiVersion": "client.authentication.k8s.io/v1beta1",
            "command": "kubectl-keystone",
            "args": [
                "--pinned",
                "--os-auth-type=v3password",
                format!("--os-auth-url={}", Keystone::shared().url()),
                format!("--os-username={}", account.user.name),
                "--os-user-domain-name=Default",
                format!("--os-project-name={}", account.project.name),
                "--os-project-domain-name=Default",
            ],
            "env": null,
            "interactiveMode": "IfAvailable",
            "provideClusterInfo": false,
        } })
    );
    assert_eq!(home.whoami()["username"], account.user.name);

    let keystone = Keystone::shared();
    let (other, tap) = (keystone.admin().account("other"), keystone.tap());
    home.set_all(other.openrc(&tap.url));
    assert_eq!(home.whoami()["username"], account.user.name);
    assert!(tap.calls().is_empty());

    // Run again, the command means the openrc that is sourced now, if it is of the same Keystone.
    home.set("OS_AUTH_URL", keystone.url());
    home.plugin(&["kubeconfig"]).success();
    assert_eq!(home.whoami()["username"], other.user.name);
    assert_eq!(view(&home, &[])["users"].as_array().unwrap().len(), 1);
}

#[test]
fn records_a_clouds_yaml_of_the_working_folder_and_leaves_its_secret_there() {
    let keystone = Keystone::shared();
    let account = keystone.admin().account("download");
    let credential = keystone.admin().application_credential(&account, json!({}));
    let home = Home::new();
    let clouds = json!({ "clouds": { "openstack": {
        "auth_type": "v3applicationcredential",
        "auth": {
            "auth_url": keystone.url(),
            "application_credential_id": credential.id,
            "application_credential_secret": credential.secret,
        },
    } } });
    let file = home.files.write("clouds.yaml", clouds.to_string());

    let run = add_cluster(&home, &["--context=work"]).success();
    assert!(run.stderr.contains(&format!("secret stays in {file}")), "{run:?}");
    let args = json!(["--os-cloud=openstack", format!("--clouds-file={file}")]);
    assert_eq!(current_user(&home)["user"]["exec"]["args"], args);
    let elsewhere = Run::of(home.command("kubectl").args(["auth", "whoami"]).current_dir("/"));
    assert!(elsewhere.success().stdout.contains(&account.user.name));
}

#[test]
fn a_second_run_changes_nothing_and_a_flag_adjusts_the_stanza() {
    let (account, mut home) = sourced("again");
    add_cluster(&home, &[]).success();
    let before = home.files.read(".kube/config");
    assert!(add_cluster(&home, &[]).success().stderr.contains("already logs in"));
    assert_eq!(home.files.read(".kube/config"), before);

    let admin = Keystone::shared().admin();
    let project = admin.project("a name: with 'quotes' #0123", &account.domain);
    admin.grant(&account.user, &project, "member");
    home.set("OS_USERNAME", "someone-else");
    home.plugin(&["kubeconfig", "--os-project-name", &project.name]).success();
    home.unset("OS_USERNAME");
    let groups = home.whoami()["groups"].take();
    assert!(groups.as_array().unwrap().contains(&json!(project.id)), "{groups}");
}

#[test]
fn a_dry_run_writes_nothing_and_prints_only_the_new_entries() {
    let (account, home) = sourced("dry");
    add_cluster(&home, &["--dry-run"]).success();
    assert!(!Path::new(&home.files.path(".kube")).exists());

    let before = Cluster::shared().kubeconfig(json!({ "token": "old-s3cret" })).to_string();
    home.files.write(".kube/config", &before);
    let run = add_cluster(&home, &["--dry-run"]).success();
    assert_eq!(home.files.read(".kube/config"), before);
    assert!(!format!("{run:?}").contains("s3cret"), "{run:?}");
    home.files.write(".kube/config", run.stdout);
    assert_eq!(home.whoami()["username"], account.user.name);
}

#[test]
fn writes_no_secret_from_a_flag_or_a_ca_file() {
    let (account, mut home) = sourced("secret");
    home.unset("OS_PASSWORD");
    let key = std::fs::read_to_string(Authority::shared().issue("key").key).unwrap();
    let bundle = home.files.write("bundle.pem", key + &Authority::shared().pem());
    let flags = ["--server", &Cluster::shared().url(), "--certificate-authority", &bundle];
    home.plugin(&[&["kubeconfig", "--os-password", &account.password], &flags[..]].concat())
        .success();
    assert!(!home.files.read(".kube/config").contains(&account.password));

    let template = r#"--output=go-template={{index (index .clusters 0).cluster "certificate-authority-data" | base64decode}}"#;
    let embedded = home.kubectl(&["config", "view", "--raw", template]).success().stdout;
    assert_eq!(embedded, Authority::shared().pem());
}

#[test]
fn names_the_program_by_its_path_where_kubectl_would_not_find_it() {
    let (account, mut home) = sourced("path");
    home.use_cluster(Cluster::shared(), "v1", &[]);
    home.set("PATH", tool("kubectl").parent().unwrap().display().to_string());
    Run::of(home.command(plugin_binary()).arg("kubeconfig")).success();
    assert_eq!(home.whoami()["username"], account.user.name);
}

#[test]
fn rejects_bad_input_and_writes_nothing() {
    let (_, mut home) = sourced("bad");
    let (server, not_pem) = (Cluster::shared().url(), home.files.write("ca.pem", "not PEM"));
    for (arguments, cause) in [
        (vec![], "--server"),
        (vec!["--context=absent"], "no context \"absent\""),
        (vec!["--server=http://127.0.0.1:1"], "https://"),
        (vec!["--server=https://me:s3cret@127.0.0.1:1"], "no user or password"),
        (vec!["--certificate-authority=ca.pem"], "--server"),
        (vec!["--server", &server, "--certificate-authority-data=bm8="], "no PEM certificate"),
        (vec!["--server", &server, "--cluster=web"], "cannot be used with"),
        (vec!["--all", "--context=web"], "cannot be used with"),
        (vec!["--server", &server, "--certificate-authority=absent.pem"], "absent.pem"),
        (vec!["--server", &server, "--certificate-authority", &not_pem], "ca.pem"),
        (vec!["--server", &server, "--os-cloud=absent"], "\"absent\""),
    ] {
        let run = home.plugin(&[&["kubeconfig"], &arguments[..]].concat()).failure(2, &[cause]);
        assert!(!run.stderr.contains("s3cret"), "{run:?}");
    }
    home.unset("OS_AUTH_URL")
        .plugin(&["kubeconfig", "--server", &server])
        .failure(2, &["OS_AUTH_URL"]);
    assert!(!Path::new(&home.files.path(".kube")).exists());
}

#[test]
fn the_help_of_each_command_has_an_example() {
    for command in ["clusters", "kubeconfig", "share", "doctor"] {
        let help = Home::new().kubectl(&["keystone", command, "--help"]).success().stdout;
        assert!(help.contains(&format!("Example:\n  kubectl keystone {command} ")), "{help}");
    }
}
