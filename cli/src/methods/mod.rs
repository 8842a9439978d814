//! The login methods: for each, a description and a function in [`TABLE`].
//!
//! A function checks its settings before it asks for a secret, and gives a token with the login's
//! scope. A secret that can lock an account must go through [`Attempt::send`].

mod attempt;
mod browser;
mod federation;
mod keystone;
mod listener;
mod oidc;
mod openstack;
mod page;
mod provider;

use keystone_shared::Token;

pub use attempt::Attempt;
pub use keystone::no_access;
pub use provider::revoke_refresh_token;

use crate::error::{Error, Result};
use crate::settings::key::USER_KEYS;
use crate::settings::{AuthType, Key, auth_type};

type LogIn = fn(&mut Attempt) -> Result<Token>;

/// Both count for each of a user's methods, since Keystone may ask for the other.
const FACTOR_KEYS: &[Key] = &[Key::Password, Key::Passcode];
const FEDERATION_KEYS: &[Key] = &[Key::IdentityProvider, Key::Protocol];
const OIDC_KEYS: &[Key] = &[
    Key::ClientId,
    Key::ClientSecret,
    Key::DiscoveryEndpoint,
    Key::AccessTokenEndpoint,
    Key::OpenidScope,
    Key::AccessTokenType,
];
/// In a browser login, the name only keeps one person's accounts apart in the cache.
const BROWSER_KEYS: &[Key] = &[Key::Username];

const PASSWORD: AuthType =
    AuthType { secrets: |_| Ok(vec![Key::Password]), ..local_user(auth_type::PASSWORD) };
const TOTP: AuthType = AuthType { secrets: |_| Ok(vec![Key::Passcode]), ..local_user("v3totp") };
const MULTIFACTOR: &str = "v3multifactor";

/// In the order in which errors list them.
const TABLE: &[(AuthType, LogIn)] = &[
    (PASSWORD, keystone::user),
    (TOTP, keystone::user),
    (
        AuthType {
            keys: &[USER_KEYS, FACTOR_KEYS, &[Key::AuthMethods]],
            secrets: keystone::listed_factors,
            ..local_user(MULTIFACTOR)
        },
        keystone::user,
    ),
    (
        AuthType {
            keys: &[
                USER_KEYS,
                &[
                    Key::ApplicationCredentialId,
                    Key::ApplicationCredentialName,
                    Key::ApplicationCredentialSecret,
                ],
            ],
            required: |settings| match settings.has(Key::ApplicationCredentialId) {
                true => vec![],
                false => vec![Key::ApplicationCredentialId, Key::Username],
            },
            secrets: |_| Ok(vec![Key::ApplicationCredentialSecret]),
            has_fixed_scope: true,
            ..AuthType::named(auth_type::APPLICATION_CREDENTIAL)
        },
        keystone::application_credential,
    ),
    (
        AuthType {
            keys: &[&[Key::Token]],
            required: |_| vec![Key::Token],
            secrets: |_| Ok(vec![Key::Token]),
            ..AuthType::named(auth_type::TOKEN)
        },
        keystone::supplied_token,
    ),
    (
        AuthType {
            keys: &[&[Key::Oauth2Endpoint, Key::Oauth2ClientId, Key::Oauth2ClientSecret]],
            required: |_| vec![Key::Oauth2ClientId],
            secrets: |_| Ok(vec![Key::Oauth2ClientSecret]),
            has_fixed_scope: true,
            ..AuthType::named("v3oauth2clientcredential")
        },
        keystone::oauth2_client,
    ),
    (
        AuthType {
            keys: &[FEDERATION_KEYS, &[Key::AccessToken]],
            required: |_| [&[Key::AccessToken], FEDERATION_KEYS].concat(),
            secrets: |_| Ok(vec![Key::AccessToken]),
            ..AuthType::named("v3oidcaccesstoken")
        },
        federation::access_token,
    ),
    (
        AuthType {
            keys: &[FEDERATION_KEYS, OIDC_KEYS, FACTOR_KEYS, &[Key::Username, Key::IdpOtpKey]],
            required: |_| [&[Key::Username], FEDERATION_KEYS].concat(),
            secrets: |_| Ok(vec![Key::Password]),
            ..AuthType::named("v3oidcpassword")
        },
        oidc::password,
    ),
    (
        AuthType {
            keys: &[FEDERATION_KEYS, OIDC_KEYS],
            required: |_| FEDERATION_KEYS.to_vec(),
            secrets: |_| Ok(vec![Key::ClientSecret]),
            ..AuthType::named("v3oidcclientcredentials")
        },
        oidc::client_credentials,
    ),
    (
        AuthType {
            keys: &[
                FEDERATION_KEYS,
                OIDC_KEYS,
                BROWSER_KEYS,
                &[Key::Code, Key::RedirectUri, Key::CodeChallengeMethod],
            ],
            ..in_browser("v3oidcauthcode")
        },
        oidc::authorization_code,
    ),
    (
        AuthType {
            keys: &[
                FEDERATION_KEYS,
                OIDC_KEYS,
                BROWSER_KEYS,
                &[Key::DeviceAuthorizationEndpoint, Key::CodeChallengeMethod],
            ],
            ..in_browser("v3oidcdeviceauthz")
        },
        oidc::device,
    ),
    (
        AuthType {
            keys: &[FEDERATION_KEYS, BROWSER_KEYS, &[Key::RedirectHost, Key::RedirectPort]],
            ..in_browser("v3websso")
        },
        federation::websso,
    ),
    (AuthType { keys: &[Key::ALL], is_external: true, ..AuthType::named("") }, openstack::log_in),
];

const fn local_user(name: &'static str) -> AuthType {
    AuthType {
        keys: &[USER_KEYS, FACTOR_KEYS],
        required: |_| vec![Key::Username],
        is_local_user: true,
        ..AuthType::named(name)
    }
}

const fn in_browser(name: &'static str) -> AuthType {
    AuthType {
        required: |_| FEDERATION_KEYS.to_vec(),
        needs_browser: true,
        ..AuthType::named(name)
    }
}

/// The methods that the settings may name.
pub fn auth_types() -> Vec<AuthType> {
    TABLE.iter().map(|(auth_type, _)| *auth_type).collect()
}

/// Logs in by the method of the attempt's session.
pub fn log_in(attempt: &mut Attempt) -> Result<Token> {
    let name = attempt.session.login.auth_type.name;
    let row = TABLE.iter().find(|(auth_type, _)| auth_type.name == name);
    let (_, log_in) = row.ok_or_else(|| Error::usage(format!("{name} is not supported")))?;
    log_in(attempt)
}
