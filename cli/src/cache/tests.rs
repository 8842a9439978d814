use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use proptest::prelude::*;
use secrecy::ExposeSecret;
use tempfile::TempDir;

use super::keyring::{Fault, Items, Keyring};
use super::record::{Content, decode, encode};
use super::refusals::Note;
use super::*;
use crate::environment::Environment;
use crate::error::{Error, Kind};
use crate::invocation::{Invocation, parse};

/// Version 1 of an entry. Later releases must go on reading it.
const ENTRY: &str = r#"{"version":1,"token":"gAAAA-token","facts":{"auth_url":"https://a.test/v3","tls":{"ca_file":"/ca.pem","client_cert":null,"client_key":null,"insecure":false},"supplied":false,"user":{"id":"u1","name":"alice","domain":{"id":"default","name":"Default"}},"scope":{"type":"project","id":"p1","name":"demo","domain":{"id":"default","name":"Default"}},"roles":["member"],"methods":["password"],"expires_at":"2030-01-01T01:00:00Z","local":{"received_at":"2030-01-01T00:00:00Z","renew_at":"2030-01-01T00:55:00Z","ends_at":"2030-01-01T01:00:00Z"}}}"#;
const REFRESH_TOKEN: &str = r#"{"version":1,"kind":"refresh_token","auth_url":"https://a.test/v3","tls":{"ca_file":null,"client_cert":null,"client_key":null,"insecure":false},"user":null,"issuer":{"client_id":"c","token_endpoint":"https://i.test/token","revocation_endpoint":null},"value":"refresh"}"#;
const REFUSALS: &str = r#"{"version":1,"salt":"00000000000000aa","refusals":[{"member":"m","digest":7,"count":2,"at":"2030-01-01T00:00:00Z","message":"refused"}],"outages":[{"parent":9,"at":"2030-01-01T00:00:00Z","message":"down","hint":null}]}"#;

fn at(seconds: i64) -> DateTime<Utc> {
    "2030-01-01T00:00:00Z".parse::<DateTime<Utc>>().unwrap() + TimeDelta::seconds(seconds)
}

fn key(flags: &str) -> EntryKey {
    let line =
        format!("--os-auth-url=https://a.test --os-username=alice --os-project-name=demo {flags}");
    let args: Vec<_> = line.split_whitespace().map(str::to_owned).collect();
    let invocation =
        Invocation { flags: parse::stanza_flags(&args).unwrap(), ..Invocation::default() };
    EntryKey::of(&invocation.login().unwrap())
}

fn entry() -> Entry {
    let (metadata, content) = decode(ENTRY.as_bytes()).unwrap();
    Entry { token: content.secret.unwrap(), metadata, place: Place::Nowhere }
}

fn cache_in(folder: &Path) -> Cache {
    let args = ["--cache=file".to_owned(), format!("--cache-dir={}", folder.display())];
    Cache::new(&parse::stanza_flags(&args).unwrap(), &Environment::default())
}

fn save(cache: &Cache) -> Place {
    cache.save(&key(""), entry(), at(0)).place
}

fn stages(cache: &Cache) -> Vec<(Stage, String)> {
    let described = |record: Record<Metadata>| {
        let token = cache.reveal(&record).unwrap().unwrap();
        (record.key.stage, token.expose_secret().to_owned())
    };
    let mut all: Vec<_> = cache.records().unwrap().into_iter().map(described).collect();
    all.sort();
    all
}

#[test]
fn the_stored_forms_are_those_of_version_one() {
    let Entry { token, metadata, .. } = entry();
    let content = Content { secret: Some(token), item: None };
    let again = decode::<Metadata>(&encode(&metadata, &content).unwrap()).unwrap();
    assert_eq!((again.0, again.1.secret.unwrap().expose_secret()), (metadata, "gAAAA-token"));
    assert!(
        decode::<Metadata>(ENTRY.replace(r#""version":1"#, r#""version":2"#).as_bytes()).is_none()
    );
    let (kept, value) = decode::<KeptSecret>(REFRESH_TOKEN.as_bytes()).unwrap();
    assert_eq!(
        (&*kept.grantor.unwrap().client_id, value.secret.unwrap().expose_secret()),
        ("c", "refresh")
    );
    let refusals: Note = serde_json::from_str(REFUSALS).unwrap();
    assert!(refusals.held_back(7, "m", 2, Guard::Usual, at(119)).is_some());
    assert_eq!(
        key("").to_string(),
        "1d59bf8f9b8f9110a930274d2b887b89-89411f23fc9fb642e683a513dffc8965"
    );
}

#[test]
fn the_key_follows_the_identity_and_nothing_else() {
    for same in [
        "--os-password=a",
        "--os-auth-url=https://A.test/v3/",
        "--timeout=3",
        "--os-auth-type=password",
    ] {
        assert_eq!(key(same), key(""), "{same}");
    }
    assert_eq!(key("--os-project-id=p1 --os-project-name=other"), key("--os-project-id=p1"));
    let relatives = [
        "",
        "--os-project-name=b",
        "--os-project-id=demo",
        "--os-project-domain-name=b",
        "--os-auth-type=v3multifactor",
    ];
    assert!(relatives.iter().all(|flags| key(flags).account == key("").account));
    assert_eq!(BTreeSet::from(relatives.map(key)).len(), relatives.len());
    let strangers = [
        "",
        "--os-username=bob",
        "--os-user-id=alice",
        "--os-user-domain-name=b",
        "--os-auth-url=https://b.test",
        "--os-token=one",
        "--os-token=two",
        "--os-application-credential-id=c1",
        "--os-application-credential-name=c1",
    ];
    assert_eq!(BTreeSet::from(strangers.map(|flags| key(flags).account)).len(), strangers.len());
}

#[test]
fn a_token_is_renewed_a_tenth_or_five_minutes_before_its_end() {
    for (life, margin) in [(3600, 300), (86_400, 300), (600, 60), (10, 1)] {
        let token = Life::new(at(life), Some(at(0)), at(0));
        assert_eq!((token.renew_at, token.ends_at), (at(life - margin), at(life)));
        assert!(token.is_fresh(at(life - margin - 1)) && !token.is_fresh(at(life - margin)));
        assert!(token.is_alive(at(life - 1)) && !token.is_alive(at(life)));
        assert!(!token.is_alive(at(-60)), "the clock was set back");
    }
}

#[test]
fn a_diagnosis_repeats_no_failure_for_a_day() {
    let mut note = Note::default();
    note.add(7, "project", &Error::failed("refused"), at(0));
    let is_held = |variant, digest, count, now| {
        note.held_back(digest, variant, count, Guard::Strict, at(now)).is_some()
    };
    assert!(is_held("project", 7, 1, 7200) && is_held("no scope", 7, 2, 7200));
    assert!(!is_held("no scope", 7, 1, 1) && !is_held("project", 8, 2, 1));
    assert!(!is_held("project", 7, 2, 86_400));
}

#[test]
fn a_refused_secret_waits_a_minute_doubling_up_to_an_hour_whatever_goes_with_it() {
    for variants in [1, 3, 8] {
        let (mut note, refused, mut now) = (Note::default(), Error::failed("refused"), 0);
        for (count, pause) in (1..).zip([60, 120, 240, 480, 960, 1920, 3600, 3600]) {
            let own = (count % variants).to_string();
            note.add(7, &own, &refused, at(now));
            let held = |variant, digest, now| {
                note.held_back(digest, variant, count, Guard::Usual, at(now))
            };
            assert_eq!(held(&own, 7, now + pause - 1).unwrap().kind, Kind::Refused);
            assert!(held(&own, 8, now).is_none(), "a corrected secret");
            assert_eq!(held("other", 7, now).is_some(), count > 1, "another project");
            now += pause;
            assert!(held(&own, 7, now).is_none());
        }
    }
}

#[test]
fn a_pause_repeats_its_error_to_its_own_subject_for_its_length() {
    let folder = TempDir::new().unwrap();
    let (cache, length) = (cache_in(folder.path()), TimeDelta::seconds(10));
    let [own, other] = ["own", "other"].map(|subject| Pause::of(&cache, [subject]));
    own.start(&Error::failed("down"), at(0));
    assert!(own.ensure_over(length, at(9)).unwrap_err().message.starts_with("down"));
    for (pause, now) in [(&own, 10), (&own, -60), (&other, 0)] {
        assert!(pause.ensure_over(length, at(now)).is_ok());
    }
    own.end();
    assert!(own.ensure_over(length, at(0)).is_ok());
}

#[test]
fn a_replaced_token_is_kept_for_logout_until_keystones_clock_says_that_it_has_ended() {
    let folder = TempDir::new().unwrap();
    let cache = cache_in(folder.path());
    let start = Utc::now();
    let at = |seconds| start + TimeDelta::seconds(seconds);
    // This machine's clock runs ahead from the second login on.
    let log_in = |token: &str, keystone_time: i64, lead: i64| {
        let mut entry = entry();
        entry.token = token.into();
        entry.metadata.expires_at = at(keystone_time + 3600);
        entry.metadata.life =
            Life::new(entry.metadata.expires_at, Some(at(keystone_time)), at(keystone_time + lead));
        cache.save(&key(""), entry, at(keystone_time + lead));
    };
    log_in("first", 0, 0);
    log_in("second", 10, 7200);
    assert_eq!(stages(&cache), [(Stage::Retired, "first".into()), (Stage::Login, "second".into())]);
    log_in("third", 3605, 7200);
    assert_eq!(stages(&cache), [(Stage::Retired, "second".into()), (Stage::Login, "third".into())]);
}

#[test]
fn no_kind_of_token_is_served_for_another() {
    let folder = TempDir::new().unwrap();
    let cache = cache_in(folder.path());
    for stage in [Stage::Confined, Stage::Unconfined, Stage::Cluster("0".repeat(32))] {
        let key = key("").at(stage);
        fs::write(folder.path().join(format!("{key}.json")), ENTRY).unwrap();
        assert!(cache.find(&key, |_| true).unwrap().is_none(), "{key}");
    }
}

#[test]
fn a_save_sweeps_away_only_our_own_dead_files() {
    let folder = TempDir::new().unwrap();
    let (dead, alive) = (key("--os-username=dead"), key("--os-username=alive"));
    let stay = ["notes.json".to_owned(), format!("{alive}.json")];
    let go = [format!("{dead}.json"), format!("{dead}.callers"), format!("{}.lock", dead.account)];
    for name in stay.iter().chain(&go) {
        let path = folder.path().join(name);
        fs::write(
            &path,
            if *name == stay[1] { ENTRY.to_owned() } else { ENTRY.replace("2030", "2020") },
        )
        .unwrap();
        File::options()
            .write(true)
            .open(path)
            .unwrap()
            .set_modified(at(-8 * 86_400).into())
            .unwrap();
    }
    save(&cache_in(folder.path()));
    assert!(stay.iter().all(|name| folder.path().join(name).exists()));
    assert!(!go.iter().any(|name| folder.path().join(name).exists()));
}

#[test]
fn an_entry_is_replaced_while_others_read_it() {
    let folder = TempDir::new().unwrap();
    let Place::File(path) = save(&cache_in(folder.path())) else { panic!("not in a file") };
    let reader = File::open(&path).unwrap();
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| save(&cache_in(folder.path())));
        std::thread::sleep(Duration::from_millis(300));
        drop(reader);
        assert_eq!(writer.join().unwrap(), Place::File(path));
    });
}

#[test]
fn whoever_waits_for_the_lock_learns_who_has_it() {
    let folder = TempDir::new().unwrap();
    let lock = || cache_in(folder.path()).lock("account", Duration::ZERO);
    let (_held, Err(error)) = (lock().unwrap(), lock()) else { panic!("it was locked twice") };
    assert!(error.message.contains(&format!("(process {})", std::process::id())), "{error}");
}

/// The Keychain at its strictest, as one build sees it. An item keeps the number of its build.
struct Keychain(u8, &'static Mutex<BTreeMap<String, (u8, Vec<u8>)>>);

impl Items for Keychain {
    fn ensure_unlocked(&self) -> Result<(), Fault> {
        Ok(())
    }

    fn read(&self, name: &str) -> Result<Option<Vec<u8>>, Fault> {
        match self.1.lock().unwrap().get(name) {
            Some((build, _)) if *build != self.0 => Err(Fault::OfOtherBuild),
            item => Ok(item.map(|(_, secret)| secret.clone())),
        }
    }

    fn write(&self, name: &str, secret: &[u8]) -> Result<(), Fault> {
        self.read(name)?;
        self.1.lock().unwrap().insert(name.to_owned(), (self.0, secret.to_vec()));
        Ok(())
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        self.read(name).map(|_| _ = self.1.lock().unwrap().remove(name))
    }
}

#[test]
fn after_an_upgrade_the_keychain_is_still_used_and_logout_works() {
    static ITEMS: Mutex<BTreeMap<String, (u8, Vec<u8>)>> = Mutex::new(BTreeMap::new());
    let folder = TempDir::new().unwrap();
    let build = |number| {
        let mut cache = cache_in(folder.path());
        let keychain = Box::leak(Box::new(Keychain(number, &ITEMS)));
        (cache.mode, cache.keyring) = (Mode::Auto, Keyring::of(keychain, &Environment::default()));
        cache
    };
    let has_token = |number| build(number).find(&key(""), |_| true).unwrap().is_some();
    let log_out = |number| {
        let cache = build(number);
        cache.records::<Metadata>().unwrap().iter().for_each(|it| cache.remove(it).unwrap());
        assert!(stages(&cache).is_empty());
    };
    let owners = || BTreeSet::from_iter(ITEMS.lock().unwrap().values().map(|(build, _)| *build));

    for number in [1, 2] {
        assert!(!has_token(number));
        assert_eq!([save(&build(number)), save(&build(number))], [Place::Keyring, Place::Keyring]);
        assert!(has_token(number));
        assert_eq!(ITEMS.lock().unwrap().len(), usize::from(number));
    }
    log_out(3);
    assert_eq!(save(&build(3)), Place::Keyring);
    log_out(3);
    assert_eq!(owners(), [1, 2].into());
}

#[cfg(unix)]
#[test]
fn files_are_private_and_no_link_or_shared_folder_is_used() {
    use std::os::unix::fs::{PermissionsExt, symlink};
    let base = TempDir::new().unwrap();
    let cache = cache_in(&base.path().join("new"));
    let Place::File(path) = save(&cache) else { panic!("not in a file") };
    let mode = |path: &Path| path.metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(&path), mode(cache.folder().unwrap())), (0o600, 0o700));

    let find = || cache.find(&key(""), |_| true).unwrap();
    assert!(find().unwrap().has_token_of(&entry()));
    fs::rename(&path, base.path().join("elsewhere")).unwrap();
    symlink(base.path().join("elsewhere"), &path).unwrap();
    assert!(find().is_none());

    fs::set_permissions(base.path(), fs::Permissions::from_mode(0o777)).unwrap();
    assert_eq!(save(&cache_in(base.path())), Place::Nowhere);
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_wrong_clock_changes_a_life_by_seconds_at_most(
        life in 1..100_000_i64,
        wrong_by in prop_oneof![-3..3_i64, -1_000_000_000..1_000_000_000_i64],
    ) {
        let now = at(wrong_by);
        let token = Life::new(at(life), Some(at(0)), now);
        prop_assert!((life - 2..=life).contains(&(token.ends_at - now).num_seconds()));
        prop_assert!(token.renew_at <= token.ends_at);
    }

    #[test]
    fn a_truncated_file_is_no_entry(length in 0..ENTRY.len()) {
        prop_assert!(decode::<Metadata>(&ENTRY.as_bytes()[..length]).is_none());
    }
}
