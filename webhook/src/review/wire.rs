//! Reviews on the wire: `apiVersion` and `kind` around a spec or a status.

use std::borrow::Cow;

use secrecy::SecretString;
use serde::Deserialize;
use serde_json::json;

use crate::identity::ReturnedExtra;
use crate::policy::{Request, ResourceRequest, Subject};

/// A request to `/webhook`.
pub enum Review {
    Token(TokenReview),
    Access(Box<AccessReview>),
}

impl Review {
    /// Reads a request's body.
    pub fn parse(body: &[u8]) -> Result<Self, Malformed> {
        let head = Head::parse(body)?;
        match head.kind.as_ref() {
            TOKEN_REVIEW => TokenReview::parse(&head, body).map(Self::Token),
            ACCESS_REVIEW => Ok(Self::Access(AccessReview::parse(&head, body)?.into())),
            _ => Err(Malformed::Kind),
        }
    }
}

const TOKEN_REVIEW: &str = "TokenReview";
const TOKEN_VERSIONS: [&str; 2] = ["authentication.k8s.io/v1", "authentication.k8s.io/v1beta1"];

/// The API server's question of which user a token belongs to. Both versions have the same fields.
pub struct TokenReview {
    version: &'static str,
    pub token: SecretString,
}

impl TokenReview {
    /// Reads a body whose head names this kind.
    fn parse(head: &Head, body: &[u8]) -> Result<Self, Malformed> {
        #[derive(Deserialize)]
        struct Spec {
            token: SecretString,
        }
        Ok(Self { version: head.version(TOKEN_VERSIONS)?, token: spec::<Spec>(body)?.token })
    }

    /// The reply for a good token.
    ///
    /// It names no `audiences`: echoing those would make a token good for any service that asks.
    pub fn accept(&self, user_info_json: &str) -> Vec<u8> {
        reply(
            self.version,
            TOKEN_REVIEW,
            &[r#"{"authenticated":true,"user":"#, user_info_json, "}"],
        )
    }

    /// The reply for a bad token. The API server remembers it for minutes.
    pub fn refuse(&self) -> Vec<u8> {
        reply(self.version, TOKEN_REVIEW, &[r#"{"authenticated":false}"#])
    }

    /// The reply when we cannot tell. The API server neither remembers nor retries it.
    pub fn fail(&self, why: &str) -> Vec<u8> {
        let status = json!({"authenticated": false, "error": why});
        reply(self.version, TOKEN_REVIEW, &[&status.to_string()])
    }
}

const ACCESS_REVIEW: &str = "SubjectAccessReview";
const ACCESS_VERSIONS: [&str; 2] = ["authorization.k8s.io/v1", "authorization.k8s.io/v1beta1"];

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
    /// The one key in which v1beta1 differs.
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

impl AccessReview {
    /// Reads a body whose head names this kind.
    fn parse(head: &Head, body: &[u8]) -> Result<Self, Malformed> {
        let version = head.version(ACCESS_VERSIONS)?;
        let spec: Spec = spec(body)?;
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
    /// It has no `denied`, which would keep the authorizers after this one from allowing.
    pub fn reply(&self, allowed: bool, reason: &str) -> Vec<u8> {
        let status = match reason {
            "" => json!({"allowed": allowed}),
            reason => json!({"allowed": allowed, "reason": reason}),
        };
        reply(self.version, ACCESS_REVIEW, &[&status.to_string()])
    }
}

/// A real review nests six deep.
const MAX_DEPTH: usize = 32;

/// Why a body is not a review. It quotes nothing of the body, since any part could be a token.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Malformed {
    #[error("the body is not a JSON object")]
    NotAnObject,
    #[error("the body nests deeper than {MAX_DEPTH} levels")]
    TooDeep,
    #[error("the body is not valid JSON at line {line}, column {column}")]
    Syntax { line: usize, column: usize },
    #[error("a field is missing, repeated or of the wrong type at line {line}, column {column}")]
    Field { line: usize, column: usize },
    #[error("kind must be TokenReview or SubjectAccessReview")]
    Kind,
    #[error("the spec needs one of resourceAttributes and nonResourceAttributes")]
    Attributes,
    #[error("apiVersion must be {} or {}", .0[0], .0[1])]
    Version([&'static str; 2]),
}

impl From<serde_json::Error> for Malformed {
    fn from(error: serde_json::Error) -> Self {
        let (line, column) = (error.line(), error.column());
        if error.is_data() { Self::Field { line, column } } else { Self::Syntax { line, column } }
    }
}

/// The fields that say what a review is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Head<'a> {
    #[serde(borrow)]
    api_version: Cow<'a, str>,
    #[serde(borrow)]
    kind: Cow<'a, str>,
}

impl<'a> Head<'a> {
    /// Reads the head, after checking that the body is an object of bounded depth.
    fn parse(body: &'a [u8]) -> Result<Self, Malformed> {
        if !body.trim_ascii_start().starts_with(b"{") {
            return Err(Malformed::NotAnObject);
        }
        if nests_too_deep(body) {
            return Err(Malformed::TooDeep);
        }
        Ok(serde_json::from_slice(body)?)
    }

    /// The one of `known` that the review names.
    fn version(&self, known: [&'static str; 2]) -> Result<&'static str, Malformed> {
        let named = known.into_iter().find(|version| *version == self.api_version);
        named.ok_or(Malformed::Version(known))
    }
}

/// Reads the `spec` of a review.
fn spec<'a, Spec: Deserialize<'a>>(body: &'a [u8]) -> Result<Spec, Malformed> {
    #[derive(Deserialize)]
    struct Request<Spec> {
        spec: Spec,
    }
    Ok(serde_json::from_slice::<Request<Spec>>(body)?.spec)
}

/// The reply to a review, from the pieces of its status in JSON. The spec is not echoed: it may
/// hold a token.
fn reply(version: &'static str, kind: &'static str, status: &[&str]) -> Vec<u8> {
    let head = [r#"{"apiVersion":""#, version, r#"","kind":""#, kind, r#"","status":"#];
    [&head, status, &["}"]].concat().concat().into_bytes()
}

/// serde_json limits depth only in fields that it keeps, and skips any depth in the others.
fn nests_too_deep(json: &[u8]) -> bool {
    // Counting is much quicker than following strings, and settles it for every ordinary review.
    if json.iter().filter(|byte| matches!(byte, b'{' | b'[')).count() <= MAX_DEPTH {
        return false;
    }
    let (mut depth, mut in_string) = (0_usize, false);
    let mut bytes = json.iter();
    while let Some(byte) = bytes.next() {
        match (in_string, byte) {
            (_, b'"') => in_string = !in_string,
            (true, b'\\') => _ = bytes.next(),
            (false, b'{' | b'[') if depth == MAX_DEPTH => return true,
            (false, b'{' | b'[') => depth += 1,
            (false, b'}' | b']') => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    false
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_damage_to_a_review_gets_its_token_quoted(
            at in any::<prop::sample::Index>(),
            cut in 0..12_usize,
            insert in r#"[\[\]{}":,0]{0,3}"#,
        ) {
            let mut body = String::from(
                r#"{"apiVersion":"authentication.k8s.io/v1","kind":"TokenReview","spec":{"token":"SECRET"}}"#,
            );
            let start = at.index(body.len());
            body.replace_range(start..(start + cut).min(body.len()), &insert);
            if let Err(malformed) = Review::parse(body.as_bytes()) {
                prop_assert!(!malformed.to_string().contains("SECRET"));
            }
        }
    }

    #[test]
    fn the_replies_are_pinned_in_both_versions() {
        for version in TOKEN_VERSIONS {
            let review = TokenReview { version, token: "t".into() };
            for (reply, status) in [
                (review.accept("{}"), r#"{"authenticated":true,"user":{}}"#),
                (review.refuse(), r#"{"authenticated":false}"#),
                (review.fail("x"), r#"{"authenticated":false,"error":"x"}"#),
            ] {
                assert_eq!(
                    String::from_utf8(reply).unwrap(),
                    format!(
                        r#"{{"apiVersion":"{version}","kind":"TokenReview","status":{status}}}"#
                    )
                );
            }
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn only_real_nesting_counts(depth in 0..2 * MAX_DEPTH, text in r#"[\[\]{}"\\a]{0,80}"#) {
            let value = (0..depth).fold(json!(text), |inner, _| json!([text, inner]));
            prop_assert_eq!(nests_too_deep(value.to_string().as_bytes()), depth > MAX_DEPTH);
        }
    }
}
