//! A Keystone whose clock the tests move, which a real one does not allow, and a user's machine.

use std::convert::Infallible;
use std::sync::{Arc, Mutex, MutexGuard};

use chrono::{DateTime, TimeDelta, Utc};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::environment::Clock;
use crate::environment::Environment;
use crate::invocation::{Invocation, parse};
use crate::session::Session;
use crate::terminal::prompt::Prompt;

pub const PASSWORD: &str = "OS_PASSWORD=right";

#[derive(Default)]
pub struct State {
    /// Since the story began.
    pub seconds: i64,
    /// How far the user's clock is ahead of Keystone's.
    pub lead: i64,
    pub is_down: bool,
    /// The requests so far: a login's method, or `validate`.
    pub requests: Vec<String>,
    pub revoked: Vec<String>,
    /// The bodies of the tokens `token-1`, `token-2` and so on.
    tokens: Vec<Value>,
}

pub fn at(seconds: i64) -> DateTime<Utc> {
    "2030-01-01T00:00:00Z".parse::<DateTime<Utc>>().unwrap() + TimeDelta::seconds(seconds)
}

impl State {
    fn live_token(&self, id: &str) -> Option<Value> {
        let number: usize = id.strip_prefix("token-")?.parse().ok()?;
        let token = self.tokens.get(number - 1)?;
        let end: DateTime<Utc> = token["expires_at"].as_str()?.parse().ok()?;
        (at(self.seconds) < end && !self.revoked.iter().any(|dead| dead == id))
            .then(|| token.clone())
    }

    /// A token lasts an hour, and one that is rescoped ends with its source.
    fn log_in(&mut self, auth: &Value) -> Option<(String, Value)> {
        let identity = &auth["identity"];
        let expires_at = match identity["token"]["id"].as_str() {
            Some(source) => self.live_token(source)?["expires_at"].clone(),
            None if identity["password"]["user"]["password"] == "right" => {
                json!(at(self.seconds + 3600))
            }
            None => return None,
        };
        let domain = json!({ "id": "default", "name": "Default" });
        let token = json!({
            "expires_at": expires_at,
            "user": { "id": "u1", "name": "alice", "domain": domain },
            "project": { "id": "p1", "name": auth["scope"]["project"]["name"], "domain": domain },
        });
        self.tokens.push(token.clone());
        Some((format!("token-{}", self.tokens.len()), token))
    }
}

async fn answer(
    state: &Mutex<State>,
    request: Request<Incoming>,
) -> Result<Response<String>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.unwrap().to_bytes();
    let auth = &serde_json::from_slice::<Value>(&body).unwrap_or_default()["auth"];
    let mut state = state.lock().unwrap();
    let kind = auth["identity"]["methods"][0].as_str().unwrap_or("validate");
    state.requests.push(kind.to_owned());

    let reply = Response::builder().header("date", at(state.seconds).to_rfc2822());
    let found = match head.method {
        _ if state.is_down => return Ok(reply.status(503).body(String::new()).unwrap()),
        Method::POST => state.log_in(auth),
        _ => {
            let id = head.headers["x-subject-token"].to_str().unwrap();
            state.live_token(id).map(|token| (id.to_owned(), token))
        }
    };
    let (reply, body) = match found {
        Some((id, token)) => (reply.header("x-subject-token", id), json!({ "token": token })),
        None => (reply.status(401), json!({ "error": { "code": 401, "message": "No." } })),
    };
    Ok(reply.body(body.to_string()).unwrap())
}

pub struct Cloud {
    state: Arc<Mutex<State>>,
    url: String,
    cache: TempDir,
}

impl Cloud {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build().unwrap();
        let socket = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", socket.local_addr().unwrap());
        let shared = state.clone();
        let serve = async move {
            while let Ok((stream, _)) = socket.accept().await {
                let service = service_fn(|request| answer(&shared, request));
                let mut http = http1::Builder::new();
                let _ =
                    http.keep_alive(false).serve_connection(TokioIo::new(stream), service).await;
            }
        };
        std::thread::spawn(move || runtime.block_on(serve));
        let cache = TempDir::new().unwrap();
        Self { state, url, cache }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// The requests since this was last asked.
    pub fn requests(&self) -> Vec<String> {
        std::mem::take(&mut self.state().requests)
    }

    /// One run of alice's plugin with no terminal, started by `parent`, for the project `demo`.
    pub fn session(&self, parent: u32, variables: &str) -> Session {
        let variables =
            format!("OS_AUTH_URL={} OS_USERNAME=alice OS_PROJECT_NAME=demo {variables}", self.url);
        let mut environment = Environment::default()
            .with(variables.split(' ').filter_map(|pair| pair.split_once('=')));
        let state = self.state.clone();
        environment.clock = Clock::new(move || {
            let state = state.lock().unwrap();
            at(state.seconds + state.lead)
        });
        environment.parent_process = parent;
        let args =
            ["--cache=file".to_owned(), format!("--cache-dir={}", self.cache.path().display())];
        let invocation = Invocation {
            flags: parse::stanza_flags(&args).unwrap(),
            environment,
            ..Invocation::default()
        };
        let mut session = invocation.session().unwrap();
        session.prompt = Prompt::new(false);
        session
    }
}
