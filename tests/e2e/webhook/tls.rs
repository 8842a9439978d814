//! The server's certificate, its reload, and client certificates.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use keystone_stack::{
    Authority, Pair, Run, Scratch, Webhook, free_port, http_client, http_client_builder,
    token_review, tool, unique, wait_until,
};
use rcgen::{CertificateParams, DistinguishedName, KeyPair};

use super::support::{assert_logged, command, start_fake};

const EXPIRY: &str = "certificate_expiry_timestamp_seconds";
const FAILING: &str = "certificate_reload_failing";
const YEAR_2040: f64 = 2_208_988_800.0;
const YEAR_2060: f64 = 2_840_140_800.0;

fn pair_until(year: i32, key: &KeyPair) -> Pair {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).expect("the name is valid");
    params.not_after = rcgen::date_time_ymd(year, 1, 1);
    Authority::shared().issue_with(params, key)
}

fn ec_pair_until(year: i32) -> Pair {
    pair_until(year, &KeyPair::generate().expect("a key can be made"))
}

fn start_with(cert: &str, key: &str, flags: &[&str]) -> Webhook {
    start_fake(&[&["--tls-cert-file", cert, "--tls-private-key-file", key], flags].concat())
}

fn read(path: &str) -> String {
    fs::read_to_string(path).expect("the file is there")
}

/// The key as PKCS#1 or SEC1, which rcgen does not write.
fn traditional(key_file: &str) -> String {
    let script = "import sys; from cryptography.hazmat.primitives.serialization import *\n\
        key = load_pem_private_key(open(sys.argv[1], 'rb').read(), None)\n\
        print(key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption()).decode())";
    Run::of(Command::new(tool("python")).args(["-c", script, key_file])).success().stdout
}

/// Updates `folder` as the kubelet does a mounted Secret: a new folder, then one symlink swapped.
fn mount(folder: &Scratch, cert: &str, key: &str) {
    let version = unique("..version");
    folder.write(&format!("{version}/tls.crt"), cert);
    folder.write(&format!("{version}/tls.key"), key);
    symlink(version, folder.path("..new")).expect("the link can be made");
    fs::rename(folder.path("..new"), folder.path("..data")).expect("the link can be swapped");
}

/// The HTTP status of a review, or `None` if the handshake fails.
fn status_with(webhook: &Webhook, client: &Pair) -> Option<u16> {
    let pem = read(&client.cert) + &read(&client.key);
    let identity = reqwest::Identity::from_pem(pem.as_bytes()).expect("the pair is PEM");
    let client = http_client_builder().identity(identity).build().expect("the client can be built");
    let sent = client.post(webhook.url("/webhook")).json(&token_review("t")).send();
    sent.ok().map(|response| response.status().as_u16())
}

#[test]
fn accepts_rsa_and_ec_keys_in_each_format_however_saved() {
    let files = Scratch::new("tls");
    let rsa = pair_until(2040, &KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap());
    for (pair, label) in
        [(rsa, "BEGIN RSA PRIVATE KEY"), (ec_pair_until(2040), "BEGIN EC PRIVATE KEY")]
    {
        let old_style = traditional(&pair.key);
        assert!(old_style.contains(label));
        let all_in_one =
            format!("\u{feff}{old_style}{}{}", read(&pair.cert), Authority::shared().pem());
        let all_in_one = files.write("both", all_in_one.replace('\n', "\r\n"));
        for (cert, key) in [
            (&pair.cert, &pair.key),
            (&pair.cert, &files.write("key", old_style)),
            (&all_in_one, &all_in_one),
        ] {
            assert_eq!(start_with(cert, key, &[]).metric(EXPIRY), YEAR_2040);
        }
    }
}

#[test]
fn accepts_a_certificate_with_an_empty_subject_as_cert_manager_issues_them() {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.distinguished_name = DistinguishedName::new();
    params.not_after = rcgen::date_time_ymd(2040, 1, 1);
    let pair = Authority::shared().issue_with(params, &KeyPair::generate().unwrap());
    let webhook = start_with(&pair.cert, &pair.key, &[]);
    assert_eq!(webhook.metric(EXPIRY), YEAR_2040);
}

#[test]
fn reloads_on_a_symlink_swap_and_keeps_the_old_pair_while_the_new_is_broken() {
    let (old, new, secret) = (ec_pair_until(2040), ec_pair_until(2060), Scratch::new("secret"));
    mount(&secret, &read(&old.cert), &read(&old.key));
    for name in ["tls.crt", "tls.key"] {
        symlink(format!("..data/{name}"), secret.path(name)).unwrap();
    }
    let webhook = start_with(&secret.path("tls.crt"), &secret.path("tls.key"), &[]);
    let served = || {
        let client = http_client_builder().tls_info(true).build().unwrap();
        let response = client.get(webhook.url("/healthz")).send().unwrap();
        let tls: &reqwest::tls::TlsInfo = response.extensions().get().unwrap();
        tls.peer_certificate().unwrap().to_vec()
    };
    let first = served();

    mount(&secret, &read(&new.cert), &read(&old.key));
    wait_until("the mismatch is seen", || webhook.metric(FAILING) == 1.0);
    assert_logged(&webhook, "does not belong to the first certificate");
    mount(&secret, &read(&new.cert)[..200], &read(&new.key));
    wait_until("the damage is seen", || webhook.log().contains("damaged"));
    assert_eq!((served(), webhook.metric(EXPIRY)), (first.clone(), YEAR_2040));

    mount(&secret, &read(&new.cert), &read(&new.key));
    wait_until("the new pair is in use", || webhook.metric(FAILING) == 0.0);
    assert_eq!(webhook.metric(EXPIRY), YEAR_2060);
    assert_ne!(served(), first);
}

#[test]
fn requires_a_client_certificate_on_webhook_only_also_after_a_reload() {
    let (clients, strangers) = (Authority::new("clients"), Authority::new("strangers"));
    let (client, stranger) = (clients.issue("kube-apiserver"), strangers.issue("kube-apiserver"));
    let (pair, ca_file) = (ec_pair_until(2040), Scratch::new("tls").write("ca", clients.pem()));
    let webhook = start_with(&pair.cert, &pair.key, &["--client-ca-file", &ca_file]);
    let check = |admitted: &Pair, refused: &Pair| {
        assert_eq!(status_with(&webhook, admitted), Some(200));
        assert_eq!(status_with(&webhook, refused), None);
        let bare = http_client().post(webhook.url("/webhook")).json(&token_review("t"));
        assert_eq!(bare.send().unwrap().status(), 401);
        assert!(["/healthz", "/readyz", "/metrics"].iter().all(|path| webhook.serves(path)));
    };
    check(&client, &stranger);

    let new = ec_pair_until(2060);
    fs::copy(new.cert, pair.cert).unwrap();
    fs::copy(new.key, pair.key).unwrap();
    wait_until("the new pair is in use", || webhook.metric(EXPIRY) == YEAR_2060);
    check(&client, &stranger);

    fs::write(ca_file, strangers.pem()).unwrap();
    wait_until("the new CA is in use", || status_with(&webhook, &stranger).is_some());
    check(&stranger, &client);
}

#[test]
fn does_not_start_with_unusable_files_and_names_them() {
    let (files, other) = (Scratch::new("tls"), ec_pair_until(2040));
    let not_der = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    for (flag, path, cause) in [
        ("--tls-cert-file", files.path("absent"), "cannot read"),
        ("--tls-cert-file", files.write("empty", ""), "no PEM certificate"),
        ("--tls-cert-file", files.write("not-der", not_der), "the certificate is damaged"),
        ("--tls-private-key-file", other.cert, "no unencrypted PEM private key"),
        ("--tls-private-key-file", other.key, "does not belong"),
        ("--client-ca-file", files.path("not-der"), "a CA certificate is damaged"),
        ("--keystone-ca-file", files.path("empty"), "no PEM certificate"),
        ("--jws-public-keys", files.path(""), "no readable ECDSA or Ed25519 public key"),
    ] {
        Run::of(command(free_port()).args(["--allow-all", flag, &path]))
            .failure(1, &[&path, cause]);
    }
}
