//! What a client may cost the server. docs/webhook.md states each of these.

use std::time::Duration;

/// With Keystone's connections, this stays under the usual limit of 1,024 descriptors.
pub const CONNECTIONS: usize = 512;

/// Requests in progress on one HTTP/2 connection.
pub const STREAMS: u32 = 250;

pub const HEADER_BYTES: usize = 16 * 1024;

/// Room for the SubjectAccessReview of a user in thousands of groups.
pub const BODY_BYTES: usize = 1024 * 1024;

/// All bodies that have arrived in part, together.
pub const UNFINISHED_BODY_BYTES: usize = 8 * 1024 * 1024;

pub const HANDSHAKE_TIME: Duration = Duration::from_secs(10);

/// From the handshake to the end of the first request's headers.
pub const FIRST_HEADERS_TIME: Duration = Duration::from_secs(10);

pub const BODY_TIME: Duration = Duration::from_secs(10);

/// From one request's headers to the next one's. The API server drops an idle connection after
/// 90 s; outlasting that, we never close one that it is about to use.
pub const IDLE_TIME: Duration = Duration::from_secs(120);

/// The same while every connection is taken, so that idle clients cannot lock others out.
pub const CROWDED_IDLE_TIME: Duration = Duration::from_secs(2);
