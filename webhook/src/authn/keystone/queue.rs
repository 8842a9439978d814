//! Waiting for a turn at Keystone. The waiting validations are bounded in bytes.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit, oneshot};

use super::lane::Lane;
use super::pace::Sample;
use super::turns::{Stage, Turns};
use crate::metrics::metrics;

/// What a waiting review holds: its tasks, request and HTTP/2 stream. Its token counts twice on top
/// of that, for the gaps that large blocks leave in the heap.
const WAITER_BYTES: u32 = 6 << 10;
const MAX_UNKNOWN_BYTES: usize = 8 << 20;
/// The tokens that are at Keystone, together. Their requests hold about ten copies of each.
const MAX_SENT_TOKEN_BYTES: usize = 3 << 20;

/// Hands out turns at Keystone.
pub struct Queue {
    turns: Mutex<Turns>,
    known_room: Semaphore,
    unknown_room: Semaphore,
    sent_room: Semaphore,
}

/// A place in the queue, and then the right to ask Keystone until it is dropped.
pub struct Turn<'a> {
    queue: &'a Queue,
    pub lane: Lane,
    /// Until the turn has been taken up.
    call: Option<oneshot::Receiver<()>>,
    is_late: AtomicBool,
    _sent_room: Option<SemaphorePermit<'a>>,
}

impl Queue {
    /// With no `fixed` limit, it follows Keystone. Waiting known tokens may take `known_bytes`.
    pub fn new(fixed: Option<usize>, known_bytes: usize) -> Self {
        let queue = Self {
            turns: Mutex::new(Turns::new(fixed)),
            known_room: Semaphore::new(known_bytes),
            unknown_room: Semaphore::new(MAX_UNKNOWN_BYTES),
            sent_room: Semaphore::new(MAX_SENT_TOKEN_BYTES),
        };
        queue.update(|_| {});
        queue
    }

    /// Waits for a turn. Nothing if too many others are waiting.
    pub async fn enter(&self, lane: &Lane, token_bytes: usize) -> Option<Turn<'_>> {
        let room = match lane {
            Lane::Domain(_) => &self.known_room,
            Lane::Unknown => &self.unknown_room,
        };
        let token_bytes = u32::try_from(token_bytes).ok()?;
        let _room = room.try_acquire_many(WAITER_BYTES + 2 * token_bytes).ok()?;
        let (waiter, call) = oneshot::channel();
        metrics().validations_queued.inc();
        let mut turn = Turn {
            queue: self,
            lane: lane.clone(),
            call: Some(call),
            is_late: AtomicBool::new(false),
            _sent_room: None,
        };
        self.update(|turns| turns.wait(lane, waiter));
        turn.call.as_mut()?.await.ok()?;
        turn.call = None;
        metrics().validations_queued.dec();
        turn._sent_room = self.sent_room.acquire_many(token_bytes).await.ok();
        Some(turn)
    }

    fn update(&self, change: impl FnOnce(&mut Turns)) {
        let mut turns = self.turns();
        change(&mut turns);
        turns.dispatch();
        metrics()
            .validations_in_flight
            .set(turns.in_flight() as i64);
        metrics().validations_limit.set(turns.limit() as i64);
    }

    fn turns(&self) -> MutexGuard<'_, Turns> {
        self.turns.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Turn<'_> {
    pub fn late_after(&self, timeout: Duration) -> Duration {
        self.queue.turns().pace.late_after(timeout)
    }

    pub fn record(&self, sample: Sample) {
        self.queue.update(|turns| turns.pace.record(sample));
    }

    pub fn record_verdict(&self, is_accepted: bool) {
        if self.lane == Lane::Unknown {
            self.queue.update(|turns| turns.judge_unknown(is_accepted));
        }
    }

    /// Makes room for another validation, and tells whether the late request may be sent again.
    pub fn note_lateness(&self) -> bool {
        if !self.is_late.swap(true, Ordering::Relaxed) {
            self.queue
                .update(|turns| turns.change(&self.lane, Stage::OnTime, Stage::Late));
        }
        !self.queue.turns().is_flooded(&self.lane)
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let is_late = *self.is_late.get_mut();
        self.queue.update(|turns| {
            if let Some(mut call) = self.call.take() {
                metrics().validations_queued.dec();
                // Its turn may have come just as it gave up.
                if call.try_recv().is_err() {
                    return;
                }
            }
            let stage = if is_late { Stage::Late } else { Stage::OnTime };
            turns.change(&self.lane, stage, Stage::Away);
        });
    }
}
