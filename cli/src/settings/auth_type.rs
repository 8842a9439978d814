//! The login methods: their names, the settings that each uses, and which one a user means.

use super::key::{CREDENTIAL, Key, Topic, USER};
use super::layer::{Layer, Value};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AuthType {
    Password,
    Totp,
    Multifactor,
    ApplicationCredential,
    Token,
    Oauth2ClientCredential,
    OidcAccessToken,
    OidcPassword,
    OidcClientCredentials,
    OidcAuthCode,
    OidcDeviceAuthz,
    WebSso,
}

impl AuthType {
    pub const ALL: [Self; 12] = [
        Self::Password,
        Self::Totp,
        Self::Multifactor,
        Self::ApplicationCredential,
        Self::Token,
        Self::Oauth2ClientCredential,
        Self::OidcAccessToken,
        Self::OidcPassword,
        Self::OidcClientCredentials,
        Self::OidcAuthCode,
        Self::OidcDeviceAuthz,
        Self::WebSso,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Password => "v3password",
            Self::Totp => "v3totp",
            Self::Multifactor => "v3multifactor",
            Self::ApplicationCredential => "v3applicationcredential",
            Self::Token => "v3token",
            Self::Oauth2ClientCredential => "v3oauth2clientcredential",
            Self::OidcAccessToken => "v3oidcaccesstoken",
            Self::OidcPassword => "v3oidcpassword",
            Self::OidcClientCredentials => "v3oidcclientcredentials",
            Self::OidcAuthCode => "v3oidcauthcode",
            Self::OidcDeviceAuthz => "v3oidcdeviceauthz",
            Self::WebSso => "v3websso",
        }
    }

    /// The `v3` is optional, and so are the underscores of `application_credential`.
    fn named(name: &str) -> Option<Self> {
        let name = name.trim().to_ascii_lowercase().replace('_', "");
        Self::ALL
            .into_iter()
            .find(|known| known.name()[2..] == *name.trim_start_matches("v3"))
    }

    pub(super) fn parse(value: &Value) -> Result<Self> {
        Self::named(value.text()).ok_or_else(|| {
            let ours = Self::ALL.map(Self::name).join(", ");
            let problem = format!("{:?} is not supported; these are: {ours}", value.text());
            value.invalid(Key::AuthType, problem).with_hint(
                "let the openstack command log in, and pass on its token: \
                 export OS_TOKEN=$(openstack token issue -f value -c id) OS_AUTH_TYPE=v3token",
            )
        })
    }

    /// The method that the credential in `layer` implies, if it names one.
    pub(super) fn implied_by(layer: &Layer, knows_user: bool) -> Option<Self> {
        let (user, password) = (layer.has_either(USER), layer.has(Key::Password));
        if user && password {
            Some(Self::Password)
        } else if layer.has_either(CREDENTIAL) || layer.has(Key::ApplicationCredentialSecret) {
            Some(Self::ApplicationCredential)
        } else if layer.has(Key::Token) {
            Some(Self::Token)
        } else {
            (user || (password && knows_user)).then_some(Self::Password)
        }
    }

    /// Keystone's own users, who prove themselves with a password, a passcode or both.
    pub fn is_local_user(self) -> bool {
        matches!(self, Self::Password | Self::Totp | Self::Multifactor)
    }

    pub fn is_federated(self) -> bool {
        self.is_oidc_grant() || matches!(self, Self::OidcAccessToken | Self::WebSso)
    }

    fn is_oidc_grant(self) -> bool {
        use AuthType::*;
        matches!(
            self,
            OidcPassword | OidcClientCredentials | OidcAuthCode | OidcDeviceAuthz
        )
    }

    /// Keystone refuses a scope with these: the credential has its own.
    pub fn has_fixed_scope(self) -> bool {
        matches!(
            self,
            Self::ApplicationCredential | Self::Oauth2ClientCredential
        )
    }

    /// Whether `key` has any bearing on this method. The others are leftovers, and are dropped.
    pub(super) fn uses(self, key: Key) -> bool {
        use Key::*;
        let names_user = self.is_local_user() || self == Self::ApplicationCredential;
        let in_browser = matches!(
            self,
            Self::OidcAuthCode | Self::OidcDeviceAuthz | Self::WebSso
        );
        match key {
            AuthMethods => self == Self::Multifactor,
            // In a browser login it only keeps one person's accounts apart in the cache.
            Username => names_user || in_browser || self == Self::OidcPassword,
            UserId | UserDomainName | UserDomainId => names_user,
            Password => self.is_local_user() || self == Self::OidcPassword,
            Passcode => self.is_local_user() || self == Self::OidcPassword,
            Token => self == Self::Token,
            ApplicationCredentialId | ApplicationCredentialName | ApplicationCredentialSecret => {
                self == Self::ApplicationCredential
            }
            IdentityProvider | Protocol => self.is_federated(),
            ClientId | ClientSecret | DiscoveryEndpoint | AccessTokenEndpoint | OpenidScope
            | AccessTokenType => self.is_oidc_grant(),
            DeviceAuthorizationEndpoint => self == Self::OidcDeviceAuthz,
            CodeChallengeMethod => matches!(self, Self::OidcAuthCode | Self::OidcDeviceAuthz),
            AccessToken => self == Self::OidcAccessToken,
            IdpOtpKey => self == Self::OidcPassword,
            Code | RedirectUri => self == Self::OidcAuthCode,
            RedirectHost | RedirectPort => self == Self::WebSso,
            Oauth2Endpoint | Oauth2ClientId | Oauth2ClientSecret => {
                self == Self::Oauth2ClientCredential
            }
            _ => key.topic() != Topic::Scope || !self.has_fixed_scope(),
        }
    }

    /// The secrets that the first request carries, which are asked for if they are lacking.
    pub(super) fn secrets(self, settings: &Layer) -> Result<Vec<Key>> {
        Ok(match (self, settings.get(Key::AuthMethods)) {
            (Self::Multifactor, Some(methods)) => factors(methods)?,
            (Self::Multifactor, None) => vec![Key::Password, Key::Passcode],
            (Self::Password | Self::OidcPassword, _) => vec![Key::Password],
            (Self::Totp, _) => vec![Key::Passcode],
            (Self::ApplicationCredential, _) => vec![Key::ApplicationCredentialSecret],
            (Self::Token, _) => vec![Key::Token],
            (Self::Oauth2ClientCredential, _) => vec![Key::Oauth2ClientSecret],
            (Self::OidcAccessToken, _) => vec![Key::AccessToken],
            (Self::OidcClientCredentials, _) => vec![Key::ClientSecret],
            (Self::OidcAuthCode | Self::OidcDeviceAuthz | Self::WebSso, _) => vec![],
        })
    }
}

fn factors(methods: &Value) -> Result<Vec<Key>> {
    let factor = |name: &str| match AuthType::named(name) {
        Some(AuthType::Password) => Ok(Key::Password),
        Some(AuthType::Totp) => Ok(Key::Passcode),
        _ => Err(methods.invalid(
            Key::AuthMethods,
            format!(
                "{:?} is not supported; v3password and v3totp are",
                name.trim()
            ),
        )),
    };
    let mut factors = methods
        .text()
        .split(',')
        .map(factor)
        .collect::<Result<Vec<_>>>()?;
    factors.sort();
    factors.dedup();
    Ok(factors)
}
