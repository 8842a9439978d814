//! Lets concurrent callers share one piece of work, which outlives any of them.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use crate::lock;

type Table<K, V> = Mutex<HashMap<K, watch::Receiver<Option<V>>>>;

/// The work in progress, by key.
pub struct Flights<K, V>(Arc<Table<K, V>>);

impl<K, V> Default for Flights<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K, V> Flights<K, V>
where
    K: Copy + Eq + Hash + Send + 'static,
    V: Clone + Send + Sync + 'static,
{
    /// The result of the work under way for `key`, which `start` begins if there is none.
    /// `None` if that work panicked or the runtime is stopping.
    pub async fn join<F>(&self, key: K, start: impl FnOnce() -> F) -> Option<V>
    where
        F: Future<Output = V> + Send + 'static,
    {
        let (mut result, sender) = match lock(&self.0).entry(key) {
            Entry::Occupied(flight) => (flight.get().clone(), None),
            Entry::Vacant(place) => {
                let (sender, result) = watch::channel(None);
                (place.insert(result).clone(), Some(sender))
            }
        };
        // Where it is not called, `start` is dropped here, so a caller holds nothing while it waits.
        if let Some((sender, start)) = sender.zip(Some(start)) {
            let entry = RemoveOnDrop { table: Arc::clone(&self.0), key };
            let work = Box::pin(start());
            tokio::spawn(async move {
                let value = work.await;
                // Removed first, so that whoever has seen this result starts afresh next time.
                drop(entry);
                sender.send_replace(Some(value));
            });
        }
        result.wait_for(Option::is_some).await.ok()?.clone()
    }
}

/// Takes a flight off the table, however its task ends.
struct RemoveOnDrop<K: Eq + Hash, V> {
    table: Arc<Table<K, V>>,
    key: K,
}

impl<K: Eq + Hash, V> Drop for RemoveOnDrop<K, V> {
    fn drop(&mut self) {
        lock(&self.table).remove(&self.key);
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;
    use tokio::sync::oneshot;

    use super::*;

    #[tokio::test]
    async fn work_outlives_its_first_caller_and_is_not_remembered() {
        let flights = Flights::default();
        let (finish, finished) = oneshot::channel();
        let abandoned = flights.join(1, || async { finished.await.unwrap() });
        assert_eq!(abandoned.now_or_never(), None);
        assert_eq!(flights.join(2, || async { "other key" }).await, Some("other key"));

        finish.send("first").unwrap();
        assert_eq!(flights.join(1, || async { "second" }).await, Some("first"));
        assert_eq!(flights.join(1, || async { "third" }).await, Some("third"));
    }

    #[tokio::test]
    async fn a_panic_does_not_block_the_key() {
        let flights = Flights::default();
        assert_eq!(flights.join(1, || async { panic!("on purpose") }).await, None);
        assert_eq!(flights.join(1, || async { 7 }).await, Some(7));
    }
}
