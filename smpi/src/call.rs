//! The program's MPI calls, as diagnostics name them.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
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
pub(crate) struct KnownCalls([&'static Call; RECENT]);

impl KnownCalls {
    pub(crate) fn new() -> Self {
        KnownCalls([Default::default(); RECENT])
    }

    #[inline(always)]
    pub(crate) fn find(&mut self, call: Call) -> &'static Call {
        let recent = &mut self.0[(call.site ^ call.name.as_ptr().addr()) % RECENT];
        if recent.site != call.site || !ptr::eq(recent.name, call.name) {
            *recent = look_up(call.name, call.site);
        }
        recent
    }
}

#[cold]
fn look_up(name: &'static str, site: usize) -> &'static Call {
    thread_local! {
        static ALL: RefCell<ManuallyDrop<FxHashSet<&'static Call>>> = RefCell::default();
    }
    ALL.with_borrow_mut(|all| {
        all.get(&Call { name, site }).copied().unwrap_or_else(|| {
            let call: &Call = Box::leak(Box::new(Call { name, site }));
            all.insert(call);
            call
        })
    })
}
