//! The same settings give the same user and scope here and in the `openstack` command.

use std::fs;

use keystone_stack::{Home, Keystone, Run, tool, unique};
use serde_json::json;

use super::text;

const CLOUDS: &str = ".config/openstack/clouds.yaml";

/// Flags and variables, split at blanks, and files. `<NAME>` stands for a value of the cloud.
type Case = (&'static str, &'static str, &'static [(&'static str, &'static str)]);

const HORIZON: &str = "
clouds:
  openstack:
    auth:
      auth_url: <URL>/v3
      username: <USER>
      project_id: <PROJECT_ID>
      project_name: <PROJECT>
      user_domain_name: Default
    region_name: RegionOne
    interface: public
    identity_api_version: 3
";

const CASES: &[Case] = &[
    // DevStack, and Horizon's openrc.
    (
        "",
        "OS_AUTH_URL=<URL>/identity OS_USERNAME=<USER> OS_PASSWORD=<PASSWORD> OS_TENANT_NAME=<PROJECT> OS_USER_DOMAIN_ID=default OS_PROJECT_DOMAIN_ID=default",
        &[],
    ),
    (
        "",
        "OS_AUTH_URL=<URL>/v3 OS_USERNAME=<USER> OS_PASSWORD=<PASSWORD> OS_PROJECT_ID=<OTHER_ID> OS_PROJECT_NAME=<OTHER> OS_USER_DOMAIN_NAME=Default OS_PROJECT_DOMAIN_ID=default",
        &[],
    ),
    // Older names.
    (
        "",
        "OS_AUTH_URL=<URL>/v3/ OS_USERNAME=<USER> OS_PASSWORD=<PASSWORD> OS_TENANT_ID=<PROJECT_ID> OS_TENANT_NAME=<PROJECT> OS_IDENTITY_API_VERSION=3",
        &[],
    ),
    (
        "",
        "OS_AUTH_URL=<URL>/v3 OS_USERNAME=<USER> OS_PASSWORD=<PASSWORD> OS_TENANT_NAME=<OTHER> OS_PROJECT_NAME=<PROJECT> OS_IDENTITY_API_VERSION=3",
        &[],
    ),
    // A user and a project of the same names exist in two domains.
    (
        "",
        "OS_AUTH_URL=<URL>/v3 OS_USERNAME=<USER> OS_PASSWORD=<PARTNER_PASSWORD> OS_PROJECT_NAME=<PROJECT> OS_USER_DOMAIN_NAME=<PARTNER> OS_PROJECT_DOMAIN_NAME=Default",
        &[],
    ),
    (
        "",
        "OS_AUTH_URL=<URL>/v3 OS_USERNAME=<USER> OS_PASSWORD=<PARTNER_PASSWORD> OS_PROJECT_NAME=<PROJECT> OS_DOMAIN_NAME=<PARTNER>",
        &[],
    ),
    (
        "",
        "OS_AUTH_URL=<URL>/v3 OS_USERNAME=<USER> OS_PASSWORD=<PARTNER_PASSWORD> OS_PROJECT_NAME=<PROJECT> OS_DEFAULT_DOMAIN=<PARTNER_ID> OS_IDENTITY_API_VERSION=3",
        &[],
    ),
    (
        "",
        "OS_AUTH_URL=<URL>/v3 OS_USERNAME=<USER> OS_PASSWORD=<PARTNER_PASSWORD> OS_USER_DOMAIN_NAME=<PARTNER> OS_DOMAIN_ID=<PARTNER_ID>",
        &[],
    ),
    // Other methods.
    (
        "",
        "OS_AUTH_URL=<URL>/v3 OS_AUTH_TYPE=v3applicationcredential OS_APPLICATION_CREDENTIAL_ID=<CREDENTIAL> OS_APPLICATION_CREDENTIAL_SECRET=<SECRET>",
        &[],
    ),
    ("--os-project-id <OTHER_ID>", "OS_AUTH_URL=<URL>/v3 OS_AUTH_TYPE=token OS_TOKEN=<TOKEN>", &[]),
    // The variables as a cloud, and an older name that only that cloud reads.
    (
        "",
        "OS_CLOUD=envvars OS_AUTH_URL=<URL>/v3 OS_USER_ID=<USER_ID> OS_PASSWORD=<PASSWORD> OS_PROJECT_ID=<OTHER_ID>",
        &[],
    ),
    (
        "",
        "OS_CLOUD=c OS_AUTH_PLUGIN=password",
        &[(
            CLOUDS,
            "clouds: {c: {auth_type: v3applicationcredential, auth: {auth_url: '<URL>/v3', application_credential_id: '<CREDENTIAL>', application_credential_secret: '<SECRET>'}}}",
        )],
    ),
    // Files, and what beats them.
    (
        "--os-cloud openstack",
        "",
        &[
            (CLOUDS, HORIZON),
            (
                ".config/openstack/secure.yaml",
                "clouds: {openstack: {auth: {password: <PASSWORD>}}}",
            ),
        ],
    ),
    (
        "",
        "OS_CLOUD=openstack OS_PASSWORD=<PASSWORD> OS_PROJECT_ID=<OTHER_ID>",
        &[("clouds.yaml", HORIZON)],
    ),
    (
        "--os-project-id <OTHER_ID>",
        "OS_CLOUD=openstack OS_PASSWORD=<PASSWORD> OS_PROJECT_ID=<PROJECT_ID> OS_CLIENT_CONFIG_FILE=mine.yaml",
        &[("mine.yaml", HORIZON)],
    ),
    (
        "--os-cloud c",
        "",
        &[
            (
                ".config/openstack/clouds.json",
                r#"{"clouds": {"c": {"profile": "ours", "auth": {"username": "<USER>", "password": "<PARTNER_PASSWORD>", "project-name": "<PROJECT>"}}}}"#,
            ),
            (
                ".config/openstack/clouds-public.yaml",
                "public-clouds: {ours: {auth: {auth_url: '<URL>', domain_name: <PARTNER>}}}",
            ),
        ],
    ),
    (
        "",
        "OS_CLOUD=c OS_REGION_NAME=south",
        &[(
            CLOUDS,
            "clouds: {c: {auth: {auth_url: '<URL>/v3', user_id: '<USER_ID>', password: <PASSWORD>, project_id: '<PROJECT_ID>'}, regions: [north, {name: south, values: {auth: {project_id: '<OTHER_ID>'}}}]}}",
        )],
    ),
];

#[test]
#[ignore = "starts openstack many times; .ci/slow runs it"]
fn slow_resolves_ordinary_settings_as_the_openstack_command_does() {
    let (keystone, admin) = (Keystone::shared(), Keystone::shared().admin());
    let account = admin.account("alice");
    let other = admin.project(&unique("other"), &account.domain);
    admin.grant(&account.user, &other, "member");
    let partner = admin.domain(&unique("partner"));
    let namesake = admin.account_in(
        &account.user.name,
        &admin.project(&account.project.name, &partner),
        &partner,
    );
    admin.grant(&namesake.user, &account.project, "member");
    let on_domain = format!(
        "/domains/{}/users/{}/roles/{}",
        partner.id,
        namesake.user.id,
        admin.role("reader").id
    );
    admin.call("PUT", &on_domain, json!(null));
    let credential = admin.application_credential(&account, json!({}));
    let values = [
        ("<URL>", &keystone.origin()),
        ("<USER>", &account.user.name),
        ("<USER_ID>", &account.user.id),
        ("<PASSWORD>", &account.password),
        ("<PROJECT>", &account.project.name),
        ("<PROJECT_ID>", &account.project.id),
        ("<OTHER>", &other.name),
        ("<OTHER_ID>", &other.id),
        ("<PARTNER>", &partner.name),
        ("<PARTNER_ID>", &partner.id),
        ("<PARTNER_PASSWORD>", &namesake.password),
        ("<CREDENTIAL>", &credential.id),
        ("<SECRET>", &credential.secret),
        ("<TOKEN>", &admin.token(&account)),
    ];
    let fill = |text: &str| {
        values.iter().fold(text.to_owned(), |text, (name, value)| text.replace(name, value))
    };

    // `openstack` spends most of its first start on an index of its plugins, which it keeps here.
    let index = Home::new().files.path("cache");
    fs::create_dir(&index).unwrap();
    for (flags, variables, files) in CASES {
        let mut home = Home::new();
        let (flags, variables) = (fill(flags), fill(variables));
        home.set_all(variables.split_whitespace().filter_map(|pair| pair.split_once('=')));
        for (name, content) in *files {
            home.files.write(name, fill(content));
        }
        let token_of = |command: &mut std::process::Command| {
            let token = Run::of(command.args(flags.split_whitespace())).success().stdout;
            let body = admin.inspect(token.trim()).unwrap();
            ["user", "project", "domain"].map(|part| text(&body[part]["id"]))
        };
        let mut openstack = home.command(tool("openstack"));
        let theirs = token_of(
            openstack
                .env("XDG_CACHE_HOME", &index)
                .args(["token", "issue", "-f", "value", "-c", "id"]),
        );
        assert_eq!(
            token_of(home.command("kubectl-keystone").arg("token")),
            theirs,
            "{flags} {variables}"
        );
    }
}
