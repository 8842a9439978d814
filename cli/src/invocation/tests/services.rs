//! What `exec` passes on about other services than Keystone.

use secrecy::ExposeSecret;

use super::{ALICE, Machine, USER_CLOUDS};

const CLOUDS: &str = "clouds:
  b:
    auth: {auth_url: 'https://b.test', username: bob}
    compute_api_version: 2.10
    identity_api_version: 2.0
    image_endpoint_override: https://glance.b.test
";
const OF_CLOUD: &str =
    "OS_COMPUTE_API_VERSION=2.10 OS_IMAGE_ENDPOINT_OVERRIDE=https://glance.b.test";
const OF_SHELL: &str =
    "OS_COMPUTE_API_VERSION=2.46 OS_DNS_ENDPOINT_OVERRIDE=https://dns OS_ENDPOINT_TYPE=internalURL";

fn passed(machine: &Machine, flags: &str, variables: &str) -> String {
    let mut passed = machine.login(flags, variables).connection_variables();
    assert_eq!(passed.remove("OS_IDENTITY_API_VERSION").unwrap().expose_secret(), "3");
    passed.remove("OS_AUTH_URL");
    let pairs = passed.iter().map(|(name, value)| format!("{name}={}", value.expose_secret()));
    pairs.collect::<Vec<_>>().join(" ")
}

#[test]
fn only_the_logins_own_source_counts() {
    let machine = Machine::new().with(USER_CLOUDS, CLOUDS);
    let openrc = format!("{ALICE} {OF_SHELL}");
    let pinned = "--pinned --os-username=alice --os-auth-url";
    let both = format!("{OF_SHELL} OS_IMAGE_ENDPOINT_OVERRIDE=https://glance.b.test");
    for (flags, variables, expected) in [
        ("", &*openrc, OF_SHELL),
        (&format!("{pinned}=https://a.test/v3"), &openrc, OF_SHELL),
        (&format!("{pinned}=https://c.test"), &openrc, ""),
        ("--os-auth-url=https://c.test", &openrc, ""),
        ("--os-cloud=b", &openrc, OF_CLOUD),
        ("--os-cloud=b", &format!("OS_CLOUD=other {OF_SHELL}"), OF_CLOUD),
        ("--os-cloud=b --os-auth-url=https://c.test", "", ""),
        ("", &format!("OS_CLOUD=b {OF_SHELL}"), &both),
    ] {
        assert_eq!(passed(&machine, flags, variables), expected, "{flags} {variables}");
    }
}

#[test]
fn a_file_in_the_working_folder_names_no_endpoint() {
    let machine = Machine::new().with("work/clouds.yaml", CLOUDS);
    assert_eq!(passed(&machine, "", "OS_CLOUD=b"), "OS_COMPUTE_API_VERSION=2.10");
}
