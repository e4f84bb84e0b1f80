//! An ordered map in little code. Each kind of `BTreeMap` adds about 2 KB to the npm package.

use std::borrow::Borrow;

/// A longer run is split, so that an insert or a removal moves few entries.
const LONGEST_RUN: usize = 64;

pub struct SortedMap<K, V> {
    /// In order of key, and none is empty.
    runs: Vec<Vec<(K, V)>>,
    len: usize,
}

impl<K, V> Default for SortedMap<K, V> {
    fn default() -> Self {
        Self {
            runs: Vec::new(),
            len: 0,
        }
    }
}

impl<K: Ord, V> SortedMap<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &(K, V)> {
        self.iter_at(0, 0)
    }

    /// The entries whose keys are at least `key`.
    pub fn iter_from<Q>(&self, key: &Q) -> impl Iterator<Item = &(K, V)> + use<'_, K, V, Q>
    where
        K: Borrow<Q>,
        Q: Ord + ?Sized,
    {
        let (run, Ok(place) | Err(place)) = self.search(key);
        self.iter_at(run, place)
    }

    pub fn last(&self) -> Option<&(K, V)> {
        self.runs.last()?.last()
    }

    pub fn get<Q: Ord + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        let (run, place) = self.search(key);
        Some(&self.runs.get(run)?.get(place.ok()?)?.1)
    }

    pub fn get_mut<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<&mut V>
    where
        K: Borrow<Q>,
    {
        let (run, place) = self.search(key);
        Some(&mut self.runs.get_mut(run)?.get_mut(place.ok()?)?.1)
    }

    /// Inserts `value` unless the key has one, and gives the one that it then has.
    pub fn get_or_insert(&mut self, key: K, value: V) -> &mut V {
        let (mut run, found) = self.search(&key);
        let (Ok(mut place) | Err(mut place)) = found;
        if found.is_err() {
            if self.runs.is_empty() {
                self.runs.insert(0, Vec::new());
            } else if self.runs[run].len() == LONGEST_RUN {
                let upper_half = self.runs[run].split_off(LONGEST_RUN / 2);
                self.runs.insert(run + 1, upper_half);
                if place > LONGEST_RUN / 2 {
                    (run, place) = (run + 1, place - LONGEST_RUN / 2);
                }
            }
            self.runs[run].insert(place, (key, value));
            self.len += 1;
        }
        &mut self.runs[run][place].1
    }

    pub fn remove<Q: Ord + ?Sized>(&mut self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let (run, Ok(place)) = self.search(key) else {
            return None;
        };
        let (_, value) = self.runs[run].remove(place);
        if self.runs[run].is_empty() {
            self.runs.remove(run);
        }
        self.len -= 1;
        Some(value)
    }

    pub fn retain(&mut self, mut is_kept: impl FnMut(&V) -> bool) {
        self.runs.retain_mut(|run| {
            self.len -= run.len();
            run.retain(|(_, value)| is_kept(value));
            self.len += run.len();
            !run.is_empty()
        });
    }

    /// The run in which the key belongs, and its place there.
    fn search<Q: Ord + ?Sized>(&self, key: &Q) -> (usize, Result<usize, usize>)
    where
        K: Borrow<Q>,
    {
        let Some((first, later)) = self.runs.split_first() else {
            return (0, Err(0));
        };
        let run = later.partition_point(|run| run[0].0.borrow() <= key);
        let entries = self.runs.get(run).unwrap_or(first);
        (
            run,
            entries.binary_search_by(|(it, _)| it.borrow().cmp(key)),
        )
    }

    fn iter_at(&self, mut run: usize, mut place: usize) -> impl Iterator<Item = &(K, V)> {
        std::iter::from_fn(move || {
            if place == self.runs.get(run)?.len() {
                (run, place) = (run + 1, 0);
            }
            place += 1;
            self.runs.get(run)?.get(place - 1)
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn it_agrees_with_a_b_tree_as_it_fills_and_empties() {
        let (mut ours, mut theirs, mut seed) = (SortedMap::default(), BTreeMap::new(), 1u64);
        for step in 0..40_000 {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let key = (seed >> 33) % 1_000;
            let inserts_in_four = [3, 0][step / 10_000 % 2];
            if seed >> 62 < inserts_in_four {
                let expected = theirs.entry(key).or_insert(step);
                assert_eq!(ours.get_or_insert(key, step), expected);
            } else {
                assert_eq!(ours.remove(&key), theirs.remove(&key));
            }
            assert_eq!(ours.get(&(key + 1)), theirs.get(&(key + 1)));
            let expected = theirs.range(key..).map(|(key, value)| (*key, *value));
            assert!(ours.iter_from(&key).copied().take(3).eq(expected.take(3)));
            assert_eq!(ours.last().map(|it| &it.0), theirs.keys().next_back());
            assert_eq!(ours.len(), theirs.len());
            if step % 500 == 0 {
                ours.retain(|value| value % 7 > 0);
                theirs.retain(|_, value| *value % 7 > 0);
                assert!(ours.iter().copied().eq(theirs.clone()));
            }
        }
    }
}
