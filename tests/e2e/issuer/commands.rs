//! The operator's commands, and the manual's set-up.

use std::process::Command;

use keystone_stack::{
    Authority, Cluster, Home, Issuer, Keystone, Run, Scratch, Webhook, free_port, wait_until,
    webhook_binary,
};

use super::start;
use crate::ship::blocks;

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_the_manuals_commands_set_up_an_issuer_a_cluster_and_a_user() {
    let (keystone, cluster, port, mut home) =
        (Keystone::shared(), Cluster::prepare(), free_port(), Home::new());
    let (account, pair, ca) = (
        keystone.admin().account("manual"),
        Authority::shared().issue("issuer"),
        Authority::shared().file(),
    );
    let pages = ["docs/deploying.md", "docs/logging-in.md"];
    let mut steps = pages.map(|page| blocks(page, "sh")).concat();
    steps.retain(|step| step.contains("issuer-url"));
    let step = |number: usize| {
        steps[number]
            .trim()
            .replace("https://login.example.com", &format!("https://127.0.0.1:{port}"))
            .replace("https://keystone.example.com/v3", &keystone.url())
            .replace("https://cluster.example.com:6443", &cluster.url())
            .replace(":443", &format!("127.0.0.1:{port}"))
            .replace("PROJECT_ID", &account.project.id)
            .replace("tls.crt", &pair.cert)
            .replace("tls.key", &pair.key)
            .replace("ca.crt", &ca)
    };
    let _issuer = Webhook::run(home.command("sh").args(["-c", &step(0)]), port);
    // The manual's issuer has a public CA.
    home.shell(&format!("{} --issuer-ca-file {ca}", step(1))).success();
    assert!(home.files.read("authentication.yaml").contains(".k8s.io/v1beta1\n"));
    cluster.start_api_server(&[format!(
        "--authentication-config={}",
        home.files.path("authentication.yaml")
    )]);
    home.set_all(account.openrc(&keystone.url())).set("OS_CACERT", &ca).shell(&step(2)).success();
    wait_until("the API server has the keys", || home.plugin(&["doctor"]).code == Some(0));
    assert_eq!(home.whoami()["username"], account.user.name);
}

#[test]
fn cluster_config_prints_an_audience_for_each_mix() {
    let (old, new) = (Authority::shared(), Authority::new("next CA"));
    let both = Scratch::new("bundle").write("both.pem", old.pem() + &new.pem());
    let line = format!(
        "cluster-config -o audiences --server https://A.test --server https://10.0.0.1:6443/x/ \
         --certificate-authority {} --certificate-authority {both}",
        old.file()
    );
    let text = Issuer::run(&line.split(' ').collect::<Vec<_>>()).success().stdout;
    let starts: Vec<_> = text.lines().map(|audience| &audience[..audience.len() - 64]).collect();
    assert_eq!(
        starts,
        ["k8s:10.0.0.1:6443/x:", "k8s:10.0.0.1:6443/x:", "k8s:a.test:443:", "k8s:a.test:443:"]
    );
    let run = Issuer::run(&[
        "cluster-config",
        "-o=audiences",
        "--server=https://a.test",
        "--tls-server-name=b",
    ]);
    assert_eq!(run.success().stdout, "k8s:b:443:system\n");
}

#[test]
fn wrong_flags_are_refused_with_the_cause() {
    let (empty, pair) = (Scratch::new("keys"), Authority::shared().issue("issuer"));
    let serve = format!(
        "serve --issuer-url=https://a.test --keystone-url=https://k.test --allow-all --listen=127.0.0.1:0 \
         --tls-cert-file={} --tls-private-key-file={} --signing-keys={}",
        pair.cert,
        pair.key,
        empty.path("")
    );
    let config = "cluster-config --issuer-url=https://a.test --server=https://b.test";
    for (line, code, cause) in [
        (serve.clone(), 1, "new-key"),
        (format!("{serve} --token-ttl=61m"), 2, "--token-ttl"),
        (format!("{serve} --outage-grace=1m"), 2, "--outage-grace"),
        (format!("{serve} --issuer-url=http://u:s3cret@a.test"), 2, "https://"),
        (
            format!("{serve} --public-keystone-url=https://u:s3cret@k.test"),
            2,
            "--public-keystone-url must not hold",
        ),
        (
            format!("{serve} --public-keystone-url=https://a.test/v3,https://b.test"),
            2,
            "repeat the flag",
        ),
        (config.to_owned(), 2, "who may log in"),
        (format!("{config} --allow-all --server=http://b.test"), 2, "https://"),
        (format!("{config} --allow-all --certificate-authority={}", pair.key), 2, "CERTIFICATE"),
    ] {
        let run = Issuer::run(&line.split(' ').collect::<Vec<_>>()).failure(code, &[cause]);
        assert!(run.stdout.is_empty() && !run.stderr.contains("s3cret"), "{run:?}");
    }
}

#[test]
fn check_covers_the_issuer_and_a_webhook_that_trusts_it() {
    let issuer = start(Keystone::shared(), &[]);
    let check = |flags: &[String]| {
        let usual = Webhook::command(&webhook_binary(), free_port(), &Keystone::shared().url());
        Run::of(
            Command::new(webhook_binary())
                .env_clear()
                .args(["check", "--allow-all"])
                .args(usual.get_args())
                .args(flags),
        )
    };
    let flags = issuer.webhook_flags("k8s:a.test:443:system");
    assert!(check(&flags).success().stdout.contains("keys: 1"));
    let without_ca = check(&[flags[0].clone(), flags[2].clone()]).failure(1, &[]);
    assert!(without_ca.stdout.contains("--issuer-ca-file"), "{without_ca:?}");

    let own = |keys: &Scratch| {
        check(&[&flags[..2], &[format!("--signing-keys={}", keys.path(""))]].concat())
    };
    assert!(own(&issuer.keys).success().stdout.contains("publishes these keys"));
    let broken = Scratch::new("keys");
    Issuer::new_key(&broken);
    assert!(own(&broken).success().stdout.contains("other keys than these"));
    broken.write("half.pem", "-----BEGIN PRIVATE KEY-----");
    assert!(own(&broken).failure(1, &[]).stdout.contains("half.pem"));
}
