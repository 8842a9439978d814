use std::fs;

use keystone_stack::Keyring;

use super::{User, credential};

const BUS: &str = "DBUS_SESSION_BUS_ADDRESS";

fn desktop() -> (User, Keyring) {
    let mut user = User::new();
    let keyring = user.start_keyring();
    (user, keyring)
}

#[test]
fn keeps_the_token_in_the_keyring_and_in_no_file() {
    let (user, keyring) = desktop();
    let token = user.token(&[]);
    assert_eq!(keyring.tokens(), [token.as_str()]);
    assert_eq!((user.token(&[]), user.tap.calls().len()), (token.clone(), 1));
    assert_eq!(user.home.cache_files(".keyring").len(), 1);
    for file in user.home.cache_files("") {
        assert!(!String::from_utf8_lossy(&fs::read(file).unwrap()).contains(&token));
    }
    assert_eq!(user.home.plugin(&["whoami", "-o", "json"]).json()["cache"]["store"], "keyring");

    user.home.plugin(&["login"]).failure(0, &["cached in the keyring"]);
    let renewed = user.token(&[]);
    assert!(keyring.tokens().contains(&renewed) && user.home.cache_files(".json").is_empty());
    user.home.plugin(&["logout", "--all"]).success();
    assert_eq!((keyring.tokens().len(), user.home.cache_files(".keyring").len()), (0, 0));
    assert_eq!(user.admin.inspect(&renewed), None);
}

#[test]
fn auto_finds_an_entry_in_either_store() {
    let (user, keyring) = desktop();
    let in_file = user.token(&["--cache=file"]);
    assert_eq!((user.token(&[]), keyring.tokens().len()), (in_file.clone(), 0));
    let in_keyring = user.token(&["--cache=keyring"]);
    assert_ne!(in_keyring, in_file);
    assert_eq!((user.token(&[]), user.home.cache_files(".json").len()), (in_keyring, 0));
}

#[test]
fn says_so_when_the_keyring_is_out_of_reach() {
    let (mut user, keyring) = desktop();
    let on_desktop = user.token(&[]);
    user.home.unset(BUS);
    let over_ssh = credential(user.exec(&[]).failure(0, &["keyring that cannot be reached"]));
    assert_eq!(user.home.plugin(&["token"]).success().stderr, "");
    user.home.plugin(&["logout"]).failure(1, &["keyring that cannot be reached"]);
    assert_eq!(user.admin.inspect(&over_ssh), None);
    user.assert_owns(&on_desktop);

    user.home.set(BUS, keyring.address());
    user.home.plugin(&["logout"]).success();
    assert_eq!(user.admin.inspect(&on_desktop), None);
}

#[test]
fn an_expired_token_in_a_keyring_out_of_reach_troubles_nobody() {
    let (mut user, _keyring) = desktop();
    user.token(&[]);
    user.home.set_renewal_in(-301);
    user.home.unset(BUS);
    assert_eq!(user.exec(&[]).success().stderr, "");
    user.home.plugin(&["logout"]).success();
}

#[test]
fn falls_back_to_a_file_when_the_keyring_is_locked_or_silent() {
    let faults: [(fn(&Keyring), _); 2] =
        [(Keyring::lock, "it is locked"), (Keyring::freeze, "did not answer")];
    for (fault, cause) in faults {
        let (user, keyring) = desktop();
        user.token(&[]);
        fault(&keyring);
        user.exec(&["--cache=keyring"]).failure(0, &["not cached", cause]);
        assert_eq!(user.home.cache_files(".json").len(), 0);
        let token = user.home.plugin(&["token"]).failure(0, &[cause]).stdout;
        let hit = user.home.plugin(&["token"]).success();
        assert_eq!((hit.stdout.trim_end(), hit.stderr.as_str()), (token.trim_end(), ""));
    }
}
