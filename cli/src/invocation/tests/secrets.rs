use super::*;

const CLOUDS: &str = "
clouds:
  bare: {auth: {auth_url: 'https://a.test/v3/', username: alice, user_domain_name: Default, project_name: demo}}
  full: {auth: {auth_url: 'https://a.test', username: alice, password: pw-file}}
  robot: {auth: {auth_url: 'https://a.test', application_credential_id: c1}}
  anyone: {auth: {auth_url: 'https://a.test'}}
";

fn machine() -> Machine {
    Machine::new().with(USER_CLOUDS, CLOUDS)
}

#[test]
fn a_secret_from_the_environment_must_be_that_of_this_cloud_and_user() {
    let machine = machine();
    for (variables, is_used) in [
        ("", true),
        ("OS_AUTH_URL=https://A.test:443/v2.0 OS_USERNAME=alice", true),
        ("OS_USER_DOMAIN_ID=default OS_PROJECT_NAME=other", true),
        ("OS_USERNAME=alice OS_USER_ID=u1", true),
        ("OS_AUTH_URL=https://b.test", false),
        ("OS_AUTH_URL=http://a.test", false),
        ("OS_AUTH_URL=nonsense", false),
        ("OS_USERNAME=bob", false),
        ("OS_USER_ID=u1", false),
        ("OS_USER_DOMAIN_NAME=partner", false),
        ("OS_DOMAIN_NAME=partner OS_PROJECT_NAME=demo", false),
    ] {
        let found = machine.login("--os-cloud=bare", &format!("OS_PASSWORD=pw-env {variables}"));
        assert_eq!(found.text(Key::Password).is_some(), is_used, "{variables}");
        assert_eq!(found.withheld.is_empty(), is_used, "{variables}");
        assert_eq!(found.scope, project("demo", "#default"));
    }
}

#[test]
fn a_secret_beside_os_cloud_is_that_clouds() {
    let cloud = |name: &str, url: &str, user: &str| {
        format!("{name}: {{auth: {{auth_url: 'https://{url}', username: {user}}}}}")
    };
    let usual = [
        cloud("mine", "a.test", "alice"),
        cloud("twin", "a.test/v3", "alice"),
        cloud("bobs", "a.test", "bob"),
        cloud("far", "b.test", "alice"),
    ];
    let downloaded = [cloud("far", "c.test", "alice"), cloud("new", "c.test", "alice")];
    let machine = Machine::new()
        .with(USER_CLOUDS, format!("clouds: {{{}}}", usual.join(", ")))
        .with("work/mine.yaml", format!("clouds: {{{}}}", downloaded.join(", ")));
    for (flags, name, is_used) in [
        ("", "mine", true),
        ("--os-username=bob", "mine", true),
        ("--os-cloud=mine", "mine", true),
        ("--os-cloud=mine", "twin", true),
        ("--os-cloud=new --clouds-file=mine.yaml", "new", true),
        ("--clouds-file=mine.yaml", "far", true),
        ("--os-cloud=mine", "bobs", false),
        ("--os-cloud=mine", "far", false),
        ("--os-cloud=mine", "gone", false),
        ("--os-cloud=far --clouds-file=mine.yaml", "far", false),
        ("--pinned --os-auth-url=https://a.test --os-username=alice", "far", false),
        ("--keystone-url=https://a.test", "far", false),
    ] {
        let found = machine.login(flags, &format!("OS_CLOUD={name} OS_PASSWORD=pw-env"));
        assert_eq!(found.text(Key::Password), is_used.then_some("pw-env"), "{flags} {name}");
        let mut reasons = found.withheld.iter().map(ToString::to_string);
        assert_eq!(reasons.any(|why| why.contains("from OS_CLOUD")), !is_used, "{flags} {name}");
    }
}

#[test]
fn an_application_credentials_secret_goes_only_with_its_id() {
    let secret = |id| {
        let variables =
            format!("{ALICE} OS_APPLICATION_CREDENTIAL_ID={id} OS_APPLICATION_CREDENTIAL_SECRET=s");
        machine()
            .login("--os-cloud=robot", &variables)
            .secret(Key::ApplicationCredentialSecret)
            .is_some()
    };
    assert!(secret("c1"));
    assert!(!secret("c2"));
}

#[test]
fn a_secret_from_a_file_stays_with_that_files_url() {
    let machine = machine();
    let found = machine.login("", "OS_CLOUD=full OS_AUTH_URL=https://b.test");
    assert_eq!((found.endpoint.host(), found.text(Key::Password)), ("b.test", None));
    let why = found.withheld[0].to_string();
    assert!(
        why.contains("clouds.yaml") && why.contains("OS_AUTH_URL") && !why.contains("pw-file"),
        "{why}"
    );
    assert_eq!(
        machine.login("--os-cloud=full --os-auth-url=https://b.test", "").text(Key::Password),
        None
    );
}

#[test]
fn a_secure_file_cannot_redirect_the_password_of_clouds_yaml() {
    let oidc = "auth_type: v3oidcpassword, identity_provider: i, protocol: p";
    for (added, password) in [
        ("auth_url: 'https://b.test'".to_owned(), None),
        (format!("{oidc}, access_token_endpoint: 'https://b.test'"), None),
        (format!("{oidc}, discovery_endpoint: 'https://b.test'"), None),
        (format!("{oidc}, discovery_endpoint: 'https://b.test', password: own"), Some("own")),
    ] {
        let secure = format!("clouds: {{full: {{auth: {{{added}}}}}}}");
        let found = machine().with("work/secure.yaml", secure).login("--os-cloud=full", "");
        assert_eq!(found.text(Key::Password), password, "{added}");
    }
}

#[test]
fn a_pinned_login_takes_only_a_lacking_secret_from_the_environment() {
    let machine = machine();
    let others = "OS_PASSWORD=pw-env OS_PROJECT_ID=p9 OS_INSECURE=true OS_TOKEN=t OS_CLOUD=robot";
    let found = machine.login("--os-cloud=full", others);
    assert_eq!(
        (found.text(Key::Password), &found.scope, found.tls.insecure),
        (Some("pw-file"), &None, false)
    );
    assert_eq!(machine.login("--os-cloud=bare", "OS_TOKEN=t").auth_type.name, "v3password");
    assert_eq!(machine.login("--os-cloud=anyone", "OS_TOKEN=t").text(Key::Token), Some("t"));
    assert_eq!(
        machine.login("", "OS_CLOUD=full OS_PASSWORD=pw-env").text(Key::Password),
        Some("pw-env")
    );
}

#[test]
fn a_token_of_another_cloud_is_an_error_that_names_both_sources() {
    let error = machine().rejects(
        "--os-cloud=anyone",
        "OS_TOKEN=tok-env OS_AUTH_URL=https://me:url-pw@b.test",
        &["OS_TOKEN", "OS_AUTH_URL", "clouds.yaml"],
    );
    assert!(!error.message.contains("tok-env") && !error.message.contains("url-pw"), "{error}");
}

#[test]
fn neither_debug_output_nor_arguments_hold_a_secret() {
    let found = machine().login("--os-passcode=pw-flag", "OS_CLOUD=full OS_PASSWORD=pw-env");
    let shown = format!("{found:?} {:?} {:?}", found.args(), found.pinned_args());
    assert!(!shown.contains("pw-"), "{shown}");
}

#[test]
fn rejects_a_url_with_a_password_and_does_not_repeat_it() {
    for (method, variable) in [
        ("v3password", "OS_AUTH_URL"),
        ("v3oauth2clientcredential", "OS_OAUTH2_ENDPOINT"),
        ("v3oidcpassword", "OS_DISCOVERY_ENDPOINT"),
    ] {
        let variables =
            format!("{ALICE} OS_AUTH_TYPE={method} {variable}=https://me:url-pw@b.test");
        let error = machine().rejects("", &variables, &[variable, "must not hold"]);
        assert!(!format!("{error:?}").contains("url-pw"), "{error}");
    }
}
