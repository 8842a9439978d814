//! One copy of what many accounts have alike, such as a project's name or a list of roles.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::lock;

/// A full pool starts anew, which costs only a second copy of each value.
const MAX_POOLED: usize = 4096;
const MAX_POOLED_BYTES: usize = 512;
/// What the allocator spends on a string beyond its text.
const STRING_BYTES: usize = 24;
/// The counters and the box behind a [`Shared`], and its place in the pool.
const SHARED_BYTES: usize = 64;

/// The memory that a value points to, as an estimate.
pub trait HeapBytes {
    fn heap_bytes(&self) -> usize;
}

impl HeapBytes for Box<str> {
    fn heap_bytes(&self) -> usize {
        STRING_BYTES + self.len()
    }
}

impl<T: HeapBytes> HeapBytes for Box<[T]> {
    fn heap_bytes(&self) -> usize {
        let items = self.iter().map(|it| size_of::<T>() + it.heap_bytes());
        STRING_BYTES + items.sum::<usize>()
    }
}

/// The values that were lately shared.
pub struct Pool<T: ?Sized>(Mutex<BTreeSet<Arc<Box<T>>>>);

impl<T: ?Sized + Ord> Pool<T>
where
    Box<T>: HeapBytes,
{
    pub const fn new() -> Self {
        Self(Mutex::new(BTreeSet::new()))
    }

    pub fn share(&self, value: Box<T>) -> Shared<T> {
        let mut pool = lock(&self.0);
        if let Some(known) = pool.get(&value) {
            return Shared(Arc::clone(known));
        }
        if pool.len() == MAX_POOLED {
            pool.clear();
        }
        let value = Arc::new(value);
        if value.heap_bytes() <= MAX_POOLED_BYTES {
            pool.insert(Arc::clone(&value));
        }
        Shared(value)
    }
}

/// The box keeps the pointer in each account to one word.
#[derive(PartialEq)]
pub struct Shared<T: ?Sized>(Arc<Box<T>>);

impl<T: ?Sized> Shared<T> {
    /// A cluster token's record is not kept, so it needs no pool.
    pub fn unpooled(value: Box<T>) -> Self {
        Self(Arc::new(value))
    }
}

impl<T: ?Sized> HeapBytes for Shared<T>
where
    Box<T>: HeapBytes,
{
    /// This holder's part. The pool pays none, nor does the record that this one replaces.
    fn heap_bytes(&self) -> usize {
        let holders = Arc::strong_count(&self.0).saturating_sub(2).max(1);
        (SHARED_BYTES + self.0.heap_bytes()).div_ceil(holders)
    }
}

impl<T: ?Sized> Deref for Shared<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T: ?Sized> Default for Shared<T>
where
    Box<T>: Default,
{
    fn default() -> Self {
        Self(Arc::default())
    }
}

#[cfg(test)]
impl From<&str> for Shared<str> {
    fn from(text: &str) -> Self {
        Self(Arc::new(text.into()))
    }
}

impl<T: ?Sized + Serialize> Serialize for Shared<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        T::serialize(self, serializer)
    }
}

impl<'de, T: ?Sized> Deserialize<'de> for Shared<T>
where
    Box<T>: Deserialize<'de>,
{
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::deserialize(deserializer).map(Self::unpooled)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_values_are_held_once_and_their_holders_pay_for_them() {
        let pool = Pool::<str>::new();
        let first = pool.share("demo".into());
        let alone = first.heap_bytes();
        let others: Vec<_> = (0..99).map(|_| pool.share("demo".into())).collect();
        assert!(others.iter().all(|it| Arc::ptr_eq(&it.0, &first.0)));
        assert!((alone..3 * alone).contains(&(100 * first.heap_bytes())));
    }

    #[test]
    fn a_pool_is_bounded() {
        let pool = Pool::<str>::new();
        for number in 0..=MAX_POOLED {
            assert_eq!(*pool.share(number.to_string().into()), number.to_string());
        }
        pool.share("x".repeat(MAX_POOLED_BYTES).into());
        assert_eq!(pool.0.lock().unwrap().len(), 1);
    }
}
