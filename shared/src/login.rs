//! What a login request says: who is asking, and for which scope.

use secrecy::{ExposeSecret, SecretString};
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum DomainRef {
    Id(String),
    Name(String),
}

/// A user or a project. A name is unique only within its domain.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Ref {
    Id(String),
    Name { name: String, domain: DomainRef },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Scope {
    Project(Ref),
    Domain(DomainRef),
    System,
    Trust(String),
}

/// One authentication method. A multi-factor login sends several.
#[derive(Debug, Clone)]
pub enum Credential {
    Password { user: Ref, password: SecretString },
    Totp { user: Ref, passcode: SecretString },
    Token(SecretString),
    ApplicationCredentialId { id: String, secret: SecretString },
    ApplicationCredentialName { name: String, user: Ref, secret: SecretString },
}

impl Ref {
    fn json(&self) -> Value {
        match self {
            Self::Id(id) => json!({ "id": id }),
            Self::Name { name, domain } => json!({ "name": name, "domain": domain }),
        }
    }
}

impl Scope {
    fn json(&self) -> Value {
        match self {
            Self::Project(project) => json!({ "project": project.json() }),
            Self::Domain(domain) => json!({ "domain": domain }),
            Self::System => json!({ "system": { "all": true } }),
            Self::Trust(id) => json!({ "OS-TRUST:trust": { "id": id } }),
        }
    }
}

const APPLICATION_CREDENTIAL: &str = "application_credential";

impl Credential {
    /// Keystone's name for the method.
    pub fn method(&self) -> &'static str {
        match self {
            Self::Password { .. } => "password",
            Self::Totp { .. } => "totp",
            Self::Token(_) => "token",
            Self::ApplicationCredentialId { .. } | Self::ApplicationCredentialName { .. } => {
                APPLICATION_CREDENTIAL
            }
        }
    }

    pub fn secret(&self) -> &SecretString {
        match self {
            Self::Password { password: secret, .. }
            | Self::Totp { passcode: secret, .. }
            | Self::Token(secret)
            | Self::ApplicationCredentialId { secret, .. }
            | Self::ApplicationCredentialName { secret, .. } => secret,
        }
    }

    fn json(&self) -> Value {
        let secret = self.secret().expose_secret();
        let user_with = |user: &Ref, field: &str| {
            let mut user = user.json();
            user[field] = secret.into();
            json!({ "user": user })
        };
        match self {
            Self::Password { user, .. } => user_with(user, "password"),
            Self::Totp { user, .. } => user_with(user, "passcode"),
            Self::Token(_) => json!({ "id": secret }),
            Self::ApplicationCredentialId { id, .. } => json!({ "id": id, "secret": secret }),
            Self::ApplicationCredentialName { name, user, .. } => {
                json!({ "name": name, "user": user.json(), "secret": secret })
            }
        }
    }
}

pub(crate) fn request_body(credentials: &[Credential], scope: Option<&Scope>) -> Value {
    let methods: Vec<_> = credentials.iter().map(Credential::method).collect();
    let mut auth = json!({ "identity": { "methods": methods } });
    for credential in credentials {
        auth["identity"][credential.method()] = credential.json();
    }
    // An application credential has its own scope, and Keystone refuses a login that names one.
    if let Some(scope) = scope.filter(|_| !methods.contains(&APPLICATION_CREDENTIAL)) {
        auth["scope"] = scope.json();
    }
    json!({ "auth": auth })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn debug_output_holds_no_secret() {
        let credential =
            Credential::Password { user: Ref::Id("u".into()), password: "hunter2".into() };
        assert!(!format!("{credential:?}").contains("hunter2"));
    }

    #[test]
    fn an_application_credential_sends_no_scope() {
        let credential = Credential::ApplicationCredentialId { id: "a".into(), secret: "s".into() };
        assert_eq!(
            request_body(&[credential], Some(&Scope::System)),
            json!({ "auth": { "identity": {
                "methods": ["application_credential"],
                "application_credential": { "id": "a", "secret": "s" },
            } } })
        );
    }
}
