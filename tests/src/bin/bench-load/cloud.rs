//! A fake Keystone whose faults can change. A user's name starts with its domain, as in `a_17`,
//! and its number chooses its project.
//!
//! It shares the cores with the webhook, so it has no thread for each connection and builds no JSON.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, PoisonError, RwLock};
use std::time::Duration;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use keystone_stack::fake_keystone;
use serde_json::json;
use tokio::net::TcpSocket;

use crate::traffic::RUNTIME;

pub const PROJECTS: usize = 100;
const PROJECT: &str = "PROJECT";
const USER: &str = "USER";
const DOMAIN: &str = "DOMAIN";
static GROUPS: LazyLock<String> = LazyLock::new(|| fake_keystone::groups(USER).to_string());
static VALIDATION: LazyLock<String> = LazyLock::new(|| {
    let mut body = fake_keystone::validation(USER);
    body["token"]["user"]["domain"]["id"] = DOMAIN.into();
    body["token"]["project"]["id"] = PROJECT.into();
    body.to_string()
});

pub fn project_id(user_number: usize) -> String {
    format!("{:032x}", user_number % PROJECTS)
}

#[derive(Clone, Copy, Debug, Default)]
pub enum Mood {
    #[default]
    Healthy,
    Takes(Duration),
    /// So many requests in three, at random, hang or get this status.
    Fails(u32, Option<StatusCode>),
    /// The domain `ldap` does. Others take this long, or the usual time.
    DomainHangs(Option<Duration>),
}

/// It listens until this process ends.
pub struct Cloud {
    pub url: String,
    state: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    mood: RwLock<Mood>,
    requests: AtomicUsize,
}

impl Cloud {
    pub fn start() -> Self {
        let _context = RUNTIME.enter();
        let socket = TcpSocket::new_v4().expect("a socket can be made");
        socket.bind(([127, 0, 0, 1], 0).into()).expect("a port is free");
        let listener = socket.listen(4096).expect("the socket can listen");
        let url = format!("http://{}/v3", listener.local_addr().expect("it has an address"));
        let state = Arc::<Shared>::default();
        let as_json = async |state, request| {
            ([(CONTENT_TYPE, "application/json")], answer(state, request).await)
        };
        let routes = Router::new().fallback(as_json).with_state(Arc::clone(&state));
        tokio::spawn(axum::serve(listener, routes).into_future());
        Self { url, state }
    }

    pub fn set(&self, mood: Mood) {
        *self.state.mood.write().unwrap_or_else(PoisonError::into_inner) = mood;
    }

    /// Not counting those for the version.
    pub fn requests(&self) -> usize {
        self.state.requests.load(Ordering::SeqCst)
    }
}

async fn answer(State(state): State<Arc<Shared>>, request: Request) -> (StatusCode, String) {
    let Some(token) = request.headers().get("x-auth-token") else {
        return (StatusCode::OK, json!({ "version": { "id": "v3.14" } }).to_string());
    };
    state.requests.fetch_add(1, Ordering::SeqCst);
    let mood = *state.mood.read().unwrap_or_else(PoisonError::into_inner);
    let random = || getrandom::u32().expect("randomness is there");
    let token = token.to_str().expect("a token is text");
    let user = token.trim_end_matches('=').strip_prefix("good-");
    tokio::time::sleep(match mood {
        Mood::Takes(time) | Mood::DomainHangs(Some(time)) => time,
        _ => Duration::from_millis((100 + random() % 200).into()),
    })
    .await;
    match (mood, user) {
        (Mood::Fails(in_three, status), _) if random() % 3 < in_three => match status {
            Some(status) => error(status),
            None => std::future::pending().await,
        },
        (Mood::DomainHangs(_), Some(user)) if user.starts_with("ldap") => {
            std::future::pending().await
        }
        (_, Some(user)) if request.uri().path().ends_with("/groups") => {
            (StatusCode::OK, GROUPS.replace(USER, user))
        }
        (_, Some(user)) => {
            let (domain, number) = user.split_once('_').unwrap_or((user, ""));
            let project = project_id(number.parse().unwrap_or_default());
            let body = VALIDATION.replace(USER, user).replace(DOMAIN, domain);
            (StatusCode::OK, body.replace(PROJECT, &project))
        }
        (_, None) => error(StatusCode::UNAUTHORIZED),
    }
}

fn error(status: StatusCode) -> (StatusCode, String) {
    let body = json!({ "error": { "code": status.as_u16(), "message": "A fault" } });
    (status, body.to_string())
}
