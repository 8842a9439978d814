//! SubjectAccessReview. Its versions differ in one key: v1 has `groups` where v1beta1 has `group`.

use serde::{Deserialize, Serialize};

use super::wire::{self, Head, Malformed};
use crate::identity::ReturnedExtra;
use crate::policy::{Decision, Request, ResourceRequest, Subject};

/// The `kind` on the wire.
pub const KIND: &str = "SubjectAccessReview";
const VERSIONS: [&str; 2] = ["authorization.k8s.io/v1", "authorization.k8s.io/v1beta1"];

/// The API server's question of whether a user may make a request.
pub struct AccessReview {
    version: &'static str,
    user: String,
    uid: String,
    groups: Vec<String>,
    extra: ReturnedExtra,
    attributes: Attributes,
}

enum Attributes {
    Resource(ResourceAttributes),
    Path(PathAttributes),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    user: Option<String>,
    uid: Option<String>,
    #[serde(alias = "group")]
    groups: Option<Vec<String>>,
    extra: Option<ReturnedExtra>,
    resource_attributes: Option<ResourceAttributes>,
    non_resource_attributes: Option<PathAttributes>,
}

/// The object's name and the selectors are left out: they only narrow a request.
#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceAttributes {
    verb: String,
    namespace: String,
    group: String,
    resource: String,
    subresource: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PathAttributes {
    verb: String,
    path: String,
}

/// It has no `denied`, which would keep the authorizers after this one from allowing.
#[derive(Serialize)]
struct Status {
    allowed: bool,
    #[serde(skip_serializing_if = "String::is_empty")]
    reason: String,
}

impl AccessReview {
    /// Reads a body whose head names this kind.
    pub fn parse(head: &Head, body: &[u8]) -> Result<Self, Malformed> {
        let version = head.version(VERSIONS)?;
        let spec: Spec = wire::spec(body)?;
        let attributes = match (spec.resource_attributes, spec.non_resource_attributes) {
            (Some(resource), None) => Attributes::Resource(resource),
            (None, Some(path)) => Attributes::Path(path),
            _ => return Err(Malformed::Attributes),
        };
        Ok(Self {
            version,
            user: spec.user.unwrap_or_default(),
            uid: spec.uid.unwrap_or_default(),
            groups: spec.groups.unwrap_or_default(),
            extra: spec.extra.unwrap_or_default(),
            attributes,
        })
    }

    /// Who asks.
    pub fn subject(&self) -> Subject<'_> {
        Subject {
            user_name: &self.user,
            user_id: &self.uid,
            groups: &self.groups,
            roles: self.extra.roles.as_deref().unwrap_or_default(),
            project_names: self.extra.project_names.as_deref().unwrap_or_default(),
            project_ids: self.extra.project_ids.as_deref().unwrap_or_default(),
        }
    }

    /// What they ask for.
    pub fn request(&self) -> Request<'_> {
        match &self.attributes {
            Attributes::Path(PathAttributes { verb, path }) => Request::Path { verb, path },
            Attributes::Resource(attributes) => Request::Resource(ResourceRequest {
                verb: &attributes.verb,
                namespace: &attributes.namespace,
                group: &attributes.group,
                resource: &attributes.resource,
                subresource: &attributes.subresource,
            }),
        }
    }

    /// The JSON of the reply. Its reason reaches the user, in a 403 and from `kubectl auth can-i`.
    pub fn reply(&self, decision: Decision) -> Vec<u8> {
        let reason = match decision {
            Decision::Allowed(origin) => format!("allowed by {origin} of the Keystone policy"),
            Decision::NoRule => "no rule of the Keystone policy allows this".to_owned(),
            Decision::NotLoaded => "the Keystone policy has not loaded yet".to_owned(),
            Decision::NotOurs => String::new(),
        };
        let allowed = matches!(decision, Decision::Allowed(_));
        wire::reply(self.version, KIND, &Status { allowed, reason })
    }
}
