//! `kubeconfig --from-context` and `--namespace`, and an edit that is interrupted.

use std::process::Stdio;

use keystone_stack::{Keystone, Running, unique, wait_until};
use rustix::process::Signal;

use super::{add_cluster, sourced, view};

#[test]
fn a_copy_has_the_cluster_and_login_of_its_template_whichever_openrc_is_sourced() {
    let ((account, mut home), admin) = (sourced("copied"), Keystone::shared().admin());
    let project = admin.project(&unique("second"), &account.domain);
    admin.grant(&account.user, &project, "member");
    add_cluster(&home, &["--context=lab", "--namespace=one"]).success();
    let before = view(&home, &["--minify"]);
    assert_eq!(before["contexts"][0]["context"]["namespace"], "one");
    home.whoami();
    home.set_all(admin.account("other").openrc(&Keystone::shared().url()));

    for (flag, name, namespace, project) in [
        (
            format!("--os-project-name={}", project.name),
            format!("lab-{}", project.name),
            "one",
            &project,
        ),
        ("--namespace=two".to_owned(), "lab-two".to_owned(), "two", &account.project),
    ] {
        for said in ["now logs in", "already logs in"] {
            let run = home.plugin(&["kubeconfig", "--from-context=lab", &flag]).failure(0, &[said]);
            assert!(!run.stderr.contains("old user"), "{run:?}");
        }
        let copy = view(&home, &["--minify", "--context", &name]);
        assert_eq!(copy["contexts"][0]["context"]["namespace"], namespace);
        assert_eq!(copy["clusters"], before["clusters"]);
        let review =
            home.kubectl(&["auth", "whoami", "-ojson", "--context", &name]).success().json();
        let user = &review["status"]["userInfo"];
        assert_eq!(user["uid"], account.user.id);
        assert_eq!(user["extra"]["alpha.kubernetes.io/identity/project/id"][0], project.id);
    }
    assert_eq!(view(&home, &["--minify"]), before);
}

#[test]
fn a_copy_needs_a_template_and_a_name_that_is_free() {
    let (_, home) = sourced("copier");
    home.plugin(&["kubeconfig", "--context=far", "--server=https://far.test"]).success();
    add_cluster(&home, &["--context=lab"]).success();
    let before = home.files.read(".kube/config");
    for (flags, said) in [
        ("--from-context=absent --context=new", "absent"),
        ("--from-context=lab", "needs a name"),
        ("--from-context=lab --context=far", "on another cluster"),
        ("--from-context=lab --server=https://c.test", "cannot be used with"),
        ("--namespace=Not_Valid", "lower-case"),
    ] {
        home.shell(&format!("kubectl keystone kubeconfig {flags}")).failure(2, &[said]);
    }
    assert_eq!(home.files.read(".kube/config"), before);
}

#[test]
fn a_new_namespace_keeps_the_login_whichever_openrc_is_sourced() {
    let (_, mut home) = sourced("kept");
    add_cluster(&home, &[]).success();
    let before = view(&home, &[]);
    home.set("OS_USERNAME", "other").plugin(&["kubeconfig", "--namespace=web"]).success();
    let after = view(&home, &[]);
    assert_eq!(after["contexts"][0]["context"]["namespace"], "web");
    assert_eq!(after["users"], before["users"]);
}

#[test]
fn an_interrupted_edit_leaves_no_lock() {
    for signal in [Signal::TERM, Signal::HUP] {
        let (_, mut home) = sourced("interrupted");
        add_cluster(&home, &[]).success();
        // It takes the first lock, and then waits for the second.
        home.files.write(".kube/second", "{}");
        home.files.write(".kube/second.lock", "");
        let files = format!("{0}/config:{0}/second", home.files.path(".kube"));
        let mut command = home.set("KUBECONFIG", files).command("env");
        command.args(["--default-signal", "kubectl-keystone", "kubeconfig", "--namespace=a"]);
        let edit = Running::start(command.stdin(Stdio::null()));
        wait_until("it has the first lock", || {
            std::fs::exists(home.files.path(".kube/config.lock")).unwrap()
        });
        edit.process.signal(signal);
        assert_eq!(edit.finish().code, None);
        assert_eq!(home.shell("ls -A .kube").stdout, "config\nsecond\nsecond.lock\n");
    }
}
