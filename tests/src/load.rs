//! Drives wrk against a server of the stack: HTTP/1.1 over TLS, on connections that stay open.

use std::fmt::Display;
use std::process::Command;
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use crate::{DEADLINE, Run, Running, Scratch, repository, tool};

#[derive(Debug, Clone, Copy)]
pub struct Load {
    pub connections: u32,
    pub seconds: u64,
}

#[derive(Debug, Clone, Deserialize)]
pub struct Measured {
    pub requests: u64,
    pub seconds: f64,
    /// Requests that broke, timed out or got a status of 400 or more.
    pub failed: u64,
    pub p50_ms: f64,
    pub p99_ms: f64,
}

impl Measured {
    /// Requests a second.
    pub fn rate(&self) -> f64 {
        self.requests as f64 / self.seconds
    }
}

impl Load {
    pub fn get(self, url: &str) -> Measured {
        self.run(&[url])
    }

    /// Posts `bodies` in turn. In any of them, `{n}` becomes the number of the request.
    pub fn post(self, url: &str, bodies: &[Value]) -> Measured {
        self.post_as("application/json", url, bodies)
    }

    pub fn post_as(self, media_type: &str, url: &str, bodies: &[impl Display]) -> Measured {
        let lines: String = bodies.iter().map(|body| format!("{body}\n")).collect();
        self.run(&[url, "--", &Scratch::new("load").write("bodies", lines), media_type])
    }

    fn run(self, target: &[&str]) -> Measured {
        let mut wrk = Command::new(tool("wrk"));
        wrk.args(["--threads=1", "--timeout=30s"])
            .arg(format!("--connections={}", self.connections))
            .arg(format!("--duration={}s", self.seconds))
            .arg("--script")
            .arg(repository().join("tests/stack/load.lua"))
            .args(target);
        let deadline = DEADLINE + Duration::from_secs(self.seconds);
        let Run { stdout, .. } = Running::start(&mut wrk).finish_within(deadline).success();
        serde_json::from_str(stdout.lines().last().unwrap_or_default())
            .unwrap_or_else(|error| panic!("wrk printed no summary ({error}): {stdout}"))
    }
}
