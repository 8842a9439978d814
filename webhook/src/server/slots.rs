//! The room for a listener's connections, and how long a silent client may hold its share.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep};

use super::limits;
use crate::metrics::metrics;

/// A client took too long.
#[derive(Debug, thiserror::Error)]
#[error("the client was too slow")]
pub struct TooSlow;

/// One slot for each open connection. Clones share them.
#[derive(Clone)]
pub struct Slots {
    free: Arc<Semaphore>,
}

impl Slots {
    pub fn new(count: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(count)) }
    }

    /// Waits until there is room for one more connection.
    pub async fn take(&self) -> Option<OwnedSemaphorePermit> {
        Arc::clone(&self.free).acquire_owned().await.ok()
    }

    /// Waits for a step that is up to the client, such as its handshake. It gets `limit`, but far
    /// less while every slot is taken, so that silent clients cannot lock others out.
    pub async fn wait_for<T>(
        &self,
        limit: Duration,
        step: impl Future<Output = T>,
    ) -> Result<T, TooSlow> {
        let overdue = async {
            let started = Instant::now();
            loop {
                sleep(limits::MAX_CROWDED_WAIT).await;
                if started.elapsed() >= limit || self.should_evict() {
                    return;
                }
            }
        };
        tokio::select! {
            biased;
            done = step => Ok(done),
            () = overdue => Err(TooSlow),
        }
    }

    /// Whether every slot is taken. If so, the caller must cut off its client.
    pub fn should_evict(&self) -> bool {
        let is_crowded = self.free.available_permits() == 0;
        metrics().connection_evictions.inc_by(is_crowded.into());
        is_crowded
    }
}

#[cfg(test)]
mod tests {
    use std::future::pending;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_silent_client_gets_its_whole_time_only_while_there_is_room() {
        let slots = Slots::new(2);
        let seconds_given = async || {
            let started = Instant::now();
            let waited = slots.wait_for(limits::MAX_HANDSHAKE_TIME, pending::<()>());
            assert!(waited.await.is_err());
            (started.elapsed().as_secs(), metrics().connection_evictions.get())
        };
        let _first = slots.take().await;
        assert_eq!(seconds_given().await, (10, 0));
        let _second = slots.take().await;
        assert_eq!(seconds_given().await, (1, 1));
    }
}
