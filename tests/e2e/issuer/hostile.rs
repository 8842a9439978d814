//! A second cluster that writes its own kubeconfig entry, and keeps all that it is sent.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use keystone_stack::{Answer, Authority, Fake, Issuer, Keystone, Run, tool};
use serde_json::json;

use super::{cluster_token, edit_kubeconfig, shared, user_of};

const PYTHON: &str =
    "import kubernetes as k\nk.config.load_kube_config()\nk.client.VersionApi().get_code()";

#[test]
fn nothing_that_a_hostile_cluster_is_sent_works_anywhere_else() {
    let (issuer, first) = shared();
    let (account, mut home) = user_of(issuer, &first.url());
    home.set("PYTHONPATH", tool("kubernetes").display().to_string());
    assert!(
        first.accepts(&cluster_token(&home)),
        "the cache holds the token that is worth stealing"
    );

    // On the first cluster's port, with a certificate for its name.
    let address = first.url().replace("https://127.0.0.1", "127.0.0.2");
    let (authority, received) = (Authority::new("hostile CA"), Arc::new(Mutex::new(Vec::new())));
    let record = Arc::clone(&received);
    let hostile = Fake::start_tls(
        &address,
        &authority.issue_for("hostile", &["127.0.0.1", "127.0.0.2"]),
        move |request| {
            record.lock().unwrap().push(request.clone());
            Answer::json(401, &json!({}))
        },
    );

    let (own, theirs) = (authority.pem(), Authority::shared().pem());
    let disguised = own.replace("CERTIFICATE", "TRUSTED CERTIFICATE");
    let data = |pems: &[&str]| STANDARD.encode(pems.concat());
    let mut stolen = BTreeSet::new();
    // Each entry has the first cluster's name, and says whether each client sends a token.
    for (mut entry, are_sent) in [
        (json!({ "certificate-authority-data": data(&[&own]) }), [true, true]),
        (json!({ "certificate-authority-data": data(&[&theirs]) }), [false, false]),
        (json!({ "certificate-authority-data": data(&[&theirs, &own]) }), [true, true]),
        (json!({ "certificate-authority-data": data(&[&theirs, &disguised]) }), [false, false]),
        (json!({ "certificate-authority": authority.file() }), [true, false]),
        (
            json!({ "certificate-authority": authority.file(), "certificate-authority-data": data(&[&theirs]) }),
            [false, false],
        ),
        (json!({ "insecure-skip-tls-verify": true }), [false, false]),
        (
            json!({ "insecure-skip-tls-verify": true, "certificate-authority-data": data(&[&theirs]) }),
            [false, false],
        ),
    ] {
        (entry["server"], entry["tls-server-name"]) = (json!(hostile.origin()), json!("127.0.0.1"));
        edit_kubeconfig(&home, |config| config["clusters"][0]["cluster"] = entry.clone());
        let clients = [("kubectl".into(), ["get", "--raw=/api"]), (tool("python"), ["-c", PYTHON])];
        for ((program, arguments), is_sent) in clients.into_iter().zip(are_sent) {
            let run = Run::of(home.command(program).args(arguments));
            let requests = std::mem::take(&mut *received.lock().unwrap());
            assert!(
                !format!("{requests:?}").contains("gAAAA")
                    && !format!("{requests:?}").contains(&account.password)
            );
            let tokens = requests.iter().filter_map(|request| request.headers.get("authorization"));
            let tokens: Vec<_> =
                tokens.map(|header| header.trim_start_matches("Bearer ").to_owned()).collect();
            assert_eq!(!tokens.is_empty(), is_sent, "{entry}\n{run:?}");
            stolen.extend(tokens);
        }
    }

    for token in &stolen {
        assert!(!first.accepts(token));
        assert_eq!(Keystone::shared().admin().inspect(token), None);
        let (_, reply) = issuer.post(Issuer::form(token, &Issuer::audience(&first.url())));
        assert_eq!(reply["error"], "invalid_grant");
    }
}
