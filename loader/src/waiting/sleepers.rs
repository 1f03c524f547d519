//! Notices when something that a skipped loop reads is written by another thread or rank.

use std::cell::{Cell as Variable, RefCell};
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::memory::{Area, Cell, Snapshot};
use crate::local::SingleThread;
use crate::start::prepared;
use crate::{memory, rank, thread};

/// What a loop reads, and the values that it was proven with.
pub(super) struct Sleeper {
    rank: u32,
    /// Those that only its own rank can write.
    private: Vec<(Cell, u64)>,
    shared: Vec<(Cell, u64)>,
}

struct Sleepers {
    /// Only ranks of one host can share memory.
    by_host: RefCell<FxHashMap<u32, Vec<Rc<Sleeper>>>>,
    count: Variable<u32>,
}

// SAFETY: only a rank that can block uses it.
static SLEEPERS: SingleThread<Sleepers> = unsafe {
    let by_host = RefCell::new(FxHashMap::with_hasher(FxBuildHasher));
    SingleThread::new(Sleepers { by_host, count: Variable::new(0) })
};

impl Sleeper {
    pub(super) fn new(rank: u32, real: &mut Snapshot) -> Rc<Sleeper> {
        let mut sleeper = Sleeper { rank, private: Vec::new(), shared: Vec::new() };
        for (cell, value) in real.cells.clone() {
            match real.area(cell.0) {
                Area::Stack | Area::Rank => sleeper.private.push((cell, value)),
                Area::Heap => sleeper.shared.push((cell, value)),
                Area::Counters => {}
            }
        }
        Rc::new(sleeper)
    }

    fn has_changed(&self, cells: &[(Cell, u64)]) -> bool {
        cells.iter().any(|&(Cell(address, size), value)| {
            let place = memory::locate(self.rank, address);
            // SAFETY: the loop would be reading it.
            value != unsafe { Cell(place as usize, size).read() }
        })
    }

    /// It may be called on any stack.
    pub(super) fn is_disturbed(&self) -> bool {
        self.has_changed(&self.shared) || self.has_changed(&self.private)
    }

    /// Has the rank roused if other code disturbs it during `nap`.
    pub(super) fn watch(self: &Rc<Self>, nap: impl FnOnce()) {
        if self.shared.is_empty() && prepared().threading.is_none() {
            return nap();
        }
        let host = prepared().services.host(self.rank);
        SLEEPERS.by_host.borrow_mut().entry(host).or_default().push(self.clone());
        SLEEPERS.count.update(|count| count + 1);
        nap();
        SLEEPERS.count.update(|count| count - 1);
        SLEEPERS.by_host.borrow_mut().entry(host).or_default().retain(|other| !Rc::ptr_eq(self, other));
    }
}

/// To be called when the program's code has run, before any time passes.
#[inline]
pub(crate) fn rouse_disturbed() {
    #[inline(never)]
    fn look() {
        let (Some(writer), services) = (rank::current(), prepared().services) else { return };
        let by_host = SLEEPERS.by_host.borrow();
        let sleepers = by_host.get(&services.host(writer)).into_iter().flatten();
        // A rank that has exited may have unmapped its memory.
        for sleeper in sleepers.filter(|sleeper| thread::exit_status(sleeper.rank).is_none()) {
            if sleeper.has_changed(&sleeper.shared) || sleeper.rank == writer && sleeper.is_disturbed() {
                services.rouse(sleeper.rank);
            }
        }
    }
    if SLEEPERS.count.get() > 0 {
        look();
    }
}
