//! A stand-in for a healthy Keystone, for tests that need more speed or tokens than a real one has.

use serde_json::{Value, json};

use crate::{Answer, Request};

const GOOD_PREFIX: &str = "good-";

/// A token that [`answer`] accepts as this user's.
pub fn token_of(user: &str) -> String {
    format!("{GOOD_PREFIX}{user}")
}

/// The token that a request carries.
pub fn token_in(request: &Request) -> &str {
    request.headers.get("x-auth-token").map_or("", String::as_str)
}

/// Answers a validation or a group listing. Each user is in the one group `<user>-group`.
pub fn answer(request: &Request) -> Answer {
    if request.is_for_version() {
        return Answer::json(200, &json!({ "version": { "id": "v3.14" } }));
    }
    let Some(user) = token_in(request).strip_prefix(GOOD_PREFIX) else {
        return Answer::keystone_error(401, "The request you have made requires authentication.");
    };
    if request.target.ends_with("/groups") {
        return Answer::json(200, &groups(user));
    }
    Answer::json(200, &validation(user))
}

/// The body of a group listing.
pub fn groups(user: &str) -> Value {
    json!({ "groups": [{ "id": "0".repeat(32), "name": format!("{user}-group"), "domain_id": "default" }] })
}

/// The body of a successful validation.
pub fn validation(user: &str) -> Value {
    let domain = json!({ "id": "default", "name": "Default" });
    json!({ "token": {
        "user": { "id": format!("{user:0>32}"), "name": user, "domain": domain },
        "project": { "id": "1".repeat(32), "name": "demo", "domain": domain },
        "roles": [{ "name": "member" }, { "name": "reader" }],
        "audit_ids": ["audit-id"],
        "expires_at": "2999-01-01T00:00:00.000000Z",
    } })
}
