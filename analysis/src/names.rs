//! Names, each stored once.

use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

/// A name's number. They count from zero, in order of first use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Name(pub(crate) u32);

#[derive(Default)]
pub(crate) struct Names(IndexSet<Box<str>, FxBuildHasher>);

impl Names {
    pub(crate) fn number(&mut self, text: &str) -> Name {
        Name(self.0.get_index_of(text).unwrap_or_else(|| self.0.insert_full(text.into()).0) as u32)
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|text| &**text)
    }

    pub(crate) fn text(&self, name: Name) -> &str {
        &self.0[name.0 as usize]
    }
}
