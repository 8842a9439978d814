//! Makes a call to Keystone succeed despite a bad node: a request that fails or is late is sent
//! again on a new connection, and a refusal that is in doubt is confirmed.

use std::future::pending;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use keystone_shared::Error;
use tokio::time::{Instant, timeout_at};
use tower::retry::budget::{Budget, TpsBudget};

use super::api::{Api, Connection, Dated, Reply};
use super::breaker::Breaker;
use super::cache::Known;
use super::queue::Turn;
use crate::authn::verdict::{Call, CallError, is_void_trust};
use crate::lock;
use crate::metrics::metrics;

const MAX_ATTEMPTS: u32 = 6;
/// What a validation may send while Keystone answers nobody.
const MAX_REQUESTS_IN_OUTAGE: u32 = 4;
/// With one bad node in three, so many in a row are wrong once in 81 times.
const REFUSALS_TO_CONFIRM: u32 = 4;
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// What all calls share.
pub struct Calls {
    pub api: Box<dyn Api>,
    pub breaker: Breaker,
    timeout: Duration,
    budget: TpsBudget,
    /// A moving mean of the time that Keystone takes to answer.
    usual: Mutex<Duration>,
}

/// The calls of one validation.
pub struct Inquiry<'a> {
    calls: &'a Calls,
    turn: &'a Turn<'a>,
    pub known: Option<&'a Known>,
    started: Instant,
    deadline: Instant,
    sent: AtomicU32,
    /// Each request holds a clone until it is answered or abandoned.
    under_way: Arc<()>,
}

/// What to do about Keystone's refusal of the token.
#[derive(Clone, Copy, PartialEq)]
pub enum Refusals {
    Believe,
    Confirm,
}

/// Where a call stands.
enum State {
    /// A request is under way. Another is due when that is late.
    Waiting,
    /// The last reply was this error. Another request is due after a pause.
    Failed(Error),
}

impl Calls {
    pub fn new(api: Box<dyn Api>, timeout: Duration) -> Self {
        Self {
            api,
            breaker: Breaker::default(),
            timeout,
            // For retries after a call's first. One bad node in three needs a third of this.
            budget: TpsBudget::new(Duration::from_secs(10), 10, 0.5),
            usual: Mutex::new(timeout / 20),
        }
    }

    /// The time after which a request is an outlier. A Keystone that is slow for all is not late.
    fn late_after(&self) -> Duration {
        (*lock(&self.usual) * 5 / 2).clamp(self.timeout / 16, self.timeout / 2)
    }

    pub fn inquiry<'a>(
        &'a self,
        turn: &'a Turn<'a>,
        known: Option<&'a Known>,
        deadline: Instant,
    ) -> Inquiry<'a> {
        let (sent, under_way) = Default::default();
        Inquiry { calls: self, turn, known, started: Instant::now(), deadline, sent, under_way }
    }
}

impl<'a> Inquiry<'a> {
    pub fn api(&self) -> &'a dyn Api {
        &*self.calls.api
    }

    /// The first answer to `request`. An error that is a rejection means that the refusal stands.
    pub async fn call<'r, T>(
        &self,
        call: Call,
        refusals: Refusals,
        request: impl Fn(Connection) -> Reply<'r, T>,
    ) -> Result<Dated<T>, CallError> {
        let Calls { budget, .. } = self.calls;
        budget.deposit();
        let mut requests = FuturesUnordered::new();
        requests.push(self.send(call, request(Connection::Pooled)));
        let (mut state, mut attempts, mut refused) = (State::Waiting, 1, 0);

        let cause = loop {
            let pause = match state {
                State::Waiting => self.calls.late_after(),
                State::Failed(_) => RETRY_PAUSE,
            };
            let reply = async {
                match requests.next().await {
                    Some(reply) => reply,
                    None => pending().await,
                }
            };
            let due = self.deadline.min(Instant::now() + pause);
            state = match timeout_at(due, reply).await {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(error)) if error.is_rejection() => {
                    refused += 1;
                    if refusals == Refusals::Believe || refused == REFUSALS_TO_CONFIRM {
                        return Err(CallError::new(call, error, false));
                    }
                    // Only a request that is sent after a refusal can take it back.
                    requests.clear();
                    State::Failed(error)
                }
                Ok(Err(error)) if is_final(&error) => {
                    return Err(CallError::new(call, error, false));
                }
                Ok(Err(error)) => State::Failed(error),
                Err(_) if due == self.deadline => break self.time_out(call, requests.len()),
                Err(_) => {
                    let has_attempts = attempts < MAX_ATTEMPTS + refused;
                    // The first retry is outside the budget, which a hanging domain can drain: a
                    // server may close any pooled connection just as it is used.
                    if has_attempts
                        && self.is_worth_a_retry(call, &state)
                        && (attempts == 1 || budget.withdraw())
                    {
                        metrics().keystone_retries.with([state.reason()]).inc();
                        requests.push(self.send(call, request(Connection::New)));
                        attempts += 1;
                        State::Waiting
                    } else if let (State::Failed(error), true) = (state, requests.is_empty()) {
                        // An answer to the other call would show that Keystone is not down.
                        if !has_attempts || Arc::strong_count(&self.under_way) == 1 {
                            break error;
                        }
                        State::Failed(error)
                    } else {
                        State::Waiting
                    }
                }
            };
        };
        Err(CallError::new(call, cause, refused > 0))
    }

    fn is_worth_a_retry(&self, call: Call, state: &State) -> bool {
        let breaker = &self.calls.breaker;
        // Groups are listed only for a token that Keystone has accepted, so never for junk.
        let is_junk = matches!(call, Call::Validate) && self.turn.is_in_flood();
        if matches!(state, State::Waiting) && (is_junk || breaker.is_silent(&self.turn.lane)) {
            return false;
        }
        self.sent.load(Relaxed) < MAX_REQUESTS_IN_OUTAGE || breaker.has_answered_since(self.started)
    }

    fn time_out(&self, call: Call, unanswered: usize) -> Error {
        let timeouts = metrics().keystone_requests.with([call.label(), "timeout"]);
        timeouts.inc_by(unanswered as u64);
        Error::Timeout { host: self.api().host().to_owned(), after: self.calls.timeout }
    }

    fn send<T>(
        &self,
        call: Call,
        reply: Reply<'_, T>,
    ) -> impl Future<Output = Result<Dated<T>, Error>> {
        self.sent.fetch_add(1, Relaxed);
        let (asked, under_way) = (Instant::now(), Arc::clone(&self.under_way));
        async move {
            let answer = reply.await;
            drop(under_way);
            self.record(call, answer.as_ref().err(), asked.elapsed());
            answer.map(|value| Dated { value, asked })
        }
    }

    fn record(&self, call: Call, error: Option<&Error>, took: Duration) {
        let result = match error {
            None => "ok",
            Some(Error::Timeout { .. }) => "timeout",
            Some(error) if error.is_rejection() || is_void_trust(error) => "refused",
            Some(_) => "error",
        };
        metrics().keystone_requests.with([call.label(), result]).inc();
        metrics().keystone_request_duration_seconds.observe(took.as_secs_f64());
        let is_refused = matches!(error, Some(Error::Refused { .. } | Error::PasswordExpired));
        if let Some(known) = self.known.filter(|_| is_refused) {
            known.doubt();
        }
        if error.is_none() || is_refused {
            self.calls.breaker.note_answer(&self.turn.lane);
            self.turn.note_answer(took > self.calls.timeout / 3);
            let mut usual = lock(&self.calls.usual);
            *usual = (*usual * 7 + took) / 8;
        }
    }
}

impl State {
    /// Why the request is sent again.
    fn reason(&self) -> &'static str {
        match self {
            Self::Waiting => "late",
            Self::Failed(error) if error.is_rejection() => "refused",
            Self::Failed(_) => "failed",
        }
    }
}

/// Of an error that is no rejection: whether every node would say it, or it asks for fewer requests.
fn is_final(error: &Error) -> bool {
    match error {
        Error::Refused { .. } => true,
        Error::Unavailable { status, .. } => *status == 429,
        _ => matches!(error, Error::Setup(_) | Error::TooLarge { .. } | Error::TokenTooLong { .. }),
    }
}
