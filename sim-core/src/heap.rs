//! A priority queue of small integers whose keys can change.

const ARITY: usize = 4;
const ABSENT: u32 = u32::MAX;

#[derive(Clone, Copy)]
struct Entry {
    key: u64,
    id: u32,
}

/// A 4-ary min-heap. Equal keys leave in a repeatable but unspecified order, which makes them
/// cost nothing to sift: symmetric traffic produces little else.
#[derive(Default)]
pub(crate) struct IndexedHeap {
    entries: Vec<Entry>,
    positions: Vec<u32>,
}

impl IndexedHeap {
    /// The smallest key.
    #[inline]
    pub(crate) fn least(&self) -> Option<u64> {
        self.entries.first().map(|entry| entry.key)
    }

    /// The key of `id`, if it is queued.
    #[inline]
    pub(crate) fn key(&self, id: u32) -> Option<u64> {
        let position = *self.positions.get(id as usize)?;
        self.entries.get(position as usize).map(|entry| entry.key)
    }

    /// Queues `id`, or changes its key.
    #[inline]
    pub(crate) fn set(&mut self, id: u32, key: u64) {
        if self.positions.len() <= id as usize {
            self.positions.resize(id as usize + 1, ABSENT);
        }
        let entry = Entry { key, id };
        match self.positions[id as usize] {
            ABSENT => {
                self.entries.push(entry);
                self.sift_up(self.entries.len() - 1, entry);
            }
            position => self.replace(position as usize, entry),
        }
    }

    /// Removes an id with the smallest key.
    #[inline]
    pub(crate) fn pop(&mut self) -> Option<u32> {
        let id = self.entries.first()?.id;
        self.remove(id);
        Some(id)
    }

    /// Removes `id`, if it is queued.
    #[inline]
    pub(crate) fn remove(&mut self, id: u32) {
        let Some(position) = self.positions.get_mut(id as usize).filter(|at| **at != ABSENT) else { return };
        let position = std::mem::replace(position, ABSENT) as usize;
        if let Some(last) = self.entries.pop()
            && last.id != id
        {
            self.replace(position, last);
        }
    }

    #[inline]
    fn replace(&mut self, position: usize, entry: Entry) {
        if entry.key < self.entries[position].key {
            self.sift_up(position, entry);
        } else {
            self.sift_down(position, entry);
        }
    }

    #[inline]
    fn place(&mut self, position: usize, entry: Entry) {
        self.entries[position] = entry;
        self.positions[entry.id as usize] = position as u32;
    }

    #[inline]
    fn sift_up(&mut self, mut position: usize, entry: Entry) {
        while position > 0 {
            let parent = (position - 1) / ARITY;
            if self.entries[parent].key <= entry.key {
                break;
            }
            self.place(position, self.entries[parent]);
            position = parent;
        }
        self.place(position, entry);
    }

    #[inline]
    fn sift_down(&mut self, mut position: usize, entry: Entry) {
        loop {
            let first = position * ARITY + 1;
            let (mut least, mut key) = (position, entry.key);
            for (offset, child) in
                self.entries.get(first..).unwrap_or_default().iter().take(ARITY).enumerate()
            {
                (least, key) = std::hint::select_unpredictable(
                    child.key < key,
                    (first + offset, child.key),
                    (least, key),
                );
            }
            if least == position {
                return self.place(position, entry);
            }
            self.place(position, self.entries[least]);
            position = least;
        }
    }
}
