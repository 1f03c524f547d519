//! The program's stack at each call and region, for the formats that show call paths.

use std::cell::RefCell;
use std::rc::Rc;

use indexmap::IndexSet;
use maquette_sim_core::{Event, Observer, Place, Time};
use rustc_hash::FxBuildHasher;

use crate::contexts::{SourceFrame, Symbols};

/// The different stacks that a run has had. They count from 1.
pub struct Stacks {
    symbols: Symbols,
    seen: RefCell<IndexSet<Box<[usize]>, FxBuildHasher>>,
}

impl Stacks {
    /// None so far.
    pub fn new(symbols: Symbols) -> Rc<Stacks> {
        Rc::new(Stacks { symbols, seen: RefCell::default() })
    }

    /// The frames of each, outermost first.
    pub(super) fn describe(&self) -> Vec<Vec<SourceFrame>> {
        let frames =
            |stack: &[usize]| stack.iter().flat_map(|&address| (self.symbols.describe)(address)).collect();
        self.seen.borrow().iter().map(|stack| frames(stack)).collect()
    }
}

/// Puts the number of the stack in place of each region's `site`. A stack can be read only when the
/// region is first opened, and a [`PerWorker`](crate::PerWorker) opens it again in each phase.
pub struct Located<O> {
    /// The tool.
    pub tool: O,
    stacks: Option<Rc<Stacks>>,
    addresses: Vec<usize>,
}

impl<O> Located<O> {
    /// Without `stacks`, none is read, and sites stay as they are.
    pub fn new(tool: O, stacks: Option<Rc<Stacks>>) -> Self {
        Located { tool, stacks, addresses: Vec::new() }
    }
}

impl<O: Observer> Observer for Located<O> {
    #[inline]
    fn observe(&mut self, time: Time, place: Place, event: &Event<'_>) {
        let (Some(stacks), &Event::Enter { name, kind, site: site @ 1.. }) = (&self.stacks, event) else {
            return self.tool.observe(time, place, event);
        };
        self.addresses.clear();
        (stacks.symbols.stack)(site, &mut self.addresses);
        let known = stacks.seen.borrow().get_index_of(&*self.addresses);
        let index =
            known.unwrap_or_else(|| stacks.seen.borrow_mut().insert_full(self.addresses[..].into()).0);
        self.tool.observe(time, place, &Event::Enter { name, kind, site: index + 1 });
    }
}
