//! Memory as interpreted code sees it: its own stores, over the real memory of one instant.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::value::Value;
use crate::arch::SPARED_STACK;
use crate::{catalog, memory};

/// Code that stores to more places in one trip is taken to be working.
const MOST_STORES: usize = 128;

/// An address and a size in bytes, which is at most 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Cell(pub(crate) usize, pub(crate) usize);

impl Cell {
    pub(crate) fn bits(self) -> u32 {
        8 * self.1 as u32
    }

    fn overlaps(self, other: Cell) -> bool {
        self.0 < other.0 + other.1 && other.0 < self.0 + self.1
    }

    /// What is really there.
    ///
    /// # Safety
    /// It must be mapped.
    pub(super) unsafe fn read(self) -> u64 {
        let mut bytes = [0; 8];
        // SAFETY: the caller's promise.
        unsafe { std::ptr::copy_nonoverlapping(self.0 as *const u8, bytes.as_mut_ptr(), self.1) };
        u64::from_le_bytes(bytes)
    }
}

/// Who else may use a cell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Area {
    /// The running stack.
    Stack,
    /// The rank's global variables, code and constants.
    Rank,
    /// Anything that other ranks may have mapped too.
    Heap,
    /// The counters of counted code, which every call empties.
    Counters,
}

/// The real memory, as far as it has been read.
pub(crate) struct Snapshot {
    stack: Range<usize>,
    /// The program's stack pointer. What lies below is the simulator's.
    floor: usize,
    areas: FxHashMap<usize, Area>,
    pub(super) cells: FxHashMap<Cell, u64>,
}

impl Snapshot {
    pub(crate) fn new(stack: Range<usize>, floor: usize) -> Snapshot {
        Snapshot { stack, floor, areas: FxHashMap::default(), cells: FxHashMap::default() }
    }

    pub(super) fn area(&mut self, address: usize) -> Area {
        if self.stack.contains(&address) {
            return Area::Stack;
        }
        *self.areas.entry(address).or_insert_with(|| match catalog::holding(address) {
            Some(object) if object.holds_counters(address) || catalog::in_simulator(address) => {
                Area::Counters
            }
            Some(_) => Area::Rank,
            None if memory::is_swapped(address) => Area::Rank,
            None => Area::Heap,
        })
    }

    /// Whether a cell is the program's, while its stack pointer is `floor`.
    pub(super) fn is_live(&mut self, cell: Cell, floor: usize) -> bool {
        !(self.stack.start..floor).contains(&cell.0) && self.area(cell.0) != Area::Counters
    }

    pub(super) fn load(&mut self, cell: Cell) -> Value {
        if (self.stack.start..self.floor).contains(&cell.0) {
            return Value::Junk;
        }
        // SAFETY: the program itself is about to use the cell, or has just done so.
        Value::of(*self.cells.entry(cell).or_insert_with(|| unsafe { cell.read() }), cell.bits())
    }
}

/// The cells that interpreted code has written. No two overlap.
#[derive(Clone, Default)]
pub(crate) struct Stores(pub(super) Vec<(Cell, Value)>);

impl Stores {
    pub(crate) fn load(&self, real: &mut Snapshot, cell: Cell) -> Option<Value> {
        match self.0.iter().find(|stored| stored.0.overlaps(cell)) {
            None => Some(real.load(cell)),
            Some(&(stored, value)) if stored.0 == cell.0 && stored.1 >= cell.1 => {
                Some(value.narrowed(cell.bits()))
            }
            Some(&(stored, value)) if cell.1 == 1 => {
                Some(Value::of(value.bytes().nth(cell.0 - stored.0)?.into(), 8))
            }
            Some(_) => {
                let mut bytes =
                    (cell.0..cell.0 + cell.1).rev().map(|at| self.load(real, Cell(at, 1))?.known(8));
                Some(Value::of(bytes.try_fold(0, |high, byte| Some(high << 8 | byte?))?, cell.bits()))
            }
        }
    }

    pub(crate) fn store(&mut self, real: &Snapshot, cell: Cell, value: Value) -> Option<()> {
        let value = value.narrowed(cell.bits());
        if let Some(same) = self.0.iter_mut().find(|stored| stored.0 == cell) {
            same.1 = value;
            return Some(());
        }
        for (old, value) in self.0.extract_if(.., |stored| stored.0.overlaps(cell)).collect::<Vec<_>>() {
            let lost = if value == Value::Junk { Value::Junk } else { Value::Stale };
            let values = value.bytes().map(|byte| Value::of(byte.into(), 8)).chain(std::iter::repeat(lost));
            let bytes = (old.0..old.0 + old.1).map(|at| Cell(at, 1)).zip(values);
            self.0.extend(bytes.filter(|byte| !byte.0.overlaps(cell)));
        }
        self.0.push((cell, value));
        let is_too_deep = (real.stack.start..real.floor - SPARED_STACK).contains(&cell.0);
        (self.0.len() <= MOST_STORES && !is_too_deep).then_some(())
    }

    pub(super) fn covers(&self, cell: Cell) -> bool {
        self.0.iter().any(|stored| stored.0.overlaps(cell))
    }
}
