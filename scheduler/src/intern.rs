//! One shared copy of each distinct value, freed with its last user.
//!
//! Equal values share an address, so comparing and hashing them costs the same whatever their size.
//! The pools are global so that objects can be interned while they are decoded, on any thread.
//! Nothing observable depends on what else a pool holds.

use std::{
    cmp::Ordering,
    fmt,
    hash::{BuildHasher, Hash, Hasher},
    ops::Deref,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, Weak},
};

use foldhash::fast::FixedState;
use hashbrown::HashTable;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// A map whose order, though arbitrary, is the same in every run.
pub(crate) type Map<K, V> = std::collections::HashMap<K, V, FixedState>;

pub(crate) fn hash_of(value: &(impl Hash + ?Sized)) -> u64 {
    foldhash::quality::FixedState::default().hash_one(value)
}

/// A type that has a pool. Implement it with [`pooled!`].
pub(crate) trait Pooled: Hash + Eq + Sized + 'static {
    fn pool() -> &'static Pool<Self>;
}

macro_rules! pooled {
    ($type:ty) => {
        impl $crate::intern::Pooled for $type {
            fn pool() -> &'static $crate::intern::Pool<Self> {
                static POOL: $crate::intern::Pool<$type> = $crate::intern::Pool::new();
                &POOL
            }
        }
    };
}
pub(crate) use pooled;

type Table<T> = HashTable<(u64, Weak<Entry<T>>)>;

pub(crate) struct Pool<T: Pooled>(Mutex<Table<T>>);

impl<T: Pooled> Pool<T> {
    pub(crate) const fn new() -> Self {
        Self(Mutex::new(HashTable::new()))
    }

    fn lock(&self) -> MutexGuard<'_, Table<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn intern<Q: Hash>(
        &self,
        key: Q,
        is: impl Fn(&T, &Q) -> bool,
        build: impl FnOnce(Q) -> T,
    ) -> Interned<T> {
        let hash = hash_of(&key);
        // Declared first to be dropped last: releasing an entry's last reference takes the lock.
        let mut collisions = Vec::new();
        let mut table = self.lock();
        let alike = table.iter_hash(hash).filter(|(other, _)| *other == hash);
        for entry in alike.filter_map(|(_, entry)| entry.upgrade()) {
            if is(&entry.value, &key) {
                return Interned(entry);
            }
            collisions.push(entry);
        }
        let entry = Arc::new(Entry { hash, value: build(key) });
        table.insert_unique(hash, (hash, Arc::downgrade(&entry)), |(hash, _)| *hash);
        Interned(entry)
    }
}

struct Entry<T: Pooled> {
    hash: u64,
    value: T,
}

impl<T: Pooled> Drop for Entry<T> {
    fn drop(&mut self) {
        let mut table = T::pool().lock();
        if let Ok(slot) =
            table.find_entry(self.hash, |(_, entry)| std::ptr::eq(entry.as_ptr(), self))
        {
            slot.remove();
        }
    }
}

/// A handle on the one copy of a value.
pub(crate) struct Interned<T: Pooled>(Arc<Entry<T>>);

impl<T: Pooled> Interned<T> {
    pub(crate) fn new(value: T) -> Self {
        T::pool().intern(value, T::eq, |value| value)
    }
}

impl<T: Pooled> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0.value
    }
}

impl<T: Pooled> Clone for Interned<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Pooled> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl<T: Pooled> Eq for Interned<T> {}

impl<T: Pooled> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

impl<T: Pooled + fmt::Debug> fmt::Debug for Interned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.value.fmt(f)
    }
}

pooled!(Box<str>);

/// An interned string: one word wide, and compared by address.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Symbol(Interned<Box<str>>);

impl Symbol {
    /// The text.
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for Symbol {
    fn from(text: &str) -> Self {
        Self(Box::<str>::pool().intern(text, |held, text| **held == **text, Box::from))
    }
}

impl Default for Symbol {
    fn default() -> Self {
        // serde makes one for each such field of each struct that it reads.
        static EMPTY: LazyLock<Symbol> = LazyLock::new(|| "".into());
        EMPTY.clone()
    }
}

impl Deref for Symbol {
    type Target = str;

    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl PartialEq<str> for Symbol {
    fn eq(&self, other: &str) -> bool {
        self.as_str() == other
    }
}

impl Ord for Symbol {
    fn cmp(&self, other: &Self) -> Ordering {
        if self == other { Ordering::Equal } else { self.as_str().cmp(other) }
    }
}

impl PartialOrd for Symbol {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl fmt::Debug for Symbol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

impl Serialize for Symbol {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl<'de> Deserialize<'de> for Symbol {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = Symbol;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_str<E>(self, text: &str) -> Result<Symbol, E> {
                Ok(text.into())
            }

            // The API server reads null as the empty string too.
            fn visit_unit<E>(self) -> Result<Symbol, E> {
                Ok(Symbol::default())
            }
        }

        deserializer.deserialize_any(Text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Eq, Hash)]
    struct Number(u32);
    pooled!(Number);

    /// Every value has the same hash.
    #[derive(Debug, PartialEq, Eq)]
    struct Colliding(u32);
    pooled!(Colliding);

    impl Hash for Colliding {
        fn hash<H: Hasher>(&self, _: &mut H) {}
    }

    #[test]
    fn a_value_is_held_once_and_freed_with_its_last_user() {
        let held = || Number::pool().lock().len();
        let (first, second) = (Interned::new(Number(1)), Interned::new(Number(1)));
        assert_eq!((&first, held()), (&second, 1));
        drop(first);
        assert_eq!(held(), 1);
        drop(second);
        assert_eq!(held(), 0);
    }

    #[test]
    fn threads_that_intern_and_drop_colliding_values_leave_nothing_behind() {
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    (0..2000).for_each(|n| {
                        assert_eq!(*Interned::new(Colliding(n % 3)), Colliding(n % 3))
                    })
                });
            }
        });
        assert_eq!(Colliding::pool().lock().len(), 0);
    }
}
