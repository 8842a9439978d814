//! `exec`.

use keystone_stack::{Authority, Keystone, Terminal};
use serde_json::json;

use super::User;

const ISSUE: &str = "kubectl keystone exec -- openstack token issue -f value -c id";

fn settings_seen(user: &User, flags: &str) -> Vec<String> {
    let line = format!("kubectl keystone exec {flags} -- env | grep ^OS_ | sort");
    user.home.shell(&line).success().stdout.lines().map(str::to_owned).collect()
}

#[test]
fn replaces_every_setting_even_for_a_pinned_context() {
    let mut user = User::at(Keystone::shared_tls());
    let ca = Authority::shared().file();
    user.home.set("OS_CACERT", &ca).set("OS_REGION_NAME", "north").set("OS_LEFTOVER", "1");
    let expected = [
        "OS_AUTH_TYPE=v3token".to_owned(),
        format!("OS_AUTH_URL={}", user.tap.url),
        format!("OS_CACERT={ca}"),
        "OS_IDENTITY_API_VERSION=3".to_owned(),
        format!("OS_PROJECT_ID={}", user.account.project.id),
        "OS_REGION_NAME=north".to_owned(),
        format!("OS_TOKEN={}", user.token(&[])),
    ];
    assert_eq!(settings_seen(&user, ""), expected);
    user.pin(&[]);
    let other = User::new();
    user.home.set_all(other.account.openrc(&other.tap.url));
    assert_eq!(settings_seen(&user, "--context=c"), expected);
}

#[test]
fn keeps_the_service_settings_of_the_openrc() {
    let mut user = User::new();
    user.home.set("OS_COMPUTE_API_VERSION", "2.46").set("OS_ENDPOINT_TYPE", "internalURL");
    let seen = settings_seen(&user, "");
    for setting in ["OS_COMPUTE_API_VERSION=2.46", "OS_ENDPOINT_TYPE=internalURL"] {
        assert!(seen.contains(&setting.to_owned()), "{seen:?}");
    }
}

#[test]
fn the_status_arguments_and_input_are_the_commands() {
    let user = User::new();
    let run = user
        .home
        .shell("echo in | kubectl keystone exec -- sh -c 'cat; echo \"$1\"; exit 7' sh --help");
    assert_eq!((run.code, run.stdout.as_str(), run.stderr.as_str()), (Some(7), "in\n--help\n", ""));
    user.home.plugin(&["exec", "--", "absent"]).failure(127, &["cannot run absent"]);
    user.home.plugin(&["exec", "--", "/etc/passwd"]).failure(126, &["Permission denied"]);
    let undashed = user.home.shell("kubectl keystone exec --verify echo --os-cloud a -- --verify");
    assert_eq!(undashed.success().stdout, "--os-cloud a -- --verify\n");
    user.home.plugin(&["exec"]).failure(2, &["COMMAND"]);
}

#[test]
fn says_on_a_terminal_that_its_login_is_not_the_current_contexts() {
    let (mut user, other) = (User::new(), User::new());
    let own = user.home.clone();
    user.pin(&[]);
    user.home.set_all(other.account.openrc(&other.tap.url));
    let screen = |home| Terminal::run(home, "kubectl keystone exec -- true").finish(0);
    let said = screen(&user.home);
    assert!(said.starts_with(&format!("Using user {}", other.account.user.name)), "{said}");
    assert_eq!((said.lines().count(), screen(&own).as_str()), (1, ""));
    assert_eq!(user.home.plugin(&["exec", "--", "true"]).success().stderr, "");
}

#[test]
fn renews_a_token_with_under_a_quarter_of_an_hour_left() {
    let user = User::new();
    user.token(&[]);
    let logins_after = |flags| {
        settings_seen(&user, flags);
        user.tap.logins()
    };
    user.home.set_renewal_in(300);
    assert_eq!([logins_after("--min-ttl=1m"), logins_after("")], [1, 2]);
    user.home.plugin(&["exec", "--min-ttl=2h", "--", "true"]).failure(1, &["lasts only"]);
}

#[test]
#[ignore = "starts programs of its own; .ci/run runs it"]
fn heavy_openstack_works_with_an_application_credential_and_a_trust() {
    let mut user = User::new();
    let trustor = User::new();
    user.home.install("openstack").unset("OS_PROJECT_NAME").unset("OS_PROJECT_DOMAIN_NAME");
    user.home.set("OS_TRUST_ID", user.admin.trust(&trustor.account, &user.account, false));
    let token = user.home.shell(ISSUE).success().stdout;
    assert_eq!(user.identity(token.trim()).1, trustor.account.project.id);

    let made = user.admin.application_credential(&user.account, json!({}));
    user.clear_openrc().unset("OS_TRUST_ID").set("OS_APPLICATION_CREDENTIAL_ID", made.id);
    user.use_command(
        "OS_APPLICATION_CREDENTIAL_SECRET_COMMAND",
        &format!("echo '{}'", made.secret),
    );
    user.assert_owns(user.home.shell(ISSUE).success().stdout.trim());
}
