//! The command line, under our name and the incumbent's.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::process::Command;

use keystone_stack::{
    Authority, Keystone, Process, Run, Scratch, Webhook, free_port, http_client, webhook_binary,
};

use super::support::{assert_logged, assert_user, command, groups, start_fake};

fn bare() -> Command {
    let mut command = Command::new(webhook_binary());
    command.env_clear();
    command
}

#[test]
fn stands_in_for_the_incumbent_by_its_name_variables_and_flags() {
    let keystone = Keystone::shared();
    let (admin, tap, port) = (keystone.admin(), keystone.tap(), free_port());
    let account = admin.account("alice");
    let link = Scratch::new("bin").path("k8s-keystone-auth");
    symlink(webhook_binary(), &link).unwrap();
    let pair = Authority::shared().issue("webhook");
    let mut incumbent = Command::new(link);
    incumbent
        .env_clear()
        .envs([
            ("OS_AUTH_URL", &tap.url),
            ("TLS_CERT_FILE", &pair.cert),
            ("TLS_PRIVATE_KEY_FILE", &pair.key),
        ])
        .env("KEYSTONE_CA_FILE", "")
        .args(["--listen", &format!("127.0.0.1:{port}"), "--v=2"])
        .args(["--user-agent", "cluster/a b", "--user-agent=magnum"]);
    let webhook = Webhook::run(&mut incumbent, port);

    let status = webhook.review(&admin.token(&account));
    assert_user(&status, &account.user.name);
    assert_eq!(groups(&status), [&account.project.id]);
    assert_eq!(status["user"]["extra"].as_object().unwrap().len(), 5);
    assert_logged(&webhook, "started as k8s-keystone-auth, so assuming --allow-all");
    assert!(tap.calls()[0].user_agent.starts_with("cluster/a b magnum keystone-webhook/"));
}

#[test]
fn rejects_wrong_usage_with_status_2_and_the_way_out() {
    Run::of(&mut bare()).failure(2, &["--keystone-url is required", "hint: ", "OS_AUTH_URL"]);
    Run::of(&mut command(free_port())).failure(2, &["--allow-project ID", "--allow-all"]);
    for (flag, cause) in [
        ("--allow-project=p", "cannot be used with"),
        ("--tls-cert-file=", "TLS_CERT_FILE"),
        ("--tls-private-key-file=", "TLS_PRIVATE_KEY_FILE"),
        ("--keystone-url=127.0.0.1", "must start with https://"),
        ("--keystone-url=https://u:SECRET@127.0.0.1", "must not hold a user name or password"),
        ("--cache-ttl=99999999999d", "the most is 1day"),
        ("--keystone-timeout=8", "unit"),
        ("--role-groups=maybe", "--role-groups"),
        ("--user-agent=a\nb", "control characters"),
        ("--home-domain=", "--home-domain"),
    ] {
        let run = Run::of(command(free_port()).args(["--allow-all", flag])).failure(2, &[cause]);
        assert!(run.stdout.is_empty() && !run.stderr.contains("SECRET"));
    }
    Run::of(bare().env("OS_AUTH_URL", OsStr::from_bytes(b"\xff"))).failure(2, &["UTF-8"]);
}

#[test]
fn warns_of_a_name_where_an_id_is_wanted() {
    let port = free_port();
    let flags = ["--allow-project=demo", "--allow-domain=Default", "--home-domain=partner"];
    let webhook = Webhook::run(command(port).args(flags), port);
    for flag in ["--allow-project", "--allow-domain", "--home-domain"] {
        assert_logged(&webhook, &format!("{flag} takes an id, and this looks like a name"));
    }
}

#[test]
fn logs_the_port_that_it_was_given_and_names_one_that_is_taken() {
    let mut process = Process::start(command(0).arg("--allow-all"));
    keystone_stack::wait_until("it listens", || {
        assert_eq!(process.exit_status(), None);
        process.log().contains(" version=")
    });
    let log = process.log();
    let address = log.split("listening address=").nth(1).unwrap().split(' ').next().unwrap();
    assert_eq!(
        http_client().get(format!("https://{address}/readyz")).send().unwrap().status(),
        200
    );

    let taken = start_fake(&[]);
    let cause = format!("cannot listen on 127.0.0.1:{}", taken.port);
    Run::of(command(taken.port).arg("--allow-all")).failure(1, &[&cause, "in use"]);
}

#[test]
fn prints_completions_and_writes_man_pages_with_an_openrc_sourced() {
    let run = |arguments: &[&str]| {
        Run::of(bare().env("OS_AUTH_URL", "SOURCED").args(arguments)).success()
    };
    assert!(run(&["completions", "bash"]).stdout.contains("--allow-project"));
    let pages = Scratch::new("man");
    run(&["man", &pages.path("man1")]);
    let page = pages.read("man1/keystone-webhook.1");
    assert!(page.contains(r"\-\-jws\-public\-keys") && !page.contains("SOURCED"));
    assert!(!pages.root().join("man1/keystone-webhook-man.1").exists());
}

#[test]
fn the_manual_names_every_flag() {
    let manual =
        std::fs::read_to_string(keystone_stack::repository().join("docs/reference.md")).unwrap();
    let help = Run::of(bare().arg("--help")).success().stdout;
    let flags: Vec<_> = help.split_whitespace().filter(|word| word.starts_with("--")).collect();
    assert!(flags.len() > 15);
    for flag in flags {
        let flag = flag.trim_end_matches(|last: char| !last.is_alphabetic());
        let mut words = manual.split(|c: char| !c.is_alphanumeric() && c != '-');
        assert!(words.any(|word| word == flag), "docs/reference.md lacks {flag}");
    }
}
