//! `--jws-public-keys`, with a real Keystone that issues JWS tokens.

use std::fs;

use jsonwebtoken::{Algorithm, EncodingKey, Header};
use keystone_stack::{Keystone, Scratch, jwt_parts};
use rcgen::KeyPair;
use serde_json::json;

use super::support::{assert_logged, assert_refused, assert_user, start};

/// Makes Keystone sign with a new key, and gives its public half.
fn rotate(keys: &Scratch, name: &str) -> String {
    let key = KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).expect("a key can be made");
    keys.write(&format!("public/{name}.pem"), key.public_key_pem());
    keys.write("private/private.pem", key.serialize_pem());
    key.public_key_pem()
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_rejects_forged_and_expired_tokens_locally_across_a_key_rotation() {
    let (keys, copies) = (Scratch::new("jws"), Scratch::new("jws"));
    copies.write("first.pem", rotate(&keys, "first").replace('\n', "\r\n"));
    copies.write("README", "not a key");
    copies.write("..data/ignored", "");
    let keystone = Keystone::with_config(&format!(
        "[token]\nprovider = jws\n[jwt_tokens]\n\
         jws_public_key_repository = {}\njws_private_key_repository = {}",
        keys.path("public"),
        keys.path("private")
    ));
    let (admin, tap) = (keystone.admin(), keystone.tap());
    let account = admin.account("signed");
    let [old, older, revoked] = [(); 3].map(|()| admin.token(&account));
    let webhook = start(&tap.url, &["--jws-public-keys", &copies.path("")]);
    let screened =
        |reason| webhook.metric(&format!("screened_tokens_total{{reason=\"{reason}\"}}"));

    let (signed_part, _) = old.rsplit_once('.').unwrap();
    let (_, claims) = signed_part.split_once('.').unwrap();
    let (_, other_signature) = older.rsplit_once('.').unwrap();
    let alg_none = format!("eyJhbGciOiJub25lIn0.{claims}.");
    for forged in [&format!("{signed_part}.{other_signature}"), &alg_none, "gAAAAABfernet"] {
        assert_refused(&webhook.review(forged));
    }
    assert_eq!((screened("signature"), tap.validations()), (3.0, 0));
    assert_user(&webhook.review(&old), &account.user.name);
    assert_user(&start(&keystone.url(), &[]).review(&old), &account.user.name);

    admin.revoke(&revoked);
    assert_refused(&webhook.review(&revoked));

    let second = rotate(&keys, "second");
    let new = admin.token(&account);
    assert_refused(&webhook.review(&new));
    copies.write("second.pem", second);
    assert_user(&webhook.review(&new), &account.user.name);

    fs::remove_dir_all(copies.root()).unwrap();
    assert_refused(&webhook.review(&alg_none));
    assert_logged(&webhook, "keeping the old JWS keys");
    assert_user(&webhook.review(&older), &account.user.name);

    let [_, mut claims] = jwt_parts(&new);
    claims["exp"] = json!(claims["iat"].as_i64().unwrap() - 1);
    let key = EncodingKey::from_ec_pem(keys.read("private/private.pem").as_bytes()).unwrap();
    let expired = jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key).unwrap();
    let calls = tap.validations();
    assert_refused(&webhook.review(&expired));
    assert_eq!((screened("expired"), tap.validations()), (1.0, calls));
}
