//! Refresh tokens, with Apache's mod_auth_openidc checking each access token at the provider.

use std::process::Stdio;

use keystone_stack::{Authority, Federation, Home, Running, browser, free_port};

use super::{apache, assert_kubectl_works_over_three_renewals};

#[test]
#[ignore = "run by .ci/real-parts"]
fn one_device_login_serves_every_renewal() {
    let (federation, mut home, public) =
        (Federation::shared(), Home::new(), apache::public_folder());
    let (port, pair, ca) =
        (free_port(), Authority::shared().issue("provider"), public.path().join("ca.pem"));
    std::fs::write(&ca, Authority::shared().pem()).unwrap();
    // The module speaks only https to a provider, so Apache stands before that too.
    let config = format!(
        "Listen 127.0.0.1:{port}\n<VirtualHost 127.0.0.1:{port}>\nSSLEngine on\nSSLCertificateFile {}\n\
         SSLCertificateKeyFile {}\nProxyPass / {}/\n</VirtualHost>\n\
         OIDCCABundlePath {}\nOIDCCryptoPassphrase throw-away\nOIDCOAuthClientID keystone\nOIDCOAuthClientSecret front-secret\n\
         OIDCOAuthIntrospectionEndpoint https://127.0.0.1:{port}/introspect\nOIDCOAuthTokenExpiryClaim exp absolute mandatory",
        pair.cert,
        pair.key,
        federation.provider_url,
        ca.display(),
    );
    home.set_all(federation.openrc("v3oidcdeviceauthz"))
        .unset("OS_PROJECT_NAME")
        .set("OS_OPENID_SCOPE", "openid offline_access");
    let _apache = apache::start(&mut home, "openid", &config, "AuthType oauth20");

    let login = Running::start(home.command("kubectl-keystone").arg("login").stdin(Stdio::null()));
    browser::log_in(&browser::printed_url(&login), &[]);
    login.finish().success();
    assert_kubectl_works_over_three_renewals(&home, Federation::USER);
    home.plugin(&["logout"]).failure(0, &["Revoked the refresh token"]);
    home.plugin(&["token", "--os-auth-type=v3oidcaccesstoken", "--os-access-token=forged"])
        .failure(1, &["401"]);
}
