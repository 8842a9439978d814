//! What the tests of this target share.

use std::process::Command;
use std::sync::{Arc, Mutex};

pub use keystone_stack::wire::{Wire, connect, post_head, read_until_closed};
use keystone_stack::{Answer, Fake, Keystone, Request, Webhook, fake_keystone, webhook_binary};
use serde_json::{Value, json};

/// Long enough that no verdict ages and no validation times out on a loaded machine.
pub const PATIENT: [&str; 2] = ["--cache-ttl=1h", "--keystone-timeout=60s"];

/// A webhook that admits everybody. `flags` override those of [`PATIENT`].
pub fn start(keystone_url: &str, flags: &[&str]) -> Webhook {
    Webhook::start(keystone_url, &[&["--allow-all"], &PATIENT[..], flags].concat())
}

/// The same before the shared real Keystone.
pub fn start_real(flags: &[&str]) -> Webhook {
    start(&Keystone::shared().url(), flags)
}

/// The same under the name `k8s-keystone-auth`, with that name's defaults.
pub fn stand_in(flags: &[&str]) -> Webhook {
    Webhook::stand_in(&Keystone::shared().url(), &[&PATIENT[..], flags].concat())
}

/// The same before a fake Keystone that is always healthy.
pub fn start_fake(flags: &[&str]) -> Webhook {
    start(&Fake::start(fake_keystone::answer).url(), flags)
}

/// The command line of a webhook before a healthy fake Keystone, with no admission flag.
pub fn command(port: u16) -> Command {
    Webhook::command(&webhook_binary(), port, &Fake::start(fake_keystone::answer).url())
}

/// A fake Keystone that is healthy until a test says otherwise.
pub struct Moody {
    pub fake: Fake,
    fault: Arc<Mutex<Option<Answer>>>,
}

impl Moody {
    /// A fault hits only the requests that `affects` picks.
    pub fn start(affects: fn(&Request) -> bool) -> Self {
        let fault = Arc::new(Mutex::new(None));
        let current = Arc::clone(&fault);
        let fake = Fake::start(move |request| {
            let fault = current.lock().expect("no holder panics").clone();
            fault.filter(|_| affects(request)).unwrap_or_else(|| fake_keystone::answer(request))
        });
        Self { fake, fault }
    }

    pub fn set_fault(&self, fault: Option<Answer>) {
        *self.fault.lock().expect("no holder panics") = fault;
    }
}

/// A fake Keystone that answers the requests that `holds` picks only once the sender is dropped.
pub fn holding_keystone(holds: fn(&Request) -> bool) -> (Fake, std::sync::mpsc::Sender<()>) {
    let (release, released) = std::sync::mpsc::channel();
    let released = Mutex::new(released);
    let fake = Fake::start(move |request| {
        if holds(request) && !request.is_for_version() {
            released.lock().expect("no holder panics").recv().expect_err("nothing is sent");
        }
        fake_keystone::answer(request)
    });
    (fake, release)
}

#[track_caller]
pub fn assert_user(status: &Value, username: &str) {
    assert_eq!(status["authenticated"], true, "{status}");
    assert_eq!(status["user"]["username"], username);
}

#[track_caller]
pub fn assert_refused(status: &Value) {
    assert_eq!(*status, json!({ "authenticated": false }));
}

#[track_caller]
pub fn assert_error(status: &Value, cause: &str) {
    assert_eq!(status["authenticated"], false, "{status}");
    let error = status["error"].as_str().unwrap_or_default();
    assert!(error.contains(cause), "no {cause:?} in {status}");
}

#[track_caller]
pub fn assert_logged(webhook: &Webhook, text: &str) {
    let log = webhook.log();
    assert!(log.contains(text), "no {text:?} in the log:\n{log}");
}

/// The groups of a status, sorted.
pub fn groups(status: &Value) -> Vec<&str> {
    let groups = status["user"]["groups"].as_array().into_iter().flatten();
    let mut groups: Vec<_> = groups.filter_map(Value::as_str).collect();
    groups.sort_unstable();
    groups
}
