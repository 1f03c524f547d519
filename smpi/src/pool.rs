//! Numbered objects that are used again where they lie. A slab would move each in and out, which
//! costs as much as all else that happens to a request.

use std::ops::{Index, IndexMut};

/// A vacant object keeps what its last user left in it, and iteration shows it too.
pub(crate) struct Pool<T> {
    objects: Vec<T>,
    vacant: Vec<u32>,
}

impl<T: Default> Pool<T> {
    pub(crate) fn new() -> Self {
        Pool { objects: Vec::new(), vacant: Vec::new() }
    }

    /// The number of an object for the caller to fill in.
    #[inline]
    pub(crate) fn claim(&mut self) -> u32 {
        self.vacant.pop().unwrap_or_else(|| self.grow())
    }

    #[inline(never)]
    fn grow(&mut self) -> u32 {
        self.objects.push(T::default());
        u32::try_from(self.objects.len() - 1).expect("fewer than 2^32 objects fit in memory")
    }

    #[inline]
    pub(crate) fn vacate(&mut self, number: u32) {
        self.vacant.push(number);
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &T> {
        self.objects.iter()
    }
}

impl<T> Index<u32> for Pool<T> {
    type Output = T;

    #[inline]
    fn index(&self, number: u32) -> &T {
        &self.objects[number as usize]
    }
}

impl<T> IndexMut<u32> for Pool<T> {
    #[inline]
    fn index_mut(&mut self, number: u32) -> &mut T {
        &mut self.objects[number as usize]
    }
}
