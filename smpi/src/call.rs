//! The program's MPI calls, as diagnostics name them.

use std::ptr;

use rustc_hash::FxHashSet;

const RECENT: usize = 64;

/// An MPI call of the program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Call {
    /// The function, such as `MPI_Send`.
    pub name: &'static str,
    /// The address that it returns to, or zero if that is not known.
    pub site: usize,
}

impl Default for &'static Call {
    /// Before the first call.
    fn default() -> Self {
        &Call { name: "MPI", site: 0 }
    }
}

/// Keeps one copy of each call, so that ranks, requests and messages need only a pointer. A program has
/// few different ones, and they last as long as the process.
pub(crate) struct KnownCalls {
    recent: [&'static Call; RECENT],
    all: FxHashSet<&'static Call>,
}

impl KnownCalls {
    pub(crate) fn new() -> Self {
        KnownCalls { recent: [Default::default(); RECENT], all: FxHashSet::default() }
    }

    #[inline(always)]
    pub(crate) fn find(&mut self, call: Call) -> &'static Call {
        let recent = &mut self.recent[(call.site ^ call.name.as_ptr().addr()) % RECENT];
        if recent.site != call.site || !ptr::eq(recent.name, call.name) {
            *recent = look_up(&mut self.all, call.name, call.site);
        }
        recent
    }
}

#[cold]
fn look_up(all: &mut FxHashSet<&'static Call>, name: &'static str, site: usize) -> &'static Call {
    all.get(&Call { name, site }).copied().unwrap_or_else(|| {
        let call: &Call = Box::leak(Box::new(Call { name, site }));
        all.insert(call);
        call
    })
}
