//! Clusters that take only the `--oidc-*` flags, and keys of both algorithms.

use std::fs;

use keystone_stack::{Authority, Cluster, Issuer, Keystone, Run, Scratch, jwt_parts, wait_until};
use serde_json::json;

use super::keys::{wait_for_keys, webhook_of, with_unknown_key};
use super::{KeyCopy, keystone_token, start, user_of};

fn algorithm_of(token: &str) -> String {
    jwt_parts(token)[0]["alg"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_the_printed_flags_admit_one_project_through_a_change_of_algorithm() {
    let (keystone, cluster) = (Keystone::shared(), Cluster::prepare());
    let (issuer, audience) = (start(keystone, &[]), Issuer::audience(&cluster.url()));
    let (alice, home) = user_of(&issuer, &cluster.url());
    let tokens = [keystone.admin().token(&alice), keystone_token(keystone)];
    let fresh = || tokens.each_ref().map(|token| issuer.exchange(token, &audience));
    let printed = |more: &[&str]| {
        let flags = [&["--output=flags", "--allow-project", &alice.project.id], more].concat();
        Vec::from_iter(issuer.cluster_config(&cluster, &flags).lines().map(String::from))
    };
    let admits_only_alice = |algorithm: &str| {
        wait_until("the API server has the keys", || cluster.accepts(&fresh()[0]));
        let [own, other] = fresh();
        assert_eq!([algorithm_of(&own), algorithm_of(&other)], [algorithm; 2]);
        assert_eq!([cluster.accepts(&own), cluster.accepts(&other)], [true, false]);
        assert!(!cluster.accepts(&issuer.exchange(&tokens[0], "k8s:other:443:system")));
    };
    cluster.start_api_server(&printed(&[]));
    admits_only_alice("ES256");
    let user = home.whoami();
    assert_eq!(user["username"], alice.user.name);
    let member = format!("keystone:{}:member", alice.project.id);
    assert!(user["groups"].as_array().unwrap().contains(&json!(member)), "{user}");

    let made = Issuer::run(&["new-key", &issuer.keys.path(""), "--algorithm=RS256"]).success();
    assert!(made.stdout.ends_with(" with RS256\n"), "{made:?}");
    wait_for_keys(&issuer, 2);
    let (webhook, [elliptic, _]) = (webhook_of(&issuer, &audience), fresh());
    let withdraw_key_of = |token: &str| {
        fs::remove_file(issuer.keys.path(&KeyCopy::file_of(token))).unwrap();
        wait_for_keys(&issuer, 1);
    };
    assert_eq!(webhook.review(&elliptic)["authenticated"], true);
    withdraw_key_of(&elliptic);
    admits_only_alice("RS256");
    assert!(!cluster.accepts(&elliptic));
    let [rsa, _] = fresh();
    assert_eq!(webhook.review(&rsa)["user"]["username"], alice.user.name);

    // As at a provider that has no setting for the algorithm.
    let mut flags = printed(&["--prefix=cloud-a:", "--allow-domain=default"]);
    flags.retain(|flag| !flag.starts_with("--oidc-signing-algs"));
    cluster.start_api_server(&flags);
    admits_only_alice("RS256");
    Issuer::new_key(&issuer.keys);
    wait_for_keys(&issuer, 2);
    withdraw_key_of(&rsa);
    admits_only_alice("RS256");
    assert!(!cluster.accepts(&rsa));
    webhook.review(&with_unknown_key(&rsa));
    assert_eq!(webhook.review(&rsa)["authenticated"], false);
    let whoami = cluster.kubectl_as(&fresh()[0], &["auth", "whoami"]).success().stdout;
    assert!([&alice.user.name, &member].iter().all(|it| whoami.contains(&format!("cloud-a:{it}"))));
}

fn print(flags: &str, admission: &str) -> Run {
    let sync = Scratch::new("sync").write("sync.yaml", format!("admission: {{{admission}}}"));
    let line = format!(
        "cluster-config -o flags --issuer-url=https://a.test --server=https://b.test \
         --sync-config-file={sync} {flags}"
    );
    Issuer::run(&line.split(' ').collect::<Vec<_>>())
}

#[test]
fn what_the_flags_cannot_enforce_prints_nothing() {
    let ca = Scratch::new("ca").write("a\n--oidc-client-id=b", Authority::shared().pem());
    for (flags, admission, cause) in [
        ("--allow-project=a,b", "", "several projects"),
        ("--allow-all", "projects: [a, b]", "several projects"),
        ("--allow-project=a", "projects: [b]", "or none"),
        ("--allow-project=a --allow-domain=c,d", "", "several domains"),
        ("--allow-project=a", "deny-users: [eve]", "deny-users"),
        ("--allow-project=a", "roles: [member]", "admission.roles"),
        ("--allow-project=a --server=https://c.test", "", "a second --server"),
        ("--allow-project=a --prefix=-", "", "a dash"),
        (&format!("--allow-all --issuer-ca-file={ca}"), "", "a blank"),
    ] {
        assert_eq!(print(flags, admission).failure(2, &[cause, "--output yaml"]).stdout, "");
    }
}

#[test]
fn the_required_claims_are_what_both_the_flags_and_the_sync_config_admit() {
    let text = print("--allow-project=a,b", "projects: [b, c], domains: [d]").success().stdout;
    let claims = text.lines().filter_map(|line| line.strip_prefix("--oidc-required-claim="));
    assert_eq!(Vec::from_iter(claims), ["project_id=b", "user_domain_id=d"]);
}
