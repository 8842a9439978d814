//! `check --authentication-config --token-stdin` beside a real API server that has the same file.

use keystone_stack::{Cluster, Home, Issuer, Keystone, Run, Scratch, jwt_parts, wait_until};
use regex::Regex;
use serde_json::json;

use super::{Stock, issuer};
use crate::issuer::KeyCopy;

fn check(file: &str, token: &str) -> Run {
    let home = Home::new();
    home.files.write("token", token);
    let run = home.shell(&format!(
        "keystone-webhook check --authentication-config {file} --token-stdin <token"
    ));
    assert!(!format!("{run:?}").contains(token));
    run
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_it_answers_as_the_api_server_does() {
    let (stock, admin) = (Stock::take(), Keystone::shared().admin());
    let (audience, plain) = (Issuer::audience(&stock.cluster.url()), admin.token(&stock.admitted));
    let good = issuer().exchange(&plain, &audience);
    let key = KeyCopy::of(&issuer().keys, KeyCopy::file_of(&good));
    let with = |changes| key.sign(&good, changes);
    let (others, start) = (Scratch::new("keys"), jwt_parts(&good)[1]["iat"].as_i64().unwrap());
    let (of_other_key, denied) =
        (KeyCopy::of(&others, Issuer::new_key(&others)), &stock.denied.user.id);

    for (token, cause) in [
        (good.clone(), None),
        (with(json!({ "aud": ["other", audience] })), None),
        (with(json!({ "groups": null, "audit_id": null })), None),
        (with(json!({ "trust_id": "t", "trustor_id": "f".repeat(32) })), None),
        (with(json!({ "trust_id": "t", "trustor_id": denied })), Some("gave the trust")),
        (with(json!({ "trust_id": "t" })), Some("gave the trust")),
        (issuer().exchange(&admin.token(&stock.denied), &audience), Some("the user is denied")),
        (with(json!({ "project_id": "other" })), Some("the project is not admitted")),
        (with(json!({ "user_domain_id": "other" })), Some("domain is not admitted")),
        (with(json!({ "roles": ["reader"] })), Some("no admitted role")),
        (with(json!({ "username": "system:admin" })), Some("the user's name is reserved")),
        (with(json!({ "groups": ["a", " system:masters"] })), Some("a group's name is reserved")),
        (with(json!({ "exp": start + 3601 })), Some("lives too long")),
        (with(json!({ "exp": start - 1 })), Some("expired")),
        (with(json!({ "username": null })), Some("lacks the claim username")),
        (with(json!({ "project_name": null })), Some("lacks the claim project_name")),
        (with(json!({ "iss": "https://other.test" })), Some("does not trust its issuer")),
        (issuer().exchange(&plain, "k8s:other.test:443:system"), Some("k8s:other.test:443:system")),
        (of_other_key.sign(&good, json!({})), Some("no key")),
        (plain, Some("no cluster token")),
    ] {
        let run = check(&stock.file, &token);
        assert_eq!(stock.cluster.accepts(&token), cause.is_none(), "{run:?}");
        assert_eq!(run.code, Some(cause.is_some().into()), "{run:?}");
        assert!(run.stdout.contains(cause.unwrap_or("would take it")), "{run:?}");
    }

    let seen = stock.cluster.kubectl_as(&good, &["auth", "whoami", "-o=json"]).success().json();
    let (user, said) = (&seen["status"]["userInfo"], check(&stock.file, &good).stdout);
    let groups =
        Vec::from_iter(user["groups"].as_array().unwrap().iter().filter_map(|it| it.as_str()));
    assert!(said.contains(&format!("as {}\n", user["username"].as_str().unwrap())), "{said}");
    assert!(said.contains(&groups.join(", ").replace(", system:authenticated", "\n")), "{said}");
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_it_calls_no_token_good_that_meets_a_rule_which_it_cannot_evaluate() {
    let stock = Stock::take();
    let plain = Keystone::shared().admin().token(&stock.admitted);
    let good = stock.second.exchange(&plain, &Issuer::audience(&stock.cluster.url()));
    let key = KeyCopy::of(&stock.second.keys, KeyCopy::file_of(&good));
    let text = std::fs::read_to_string(&stock.file).unwrap();
    let line = text.lines().position(|line| line.contains("'eve'")).unwrap() + 1;
    let unsure =
        format!("warn  token        cannot tell: it passes all but {}:{line},", stock.file);
    for (changes, is_taken, said) in [
        (json!({}), true, unsure.as_str()),
        (json!({ "user_name": "eve" }), false, &unsure),
        (json!({ "username": "system:admin" }), false, "FAIL  token"),
    ] {
        let token = key.sign(&good, changes);
        let report = check(&stock.file, &token).stdout;
        assert_eq!(stock.cluster.accepts(&token), is_taken, "{report}");
        assert!(report.contains(said) && !report.contains("ok    token"), "{report}");
    }
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_it_calls_no_token_good_by_a_file_that_an_api_server_refuses() {
    let (admin, cluster) = (Keystone::shared().admin(), Cluster::shared());
    let plain = admin.token(&admin.account("edited"));
    let token = issuer().exchange(&plain, &Issuer::audience(&cluster.url()));
    let (printed, files) =
        (issuer().cluster_config(cluster, &["--allow-all"]), Scratch::new("edited"));
    let (unloadable, unsure) = ("no API server loads this", "cannot tell");
    for (part, edit, said) in [
        ("^kind", "kind", "would take it"),
        (r".*'k8s:.*\n", "$0$0", unloadable),
        (r"(.*)'k8s:.*\n", "$0$1''\n", unloadable),
        (r".*claims\.exp.*\n", "$0$0", unloadable),
        (r"- (expression: 'claims\.exp)", "  $1", unloadable),
        ("MatchAny", "MatchAll", unloadable),
        ("/project-name", "/project-id", unloadable),
        (r"^ *-----BEGIN", "        # the CA\n  $0", unloadable),
        ("^jwt:", "anonymous: true\njwt:", unloadable),
        ("/project-name", "/Project", unsure),
        ("message:", "mesage:", unsure),
        ("message:", "claim: a\n        message:", unsure),
        ("claim: sub", "claim: sub, prefix: a", unsure),
        ("claim: username", "claim: username, expression: claims.sub", unsure),
        ("claim: username", "claim: roles", unsure),
    ] {
        let edited = Regex::new(&format!("(?m){part}")).unwrap().replace(&printed, edit);
        let report = check(&files.write("file", &*edited), &token).stdout;
        assert!(report.contains(said), "{edit}: {report}");
    }
}

#[test]
fn it_verifies_a_token_of_an_rsa_key() {
    let (keystone, cluster) = (Keystone::shared(), Cluster::shared());
    let issuer = Issuer::start(&keystone.url(), &["--allow-all"]);
    let plain = keystone.admin().token(&keystone.admin().account("rsa"));
    let exchange = || issuer.exchange(&plain, &Issuer::audience(&cluster.url()));
    Issuer::run(&["new-key", &issuer.keys.path(""), "--algorithm=RS256"]).success();
    std::fs::remove_file(issuer.keys.path(&KeyCopy::file_of(&exchange()))).unwrap();
    wait_until("the new key signs", || jwt_parts(&exchange())[0]["alg"] == "RS256");
    let file = Scratch::new("rsa").write("file", issuer.cluster_config(cluster, &["--allow-all"]));
    assert!(check(&file, &exchange()).success().stdout.contains("would take it"));
}
