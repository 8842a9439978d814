//! Makes a call to Keystone succeed despite a bad node: a request that fails or is late is sent
//! again on a new connection, and a refusal that is in doubt is confirmed.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use keystone_shared::Error;
use tokio::time::{Instant, sleep_until};
use tower::retry::budget::{Budget, TpsBudget};

use super::api::{Api, Connection, Dated, Reply};
use super::cache::Known;
use super::health::Health;
use super::pace::Sample;
use super::queue::Turn;
use crate::authn::verdict::{Call, CallError, is_void_trust};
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
    pub health: Health,
    timeout: Duration,
    budget: TpsBudget,
}

/// The calls of one validation.
pub struct Exchange<'a> {
    calls: &'a Calls,
    pub turn: &'a Turn<'a>,
    pub known: Option<&'a Known>,
    started: Instant,
    deadline: Instant,
    sent: AtomicU32,
    under_way: AtomicU32,
}

/// What to do about Keystone's refusal of the token.
#[derive(Clone, Copy, PartialEq)]
pub enum Refusals {
    Believe,
    Confirm,
}

impl Calls {
    pub fn new(api: Box<dyn Api>, timeout: Duration) -> Self {
        Self {
            api,
            health: Health::default(),
            timeout,
            // One bad node in three takes half as many retries as calls. This allows twice that.
            budget: TpsBudget::new(Duration::from_secs(10), 10, 1.0),
        }
    }

    pub fn exchange<'a>(
        &'a self,
        turn: &'a Turn<'a>,
        known: Option<&'a Known>,
        deadline: Instant,
    ) -> Exchange<'a> {
        let (sent, under_way) = Default::default();
        Exchange {
            calls: self,
            turn,
            known,
            started: Instant::now(),
            deadline,
            sent,
            under_way,
        }
    }
}

impl<'a> Exchange<'a> {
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
        let late_after = self.turn.late_after(self.calls.timeout);
        let mut requests = FuturesUnordered::new();
        self.calls.budget.deposit();
        requests.push(self.send(call, request(Connection::Pooled)));
        let (mut attempts, mut refused) = (1, 0);
        let (mut next, mut last_error) = (Instant::now() + late_after, None);
        let failure = |cause, refused| CallError {
            call,
            cause,
            is_unconfirmed: refused > 0,
        };

        loop {
            tokio::select! {
                biased;
                Some(answer) = requests.next() => {
                    let error: Error = match answer {
                        Ok(answer) => return Ok(answer),
                        Err(error) => error,
                    };
                    refused += u32::from(error.is_rejection());
                    let is_confirmed = refusals == Refusals::Believe || refused >= REFUSALS_TO_CONFIRM;
                    if error.is_rejection() {
                        // Only a request that is sent after a refusal can take it back.
                        requests.clear();
                    }
                    if is_final(&error) || (error.is_rejection() && is_confirmed) {
                        return Err(failure(error, 0));
                    }
                    (next, last_error) = (Instant::now() + RETRY_PAUSE, Some(error));
                }
                () = sleep_until(self.deadline) => {
                    let (host, after) = (self.api().host().to_owned(), self.calls.timeout);
                    metrics().keystone_requests.with([call.label(), "timeout"]).inc_by(requests.len() as u64);
                    return Err(failure(Error::Timeout { host, after }, refused));
                }
                () = sleep_until(next) => {
                    let is_wanted = last_error.is_some() || self.turn.note_lateness();
                    let has_attempts = attempts < MAX_ATTEMPTS + refused;
                    let is_free = attempts == 1 && matches!(last_error, Some(Error::Broken { .. }));
                    if is_wanted && has_attempts && self.may_retry(is_free) {
                        self.count_retry(last_error.take());
                        requests.push(self.send(call, request(Connection::New)));
                        (attempts, next) = (attempts + 1, Instant::now() + late_after);
                    } else if !requests.is_empty() {
                        (next, last_error) = (Instant::now() + late_after, None);
                    } else if has_attempts && self.under_way.load(Relaxed) > 0 {
                        // An answer to the other call would show that Keystone is not down.
                        next = Instant::now() + RETRY_PAUSE;
                    } else if let Some(error) = last_error {
                        return Err(failure(error, refused));
                    }
                }
            }
        }
    }

    /// A server may close a pooled connection just as it is used, and uWSGI closes every one
    /// without saying so. The retry after that `is_free` of the budget.
    fn may_retry(&self, is_free: bool) -> bool {
        let Calls { health, budget, .. } = self.calls;
        (self.sent.load(Relaxed) < MAX_REQUESTS_IN_OUTAGE
            || health.has_answered_since(self.started))
            && (is_free || budget.withdraw())
    }

    fn count_retry(&self, after: Option<Error>) {
        let reason = after.map_or("late", |error| {
            if error.is_rejection() {
                "refused"
            } else {
                "failed"
            }
        });
        metrics().keystone_retries.with([reason]).inc();
    }

    fn send<T>(
        &self,
        call: Call,
        reply: Reply<'_, T>,
    ) -> impl Future<Output = Result<Dated<T>, Error>> {
        self.sent.fetch_add(1, Relaxed);
        let (asked, under_way) = (Instant::now(), UnderWay::new(&self.under_way));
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
        metrics()
            .keystone_requests
            .with([call.label(), result])
            .inc();
        metrics()
            .keystone_request_duration_seconds
            .observe(took.as_secs_f64());
        let is_refused = matches!(error, Some(Error::Refused { .. } | Error::PasswordExpired));
        if let Some(known) = self.known.filter(|_| is_refused) {
            known.doubt();
        }
        if error.is_none() || is_refused {
            self.calls.health.note_answer(&self.turn.lane);
            self.turn.record(Sample::Answered(took));
        } else if matches!(error, Some(Error::Unavailable { .. })) {
            self.turn.record(Sample::Overloaded);
        }
    }
}

/// Whether every node would say the same, or has asked for fewer requests.
fn is_final(error: &Error) -> bool {
    match error {
        Error::Refused { .. } => !error.is_rejection(),
        Error::Unavailable { status, .. } => *status == 429,
        _ => matches!(
            error,
            Error::Setup(_) | Error::TooLarge { .. } | Error::TokenTooLong { .. }
        ),
    }
}

/// Counts a request until it is answered or abandoned.
struct UnderWay<'a>(&'a AtomicU32);

impl<'a> UnderWay<'a> {
    fn new(count: &'a AtomicU32) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}
