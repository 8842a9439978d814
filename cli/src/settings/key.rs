//! The table of settings. One name gives the key in a file, the variable and the flag.

/// What a setting is about, which decides how it is shown, pinned and cached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Topic {
    /// Who logs in, and where.
    Identity,
    /// What the token is for.
    Scope,
    /// How the login is done; another value gives the same identity.
    Detail,
    /// How Keystone, or the issuer, is reached.
    Connection,
    /// What shows that it is them.
    Proof,
}

/// The harm that a value can do, which decides where it may come from and go. Every row states it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Risk {
    Plain,
    /// It is never shown or written down, and goes only to the destinations of its own source.
    Secret,
    /// It prints a secret, and a file that was only found in the working folder may not name it.
    Command,
    /// Secrets or tokens are sent there.
    Destination,
}

macro_rules! keys {
    ($($key:ident $name:literal $topic:ident $risk:ident $value:literal $help:literal)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[expect(clippy::enum_variant_names, reason = "named after OpenStack's settings")]
        pub enum Key { $($key),* }

        impl Key {
            pub const ALL: &[Self] = &[$(Self::$key),*];

            /// The long flag, without its dashes.
            pub fn long(self) -> &'static str {
                match self { $(Self::$key => $name),* }
            }

            pub fn topic(self) -> Topic {
                match self { $(Self::$key => Topic::$topic),* }
            }

            pub fn risk(self) -> Risk {
                match self { $(Self::$key => Risk::$risk),* }
            }

            pub fn value_name(self) -> &'static str {
                match self { $(Self::$key => $value),* }
            }

            pub fn help(self) -> &'static str {
                match self { $(Self::$key => $help),* }
            }
        }
    };
}

keys! {
    AuthUrl "os-auth-url" Identity Destination "URL" "Keystone's URL"
    AuthType "os-auth-type" Detail Plain "TYPE" "Login method; inferred from the credential if unset"
    AuthMethods "os-auth-methods" Detail Plain "LIST" "Methods of v3multifactor, such as v3password,v3totp"
    RegionName "os-region-name" Detail Plain "NAME" "Region, where the cloud's settings differ by region"
    Username "os-username" Identity Plain "NAME" "User's name"
    UserId "os-user-id" Identity Plain "ID" "User's id"
    UserDomainName "os-user-domain-name" Identity Plain "NAME" "Name of the user's domain"
    UserDomainId "os-user-domain-id" Identity Plain "ID" "Id of the user's domain"
    Password "os-password" Proof Secret "SECRET" "Password; other users can see a flag, so prefer OS_PASSWORD"
    PasswordCommand "os-password-command" Proof Command "COMMAND" "A command that prints the password"
    Passcode "os-passcode" Proof Secret "SECRET" "One-time passcode (TOTP)"
    PasscodeCommand "os-passcode-command" Proof Command "COMMAND" "A command that prints the passcode"
    Token "os-token" Proof Secret "SECRET" "A Keystone token that you already have"
    TokenCommand "os-token-command" Proof Command "COMMAND" "A command that prints a Keystone token"
    ApplicationCredentialId "os-application-credential-id" Identity Plain "ID" "Application credential's id"
    ApplicationCredentialName "os-application-credential-name" Identity Plain "NAME" "Application credential's name; needs its user"
    ApplicationCredentialSecret "os-application-credential-secret" Proof Secret "SECRET" "Application credential's secret"
    ApplicationCredentialSecretCommand "os-application-credential-secret-command" Proof Command "COMMAND" "A command that prints the application credential's secret"
    ProjectName "os-project-name" Scope Plain "NAME" "Project's name"
    ProjectId "os-project-id" Scope Plain "ID" "Project's id"
    ProjectDomainName "os-project-domain-name" Scope Plain "NAME" "Name of the project's domain"
    ProjectDomainId "os-project-domain-id" Scope Plain "ID" "Id of the project's domain"
    DomainName "os-domain-name" Scope Plain "NAME" "With a project, the domain of user and project; without, the scope"
    DomainId "os-domain-id" Scope Plain "ID" "The same, by id"
    DefaultDomainName "os-default-domain-name" Scope Plain "NAME" "Domain of a user or project that has none"
    DefaultDomainId "os-default-domain-id" Scope Plain "ID" "The same, by id [default: default]"
    SystemScope "os-system-scope" Scope Plain "all" "Scope the token to the whole deployment"
    TrustId "os-trust-id" Scope Plain "ID" "Scope the token to a trust"
    IdentityProvider "os-identity-provider" Identity Plain "NAME" "Federation: the identity provider's name in Keystone"
    Protocol "os-protocol" Identity Plain "NAME" "Federation: the protocol's name in Keystone"
    ClientId "os-client-id" Identity Plain "ID" "OIDC client id"
    ClientSecret "os-client-secret" Proof Secret "SECRET" "OIDC client secret"
    ClientSecretCommand "os-client-secret-command" Proof Command "COMMAND" "A command that prints the OIDC client secret"
    DiscoveryEndpoint "os-discovery-endpoint" Detail Destination "URL" "OIDC discovery document"
    AccessTokenEndpoint "os-access-token-endpoint" Detail Destination "URL" "OIDC token endpoint; beats discovery"
    DeviceAuthorizationEndpoint "os-device-authorization-endpoint" Detail Destination "URL" "OIDC device endpoint; beats discovery"
    OpenidScope "os-openid-scope" Detail Plain "SCOPES" "OIDC scopes [default: openid profile]"
    AccessTokenType "os-access-token-type" Detail Plain "FIELD" "Which of the provider's tokens Keystone gets [default: access_token]"
    AccessToken "os-access-token" Proof Secret "SECRET" "An OIDC access token that you already have"
    AccessTokenCommand "os-access-token-command" Proof Command "COMMAND" "A command that prints an OIDC access token"
    IdpOtpKey "os-idp-otp-key" Detail Plain "FIELD" "Form field in which the provider wants a one-time password"
    Code "os-code" Proof Secret "SECRET" "OIDC authorization code"
    CodeCommand "os-code-command" Proof Command "COMMAND" "A command that prints an OIDC authorization code"
    RedirectUri "os-redirect-uri" Detail Plain "URL" "OIDC redirect URI"
    CodeChallengeMethod "os-code-challenge-method" Detail Plain "METHOD" "PKCE method: S256 or plain"
    RedirectHost "os-redirect-host" Detail Plain "HOST" "WebSSO: where the browser returns [default: localhost]"
    RedirectPort "os-redirect-port" Detail Plain "PORT" "WebSSO: the port there [default: 9990]"
    LoginTimeout "os-login-timeout" Detail Plain "SECONDS" "How long to wait at a prompt or for the browser [default: 300]"
    Oauth2Endpoint "os-oauth2-endpoint" Identity Destination "URL" "Keystone's OAuth 2.0 token endpoint"
    Oauth2ClientId "os-oauth2-client-id" Identity Plain "ID" "OAuth 2.0 client id"
    Oauth2ClientSecret "os-oauth2-client-secret" Proof Secret "SECRET" "OAuth 2.0 client secret"
    Oauth2ClientSecretCommand "os-oauth2-client-secret-command" Proof Command "COMMAND" "A command that prints the OAuth 2.0 client secret"
    IssuerUrl "os-issuer-url" Connection Destination "URL" "Give a cluster a token from this issuer, and never Keystone's"
    Cacert "os-cacert" Connection Plain "FILE" "CA certificates to trust, in place of the system's"
    Cert "os-cert" Connection Plain "FILE" "Client certificate"
    KeyFile "os-key" Connection Plain "FILE" "Client certificate's key"
    Insecure "insecure" Connection Plain "BOOL" "Do not verify Keystone's certificate"
    Timeout "timeout" Connection Plain "SECONDS" "How long one request may take [default: 15]"
}

/// An id and its name, which are one setting.
pub type Pair = (Key, Key);

pub const USER: Pair = (Key::UserId, Key::Username);
pub const USER_DOMAIN: Pair = (Key::UserDomainId, Key::UserDomainName);
pub const PROJECT: Pair = (Key::ProjectId, Key::ProjectName);
pub const PROJECT_DOMAIN: Pair = (Key::ProjectDomainId, Key::ProjectDomainName);
pub const DOMAIN: Pair = (Key::DomainId, Key::DomainName);
pub const DEFAULT_DOMAIN: Pair = (Key::DefaultDomainId, Key::DefaultDomainName);
pub const CREDENTIAL: Pair = (Key::ApplicationCredentialId, Key::ApplicationCredentialName);
pub const PAIRS: [Pair; 7] =
    [USER, USER_DOMAIN, PROJECT, PROJECT_DOMAIN, DOMAIN, DEFAULT_DOMAIN, CREDENTIAL];

/// Each of these names a token's scope, which excludes the others.
pub const SCOPES: [&[Key]; 3] = [&[PROJECT.0, PROJECT.1], &[Key::SystemScope], &[Key::TrustId]];

/// The tokens that say who logs in, with no user's name beside them.
pub const SUPPLIED_TOKENS: [Key; 2] = [Key::Token, Key::AccessToken];

/// The settings that name one of Keystone's users.
pub const USER_KEYS: &[Key] = &[USER.0, USER.1, USER_DOMAIN.0, USER_DOMAIN.1];

/// Each secret, and the command that may print it.
const COMMANDS: [(Key, Key); 8] = [
    (Key::Password, Key::PasswordCommand),
    (Key::Passcode, Key::PasscodeCommand),
    (Key::Token, Key::TokenCommand),
    (Key::ApplicationCredentialSecret, Key::ApplicationCredentialSecretCommand),
    (Key::ClientSecret, Key::ClientSecretCommand),
    (Key::AccessToken, Key::AccessTokenCommand),
    (Key::Code, Key::CodeCommand),
    (Key::Oauth2ClientSecret, Key::Oauth2ClientSecretCommand),
];

impl Key {
    /// The id and name that this key is one of, or else this key twice.
    pub fn pair(self) -> Pair {
        let is_own = |&(id, name): &Pair| self == id || self == name;
        PAIRS.into_iter().find(is_own).unwrap_or((self, self))
    }

    /// The key in clouds.yaml, such as `project_name`.
    pub fn name(self) -> String {
        name_of(self.long())
    }

    pub fn variable(self) -> String {
        variable_of(&self.name())
    }

    pub fn is_secret(self) -> bool {
        self.risk() == Risk::Secret
    }

    /// Whether it is a secret or a secret's command, and so may be used only where its source says.
    pub fn is_bound(self) -> bool {
        matches!(self.risk(), Risk::Secret | Risk::Command)
    }

    /// Whether it is a secret that is the same at every login.
    pub fn is_lasting(self) -> bool {
        matches!(
            self,
            Self::Password
                | Self::ApplicationCredentialSecret
                | Self::ClientSecret
                | Self::Oauth2ClientSecret
        )
    }

    /// The command that prints this secret.
    pub fn command(self) -> Option<Self> {
        let row = COMMANDS.into_iter().find(|(secret, _)| *secret == self);
        row.map(|(_, command)| command)
    }

    /// The secret that this command prints. Any other key gives itself.
    pub fn subject(self) -> Self {
        let row = COMMANDS.into_iter().find(|(_, command)| *command == self);
        row.map_or(self, |(secret, _)| secret)
    }

    /// Older spellings of [`long`](Self::long), which count where the usual one is absent.
    pub fn aliases(self) -> &'static [&'static str] {
        match self {
            Self::AuthType => &["os-auth-plugin"],
            Self::Username => &["os-user-name"],
            Self::Token => &["os-auth-token"],
            Self::ProjectName => &["os-tenant-name"],
            Self::ProjectId => &["os-tenant-id"],
            Self::DefaultDomainId => &["os-default-domain"],
            Self::Code => &["os-authorization-code"],
            Self::OpenidScope => &["os-scope"],
            Self::Timeout => &["os-api-timeout"],
            _ => &[],
        }
    }

    /// The usual spelling, then the older ones.
    pub fn spellings(self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.long()).chain(self.aliases().iter().copied())
    }
}

pub fn name_of(long: &str) -> String {
    long.trim_start_matches("os-").replace('-', "_")
}

/// Whether `name` is what [`name_of`] gives, in any case. A cache hit asks this hundreds of times.
pub fn is_name_of(long: &str, name: &str) -> bool {
    let long = long.strip_prefix("os-").unwrap_or(long);
    let is_same = |(a, b): (u8, u8)| a == b.to_ascii_lowercase() || (a, b) == (b'-', b'_');
    long.len() == name.len() && long.bytes().zip(name.bytes()).all(is_same)
}

/// The variable for a key of clouds.yaml.
pub fn variable_of(name: &str) -> String {
    format!("OS_{}", name.to_ascii_uppercase())
}
