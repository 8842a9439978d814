//! A map that is bounded in bytes, and whose entries end.
//!
//! When it is full, the entry that was written longest ago goes. What is in use is written again
//! after each TTL, so a read need not move it.

use std::borrow::Borrow;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use tokio::time::Instant;

/// What an entry takes in the two maps, with their spare room.
pub const ENTRY_BYTES: usize = 200;

struct Entry<V> {
    value: V,
    end: Instant,
    number: u64,
    bytes: usize,
}

pub struct Store<K, V> {
    entries: HashMap<K, Entry<V>>,
    by_age: BTreeMap<u64, K>,
    bytes: usize,
    max_bytes: usize,
}

impl<K: Clone + Eq + Hash, V> Store<K, V> {
    pub fn new(max_bytes: usize) -> Self {
        Self { entries: HashMap::new(), by_age: BTreeMap::new(), bytes: 0, max_bytes }
    }

    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q, now: Instant) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let entry = self.entries.get(key)?;
        (now < entry.end).then_some(&entry.value)
    }

    /// Holds `value`, which points to `bytes` of memory, until `end`.
    pub fn insert(&mut self, key: K, value: V, bytes: usize, end: Instant) {
        self.remove(&key);
        let bytes = ENTRY_BYTES + bytes;
        if bytes <= self.max_bytes {
            let number = self.by_age.last_key_value().map_or(0, |(last, _)| last + 1);
            self.by_age.insert(number, key.clone());
            self.entries.insert(key, Entry { value, end, number, bytes });
            self.bytes += bytes;
        }
        self.trim();
    }

    pub fn remove(&mut self, key: &K) {
        if let Some(entry) = self.entries.remove(key) {
            self.by_age.remove(&entry.number);
            self.bytes -= entry.bytes;
        }
    }

    /// How many entries it holds, and their bytes.
    pub fn size(&mut self) -> (usize, usize) {
        self.trim();
        (self.entries.len(), self.bytes)
    }

    fn trim(&mut self) {
        let now = Instant::now();
        while let Some((_, oldest)) = self.by_age.first_key_value()
            && (self.bytes > self.max_bytes || self.get(oldest, now).is_none())
        {
            self.remove(&oldest.clone());
        }
    }
}
