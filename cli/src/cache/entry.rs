//! A token, with what is known of it.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};
use keystone_shared::{Domain, Error as ApiError, TlsOptions, Token, TokenInfo};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::key::{Stage, hex_hash};
use super::record::{Facts, Place};
use crate::settings::{Key, Login};

const MAX_MARGIN: TimeDelta = TimeDelta::minutes(5);
/// A clock that is further behind an entry's birth has been set back.
const MAX_CLOCK_STEP: TimeDelta = TimeDelta::seconds(5);

#[derive(Clone, Debug)]
pub struct Entry {
    pub token: SecretString,
    pub metadata: Metadata,
    pub place: Place,
}

/// All that is kept of a token but the token. None of it is secret.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    pub auth_url: String,
    #[serde(with = "StoredTls")]
    pub tls: TlsOptions,
    /// The user gave us this very token, so it is not ours to revoke.
    pub supplied: bool,
    pub user: QualifiedName,
    pub scope: TokenScope,
    pub roles: Vec<String>,
    pub methods: Vec<String>,
    /// By Keystone's clock.
    pub expires_at: DateTime<Utc>,
    #[serde(rename = "local")]
    pub life: Life,
    /// Only for a cluster token, which is never sent to Keystone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster: Option<ClusterTarget>,
    /// Of the Keystone token, which for a cluster token is the one that the issuer got.
    #[serde(default)]
    pub kind: TokenKind,
    /// An entry that lacks it is checked at Keystone before it is confined.
    pub grant: Option<Grant>,
}

/// The last three are copies of a login token that a cluster gets as it is, by the reason.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TokenKind {
    #[default]
    Login,
    Confined,
    Delegated,
    Federated,
    Unconfined,
}

/// What it takes to confine a token.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub role_ids: BTreeSet<String>,
    pub is_delegated: bool,
    pub is_federated: bool,
}

/// Who issues a cluster token, and for which cluster.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterTarget {
    pub issuer: String,
    pub audience: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "TlsOptions")]
pub(super) struct StoredTls {
    ca_file: Option<PathBuf>,
    client_cert: Option<PathBuf>,
    client_key: Option<PathBuf>,
    insecure: bool,
}

/// A user or a project, with the domain that owns it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QualifiedName {
    pub id: String,
    pub name: String,
    pub domain: Domain,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
pub enum TokenScope {
    Project(QualifiedName),
    Domain(Domain),
    System,
    Unscoped,
}

/// A token's life by this machine's clock.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Life {
    pub received_at: DateTime<Utc>,
    pub renew_at: DateTime<Utc>,
    pub ends_at: DateTime<Utc>,
}

impl Entry {
    /// A login token that is not cached yet.
    pub fn new(token: Token, login: &Login, now: DateTime<Utc>) -> Self {
        let info = &token.info;
        let qualified = |id: &str, name: &str, owner: &Domain| QualifiedName {
            id: id.to_owned(),
            name: name.to_owned(),
            domain: owner.clone(),
        };
        let scope = match (&info.project, &info.domain, info.system) {
            (Some(it), ..) => TokenScope::Project(qualified(&it.id, &it.name, &it.domain)),
            (_, Some(it), _) => TokenScope::Domain(it.clone()),
            (.., Some(_)) => TokenScope::System,
            _ => TokenScope::Unscoped,
        };
        let mut life = Life::new(info.expires_at, token.server_time, now);
        if login.settings.has(Key::Token) {
            // No renewal can outlast the token that was given.
            life.renew_at = life.ends_at;
        }
        let metadata = Metadata {
            auth_url: login.endpoint.to_string(),
            tls: login.tls.clone(),
            supplied: false,
            user: qualified(&info.user.id, &info.user.name, &info.user.domain),
            scope,
            roles: info.sorted_roles(),
            methods: info.methods.clone(),
            expires_at: info.expires_at,
            life,
            cluster: None,
            kind: TokenKind::Login,
            grant: Some(Grant::of(info)),
        };
        Self { token: token.id, metadata, place: Place::Nowhere }
    }

    pub fn has_token_of(&self, other: &Self) -> bool {
        self.token.expose_secret() == other.token.expose_secret()
    }
}

impl Metadata {
    pub fn project(&self) -> Option<&QualifiedName> {
        match &self.scope {
            TokenScope::Project(project) => Some(project),
            _ => None,
        }
    }

    /// Whether the plugin got this token from Keystone, and it is no copy of another entry's.
    pub fn is_ours_to_revoke(&self) -> bool {
        matches!(self.kind, TokenKind::Login | TokenKind::Confined)
            && !self.supplied
            && self.cluster.is_none()
    }

    /// Whether this answer to its validation means that the token is dead. A confined one gets 403
    /// once its user has lost one of the roles.
    pub fn is_ended_by(&self, answer: &ApiError) -> bool {
        answer.is_rejection()
            || (self.kind == TokenKind::Confined
                && matches!(answer, ApiError::Refused { status: 403, .. }))
    }

    /// Where among its login's tokens it belongs.
    pub fn stage(&self) -> Stage {
        match (&self.cluster, self.kind) {
            (Some(target), _) => target.stage(),
            (_, TokenKind::Login) => Stage::Login,
            (_, TokenKind::Unconfined) => Stage::Unconfined,
            _ => Stage::Confined,
        }
    }
}

impl Facts for Metadata {
    const EXTENSIONS: [&str; 2] = ["json", "keyring"];
    const SECRET_FIELD: &str = "token";
    const FACTS_FIELD: Option<&str> = Some("facts");

    /// No kind of token may ever pass for another.
    fn belongs_at(&self, stage: &Stage) -> bool {
        *stage == self.stage() || *stage == Stage::Retired
    }

    fn describe(&self) -> String {
        let kind = match (&self.cluster, self.kind) {
            (Some(_), _) => "cluster ",
            (_, TokenKind::Confined) => "confined ",
            _ => "",
        };
        format!("the {kind}token of {}, {}", self.user, self.scope)
    }
}

impl Grant {
    pub fn of(token: &TokenInfo) -> Self {
        Self {
            role_ids: token.roles.iter().map(|role| role.id.clone()).collect(),
            is_delegated: token.is_delegated(),
            is_federated: token.user.federation.is_some(),
        }
    }
}

impl ClusterTarget {
    pub fn stage(&self) -> Stage {
        Stage::Cluster(hex_hash([&*self.issuer, &self.audience]))
    }
}

impl Life {
    pub fn new(
        expires_at: DateTime<Utc>,
        server_time: Option<DateTime<Utc>>,
        now: DateTime<Utc>,
    ) -> Self {
        // The Date header drops the fraction of its second, so a right clock is up to 2 s past it.
        let second = TimeDelta::seconds(1);
        let ends_at = match server_time.map(|server_time| now - server_time) {
            Some(lead) if lead < TimeDelta::zero() || lead > second * 2 => {
                expires_at.checked_add_signed(lead - second).unwrap_or(expires_at)
            }
            _ => expires_at,
        };
        let margin = ((ends_at - now) / 10).clamp(TimeDelta::zero(), MAX_MARGIN);
        Self {
            received_at: now,
            renew_at: (ends_at - margin).trunc_subsecs(0),
            ends_at: ends_at.trunc_subsecs(0),
        }
    }

    pub fn left(&self, now: DateTime<Utc>) -> Duration {
        (self.ends_at - now).to_std().unwrap_or_default()
    }

    /// From its receipt to its end.
    pub fn length(&self) -> Duration {
        self.left(self.received_at)
    }

    /// Then only Keystone can tell how much of it is left.
    pub fn is_clock_set_back(&self, now: DateTime<Utc>) -> bool {
        self.received_at - now > MAX_CLOCK_STEP
    }

    /// Whether the token still works, if only just.
    pub fn is_alive(&self, now: DateTime<Utc>) -> bool {
        !self.is_clock_set_back(now) && now < self.ends_at
    }

    pub fn is_fresh(&self, now: DateTime<Utc>) -> bool {
        self.is_alive(now) && now < self.renew_at
    }
}

impl fmt::Display for QualifiedName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (domain {})", self.name, self.domain.name)
    }
}

impl fmt::Display for TokenScope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Project(project) => write!(f, "project {project}"),
            Self::Domain(domain) => write!(f, "domain {}", domain.name),
            Self::System => f.write_str("system scope"),
            Self::Unscoped => f.write_str("no scope"),
        }
    }
}
