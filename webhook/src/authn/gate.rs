//! The cap on validations at Keystone, and the bounded queues before it.
//!
//! A token never seen before needs one of the newcomers' tickets before it may even stand in
//! line for a place. There are fewer tickets than places, so however many such tokens arrive, a
//! token that was accepted before finds a place free, or has only a few of them ahead of it.

use std::time::Duration;

use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;
use tokio::sync::{AcquireError, Semaphore, SemaphorePermit};

use super::Shed;
use crate::metrics;

/// For each [`Standing`].
const QUEUE_LENGTH: usize = 512;

#[derive(Clone, Copy)]
pub enum Standing {
    /// Accepted before, and not yet expired.
    Known,
    Unknown,
}

pub struct Gate {
    places: Semaphore,
    newcomers: Semaphore,
    known_queue: Semaphore,
    unknown_queue: Semaphore,
    queued: Gauge,
    in_flight: Gauge,
}

/// The right to ask Keystone, until dropped.
pub struct Turn<'a> {
    _place: SemaphorePermit<'a>,
    _ticket: Option<SemaphorePermit<'a>>,
    _counted: Counted<'a>,
}

impl Gate {
    pub fn new(places: usize, registry: &mut Registry) -> Self {
        Self {
            places: Semaphore::new(places),
            newcomers: Semaphore::new(places * 3 / 4),
            known_queue: Semaphore::new(QUEUE_LENGTH),
            unknown_queue: Semaphore::new(QUEUE_LENGTH),
            queued: metrics::gauge(
                registry,
                "validations_queued",
                "Validations waiting for a turn",
            ),
            in_flight: metrics::gauge(registry, "validations_in_flight", "Validations at Keystone"),
        }
    }

    pub async fn enter(&self, standing: Standing, patience: Duration) -> Result<Turn<'_>, Shed> {
        let queue = match standing {
            Standing::Known => &self.known_queue,
            Standing::Unknown => &self.unknown_queue,
        };
        let _in_queue = queue.try_acquire().map_err(|_| Shed::QueueFull)?;
        let _counted = Counted::on(&self.queued);
        match tokio::time::timeout(patience, self.turn(standing)).await {
            Ok(Ok(turn)) => Ok(turn),
            _ => Err(Shed::QueueTimeout),
        }
    }

    async fn turn(&self, standing: Standing) -> Result<Turn<'_>, AcquireError> {
        let ticket = match standing {
            Standing::Known => None,
            Standing::Unknown => Some(self.newcomers.acquire().await?),
        };
        let place = self.places.acquire().await?;
        Ok(Turn {
            _place: place,
            _ticket: ticket,
            _counted: Counted::on(&self.in_flight),
        })
    }
}

/// Adds one to a gauge for as long as it lives.
struct Counted<'a>(&'a Gauge);

impl<'a> Counted<'a> {
    fn on(gauge: &'a Gauge) -> Self {
        gauge.inc();
        Self(gauge)
    }
}

impl Drop for Counted<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::task::unconstrained;

    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    #[tokio::test]
    async fn a_flood_fills_only_its_own_places_and_queue() {
        let gate = Gate::new(4, &mut metrics::registry());
        let mut turns = Vec::new();
        for _ in 0..3 {
            turns.push(gate.enter(Standing::Unknown, LONG).await.unwrap());
        }
        let mut flood = Vec::new();
        for _ in 0..QUEUE_LENGTH {
            let mut waiting = Box::pin(unconstrained(gate.enter(Standing::Unknown, LONG)));
            assert!(waiting.as_mut().now_or_never().is_none());
            flood.push(waiting);
        }
        assert_eq!(
            gate.enter(Standing::Unknown, LONG).await.err(),
            Some(Shed::QueueFull)
        );

        turns.push(gate.enter(Standing::Known, LONG).await.unwrap());
        assert_eq!(
            (gate.in_flight.get(), gate.queued.get()),
            (4, QUEUE_LENGTH as i64)
        );

        // The next place goes to a known token, though the whole flood came before it.
        let mut known = Box::pin(gate.enter(Standing::Known, LONG));
        assert!(known.as_mut().now_or_never().is_none());
        turns.remove(0);
        assert!(flood[0].as_mut().now_or_never().is_none());
        assert!(known.await.is_ok());
    }

    #[tokio::test]
    async fn waiting_has_a_deadline() {
        let gate = Gate::new(2, &mut metrics::registry());
        let _turn = gate.enter(Standing::Unknown, LONG).await.unwrap();
        let late = gate
            .enter(Standing::Unknown, Duration::from_millis(1))
            .await;
        assert_eq!(late.err(), Some(Shed::QueueTimeout));
        assert_eq!(gate.queued.get(), 0);
    }
}
