//! What a cluster token says.

use std::borrow::Cow;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use chrono::{DateTime, Utc};
use keystone_shared::cluster_token::IssuerUrl;
use serde::Serialize;

use super::denial::Denial;
use crate::identity::{Account, Live, Naming};

#[derive(Serialize)]
pub struct Claims<'a> {
    iss: &'a str,
    aud: &'a str,
    iat: i64,
    exp: i64,
    pub jti: String,
    pub username: Cow<'a, str>,
    groups: Vec<Cow<'a, str>>,
    #[serde(flatten)]
    account: &'a Account,
}

impl<'a> Claims<'a> {
    /// They end after `ttl`, or with the Keystone token if that ends first.
    pub fn new(
        issuer: &'a IssuerUrl,
        audience: &'a str,
        account: &'a Account,
        naming: &Naming,
        now: DateTime<Utc>,
        ttl: Duration,
    ) -> Result<Self, Denial> {
        let user = naming.user_info(account, Live::default());
        let mut id = [0; 16];
        aws_lc_rs::rand::fill(&mut id).map_err(|_| Denial::Unavailable)?;
        let claims = Self {
            iss: issuer.as_str(),
            aud: audience,
            iat: now.timestamp(),
            exp: (now + ttl).min(account.expires_at).timestamp(),
            jti: URL_SAFE_NO_PAD.encode(id),
            username: user.username,
            groups: user.groups,
            account,
        };
        (claims.seconds_left(now) > 0)
            .then_some(claims)
            .ok_or(Denial::DeadToken)
    }

    /// Rounded down, so that no client counts on a token that has ended.
    pub fn seconds_left(&self, now: DateTime<Utc>) -> i64 {
        (self.exp * 1000 - now.timestamp_millis()) / 1000
    }
}

#[cfg(test)]
mod tests {
    use chrono::TimeDelta;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn never_outlive_the_keystone_token_or_the_ttl(
            now_ms in 1_800_000_000_000..1_800_000_009_000i64, left_ms in -2000..20_000i64, ttl in 5..15u64,
        ) {
            let now = DateTime::from_timestamp_millis(now_ms).unwrap();
            let (end, mut account) = (now + TimeDelta::milliseconds(left_ms), Account::example(&[]));
            account.expires_at = end;

            match Claims::new(&"https://i.test".parse().unwrap(), "a", &account, &Naming::default(), now, Duration::from_secs(ttl)) {
                Ok(claims) => {
                    prop_assert!(claims.exp * 1000 <= end.timestamp_millis());
                    prop_assert!(claims.exp - claims.iat <= ttl as i64);
                    prop_assert!(now_ms + claims.seconds_left(now) * 1000 <= claims.exp * 1000);
                    prop_assert!(claims.seconds_left(now) >= (left_ms / 1000).min(ttl as i64) - 1);
                }
                Err(denial) => prop_assert!(denial == Denial::DeadToken && left_ms < 2000),
            }
        }
    }
}
