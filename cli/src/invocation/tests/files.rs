use super::*;
use crate::settings::Origin;

fn cloud(host: &str) -> String {
    format!("clouds:\n  c:\n    auth:\n      auth_url: https://{host}\n      username: alice\n")
}

const SECURE: &str = "clouds: {c: {auth: {password: pw-secure}}}";

#[test]
fn finds_the_first_file_in_the_search_order() {
    let mut machine = Machine::new();
    let variables = format!(
        "OS_CLOUD=c XDG_CONFIG_HOME={0} LOCALAPPDATA={0} OS_CLIENT_CONFIG_FILE={1}",
        machine.path("xdg"),
        machine.path("named.yaml")
    );
    let lowest_first = [
        ".config/openstack/clouds.json",
        ".config/openstack/clouds.yml",
        USER_CLOUDS,
        if cfg!(windows) {
            "xdg/OpenStack/openstack/clouds.yaml"
        } else {
            "xdg/openstack/clouds.yaml"
        },
        "work/clouds.yaml",
        "named.yaml",
    ];
    for name in lowest_first {
        machine = machine
            .with(name, r#"{"clouds": {"c": {"auth_url": "https://a.test", "user-id": "u"}}}"#);
        let origin =
            machine.login("", &variables).settings.get(Key::UserId).unwrap().origin.clone();
        assert_eq!(origin, Origin::File(machine.path(name).into()));
    }
}

#[test]
fn kubectls_call_reads_nothing_in_the_working_folder() {
    let machine = Machine::new()
        .with(USER_CLOUDS, cloud("home.test"))
        .with("work/clouds.yaml", cloud("stranger.test"))
        .with("work/secure.yaml", "clouds: {c: {insecure: true}}");
    let found = machine.resolve_args(&[], "OS_CLOUD=c", Search::NotInWorkingFolder).unwrap();
    assert_eq!((found.endpoint.host(), found.tls.insecure), ("home.test", false));
    let typed_there = found.args_in(Some(machine.path("work").as_ref()));
    assert_eq!(
        machine.resolve_args(&typed_there, "", Search::Everywhere).unwrap().endpoint,
        found.endpoint
    );
}

#[test]
fn a_secure_file_does_not_apply_to_a_strangers_clouds_yaml() {
    let machine = Machine::new()
        .with(".config/openstack/secure.yaml", SECURE)
        .with("work/clouds.yaml", cloud("a.test"));
    assert_eq!(machine.login("--os-cloud=c", "").text(Key::Password), None);
    assert_eq!(
        machine.login("--os-cloud=c --clouds-file=clouds.yaml", "").text(Key::Password),
        Some("pw-secure")
    );
}

#[test]
fn arguments_keep_files_of_the_working_folder_for_kubectl() {
    for clouds in ["work/clouds.yaml", USER_CLOUDS] {
        let machine = Machine::new().with(clouds, cloud("a.test")).with("work/secure.yaml", SECURE);
        let args = machine.login("", "OS_CLOUD=c OS_PROJECT_NAME=demo").args();
        let found = machine.resolve_args(&args, "", Search::NotInWorkingFolder).unwrap();
        assert_eq!(found.text(Key::Password), Some("pw-secure"), "{args:?}");
        assert_eq!(found.scope, project("demo", "#default"));
    }
}

#[test]
fn values_stay_text_however_the_file_was_saved() {
    let text = cloud("a.test")
        + "      project_name: 0123456701234567\n      password: 0123\n    verify: 'False'\n";
    let utf16: Vec<u8> =
        format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let with_bom = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    for bytes in [text.as_bytes(), with_bom.as_bytes(), &utf16] {
        let found = Machine::new().with(USER_CLOUDS, bytes).login("", "");
        assert_eq!(found.scope, project("0123456701234567", "#default"));
        assert_eq!((found.text(Key::Password), found.tls.insecure), (Some("0123"), true));
    }
}

#[test]
fn merges_profile_cloud_secure_and_region() {
    let public = "public-clouds: {vendor: {auth: {auth_url: 'https://{region_name}.test', username: nobody}, \
                  regions: [north, {name: south, values: {auth: {project_name: warm}}}]}}";
    let machine = Machine::new()
        .with(".config/openstack/clouds-public.yaml", public)
        .with(
            USER_CLOUDS,
            "clouds: {c: {profile: vendor, auth: {username: alice, project_name: demo}}}",
        )
        .with(".config/openstack/secure.yaml", SECURE);
    let north = machine.login("--os-cloud=c", "");
    assert_eq!((north.endpoint.host(), &north.scope), ("north.test", &project("demo", "#default")));
    assert_eq!(north.user().unwrap(), named("alice", "#default"));
    let south = machine.login("", "OS_CLOUD=c OS_REGION_NAME=south");
    assert_eq!((south.endpoint.host(), &south.scope), ("south.test", &project("warm", "#default")));
    assert_eq!(south.text(Key::Password), Some("pw-secure"));
    assert_eq!(south.args(), ["--os-cloud=c", "--os-region-name=south"]);
    machine.rejects("--os-cloud=c --os-region-name=east", "", &["east", "north, south"]);
}

#[test]
fn accepts_anchors_lists_of_methods_and_a_ca_beside_the_file() {
    let text = "base: &base {auth_url: 'https://a.test', username: alice}\nclouds:\n  c:\n    \
                auth: {<<: *base, password: }\n    auth_type: v3multifactor\n    \
                auth_methods: [v3totp, v3password]\n    cacert: ca.pem\n";
    let machine = Machine::new().with(USER_CLOUDS, text).with(".config/openstack/ca.pem", "");
    let found = machine.login("--os-cloud=c", "");
    assert_eq!(found.needed_secrets, [Key::Password, Key::Passcode]);
    assert_eq!(found.tls.ca_file, Some(machine.path(".config/openstack/ca.pem").into()));
}

#[test]
fn a_broken_file_does_not_matter_to_a_complete_openrc() {
    assert!(Machine::new().with(USER_CLOUDS, "[").login("", ALICE).cloud.is_none());
}

#[test]
fn rejects_bad_files_with_the_place_and_no_secret() {
    let password = |value: &str| format!("{}      password: {value}\n", cloud("a.test"));
    let aliases = format!("a: &a {}\nb: [{}]", "x".repeat(100_000), "*a, ".repeat(700));
    for (text, parts) in [
        (password("hunter2: x"), &["clouds.yaml:6"][..]),
        (password("*hunter2"), &["clouds.yaml:6", "quotes"]),
        (password("{hunter2}"), &["clouds.yaml:6", "`password` must be text"]),
        ("clouds: [hunter2]".into(), &["clouds.yaml:1", "`clouds`"]),
        ("clouds:\n  c:\n    auth: hunter2".into(), &["clouds.yaml:3", "`auth`"]),
        ("export OS_PASSWORD=hunter2".into(), &["clouds.yaml:1"]),
        (String::new(), &["no cloud \"c\"", "`clouds:`"]),
        ("clouds: {a: , b: }".into(), &["no cloud \"c\"", "a, b"]),
        ("clouds: {c: {auth: {username: alice}}}".into(), &["no auth_url"]),
        ("clouds: {c: {profile: ovh}}".into(), &["profile \"ovh\"", "auth_url"]),
        ("#".repeat((1 << 20) + 1), &["1 MiB"]),
        ("[".repeat(10_000), &["clouds.yaml:1"]),
        (aliases, &["clouds.yaml:2", "alias"]),
    ] {
        let error = Machine::new().with(USER_CLOUDS, text).rejects("--os-cloud=c", "", parts);
        assert!(!error.message.contains("hunter2"), "{error}");
    }
    Machine::new().with(USER_CLOUDS, "clouds: {a: , b: }").rejects("", "", &["OS_CLOUD", "a, b"]);
    Machine::new().rejects("--os-cloud=c --clouds-file=gone.yaml", "", &["gone.yaml"]);
}

#[test]
fn a_named_file_does_not_lose_silently_to_an_openrc() {
    let cloud = "clouds: {c: {auth: {auth_url: 'https://b.test', username: bob}}}";
    let machine = Machine::new().with("work/mine.yaml", cloud);
    let flag = "--clouds-file=mine.yaml";
    machine.rejects(flag, ALICE, &["--clouds-file and OS_AUTH_URL", "--os-cloud"]);
    machine.rejects(&format!("{flag} --pinned"), "", &["--clouds-file and --pinned"]);
    for (flags, variables) in [(flag.to_owned(), ""), (format!("{flag} --os-cloud=c"), ALICE)] {
        assert_eq!(machine.login(&flags, variables).endpoint.host(), "b.test");
    }
}
