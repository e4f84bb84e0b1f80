//! State that can go back to a savepoint, at the cost of only what has changed since.

use std::collections::BTreeMap;
use std::ops::Deref;

pub(crate) trait Undo {
    fn savepoint(&mut self);

    /// Undoes all since the savepoint.
    fn roll_back(&mut self);
}

#[derive(Clone)]
pub(crate) struct UndoMap<K, V> {
    entries: BTreeMap<K, V>,
    /// What each change replaced, once there is a savepoint.
    replaced: Option<Vec<(K, Option<V>)>>,
}

impl<K: Ord + Clone, V> UndoMap<K, V> {
    pub fn insert(&mut self, key: K, value: V) {
        match &mut self.replaced {
            Some(replaced) => replaced.push((key.clone(), self.entries.insert(key, value))),
            None => drop(self.entries.insert(key, value)),
        }
    }

    pub fn remove(&mut self, key: K) {
        let old = self.entries.remove(&key);
        if let Some(replaced) = &mut self.replaced {
            replaced.push((key, old));
        }
    }
}

impl<K: Ord, V> Undo for UndoMap<K, V> {
    fn savepoint(&mut self) {
        self.replaced = Some(Vec::new());
    }

    fn roll_back(&mut self) {
        for (key, old) in self.replaced.take().into_iter().flatten().rev() {
            match old {
                Some(value) => self.entries.insert(key, value),
                None => self.entries.remove(&key),
            };
        }
    }
}

impl<K, V> Default for UndoMap<K, V> {
    fn default() -> Self {
        Self {
            entries: BTreeMap::new(),
            replaced: None,
        }
    }
}

impl<K, V> Deref for UndoMap<K, V> {
    type Target = BTreeMap<K, V>;

    fn deref(&self) -> &Self::Target {
        &self.entries
    }
}
