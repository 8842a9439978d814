//! Command lines of `client-keystone-auth`, and what the shell has left over.

use proptest::prelude::*;

use super::*;

const FLAGS: &str = "--keystone-url=https://a.test --domain-name=D";
const STANZA_ENV: &str = "OS_USERNAME=alice OS_PASSWORD=pw OS_PROJECT_NAME=demo";
const CLOUDS: &str = "clouds: {c: {verify: false, auth_type: v3password, auth: \
    {auth_url: 'https://a.test', username: bob, password: pw-file, project_id: p2}}}";

/// What other openrc files leave behind, and that program never reads beside a whole login.
const LEFTOVERS: [&str; 13] = [
    "OS_PROJECT_ID=other",
    "OS_TENANT_ID=other",
    "OS_USER_ID=other",
    "OS_USER_DOMAIN_NAME=other",
    "OS_PROJECT_DOMAIN_ID=other",
    "OS_DOMAIN_ID=other",
    "OS_TRUST_ID=other",
    "OS_SYSTEM_SCOPE=all",
    "OS_AUTH_TYPE=v3oidcpassword",
    "OS_TOKEN=other",
    "OS_APPLICATION_CREDENTIAL_ID=other OS_APPLICATION_CREDENTIAL_SECRET=other",
    "OS_INSECURE=true",
    "OS_CLOUD=c",
];

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_whole_login_is_the_same_whatever_else_is_sourced(
        leftovers in prop::sample::subsequence(&LEFTOVERS, 0..LEFTOVERS.len()),
        is_in_flags: bool,
    ) {
        let (flags, own) = match is_in_flags {
            true => (format!("{FLAGS} --user-name=alice --project-name=demo --password=pw"), ""),
            false => (FLAGS.to_owned(), STANZA_ENV),
        };
        let machine = Machine::new().with(USER_CLOUDS, CLOUDS);
        let login = machine.login(&flags, &format!("{} {own}", leftovers.join(" ")));
        prop_assert_eq!(login.user().unwrap(), named("alice", "D"));
        prop_assert_eq!(&login.scope, &project("demo", "D"));
        prop_assert_eq!((login.method(), login.tls.insecure), ("v3password", false));
        prop_assert!(login.text(Key::Password) == Some("pw") || !login.withheld.is_empty());
    }
}

#[test]
fn a_password_that_may_be_the_shells_is_withheld() {
    let login = login(FLAGS, &format!("{STANZA_ENV} OS_AUTH_URL=https://b.test"));
    assert_eq!((login.text(Key::Password), login.withheld.len()), (None, 1));
}

#[test]
fn a_login_that_asks_for_its_password_keeps_its_project() {
    let variables = "OS_USERNAME=alice OS_PROJECT_NAME=demo OS_PROJECT_ID=other";
    assert_eq!(login(FLAGS, variables).scope, project("demo", "D"));
    assert_eq!(login(&format!("{FLAGS} --os-project-id=own"), variables).scope, project_id("own"));
}

#[test]
fn a_credential_reads_no_cloud_and_loses_to_its_users_password() {
    let flags = format!("{FLAGS} --application-credential-id=i --application-credential-secret=s");
    let found = Machine::new().with(USER_CLOUDS, CLOUDS).login(&flags, "OS_CLOUD=c");
    assert_eq!((found.method(), found.tls.insecure), ("v3applicationcredential", false));
    assert_eq!(login(&flags, STANZA_ENV).method(), "v3password");
    assert_eq!(
        login(&format!("{flags} --domain-name=none"), STANZA_ENV).method(),
        "v3applicationcredential"
    );
}

#[test]
fn a_cloud_and_a_variable_that_disagree_are_refused() {
    let (machine, flags) =
        (Machine::new().with(USER_CLOUDS, CLOUDS), "--keystone-url=https://a.test/v3");
    assert_eq!(machine.login(flags, "OS_CLOUD=c OS_USERNAME=bob").scope, project_id("p2"));
    machine.rejects(
        flags,
        "OS_CLOUD=c OS_PROJECT_NAME=demo",
        &["OS_PROJECT_NAME and the cloud \"c\""],
    );
    machine.rejects("--keystone-url=https://b.test", "OS_CLOUD=c", &["disagree on auth_url"]);
}

#[test]
fn a_named_user_never_gives_way_to_the_shells_credential_or_project() {
    let clouds = "clouds: {c: {auth_type: v3applicationcredential, auth: {auth_url: 'https://a.test', \
        application_credential_id: bobs, application_credential_secret: s}}}";
    let machine = Machine::new().with(USER_CLOUDS, clouds);
    let alice = format!("{FLAGS} --user-name=alice");
    for (flags, variables, rival) in [
        (&*format!("{alice} --project-name=demo"), "OS_CLOUD=c", "application_credential_id"),
        (
            "--keystone-url=https://a.test",
            &*format!("{STANZA_ENV} OS_CLOUD=c"),
            "application_credential_id",
        ),
        (
            FLAGS,
            "OS_USERNAME=alice OS_PROJECT_NAME=demo OS_TOKEN=bobs OS_PROJECT_ID=other",
            "OS_TOKEN",
        ),
        (
            &*format!("{alice} --password=pw"),
            "OS_USERNAME=bob OS_PROJECT_ID=other",
            "OS_PROJECT_ID",
        ),
    ] {
        machine.rejects(flags, variables, &["the user \"alice\"", rival]);
    }
    assert_eq!(
        machine.login(&alice, "OS_USERNAME=alice OS_PROJECT_ID=own").scope,
        project_id("own")
    );
    assert_eq!(machine.login(FLAGS, "OS_CLOUD=c").method(), "v3applicationcredential");
}
