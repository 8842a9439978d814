//! What Keystone says of a token, its user's groups and its user's projects.

use chrono::{DateTime, NaiveDateTime, TimeDelta, Utc};
use secrecy::SecretString;
use serde::de::{Error as _, IgnoredAny};
use serde::{Deserialize, Deserializer, Serialize};

#[derive(Debug, Clone)]
pub struct Token {
    pub id: SecretString,
    pub info: TokenInfo,
    /// Keystone's clock when it answered, from the `Date` header.
    pub server_time: Option<DateTime<Utc>>,
}

impl Token {
    /// The life left at receipt, by Keystone's own clock where it gave one, else by `local_now`.
    pub fn life(&self, local_now: DateTime<Utc>) -> TimeDelta {
        self.info.expires_at - self.server_time.unwrap_or(local_now)
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct TokenInfo {
    pub user: User,
    #[serde(deserialize_with = "timestamp")]
    pub expires_at: DateTime<Utc>,
    #[serde(default, deserialize_with = "loose_timestamp")]
    pub issued_at: Option<DateTime<Utc>>,
    #[serde(default)]
    pub methods: Vec<String>,
    /// The first names this token in logs; a second names the token that it was rescoped from.
    #[serde(default)]
    pub audit_ids: Vec<String>,
    /// Implied roles included. Empty for an unscoped token.
    #[serde(default)]
    pub roles: Vec<Role>,
    pub project: Option<Project>,
    pub domain: Option<Domain>,
    pub system: Option<IgnoredAny>,
    #[serde(rename = "OS-TRUST:trust")]
    pub trust: Option<Trust>,
    pub application_credential: Option<ApplicationCredential>,
    #[serde(rename = "OS-OAUTH1")]
    pub oauth1: Option<IgnoredAny>,
    /// Present when the token is bound to a client certificate.
    pub oauth2_credential: Option<IgnoredAny>,
}

impl TokenInfo {
    /// Whether it comes from a trust, an application credential or OAuth. A confined token does.
    pub fn is_delegated(&self) -> bool {
        self.trust.is_some() || self.application_credential.is_some() || self.oauth1.is_some()
    }

    /// Whether it is of a trust from its user to the same user, without impersonation. Such a token
    /// stands for that user in one project, and cannot be rescoped.
    pub fn is_confined(&self) -> bool {
        let is_own = |trust: &Trust| {
            !trust.impersonation
                && trust.trustor_user.id == self.user.id
                && trust.trustee_user.id == self.user.id
        };
        let delegating = ["application_credential", "ec2credential", "oauth1"];
        self.trust.as_ref().is_some_and(is_own)
            && !self.methods.iter().any(|it| delegating.contains(&&**it))
            && self.application_credential.is_none()
            && self.oauth1.is_none()
    }

    /// Whether it is of a trust that lets one user pass for another.
    pub fn impersonates(&self) -> bool {
        self.trust.iter().any(|it| it.impersonation && it.trustor_user.id != it.trustee_user.id)
    }

    /// The roles' names. Each Keystone process has its own order, which would split caches.
    pub fn sorted_roles(&self) -> Vec<String> {
        let mut roles: Vec<String> = self.roles.iter().map(|role| role.name.clone()).collect();
        roles.sort();
        roles
    }

    /// Whether the token is good only for certain OpenStack API calls.
    pub fn has_access_rules(&self) -> bool {
        self.application_credential
            .as_ref()
            .is_some_and(|credential| credential.access_rules.is_some())
    }
}

#[derive(Debug, Clone, Deserialize)]
pub struct User {
    pub id: String,
    pub name: String,
    pub domain: Domain,
    #[serde(rename = "OS-FEDERATION")]
    pub federation: Option<Federation>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Federation {
    #[serde(default)]
    pub groups: Vec<Id>,
    pub identity_provider: Option<Id>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Id {
    pub id: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Domain {
    pub id: String,
    pub name: String,
}

/// A project, with the domain that owns it.
#[derive(Debug, Clone, Deserialize)]
pub struct Project {
    pub id: String,
    pub name: String,
    pub domain: Domain,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Role {
    #[serde(default)]
    pub id: String,
    pub name: String,
}

/// The trust that a token is of. With `impersonation`, the token's user is the trustor.
#[derive(Debug, Clone, Deserialize)]
pub struct Trust {
    pub id: String,
    pub impersonation: bool,
    pub trustor_user: Id,
    pub trustee_user: Id,
}

#[derive(Debug, Clone, Deserialize)]
pub struct ApplicationCredential {
    pub id: String,
    pub access_rules: Option<IgnoredAny>,
}

#[derive(Debug, Clone, Default, Deserialize)]
pub struct Groups {
    pub groups: Vec<Group>,
    /// Keystone's `list_limit` cut the list. Its next page repeats the first, so none is fetched.
    #[serde(default)]
    pub truncated: bool,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Group {
    pub id: String,
    pub name: String,
    pub domain_id: String,
    /// Present if the membership comes from a federation mapping.
    pub membership_expires_at: Option<IgnoredAny>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct ListedProject {
    pub id: String,
    pub name: String,
    pub domain_id: Option<String>,
}

/// An entry of the catalog.
#[derive(Debug, Clone, Deserialize)]
pub struct Service {
    #[serde(rename = "type")]
    pub kind: String,
    #[serde(default)]
    pub endpoints: Vec<ServiceEndpoint>,
}

#[derive(Debug, Clone, Deserialize)]
pub struct ServiceEndpoint {
    pub url: String,
    pub interface: String,
    pub region_id: Option<String>,
}

/// A trust as Keystone lists it, which is without its roles.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredTrust {
    pub id: String,
    pub trustor_user_id: String,
    pub trustee_user_id: String,
    pub project_id: Option<String>,
    pub impersonation: bool,
    pub remaining_uses: Option<u64>,
    pub redelegation_count: Option<u64>,
    #[serde(default, deserialize_with = "optional_timestamp")]
    pub expires_at: Option<DateTime<Utc>>,
}

fn optional_timestamp<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<DateTime<Utc>>, D::Error> {
    #[derive(Deserialize)]
    struct Time(#[serde(deserialize_with = "timestamp")] DateTime<Utc>);
    Ok(Option::deserialize(deserializer)?.map(|Time(time)| time))
}

/// Some Keystones leave the zone out; their times are UTC.
fn parse_time(text: &str) -> chrono::ParseResult<DateTime<Utc>> {
    text.parse().or_else(|_| text.parse().map(|time: NaiveDateTime| time.and_utc()))
}

fn loose_timestamp<'de, D: Deserializer<'de>>(from: D) -> Result<Option<DateTime<Utc>>, D::Error> {
    Ok(Option::<String>::deserialize(from)?.and_then(|text| parse_time(&text).ok()))
}

fn timestamp<'de, D: Deserializer<'de>>(from: D) -> Result<DateTime<Utc>, D::Error> {
    parse_time(&String::deserialize(from)?).map_err(D::Error::custom)
}
