//! The rows that one batch works on, in memory. Pure rules read and change them; a store, or the
//! simulator, loads them before and saves the changed ones after.

use std::collections::BTreeMap;

pub trait Keyed {
    type Key: Ord;

    fn key(&self) -> Self::Key;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Inserted,
    Updated,
}

pub struct WorkingSet<R: Keyed>(BTreeMap<R::Key, (R, Option<Change>)>);

impl<R: Keyed> WorkingSet<R> {
    pub fn get(&self, key: &R::Key) -> Option<&R> {
        self.0.get(key).map(|(row, _)| row)
    }

    /// The row, which now counts as changed.
    pub fn get_mut(&mut self, key: &R::Key) -> Option<&mut R> {
        let (row, change) = self.0.get_mut(key)?;
        change.get_or_insert(Change::Updated);
        Some(row)
    }

    /// Adds a row, or replaces the one with its key.
    pub fn put(&mut self, row: R) {
        let key = row.key();
        match self.get_mut(&key) {
            Some(old) => *old = row,
            None => drop(self.0.insert(key, (row, Some(Change::Inserted)))),
        }
    }

    /// Every row, in key order.
    pub fn rows(&self) -> impl Iterator<Item = &R> {
        self.0.values().map(|(row, _)| row)
    }

    /// The rows to write, in key order.
    pub fn changes(&self) -> impl Iterator<Item = (Change, &R)> {
        self.0.values().filter_map(|(row, change)| Some(((*change)?, row)))
    }
}

impl<R: Keyed> Default for WorkingSet<R> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

/// Collects rows as they are stored, and so unchanged.
impl<R: Keyed> FromIterator<R> for WorkingSet<R> {
    fn from_iter<I: IntoIterator<Item = R>>(rows: I) -> Self {
        Self(rows.into_iter().map(|row| (row.key(), (row, None))).collect())
    }
}
