//! An auth URL whose requests can be counted apart from all others at the same Keystone.

use std::fs;

use serde::Deserialize;

use crate::unique;

#[derive(Debug, Clone)]
pub struct Tap {
    pub url: String,
    mount: String,
    log: String,
}

/// A request that reached Keystone.
#[derive(Debug, Clone, Deserialize)]
pub struct Call {
    mount: String,
    pub method: String,
    /// From `/v3` on, without the query.
    pub path: String,
    pub user_agent: String,
    /// The authentication methods, if this is a login.
    pub login_methods: Vec<String>,
    is_for_trust: bool,
}

impl Tap {
    pub(crate) fn new(origin: &str, log: String) -> Self {
        let mount = unique("/identity-tap");
        let url = format!("{origin}{mount}/v3");
        Self { url, mount, log }
    }

    pub fn calls(&self) -> Vec<Call> {
        let log = fs::read_to_string(&self.log).expect("the request log is there");
        // The last line may be half written.
        let whole_lines = log
            .split_inclusive('\n')
            .filter(|line| line.ends_with('\n') && line.contains(&self.mount));
        let calls = whole_lines
            .map(|line| serde_json::from_str::<Call>(line).expect("the request log is JSON"));
        calls.filter(|call| call.mount == self.mount).collect()
    }

    /// How many logins were tried, rescopes included, but not those that confine a token.
    pub fn logins(&self) -> usize {
        let confines = |call: &&Call| call.is_for_trust && call.login_methods == ["token"];
        let is_login = |call: &&Call| call.method == "POST" && call.path == "/v3/auth/tokens";
        self.calls().iter().filter(|call| is_login(call) && !confines(call)).count()
    }

    pub fn validations(&self) -> usize {
        let is_validation = |call: &&Call| call.method == "GET" && call.path == "/v3/auth/tokens";
        self.calls().iter().filter(is_validation).count()
    }
}
