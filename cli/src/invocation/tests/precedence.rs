use std::time::Duration;

use super::*;

#[test]
fn picks_the_scope() {
    let domain = |name: &str| Some(Scope::Domain(DomainRef::Name(name.into())));
    for (flags, variables, scope) in [
        ("", "", None),
        ("", "OS_TENANT_NAME=demo", project("demo", "#default")),
        ("", "OS_TENANT_NAME=other OS_PROJECT_NAME=demo", project("demo", "#default")),
        ("", "OS_TENANT_NAME=demo OS_PROJECT_NAME=", project("demo", "#default")),
        ("", "OS_TENANT_ID=p1 OS_TENANT_NAME=demo", project_id("p1")),
        ("--os-project-name=demo", "OS_PROJECT_ID=p1", project("demo", "#default")),
        ("--os-tenant-id=p2", "OS_PROJECT_ID=p1", project_id("p2")),
        ("", "OS_PROJECT_NAME=demo OS_USER_DOMAIN_NAME=partner", project("demo", "#default")),
        ("", "OS_PROJECT_NAME=demo OS_DOMAIN_NAME=both", project("demo", "both")),
        ("", "OS_PROJECT_NAME=demo OS_DEFAULT_DOMAIN=d1", project("demo", "#d1")),
        (
            "--os-project-domain-name=x",
            "OS_PROJECT_NAME=demo OS_PROJECT_DOMAIN_ID=d1",
            project("demo", "x"),
        ),
        ("", "OS_DOMAIN_NAME=partner", domain("partner")),
        ("--os-system-scope=all", "OS_PROJECT_NAME=demo", Some(Scope::System)),
        ("--os-trust-id=t1", "OS_PROJECT_NAME=demo", Some(Scope::Trust("t1".into()))),
        ("--os-project-id=p1", "OS_SYSTEM_SCOPE=all", project_id("p1")),
    ] {
        assert_eq!(
            login(flags, &format!("{ALICE} {variables}")).scope,
            scope,
            "{flags} {variables}"
        );
    }
}

#[test]
fn picks_the_user_and_its_domain() {
    for (flags, variables, user) in [
        ("", "", named("alice", "#default")),
        ("", "OS_USER_ID=u1", Ref::Id("u1".into())),
        ("--os-username=bob", "OS_USER_ID=u1", named("bob", "#default")),
        (
            "",
            "OS_USER_DOMAIN_NAME=partner OS_PROJECT_DOMAIN_NAME=Default",
            named("alice", "partner"),
        ),
        ("", "OS_DOMAIN_NAME=both OS_PROJECT_ID=p1", named("alice", "both")),
        ("", "OS_DOMAIN_NAME=scope", named("alice", "#default")),
        ("", "OS_DEFAULT_DOMAIN_NAME=partner", named("alice", "partner")),
        ("--domain-name=old", "OS_USER_DOMAIN_ID=d1", named("alice", "old")),
    ] {
        assert_eq!(
            login(flags, &format!("{ALICE} {variables}")).user().unwrap(),
            user,
            "{flags} {variables}"
        );
    }
}

#[test]
fn infers_the_method_from_the_highest_layer_that_names_a_credential() {
    use crate::settings::auth_type::{APPLICATION_CREDENTIAL, PASSWORD, TOKEN};
    const CREDENTIAL: &str = "OS_APPLICATION_CREDENTIAL_ID=c1 OS_APPLICATION_CREDENTIAL_SECRET=s";
    for (flags, variables, method) in [
        ("", format!("{ALICE} {CREDENTIAL} OS_TOKEN=t"), PASSWORD),
        ("", format!("OS_USERNAME=alice {CREDENTIAL} OS_TOKEN=t"), APPLICATION_CREDENTIAL),
        ("", "OS_USERNAME=alice OS_TOKEN=t".into(), TOKEN),
        ("", "OS_USERNAME=alice".into(), PASSWORD),
        ("", "OS_PASSWORD=leftover OS_AUTH_TOKEN=t".into(), TOKEN),
        ("--os-token=t", ALICE.into(), TOKEN),
        ("--os-username=bob", CREDENTIAL.into(), PASSWORD),
        ("", format!("{ALICE} OS_TOKEN=t OS_AUTH_TYPE=token"), TOKEN),
        (
            "",
            format!("{ALICE} {CREDENTIAL} OS_AUTH_PLUGIN=application_credential"),
            APPLICATION_CREDENTIAL,
        ),
        (
            "--application-credential-id=c1",
            format!("{ALICE} OS_AUTH_TYPE=password"),
            APPLICATION_CREDENTIAL,
        ),
    ] {
        let found = login(flags, &format!("OS_AUTH_URL=https://a.test {variables}"));
        assert_eq!(found.auth_type.name, method, "{flags} {variables}");
    }
}

#[test]
fn an_application_credential_id_drops_user_and_scope() {
    let horizon = "--keystone-url=https://a.test/v3 --domain-name=none --user-name=U --cacert= -v 4 \
                   --application-credential-id=c1 --application-credential-secret -dashed";
    let found = login(horizon, "OS_PROJECT_NAME=demo OS_SYSTEM_SCOPE=all OS_USERNAME=bob");
    let keys: Vec<_> = found.settings.iter().map(|(key, _)| key.name()).collect();
    assert_eq!(
        keys,
        ["auth_url", "auth_type", "application_credential_id", "application_credential_secret"]
    );
    assert_eq!(found.text(Key::ApplicationCredentialSecret), Some("-dashed"));
    assert_eq!((found.scope, found.tls.ca_file), (None, None));
}

#[test]
fn reads_tls_options_and_the_timeout() {
    let machine = Machine::new();
    let with = |flags, variables| machine.login(flags, &format!("{ALICE} {variables}"));
    let tls = with("--os-cert=me.pem", "OS_CACERT=~/ca.pem").tls;
    assert_eq!(tls.ca_file, Some(machine.path("ca.pem").into()));
    assert_eq!(tls.client_cert, Some(machine.path("work/me.pem").into()));
    for (flags, variables, insecure) in [
        ("", "", false),
        ("--insecure", "", true),
        ("", "OS_INSECURE=True", true),
        ("", "OS_VERIFY=false", true),
        ("", "OS_VERIFY=false OS_INSECURE=false", false),
        ("--insecure=false", "OS_INSECURE=true", false),
    ] {
        assert_eq!(with(flags, variables).tls.insecure, insecure, "{flags} {variables}");
    }
    for (flags, variables, seconds) in [
        ("", "", 15.0),
        ("", "OS_TIMEOUT=2.5", 2.5),
        ("--timeout=1m", "OS_TIMEOUT=2", 60.0),
        ("--timeout=100000years", "", 86_400.0),
    ] {
        assert_eq!(with(flags, variables).timeout, Duration::from_secs_f64(seconds));
    }
}

#[test]
fn accepts_an_openrc_that_was_saved_with_crlf() {
    let found = login(
        "",
        "OS_AUTH_URL=https://a.test\r OS_USERNAME=alice\r OS_PASSWORD=pw\r OS_USER_ID=\r",
    );
    assert_eq!(found.user().unwrap(), named("alice", "#default"));
    assert_eq!(found.text(Key::Password), Some("pw"));
}

#[test]
fn rejects_bad_settings_by_name() {
    let machine = Machine::new();
    let url = "OS_AUTH_URL=https://a.test";
    machine.rejects("", url, &["OS_USERNAME is not set", "openrc"]);
    machine.rejects("--pinned", ALICE, &["--os-auth-url", "ignores OS_AUTH_URL"]);
    machine.rejects(
        "",
        &format!("{url} OS_APPLICATION_CREDENTIAL_SECRET=s"),
        &["OS_APPLICATION_CREDENTIAL_ID"],
    );
    machine.rejects("", &format!("{url} OS_APPLICATION_CREDENTIAL_NAME=n"), &["OS_USERNAME"]);
    for (variables, parts) in [
        ("OS_AUTH_URL=a.test:5000", &["OS_AUTH_URL", "https://"][..]),
        ("OS_PASSWORD_COMMAND='pass", &["OS_PASSWORD_COMMAND", "quote"]),
        (
            "OS_AUTH_TYPE=v3multifactor OS_AUTH_METHODS=v3password,kerberos",
            &["OS_AUTH_METHODS", "kerberos"],
        ),
        ("OS_AUTH_TYPE=v3token", &["OS_TOKEN is not set"]),
        ("OS_AUTH_TYPE=v3websso", &["OS_IDENTITY_PROVIDER"]),
        ("OS_PROJECT_ID=p OS_TRUST_ID=t", &["one scope", "OS_PROJECT_ID", "OS_TRUST_ID"]),
        ("OS_SYSTEM_SCOPE=some", &["OS_SYSTEM_SCOPE", "`all`"]),
        ("OS_INSECURE=maybe", &["OS_INSECURE", "true or false"]),
        ("OS_TIMEOUT=0", &["OS_TIMEOUT"]),
        ("OS_TIMEOUT=-1", &["OS_TIMEOUT"]),
        ("OS_TIMEOUT=1e99", &["OS_TIMEOUT"]),
    ] {
        machine.rejects("", &format!("{ALICE} {variables}"), parts);
    }
}

const TWO_CLOUDS: &str = "clouds: {\
    prod: {auth: {auth_url: 'https://a.test', user_id: alice, project_id: p1}}, \
    other: {cacert: /own.pem, auth: {auth_url: 'https://b.test', user_id: bob, project_id: p2}}}";

#[test]
fn a_cloud_in_a_file_beats_variables_that_go_by_its_name() {
    let openrc = "OS_CLOUD_NAME=prod OS_AUTH_URL=https://a.test OS_USER_ID=bob OS_PROJECT_ID=p2";
    let with_file = Machine::new().with(USER_CLOUDS, TWO_CLOUDS);
    assert_eq!(with_file.login("--os-cloud=prod", openrc).scope, project_id("p1"));
    assert_eq!(login("--os-cloud=prod", openrc).scope, project_id("p2"));
}

#[test]
fn a_ca_that_is_exported_beside_another_cloud_is_not_offered_to_this_one() {
    let machine = Machine::new().with(USER_CLOUDS, TWO_CLOUDS);
    let offers = |variables| machine.login("--os-cloud=prod", variables).ignored.has(Key::Cacert);
    assert!(offers("OS_CLOUD=prod OS_CACERT=/ca.pem"));
    assert!(!offers("OS_CLOUD=other OS_CACERT=/ca.pem"));
}

#[test]
fn a_flag_counts_only_where_it_is_given() {
    let own = |line: &str| super::parse::stanza_flags(&super::words(line)).unwrap().own;
    assert!(own("--os-username=alice").is_empty());
    let given = own("--plain-token --unconfined --unconfined=false --cache=file");
    assert_eq!(Vec::from_iter(given.values()), ["true", "file", "false"]);
}
