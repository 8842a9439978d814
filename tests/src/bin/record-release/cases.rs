//! The logins to record. `<NAME>` stands for a value of the cloud that `logins.rs` sets up.

pub struct Case {
    pub name: &'static str,
    /// Groups of variables, each split at `;`.
    pub variables: &'static [&'static str],
    pub files: &'static [(&'static str, &'static str)],
    /// More lines to replay, beside those that every login gets.
    pub lines: &'static [&'static str],
}

const fn case(name: &'static str, variables: &'static [&'static str]) -> Case {
    Case { name, variables, files: &[], lines: &[] }
}

const URL: &str = "OS_AUTH_URL=<URL>";
const USER: &str = "OS_USERNAME=<USER>;OS_USER_DOMAIN_NAME=Default;OS_PASSWORD=<PASSWORD>";
const PROJECT: &str = "OS_PROJECT_NAME=research;OS_PROJECT_DOMAIN_NAME=Default";
const PROVIDER: &str = "OS_IDENTITY_PROVIDER=campus;OS_PROTOCOL=openid";
const CLIENT: &str =
    "OS_CLIENT_ID=<CLIENT>;OS_CLIENT_SECRET=<CLIENT_SECRET>;OS_DISCOVERY_ENDPOINT=<DISCOVERY>";

const CLOUDS: &str = "\
clouds:
  work:
    auth:
      auth_url: <URL>
      username: <USER>
      project_name: research
      domain_name: Default
    cacert: ~/ca.pem
    region_name: RegionOne
";
const SECURE: &str = "clouds: {work: {auth: {password: <PASSWORD>}}}\n";

#[rustfmt::skip]
pub const LOGINS: &[Case] = &[
    Case {
        lines: &[
            "OS_USERNAME= OS_USER_NAME=<USER> OS_PROJECT_NAME= OS_TENANT_NAME=research OS_AUTH_PLUGIN=password kubectl-keystone token",
            "OS_USERNAME= OS_PROJECT_NAME= kubectl-keystone token --os-user-name <USER> --os-tenant-name research",
            "env -i KUBECTL_KEYSTONE_UNCONFINED=1 HOME=$HOME PATH=$PATH HTTP_PROXY=$HTTP_PROXY client-keystone-auth --keystone-url <URL> --domain-name Default --user-name <USER> --project-name research --password <PASSWORD>",
        ],
        ..case("password", &[URL, USER, PROJECT])
    },
    case("keyring", &[URL, USER, PROJECT, "KUBECTL_KEYSTONE_CACHE=keyring"]),
    Case {
        files: &[("ca.pem", "<CA>"), ("mine.yaml", CLOUDS), ("secrets/mine.yaml", SECURE)],
        ..case("clouds-yaml", &["OS_CLOUD=work;OS_CLIENT_CONFIG_FILE=mine.yaml;OS_CLIENT_SECURE_FILE=secrets/mine.yaml;KUBECTL_KEYSTONE_CACHE_DIR=~/tokens"])
    },
    Case {
        lines: &["OS_PASSWORD= kubectl-keystone login"],
        ..case("remembered", &[URL, USER, PROJECT, "KUBECTL_KEYSTONE_CACHE=file"])
    },
    Case {
        files: &[("ca.pem", "<CA>")],
        ..case("cluster-token", &[URL, USER, PROJECT, "OS_ISSUER_URL=<ISSUER>;OS_CACERT=ca.pem"])
    },
    case("ids", &[URL, USER, PROJECT, "OS_USER_ID=<USER_ID>;OS_TENANT_ID=<PROJECT_ID>"]),
    case("default-domain", &["OS_AUTH_URL=<ORIGIN>/identity;OS_USERNAME=<USER>;OS_PASSWORD=<PASSWORD>;OS_PROJECT_NAME=research"]),
    case("unscoped", &[URL, USER]),
    case("domain-scope", &[URL, USER, "OS_DOMAIN_ID=default"]),
    case("system-scope", &[URL, USER, "OS_SYSTEM_SCOPE=all"]),
    case("trust", &[URL, USER, "OS_TRUST_ID=<TRUST>"]),
    case("totp", &[URL, USER, PROJECT, "OS_USERNAME=<MFA_USER>;OS_PASSWORD=<MFA_PASSWORD>;OS_PASSCODE=<PASSCODE>;OS_AUTH_TYPE=v3totp"]),
    case("multifactor", &[URL, USER, PROJECT, "OS_USERNAME=<MFA_USER>;OS_PASSWORD=<MFA_PASSWORD>;OS_PASSCODE=<PASSCODE>;OS_AUTH_TYPE=v3multifactor;OS_AUTH_METHODS=v3totp,v3password"]),
    case("credential-id", &[URL, "OS_APPLICATION_CREDENTIAL_ID=<CREDENTIAL_ID>;OS_APPLICATION_CREDENTIAL_SECRET=<SECRET>"]),
    case("credential-name", &[URL, USER, "OS_AUTH_TYPE=v3applicationcredential;OS_APPLICATION_CREDENTIAL_NAME=<CREDENTIAL>;OS_APPLICATION_CREDENTIAL_SECRET=<SECRET>"]),
    case("token", &[URL, "OS_TOKEN=<TOKEN>"]),
    case("token-rescoped", &[URL, PROJECT, "OS_AUTH_TOKEN=<UNSCOPED_TOKEN>"]),
    case("oauth2", &[URL, "OS_AUTH_TYPE=v3oauth2clientcredential;OS_OAUTH2_CLIENT_ID=<CREDENTIAL_ID>;OS_OAUTH2_CLIENT_SECRET=<SECRET>;OS_OAUTH2_ENDPOINT=<URL>/OS-OAUTH2/token"]),
    case("oidc-access-token", &[URL, PROJECT, PROVIDER, "OS_AUTH_TYPE=v3oidcaccesstoken;OS_ACCESS_TOKEN=<ACCESS_TOKEN>"]),
    case("oidc-password", &[URL, PROJECT, PROVIDER, CLIENT, "OS_AUTH_TYPE=v3oidcpassword;OS_USERNAME=fred;OS_PASSWORD=<PROVIDER_PASSWORD>"]),
    case("oidc-client", &[URL, PROJECT, PROVIDER, CLIENT, "OS_AUTH_TYPE=v3oidcclientcredentials"]),
    case("oidc-code", &[URL, PROJECT, PROVIDER, CLIENT, "OS_AUTH_TYPE=v3oidcauthcode;OS_REDIRECT_URI=http://localhost:<PORT>/back"]),
    case("oidc-device", &[URL, PROJECT, PROVIDER, CLIENT, "OS_AUTH_TYPE=v3oidcdeviceauthz"]),
    case("websso", &[URL, PROJECT, PROVIDER, "OS_AUTH_TYPE=v3websso;OS_REDIRECT_PORT=<PORT>;OS_USERNAME=fred"]),
];

/// Logins that Keystone or the provider refuses.
#[rustfmt::skip]
pub const REFUSALS: &[Case] = &[
    case("refused-password", &[URL, USER, PROJECT, "OS_PASSWORD=wrong"]),
    case("refused-multifactor", &[URL, USER, PROJECT, "OS_PASSWORD=wrong;OS_PASSCODE=123456;OS_AUTH_TYPE=v3multifactor"]),
    case("refused-credential", &[URL, "OS_APPLICATION_CREDENTIAL_ID=<CREDENTIAL_ID>;OS_APPLICATION_CREDENTIAL_SECRET=wrong"]),
    case("refused-oidc-password", &[URL, PROJECT, PROVIDER, CLIENT, "OS_AUTH_TYPE=v3oidcpassword;OS_USERNAME=fred;OS_PASSWORD=wrong;OS_ACCESS_TOKEN_ENDPOINT=<PROVIDER_URL>/token"]),
];
